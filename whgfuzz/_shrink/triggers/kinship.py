"""Whether a shrunk failure that misses a trigger is of its bug all the same, and widening the trigger if so."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.integers import signed
from whgfuzz_oracle.spec import Spec
from whgfuzz_strategies.equivalences import IDENTITIES

from ..._core.outcomes import NO_REPLY, Verdict
from ..._core.trial import Trial
from ..._dials.products import value_in
from ..._dials.quantity import Kind
from ..._dials.table import quantity_named
from ..._dials.view import View
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger
from .likeness import SEVERAL_OPERATORS, Repro, Values, is_of_any, likeness, repro_at, repro_of
from .measuring import anchor_of
from .meeting import fails_alike, stage_of
from .needs import is_a_marked_need, is_a_need, is_near_a_product, is_soft, nearly_holds
from .wording import with_conditions

# The points for each condition of a kind that the failure meets, for each that it misses, and how many of each count.
_FOR_A_NEED, _AGAINST_A_NEED, _AGAINST_A_MARKED_NEED, _MOST_NEEDS = 0.7, 0.1, 1.1, 3
_FOR_ANOTHER, _AGAINST_ANOTHER, _MOST_OTHERS = 0.5, 0.3, 2
# A trigger that is not exact has more forms than it says. One that is can be slid into from another bug.
_FOR_AN_INEXACT, _FOR_SLIDING, _FOR_SLIDING_INTO_AN_EXACT = 0.4, 2.6, 0.8
_AGAINST_OTHER_PATHS = 0.5
# A trigger of an earlier run may be accepted, so a mistake there would hide a bug.
_AGAINST_AN_OLD_TRIGGER = 1.0
# Code picks a kernel by which machine type holds these.
_TYPED, _WIDTHS = ("source_", "weight_", "multiplier_", "table_", "acc_bound"), (8, 16, 32)


class Failure(NamedTuple):
    """A shrunk one, seen from the node that fails."""

    view: View
    verdict: Verdict
    repro: Repro

    def misses(self, trigger: Trigger) -> list[Condition]:
        """The operator aside."""
        return [one for one in trigger.conditions[1:] if not one.holds(value_in(self.repro.values, one.quantity))]


def failure_of(trial: Trial, verdict: Verdict) -> Failure | None:
    view = anchor_of(trial, verdict)
    return Failure(view, verdict, repro_at(view, trial, verdict)) if view else None


def _points_for_conditions(conditions: Sequence[Condition], values: Values) -> float:
    met = [one for one in conditions if nearly_holds(one, value_in(values, one.quantity))]
    missed = [one for one in conditions if one not in met]
    needs_met, needs_missed = (len(list(filter(is_a_need, some))) for some in (met, missed))
    return (
        _FOR_A_NEED * min(needs_met, _MOST_NEEDS)
        - _AGAINST_A_NEED * min(needs_missed, _MOST_NEEDS)
        - _AGAINST_A_MARKED_NEED * min(len(list(filter(is_a_marked_need, missed))), _MOST_NEEDS)
        + _FOR_ANOTHER * min(len(met) - needs_met, _MOST_OTHERS)
        - _AGAINST_ANOTHER * min(len(missed) - needs_missed, _MOST_OTHERS)
    )


def _is_exact(trigger: Trigger) -> bool:
    return trigger.complete and trigger.on_any_values and trigger.failed == trigger.tried


def _telling_conditions(trigger: Trigger) -> Sequence[Condition]:
    return trigger.conditions[1:] if trigger.complete and not repro_of(trigger).is_of_the_wiring else ()


def _points(trigger: Trigger, other: Repro, spec: Spec) -> float:
    for_traits = likeness(repro_of(trigger), other, spec, is_of_any_operator=is_of_any(trigger, OPERATOR))
    for_conditions = _points_for_conditions(_telling_conditions(trigger), other.values)
    return for_traits + for_conditions + (-_FOR_AN_INEXACT if _is_exact(trigger) else _FOR_AN_INEXACT)


def _expects_alike(trigger: Trigger, failure: Failure) -> bool:
    return not set(trigger.expects).isdisjoint(failure.repro.expects)


def _with_its_product(trigger: Trigger, failure: Failure) -> Trigger:
    """A limit on a product is seldom met exactly, so it comes down to a failure that lies a little below it."""

    def lowered(condition: Condition) -> Condition:
        value = value_in(failure.repro.values, condition.quantity)
        if not (isinstance(value, int) and is_near_a_product(condition, value)) or condition.holds(value):
            return condition
        return replace(condition, least=value, passes=condition.passes if (condition.passes or 0) < value else None)

    return replace(trigger, conditions=tuple(map(lowered, trigger.conditions)))


def _misses_only_soft(trigger: Trigger, failure: Failure) -> bool:
    return all(is_soft(one, failure.view) for one in failure.misses(_with_its_product(trigger, failure)))


def _nearly_meets(trigger: Trigger, failure: Failure) -> bool:
    """However soft each need is, a failure that has none of them shows no sign of the bug."""
    needs = list(filter(is_a_need, trigger.conditions))
    has_a_need = any(nearly_holds(one, value_in(failure.repro.values, one.quantity)) for one in needs)
    return (has_a_need or not needs) and _misses_only_soft(trigger, failure)


def kinship(trigger: Trigger, failure: Failure, *, slides: bool, is_new: bool) -> float:
    """Above 0 if the failure is of the trigger's bug. With `slides`, shrinking takes it there, given the chance.

    A trigger that `is_new` was found in this run. An older one takes only what misses it in magnitudes and the like.
    """
    verdict = failure.verdict
    if not trigger.conditions or (
        {trigger.outcome, verdict.outcome} & set(NO_REPLY) and not fails_alike(trigger, verdict)
    ):
        return -inf
    if repro_of(trigger).is_of_state != failure.repro.is_of_state:
        return -inf
    if not is_new:
        is_of_its_kind = fails_alike(trigger, verdict) and trigger.conditions[0].holds(failure.view.op.name)
        if not (is_of_its_kind and _expects_alike(trigger, failure) and _nearly_meets(trigger, failure)):
            return -inf
    points = _points(trigger, failure.repro, failure.view.run.solution.spec)
    if slides:
        points += _FOR_SLIDING_INTO_AN_EXACT if _is_exact(trigger) else _FOR_SLIDING
    if verdict.paths and not set(trigger.paths) <= set(verdict.paths):
        points -= _AGAINST_OTHER_PATHS
    return points if is_new else points - _AGAINST_AN_OLD_TRIGGER


def _loosened(condition: Condition, failure: Failure) -> Condition | None:
    """A need comes down to the failure's value, and a limit on a magnitude goes out to the next machine type."""
    value, quantity = (
        value_in(failure.repro.values, condition.quantity),
        quantity_named(condition.quantity, failure.view),
    )
    if condition.one_of or not isinstance(value, int) or quantity is None:
        return None
    end = "least" if condition.least is not None and value < condition.least else "most"
    if is_a_need(replace(condition, **{"most" if end == "least" else "least": None})):
        looser = replace(condition, **{end: value}, passes=None)
        return looser if is_a_need(looser) else None
    if is_a_need(other_end := replace(condition, **{end: None}, passes=None)):
        return other_end
    if quantity.kind is Kind.SIZE or not condition.quantity.startswith(_TYPED):
        return None
    ends = _WIDTHS if condition.quantity.endswith("_bits") else [one for bits in _WIDTHS for one in _ends_of(bits)]
    reached = [one for one in ends if (one <= value if end == "least" else one >= value)]
    return replace(condition, **{end: min(reached, key=abs)}, passes=None) if reached else None


def _ends_of(bits: int) -> tuple[int, ...]:
    return *signed(bits), (1 << bits) - 1


def widened(trigger: Trigger, failure: Failure, *, is_first: bool) -> Trigger | None:
    """A trigger that covers the failure too. None if that would drop a need, and so cover other bugs.

    The needs of a finding's first trigger are what its owner reads, so they stay as they are if they always held.
    """
    trigger = _with_its_product(trigger, failure)
    (operators, *others), missed, verdict = trigger.conditions, failure.misses(trigger), failure.verdict
    if stage_of(trigger.outcome) != stage_of(verdict.outcome) or not _misses_only_soft(trigger, failure):
        return None
    names = tuple(dict.fromkeys((*operators.one_of, failure.view.op.name)))
    if len(operators.one_of) < min(len(names), SEVERAL_OPERATORS) and not set(names) <= set(IDENTITIES):
        return None
    loosened = (_loosened(one, failure) if one in missed else one for one in others)
    kept = list(filter(None, loosened))
    must_stay = trigger.on_any_values or (is_first and trigger.failed == trigger.tried > 0)
    if any(map(is_a_need, missed)) and (must_stay or not any(map(is_a_need, kept))):
        return None
    wider = replace(
        trigger,
        expects=tuple(dict.fromkeys((*trigger.expects, *failure.repro.expects))),
        paths=tuple([path for path in trigger.paths if not verdict.paths or path in verdict.paths]),
        failed=0,
        tried=0,
        is_widened=True,
    )
    operators = replace(operators, one_of=names)
    return with_conditions(wider, [operators, *kept], failure.view)
