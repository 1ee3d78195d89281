"""The numbers by which two measured failures are compared. What each is worth is fitted, in `devkit.grouping`.

The rarer a trait is among bugs, the more it says that both failures have it, or that only one does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import log1p, log2, sqrt
from typing import TypeAlias

from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import Spec

from ..._core.differences import WRONG_REFUSAL, WRONG_VALUE
from ..._dials.products import value_in
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger
from ..intervals import AT_LOAD
from .likeness import Values, is_of_any, likeness, repro_of
from .needs import is_a_marked_need, is_a_need, nearly_holds, only_shows
from .traits import Sort, Trait, traits_of

Named: TypeAlias = Iterator[tuple[str, float]]

# Two failures hardly ever have all their numbers in common, so one that is lacking says nothing.
_EXACT = Sort.NUMBER, Sort.EDGE
_MOST_FOR_A_LACK, _MOST_COUNTED, _LEAST_LIKENESS = 3.0, 3, -15.0
_OTHER_END, _FAR = {"min": "max", "max": "min"}, 1 << 8


def _subject_of(trait: Trait) -> str:
    return f"{trait.topic} of the {'trigger' if trait.sort in (Sort.NEED, Sort.EDGE) else 'repro'}"


def is_met(condition: Condition, values: Values) -> bool:
    """A value that is too large for its type may be so at either end."""
    stem, _, end = condition.quantity.rpartition("_")
    other_end = values.get(f"{stem}_{_OTHER_END.get(end)}")
    is_met_in_a_mirror = isinstance(other_end, int) and abs(other_end) >= _FAR and nearly_holds(condition, ~other_end)
    return is_met_in_a_mirror or nearly_holds(condition, value_in(values, condition.quantity))


class Portrait:
    """One failure, ready to be compared. `rarities` gives each of its traits'."""

    def __init__(self, trigger: Trigger, rarity_of: Callable[[Trait], float]) -> None:
        self.trigger, self.repro = trigger, repro_of(trigger)
        self.rarities = {trait: rarity_of(trait) for trait in sorted(traits_of(trigger), key=lambda one: one.key)}
        self.conditions = [one for one in trigger.conditions if not one.quantity.endswith(OPERATOR)]
        self.marked = set(filter(is_a_marked_need, self.conditions))
        self.needs = {one for one in self.conditions if is_a_need(one) and not only_shows(one)}
        self.is_exact = trigger.complete and trigger.failed == trigger.tried > 0
        self.is_sure = self.is_exact and trigger.on_any_values
        is_chancy = trigger.outcome == WRONG_VALUE and not trigger.on_any_values and self.repro.largest("nodes") == 1
        self.chancy_operators = self.repro.operators if is_chancy else None
        self.totals, self.norms = self.sums(self.rarities)
        self.kind = dict(self._kind())

    def sums(self, traits: Iterable[Trait]) -> tuple[Mapping[str, float], Mapping[Sort, float]]:
        """Of rarities by subject, and of their squares by sort."""
        totals, norms = defaultdict[str, float](float), dict.fromkeys(Sort, 0.0)
        for trait in traits:
            rarity = self.rarities[trait]
            norms[trait.sort] += rarity**2
            totals[_subject_of(trait)] += 0 if trait.sort in _EXACT else min(rarity, _MOST_FOR_A_LACK)
        return totals, norms

    def _kind(self) -> Named:
        trigger, repro = self.trigger, self.repro
        yield "always held", self.is_exact
        yield "sure", self.is_sure
        yield "on any values", trigger.on_any_values
        yield "unchecked", not trigger.tried
        yield "complete", trigger.complete
        yield "malformed", not trigger.conditions
        yield "conditions", min(len(trigger.conditions) / _MOST_COUNTED, _MOST_COUNTED)
        yield "marked needs", min(len(self.marked), _MOST_COUNTED) / 2
        yield "a wrong value", trigger.outcome == WRONG_VALUE
        yield "a wrong refusal", trigger.outcome == WRONG_REFUSAL
        yield "at load", trigger.outcome in AT_LOAD
        yield "several nodes", repro.largest("nodes") > 1
        yield "only conv", Condition(OPERATOR, one_of=(Conv.name,)) in trigger.conditions
        yield "work", log2(1 + max(repro.largest("out_elements"), 1) * max(repro.largest("terms"), 1)) / 4

    def against(self, other: Portrait) -> Named:
        """How the other's repro fares by these conditions."""
        met = {one for one in self.conditions if is_met(one, other.repro.values)}
        yield "conditions missed", min(len(self.conditions) - len(met), _MOST_COUNTED + 1)
        yield "sure conditions missed", min(len(self.conditions) - len(met), _MOST_COUNTED) * self.is_sure
        its_own = {one.quantity for one in other.conditions}
        disputed = [one for one in self.conditions if one not in met and one.quantity in its_own]
        yield "sure conditions disputed", min(len(disputed), 2) * self.is_sure
        for name, needs in ("needs", self.needs), ("marked needs", self.marked):
            yield f"{name} met", min(len(needs & met), _MOST_COUNTED)
            yield f"{name} missed", min(len(needs - met), _MOST_COUNTED)
            yield f"sure {name} missed", min(len(needs - met), 2) * self.is_sure


def _of_the_traits(one: Portrait, other: Portrait) -> Named:
    shared = [trait for trait in one.rarities if trait in other.rarities]
    rarest = defaultdict[str, float](float)
    for trait in shared:
        rarest[_subject_of(trait)] = max(rarest[_subject_of(trait)], one.rarities[trait])
    yield from ((f"{subject}: the rarest in both", rarity / 3) for subject, rarity in rarest.items())
    totals, norms = one.sums(shared)
    for subject in sorted({*one.totals, *other.totals}):
        own = [max(it.totals.get(subject, 0) - totals.get(subject, 0), 0) for it in (one, other)]
        yield f"{subject}: in only one", log1p(sum(own)) / 2
        yield f"{subject}: each has its own", log1p(min(own)) / 2
    for sort, norm in norms.items():
        yield f"{sort.value}s: overlap", 3 * norm / (sqrt(one.norms[sort] * other.norms[sort]) + 1)
        yield f"{sort.value}s: containment", 2 * norm / (min(one.norms[sort], other.norms[sort]) + 1)


def _in_either_order(mine: Mapping[str, float], its: Mapping[str, float]) -> Named:
    for name, value in mine.items():
        yield f"{name}: the lesser", min(value, its[name])
        yield f"{name}: the greater", max(value, its[name])


def evidence(one: Portrait, other: Portrait, spec: Spec) -> dict[str, float]:
    """The same in either order. What is left out is 0."""
    is_of_any_operator = any(is_of_any(it.trigger, OPERATOR) or it.repro.is_of_the_wiring for it in (one, other))
    alike = likeness(one.repro, other.repro, spec, is_of_any_operator=is_of_any_operator)
    return {
        "likeness": max(alike, _LEAST_LIKENESS) / 3,
        **dict(_of_the_traits(one, other)),
        **dict(_in_either_order(one.kind, other.kind)),
        **dict(_in_either_order(dict(one.against(other)), dict(other.against(one)))),
    }
