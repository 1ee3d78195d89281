"""The correct runtime: loading, shapes and graph execution. Each step is a method for a fault to override."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from whgfuzz_oracle.values import (
    ACC64_ONLY,
    BOTH_PROFILES,
    DEFAULT_LIMITS,
    FIELD_RANGE,
    GEOMETRY_MISMATCH,
    OK,
    REFUSED,
    Answer,
    Case,
    Decode,
    Result,
    Tensor,
)

from .analysis import Analysis
from .crashes import out_of_memory
from .integers import Interval, span, within
from .model import CLAMP, REQUIRE, Axis, Conv, Node, Port, Refusal, Shape, insist
from .operators import Operators
from .parser import Parser


class Runtime(Parser, Analysis, Operators):
    """An implementation of WHG1. An instance stands for one process and takes one request at a time."""

    def answer(self, case: Case) -> Answer:
        """Load the graph and run its decodes. Raises Crash or Hang where a real process would die or spin."""
        self.per_graph = {}
        try:
            self.load(case.graph)
        except Refusal:
            return REFUSED
        return Answer(OK, BOTH_PROFILES if self.graph.acc32 else ACC64_ONLY, self.decode_all(case.decodes))

    def load(self, blob: bytes) -> None:
        self.graph = self.parse(blob)
        self.check_declared_extents()
        self.bound_tensors()
        self.graph.acc32 = self.fits_acc32()

    def check_declared_extents(self) -> None:
        extents = {port.tensor: self.declared_extents(port) for port in self.graph.inputs}
        for node in self.graph.nodes:
            height, width = extents[node.source]
            if isinstance(node, Conv):
                height, width = self.carry_extent(node.rows, height), self.carry_extent(node.columns, width)
            extents[node.result] = height, width

    def declared_extents(self, port: Port) -> tuple[int, int]:
        return port.max_h, port.max_w

    def carry_extent(self, axis: Axis, declared: int) -> int:
        if declared == 0:
            return 0
        insist(self.kernel_fits(axis, declared))
        return self.output_extent(axis, declared)

    def kernel_fits(self, axis: Axis, extent: int) -> bool:
        return extent + 2 * axis.pad >= axis.kernel

    def output_extent(self, axis: Axis, extent: int) -> int:
        return (extent + 2 * axis.pad - axis.kernel) // axis.stride + 1

    def decode_all(self, decodes: Sequence[Decode]) -> tuple[Result, ...]:
        return tuple(map(self.decode, decodes))

    def decode(self, decode: Decode) -> Result:
        try:
            self.shapes = self.plan(decode)
            self.allocate(decode)
            self.values = {}
            for port, tensor in self.pair_inputs(decode):
                self.bind(port, tensor)
            for node in self.schedule():
                self.run_node(node)
        except Refusal as refusal:
            return refusal.code
        return self.collect()

    def pair_inputs(self, decode: Decode) -> list[tuple[Port, Tensor]]:
        return list(zip(self.graph.inputs, decode.inputs))

    def schedule(self) -> Sequence[Node]:
        return self.graph.nodes

    def plan(self, decode: Decode) -> dict[int, Shape]:
        self.check_arguments(decode)
        shapes: dict[int, Shape] = {}
        for port, tensor in self.pair_inputs(decode):
            self.check_input_shape(port, tensor.shape)
            self.check_size(port.tensor, tensor.shape)
            shapes[port.tensor] = tensor.shape
        for node in self.graph.nodes:
            shapes[node.result] = self.result_shape(node, shapes[node.source])
            self.check_size(node.result, shapes[node.result])
        return shapes

    def check_arguments(self, decode: Decode) -> None:
        insist(len(decode.inputs) == len(self.graph.inputs) and not decode.scalars, GEOMETRY_MISMATCH)

    def check_input_shape(self, port: Port, shape: Shape) -> None:
        insist(len(shape) == 3 and shape[0] == self.graph.slots[port.tensor].channels, GEOMETRY_MISMATCH)
        insist(self.extent_allowed(shape[1], port.max_h), GEOMETRY_MISMATCH)
        insist(self.extent_allowed(shape[2], port.max_w), GEOMETRY_MISMATCH)

    def extent_allowed(self, extent: int, declared: int) -> bool:
        return extent > 0 and (declared == 0 or extent <= declared)

    def check_size(self, tensor: int, shape: Shape) -> None:
        insist(prod(shape) <= self.graph.max_elements, GEOMETRY_MISMATCH)

    def result_shape(self, node: Node, source: Shape) -> Shape:
        if not isinstance(node, Conv):
            return source
        _, height, width = source
        insist(self.kernel_fits(node.rows, height) and self.kernel_fits(node.columns, width), GEOMETRY_MISMATCH)
        return len(node.filters), self.output_extent(node.rows, height), self.output_extent(node.columns, width)

    def allocate(self, decode: Decode) -> None:
        # The format allows a resource error here, and a few bytes of padding can ask for gigabytes.
        if sum(prod(self.shapes[node.result]) for node in self.graph.nodes) > DEFAULT_LIMITS.elements:
            raise out_of_memory("arena_reserve", "runtime/arena.c:58")

    def bind(self, port: Port, tensor: Tensor) -> None:
        self.store(port.tensor, tensor.shape, tensor.data)

    def run_node(self, node: Node) -> None:
        shape = self.shapes[node.result]
        self.store(node.result, shape, self.evaluate(node, self.values[node.source], shape))

    def store(self, tensor: int, shape: Shape, data: Sequence[int]) -> None:
        self.values[tensor] = Tensor(shape, tuple(self.apply_check(tensor, data)))

    def apply_check(self, tensor: int, data: Sequence[int]) -> Sequence[int]:
        slot = self.graph.slots[tensor]
        if slot.check == CLAMP:
            return self.clamp(data, (slot.lo, slot.hi))
        if slot.check == REQUIRE:
            insist(self.satisfies(data, (slot.lo, slot.hi)), FIELD_RANGE)
        return data

    def clamp(self, data: Sequence[int], limits: Interval) -> list[int]:
        lo, hi = limits
        return [lo if value < lo else hi if value > hi else value for value in data]

    def satisfies(self, data: Sequence[int], limits: Interval) -> bool:
        return not data or within(span(data), limits)

    def collect(self) -> tuple[Tensor, ...]:
        return tuple(self.values[tensor] for tensor in self.graph.outputs)
