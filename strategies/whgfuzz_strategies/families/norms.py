"""l2norm."""

from __future__ import annotations

from collections.abc import Iterator
from math import isqrt

from whgfuzz_oracle.integers import I32, I64, U32_MAX, U64_MAX, Span
from whgfuzz_oracle.ops import L2Norm
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..numbers import I8, I16, U8, U16, either_sign, of_bits
from .family import Family
from .parts import SIGNS, case_of, on_values, one_node

NORM = Family(
    "norm", "Catches an l2norm whose root or quotient is off by one, or whose eps or sum of squares is narrowed."
)


def _at_positions(op: L2Norm, positions: list[list[int]]) -> Case:
    return on_values(op, *zip(*positions))


_EPS = (0, 1, 2, 65536, I32[1], I32[1] + 1, U32_MAX, 1 << 32, (1 << 53) + 1, I64[1], 1 << 63, U64_MAX)


@NORM.over(["l2norm"], _EPS, (False, True))
def each_eps(c: Choices, name: str, eps: int, large: bool) -> Case:
    size = isqrt(eps) + 5 if large else 100
    positions = [[0, 0], [1, 0], [0, -1], [1, 1], [size, -size], c.integers(2, -size, size)]
    return _at_positions(L2Norm(out_frac=30 if eps <= I32[1] else 62, eps=eps), positions)


@NORM.over(["l2norm"], range(2, 63, 3))
@NORM.over(["l2norm"], (24, 27, 28, 30, 31, 33, 54, 63))
def roots_from_channels(c: Choices, name: str, bits: int) -> Case:
    """(2t^2)^2 + (2t)^2 is one less than a square, and a third channel of 1 completes it."""
    positions = []
    for t in isqrt(of_bits(c, bits) // 2) or 1, isqrt((1 << bits - 1) - 1) or 1:
        first = either_sign(c, 2 * t * t)
        positions += [[first, 2 * t, 0], [first, -2 * t, 1]]
    # Two squares near 2^126 are all that S has room for.
    positions = [position[:2] for position in positions] if bits == 63 else positions
    return _at_positions(L2Norm(out_frac=30 if bits <= 30 else 62), positions)


@NORM.over(["l2norm"], (4, 8, 12, 13, 16, 24, 26, 27, 30, 31, 32, 33, 48, 53, 54, 62), (0, 1))
def roots_from_eps(c: Choices, name: str, bits: int, short: int) -> Case:
    root = c.pick((of_bits(c, bits), 1 << bits - 1, (1 << bits) - 1))
    op = L2Norm(out_frac=30 if bits <= 30 else 62, eps=2 * root - 1 - short)
    return on_values(op, [root - 1, 1 - root, root, root - 2, 1])


@NORM.over(["l2norm"], (0, 9))
def nothing_but_zeros(c: Choices, name: str, eps: int) -> Iterator[Case]:
    for span in I8, (0, 0):
        yield on_values(L2Norm(out_frac=15, eps=eps), [0, 0], [0, 0], span=span)


@NORM.over(["l2norm"], range(63))
def quotient_ties(c: Choices, name: str, out_frac: int) -> Case:
    """With n = k * 2^(out_frac + 1), each odd multiple of k is a tie. A second channel makes up the norm."""
    positions = [[1, 0], [0, -1], [3, 4], [-1, -1]]
    if out_frac < 62:
        unit = c.integer(1, min(1 << 61 - out_frac, 1 << c.pick((2, 20))))
        norm = unit << out_frac + 1
        for tie in unit, unit * (2 * c.integer(0, (1 << out_frac) - 1) + 1):
            for value in (tie, -tie, tie - 1) if tie > unit else (-tie, -tie - 1):
                rest = norm * norm - value * value
                positions.append([value, isqrt(rest - 1) + 1 if rest else 0])
    return _at_positions(L2Norm(out_frac=out_frac), positions)


@NORM.over(["l2norm"], (I8, U8, I16, U16, I32, (0, U32_MAX), (-(1 << 40), 1 << 40)), (1, 2, 5, 12))
@NORM.over(["l2norm"], (I8, I16), [67])
@NORM.over(["l2norm"], (U8, U16), [19])
def extreme_squares(c: Choices, name: str, span: Span, channels: int) -> Case:
    positions = [[span[0]] * channels, [span[1]] * channels, [*[0] * (channels - 1), max(span, key=abs)]]
    return _at_positions(L2Norm(out_frac=c.pick((15, 30, 30, 62))), positions)


@NORM.over(["l2norm"], ((I64[1], I32[1]), ((1 << 127) - 1, U64_MAX)), SIGNS)
def squares_at_the_limit(c: Choices, name: str, limits: tuple[int, int], sign: int) -> Iterator[Case]:
    """S at the most that acc32 or the load allows, and one more, with an eps that is itself in range."""
    most, most_eps = limits
    channels = next(count for count in range(2, 999) if most - count * isqrt(most // count) ** 2 < most_eps)
    size = isqrt(most // channels)
    for extra in 0, 1:
        op = L2Norm(out_frac=30, eps=most - channels * size * size + extra)
        yield _at_positions(op, [[sign * size] * channels, [-sign] * channels])


@NORM.over(["l2norm"], (I64, (-I64[1], I64[1]), I32, (-I32[1], I32[1])), (1, 2, 4, 1 << 31, U32_MAX))
def squares_of_the_lowest_value(c: Choices, name: str, span: Span, channels: int) -> Case:
    op = L2Norm(out_frac=62 if span[1] > I32[1] else 30)
    if channels > 4:
        return case_of(one_node(op, channels, span))
    return _at_positions(op, [[span[0]] * channels, [span[1]] * channels, [1, *[span[0]] * (channels - 1)]])


@NORM.over(["l2norm"], (4, 8, 19), (0, 1))
def roots_of_short_values(c: Choices, name: str, channels: int, short: int) -> Case:
    """A path for 16-bit values may take its root in a float, which errs just below a large square."""
    positions = [[2 * t * t, 2 * t, 1 - short, *[0] * (channels - 3)] for t in (127, c.integer(64, 126), 46)]
    return on_values(L2Norm(out_frac=30), *zip(*positions), span=I16)


@NORM.over(["l2norm"], (8, 19, 33, 64), (2, 4))
def ties_in_many_bytes(c: Choices, name: str, channels: int, out_frac: int) -> Case:
    """A vector path may multiply by a reciprocal, which is not exact for a norm of 3 * 2^k. Each value ties."""
    values = [either_sign(c, 3), *[either_sign(c, 3) * (at % 4 == 0) for at in range(1, channels)]]
    norm = 3 << out_frac + 1
    op = L2Norm(out_frac=out_frac, eps=norm**2 - sum(value**2 for value in values))
    return on_values(op, *[[value] for value in values], span=I8)
