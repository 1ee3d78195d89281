"""Graph records as users write them: with lists and NumPy values where the model holds tuples and ints."""

from __future__ import annotations

import operator
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from whgfuzz_oracle import codec
from whgfuzz_oracle.graph import MAX_ELEMENTS, Check, Graph
from whgfuzz_oracle.graph import GraphBuilder as PlainBuilder
from whgfuzz_oracle.ops import Operator

T = TypeVar("T")

_PAIRS = ("kernel", "stride", "pad")
_LISTS = ("weights", "table", "pre", "post", *_PAIRS)


def _plain_field(value: Any, name: str) -> Any:
    if value is None or isinstance(value, Struct):
        return plain(value)
    if name == "check":
        raise ValueError(f"check must be a Clamp, a Require or None, not {value!r}")
    if isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim):
        items = value.ravel().tolist() if isinstance(value, np.ndarray) else value
        if name in _PAIRS and len(items) != 2:
            raise ValueError(f"{name} must be a pair (height, width)")
        return tuple([item if type(item) is int else _plain_field(item, f"each of {name}") for item in items])
    if name in _LISTS:
        raise ValueError(
            f"{name} must be {'a pair (height, width)' if name in _PAIRS else 'a sequence'}, not {value!r}"
        )
    try:
        return operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be an integer, not {value!r}") from None


def plain(record: T) -> T:
    if not isinstance(record, Struct):
        return record
    return type(record)(**{name: _plain_field(getattr(record, name), name) for name in record.__struct_fields__})


def encode(graph: Graph) -> bytes:
    """The graph's bytes, whether or not it would load. Raises ValueError for a value that its field cannot hold."""
    return codec.encode(plain(graph))


class GraphBuilder(PlainBuilder):
    """Builds a graph in order. `input` and `node` each return the id of the tensor that they add."""

    def node(self, op: Operator, source: int, *, check: Check | None = None) -> int:
        if not isinstance(op, Operator):
            raise ValueError(f"op must be an operator such as Conv or Rq, not {op!r}")
        return super().node(plain(op), source, check=check)

    def finish(self, *outputs: int, max_elements: int = MAX_ELEMENTS) -> Graph:
        return plain(super().finish(*outputs, max_elements=max_elements))
