"""What a caller fixes of a node."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from whgfuzz_oracle.field_types import ArrayOf, Block, Width
from whgfuzz_oracle.integers import Span, hull, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.requant import BLOCK_PARAMETERS

from ..choices import Choices
from ..numbers import fill
from ..own.sample import Sample

# The most values in an input or in the weights, which keeps an example within seconds.
MOST_VALUES = 1 << 20
SIZES = "in_channels", "in_height", "in_width"
PAIRS = "kernel", "stride", "pad"
BLOCK_PARTS = *BLOCK_PARAMETERS, "rounding"


class Pins(Struct, frozen=True):
    """`values` has fields by name, a block's as `block.name`, and SIZES. A range stands for any values within it."""

    values: Mapping[str, Any] = {}
    source: Span | None = None
    per_channel: bool = True

    def number(self, c: Choices, name: str, unpinned: Any) -> Any:
        pin = self.values.get(name, unpinned)
        return _from_range(c, pin) if isinstance(pin, range) else pin

    def numbers(self, c: Choices, name: str, count: int, unpinned: Any) -> Any:
        """One number stands for every entry."""
        pin = self.values.get(name, unpinned)
        if isinstance(pin, range):
            return tuple(fill(c, count, span_of(pin), c.pick(("uniform", "uniform", "scales", "near-ends", "ends"))))
        return (pin,) * count if isinstance(pin, int) else pin

    def are_met_by(self, sample: Sample) -> bool:
        if self.source and any(span != self.source for span in sample.spans):
            return False
        parameters = [value for block in sample.op.blocks().values() for value in (block.multiplier, block.shift)]
        if not self.per_channel and any(isinstance(value, tuple) for value in parameters):
            return False
        return all(_meets(_value_in(sample, name), pin) for name, pin in self.values.items())


NO_PINS = Pins()


def span_of(values: range) -> Span:
    return values.start, values.stop - 1


def _from_range(c: Choices, values: range) -> int:
    return fill(c, 1, span_of(values), c.pick(("uniform", "scales", "scales", "near-ends")))[0]


def _value_in(sample: Sample, name: str) -> Any:
    if name in SIZES:
        return sample.shapes[0][SIZES.index(name)]
    field, _, part = name.partition(".")
    value = getattr(sample.op, field)
    return getattr(value, part) if part else value


def _meets(value: Any, pin: Any) -> bool:
    if value is None or not isinstance(pin, range | int):
        return bool(value == pin)
    values = value if isinstance(value, tuple) else (value,)
    return not values or within(hull(values), span_of(pin) if isinstance(pin, range) else (pin, pin))


def block_names(kind: type[Operator]) -> list[str]:
    return [name for name, type_ in kind.fields() if isinstance(type_, Block)]


def array_names(kind: type[Operator]) -> list[str]:
    return [name for name, type_ in kind.fields() if isinstance(type_, ArrayOf)]


def pinnable(kind: type[Operator]) -> list[str]:
    """How wide a value is stored means nothing to a kernel."""
    blocks = block_names(kind)
    hidden = {*blocks, "weight_bytes", *[name for name, type_ in kind.fields() if isinstance(type_, Width)]}
    parts = [f"{block}.{name}" for block in blocks for name in BLOCK_PARTS]
    return [*[name for name in kind.__struct_fields__ if name not in hidden], *parts, *SIZES]
