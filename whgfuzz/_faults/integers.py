"""Intervals, and what machine number types do to an unbounded integer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

Interval: TypeAlias = tuple[int, int]

FLOOR, TIES_UP, TIES_EVEN = range(3)
FLOAT32, FLOAT64 = 24, 53  # significand bits


def signed(bits: int) -> Interval:
    return -(1 << bits - 1), (1 << bits - 1) - 1


I8, I16, I32, I64 = map(signed, (8, 16, 32, 64))
U8, U16 = (0, 255), (0, 65535)


def fits(value: int, limits: Interval) -> bool:
    return limits[0] <= value <= limits[1]


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def span(values: Sequence[int]) -> Interval:
    return (min(values), max(values)) if values else (0, 0)


def saturate(value: int, limits: Interval) -> int:
    return min(max(value, limits[0]), limits[1])


def wrap(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def round_shift(value: int, shift: int, mode: int) -> int:
    if mode == FLOOR or shift == 0:
        return value >> shift
    half = 1 << shift - 1
    if mode == TIES_UP:
        return (value + half) >> shift
    return (value + half - 1 + (value >> shift & 1)) >> shift


def through_float(value: int, significand: int) -> int:
    """The nearest float's value. Integer arithmetic keeps it portable and free of infinities."""
    excess = value.bit_length() - significand
    return value if excess <= 0 else round_shift(value, excess, TIES_EVEN) << excess
