"""Load steps 1 to 6: each condition that refuses a graph, and the values that just pass."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.codec import parse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import MAX_ELEMENTS, Graph
from whgfuzz_oracle.layout import HEADER, MAGIC, NODE, Outline, outline
from whgfuzz_oracle.model import load

from .evidence import Evidence
from .registry import GRAPH, SCALING, oblige, oblige_each

_OF_THE_CONTAINER = {
    "header-short": "the bytes end inside the header",
    "magic": "the magic is wrong",
    "version": "a version byte is not 1",
    "header-reserved": "a reserved byte of the header is set",
    "no-nodes": "there is no node",
    "no-inputs": "there is no input",
    "no-outputs": "there is no output",
    "max-elements-zero": "max_elements is 0",
    "max-elements-large": "max_elements is 2^26 + 1",
    "inputs-short": "the bytes end inside the input records",
    "input-reserved": "a reserved byte of an input is set",
    "input-id": "an input names the first tensor id out of range",
    "input-twice": "two inputs name one tensor",
    "outputs-short": "the bytes end inside the output records",
    "output-id": "an output names the first tensor id out of range",
    "output-twice": "two outputs name one tensor",
    "tensors-short": "the bytes end inside the tensor records",
    "no-channels": "a tensor has no channels",
    "tensor-constant": "a constant byte of a tensor is wrong",
    "check-kind": "a check's kind is 3",
    "check-order": "a check's lo is one above its hi",
    "check-unused-range": "a tensor has a range and no check",
    "nodes-short": "the bytes end inside a node",
    "node-constant": "a constant byte of a node is wrong",
    "unknown-op": "a node's op is just below or above the known ones",
    "source-id": "a node reads the first tensor id out of range",
    "result-id": "a node writes the first tensor id out of range",
    "trailing-bytes": "bytes follow the last node",
    "read-before-defined": "a node reads a tensor before it is defined",
    "defined-twice": "a tensor is defined twice",
    "never-defined": "a tensor is never defined",
}
_OF_A_NODE = {
    "payload-short": ("the payload is too short for its fields", OPERATOR_NAMES),
    "payload-long": ("the payload is longer than its fields", OPERATOR_NAMES),
    "payload-reserved": ("a reserved byte of the payload is set", OPERATOR_NAMES),
    "result-channels": ("the result's record has another channel count", OPERATOR_NAMES),
    "conv-zero": ("a channel count, kernel, stride or group count is 0", ("conv",)),
    "weight-bytes": ("the weights have an unknown width", ("conv",)),
    "groups-input": ("groups does not divide the source's channels", ("conv",)),
    "groups-output": ("groups does not divide the result's channels", ("conv",)),
    "rounding": ("the rounding mode is 3", (*SCALING, "lut16")),
    "bias-kind": ("the bias kind is unknown", SCALING),
    "multiplier-kind": ("the multiplier kind is unknown", SCALING),
    "shift-kind": ("the shift kind is unknown", SCALING),
    "multiplier-bytes": ("the multipliers' width is not one that their kind allows", SCALING),
    "bias-bytes": ("the biases' width is not one that their kind allows", SCALING),
    "shift": ("a shift is 128", SCALING),
    "step": ("step is above 16", ("lut16",)),
    "entry-bytes": ("the entries have an unknown width", ("lut16",)),
    "in-frac": ("in_frac is 63", ("sigmoid", "elu")),
    "out-frac": ("out_frac is one above its limit", ("sigmoid", "l2norm")),
}

for _condition, _sentence in _OF_THE_CONTAINER.items():
    oblige(GRAPH, "malformed", _condition, f"a graph is refused because {_sentence}")
for _condition, (_sentence, _operators) in _OF_A_NODE.items():
    for _operator in _operators:
        oblige(_operator, "malformed", _condition, f"a graph is refused because {_sentence}")
oblige_each(
    GRAPH,
    "well-formed",
    {
        "max-elements-1": "a graph with max_elements 1 loads",
        "max-elements-2^26": "a graph with max_elements 2^26 loads",
        "one-point-check": "a graph loads with a check whose lo equals its hi",
    },
)


class _Mend(Struct, frozen=True):
    """Puts `right` at `offset`. With `wrong`, only where those bytes stand: the first value past the field's limit."""

    offset: int
    right: bytes
    wrong: bytes | None = None


_CONV_HEAD = 36
# Where each payload's reserved bytes start, and how many there are.
_RESERVED = {
    "conv": (_CONV_HEAD + 6, 2),
    "rq": (6, 2),
    "lut16": (3, 1),
    "sigmoid": (2, 2),
    "elu": (1, 3),
    "l2norm": (1, 7),
}
# A one-byte field's offset in the payload, and its largest value.
_BYTE_FIELDS = {
    "rounding": {"conv": (_CONV_HEAD, 2), "rq": (0, 2), "lut16": (1, 2)},
    "in-frac": {"sigmoid": (0, 62), "elu": (0, 62)},
    "out-frac": {"sigmoid": (1, 30), "l2norm": (0, 62)},
}


def _container_mends(condition: str, data: bytes, records: Outline) -> list[_Mend] | None:
    """None when no one field can be put right, as when bytes are missing."""
    largest = struct.pack("<Q", MAX_ELEMENTS)
    match condition:
        case "magic":
            return [_Mend(0, MAGIC)]
        case "version":
            return [_Mend(4, b"\1\1")]
        case "header-reserved":
            return [_Mend(6, bytes(2)), _Mend(20, bytes(4))]
        case "max-elements-zero":
            return [_Mend(24, largest)]
        case "max-elements-large":
            return [_Mend(24, largest, struct.pack("<Q", MAX_ELEMENTS + 1))]
        case "input-reserved":
            return [_Mend(start + 12, bytes(20)) for start in records.inputs]
        case "tensor-constant":
            return [
                _Mend(start + at, right) for start in records.tensors for at, right in ((4, b"\x80"), (6, bytes(2)))
            ]
        case "check-kind":
            return [_Mend(start + 5, kind, b"\3") for start in records.tensors for kind in (b"\1", b"\2")]
        case "check-order":
            ranges = [(start + 8, *struct.unpack_from("<qq", data, start + 8)) for start in records.tensors]
            return [_Mend(at, struct.pack("<qq", hi, lo)) for at, lo, hi in ranges if lo == hi + 1]
        case "check-unused-range":
            return [_Mend(start + 8, bytes(16)) for start in records.tensors if not data[start + 5]]
        case "node-constant":
            return [_Mend(start + 1, b"\1\1\0") for start in records.nodes]
        case "unknown-op":
            starts = [start for start in records.nodes if data[start] in (0, len(OPERATOR_NAMES) + 1)]
            return [_Mend(start, bytes([code + 1])) for start in starts for code in range(len(OPERATOR_NAMES))]
        case "input-id" | "output-id" | "source-id" | "result-id":
            count = HEADER.unpack_from(data)[4]
            offsets = {
                "input-id": records.inputs,
                "output-id": records.outputs,
                "source-id": [start + 4 for start in records.nodes],
                "result-id": [start + 8 for start in records.nodes],
            }[condition]
            ids = range(min(count, len(records.tensors), 16))
            return [_Mend(at, struct.pack("<I", right), struct.pack("<I", count)) for at in offsets for right in ids]
    return None


def _payload_mends(condition: str, operator: str, data: bytes, node: int) -> list[_Mend] | None:
    """None for a field that sets the payload's length, which no one change can put right."""
    start = node + NODE.size
    if condition == "payload-reserved":
        offset, size = _RESERVED[operator]
        return [_Mend(start + offset, bytes(size))]
    if condition in _BYTE_FIELDS:
        offset, most = _BYTE_FIELDS[condition][operator]
        return [_Mend(start + offset, bytes(1), bytes([most + 1]))]
    if condition == "shift":
        block = start + _CONV_HEAD if operator == "conv" else start
        result = outline(data).tensors[NODE.unpack_from(data, node)[5]]
        counts = 0, 1, struct.unpack_from("<I", data, start if operator == "conv" else result)[0]
        first = block + 8 + counts[data[block + 2]] * data[block + 4]
        shifts = data[first : first + counts[data[block + 3]]]
        return [_Mend(first, shifts.replace(b"\x80", b"\x7f"))]
    return None


def _loads(data: bytes) -> bool:
    try:
        load(data)
    except Refusal:
        return False
    return True


def _mended(data: bytes, mends: list[_Mend]) -> Iterator[bytes]:
    for mend in mends:
        end = mend.offset + len(mend.right)
        if data[mend.offset : end] != mend.right and mend.wrong in (None, data[mend.offset : end]):
            yield data[: mend.offset] + mend.right + data[end:]


def _nodes_end(data: bytes, node: int) -> int:
    size: int = NODE.unpack_from(data, node)[-1]
    return node + NODE.size + size


def _first_bad_node(data: bytes, records: Outline, graph: Graph | None) -> int:
    if graph is not None:
        channels = [tensor.channels for tensor in graph.tensors]
        for index, node in enumerate(graph.nodes):
            groups, given = getattr(node.op, "groups", 1), node.op.result_channels(channels[node.source])
            if channels[node.source] % groups or given % groups or given != channels[node.result]:
                return index
    low, high = 0, len(records.nodes) - 1
    # Cut after a good node, the bytes fail only for ending early.
    while low < high:
        middle = (low + high) // 2
        try:
            parse(data[: _nodes_end(data, records.nodes[middle])])
        except Refusal as refusal:
            low, high = (middle + 1, high) if refusal.condition == "nodes-short" else (low, middle)
    return low


def _find_refusal(evidence: Evidence, condition: str) -> None:
    """A second flaw would refuse the graph anyway, so where the field can be put right, that must make it load."""
    data = evidence.solution.case.graph
    records = outline(data)
    if condition in _OF_A_NODE:
        index = _first_bad_node(data, records, evidence.solution.graph)
        operator = records.operators[index]
        mends = _payload_mends(condition, operator, data, records.nodes[index])
    else:
        operator, mends = GRAPH, _container_mends(condition, data, records)
    name = f"{operator}/malformed/{condition}"
    if condition == "trailing-bytes":
        evidence.claim(name, _loads, data[: _nodes_end(data, records.nodes[-1])])
    elif mends is None:
        evidence.meet(name)
    else:
        for candidate in _mended(data, mends):
            evidence.claim(name, _loads, candidate)


def find(evidence: Evidence) -> None:
    refusal, model = evidence.solution.load_refusal, evidence.solution.model
    if refusal is not None and (refusal.condition in _OF_THE_CONTAINER or refusal.condition in _OF_A_NODE):
        _find_refusal(evidence, refusal.condition)
    if model is not None:
        if model.graph.max_elements in (1, MAX_ELEMENTS):
            evidence.meet(f"graph/well-formed/max-elements-{1 if model.graph.max_elements == 1 else '2^26'}")
        if any(tensor.check and tensor.check.lo == tensor.check.hi for tensor in model.graph.tensors):
            evidence.meet("graph/well-formed/one-point-check")
