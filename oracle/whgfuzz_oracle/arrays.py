"""Tensors as NumPy arrays."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .values import Tensor

Array: TypeAlias = NDArray[np.int64]


# Below this many elements, plain integers beat NumPy's cost for each call.
SMALL = 192


def preview(values: Sequence[int], most: int = 24) -> str:
    if len(values) > most and len(values) - values.count(0) <= most // 2:
        # The start of a sparse list would show only zeros.
        others = ", ".join(f"{value} at {at}" for at, value in enumerate(values) if value)
        return f"[{len(values)} zeros]" if not others else f"[{len(values)} in all, zero but for {others}]"
    shown = ", ".join(map(str, values[:most]))
    return f"[{shown}]" if len(values) <= most else f"[{shown}, ... {len(values)} in all]"


class Backed(tuple[int, ...]):
    """A long tuple that keeps the array it came from, since going back to one would cost more than the arithmetic."""

    array: Array

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def values_of(array: NDArray[np.integer[Any]]) -> tuple[int, ...]:
    """The array must not change afterwards."""
    flat = array.ravel()
    if flat.size < SMALL:
        return tuple(flat.tolist())
    values = Backed(flat.tolist())
    values.array = flat.astype(np.int64, copy=False)
    values.array.flags.writeable = False
    return values


def array_of(values: Sequence[int]) -> Array:
    """Flat, and perhaps read-only."""
    return values.array if isinstance(values, Backed) else np.array(values, np.int64)


def hull_of(values: Sequence[int]) -> Sequence[int]:
    """Values that have the same least and greatest as these, and are quicker to look through."""
    return (int(values.array.min()), int(values.array.max())) if isinstance(values, Backed) else values


def to_array(tensor: Tensor) -> Array:
    return array_of(tensor.data).reshape(tensor.shape)


def from_array(array: Array) -> Tensor:
    return Tensor(array.shape, values_of(array))


def cropped(tensor: Tensor, axis: int, keep: Sequence[int]) -> Tensor:
    shape = (*tensor.shape[:axis], len(keep), *tensor.shape[axis + 1 :])
    if not tensor.data or len(shape) > 32:
        return Tensor(shape, ()) if not tensor.data else tensor
    return from_array(np.take(np.array(tensor.data, np.int64).reshape(tensor.shape), keep, axis))


def resized(array: Array, shape: Sequence[int], *, zeros_from: int | None = None) -> Array:
    """Each axis is cut short or goes round again. From the axis `zeros_from` on, it grows by zeros."""
    for axis, size in enumerate(shape):
        old = array.shape[axis]
        if size != old:
            array = np.take(array, np.arange(size), axis, mode="wrap")
        if size > old and zeros_from is not None and axis >= zeros_from:
            np.moveaxis(array, axis, 0)[old:] = 0
    return array
