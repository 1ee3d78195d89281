"""Widening a trigger to a shrunk case that misses it, and yet is much the same as its repro."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from ..._core.differences import WRONG_PROFILE
from ..._core.outcomes import Verdict
from ..._core.trial import Trial
from ..._dials.quantity import Kind
from ..._dials.table import FEEDER, quantity_named
from ..._dials.view import View
from ..._files.triggers import Condition, Trigger
from .likeness import are_alike, have_one_structure, is_a_need, values_at
from .measuring import anchor_of
from .meeting import expectation_of, fails_alike
from .wording import with_conditions

# A number that stays below this counts nodes, readers or the like.
_MOST_COUNTED = 8
_EXTENTS = "in_height", "in_width", "out_height", "out_width", "out_pixels", "in_channels", "channels", "terms"
_OF_VISIBILITY = (
    "_varies",
    "square_input",
    "leftover",
    "half_padding",
    "window_of_padding",
    "equal_channels",
    "past_half",
    "shapes_change",
)


class Widened(NamedTuple):
    """The case is of the trigger's bug. `trigger` covers both, if one can."""

    trigger: Trigger | None


def _is_soft(condition: Condition, view: View) -> bool:
    """Of the kinds that an experiment can take for a cause, when they only decide whether the bug shows."""
    name, quantity = condition.quantity.removeprefix(FEEDER), quantity_named(condition.quantity, view)
    if quantity is None:
        return False
    if quantity.kind is Kind.SIZE:
        return condition.least is None or (name in _EXTENTS and condition.least <= 3)
    is_a_magnitude = quantity.kind is Kind.NUMBER and quantity.span[1] > _MOST_COUNTED
    return is_a_magnitude or name.endswith(_OF_VISIBILITY)


def _expects_alike(trigger: Trigger, trial: Trial) -> bool:
    """One slip in the bounds shows at several of their limits."""
    refusal = trial.solution.load_refusal
    is_of_a_limit = trigger.outcome == WRONG_PROFILE or (refusal is not None and refusal.step == 8)
    return is_of_a_limit and any(trigger.expects) and any("_bound_" in name for name in trigger.repro_values())


def widened(trigger: Trigger, trial: Trial, verdict: Verdict, *, slides: bool, is_new: bool) -> Widened | None:
    """None if the case is of another bug. With `slides`, shrinking takes it into the trigger, given the chance.

    A trigger that `is_new` has not been shown to the user. One that has may be accepted, and gives way less easily.
    """
    view, expects = anchor_of(trial, verdict), expectation_of(trial.solution, trigger.outcome)
    if not (view and trigger.conditions and fails_alike(trigger, verdict)):
        return None
    if expects not in trigger.expects and not (is_new and _expects_alike(trigger, trial)):
        return None
    own, values, (operators, *others) = trigger.repro_values(), values_at(view), trigger.conditions
    is_of_a_block = "multipliers" in own and "multipliers" in values and own.get("terms", 1) == values.get("terms", 1)
    if not (operators.holds(view.op.name) or (is_new and (len(operators.one_of) > 2 or is_of_a_block))):
        return None
    unmet = [one for one in others if not one.holds(values.get(one.quantity))]
    is_soft = all(_is_soft(one, view) for one in unmet)
    if is_new:
        is_same = are_alike(own, view) or (
            is_soft and (slides or trigger.is_patchy or not unmet or expects not in trigger.expects)
        )
    else:
        is_same = is_soft and (are_alike(own, view) or (slides and trigger.is_patchy))
    if not (is_same and have_one_structure(own, values)):
        return None
    if any(one.one_of and not one.modulus and is_a_need(one) for one in unmet):
        # Without it the trigger would cover other bugs, so the case gets a trigger of its own.
        return Widened(None)
    operators = replace(operators, one_of=tuple(dict.fromkeys((*operators.one_of, view.op.name))))
    wider = replace(
        trigger, expects=tuple(dict.fromkeys((*trigger.expects, expects))), failed=0, tried=0, is_widened=True
    )
    return Widened(with_conditions(wider, [operators, *[one for one in others if one not in unmet]], view))
