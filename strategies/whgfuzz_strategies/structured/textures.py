"""Arrays that are pruned, repeated, mirrored or sorted along an axis: wholly, or but for one exception."""

import numpy as np

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.integers import Span

from ..choices import Choices
from ..layered.tensors import random_array
from .alphabets import Alphabet

# Sums of such values over any array that is drawn still fit a word.
MOST_MAGNITUDE = 1 << 36


class Textures:
    """All arrays of one graph tend to single out the same place, so that a pruned filter meets an odd bias."""

    def __init__(self, c: Choices) -> None:
        self._c, self._odd = c, c.pick((-1, -1, 0, 1, c.integer(0, 1 << 16), c.integer(0, 1 << 16)))

    def odd_one(self, count: int) -> int:
        return self._odd % count

    def some(self, count: int) -> Array:
        """1 for each of some places."""
        c, places, odd = self._c, np.arange(count), self.odd_one(count)
        cut, period = c.integer(1, max(count - 1, 1)), c.pick((2, 4, 8, 16))
        chosen = c.pick((
            places == odd, places == odd, places != odd, places < cut, places >= cut, places % period != 0,
            places < count - count % period, random_array(c, count, (0, 1)),
        ))  # fmt: skip
        return np.asarray(chosen, np.int64)

    def _pruned(self, slices: Array) -> Array:
        return slices * (1 - self.some(len(slices)))[:, None]

    def _repeated(self, slices: Array) -> Array:
        return slices[np.maximum.accumulate(np.arange(len(slices)) * (1 - self.some(len(slices))))]

    def _all_equal(self, slices: Array) -> Array:
        return np.repeat(slices[:1], len(slices), axis=0)

    def _negated_in_pairs(self, slices: Array) -> Array:
        places = np.arange(len(slices))
        return slices[places // 2] * (1 - places % 2 * 2)[:, None]

    def _mirrored(self, slices: Array) -> Array:
        places = np.arange(len(slices))
        signs = np.sign(places[::-1] - places) if self._c.chance(0.5) else np.ones_like(places)
        mirrored: Array = slices[np.minimum(places, places[::-1])] * signs[:, None]
        return mirrored

    def _sorted(self, slices: Array) -> Array:
        return np.sort(slices, axis=0)[:: self._c.pick((1, -1))]

    def _sparse(self, slices: Array) -> Array:
        one_in = self._c.pick((2, 4, 10, 16, 50, 200))
        return np.where(random_array(self._c, slices.size, (1, one_in)).reshape(slices.shape) == 1, slices, 0)

    def _one_hot(self, slices: Array) -> Array:
        hot = random_array(self._c, slices.shape[1], (0, len(slices) - 1))
        return np.where(np.arange(len(slices))[:, None] == hot, slices, 0)

    def _separable(self, slices: Array) -> Array:
        return slices[:1] // 3 * random_array(self._c, len(slices), (-2, 3))[:, None]

    def _unevenly_scaled(self, slices: Array) -> Array:
        return slices >> (self.some(len(slices)) * self._c.pick((1, 4, 8, 8, 16)))[:, None]

    def _with_a_structure(self, values: Array, axis: int) -> Array:
        moved = np.moveaxis(values, axis, 0)
        slices = self._c.pick(_STRUCTURES)(self, moved.reshape(len(moved), -1))
        return np.moveaxis(slices.reshape(moved.shape), 0, axis)

    def _with_an_exception(self, values: Array, span: Span) -> Array:
        """A test for a structure may stop short of the last slice, or look only at some of each."""
        c, values = self._c, values.copy()
        place = [c.pick((size - 1, self.odd_one(size), c.integer(0, size - 1))) for size in values.shape]
        part = values[tuple([slice(None) if c.chance(0.3) else slice(at, at + 1) for at in place])]
        part[...] = random_array(c, part.size, span, c.pick(("uniform", "ends"))).reshape(part.shape)
        return values

    def array(self, shape: tuple[int, ...], span: Span, alphabet: Alphabet) -> Array:
        """The span must lie within MOST_MAGNITUDE."""
        c = self._c
        values = alphabet(c, int(np.prod(shape)), span).reshape(shape if c.chance(0.7) else (shape[0], -1))
        axes = [axis for axis, size in enumerate(values.shape) if size > 1]
        for _ in range(c.pick((0, 0, 1, 1, 1, 1, 2)) if axes else 0):
            values = self._with_a_structure(values, c.pick(axes))
        if c.chance(0.25):
            values = self._with_an_exception(values, span)
        return np.clip(values, *span).reshape(shape)


_STRUCTURES = (
    *[Textures._pruned] * 4, *[Textures._repeated] * 2, *[Textures._all_equal] * 2, Textures._negated_in_pairs,
    Textures._mirrored, Textures._sorted, *[Textures._sparse] * 2, *[Textures._one_hot] * 2, Textures._separable,
    Textures._unevenly_scaled,
)  # fmt: skip
