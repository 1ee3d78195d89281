"""Single experiments on the target, within a budget, and what has been learnt from them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.graph import Clamp
from whgfuzz_strategies.choices import SeededChoices

from ..._core.differences import WRONG_LOAD, WRONG_PROFILE, WRONG_VALUE
from ..._core.outcomes import NO_REPLY, PASS, Verdict
from ..._core.trial import Trial
from ..._dials.products import TIMES
from ..._dials.quantity import NO, NONE, YES, Quantity, Value
from ..._dials.spot import Spot
from ..._dials.table import all_quantities, quantity_named
from ..._dials.values import redrawn
from ..._dials.view import View, views_of
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition
from ..engine import Shrinker
from ..following import with_the_require_following
from .envelope import Envelope
from .likeness import likeness, repro_at
from .meeting import ends_alike, expectation_of, keys_in
from .variants import Variant, Variants

MOST_CALLS = 800
# A call that ends the process costs a new start, which is counted as this many calls.
_PRICE_OF_A_START = 8
_MOST_WAYS, _MOST_SHRINKS, _SHRINK_SECONDS = 4, 5, 1.0
_PLAINLY_ALIKE, _SMALL = 1.0, 8
# Values that overflow nothing, and so are unlikely to meet another bug.
PLAIN_VALUES = 1, 60


class OutOfBudget(Exception):
    pass


class Step(NamedTuple):
    quantity: Quantity
    value: Value

    def applies_to(self, base: Variant) -> bool:
        return quantity_named(self.quantity.name, base.view) is self.quantity


class Lab:
    """`is_dense` says that the bug strikes on nearly any values, so that they may be drawn afresh.

    If it `is_strict`, each failure that contradicts the repro's neighbours is taken for another bug's.
    """

    def __init__(
        self, repro: Variant, verdict: Verdict, test: Callable[[Trial], Verdict], variants: Variants, seconds: float
    ) -> None:
        self.repro, self._verdict, self._test, self.variants = repro, verdict, test, variants
        self._deadline = time.monotonic() + seconds
        self.c = SeededChoices("trigger")
        self.envelope = Envelope(all_quantities(repro.view), repro)
        # Failing cases to start from, and the latest failing case.
        self.failing, self.latest = [repro], repro
        self.paths = set(verdict.paths)
        self.expects = {expectation_of(repro.trial.solution, verdict.outcome): None}
        # The passing cases by their numbers in the envelope: for each step, and those that are one step from the repro.
        self.passing_after: dict[Step, list[int]] = {}
        self.neighbours: set[int] = set()
        self.is_dense = self.is_strict = False
        self.calls = self._spent = self._shrinks = 0
        self._other_keys: set[str] = set()
        self._same_bug_without: set[str] = set()
        self._other_bug_without: list[set[str]] = []
        self._verdicts = {repro.trial.case: verdict}

    def strict(self) -> Lab:
        """A new start, with the replies so far and what is left of the budget."""
        lab = Lab(self.repro, self._verdict, self._test, self.variants, self._deadline - time.monotonic())
        lab.is_strict, lab.calls, lab._spent, lab._verdicts = True, self.calls, self._spent, self._verdicts
        return lab

    def allow(self, calls: int, seconds: float) -> None:
        """At least this much is left of the budget."""
        self._spent = min(self._spent, MOST_CALLS - calls)
        self._deadline = max(self._deadline, time.monotonic() + seconds)

    def _ask(self, trial: Trial) -> Verdict:
        if trial.case not in self._verdicts:
            if self._spent >= MOST_CALLS or time.monotonic() > self._deadline:
                raise OutOfBudget
            verdict = self._verdicts[trial.case] = self._test(trial)
            self.calls += 1
            self._spent += _PRICE_OF_A_START if verdict.outcome in NO_REPLY else 1
        return self._verdicts[trial.case]

    def failures(self) -> Iterator[tuple[Trial, Verdict]]:
        return ((variant.trial, self._verdicts[variant.trial.case]) for variant in self.failing)

    def _is_below(self, variant: Variant, name: str) -> bool:
        own, its = self.repro[name], variant[name]
        return isinstance(own, int) and isinstance(its, int) and its < own

    def _could_show(self, variant: Variant) -> bool:
        """Zeros, clamps and equal inputs hide a wrong value whatever the trigger."""
        if self._verdict.outcome != WRONG_VALUE:
            return True
        if self.repro["check"] == NONE and YES in (variant["result_above_check"], variant["result_below_check"]):
            return False
        if variant["multiplier_min"] == variant["multiplier_max"] == 0 != self.repro["multiplier_max"]:
            return False
        is_levelled = variant["input_varies"] == NO and self.envelope.seen.get("input_varies") == {YES}
        if is_levelled and not self._is_below(variant, "out_elements") and not self._is_below(variant, "in_channels"):
            return False
        return not _is_blank(variant.view) or _is_blank(self.repro.view)

    def _is_of_another_key(self, expects: str) -> bool:
        own = keys_in(expectation_of(self.repro.trial.solution, self._verdict.outcome))
        return self._verdict.outcome == WRONG_PROFILE and own.isdisjoint(keys_in(expects))

    def outcome(self, variant: Variant) -> bool | None:
        """Whether it fails. None if that says nothing about this bug."""
        verdict = self._ask(variant.trial)
        expects = expectation_of(variant.trial.solution, self._verdict.outcome)
        if not ends_alike(verdict, self._verdict):
            return False if verdict.outcome == PASS and expects in self.expects and self._could_show(variant) else None
        if not self._is_of_another_key(expects):
            return True
        # Each key of acc32 is a test that a target can forget on its own. If it forgets several, that is one bug.
        self._other_keys |= keys_in(expects)
        return True if len(self._other_keys) > 1 else None

    def _is_too_small(self, variant: Variant) -> bool:
        """The repro would hardly have kept a large size that its bug does not need."""
        names = [name for name in self.envelope.quantities if TIMES in name] or ["terms", "out_elements"]
        pairs = [(self.repro[name], variant[name]) for name in names]
        return any(isinstance(own, int) and isinstance(its, int) and own > max(2 * its, _SMALL) for own, its in pairs)

    def _is_of_this_bug(self, variant: Variant) -> bool:
        """A failure that contradicts the repro's neighbours may be another bug's. If not, it shrinks to the like."""
        if not (self.envelope.left_unexplained_by(variant) & self.neighbours or self._is_too_small(variant)):
            return True
        if self.is_strict:
            return False
        conditions = [*self.envelope.fewest(), Condition(OPERATOR, one_of=tuple(self.envelope.seen[OPERATOR]))]
        unmet = {self.envelope.quantities[one.quantity].theme for one in conditions if not variant.meets([one])}
        if unmet <= self._same_bug_without:
            return True
        if (
            self._other_bug_without.count(unmet) > 1
            or self._shrinks >= _MOST_SHRINKS
            or self._verdict.outcome in NO_REPLY
        ):
            return False
        self._shrinks += 1
        where = self.variants
        verdict = self._ask(variant.trial)
        shrinker = Shrinker(variant.trial, verdict, self._ask, where.truth, where.scope, where.limits, _SHRINK_SECONDS)
        shrinker.run()
        own = repro_at(self.repro.view, self.repro.trial, self._verdict)
        if not any(
            Variant(shrinker.best, view).meets(conditions)
            or likeness(own, repro_at(view, shrinker.best, shrinker.verdict), where.scope.spec) > _PLAINLY_ALIKE
            for view in views_of(shrinker.best.solution)
        ):
            self._other_bug_without.append(unmet)
            return False
        self._same_bug_without |= unmet
        return True

    def add_failing(self, variant: Variant) -> bool:
        """False if it is taken for another bug's."""
        if not self._is_of_this_bug(variant):
            return False
        self.envelope.add_failing(variant)
        self.latest = variant
        # With a further decode, the bug could strike there whatever is done to the one that is measured.
        if variant["decodes"] == self.repro["decodes"]:
            self.failing.append(variant)
        self.paths.intersection_update(self._verdicts[variant.trial.case].paths)
        self.expects[expectation_of(variant.trial.solution, self._verdict.outcome)] = None
        return True

    def ways(self, base: Variant, step: Step) -> Iterator[Variant]:
        """Forms of the base after the step. They differ in what else moves, and in the values that fill new room."""
        spot, turn = base.view.spot(), step.quantity.turn
        plain = list(islice(turn(spot, step.value), _MOST_WAYS))
        spots: Iterable[Spot] = plain
        if not step.quantity.is_of_values:
            fresh = (one for way in plain[:2] for one in redrawn(way, self.c))
            summed = turn(replace(spot, keeps_sums=True), step.value)
            spots = chain(plain[:2], fresh, plain[2:]) if self.is_dense else chain(plain[:2], islice(summed, 2), fresh)
        if self._verdict.outcome == WRONG_LOAD:
            spots = _with_the_require_following(base, spots)
        seen = {base.trial.case}
        for variant in self.variants.of(spots):
            if variant.trial.case not in seen:
                seen.add(variant.trial.case)
                yield variant

    def take(self, step: Step, ways: Iterable[Variant], *, is_near: bool = False) -> bool | None:
        """Whether any of them fails. Only if none does are they learnt as passing, since a bug can be there unseen."""
        passing = []
        for variant in islice(ways, _MOST_WAYS):
            outcome = self.outcome(variant)
            if outcome:
                return self.add_failing(variant) or None
            if outcome is not None:
                passing.append(variant)
        numbers = [self.envelope.add_passing(variant) for variant in passing]
        self.passing_after.setdefault(step, []).extend(numbers)
        self.neighbours.update(numbers if is_near else ())
        return False if passing else None


def _with_the_require_following(base: Variant, spots: Iterable[Spot]) -> Iterator[Spot]:
    for spot in spots:
        if followed := with_the_require_following(base.trial.solution, spot.program):
            yield replace(spot, program=followed)
        yield spot


def _is_blank(view: View) -> bool:
    values, check = view.run.values, view.graph.tensors[view.node.result].check
    idle = (0, *check.span) if isinstance(check, Clamp) else (0,)
    return values is not None and bool(np.isin(values[view.node.result], idle).all())
