"""Ties, shifts and products in the requantisation block."""

from __future__ import annotations

from collections.abc import Iterator

from whgfuzz_oracle.integers import I32, I64, signed
from whgfuzz_oracle.ops import Requant
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..numbers import I8, I16, around, either_sign, inside, of_bits
from .family import Family
from .parts import ROUNDINGS, SCALING, SIGNS, requantised

TIES = Family("tie", "Catches a tie, or a product next to one, rounded the wrong way or rounded twice.")
SHIFTS = Family(
    "shift", "Catches a shift of 0 that still rounds, and a long shift that goes through a narrow register."
)
PRODUCTS = Family("product", "Catches a product that is held in fewer than 128 bits, or overflows as it is rounded.")

_LOWEST = I64[0]


def _bias(c: Choices, channels: int) -> tuple[int, ...] | None:
    """An odd post bias shows code that adds it before it rounds a tie to even."""
    return tuple([2 * value + 1 for value in c.integers(channels, -9, 9)]) if c.chance(0.3) else None


def _ties_of(shift: int) -> list[int]:
    half = 1 << shift - 1
    return inside([*around(half, -half), 3 * half, -3 * half], I64)


@TIES.over(["conv"], ROUNDINGS, range(1, 127))
@TIES.over(["rq"], ROUNDINGS, (1, 2, 31, 32, 33, 62, 63, 64, 65, *range(121, 127)))
def tie_at_shift(c: Choices, name: str, rounding: int, shift: int) -> Case:
    """The tie's power of two is split between the multiplier and the input."""
    narrow = shift <= 61 and (shift + rounding + (name == "rq")) % 3 > 0
    bits = 31 if narrow else 63
    least, most = max(shift - 1 - (bits - 3), 0), min(shift - 1, bits - 1)
    if least > most:
        multiplier, unit = -(1 << bits), 1 << shift - 1 - bits
    else:
        # Multipliers within i16 keep an acc32 vector attested.
        power = c.integer(least, min(most, 12) if narrow and least <= 12 else most)
        spare = min(bits - power, bits - 4, 3 if narrow and power <= 12 else 20)
        multiplier, unit = either_sign(c, (of_bits(c, spare) | 1) << power), 1 << shift - 1 - power
    values = inside(around(unit, -unit, 3 * unit, -3 * unit), signed(bits + 1))
    post = _bias(c, 1)
    return requantised(c, name, Requant(multiplier=multiplier, shift=shift, rounding=rounding, post=post), values)


@TIES.over(["rq"], ROUNDINGS, range(1, 121, 6))
def ties_at_six_shifts(c: Choices, name: str, rounding: int, first: int) -> Case:
    """One channel for each shift. The multiplier holds most of the tie's power of two, which keeps inputs short."""
    power = min(first - 1, 22 if first < 44 else 60)
    multiplier = either_sign(c, (of_bits(c, min(62 - power, 8)) | 1) << power)
    shifts = tuple(range(first, first + 6))
    channels = [_ties_of(shift - power) for shift in shifts]
    return requantised(c, name, Requant(multiplier=multiplier, shift=shifts, rounding=rounding), *channels)


@TIES.over(SCALING, ROUNDINGS)
def only_tie_at_127(c: Choices, name: str, rounding: int) -> Case:
    values = [_LOWEST, _LOWEST + 1, I64[1], -1, 0, 1]
    return requantised(c, name, Requant(multiplier=_LOWEST, shift=127, rounding=rounding), values)


def _factors_near_power(exponent: int, above: bool) -> tuple[int, int]:
    """Two factors of like size whose product is within 8 of 2^exponent, and not equal to it."""
    half, odd = divmod(exponent, 2)
    if not above:
        return (1 << half) - 1 << odd, (1 << half) + 1
    # Sophie Germain's identity splits 2^(4k) + 4 and 2^(4k + 2) + 1.
    middle, constant = (1 << (half + 1) // 2, 1) if half % 2 else (2 << half // 2, 2)
    return (1 << half) - middle + constant << odd, (1 << half) + middle + constant


@TIES.over(["conv"], [1], range(6, 125, 6))
@TIES.over(["conv"], [2], range(9, 125, 6))
@TIES.over(["rq"], [1], range(9, 125, 6))
@TIES.over(["rq"], [2], range(6, 125, 6))
@TIES.over(SCALING, [0], (30, 62, 96))
@TIES.over(["conv"], (1, 2), [62])
def lowest_bits_break_the_tie(c: Choices, name: str, rounding: int, first: int) -> Case:
    """Floor turns at a whole number, where the other modes turn at a half."""
    shifts = [shift for shift in range(first, min(first + 3, 127)) for _ in "ab"]
    factors = [_factors_near_power(shift - bool(rounding), index % 2 == 1) for index, shift in enumerate(shifts)]
    channels = [inside([value, -value, 3 * value, -3 * value], I64) for value, _ in factors]
    requant = Requant(multiplier=tuple([factor for _, factor in factors]), shift=tuple(shifts), rounding=rounding)
    return requantised(c, name, requant, *channels)


@TIES.over(["conv"], (1, 2), range(1, 65, 4))
@TIES.over(["rq"], (1, 2), (1, 29, 61))
def ties_with_no_multiplier(c: Choices, name: str, rounding: int, first: int) -> Case:
    shifts = tuple(range(first, first + 4))
    return requantised(c, name, Requant(shift=shifts, rounding=rounding, post=_bias(c, 4)), *map(_ties_of, shifts))


@TIES.over(SCALING, ROUNDINGS, (1, 2, 7, 16, 30, 31, 32, 33, 62, 63, 64))
def one_shift_and_no_multiplier(c: Choices, name: str, rounding: int, shift: int) -> Case:
    """The ends of the type overflow code that adds the rounding offset in place."""
    limit = I32 if shift <= 32 else I64
    return requantised(c, name, Requant(shift=shift, rounding=rounding), inside([*_ties_of(shift), *limit], limit))


@TIES.over(SCALING, ROUNDINGS, (7, 15, 24, 30, 31, 32, 53, 62, 63))
def tie_with_a_wide_result(c: Choices, name: str, rounding: int, bits: int) -> Case:
    shift = c.pick((1, c.integer(2, 13), c.integer(2, 13)))
    # Odd values times 3/2 are ties, and these land just inside 2^bits.
    top = ((2 << bits) - 4) // 3 - 1 | 1
    values = [sign * value for sign in SIGNS for value in (top, top - 1, top - 2, top // 2 | 1, top // 2 + 2 | 1)]
    return requantised(c, name, Requant(multiplier=3 << shift - 1, shift=shift, rounding=rounding), values)


@TIES.over(SCALING, ROUNDINGS, (31, 32, 33, 35, 38, 44))
def tie_under_a_q31_multiplier(c: Choices, name: str, rounding: int, shift: int) -> Case:
    """Products on either side of a tie, as close as a dense 31-bit multiplier allows."""
    multiplier, pre = of_bits(c, 31), c.integer(-999, 999)
    nearest = [((2 * whole + 1) << shift - 1) // multiplier for whole in c.integers(6, -120, 120)]
    values = [value + step - pre for value in nearest for step in (0, 1)]
    return requantised(c, name, Requant(multiplier=multiplier, shift=shift, rounding=rounding, pre=(pre,)), values)


@SHIFTS.over(SCALING, ROUNDINGS, (None, 1, -3, 30001, (1 << 40) + 1))
def shift_of_zero(c: Choices, name: str, rounding: int, multiplier: int | None) -> Iterator[Case]:
    values = [*range(-4, 5), *I8]
    yield requantised(c, name, Requant(multiplier=multiplier, rounding=rounding), values)
    if multiplier in (None, -3):
        yield requantised(c, name, Requant(multiplier=multiplier, shift=(1, 0, 2), rounding=rounding), *[values] * 3)


@SHIFTS.over(["conv"], ROUNDINGS, (8, 16, 31, 32, 33, 40, 63, 64, 65, 96, 127), (False, True))
@SHIFTS.over(["rq"], ROUNDINGS, (16, 32, 40, 63, 64, 127), (False, True))
def small_value_and_long_shift(c: Choices, name: str, rounding: int, shift: int, scaled: bool) -> Case:
    span = c.pick((I8, I16) if scaled else (I8, I16, I32))
    multiplier = of_bits(c, c.pick((7, 15))) if scaled else None
    values = [-1, 0, 1, *span, *c.integers(3, *span)]
    return requantised(c, name, Requant(multiplier=multiplier, shift=shift, rounding=rounding), values)


@PRODUCTS.over(SCALING, ROUNDINGS, ((32, 0), (32, 31), (32, 63), (64, 63), (64, 64), (64, 127)), (0, 1))
@PRODUCTS.over(["conv"], ROUNDINGS, ((32, 1), (32, 32), (32, 62), (64, 65), (64, 125), (64, 126)), (0, 1))
@PRODUCTS.over(SCALING, ROUNDINGS, ((8, 7), (16, 15), (16, 16)), [0])
def extreme_factors(c: Choices, name: str, rounding: int, widths: tuple[int, int], end: int) -> Case:
    bits, shift = widths
    lo, hi = signed(bits)
    # The lowest value squared is one too many for a shift of 63.
    values = [lo + (shift == 63 and bits == 64 and end == 0), lo + 1, -1, 0, 1, hi - 1, hi]
    return requantised(c, name, Requant(multiplier=(lo, hi)[end], shift=shift, rounding=rounding), values)


@PRODUCTS.over(
    SCALING, ((31, 31), (32, 32), (31, 63), (63, 31), (33, 33), (48, 48), (63, 63), (15, 63), (63, 7)), SIGNS
)
def carries_between_words(c: Choices, name: str, widths: tuple[int, int], sign: int) -> Case:
    value_bits, multiplier_bits = widths
    ones = (1 << value_bits) - 1
    values = [ones, -ones, ones ^ ones >> 32, -(ones ^ ones >> 32), *c.integers(4, -ones, ones)]
    multipliers = sign * ((1 << multiplier_bits) - 1), sign * of_bits(c, multiplier_bits)
    shift = max(value_bits + multiplier_bits - 62, 0)
    return requantised(
        c, name, Requant(multiplier=multipliers, shift=shift, rounding=c.pick(ROUNDINGS)), values, values
    )
