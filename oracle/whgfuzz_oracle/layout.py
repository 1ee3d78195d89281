"""Where the records lie in a graph's bytes, as far as that can be told without trusting them."""

from __future__ import annotations

import struct

from msgspec import Struct

from .spec import BUILT_IN, UNKNOWN_OPERATOR, Spec

MAGIC = b"WHG1"
HEADER = struct.Struct("<4sBBHIIHHIQ")
INPUT = struct.Struct("<III20s")
OUTPUT = struct.Struct("<I")
TENSOR = struct.Struct("<IBBHqq")
# A node with one source. Each further source adds a word after the first.
NODE = struct.Struct("<4B3I")
WORD = struct.Struct("<I")
SCALARS_OFFSET = 20

# The records of a graph with one input, one node and one output, less the node's payload.
FIXED_BYTES = HEADER.size + INPUT.size + OUTPUT.size + 2 * TENSOR.size + NODE.size


class Outline(Struct, frozen=True):
    """The offsets of the records that are whole, and each of those nodes' operator and where its payload lies."""

    inputs: range = range(0)
    outputs: range = range(0)
    tensors: range = range(0)
    nodes: tuple[int, ...] = ()
    operators: tuple[str, ...] = ()
    payloads: tuple[range, ...] = ()


def outline(data: bytes, spec: Spec = BUILT_IN) -> Outline:
    if len(data) < HEADER.size:
        return Outline()
    tensor_count, node_count, input_count, output_count = HEADER.unpack_from(data)[4:8]
    offset = HEADER.size
    lists = []
    for layout, count in (INPUT, input_count), (OUTPUT, output_count), (TENSOR, tensor_count):
        end = offset + layout.size * count
        lists.append(range(offset, min(end, len(data) - layout.size + 1), layout.size))
        offset = end
    nodes: list[int] = []
    names, payloads = [], []
    while len(nodes) < node_count and offset + NODE.size <= len(data):
        listed, sources = spec.by_code.get(data[offset]), data[offset + 1]
        start = offset + NODE.size + (WORD.size * (sources - 1) if listed and sources in listed.sources else 0)
        size = WORD.unpack_from(data, start - WORD.size)[0] if start <= len(data) else 0
        nodes.append(offset)
        names.append(listed.name if listed else UNKNOWN_OPERATOR)
        payloads.append(range(start, offset := start + size))
    return Outline(lists[0], lists[1], lists[2], tuple(nodes), tuple(names), tuple(payloads))
