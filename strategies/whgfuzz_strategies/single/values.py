"""Inputs that hold many of one node's boundaries at once."""

from collections.abc import Iterator
from math import prod

from whgfuzz_oracle.integers import Span, hull, magnitude, within
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Decode, Tensor

from ..choices import Choices, shuffled
from ..inputs import ALIGNED, decode_of
from ..numbers import around, fill, inside
from ..own.sample import Sample
from ..reading import constants_of, integer_values

_WORD_BITS = 7, 8, 15, 16, 24, 31, 32, 53
_CONV_PATTERNS = "uniform", "uniform", "uniform", "scales", "ends", "near-ends", "minimum", "maximum", ALIGNED, ALIGNED


def _odd_multiples(c: Choices, bits: int, span: Span) -> list[int]:
    """Each is a tie for a shift of one bit more."""
    unit = 1 << bits
    far = [(value >> bits | 1) << bits for value in c.integers(2, *span)]
    return [unit, -unit, 3 * unit, -3 * unit, *far, unit + 1, -unit - 1]


def _ties(c: Choices, block: Requant, channel: int, span: Span) -> Iterator[int]:
    pre, multiplier, shift, _ = block.of_channel(channel % block.distinct_channels())
    if not (multiplier and shift):
        return
    zeros = (multiplier & -multiplier).bit_length() - 1
    if zeros < shift:
        yield from (value - pre for value in _odd_multiples(c, shift - 1 - zeros, span))
    for value in c.integers(2, *span):
        nearest = (((value + pre) * multiplier >> shift - 1 | 1) << shift - 1) // multiplier - pre
        yield from (nearest, nearest + 1)


def _boundaries(c: Choices, sample: Sample, channel: int, span: Span) -> list[int]:
    """The most telling come first."""
    op = sample.op
    constants = [constant for constant in constants_of(type(op)) if abs(constant) > 2]
    marks = shuffled(c, inside([*constants, *[sign << bits for bits in _WORD_BITS for sign in (1, -1)]], span))
    # A small field is likely to count bits.
    counts = [value for value in integer_values(op) if 0 < value < 64]
    return [
        *[value for block in op.blocks().values() for value in _ties(c, block, channel, span)],
        *[value for bits in counts for value in _odd_multiples(c, bits - 1, span)],
        *around(*marks[:5]),
        *marks,
    ]


def _channel(c: Choices, sample: Sample, channel: int, span: Span, usual: Span, count: int) -> list[int]:
    ends = inside([*span, 0, -1, 1, span[0] + 1, span[1] - 1], span)
    found = inside(_boundaries(c, sample, channel, span), span)[: count * 2 // 3]
    if count < 2 * len(ends):
        return [c.pick((c.pick(ends), c.pick(found or ends), c.integer(*usual))) for _ in range(count)]
    rest = max(count - len(ends) - len(found), 0)
    plain = [*c.integers(rest - rest // 3, *usual), *fill(c, rest // 3, span, "scales")]
    # The ends stand at the same places in every channel and source, where sums across them are largest.
    return [*ends[:3], *shuffled(c, [*ends[3:], *found, *plain])][:count]


def telling_decode(c: Choices, sample: Sample, usual: Span) -> Decode:
    """`usual` is the range for which the node's fields were scaled."""
    if isinstance(sample.op, Conv) and (sample.op.terms() > 1 or magnitude(hull(sample.op.weights)) > 1):
        return sample.decode(c, c.pick(_CONV_PATTERNS))
    tensors = []
    for shape, span in zip(sample.shapes, sample.spans):
        likely = usual if within(usual, span) else span
        channels = [_channel(c, sample, at, span, likely, prod(shape[1:])) for at in range(shape[0])]
        tensors.append(Tensor(shape, tuple([value for values in channels for value in values])))
    return decode_of(c, sample.graph(), tensors)
