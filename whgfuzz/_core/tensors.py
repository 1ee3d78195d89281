"""Tensors from the arrays and lists that users hand over."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from whgfuzz_oracle.values import Tensor


def exact_tensor(value: Any) -> Tensor:
    """Takes any integers as they are. Raises TypeError for a float, which would otherwise be rounded."""
    if isinstance(value, Tensor):
        shape, items = tuple(map(operator.index, value.shape)), list(value.data)
    else:
        array = value if isinstance(value, np.ndarray) else np.array(value, dtype=object)
        shape, items = array.shape, array.ravel().tolist()
    try:
        return Tensor(shape, tuple(map(operator.index, items)))
    except TypeError:
        raise TypeError("a tensor holds integers only, in rows of equal length") from None
