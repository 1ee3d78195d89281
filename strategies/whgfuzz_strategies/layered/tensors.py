"""Large tensors, drawn as arrays."""

from hashlib import shake_128
from math import isqrt
from typing import NamedTuple

import numpy as np

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.integers import I32, U32_MAX, U64_MAX, Span, clip, signed

from ..choices import Choices
from ..numbers import I8, I16, U8, U16

SOURCE_SPANS = (
    *[I8] * 14, *[U8] * 11, *[(-127, 127)] * 3, *[(0, 127)] * 3, *[I16] * 7, U16, I32, (-32767, 32767), (0, 6 << 8),
    *[signed(bits) for bits in (4, 10, 12, 14, 15)], *[(0, (1 << bits) - 1) for bits in (1, 4, 10, 12, 14)],
)  # fmt: skip
WEIGHT_SPANS = (
    *[I8] * 18, *[(-127, 127)] * 6, U8, *[I16] * 5, (-64, 63), (-8, 7), (-1, 1), (0, 1), (0, 127), (-128, 0),
    (-128, 31), signed(24),
)  # fmt: skip
EXTREMES = "maximum", "minimum", "ends"
PATTERNS = (*["uniform"] * 20, *EXTREMES, "ends", "sparse", "sparse", "small")


class Spread(NamedTuple):
    """Where a tensor's values lie. Its interval can be far wider."""

    mean: int
    deviation: int


def spread_over(span: Span) -> Spread:
    return Spread((span[0] + span[1]) // 2, (span[1] - span[0]) * 3 // 10)


def spread_of(values: Array) -> Spread:
    """From a sample, in exact integers, so that no processor's floats can change a vector."""
    sample = values.ravel()[:: max(values.size // 24, 1) | 1].tolist()
    mean = sum(sample) // len(sample)
    return Spread(mean, isqrt(sum([(value - mean) ** 2 for value in sample]) // len(sample)))


def random_array(c: Choices, count: int, span: Span, pattern: str = "uniform") -> Array:
    lo, hi = span
    if pattern in ("minimum", "maximum") or lo == hi:
        return np.full(count, lo if pattern == "minimum" else hi, np.int64)
    # SHAKE's stream is the same everywhere, and starting it costs next to nothing.
    size, seed = 2 if hi - lo < 1 << 8 else 4 if hi - lo < 1 << 20 else 8, c.integer(0, U32_MAX)
    bits = np.frombuffer(shake_128(seed.to_bytes(4, "little")).digest(count * size), f"<u{size}")
    if pattern == "ends":
        return np.where(bits & 1, np.int64(hi), np.int64(lo))
    if pattern == "small":
        lo, hi = clip(-3, span), clip(3, span)
    # Unsigned words wrap by definition, and the sum lies in the span.
    offsets = bits if hi - lo == U64_MAX else bits % bits.dtype.type(hi - lo + 1)
    values: Array = (offsets.astype(np.uint64) + np.uint64(lo % (1 << 64))).view(np.int64)
    if pattern == "sparse":
        values[bits >> (8 * size - 2) != 0] = clip(0, span)
    return values
