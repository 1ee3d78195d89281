"""The typed graph model. A tensor's id is its index in `Graph.tensors`."""

from __future__ import annotations

from typing import ClassVar

from msgspec import Struct

from .integers import Span
from .ops import Operator

MAX_ELEMENTS = 1 << 26


class Check(Struct, frozen=True, gc=False):
    code: ClassVar[int]
    name: ClassVar[str]

    lo: int
    hi: int

    @property
    def span(self) -> Span:
        return self.lo, self.hi


class Clamp(Check, frozen=True):
    """Moves each value into [lo, hi]."""

    code: ClassVar[int] = 1
    name: ClassVar[str] = "clamp"


class Require(Check, frozen=True):
    """Refuses a decode that has a value outside [lo, hi]."""

    code: ClassVar[int] = 2
    name: ClassVar[str] = "require"


class TensorSpec(Struct, frozen=True, gc=False):
    channels: int
    check: Check | None = None


class Input(Struct, frozen=True, gc=False):
    """A maximum extent of 0 is undeclared."""

    tensor: int
    max_h: int = 0
    max_w: int = 0


class Node(Struct, frozen=True, gc=False):
    op: Operator
    source: int
    result: int


class Graph(Struct, frozen=True, gc=False):
    """A graph's records, in the order of its bytes."""

    inputs: tuple[Input, ...]
    outputs: tuple[int, ...]
    tensors: tuple[TensorSpec, ...]
    nodes: tuple[Node, ...]
    max_elements: int = MAX_ELEMENTS


class GraphBuilder:
    """Builds a graph in order. Each call returns the id of the tensor that it adds."""

    def __init__(self) -> None:
        self._inputs: list[Input] = []
        self._tensors: list[TensorSpec] = []
        self._nodes: list[Node] = []

    def input(self, channels: int, *, check: Check | None = None, max_h: int = 0, max_w: int = 0) -> int:
        self._inputs.append(Input(len(self._tensors), max_h, max_w))
        self._tensors.append(TensorSpec(channels, check))
        return len(self._tensors) - 1

    def node(self, op: Operator, source: int, *, check: Check | None = None) -> int:
        if not 0 <= source < len(self._tensors):
            raise ValueError(f"tensor {source} has not been added yet")
        self._nodes.append(Node(op, source, len(self._tensors)))
        self._tensors.append(TensorSpec(op.result_channels(self._tensors[source].channels), check))
        return len(self._tensors) - 1

    def finish(self, *outputs: int, max_elements: int = MAX_ELEMENTS) -> Graph:
        """With no `outputs`, the last tensor is the output."""
        chosen = outputs or (len(self._tensors) - 1,)
        return Graph(tuple(self._inputs), chosen, tuple(self._tensors), tuple(self._nodes), max_elements)
