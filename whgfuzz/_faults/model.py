"""A loaded graph, and the state that every layer of the runtime shares."""

from __future__ import annotations

from typing import Any, ClassVar, TypeAlias

from msgspec import Struct

from whgfuzz_oracle.values import MODEL_MISMATCH, Tensor

from .integers import Interval

Shape: TypeAlias = tuple[int, ...]

UNCHECKED, CLAMP, REQUIRE = range(3)
NO_BIAS, PRE_BIAS, POST_BIAS = range(3)
ABSENT, PER_TENSOR, PER_CHANNEL = range(3)


class Refusal(Exception):
    def __init__(self, code: str) -> None:
        self.code = code


def insist(condition: object, code: str = MODEL_MISMATCH) -> None:
    if not condition:
        raise Refusal(code)


class Port(Struct, frozen=True):
    """A graph input. An extent of 0 is undeclared."""

    tensor: int
    max_h: int
    max_w: int


class Slot(Struct, frozen=True):
    """A tensor's record."""

    channels: int
    check: int
    lo: int
    hi: int


class Scale(Struct, frozen=True):
    """One channel's share of a requantisation block."""

    pre: int
    multiplier: int
    shift: int
    post: int


class Requant(Struct, frozen=True):
    mode: int
    bias_kind: int
    multipliers: tuple[int, ...]
    shifts: tuple[int, ...]
    biases: tuple[int, ...]

    def distinct_channels(self) -> int:
        return max(len(self.multipliers), len(self.shifts), len(self.biases))

    def of_channel(self, channel: int) -> Scale:
        multipliers = self.multipliers or (1,)
        return Scale(
            self.biases[channel] if self.bias_kind == PRE_BIAS else 0,
            multipliers[channel if len(multipliers) > 1 else 0],
            self.shifts[channel if len(self.shifts) > 1 else 0],
            self.biases[channel] if self.bias_kind == POST_BIAS else 0,
        )


class Axis(Struct, frozen=True):
    kernel: int
    stride: int
    pad: int


class Node(Struct, frozen=True):
    op: ClassVar[str]
    source: int
    result: int


class Scaling(Node, frozen=True):
    """A node that ends in a requantisation."""

    requant: Requant


class Conv(Scaling, frozen=True):
    op: ClassVar[str] = "conv"
    rows: Axis
    columns: Axis
    groups: int
    depth: int  # input channels in a group
    filters: tuple[tuple[int, ...], ...]
    weight_bytes: int
    weight_range: Interval

    @property
    def padded(self) -> bool:
        return self.rows.pad > 0 or self.columns.pad > 0

    @property
    def area(self) -> int:
        return self.rows.kernel * self.columns.kernel

    @property
    def filters_per_group(self) -> int:
        return len(self.filters) // self.groups


class Rq(Scaling, frozen=True):
    op: ClassVar[str] = "rq"


class Lut(Node, frozen=True):
    op: ClassVar[str] = "lut16"
    step: int
    mode: int
    entry_bytes: int
    table: tuple[int, ...]


class Sigmoid(Node, frozen=True):
    op: ClassVar[str] = "sigmoid"
    in_frac: int
    out_frac: int


class Elu(Node, frozen=True):
    op: ClassVar[str] = "elu"
    in_frac: int
    alpha: int


class L2Norm(Node, frozen=True):
    op: ClassVar[str] = "l2norm"
    out_frac: int
    eps: int


class Stages(Struct, frozen=True):
    """One channel's intervals on its way through a requantisation."""

    accumulator: Interval
    biased: Interval
    scaled: Interval
    result: Interval


class Graph(Struct):
    max_elements: int
    inputs: list[Port]
    outputs: list[int]
    slots: list[Slot]
    nodes: list[Node]
    # Loading fills in the rest. The keys are tensor ids.
    intervals: dict[int, Interval] = {}
    before_check: dict[int, Interval] = {}
    stages: dict[int, list[Stages]] = {}
    acc32: bool = False


class Machine:
    graph: Graph
    shapes: dict[int, Shape]
    values: dict[int, Tensor]

    def __init__(self) -> None:
        # Room for subclasses to keep things in, each under its own class. Correct code needs neither.
        self.per_graph: dict[type, Any] = {}
        self.per_process: dict[type, Any] = {}

    def source_range(self, node: Node) -> Interval:
        return self.graph.intervals[node.source]
