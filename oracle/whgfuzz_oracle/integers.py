"""Exact integer helpers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

Span: TypeAlias = tuple[int, int]
Shape: TypeAlias = tuple[int, int, int]

FLOOR, TIES_UP, TIES_EVEN = 0, 1, 2
ROUNDING_NAMES = ("floor", "ties up", "ties to even")


def signed(bits: int) -> Span:
    return -(1 << bits - 1), (1 << bits - 1) - 1


I32 = signed(32)
I64 = signed(64)
U32_MAX = (1 << 32) - 1
U64_MAX = (1 << 64) - 1


def hull(values: Sequence[int]) -> Span:
    return min(values), max(values)


def within(span: Span, outer: Span) -> bool:
    return outer[0] <= span[0] and span[1] <= outer[1]


def magnitude(span: Span) -> int:
    lo, hi = span
    return hi if hi > -lo else -lo


def clip(value: int, span: Span) -> int:
    return span[0] if value < span[0] else span[1] if value > span[1] else value


def signed_bits(values: Sequence[int]) -> int:
    """The fewest bits of two's complement that hold every value."""
    if not values:
        return 1
    above, below = max(values), ~min(values)
    return (above if above > below else below).bit_length() + 1


def narrowest(values: Sequence[int], widths: Iterable[int]) -> int:
    """The first of `widths`, in bytes, that holds every value."""
    bits = signed_bits(values)
    for width in widths:
        if bits <= 8 * width:
            return width
    raise ValueError(f"{max(values, key=abs)} needs {bits} bits, more than its field can hold")


def round_shift(value: int, shift: int, rounding: int) -> int:
    if rounding == FLOOR or shift == 0:
        return value >> shift
    half = 1 << shift - 1
    if rounding == TIES_UP:
        return (value + half) >> shift
    return (value + half - 1 + (value >> shift & 1)) >> shift
