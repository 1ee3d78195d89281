"""Whether a case meets a trigger."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from whgfuzz_oracle.bounds import acc32_key
from whgfuzz_oracle.solve import Solution

from ..._core.differences import WRONG_LOAD, WRONG_PROFILE, WRONG_REFUSAL, WRONG_SHAPE, WRONG_VALUE
from ..._core.outcomes import CRASH, SKIP, Verdict
from ..._core.trial import Trial
from ..._dials.table import quantity_named
from ..._dials.view import View, views_of
from ..._files.triggers import Trigger
from ..._targets.crashes import crash_signature, same_crash, same_crash_in_any_build

# One mistake in a decode shows as any of these, by what follows it in the graph.
_IN_A_DECODE = WRONG_VALUE, WRONG_SHAPE, WRONG_REFUSAL
CUT_SHORT = "cut short"


def stage_of(outcome: str) -> str:
    return WRONG_VALUE if outcome in _IN_A_DECODE else outcome


def expectation_of(solution: Solution, outcome: str) -> str:
    """What a trigger's `expects` goes by."""
    if outcome == WRONG_PROFILE and solution.bounds and solution.model:
        return ", ".join(sorted({acc32_key(miss) for miss in solution.bounds.acc32_misses}))
    refusal = solution.load_refusal if outcome == WRONG_LOAD else solution.first_refusal
    if refusal is None:
        return ""
    # One missing test of length shows at whichever record the bytes end in.
    return (
        CUT_SHORT
        if refusal.condition.endswith("-short") and refusal.condition != "payload-short"
        else refusal.condition
    )


def keys_in(expectation: str) -> set[str]:
    """Of a wrong profile."""
    return set(expectation.split(", "))


def ends_alike(one: Verdict, other: Verdict) -> bool:
    if one.outcome == other.outcome == CRASH:
        return same_crash(crash_signature(one), crash_signature(other))
    return one.outcome == other.outcome


def fails_alike(trigger: Trigger, verdict: Verdict) -> bool:
    if stage_of(trigger.outcome) != stage_of(verdict.outcome):
        return False
    if trigger.is_bare and trigger.outcome != verdict.outcome:
        return False
    if verdict.outcome == CRASH:
        return same_crash_in_any_build(trigger.crash_signature, crash_signature(verdict))
    return not verdict.paths or set(trigger.paths) <= set(verdict.paths)


def holds_at(trigger: Trigger, view: View) -> bool:
    """Conditions on values come last, since they need the graph to be run."""
    on_values = []
    for condition in trigger.conditions:
        if (quantity := quantity_named(condition.quantity, view)) is None:
            return False
        if quantity.is_of_values:
            on_values.append((condition, quantity))
        elif not condition.holds(quantity.measure(view)):
            return False
    return all(condition.holds(quantity.measure(view)) for condition, quantity in on_values)


class Suspect:
    """A case that is held against triggers."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution

    @cached_property
    def _views(self) -> list[View]:
        decodes = reversed(range(max(len(self.solution.case.decodes), 1)))
        return [view for decode in decodes for view in views_of(self.solution, decode)]

    def node_meeting(self, trigger: Trigger) -> View | None:
        if expectation_of(self.solution, trigger.outcome) not in trigger.expects:
            return None
        return next((view for view in self._views if holds_at(trigger, view)), None)

    def meets(self, trigger: Trigger) -> bool:
        if trigger.conditions:
            return self.node_meeting(trigger) is not None
        return expectation_of(self.solution, trigger.outcome) in trigger.expects

    def first_met(self, triggers: Iterable[Trigger]) -> Trigger | None:
        return next(filter(self.meets, triggers), None)


def trigger_met(trial: Trial, verdict: Verdict, known: Iterable[Trigger]) -> Trigger | None:
    """Of those that say more than an operator."""
    return Suspect(trial.solution).first_met(one for one in known if not one.is_bare and fails_alike(one, verdict))


def shielded(test: Callable[[Trial], Verdict], known: Sequence[Trigger]) -> Callable[[Trial], Verdict]:
    """The same test, but a failure that a known trigger accounts for is a skip. So nothing slides into a known bug."""

    def other_failures_only(trial: Trial) -> Verdict:
        verdict = test(trial)
        return Verdict(SKIP, "a known bug") if verdict.failed and trigger_met(trial, verdict, known) else verdict

    return other_failures_only if known else test
