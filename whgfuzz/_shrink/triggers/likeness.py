"""Whether two shrunk cases are much the same.

A shrunk case needs all that it has. But shrinking ends at one of several places, which differ in the little that it
takes to make a bug show: a second column here, a pad there, a weight of the other sign.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from whgfuzz_oracle.field_types import Integer

from ..._dials.fields import BY_CHANNEL, NONE
from ..._dials.quantity import NO, YES, Value
from ..._dials.table import FEEDER, all_quantities
from ..._dials.view import View
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition

Values: TypeAlias = Mapping[str, Value | None]
# Each with the value at which it is idle.
_MODES: dict[str, Value] = {
    "rounding": 0, "check": NONE, "source_above_check": NO, "source_below_check": NO, "stored_wide": NO,
    "declared": NO, "max_elements": NO, "unread_result": NO, "equal_nodes": NO, "ids_in_order": YES,
    "outputs_in_order": YES, "nodes": 1, "inputs": 1, "outputs": 1, "decodes": 1,
}  # fmt: skip
_USUAL = "input_check", "output", "acc32", "multipliers", "shifts", "bias"
_STORED = "source", "result", "input", "weight", "multiplier", "bias"
_WINDOW = {"kernel": 1, "stride": 1, "pad": 0, "groups": 1}
_SIZES = (
    ("in_channels", "terms"),
    ("channels",),
    ("in_height", "in_width"),
    ("kernel",),
    ("stride",),
    ("pad",),
    ("groups",),
)
_SMALL_SIZE, _SMALL_BITS = 3, 8


def _largest(values: Values, names: Iterable[str]) -> int:
    return max([value for name in names if isinstance(value := values.get(name), int)], default=0)


def _widths(values: Values) -> tuple[int, int]:
    """Of the values that are computed, and of those that the ranges allow."""
    bits = [name for name in values if name.endswith("_bits")]
    return _largest(values, [name for name in bits if "_bound_" not in name and name != "source_bits"]), _largest(
        values, bits
    )


def _are_near(one: int, other: int, small: int) -> bool:
    return max(one, other) <= max(small, min(one, other) * 5 // 4 + 1)


def have_one_structure(one: Values, other: Values) -> bool:
    """Whatever their operators and magnitudes. `other` may lack parts of a window that `one` has."""
    if any(one.get(name, idle) != other.get(name, idle) for name, idle in _MODES.items()):
        return False
    if (BY_CHANNEL in one.values()) != (BY_CHANNEL in other.values()):
        return False
    sizes = [(_largest(one, names), _largest(other, names)) for names in _SIZES]
    if not all(_are_near(*pair, _SMALL_SIZE) for pair in sizes):
        return False
    # Where both need something large, that says more than a stride or a pad does.
    has_more = any(_largest(one, [name]) <= idle < _largest(other, [name]) for name, idle in _WINDOW.items())
    is_marked = any(min(pair) > _SMALL_SIZE for pair in sizes) or min(_widths(one)[0], _widths(other)[0]) > _SMALL_BITS
    return is_marked or not has_more


def have_like_magnitudes(one: Values, other: Values, view: View) -> bool:
    declared = [name for name, type_ in view.op.fields() if name and isinstance(type_, Integer)]
    numbers = [(abs(_largest(one, [name])), abs(_largest(other, [name]))) for name in ("shift", *declared)]
    widths = zip(_widths(one), _widths(other))
    return all(_are_near(*pair, _SMALL_SIZE) for pair in numbers) and all(
        max(pair) <= max(_SMALL_BITS, min(pair) + 2) for pair in widths
    )


def are_alike(one: Values, view: View) -> bool:
    other = values_at(view)
    is_same = all(one.get(name) == other.get(name) for name in (OPERATOR, FEEDER + OPERATOR, "tie"))
    return is_same and have_one_structure(one, other) and have_like_magnitudes(one, other, view)


def values_at(view: View) -> dict[str, Value]:
    return {one.name: value for one in all_quantities(view) if (value := one.measure(view)) is not None}


def is_a_need(condition: Condition) -> bool:
    """The plainest of cases would not meet it."""
    if condition.modulus or condition.quantity.endswith(OPERATOR):
        return False
    if condition.one_of:
        return _MODES.get(condition.quantity, NO) not in condition.one_of and condition.quantity not in _USUAL
    idle = 0 if condition.quantity.startswith(("pad", "shift")) else 1
    return (condition.least or 0) > idle or (condition.most or 0) < 0


def is_a_marked_need(condition: Condition) -> bool:
    """A need that is too marked to be merely what makes a bug show."""
    name, least = condition.quantity, condition.least or 0
    if name.startswith(FEEDER):
        return name == FEEDER + OPERATOR
    if not is_a_need(condition):
        return False
    if condition.one_of:
        return name in _MODES or name.endswith("tie")
    if name.partition("_")[0] in (*_WINDOW, *_MODES):
        return True
    if name.endswith(("_min", "_max")):
        return name.startswith(_STORED) and max(least, -(condition.most or 0)) >= 1 << _SMALL_BITS - 1
    return least > (_SMALL_SIZE + 1 if name.endswith("channels") else _SMALL_BITS)


def nearly_holds(need: Condition, value: Value | None) -> bool:
    """Shrinking seldom ends at the very edge of a product such as `out_pixels`."""
    if need.one_of or not isinstance(value, int) or (need.least or 0) <= _SMALL_BITS:
        return need.holds(value)
    return need.holds(value) or 3 * (need.least or 0) <= 4 * value <= 5 * (need.least or 0)
