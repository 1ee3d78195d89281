"""A node that differs from a given one in a single number."""

from collections.abc import Sequence
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.arrays import hull_of
from whgfuzz_oracle.field_types import Block, Width, Zeros
from whgfuzz_oracle.integers import I64, Span, clip, hull
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.requant import BLOCK_PARAMETERS, Requant

from ..choices import Choices
from ..fitting import fitted
from ..reading import sizing_fields


def _nudged(c: Choices, value: int) -> int:
    """The low bits or the high bits stay, for a comparison or a hash that looks at too few."""
    return clip(c.pick((value + 1, value - 1, -value or 1, value ^ 64, value + 256, value * 2 or 1)), I64)


def _one_changed(c: Choices, values: int | tuple[int, ...], span: Span = I64) -> int | tuple[int, ...]:
    if isinstance(values, int):
        return clip(_nudged(c, values), span)
    at = c.pick((0, len(values) - 1, len(values) - 1, c.integer(0, len(values) - 1)))
    if len(values) > 1 and c.chance(0.2):
        # The same values in another order have the same sum.
        return *values[1:], values[0]
    return *values[:at], clip(_nudged(c, values[at]), span), *values[at + 1 :]


def _near_block(c: Choices, block: Requant) -> Requant:
    name = c.pick([name for name in (*BLOCK_PARAMETERS, "rounding") if getattr(block, name) is not None])
    if name == "rounding":
        return replace(block, rounding=(block.rounding + c.integer(1, 2)) % 3)
    if name in ("pre", "post") and c.chance(0.3):
        return replace(block, pre=block.post, post=block.pre)
    if name == "shift":
        shifts = [*block.shifts[:-1], abs(block.shifts[-1] - 1)]
        return replace(block, shift=shifts[0] if isinstance(block.shift, int) else tuple(shifts))
    return replace(block, **{name: _one_changed(c, getattr(block, name))})


def _laid_out_anew(c: Choices, conv: Conv) -> Conv:
    """The same list of weights, shared out otherwise among filters and taps."""
    taps = prod(conv.kernel) * conv.out_channels // conv.groups
    width = c.pick([size for size in range(1, 10) if taps % size == 0])
    height = c.pick([size for size in range(1, 4) if taps // width % size == 0])
    filters = taps // (width * height) * conv.groups
    block = conv.requant.selecting([channel % conv.out_channels for channel in range(filters)])
    return replace(conv, out_channels=filters, kernel=(height, width), pad=(height // 2, width // 2), requant=block)


def _near_conv(c: Choices, conv: Conv) -> Conv:
    part = c.pick(("weights", "weights", "requant", "requant", "stride", "pad", "kernel", "layout"))
    if part == "layout":
        return _laid_out_anew(c, conv)
    if part == "requant":
        return replace(conv, requant=_near_block(c, conv.requant))
    if part == "kernel" and conv.kernel[0] != conv.kernel[1]:
        return replace(conv, kernel=conv.kernel[::-1], pad=conv.pad[::-1] if c.chance(0.5) else conv.pad)
    if part in ("stride", "pad"):
        height, width = getattr(conv, part)
        options = [(height + 1, width), (height, width + 1), (height + 1, width + 1)]
        return replace(conv, **{part: c.pick(options if height == width else [*options, (width, height)])})
    return replace(conv, weights=_one_changed(c, conv.weights, hull((-1, 1, *hull_of(conv.weights)))))


def nearly_equal(c: Choices, op: Operator, channels: Sequence[int], scalars: int) -> Operator:
    if isinstance(op, Conv):
        return _near_conv(c, op)
    fields = [one for one in op.fields() if not isinstance(one.type, Width | Zeros) and getattr(op, one.name) != ()]
    if not fields:
        return op
    name, type_ = c.pick(fields)
    value = getattr(op, name)
    if isinstance(type_, Block):
        return replace(op, **{name: _near_block(c, value)})
    is_small = isinstance(value, int) and (name in sizing_fields(type(op)) or abs(value) < 64)
    return fitted(op, channels, scalars, {name: value + c.pick((1, -1)) if is_small else _one_changed(c, value)}) or op
