"""Where the records lie in a graph's bytes, as far as that can be told without trusting them."""

from __future__ import annotations

import struct

from msgspec import Struct

from .values import OPERATOR_NAMES

MAGIC = b"WHG1"
HEADER = struct.Struct("<4sBBHIIHHIQ")
INPUT = struct.Struct("<III20s")
OUTPUT = struct.Struct("<I")
TENSOR = struct.Struct("<IBBHqq")
NODE = struct.Struct("<4B3I")

# The records of a graph with one input, one node and one output, less the node's payload.
FIXED_BYTES = HEADER.size + INPUT.size + OUTPUT.size + 2 * TENSOR.size + NODE.size
UNKNOWN_OPERATOR = "unknown"


class Outline(Struct, frozen=True):
    """The offsets of the records that are whole, and the operator of each of those nodes."""

    inputs: range = range(0)
    outputs: range = range(0)
    tensors: range = range(0)
    nodes: tuple[int, ...] = ()
    operators: tuple[str, ...] = ()


def outline(data: bytes) -> Outline:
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
    while len(nodes) < node_count and offset + NODE.size <= len(data):
        nodes.append(offset)
        offset += NODE.size + NODE.unpack_from(data, offset)[-1]
    codes = [data[start] for start in nodes]
    names = [OPERATOR_NAMES[code - 1] if 1 <= code <= len(OPERATOR_NAMES) else UNKNOWN_OPERATOR for code in codes]
    return Outline(lists[0], lists[1], lists[2], tuple(nodes), tuple(names))
