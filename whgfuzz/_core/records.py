"""Graph records as users write them: with lists and NumPy values where the model holds tuples and ints."""

from __future__ import annotations

import operator
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from whgfuzz_oracle.field_types import ArrayOf
from whgfuzz_oracle.graph import MAX_ELEMENTS, Check, Graph
from whgfuzz_oracle.graph import GraphBuilder as PlainBuilder
from whgfuzz_oracle.ops import Operator
from whgfuzz_oracle.ops.conv import Conv

T = TypeVar("T")

_PAIRS = ("kernel", "stride", "pad")


def _plain_field(value: Any, name: str, lists: Collection[str] = ()) -> Any:
    if value is None or isinstance(value, Struct):
        return plain(value)
    if name == "check":
        raise ValueError(f"check must be a Clamp, a Require or None, not {value!r}")
    if isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim):
        items = value.ravel().tolist() if isinstance(value, np.ndarray) else value
        if name in _PAIRS and name in lists and len(items) != 2:
            raise ValueError(f"{name} must be a pair (height, width)")
        return tuple([item if type(item) is int else _plain_field(item, f"each of {name}") for item in items])
    if name in lists:
        raise ValueError(
            f"{name} must be {'a pair (height, width)' if name in _PAIRS else 'a sequence'}, not {value!r}"
        )
    try:
        return operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be an integer, not {value!r}") from None


def _lists_of(record: Struct) -> Collection[str]:
    if not isinstance(record, Operator):
        return "pre", "post"
    arrays = [one.name for one in record.fields() if isinstance(one.type, ArrayOf)]
    return (*arrays, *_PAIRS) if isinstance(record, Conv) else arrays


def plain(record: T) -> T:
    if not isinstance(record, Struct):
        return record
    lists = _lists_of(record)
    return type(record)(**{name: _plain_field(getattr(record, name), name, lists) for name in record.__struct_fields__})


class GraphBuilder(PlainBuilder):
    """Builds a graph in order. `input` and `node` each return the id of the tensor that they add."""

    def node(self, op: Operator, source: int, *other_sources: int, check: Check | None = None) -> int:
        if not isinstance(op, Operator):
            raise ValueError(f"op must be an operator such as Conv, not {op!r}")
        return super().node(plain(op), source, *other_sources, check=check)

    def finish(self, *outputs: int, max_elements: int = MAX_ELEMENTS, scalars: int = 0) -> Graph:
        return plain(super().finish(*outputs, max_elements=max_elements, scalars=scalars))
