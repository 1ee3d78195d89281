"""What a trigger's condition says of its bug: something that the bug needs, or perhaps only what made it show."""

from __future__ import annotations

from collections.abc import Iterable

from ..._dials.lists import ZERO_RUN
from ..._dials.overlap import MORE, OVERLAP, TOUCHING
from ..._dials.products import TIMES
from ..._dials.quantity import FEEDER, NO, NONE, YES, Kind, Value, without_its_block
from ..._dials.regularities import REGULARITIES
from ..._dials.requires import PLACES
from ..._dials.table import quantity_named
from ..._dials.view import View
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition

# Each with the value at which it is idle. That of any other flag is no.
_IDLE: dict[str, Value] = {"rounding": 0, "check": NONE, "ids_in_order": YES, "outputs_in_order": YES, OVERLAP: MORE}
_USUAL = "input_check", "output", "acc32", "multipliers", "shifts", "bias"
_STORED = "source", "result", "input", "weight", "multiplier", "bias"
_MODES = "kernel", "stride", "pad", "groups", "nodes", "inputs", "outputs", "decodes"
_MARKED_CHOICES = (
    *_IDLE, "source_above_check", "source_below_check", "stored_wide", "declared", "max_elements", "unread_result",
    "equal_nodes", "tie", "at_require_min", "at_require_max", "abutting", "equal_elements", "reshaped_decode",
    "peer", "kept_extent", "exact_root", *REGULARITIES, *TOUCHING,
)  # fmt: skip
BY_CHANNEL = "multiplier_varies", "shift_varies", "bias_varies"
_NEVER_SOFT = ZERO_RUN, *BY_CHANNEL, *PLACES, "_require_by", "_past_declared"
_FEW_CHANNELS, _TINY, _SMALL = 4, 4, 8
_SLACK = 2
_EXTENTS = (
    "in_height", "in_width", "out_height", "out_width", "out_pixels", "out_elements", "in_channels", "channels",
    "terms",
)  # fmt: skip
_OF_VISIBILITY = (
    "_varies", "square_input", "leftover", "half_padding", "window_of_padding", "equal_channels", "past_half",
    "shapes_change",
)  # fmt: skip


def is_a_need(condition: Condition) -> bool:
    """The plainest of cases would not meet it."""
    if condition.is_of_the_digits or condition.quantity.endswith(OPERATOR):
        return False
    name = without_its_block(condition.quantity)
    if condition.one_of:
        return _IDLE.get(name, NO) not in condition.one_of and name not in _USUAL
    idle = 0 if name.startswith(("pad", "shift", *PLACES)) or name.endswith(ZERO_RUN) else 1
    return (condition.least or 0) > idle or (condition.most or 0) < 0


def is_a_marked_need(condition: Condition) -> bool:
    """A need that is too marked to be merely what makes a bug show."""
    name, least = without_its_block(condition.quantity), condition.least or 0
    if name.startswith(FEEDER):
        return name == FEEDER + OPERATOR
    if not is_a_need(condition):
        return False
    if condition.one_of:
        return name.endswith(_MARKED_CHOICES)
    if name.startswith(_MODES) or name.endswith((ZERO_RUN, "_bytes")):
        return True
    if name.endswith(("_min", "_max")):
        is_large = max(least, -(condition.most or 0)) >= 1 << _SMALL - 1
        return name.startswith(_STORED) and (is_large or condition.least == condition.most)
    return least > (_FEW_CHANNELS if name.endswith("channels") else _SMALL)


def modes_needed(conditions: Iterable[Condition]) -> set[str]:
    """Which of the fields that pick a kernel they need, in either axis."""
    names = [one.quantity.removeprefix(FEEDER) for one in conditions if is_a_need(one)]
    return {mode for mode in _MODES for name in names if name.startswith(mode)}


def is_near_a_product(condition: Condition, value: Value | None) -> bool:
    """An offset is only about a product of sizes, so the smallest cases of its bug lie around the limit."""
    least = condition.least or 0
    return TIMES in condition.quantity and isinstance(value, int) and least <= _SLACK * value <= _SLACK**2 * least


def nearly_holds(condition: Condition, value: Value | None) -> bool:
    """Shrinking seldom ends at the very edge of a product such as `out_pixels`."""
    if condition.holds(value) or is_near_a_product(condition, value):
        return True
    least = condition.least or 0
    return isinstance(value, int) and least > _SMALL and 3 * least <= 4 * value <= 5 * least


def only_shows(condition: Condition) -> bool:
    """Any bug might need it in order to show."""
    name, size = condition.quantity.removeprefix(FEEDER), max(abs(condition.least or 0), abs(condition.most or 0))
    is_a_second = name in _EXTENTS and condition.least == 2 and condition.most is None
    return name.endswith(_OF_VISIBILITY) or is_a_second or (name.startswith("input_") and size <= _TINY)


def is_soft(condition: Condition, view: View) -> bool:
    """Of the kinds that an experiment can take for a cause, when they only decide whether the bug shows."""
    name, quantity = condition.quantity.removeprefix(FEEDER), quantity_named(condition.quantity, view)
    if quantity is None or quantity.measure(view) is None or name.endswith(_NEVER_SOFT):
        return False
    if quantity.kind is Kind.SIZE:
        return condition.least is None or (name in _EXTENTS and condition.least <= 3)
    # A number that stays small counts nodes, readers or the like.
    is_a_magnitude = quantity.kind is Kind.NUMBER and quantity.span[1] > _SMALL
    return is_a_magnitude or name.endswith(_OF_VISIBILITY)
