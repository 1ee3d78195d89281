"""Loading and decoding. Every load step gives the same refusal, so one pass over the bytes takes all eight."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from ._conv import Conv
from ._integers import Interval, clamp, fits
from ._operator import Operator, Shape
from ._pointwise import Elu, L2Norm, Lut16, Rq, Sigmoid
from ._reader import Reader, need

_OPERATORS: dict[int, type[Operator]] = {1: Conv, 2: Rq, 3: Lut16, 4: Sigmoid, 5: Elu, 6: L2Norm}
_UNCHECKED, _CLAMP, _REQUIRE = 0, 1, 2
_I64 = -(1 << 63), (1 << 63) - 1


class _Tensor(NamedTuple):
    channels: int
    check: int
    lo: int
    hi: int

    def checked_interval(self, interval: Interval) -> Interval:
        if self.check == _UNCHECKED:
            return interval
        if self.check == _REQUIRE:
            need(interval[0] <= self.hi and self.lo <= interval[1])
        # Clamping the ends of an overlapping interval intersects it.
        lo, hi = clamp(interval, self.lo, self.hi)
        return lo, hi

    def checked_values(self, values: Sequence[int]) -> list[int]:
        if self.check == _CLAMP:
            return clamp(values, self.lo, self.hi)
        if self.check == _REQUIRE:
            need(self.lo <= min(values) and max(values) <= self.hi, "field_range")
        return list(values)


class _Input(NamedTuple):
    tensor: int
    max_height: int
    max_width: int


class _Node(NamedTuple):
    operator: Operator
    source: int
    result: int


@dataclass
class Loaded:
    """A graph that passed every load step."""

    profiles: tuple[str, ...]
    _max_elements: int
    _inputs: list[_Input]
    _outputs: list[int]
    _tensors: list[_Tensor]
    _nodes: list[_Node]

    def decode(
        self, inputs: Sequence[tuple[Sequence[int], Sequence[int]]], scalars: Sequence[int] = ()
    ) -> list[tuple[tuple[int, ...], list[int]]]:
        """Map (shape, row-major data) inputs to outputs of the same form, or raise Refused.

        The caller ensures what a valid vector file does: the data fills its shape and is within i64.
        """
        need(len(inputs) == len(self._inputs) and not scalars, "geometry_mismatch")
        shapes = self._settle_shapes([tuple(shape) for shape, _ in inputs])
        values = {
            record.tensor: self._tensors[record.tensor].checked_values(data)
            for record, (_, data) in zip(self._inputs, inputs)
        }
        for operator, source, result in self._nodes:
            unchecked = operator.run(values[source], shapes[source], shapes[result])
            values[result] = self._tensors[result].checked_values(unchecked)
        return [(shapes[tensor], values[tensor]) for tensor in self._outputs]

    def _settle_shapes(self, input_shapes: list[Shape]) -> dict[int, Shape]:
        refusal = "geometry_mismatch"
        shapes = {}
        for (tensor, max_height, max_width), shape in zip(self._inputs, input_shapes):
            need(len(shape) == 3, refusal)
            channels, height, width = shape
            need(channels == self._tensors[tensor].channels, refusal)
            need(1 <= height <= (max_height or height) and 1 <= width <= (max_width or width), refusal)
            shapes[tensor] = shape
        for operator, source, result in self._nodes:
            _, height, width = shapes[source]
            shapes[result] = (
                self._tensors[result].channels,
                operator.rows.output_extent(height, refusal),
                operator.columns.output_extent(width, refusal),
            )
        need(max(map(prod, shapes.values())) <= self._max_elements, refusal)
        return shapes


def load(data: bytes) -> Loaded:
    """Parse and verify a graph, or raise Refused, in time and memory proportional to its bytes."""
    reader = Reader(data)
    need(reader.take(8) == b"WHG1\x01\x01\x00\x00")
    tensor_count, node_count, input_count, output_count = reader.fields("<IIHH")
    reader.zeros(4)
    (max_elements,) = reader.fields("<Q")
    # A graph without inputs fails later: its first node has nothing to read.
    need(0 not in (node_count, output_count) and 1 <= max_elements <= 1 << 26)

    inputs = [_read_input(reader) for _ in range(input_count)]
    outputs = [reader.fields("<I")[0] for _ in range(output_count)]
    tensors = [_read_tensor(reader) for _ in range(tensor_count)]
    nodes = [_read_node(reader, tensors) for _ in range(node_count)]
    reader.finish()

    defined = [record.tensor for record in inputs] + [node.result for node in nodes]
    need(sorted(defined) == list(range(tensor_count)))
    need(len(set(outputs)) == output_count and max(outputs) < tensor_count)
    profiles = ("acc32", "acc64") if _carry_bounds(inputs, tensors, nodes) else ("acc64",)
    return Loaded(profiles, max_elements, inputs, outputs, tensors, nodes)


def _read_input(reader: Reader) -> _Input:
    record = _Input(*reader.fields("<III"))
    reader.zeros(20)
    return record


def _read_tensor(reader: Reader) -> _Tensor:
    channels, marker, check, reserved, lo, hi = reader.fields("<IBBHqq")
    need(channels >= 1 and marker == 0x80 and reserved == 0)
    need(check in (_UNCHECKED, _CLAMP, _REQUIRE))
    need(lo == hi == 0 if check == _UNCHECKED else lo <= hi)
    return _Tensor(channels, check, lo, hi)


def _read_node(reader: Reader, tensors: list[_Tensor]) -> _Node:
    op, constants, source, result, size = reader.fields("<B3sIII")
    need(op in _OPERATORS and constants == b"\x01\x01\x00" and max(source, result) < len(tensors))
    payload = Reader(reader.take(size))
    operator = _OPERATORS[op](payload, tensors[source].channels, tensors[result].channels)
    payload.finish()
    return _Node(operator, source, result)


def _carry_bounds(inputs: list[_Input], tensors: list[_Tensor], nodes: list[_Node]) -> bool:
    """Carry intervals and declared extents through the nodes, and say whether the graph fits acc32."""
    intervals = {record.tensor: tensors[record.tensor].checked_interval(_I64) for record in inputs}
    extents = {tensor: (max_height, max_width) for tensor, max_height, max_width in inputs}
    acc32_conditions = []
    for operator, source, result in nodes:
        need(source in intervals)
        height, width = extents[source]
        # Zero means undeclared, and stays so.
        extents[result] = (
            height and operator.rows.output_extent(height, "model_mismatch"),
            width and operator.columns.output_extent(width, "model_mismatch"),
        )
        unchecked, operator_fits = operator.bound(*intervals[source])
        intervals[result] = tensors[result].checked_interval(unchecked)
        acc32_conditions += [operator_fits, fits(32, unchecked), tensors[result].check != _REQUIRE]
    return all(acc32_conditions) and all(fits(32, interval) for interval in intervals.values())
