"""Tables in the shapes of real activations: rising, straight, flat at the ends or symmetric, and some only nearly."""

import numpy as np

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.integers import Span

from ..choices import Choices
from ..layered.tensors import random_array


def _rises(c: Choices, count: int, height: int) -> Array:
    """One straight line, or a few stretches, each flat, straight or uneven."""
    steepest = max(2 * height // count >> c.pick((0, 0, 1, 2, 6)), 3)
    if c.chance(0.12):
        return np.full(count, c.integer(1, max(height // count, 1)), np.int64)
    rises = np.zeros(count, np.int64)
    for start in [0, *sorted(c.integers(c.pick((0, 1, 1, 2, 2, 3)), 1, count - 1))]:
        slope = c.integer(1, steepest)
        rises[start:] = random_array(c, count - start, c.pick(((0, 0), (slope, slope), (0, slope), (1, slope))))
    if c.chance(0.2):
        # A threshold takes up most of the height.
        rises >>= 4
        rises[c.integer(0, count - 1)] = c.integer(height // 2, height)
    return rises


def curve(c: Choices, count: int, span: Span) -> Array:
    """`count` is at least 2."""
    lo, hi = span
    table = np.cumsum(_rises(c, count, hi - lo))
    middle, places = table[count // 2], np.arange(count)
    symmetry = c.pick(("none",) * 6 + ("odd", "odd", "odd", "even"))
    if symmetry == "none":
        table += c.pick((lo, lo, 0, -middle))
    else:
        signs = np.sign(places - places[::-1]) if symmetry == "odd" else 1
        table = np.minimum(table[np.maximum(places, places[::-1])] - middle, hi) * signs
    if c.chance(0.1):
        table = -table
    if c.chance(0.1):
        # It was made in a coarser unit.
        bits = 16 if hi >> 20 else 8 if hi >> 12 else 2
        table = table >> bits << bits
    if c.chance(0.25):
        # A dip or a spike, as GELU has.
        at = c.pick((1, count - 2, c.integer(0, count - 1), c.integer(0, count // 2)))
        table[at] = c.pick((table[at] - 1, table[at] + 1, table.min() - 9, table.max() + 9, c.integer(lo, hi)))
    return np.clip(table, lo, hi)
