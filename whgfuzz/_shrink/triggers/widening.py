"""Widening a trigger to a shrunk case that misses it, and yet is much the same as its repro."""

from __future__ import annotations

from msgspec.structs import replace

from ..._core.outcomes import Verdict
from ..._core.trial import Trial
from ..._dials.quantity import Kind, Value
from ..._dials.table import FEEDER, quantity_named
from ..._dials.view import View
from ..._files.triggers import Condition, Trigger
from .likeness import are_alike, declared_numbers, values_at
from .measuring import anchor_of
from .meeting import expectation_of, fails_alike
from .wording import with_conditions

_EXTENTS = "in_height", "in_width", "out_height", "out_width", "out_pixels", "in_channels", "channels", "terms"
_OF_VISIBILITY = "_varies", "square_input", "leftover", "half_padding", "window_of_padding", "equal_channels"


def _is_soft(condition: Condition, view: View) -> bool:
    """Of the kinds that an experiment can take for a cause, when they only decide whether the bug shows."""
    name, quantity = condition.quantity.removeprefix(FEEDER), quantity_named(condition.quantity, view)
    if quantity is None:
        return False
    if quantity.kind is Kind.SIZE:
        return condition.least is None or (name in _EXTENTS and condition.least <= 3)
    return name.endswith(("_min", "_max", "_bits", *_OF_VISIBILITY))


def _loosened(condition: Condition, value: Value | None) -> Condition:
    if condition.one_of or not isinstance(value, int):
        return condition
    least, most = condition.least, condition.most
    return Condition(
        condition.quantity, None if least is None else min(least, value), None if most is None else max(most, value)
    )


def widened(trigger: Trigger, trial: Trial, verdict: Verdict, *, only_softly: bool) -> Trigger | None:
    """None if the case is of another bug."""
    view = anchor_of(trial, verdict)
    if not (view and trigger.conditions and fails_alike(trigger, verdict)):
        return None
    values = values_at(view)
    if expectation_of(trial.solution, trigger.outcome) not in trigger.expects:
        return None
    if not are_alike(trigger.repro_values(), values, declared_numbers(view)):
        return None
    unmet = [one for one in trigger.conditions if not one.holds(values.get(one.quantity))]
    if only_softly and not all(_is_soft(one, view) for one in unmet):
        return None
    kept = [one for one in trigger.conditions if one not in unmet]
    if len(kept) < 2:
        # With nothing but its operator, it would cover every bug of that.
        kept = [one if one in kept else _loosened(one, values.get(one.quantity)) for one in trigger.conditions]
    if not all(one.holds(values.get(one.quantity)) for one in kept):
        return None
    return with_conditions(replace(trigger, failed=0, tried=0, is_widened=True), kept, view)
