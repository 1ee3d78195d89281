"""The few numbers that one graph is made of, so that its fields often coincide."""

from functools import lru_cache

import numpy as np

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.integers import I64, Span, clip, magnitude

from ..choices import Choices
from ..layered.tensors import random_array
from ..numbers import I8, I16, U8, inside

# Counts of bits: those that a rewrite can move between fields, and those at which a machine type or a float ends.
_FEW_BITS = 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 12
_TYPE_BITS = 1, 7, 7, 7, 8, 8, 15, 15, 15, 15, 16, 16, 31, 31, 31, 31, 32, 32, 14, 23, 24, 30, 47, 52, 53, 62, 63
_USUAL_SPANS = I8, I8, I8, I8, U8, U8, I16, I16, I16, (0, 127), (-1 << 17, 1 << 17)


@lru_cache(maxsize=512)
def _special_values(span: Span) -> Array:
    """Half of them are the span's ends, or next to those or to 0. The rest are powers of two and their neighbours."""
    lo, hi = span
    powers = [sign * (1 << bits) for bits in range(magnitude(span).bit_length()) for sign in (1, -1)]
    ladder = inside([lo, *[power + step for power in powers for step in (-1, 0, 1)]], span)
    ends = [lo, lo, lo, hi, hi, *[clip(value, span) for value in (lo + 1, hi - 1, 0, 0, 1, -1)]]
    return np.array(ladder + ends * (len(ladder) // len(ends) + 1), np.int64)


class Palette:
    """With `at_corners` its numbers lie at the ends of machine types. Otherwise they are small."""

    def __init__(self, c: Choices, *, at_corners: bool) -> None:
        self._c, self.at_corners = c, at_corners
        self._counts = _TYPE_BITS if at_corners else _FEW_BITS
        self._favourites, self._rounding = (c.pick(self._counts), c.pick(self._counts)), c.integer(0, 2)

    def rounding(self) -> int:
        return self._rounding if self._c.chance(0.7) else self._c.integer(0, 2)

    def bits(self) -> int:
        c = self._c
        if c.chance(0.6):
            return c.pick(self._favourites)
        return c.pick(self._counts) if c.chance(0.7) else c.integer(0, 63 if self.at_corners else 16)

    def number(self, span: Span = I64) -> int:
        c, power = self._c, 1 << self.bits()
        if self.at_corners:
            value = c.pick((-power, -power, power - 1, power - 1, power, 1 - power, -power - 1, power + 1, 0, 1, -1))
        else:
            value = c.pick((-1, -1, power, power, power, -power, 0, 1, 2, 3, c.integer(-9, 9), c.integer(-128, 127)))
        if value < span[0]:
            value = c.pick((0, 0, 0, -value - 1))
        return clip(value, span)

    def numbers(self, count: int, span: Span = I64) -> tuple[int, ...]:
        """All equal, all but one, or each its own."""
        c, usual = self._c, self.number(span)
        kind = c.pick(("equal", "equal", "but one", "few", "few", "any"))
        if kind == "any" and not self.at_corners:
            return tuple(c.integers(count, clip(-128, span), clip(127, span)))
        if kind in ("few", "any"):
            few = usual, self.number(span), self.number(span), clip(-usual, span)
            return tuple([c.pick(few) for _ in range(count)])
        odd = c.integer(0, count - 1) if kind == "but one" else None
        return tuple([self.number(span) if at == odd else usual for at in range(count)])

    def span(self) -> Span:
        c = self._c
        if not self.at_corners and c.chance(0.85):
            return c.pick(_USUAL_SPANS)
        top = 1 << max(self.bits(), 1)
        lo, hi = c.pick((
            *[(-top, top - 1)] * 7, *[(0, top - 1)] * 3, (0, 2 * top - 1), (1 - top, top - 1), (-top, top), (0, top),
            (-top, 0), (1, top - 1), (-top, -1), (top // 2, top - 1),
        ))  # fmt: skip
        return clip(lo, I64), clip(hi, I64)

    def values(self, channels: int, positions: int, span: Span) -> Array:
        """Special values among values of every size. At some positions all channels agree, or only one counts."""
        c, count, special = self._c, channels * positions, _special_values(span)
        dice = random_array(c, count, (0, (1 << 19) - 1))
        shifts = np.maximum(dice % (magnitude(span).bit_length() + 4) - 3, 0)
        any_size = np.clip(random_array(c, count, span) >> shifts, *span)
        is_special = dice >> 16 < (5 if self.at_corners else 2)
        values = np.where(is_special, special[dice % len(special)], any_size).reshape(channels, positions)
        if channels > 1:
            values[1:, 1::9] = values[0, 1::9]
            values[1:, 5::9] = clip(0, span)
        return values.ravel()
