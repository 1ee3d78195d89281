"""Which of a range's values an array is made of."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.integers import Span, clip, magnitude

from ..choices import Choices
from ..layered.tensors import random_array

# It may leave the range by a little, so its values are clipped afterwards.
Alphabet: TypeAlias = Callable[[Choices, int, Span], Array]


def ends(c: Choices, count: int, span: Span) -> Array:
    return random_array(c, count, span, "ends")


def _constant(c: Choices, count: int, span: Span) -> Array:
    return np.full(count, c.pick((*span, span[1], 1, c.integer(*span))), np.int64)


def _palette(c: Choices, count: int, span: Span) -> Array:
    """As many values as an index of a few bits can tell apart, or one more."""
    size = c.pick((2, 3, 4, 5, 8, 15, 16, 16, 17))
    return random_array(c, size, span)[random_array(c, count, (0, size - 1))]


def _small(c: Choices, count: int, span: Span) -> Array:
    most = c.pick((1, 1, 2, 3, 4, 8, 16))
    return random_array(c, count, (clip(-most, span), clip(most, span)))


def _rectified(c: Choices, count: int, span: Span) -> Array:
    return np.maximum(random_array(c, count, (-abs(span[1]), abs(span[1]))), 0)


def _coarse(c: Choices, count: int, span: Span) -> Array:
    """Multiples of a power of two land on ties, and on a table's knots."""
    bits = c.integer(1, max(magnitude(span).bit_length() - 2, 1))
    return random_array(c, count, span) >> bits << bits


def _powers_of_two(c: Choices, count: int, span: Span) -> Array:
    signs = random_array(c, count, (-1 if span[0] < 0 else 1, 1), "ends")
    return signs << random_array(c, count, (0, max(magnitude(span).bit_length() - 1, 0)))


def _of_every_scale(c: Choices, count: int, span: Span) -> Array:
    return random_array(c, count, span) >> random_array(c, count, (0, magnitude(span).bit_length()))


def _smooth(c: Choices, count: int, span: Span) -> Array:
    """Neighbours differ by at most a power of two, which a narrower type just fails to hold."""
    step = min(1 << c.pick((0, 1, 3, 7, 7, 8, 15)), max((span[1] - span[0]) // 16, 1))
    steps = np.clip(random_array(c, count, (-2 * step, 2 * step)), -step, step)
    return np.cumsum(steps) + c.integer(*span) // 2


def _near_one_end(c: Choices, count: int, span: Span) -> Array:
    reach = (span[1] - span[0]) >> c.integer(2, 6)
    return random_array(c, count, (span[1] - reach, span[1]) if c.chance(0.65) else (span[0], span[0] + reach))


def _each_in_turn(c: Choices, count: int, span: Span) -> Array:
    size = span[1] - span[0] + 1
    return span[0] + np.arange(count, dtype=np.int64) * max(size // count, 1) % size


ALPHABETS: tuple[Alphabet, ...] = (
    *[random_array] * 9, ends, ends, _constant, _constant, _palette, _palette, _small, _small, _rectified, _coarse,
    _coarse, _powers_of_two, _of_every_scale, _smooth, _near_one_end, _each_in_turn,
)  # fmt: skip
