"""The typed graph model. A tensor's id is its index in `Graph.tensors`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from .authoring import Unmet
from .integers import Span
from .operators import Operator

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
    other_sources: tuple[int, ...] = ()

    @property
    def sources(self) -> tuple[int, ...]:
        return self.source, *self.other_sources


def node_of(op: Operator, sources: Sequence[int], result: int) -> Node:
    return Node(op, sources[0], result, tuple(sources[1:]))


class Graph(Struct, frozen=True, gc=False):
    """A graph's records, in the order of its bytes."""

    inputs: tuple[Input, ...]
    outputs: tuple[int, ...]
    tensors: tuple[TensorSpec, ...]
    nodes: tuple[Node, ...]
    max_elements: int = MAX_ELEMENTS
    # How many scalars each decode has. Only a spec can allow any.
    scalars: int = 0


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

    def node(self, op: Operator, source: int, *other_sources: int, check: Check | None = None) -> int:
        node = Node(op, source, len(self._tensors), other_sources)
        for tensor in node.sources:
            if not 0 <= tensor < len(self._tensors):
                raise ValueError(f"tensor {tensor} has not been added yet")
        try:
            channels = op.count_from("result_channels", *[self._tensors[tensor].channels for tensor in node.sources])
        except Unmet as unmet:
            raise ValueError(f"{op.name} cannot read these tensors: {unmet.reason}") from None
        self._nodes.append(node)
        self._tensors.append(TensorSpec(channels, check))
        return node.result

    def finish(self, *outputs: int, max_elements: int = MAX_ELEMENTS, scalars: int = 0) -> Graph:
        """With no `outputs`, the last tensor is the output."""
        chosen = outputs or (len(self._tensors) - 1,)
        return Graph(tuple(self._inputs), chosen, tuple(self._tensors), tuple(self._nodes), max_elements, scalars)
