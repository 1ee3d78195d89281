"""Graphs to bytes and back. Parsing covers load steps 1 to 4."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import Any

from .errors import Refusal
from .field_types import context_for
from .graph import MAX_ELEMENTS, Clamp, Graph, Input, Node, Require, TensorSpec, node_of
from .layout import HEADER, INPUT, MAGIC, NODE, OUTPUT, TENSOR, WORD
from .spec import BUILT_IN, Spec
from .wire import Payload


def encode(graph: Graph, spec: Spec = BUILT_IN) -> bytes:
    """The graph's bytes, whether or not it would load. Raises ValueError for a value that its field cannot hold."""
    try:
        counts = len(graph.tensors), len(graph.nodes), len(graph.inputs), len(graph.outputs)
        parts = [HEADER.pack(MAGIC, 1, 1, 0, *counts, graph.scalars, graph.max_elements)]
        parts += [INPUT.pack(entry.tensor, entry.max_h, entry.max_w, b"") for entry in graph.inputs]
        parts += map(OUTPUT.pack, graph.outputs)
        for tensor in graph.tensors:
            check = tensor.check
            code, lo, hi = (0, 0, 0) if check is None else (check.code, check.lo, check.hi)
            parts.append(TENSOR.pack(tensor.channels, 0x80, code, 0, lo, hi))
        for node in graph.nodes:
            payload = node.op.encode()
            words = *node.sources, node.result, len(payload)
            parts += struct.pack(f"<4B{len(words)}I", spec.code_of(node.op), len(node.sources), 1, 0, *words), payload
    except (struct.error, TypeError, AttributeError) as error:
        raise ValueError(f"the graph holds a value that its field cannot store: {error}") from error
    return b"".join(parts)


def parse(data: bytes, spec: Spec = BUILT_IN) -> Graph:
    """The graph in `data`. Raises Refusal when one of load steps 1 to 4 fails."""
    tensor_count, node_count, input_count, output_count, scalars, max_elements = _parse_header(data, spec)
    offset = HEADER.size

    def records(layout: struct.Struct, count: int, name: str) -> Iterator[tuple[Any, ...]]:
        nonlocal offset
        start, offset = offset, offset + layout.size * count
        if offset > len(data):
            raise Refusal(f"{name}s-short", f"the bytes end inside the {name} records")
        return layout.iter_unpack(data[start:offset])

    inputs: list[Input] = []
    for tensor, max_h, max_w, reserved in records(INPUT, input_count, "input"):
        if any(reserved):
            raise Refusal("input-reserved", f"input {len(inputs)}: a reserved byte is not 0")
        inputs.append(Input(tensor, max_h, max_w))
    _check_ids([entry.tensor for entry in inputs], tensor_count, "input")
    outputs = tuple([tensor for (tensor,) in records(OUTPUT, output_count, "output")])
    _check_ids(outputs, tensor_count, "output")
    tensors = tuple([_parse_tensor(n, *fields) for n, fields in enumerate(records(TENSOR, tensor_count, "tensor"))])
    nodes = []
    for index in range(node_count):
        node, offset = _parse_node(data, offset, index, tensors, scalars, spec)
        nodes.append(node)
    if offset != len(data):
        raise Refusal("trailing-bytes", f"{len(data) - offset} bytes follow the last node")
    return Graph(tuple(inputs), outputs, tensors, tuple(nodes), max_elements, scalars)


def _parse_header(data: bytes, spec: Spec) -> tuple[int, int, int, int, int, int]:
    if len(data) < HEADER.size:
        raise Refusal("header-short", f"the header needs {HEADER.size} bytes and the graph has {len(data)}")
    magic, major, minor, zero, tensors, nodes, inputs, outputs, scalars, max_elements = HEADER.unpack_from(data)
    if magic != MAGIC:
        raise Refusal("magic", "the graph does not start with WHG1")
    if (major, minor) != (1, 1):
        raise Refusal("version", f"header bytes 4 and 5 are {major} and {minor}, not 1 and 1")
    if spec.scalars and scalars > spec.scalars:
        raise Refusal("scalar-count", f"the graph asks for {scalars} scalars, and the most is {spec.scalars}", step=1)
    if zero or scalars > spec.scalars:
        raise Refusal("header-reserved", "a reserved byte of the header is not 0")
    for name, count in ("nodes", nodes), ("inputs", inputs), ("outputs", outputs):
        if not count:
            raise Refusal(f"no-{name}", f"the graph has no {name}")
    if not 1 <= max_elements <= MAX_ELEMENTS:
        condition = "max-elements-large" if max_elements else "max-elements-zero"
        raise Refusal(condition, f"max_elements is {max_elements}, outside 1 to 2^26")
    return tensors, nodes, inputs, outputs, scalars, max_elements


def _check_ids(ids: Sequence[int], tensor_count: int, name: str) -> None:
    if max(ids) >= tensor_count:
        raise Refusal(f"{name}-id", f"an {name} names tensor {max(ids)}, and there are {tensor_count} tensors")
    if len(set(ids)) != len(ids):
        raise Refusal(f"{name}-twice", f"two {name}s name the same tensor")


def _parse_tensor(index: int, channels: int, constant: int, check: int, zero: int, lo: int, hi: int) -> TensorSpec:
    if not channels:
        raise Refusal("no-channels", f"tensor {index} has no channels")
    if constant != 0x80 or zero:
        raise Refusal("tensor-constant", f"tensor {index}: a constant byte has another value")
    if check > 2:
        raise Refusal("check-kind", f"tensor {index}: {check} is not a known check")
    if not check:
        if lo or hi:
            raise Refusal("check-unused-range", f"tensor {index} has a range and no check")
        return TensorSpec(channels)
    if lo > hi:
        raise Refusal("check-order", f"tensor {index}: lo {lo} is above hi {hi}")
    return TensorSpec(channels, Clamp(lo, hi) if check == Clamp.code else Require(lo, hi))


def _parse_node(
    data: bytes, offset: int, index: int, tensors: Sequence[TensorSpec], scalars: int, spec: Spec
) -> tuple[Node, int]:
    if offset + NODE.size > len(data):
        raise Refusal("nodes-short", f"the bytes end inside the record of node {index}")
    code, count, results, zero = data[offset : offset + 4]
    listed = spec.by_code.get(code)
    if listed and listed.is_own and count not in listed.sources:
        raise Refusal("source-count", f"node {index}: {listed.name} cannot have {count} sources", step=4)
    if (results, zero) != (1, 0) or count not in (listed.sources if listed else (1,)):
        raise Refusal("node-constant", f"node {index}: a constant byte has another value")
    if listed is None:
        raise Refusal("unknown-op", f"node {index}: {code} is not a known op")
    start = offset + NODE.size + WORD.size * (count - 1)
    if start > len(data):
        raise Refusal("nodes-short", f"the bytes end inside the record of node {index}")
    *sources, result, size = struct.unpack_from(f"<{count + 2}I", data, offset + 4)
    for name, tensor in ("source", max(sources)), ("result", result):
        if tensor >= len(tensors):
            raise Refusal(f"{name}-id", f"node {index}: its {name} is tensor {tensor}, and there are {len(tensors)}")
    if start + size > len(data):
        raise Refusal("nodes-short", f"the bytes end inside the payload of node {index}")
    payload = Payload(data[start : start + size], index)
    context = context_for([tensors[source].channels for source in sources], tensors[result].channels, scalars)
    op = spec.kinds[listed.name].parse(payload, context)
    payload.finish()
    return node_of(op, sources, result), start + size
