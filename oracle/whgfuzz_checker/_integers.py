"""Ranges and rounding on unbounded integers."""

from collections.abc import Iterable, Sequence
from itertools import repeat

Interval = tuple[int, int]

ROUNDING_MODES = FLOOR, TIES_UP, TIES_TO_EVEN = 0, 1, 2


def fits(bits: int, values: Sequence[int]) -> bool:
    limit = 1 << (bits - 1)
    return -limit <= min(values) and max(values) < limit


def clamp(values: Iterable[int], lo: int, hi: int) -> list[int]:
    return list(map(min, map(max, values, repeat(lo)), repeat(hi)))


def divide(value: int, divisor: int, mode: int) -> int:
    quotient, remainder = divmod(value, divisor)
    if mode == FLOOR or 2 * remainder < divisor:
        return quotient
    if mode == TIES_TO_EVEN and 2 * remainder == divisor:
        return quotient + quotient % 2
    return quotient + 1
