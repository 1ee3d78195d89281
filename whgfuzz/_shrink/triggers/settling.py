"""The experiments that choose between explanations, and that try to refute the chosen ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice

from whgfuzz_strategies.choices import shuffled
from whgfuzz_strategies.numbers import inside

from ..._dials.quantity import YES, Kind
from ..._dials.relations import TIES
from ..._dials.table import quantity_named
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition
from .envelope import edge_of, nearest_passing
from .lab import Lab, Step
from .probes import between
from .variants import Variant, values_outside

# A much larger base takes long to vary, and tells no more.
_HEAVIER, _LIGHT = 4, 512
# In looking for cases that tell two explanations apart, at most this many bases are varied.
_MOST_VARIED = 600
_BASES, _TRIES_TO_TELL_APART, _CHALLENGES, _MOST_ROUNDS = 6, 3, 4, 60
_TRIES_WITH_THE_TIES = 4
_NEAR_THE_MIDDLE = 1, -1, 2, -2


class Settling:
    def __init__(self, lab: Lab, base: Variant, one_size_apart: Mapping[str, Variant]) -> None:
        self._lab, self._envelope, self._c = lab, lab.envelope, lab.c
        self._base, self._one_size_apart = base, one_size_apart
        self._told_apart: Counter[Step] = Counter()
        self._edges_tried: set[Step] = set()
        self._challenged: Counter[str] = Counter()
        self._varied = 0
        self._upheld: set[Condition] = set()
        self._supplied: set[Condition] = set()
        self._tied: set[Step] = set()
        self._tied_in: Counter[str] = Counter()

    def run(self) -> None:
        for _ in range(_MOST_ROUNDS):
            chosen = self._envelope.fewest()
            experiments = (
                self._keep_the_ties,
                self._tell_explanations_apart,
                self._supply_the_choices,
                self._challenge,
                self._find_an_edge,
            )
            if not any(experiment(chosen) for experiment in experiments):
                return

    def _bases(self, step: Step) -> list[Variant]:
        """The latest differ most from the repro. Those with one other size part a source's extent from its result's."""
        most = _HEAVIER * self._base.trial.solution.elements + _LIGHT
        failing, one_size_apart = (
            [base for base in some if base.trial.solution.elements <= most and step.applies_to(base)]
            for some in (self._lab.failing, self._one_size_apart.values())
        )
        return [*failing[-_BASES:], *one_size_apart, *shuffled(self._c, failing[:-_BASES])[:_BASES]]

    def _distance(self, step: Step) -> int:
        """From the nearest value that has failed."""
        seen = self._envelope.numbers(step.quantity.name)
        return min([abs(value - step.value) for value in seen], default=0) if isinstance(step.value, int) else 0

    def _keep_the_ties(self, chosen: Collection[Condition]) -> bool:
        """A larger kernel may have passed only since its pad is then no longer half of it. So the pad follows."""
        lab, asked = self._lab, False
        ties = [one for one in chosen if one.quantity in TIES and one.one_of == (YES,)]
        for step, numbers in sorted(lab.passing_after.items(), key=lambda item: self._distance(item[0])):
            name = step.quantity.name
            is_due = step not in self._tied and self._tied_in[name] < _TRIES_WITH_THE_TIES
            is_of_one_size = step.quantity.kind is Kind.SIZE and not step.quantity.is_derived
            if not (numbers and is_due and is_of_one_size):
                continue
            if not (passing := self._envelope.passing[numbers[0]]).meets(ties):
                self._tied.add(step)
                if ways := self._with_the_ties(passing, step, ties):
                    self._tied_in[name] += 1
                    if not any(map(lab.outcome, ways)) or self._fails_at_the_repros_size(step, ties):
                        lab.take(step, ways)
                        asked = True
        return asked

    def _fails_at_the_repros_size(self, step: Step, ties: Sequence[Condition]) -> bool:
        """Tied sizes make the usual layers, where other bugs lie too. Those seldom strike in so small a case."""
        turned = islice(self._lab.ways(self._lab.repro, step), 2)
        return any(self._lab.outcome(way) for one in turned for way in self._with_the_ties(one, step, ties))

    def _with_the_ties(self, variant: Variant, step: Step, ties: Sequence[Condition]) -> list[Variant]:
        ways = [variant]
        for tie in ties:
            if ways and not ways[0].meets([tie]):
                mended = self._lab.ways(ways[0], Step(self._envelope.quantities[tie.quantity], YES))
                ways = list(islice((way for way in mended if way[step.quantity.name] == step.value), 2))
        return [way for way in ways if way.meets(ties)]

    def _tell_explanations_apart(self, chosen: Mapping[Condition, set[int]]) -> bool:
        """Repeats a step that passed, on bases where it breaks only some of the conditions that could explain it."""
        lab, asked = self._lab, False
        # Of the steps of one quantity that one condition explains, the one nearest to the repro.
        steps: dict[tuple[Condition, str], Step] = {}
        for step, numbers in sorted(lab.passing_after.items(), key=lambda item: self._distance(item[0])):
            for condition in self._envelope.explanations(numbers) if numbers and step.quantity.name != OPERATOR else ():
                if condition in chosen:
                    steps.setdefault((condition, step.quantity.name), step)
        for step in dict.fromkeys(steps.values()):
            while self._told_apart[step] < _TRIES_TO_TELL_APART:
                self._told_apart[step] += 1
                rivals = self._envelope.explanations(lab.passing_after[step])
                splits = (self._ways_that_split(one, rivals, chosen) for one in (step, *self._own_steps(step, rivals)))
                if len(rivals) < 2 or not (ways := next(filter(None, splits), None)):
                    self._told_apart[step] = _TRIES_TO_TELL_APART
                    break
                if lab.take(step, ways):
                    # The failure has refuted a condition, which later cases must not be held to.
                    return True
                asked = True
        return asked

    def _own_steps(self, step: Step, rivals: Iterable[Condition]) -> list[Step]:
        """Just past the bounds on other sizes, which the step itself may be unable to part from its own."""
        quantities = {one: self._envelope.quantities[one.quantity] for one in rivals if edge_of(one) is not None}
        sizes = {one: it for one, it in quantities.items() if it.kind is Kind.SIZE and it is not step.quantity}
        return [Step(it, value) for one, it in sizes.items() for value in values_outside(one, it, None)][:3]

    def _ways_that_split(self, step: Step, rivals: Sequence[Condition], chosen: Iterable[Condition]) -> list[Variant]:
        others = [one for one in chosen if one not in rivals]

        def broken(variant: Variant) -> int:
            count = len([one for one in rivals if not variant.meets([one])])
            return count if count and variant.meets(others) else len(rivals)

        best, fewest = None, len(rivals)
        for base in self._bases(step)[: _MOST_VARIED - self._varied]:
            self._varied += 1
            for variant in islice(self._lab.ways(base, step), 2):
                if (count := broken(variant)) < fewest:
                    best, fewest = base, count
            if fewest == 1:
                break
        ways = islice(self._lab.ways(best, step), 6) if best else ()
        return [variant for variant in ways if broken(variant) <= fewest]

    def _supply_the_choices(self, chosen: Mapping[Condition, set[int]]) -> bool:
        """A choice may only go along with the cause, as leaving acc32 does with a wide value.

        Then a case that passed for want of it still passes when it is given that choice alone.
        """
        lab = self._lab
        for condition, numbers in chosen.items():
            quantity = self._envelope.quantities[condition.quantity]
            if quantity.kind is not Kind.CHOICE or condition in self._supplied:
                continue
            self._supplied.add(condition)
            step = Step(quantity, condition.one_of[0])
            passing = [self._envelope.passing[at] for at in sorted(numbers)]
            bases = islice((one for one in passing if step.applies_to(one) and not one.meets([condition])), _BASES)
            for way in (way for base in bases for way in islice(lab.ways(base, step), 1) if way.meets(chosen)):
                if lab.outcome(way) is False:
                    lab.take(step, [way])
                    return True
        return False

    def _challenge(self, chosen: Collection[Condition]) -> bool:
        """A condition may only be what it takes for the bug to show. Then some larger case fails without it."""
        lab = self._lab
        for condition in [
            one for one in chosen if one not in self._upheld and self._challenged[one.quantity] < _CHALLENGES
        ]:
            quantity, others = (
                self._envelope.quantities[condition.quantity],
                [one for one in chosen if one != condition],
            )
            self._challenged[quantity.name] += 1
            self._upheld.add(condition)
            bases = [base for base in lab.failing if quantity_named(quantity.name, base.view) is quantity]
            richest = sorted(bases, key=self._richness, reverse=True)[: 2 * _CHALLENGES]
            tries = 0
            for base in shuffled(self._c, richest):
                for value in shuffled(self._c, values_outside(condition, quantity, base[quantity.name])[:2])[:1]:
                    step = Step(quantity, value)
                    ways = (
                        way
                        for way in islice(lab.ways(base, step), 4)
                        if way.meets(others) and not way.meets([condition])
                    )
                    if (fails := lab.take(step, islice(ways, 2))) is True:
                        return True
                    tries += 0 if fails is None else 1
                if tries == _CHALLENGES:
                    break
            if tries:
                return True
        return False

    def _richness(self, variant: Variant) -> int:
        """In how many sizes it differs from the repro."""
        sizes = [name for name, one in self._envelope.quantities.items() if one.kind is Kind.SIZE]
        return len([name for name in sizes if variant[name] != self._lab.repro[name]])

    def _find_an_edge(self, chosen: Mapping[Condition, set[int]]) -> bool:
        """Closes the gap between a bound and the nearest passing case."""
        for condition, numbers in chosen.items():
            quantity, bound = self._envelope.quantities[condition.quantity], edge_of(condition)
            nearest = nearest_passing(condition, [self._envelope.passing[at] for at in numbers])
            if bound is None or nearest is None or abs(bound - nearest) < 2 or quantity.span[1] > 1 << 128:
                continue
            others, middle = [one for one in chosen if one != condition], between(bound, nearest)
            # The other conditions may leave a product such as `terms` only some of its values.
            around_it = [middle + step for step in _NEAR_THE_MIDDLE] if quantity.kind is Kind.SIZE else []
            gap = min(bound, nearest) + 1, max(bound, nearest) - 1
            if any(self._try_within(Step(quantity, value), others) for value in inside([middle, *around_it], gap)):
                return True
        return False

    def _try_within(self, step: Step, others: Sequence[Condition]) -> bool:
        """Whether a case with that very value could be made, and was put to the target."""
        if step in self._edges_tried or not step.applies_to(self._base):
            return False
        self._edges_tried.add(step)
        for base in self._base, self._lab.repro, *self._bases(step)[:_BASES]:
            ways = [way for way in self._lab.ways(base, step) if way[step.quantity.name] == step.value]
            if ways := [way for way in ways if way.meets(others)]:
                self._lab.take(step, ways)
                return True
        return False
