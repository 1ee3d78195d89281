"""Malformed graphs again: each flaw in other surroundings, and each wrong size that a lenient test lets through."""

from collections.abc import Iterable, Iterator
from itertools import product

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Clamp, Graph, Input, Node, Require, TensorSpec
from whgfuzz_oracle.layout import FIXED_BYTES, HEADER, INPUT, NODE, OUTPUT, TENSOR, WORD, outline
from whgfuzz_oracle.model import load
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8
from .family import Family, Plan
from .malformed import MALFORMED, TRUNCATED, inside_the_payload, tiny, with_payload
from .parts import ALL, SCALING, one_node

FLAWS = Family(
    "flaw",
    "Catches a parser that makes a test loosely, or only in some places.",
    load_file=True,
    default=False,
    is_searched=True,
)

# The header's counts of tensors, nodes, inputs and outputs.
_COUNTS = slice(4, 8)


def _is_malformed(data: bytes) -> bool:
    try:
        load(data)
    except Refusal as refusal:
        return refusal.step is not None and refusal.step <= 6
    return False


def _malformed(graphs: Iterable[bytes]) -> Iterator[Case]:
    return (Case(data) for data in graphs if _is_malformed(data))


def _beside_a_sound_node(data: bytes, name: str, place: str) -> bytes:
    """`data` has one node. The other has its own input, and the operator's payload as it should be."""
    at, sound = outline(data), encode(one_node(tiny(name), 1, I8))
    code, payload = sound[at.nodes[0]], sound[FIXED_BYTES:]
    inputs = [data[at.inputs[0] : at.outputs[0]], INPUT.pack(2, 0, 0, b"")]
    outputs = [OUTPUT.pack(3)] if place == "unread" else [OUTPUT.pack(3), data[at.outputs[0] : at.tensors[0]]]
    tensors = [graph[at.tensors[0] : at.nodes[0]] for graph in (data, sound)]
    nodes = [data[at.nodes[0] :], NODE.pack(code, 1, 1, 0, 2, 3, len(payload)) + payload]
    if place == "last":
        inputs.reverse()
        nodes.reverse()
    header = list(HEADER.unpack_from(data))
    header[_COUNTS] = 4, len(nodes), len(inputs), len(outputs)
    return b"".join((HEADER.pack(*header), *inputs, *outputs, *tensors, *nodes))


def in_a_larger_graph(c: Choices, name: str, plan: Plan) -> Iterator[Case]:
    """A test may be made of the first or the last node alone, or only when a result is used."""
    graphs = [case.graph for case in plan.build(c) if len(case.graph) >= FIXED_BYTES]
    single = [data for data in graphs if HEADER.unpack_from(data)[_COUNTS] == (2, 1, 1, 1) and outline(data).nodes]
    return _malformed(
        _beside_a_sound_node(data, name, place) for data in single for place in ("first", "last", "unread")
    )


def _fills(size: int) -> Iterator[bytes]:
    """One byte set, all bytes alike, and two that cancel in a sum or in an exclusive or."""
    for at, value in product(range(size), (1, 0x80)):
        yield bytes([value]).rjust(at + 1, b"\0").ljust(size, b"\0")
    yield from (bytes([value]) * size for value in (1, 0x20, 0xFF))
    for gap, second in product((1, 2, 4, 8), (1, 0xFF)):
        if gap < size:
            yield bytes([1, *[0] * (gap - 1), second]).ljust(size, b"\0")


# Where each operator's payload has bytes that must be 0, and how many.
_RESERVED = {"conv": (42, 2), "rq": (6, 2), "lut16": (3, 1), "sigmoid": (2, 2), "elu": (1, 3), "l2norm": (1, 7)}


@FLAWS.over(ALL, [(0, 0)], [Require(*I8)])
@FLAWS.over(["rq"], ((4, 0), (0, 4), (4, 4)), [Clamp(*I8)])
def reserved_bytes(c: Choices, name: str, declared: tuple[int, int], check: Clamp | Require) -> Iterator[Case]:
    data = encode(one_node(tiny(name), 1, check, declared=declared))
    at, (offset, size) = outline(data), _RESERVED[name]
    runs = [(FIXED_BYTES + offset, size), (at.nodes[0] + 3, 1)]
    if name == "rq":
        runs += [(6, 2), (20, 4), (at.inputs[0] + 12, 20), (at.tensors[1] + 8, TENSOR.size - 8)]
        runs += [(tensor + 6, 2) for tensor in at.tensors]
    return _malformed(data[:start] + fill + data[start + size :] for start, size in runs for fill in _fills(size))


@FLAWS.over(("conv", "rq", "lut16"))
def widths(c: Choices, name: str) -> Iterator[Case]:
    """Each payload is as long as its width implies."""

    def payloads(width: int) -> Iterator[bytes]:
        one = b"\1".ljust(width, b"\0")[:width]
        if name == "conv":
            sound = Conv(weights=(1,)).encode()
            yield sound[:32] + WORD.pack(width) + sound[36:-1] + one
        elif name == "lut16":
            yield bytes([16, 0, width, 0]) + one * 2
        else:
            yield from (bytes([0, 0, kind, 1, width, 0, 0, 0]) + one + b"\1" for kind in (1, 2))
            yield from (bytes([0, kind, 0, 1, 0, width, 0, 0]) + b"\1" + one for kind in (1, 2))

    return _malformed(
        with_payload(name, payload).graph for width in (*range(13), 16, 32) for payload in payloads(width)
    )


@FLAWS.over(ALL, [1])
@FLAWS.over(SCALING, (2, 3, 4))
def spare_bytes(c: Choices, name: str, channels: int) -> Iterator[Case]:
    """As a writer that aligns its records would leave them: in a payload, or after the graph."""
    op = identity(name, channels, Requant(shift=(1,) * channels)) if name in SCALING else tiny(name)
    data = encode(one_node(op, channels, I8))
    for spare in (*[bytes(count) for count in (*range(1, 9), 16)], b"\n", b"\xff" * 4):
        yield with_payload(name, data[FIXED_BYTES:] + spare, channels)
        yield Case(data + spare)


@FLAWS.over(SCALING, (2, 4, 5, 8, 9, 17))
def one_bad_shift(c: Choices, name: str, channels: int) -> Iterator[Case]:
    """In each place, for a test that takes several at a time."""
    shifts = tuple(range(101, 101 + channels))
    data = encode(one_node(identity(name, channels, Requant(shift=shifts)), channels, I8))
    start = data.index(bytes(shifts))
    for at in range(start, start + channels):
        yield Case(data[:at] + bytes([c.pick((128, 129, 255))]) + data[at + 1 :])


@FLAWS.over(("conv", "rq", "elu"), ((0,), (1,), (0, 1), (0, 0)))
def wirings(c: Choices, name: str, inputs: tuple[int, ...]) -> Iterator[Case]:
    """Every way to wire three tensors with as many definitions."""
    tensors, ids = (TensorSpec(1, Clamp(*I8)),) * 3, range(3)
    nodes = [Node(tiny(name), source, result) for source, result in product(ids, ids)]
    graphs = [
        Graph(tuple(map(Input, inputs)), (c.pick((some[-1].result, c.pick(ids))),), tensors, some)
        for some in product(nodes, repeat=3 - len(inputs))
    ]
    if inputs == (0,):
        sound = replace(graphs[0], nodes=(Node(tiny(name), 0, 1), Node(tiny(name), 1, 2)))
        graphs += [replace(sound, outputs=outputs) for count in (2, 3) for outputs in product(ids, repeat=count)]
    return _malformed(map(encode, graphs))


_OF_ONE_NODE = [
    *MALFORMED.plans,
    *[plan for plan in TRUNCATED.plans if plan.builder is inside_the_payload],
    *[plan for plan in FLAWS.plans if plan.builder is not wirings],
]
for _plan in _OF_ONE_NODE:
    FLAWS.over(_plan.operators, [_plan])(in_a_larger_graph)
