"""Tensors as NumPy arrays."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .values import Tensor

Array: TypeAlias = NDArray[np.int64]


# Below this many elements, plain integers beat NumPy's cost for each call.
SMALL = 192


def preview(values: Sequence[int], most: int = 24) -> str:
    shown = ", ".join(map(str, values[:most]))
    return f"[{shown}]" if len(values) <= most else f"[{shown}, ... {len(values)} in all]"


def to_array(tensor: Tensor) -> Array:
    return np.array(tensor.data, np.int64).reshape(tensor.shape)


def from_array(array: Array) -> Tensor:
    return Tensor(array.shape, tuple(array.ravel().tolist()))


def cropped(tensor: Tensor, axis: int, keep: Sequence[int]) -> Tensor:
    shape = (*tensor.shape[:axis], len(keep), *tensor.shape[axis + 1 :])
    if not tensor.data or len(shape) > 32:
        return Tensor(shape, ()) if not tensor.data else tensor
    return from_array(np.take(np.array(tensor.data, np.int64).reshape(tensor.shape), keep, axis))
