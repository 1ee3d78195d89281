"""round(value * multiplier, shift) on arrays. The bounds pass has proved that the result fits int64."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .arrays import Array
from .integers import FLOOR, TIES_EVEN

_ONE, _HALF_WORD, _LOW_HALF = np.uint64(1), np.uint64(32), np.uint64(0xFFFFFFFF)


def scale_narrow(values: Array, multiplier: Array, shift: Array, rounding: int) -> Array:
    """For products below 2^62 in magnitude and shifts up to 62."""
    product = values * multiplier
    if rounding == TIES_EVEN:
        rounds = np.minimum(shift, 1)
        product += (product >> shift & rounds) - rounds
    if rounding != FLOOR:
        product += np.left_shift(1, shift) >> 1
    product >>= shift
    return product


def _multiply(left: Array, right: Array) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """The high and low words of the signed 128-bit product, from 32-bit limbs. Each word is modulo 2^64."""
    a, b = left.view(np.uint64), right.view(np.uint64)
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> _HALF_WORD, b & _LOW_HALF, b >> _HALF_WORD
    first = a_high * b_low + (a_low * b_low >> _HALF_WORD)
    second = a_low * b_high + (first & _LOW_HALF)
    high = a_high * b_high + (first >> _HALF_WORD) + (second >> _HALF_WORD)
    # Read as unsigned, a negative factor is 2^64 too large.
    high -= ((left >> 63).view(np.uint64) & b) + ((right >> 63).view(np.uint64) & a)
    return high, a * b


def _words(masks: list[int]) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    high, low = np.array([divmod(mask, 1 << 64) for mask in masks], np.uint64).T[:, :, None]
    return high, low


def scale_wide(values: Array, multiplier: Array, shift: Array, rounding: int) -> Array:
    """For any product and any shift."""
    high, low = _multiply(values, multiplier)
    inner = np.minimum(shift, 63).view(np.uint64)
    straddling = low >> inner | high << _ONE << np.uint64(63) - inner
    floor: NDArray[np.uint64] = np.where(
        shift < 64, straddling, (high.view(np.int64) >> np.maximum(shift - 64, 0)).view(np.uint64)
    )
    if rounding != FLOOR:
        halves = [1 << amount >> 1 for amount in shift.ravel().tolist()]
        half_high, half_low = _words(halves)
        up = (high & half_high | low & half_low) != 0
        if rounding == TIES_EVEN:
            below_high, below_low = _words([max(half - 1, 0) for half in halves])
            up &= (high & below_high | low & below_low | floor & _ONE) != 0
        floor += up
    return floor.view(np.int64)
