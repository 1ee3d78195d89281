"""Whether two shrunk cases are much the same.

A shrunk case needs all that it has. But shrinking ends at one of several places, which differ in the little that it
takes to make a bug show: a second column here, a pad there, a weight of the other sign.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from whgfuzz_oracle.field_types import Integer

from ..._dials.quantity import Value
from ..._dials.table import FEEDER, all_quantities
from ..._dials.view import View
from ..._dials.wiring import OPERATOR

Values: TypeAlias = Mapping[str, Value | None]
_MODES = (
    OPERATOR, FEEDER + OPERATOR, "rounding", "check", "tie", "source_above_check", "source_below_check", "stored_wide",
    "declared", "max_elements", "unread_result", "equal_nodes", "ids_in_order", "outputs_in_order", "nodes", "inputs",
    "outputs", "decodes", "readers", "source_readers",
)  # fmt: skip
# With the value at which each is idle.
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


def are_alike(one: Values, other: Values, fields: Iterable[str]) -> bool:
    """`fields` names the numbers that the operator declares. `other` may lack parts of a window that `one` has."""
    if any(one.get(name) != other.get(name) for name in _MODES):
        return False
    sizes = [(_largest(one, names), _largest(other, names)) for names in _SIZES]
    numbers = [(abs(_largest(one, [name])), abs(_largest(other, [name]))) for name in ("shift", *fields)]
    widths = list(zip(_widths(one), _widths(other)))
    if not all(_are_near(*pair, _SMALL_SIZE) for pair in (*sizes, *numbers)):
        return False
    if not all(max(pair) <= max(_SMALL_BITS, min(pair) + 2) for pair in widths):
        return False
    # Where both need something large, that says more than a stride or a pad does.
    has_more = any(_largest(one, [name]) <= idle < _largest(other, [name]) for name, idle in _WINDOW.items())
    is_marked = any(min(pair) > _SMALL_SIZE for pair in sizes) or min(widths[0]) > _SMALL_BITS
    return is_marked or not has_more


def declared_numbers(view: View) -> list[str]:
    return [name for name, type_ in view.op.fields() if name and isinstance(type_, Integer)]


def values_at(view: View) -> dict[str, Value]:
    return {one.name: value for one in all_quantities(view) if (value := one.measure(view)) is not None}
