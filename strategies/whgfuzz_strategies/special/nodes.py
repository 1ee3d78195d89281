"""An operator whose fields all come from a palette. It may not load."""

from functools import partial
from math import prod
from typing import Any

from whgfuzz_oracle.arrays import values_of
from whgfuzz_oracle.authoring import Unmet
from whgfuzz_oracle.field_types import ArrayOf, Block, Context, Integer, Rounding, Width
from whgfuzz_oracle.integers import Shape, Span, clip, hull, narrowest
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import WEIGHT_WIDTHS, Conv
from whgfuzz_oracle.payloads import Field
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.values import FIELD_RANGE

from ..choices import Choices, shuffled
from ..fitting import allowed_span, assembled, entry_count
from ..reading import sizing_fields
from .palette import Palette

_MOST_ENTRIES = 260
# A field with no more values than this is likely to count bits.
_FEW = 130
# Which of a multiplier, a shift and a bias a block has. A rewrite mostly wants one that does a single thing.
_SIMPLE_PARTS = "", "", "m", "m", "m", "m", "s", "s", "s", "s", "b", "b", "ms", "ms", "msb", "mb", "sb"
_CORNER_PARTS = "", "m", "s", "b", "ms", "ms", "ms", "ms", "ms", "msb", "msb", "msb", "mb", "sb"


def special_block(c: Choices, palette: Palette, channels: int) -> Requant:
    parts = c.pick(_CORNER_PARTS if palette.at_corners else _SIMPLE_PARTS)
    multiplier: int | tuple[int, ...] | None = None
    if "m" in parts:
        multiplier = palette.numbers(channels) if c.chance(0.3) else palette.number() or -1
    shift: int | tuple[int, ...] = max(palette.bits(), 1) if "s" in parts else 0
    if "s" in parts and c.chance(0.2):
        shift = tuple([palette.bits() for _ in range(channels)])
    biases, is_before = palette.numbers(channels) if "b" in parts else None, c.chance(0.5)
    return Requant(
        multiplier=multiplier,
        shift=shift,
        rounding=palette.rounding(),
        pre=biases if is_before else None,
        post=None if is_before else biases,
        multiplier_bytes=8 if "m" in parts and c.chance(0.12) else None,
        bias_bytes=8 if biases and c.chance(0.12) else None,
    )


def _window(c: Choices, extents: Span) -> tuple[Span, Span, Span]:
    """Kernel, stride and pad. Each of them is mostly absent, or on one axis alone."""

    def on_some_axes(share: float, absent: int, sizes: tuple[int, ...]) -> Span:
        size = c.pick(sizes) if c.chance(share) else absent
        return c.pick(((size, size), (size, size), (absent, size), (size, absent), (c.pick(sizes), size)))

    if c.chance(0.4):
        return (1, 1), (1, 1), (0, 0)
    kernel = extents if c.chance(0.1) else on_some_axes(0.45, 1, (1, 2, 3, 3))
    return kernel, on_some_axes(0.5, 1, (1, 2, 2, 3, 4)), on_some_axes(0.4, 0, (0, 1, 1, 1, 2))


def special_conv(c: Choices, palette: Palette, source: Shape) -> Conv:
    channels, (kernel, stride, pad) = source[0], _window(c, source[1:])
    groups = c.pick((1, 1, channels))
    filters = c.pick((channels, channels, groups, 2 * groups, 3 * groups))
    depth, taps = channels // groups, prod(kernel)
    weights = palette.numbers(filters * depth * taps)
    if c.chance(0.2):
        # Each filter passes on the middle tap of one channel.
        order = shuffled(c, range(depth)) if c.chance(0.4) else range(depth)
        hot = {(at * depth + order[at % depth]) * taps + taps // 2 for at in range(filters)}
        weights = tuple([int(at in hot) for at in range(len(weights))])
    elif not palette.at_corners and c.chance(0.5):
        weights = tuple(c.integers(len(weights), *c.pick(((-128, 127), (-128, 127), (-3, 3), (0, 9), (-999, 999)))))
    wider = [width for width in WEIGHT_WIDTHS if width > narrowest(hull(weights), WEIGHT_WIDTHS)]
    return Conv(
        weights=weights,
        out_channels=filters,
        kernel=kernel,
        stride=stride,
        pad=pad,
        groups=groups,
        requant=Requant() if c.chance(0.2) else special_block(c, palette, filters),
        weight_bytes=c.pick(wider) if wider and c.chance(0.2) else None,
    )


def _entries(c: Choices, palette: Palette, count: int, span: Span, node: Context) -> list[int]:
    """Mostly a line through the middle entry, whole or in part. Its slope may be the one that changes nothing."""
    if c.chance(0.3):
        return list(palette.numbers(count, span))
    if c.chance(0.2):
        return list(values_of(palette.values(1, count, palette.span())))
    fields = [value for value in vars(node).values() if isinstance(value, int) and 4 < value < 32]
    slope = 1 << c.pick(fields) if fields and c.chance(0.6) else palette.number() or 1
    middle, top = c.pick((count // 2, count // 2, count // 2, 0)), 1 << palette.bits()
    line = [(at - middle) * slope for at in range(count)]
    form = c.pick(("line", "line", "line", "rectified", "capped", "absolute", "step"))
    if form == "absolute":
        return list(map(abs, line))
    if form == "step":
        return [top - 1 if value >= 0 else -top for value in line]
    ends = {"line": span, "rectified": (0, span[1]), "capped": (c.pick((0, -top)), top - 1)}[form]
    return [clip(value, ends) for value in line]


def _value_for(c: Choices, palette: Palette, kind: type[Operator], field: Field, node: Context) -> Any:
    type_ = field.type
    if isinstance(type_, ArrayOf | Block):
        if (count := entry_count(type_, node)) > _MOST_ENTRIES:
            raise Unmet("too many entries for a tiny graph", FIELD_RANGE)
        if isinstance(type_, Block):
            return special_block(c, palette, count)
        return _entries(c, palette, count, allowed_span(type_.entry, node), node) if count else ()
    if isinstance(type_, Width):
        return c.pick(type_.choices) if c.chance(0.25) else None
    if isinstance(type_, Rounding):
        return palette.rounding()
    assert isinstance(type_, Integer)
    lo, hi = span = allowed_span(type_, node)
    if field.name in sizing_fields(kind):
        return c.integer(lo, hi) if hi - lo <= 16 else c.integer(0, 4)
    if hi - lo < 4:
        return c.integer(lo, hi)
    return palette.bits() if hi - lo < _FEW else palette.number(span)


def special_op(
    c: Choices, palette: Palette, kind: type[Operator], sources: list[Shape], scalars: int
) -> Operator | None:
    if kind is Conv:
        return special_conv(c, palette, sources[0])
    return assembled(kind, [shape[0] for shape in sources], scalars, partial(_value_for, c, palette, kind))
