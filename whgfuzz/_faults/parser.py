"""From bytes to a well-formed graph."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from .integers import TIES_EVEN, span
from .model import (
    ABSENT,
    NO_BIAS,
    PER_CHANNEL,
    PER_TENSOR,
    POST_BIAS,
    REQUIRE,
    UNCHECKED,
    Axis,
    Conv,
    Elu,
    Graph,
    L2Norm,
    Lut,
    Machine,
    Node,
    Port,
    Requant,
    Rq,
    Sigmoid,
    Slot,
    insist,
)

_SIGNED_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.offset = 0

    @property
    def left(self) -> int:
        return len(self.data) - self.offset

    def take(self, size: int) -> bytes:
        insist(size <= self.left)
        self.offset += size
        return self.data[self.offset - size : self.offset]

    def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def integers(self, count: int, width: int) -> tuple[int, ...]:
        if count == 0:
            return ()
        data = self.take(count * width)
        return struct.unpack(f"<{count}{_SIGNED_CODES[width]}", data)


class Parser(Machine):
    def parse(self, blob: bytes) -> Graph:
        reader = Reader(blob)
        magic, tensors, nodes, inputs, outputs, reserved, max_elements = reader.fields("<8sIIHH4sQ")
        insist(magic == b"WHG1\1\1\0\0" and 1 <= max_elements <= 1 << 26)
        self.check_reserved(reserved)
        self.check_counts(reader, tensors, nodes, inputs, outputs)
        ports = [self.read_port(reader) for _ in range(inputs)]
        output_ids = [reader.fields("<I")[0] for _ in range(outputs)]
        self.check_ids([port.tensor for port in ports], tensors)
        self.check_outputs(output_ids, tensors)
        slots = [self.read_slot(reader) for _ in range(tensors)]
        graph = Graph(max_elements, ports, output_ids, slots, [self.read_node(reader, slots) for _ in range(nodes)])
        self.check_end_of_graph(reader)
        self.check_definitions(graph)
        self.check_order(graph)
        return graph

    def check_reserved(self, reserved: bytes) -> None:
        insist(not any(reserved))

    def check_counts(self, reader: Reader, tensors: int, nodes: int, inputs: int, outputs: int) -> None:
        insist(nodes and inputs and outputs)
        insist(32 * inputs + 4 * outputs + 24 * tensors + 16 * nodes <= reader.left)

    def check_ids(self, ids: Sequence[int], tensors: int) -> None:
        insist(max(ids) < tensors and len(set(ids)) == len(ids))

    def check_outputs(self, ids: Sequence[int], tensors: int) -> None:
        self.check_ids(ids, tensors)

    def check_end_of_graph(self, reader: Reader) -> None:
        insist(reader.left == 0)

    def check_end_of_payload(self, reader: Reader) -> None:
        insist(reader.left == 0)

    def check_definitions(self, graph: Graph) -> None:
        defined = [port.tensor for port in graph.inputs] + [node.result for node in graph.nodes]
        insist(sorted(defined) == list(range(len(graph.slots))))

    def check_order(self, graph: Graph) -> None:
        ready = {port.tensor for port in graph.inputs}
        for node in graph.nodes:
            insist(node.source in ready)
            ready.add(node.result)

    def read_port(self, reader: Reader) -> Port:
        tensor, max_h, max_w, reserved = reader.fields("<III20s")
        self.check_reserved(reserved)
        return Port(tensor, max_h, max_w)

    def read_slot(self, reader: Reader) -> Slot:
        channels, element_type, check, reserved, lo, hi = reader.fields("<IBB2sqq")
        insist(channels and element_type == 0x80)
        self.check_reserved(reserved)
        slot = Slot(channels, check, lo, hi)
        self.check_slot(slot)
        return slot

    def check_slot(self, slot: Slot) -> None:
        insist(slot.check <= REQUIRE and slot.lo <= slot.hi)
        insist(slot.check != UNCHECKED or slot.lo == slot.hi == 0)

    def read_node(self, reader: Reader, slots: Sequence[Slot]) -> Node:
        op, constants, source, result, size = reader.fields("<B3sIII")
        insist(1 <= op <= 6 and constants == b"\1\1\0")
        self.check_operands(source, result, len(slots))
        payload = self.read_payload(reader, size)
        channels = slots[source].channels
        readers = self.read_conv, self.read_rq, self.read_lut, self.read_sigmoid, self.read_elu, self.read_l2norm
        node: Node = readers[op - 1](payload, source, result, channels)
        self.check_end_of_payload(payload)
        self.check_result_channels(node, len(node.filters) if isinstance(node, Conv) else channels, slots[result])
        return node

    def check_operands(self, source: int, result: int, tensors: int) -> None:
        insist(source < tensors and result < tensors)

    def read_payload(self, reader: Reader, size: int) -> Reader:
        return Reader(reader.take(size))

    def check_result_channels(self, node: Node, channels: int, slot: Slot) -> None:
        insist(slot.channels == channels)

    def read_requant(self, reader: Reader, channels: int) -> Requant:
        mode, bias_kind, multiplier_kind, shift_kind, multiplier_bytes, bias_bytes, reserved = reader.fields("<6B2s")
        self.check_reserved(reserved)
        self.check_mode(mode)
        insist(bias_kind <= POST_BIAS and multiplier_kind <= PER_CHANNEL and shift_kind in (PER_TENSOR, PER_CHANNEL))
        self.check_width(multiplier_bytes, multiplier_kind != ABSENT)
        self.check_width(bias_bytes, bias_kind != NO_BIAS)
        counts = 0, 1, channels
        multipliers = reader.integers(counts[multiplier_kind], multiplier_bytes)
        shifts = self.read_shifts(reader, counts[shift_kind])
        biases = self.read_biases(reader, 0 if bias_kind == NO_BIAS else channels, bias_bytes)
        return Requant(mode, bias_kind, multipliers, shifts, biases)

    def check_mode(self, mode: int) -> None:
        insist(mode <= TIES_EVEN)

    def check_width(self, width: int, present: bool) -> None:
        insist(width in (4, 8) if present else width == 0)

    def read_shifts(self, reader: Reader, count: int) -> tuple[int, ...]:
        shifts = tuple(reader.take(count))
        insist(max(shifts) <= 127)
        return shifts

    def read_biases(self, reader: Reader, count: int, width: int) -> tuple[int, ...]:
        return reader.integers(count, width)

    def read_conv(self, reader: Reader, source: int, result: int, channels: int) -> Conv:
        out_channels, kernel_h, kernel_w, stride_h, stride_w, pad_h, pad_w, groups, width = reader.fields("<9I")
        insist(out_channels and width in _SIGNED_CODES)
        rows, columns = Axis(kernel_h, stride_h, pad_h), Axis(kernel_w, stride_w, pad_w)
        self.check_axis(rows)
        self.check_axis(columns)
        self.check_groups(groups, channels, out_channels)
        requant = self.read_requant(reader, out_channels)
        depth = channels // groups
        taps = depth * kernel_h * kernel_w
        weights = self.read_weights(reader, out_channels * taps, width)
        filters = tuple(weights[start : start + taps] for start in range(0, len(weights), taps))
        return Conv(source, result, requant, rows, columns, groups, depth, filters, width, span(weights))

    def check_axis(self, axis: Axis) -> None:
        insist(axis.kernel and axis.stride)

    def check_groups(self, groups: int, in_channels: int, out_channels: int) -> None:
        insist(groups and in_channels % groups == 0 and out_channels % groups == 0)

    def read_weights(self, reader: Reader, count: int, width: int) -> tuple[int, ...]:
        return reader.integers(count, width)

    def read_rq(self, reader: Reader, source: int, result: int, channels: int) -> Rq:
        return Rq(source, result, self.read_requant(reader, channels))

    def read_lut(self, reader: Reader, source: int, result: int, channels: int) -> Lut:
        step, mode, width, reserved = reader.fields("<BBB1s")
        insist(step <= 16 and width in (2, 4))
        self.check_mode(mode)
        self.check_reserved(reserved)
        return Lut(source, result, step, mode, width, reader.integers((65536 >> step) + 1, width))

    def read_sigmoid(self, reader: Reader, source: int, result: int, channels: int) -> Sigmoid:
        in_frac, out_frac, reserved = reader.fields("<BB2s")
        self.check_fraction(in_frac, 62)
        self.check_fraction(out_frac, 30)
        self.check_reserved(reserved)
        return Sigmoid(source, result, in_frac, out_frac)

    def read_elu(self, reader: Reader, source: int, result: int, channels: int) -> Elu:
        in_frac, reserved, alpha = reader.fields("<B3sI")
        self.check_fraction(in_frac, 62)
        self.check_reserved(reserved)
        return Elu(source, result, in_frac, alpha)

    def read_l2norm(self, reader: Reader, source: int, result: int, channels: int) -> L2Norm:
        out_frac, reserved, eps = reader.fields("<B7sQ")
        self.check_fraction(out_frac, 62)
        self.check_reserved(reserved)
        return L2Norm(source, result, out_frac, eps)

    def check_fraction(self, bits: int, most: int) -> None:
        insist(bits <= most)
