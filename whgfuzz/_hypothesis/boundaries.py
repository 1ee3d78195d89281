"""The examples of the boundary families: a tour of those that expose most, and fresh ones of every plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from math import isqrt

from msgspec.structs import replace

from whgfuzz_oracle.translation import from_built_in
from whgfuzz_oracle.values import BOTH_PROFILES, OK, Case
from whgfuzz_strategies.bundles import can_carry, side_by_side
from whgfuzz_strategies.choices import Choices, SeededChoices, shuffled
from whgfuzz_strategies.families import BOUNDARY_FAMILIES, Plan
from whgfuzz_strategies.families.tour import DECKS
from whgfuzz_strategies.single.nodes import extreme_case

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.trial import Trial
from .._core.vector import size_of
from .._generate.batches import Recipe, chosen_families, planned_vectors
from .examples import MOST_ATTEMPTS, Source

_STOPS = list(chain(*DECKS))
DECK_CARDS = [range(*ends) for ends in pairwise(accumulate(map(len, DECKS), initial=0))]
_PLANNED_RIDERS, _EXTREME_RIDERS = 6, 4
_MOST_RIDER_SIZE = 2000
# These are about refusals, profiles and sequences, which a graph shows for its first part alone.
_NEEDING_AN_EXAMPLE = (
    "malformed",
    "truncated",
    "edge32",
    "edge64",
    "interval",
    "geometry",
    "declared",
    "state",
    "scalar",
)


def _builder_of(plan: Plan) -> object:
    """Under a spec, a built-in family's builder stands in a wrapper."""
    return getattr(plan.builder, "args", [plan.builder])[-1]


class BoundarySource(Source):
    """Every builder is drawn as often, however many plans it has: each is written for another kind of mistake."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        places, recipe = list(self._plans()), Recipe(scope=scope)

        def trial_at(family: str, index: int) -> Trial | None:
            return next(planned_vectors(recipe, family, index), None)

        if scope.has_aim:
            # Few plans may pass, too few to meet by chance.
            places = [(family, index, plan) for family, index, plan in places if trial_at(family, index)]
        trials = (trial_at(family, index) for family, index, _ in places)
        if (first := next((trial for trial in trials if trial and self.allows(trial)), None)) is None:
            raise InputError("no boundary vector passes these filters")
        self._first = first
        kinds = defaultdict[tuple[str, object, frozenset[str]], list[Plan]](list)
        for family, _, plan in places:
            kinds[family, _builder_of(plan), plan.operators.intersection(scope.spec.own_names)].append(plan)
        self._kinds = [(family, plans) for (family, _, _), plans in kinds.items()]
        own_kinds = [(family, plans) for (family, _, own), plans in kinds.items() if own]
        self._own_kinds = shuffled(SeededChoices(0), [kind for kind in own_kinds if kind[0] in _NEEDING_AN_EXAMPLE])
        # A builder with many plans has many boundaries to show.
        self._riding_kinds = [
            (family, plans)
            for family, plans in own_kinds or self._kinds
            if family not in _NEEDING_AN_EXAMPLE or family.startswith("edge")
            for _ in range(isqrt(len(plans)) if own_kinds else 1)
        ]
        self._takes_riders = not (scope.families or scope.has_aim or "container" in scope.banned_rules)

    def _plans(self) -> Iterator[tuple[str, int, Plan]]:
        usable = self.scope.usable_ops
        for family in chosen_families(self.scope):
            yield from ((family.name, at, one) for at, one in enumerate(family.plans) if one.operators.issubset(usable))

    def _planned(self, c: Choices, family: str, plans: list[Plan]) -> Trial | None:
        cases = c.pick(plans).build(c)
        return self.admit(c.pick(cases), family) if cases else None

    def fresh(self, c: Choices) -> Trial:
        for _ in range(MOST_ATTEMPTS):
            if trial := self._planned(c, *c.pick(self._kinds)):
                return self._with_riders(c, trial)
        return self._first

    def _with_riders(self, c: Choices, trial: Trial) -> Trial:
        if not self._takes_riders or not can_carry(trial.solution) or c.chance(0.1):
            return trial
        # Riders within acc32 leave the profile to the first part.
        is_narrow = c.chance(0.8 if trial.expected.profiles == BOTH_PROFILES else 0.2)
        space = replace(self.scope.space(), acc32=is_narrow or self.scope.profile == "acc32")
        cases = [extreme_case(c, space, name) for name in shuffled(c, space.ops)[:_EXTREME_RIDERS]]
        trials = [self.admit(case, trial.family) for case in cases]
        trials += [self._planned(c, *c.pick(self._riding_kinds or self._kinds)) for _ in range(_PLANNED_RIDERS)]
        riders = [
            one.solution
            for one in trials
            if one and can_carry(one.solution) and size_of(one.case) <= _MOST_RIDER_SIZE
            if one.expected.profiles == BOTH_PROFILES or not is_narrow
        ]
        return self.admit(side_by_side(trial.solution, riders), trial.family) or trial

    def _parts(self, card: int) -> Iterator[Trial]:
        for family, index, position in _STOPS[card] if not self.scope.families else ():
            case = BOUNDARY_FAMILIES[family].plans[index].build(SeededChoices(0, family, index))[position]
            graph = from_built_in(case.graph, self.scope.spec)
            if graph is not None and (trial := self.admit(Case(graph, case.decodes), family)):
                yield trial

    def _stop(self, c: Choices, card: int) -> Trial | None:
        parts = list(self._parts(card))
        if len(parts) < 2:
            return next(iter(parts), None)
        whole = side_by_side(parts[0].solution, [part.solution for part in parts[1:]])
        return self.admit(whole, parts[0].family) or c.pick(parts)

    def on_tour(self, card: int) -> Trial:
        """A spec's own operators ride along, and take the last deck and whatever stops the spec leaves empty."""
        c, own = SeededChoices(card), self._own_kinds
        trial = None if own and card in DECK_CARDS[-1] else self._stop(c, card)
        if own and (trial := trial or self._planned(c, *own[card % len(own)])):
            return self._with_riders(c, trial)
        return trial or self.fresh(c)


class MalformedSource(BoundarySource):
    def allows(self, trial: Trial) -> bool:
        return trial.expected.load != OK
