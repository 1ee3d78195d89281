"""Random values for an operator's fields."""

from typing import Any

from msgspec import Struct

from whgfuzz_oracle.field_types import ArrayOf, Block, Context, Integer, Width
from whgfuzz_oracle.integers import Span, clip, magnitude, signed
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.payloads import Field
from whgfuzz_oracle.requant import Requant

from ..choices import Choices, shuffled
from ..fitting import allowed_span, entry_count
from ..numbers import either_sign, fill, of_bits
from ..reading import sizing_fields

# A field with no more values than this is likely to count bits.
_FEW = 130


class Hints(Struct, frozen=True):
    """`size` is that of the first source's values. With `calm`, values are small, which most needs accept."""

    size: int
    most_bits: int
    calm: bool


def _folded(value: int, span: Span) -> int:
    """Unlike clipping, this does not heap values at the ends."""
    lo, hi = span
    return value if lo <= value <= hi else lo + abs(value) % (hi - lo + 1)


def _size(c: Choices, span: Span, calm: bool) -> int:
    value = c.pick((1, 1, 2) if calm else (0, 1, 2, 2, 2, 3, 3, 4, c.integer(1, 9)))
    if span[0] > 1:
        value += span[0] - 1
    return clip(-value if span[0] < 0 and c.chance(0.4) else value, span)


def _number(c: Choices, span: Span, node: Context, hints: Hints) -> int:
    lo, hi = span
    if hi - lo < 4:
        return c.integer(lo, hi)
    divisors = [count for count in range(1, min(node.source_channels, 64) + 1) if node.source_channels % count == 0]
    if hints.calm or c.chance(0.15):
        return clip(c.pick((0, 1, 1, -1, 2, -2, 3, 4, c.pick(divisors), c.pick(divisors))), span)
    if c.chance(0.08):
        return c.pick(span)
    if hi - lo < _FEW:
        return clip(hints.size.bit_length() - c.integer(0, 5), span) if c.chance(0.4) else c.integer(lo, hi)
    bits = c.integer(1, min(magnitude(span).bit_length(), hints.most_bits))
    size = c.pick(
        (of_bits(c, bits), of_bits(c, bits), 1 << bits - 1, c.integer(0, hints.size), c.integer(0, hints.size**2))
    )
    return _folded(either_sign(c, min(size, (1 << hints.most_bits) - 1)), span)


def _entries(c: Choices, type_: ArrayOf, node: Context, hints: Hints) -> list[int]:
    count, span = entry_count(type_, node), allowed_span(type_.entry, node)
    if type_.entry.one_of:
        return [c.pick(type_.entry.one_of) for _ in range(count)]
    if c.chance(0.3 if hints.calm else 0.03):
        return shuffled(c, range(count))
    lo, hi = signed(4 if hints.calm else c.pick((8, 16, 16, hints.most_bits)))
    narrow = max(lo, span[0]), min(hi, span[1])
    pattern = c.pick(("uniform", "uniform", "uniform", "uniform", "scales", "near-ends"))
    values = fill(c, count, narrow if narrow[0] < narrow[1] else span, pattern)
    return sorted(values) if c.chance(0.2) else values


def random_value(c: Choices, kind: type[Operator], field: Field, node: Context, hints: Hints) -> Any:
    """A block is left plain, since what it must scale is not known yet. Raises Unmet."""
    type_ = field.type
    if isinstance(type_, Block):
        return Requant()
    if isinstance(type_, ArrayOf):
        return _entries(c, type_, node, hints)
    if isinstance(type_, Width):
        return c.pick(type_.choices) if c.chance(0.2) else None
    assert isinstance(type_, Integer)
    if type_.one_of:
        return c.pick(type_.one_of)
    span = allowed_span(type_, node)
    if field.name in sizing_fields(kind) and magnitude(span) > 3:
        return _size(c, span, hints.calm)
    return _number(c, span, node, hints)
