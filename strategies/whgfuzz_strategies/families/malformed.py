"""Graphs that fail one condition of load steps 1 to 6, and would otherwise load."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import MAX_ELEMENTS, Clamp, Graph, Input, Node, Require, TensorSpec
from whgfuzz_oracle.integers import I64, U32_MAX, U64_MAX
from whgfuzz_oracle.layout import FIXED_BYTES, outline
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Rq, Sigmoid
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8
from ..rewriting import with_check
from .family import Family
from .parts import ALL, ELEMENTWISE, SCALING, one_node

MALFORMED = Family(
    "malformed", "Catches a parser that skips a test of steps 1 to 6, or whose sizes wrap.", load_file=True
)
TRUNCATED = Family(
    "truncated", "Catches a parser that reads past the end of the graph or of a payload.", load_file=True
)

_BLOCK = Requant(multiplier=3, shift=1, post=(5,))


def tiny(name: str, channels: int = 1) -> Operator:
    if name in SCALING:
        return identity(name, channels, replace(_BLOCK, post=(5,) * channels))
    return {
        "lut16": Lut16(table=(-7, 9), step=16),
        "sigmoid": Sigmoid(in_frac=4, out_frac=8),
        "elu": Elu(in_frac=4, alpha=16),
        "l2norm": L2Norm(out_frac=8, eps=1),
    }[name]


def _base(name: str, channels: int = 1) -> Graph:
    return one_node(tiny(name, channels), channels, I8)


def _put(data: bytes, offset: int, size: int, value: int) -> Case:
    return Case(data[:offset] + value.to_bytes(size, "little") + data[offset + size :])


def with_payload(name: str, payload: bytes, channels: int = 1) -> Case:
    return Case(encode(_base(name, channels))[: FIXED_BYTES - 4] + struct.pack("<I", len(payload)) + payload)


def _two_of_everything(name: str) -> Graph:
    op, spec = tiny(name), TensorSpec(1, Require(*I8))
    tensors = (spec, spec, TensorSpec(1), TensorSpec(1))
    return Graph((Input(0), Input(1)), (2, 3), tensors, (Node(op, 0, 2), Node(op, 1, 3)))


def _constant_bytes(c: Choices, data: bytes, offsets: Sequence[int]) -> Iterator[Case]:
    for offset in offsets:
        yield _put(data, offset, 1, data[offset] ^ 1 << c.integer(0, 7))


@MALFORMED.over(["conv"])
def header(c: Choices, name: str) -> Iterator[Case]:
    data = encode(_base(name))
    yield from _constant_bytes(c, data, [*range(8), *range(20, 24)])
    for offset, value in (0, ord("w")), (3, ord("2")), (4, 0), (4, 2), (5, 0), (5, 2):
        yield _put(data, offset, 1, value)
    for value in 0, MAX_ELEMENTS + 1, 1 << 31, (1 << 32) + 1, (1 << 32) + MAX_ELEMENTS, (1 << 63) + 1, U64_MAX:
        yield _put(data, 24, 8, value)
    # Counts that look right once they, or the size of their records, are cut short.
    for offset, size, values in (
        (8, 4, (0, 258, 65538, (1 << 29) + 2, U32_MAX)), (12, 4, (257, 65537, (1 << 28) + 1, U32_MAX)),
        (16, 2, (257, 2049, 65535)), (18, 2, (257, 16385, 65535)),
    ):  # fmt: skip
        yield from (_put(data, offset, size, value) for value in values)


@MALFORMED.over(["conv"])
def empty_lists(c: Choices, name: str) -> Iterator[Case]:
    graph = _base(name)
    yield Case(encode(replace(graph, nodes=(), tensors=graph.tensors[:1], outputs=(0,))))
    yield Case(encode(replace(graph, outputs=())))
    yield Case(encode(replace(graph, inputs=())))


@MALFORMED.over(["conv"], (0, 1))
def in_a_node_that_no_output_needs(c: Choices, name: str, spare: int) -> Case:
    data = encode(replace(_two_of_everything(name), outputs=(3 - spare,)))
    # The rounding mode, after the node's record and conv's nine fields.
    return _put(data, outline(data).nodes[spare] + 16 + 36, 1, 3)


@MALFORMED.over(["conv"], (False, True))
def records(c: Choices, name: str, last: bool) -> Iterator[Case]:
    """Every constant byte of the only record of each kind, and some of the last of several."""
    data = encode(_two_of_everything(name) if last else _base(name))
    at = outline(data)
    yield from _constant_bytes(c, data, [at.inputs[-1] + offset for offset in range(12, 32, 19 if last else 1)])
    for tensor in at.tensors[0], at.tensors[-1]:
        yield from _constant_bytes(c, data, [tensor + 4, tensor + 6, tensor + 7])
        yield from (_put(data, tensor + 4, 1, value) for value in (0, 0x81)[last:])
    for value in (3, 4, 0x81, 0x82, 255)[: 1 if last else None]:
        yield _put(data, at.tensors[-3 if last else 0] + 5, 1, value)
        yield _put(data, at.tensors[-1] + 5, 1, value)
    for offset, values in (0, (0, 7, 0x81, 255)), (1, (0, 2)), (2, (0, 2)), (3, (1, 0x80)):
        yield from (_put(data, at.nodes[-1] + offset, 1, value) for value in values)
    # Without a check, lo and hi must be 0 in every byte.
    for lo, hi in (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (-9, 9), (0, 1 << 32), (I64[0], 0):
        yield Case(data[: at.tensors[-1] + 8] + struct.pack("<qq", lo, hi) + data[at.tensors[-1] + 24 :])


@MALFORMED.over(["conv"], (0, 1), (Clamp, Require))
def crossed_ranges(c: Choices, name: str, tensor: int, kind: type[Clamp]) -> Iterator[Case]:
    graph = one_node(Conv(weights=(1,)), 1, I8)
    for lo, hi in (1, 0), (0, -1), (1 << 32, 5), (I64[1], I64[0]):
        yield Case(encode(with_check(graph, tensor, kind(lo, hi))))


@MALFORMED.over(["conv"], (2, 256, 65536, 1 << 31, U32_MAX - 1))
def ids_out_of_range(c: Choices, name: str, offset: int) -> Iterator[Case]:
    """Just past the last tensor, and ids whose low bits are valid."""
    graph = _base(name)
    node, result = graph.nodes[0], offset + (offset > 2)
    changed = [
        replace(graph, inputs=(Input(offset),)),
        replace(graph, outputs=(result,)),
        replace(graph, nodes=(replace(node, source=offset),)),
        replace(graph, nodes=(replace(node, result=result),)),
    ]
    if offset == len(graph.tensors):
        # As extra records, these leave no tensor undefined, which a parser might notice in place of the id.
        changed += [replace(graph, inputs=(Input(0), Input(offset))), replace(graph, outputs=(1, offset))]
        changed.append(replace(graph, nodes=(node, replace(node, result=result))))
    return (Case(encode(wrong)) for wrong in changed)


@MALFORMED.over(("conv", "rq", "sigmoid"))
def wiring(c: Choices, name: str) -> Iterator[Case]:
    one, two = _base(name), _two_of_everything(name)
    op, spare = one.nodes[0].op, TensorSpec(1, Clamp(*I8))
    three = replace(one, tensors=(*one.tensors, spare))
    for changed in (
        replace(one, inputs=one.inputs * 2),
        replace(one, outputs=(1, 1)),
        replace(two, inputs=(*two.inputs, Input(0, 3, 3))),
        replace(two, outputs=(2, 3, 2)),
        replace(three, inputs=(Input(0), Input(2)), tensors=(*one.tensors, replace(spare, channels=0))),
        three,
        replace(three, outputs=(1, 2)),
        replace(three, nodes=(Node(op, 2, 1),)),
        replace(three, nodes=(Node(op, 2, 1), Node(op, 0, 2))),
        replace(three, nodes=(Node(op, 0, 1), Node(op, 2, 2))),
        replace(one, nodes=(Node(op, 1, 1),)),
        replace(one, nodes=one.nodes * 2),
        replace(one, nodes=(*one.nodes, Node(op, 1, 0))),
        replace(one, nodes=(Node(op, 0, 0),), tensors=one.tensors[:1], outputs=(0,)),
        replace(one, inputs=(Input(0), Input(1)), tensors=(one.tensors[0], spare)),
        # As many definitions as tensors, with one defined twice and one never.
        replace(three, nodes=one.nodes * 2),
    ):
        yield Case(encode(changed))


@MALFORMED.over(ALL)
def channel_counts(c: Choices, name: str) -> Iterator[Case]:
    op = Conv(weights=(1, 2, 3, 4), out_channels=2) if name == "conv" else Rq() if name == "rq" else tiny(name)
    graph = one_node(op, 2, I8)
    for channels in 1, 3, 258, 65538:
        yield Case(encode(replace(graph, tensors=(graph.tensors[0], TensorSpec(channels)))))
    empty = replace(op, weights=()) if name == "conv" else op
    yield Case(encode(one_node(empty, 0, I8)))
    if name == "rq":
        for source in 1, 3:
            per_channel = _base(name, 2)
            yield Case(encode(replace(per_channel, tensors=(TensorSpec(source, Require(*I8)), TensorSpec(2)))))


@MALFORMED.over(["conv"])
def conv_fields(c: Choices, name: str) -> Iterator[Case]:
    """Each payload has the length that its wrong field implies, exactly or after a wrap."""
    one = Conv(weights=(1,))
    changed = [(replace(one, weights=(), out_channels=0), 1), (replace(one, groups=0), 1)]
    changed += [(replace(one, weights=(), groups=groups), 1) for groups in (0, U32_MAX)]
    for pair in (0, 1), (1, 0):
        changed += [(replace(one, weights=(), kernel=pair), 1), (replace(one, stride=pair), 1)]
    for channels, out_channels, groups in (3, 2, 2), (2, 3, 2), (1, 2, 2), (2, 1, 2), (5, 6, 3), (4, 6, 4):
        weights = (1,) * (out_channels * (channels // groups))
        changed.append((replace(one, weights=weights, out_channels=out_channels, groups=groups), channels))
    # 641 * 6700417 is 2^32 + 1.
    changed += [
        (replace(one, kernel=kernel), 1) for kernel in ((641, 6700417), (U32_MAX, U32_MAX), (1, 257), (65537, 1))
    ]
    changed += [
        (replace(one, weights=(), kernel=(65536, 65536)), 1),
        (replace(one, weights=(), kernel=(1 << 31, 1 << 31)), 4),
        (replace(one, weights=(), kernel=(1 << 31, 1 << 30), weight_bytes=8), 1),
        (replace(one, kernel=(1, (1 << 29) + 1), weight_bytes=8), 1),
        (replace(one, out_channels=U32_MAX), 1),
        (one, U32_MAX),
    ]
    yield from (Case(encode(one_node(conv, channels, I8))) for conv, channels in changed)
    payload = one.encode()
    for width in 0, 3, 5, 16, 257, (1 << 31) + 1:
        weight = b"\1".ljust(width % 256, b"\0") if width else b""
        yield with_payload(name, payload[:32] + struct.pack("<I", width) + payload[36:-1] + weight)


@MALFORMED.over(SCALING)
def requantisation_fields(c: Choices, name: str) -> Iterator[Case]:
    def block(*head: int, body: bytes = b"\1", reserved: int = 0, channels: int = 1) -> Case:
        """`head` is the mode, the bias, multiplier and shift kinds, and the multiplier and bias widths."""
        fields = struct.pack("<6BH", *head, reserved) + body
        conv = identity("conv", channels).encode()
        return with_payload(name, conv[:36] + fields + conv[-channels:] if name == "conv" else fields, channels)

    def number(width: int) -> bytes:
        return b"\2".ljust(width, b"\0")[:width]

    for bad in 3, 4, 0x81, 255:
        yield block(bad, 0, 0, 1, 0, 0)
        yield block(0, bad, 0, 1, 0, 4, body=b"\1" + number(4))
        yield block(0, 0, bad, 1, 4, 0, body=number(4) + b"\1")
        yield block(0, 0, 0, bad, 0, 0)
    yield from (block(0, 3, 0, 1, 0, 0), block(0, 0, 3, 1, 0, 0), block(0, 0, 0, 0, 0, 0))
    yield block(0, 0, 0, 0, 0, 0, body=b"")
    for width in 0, 1, 2, 3, 5, 16:
        yield block(0, 0, c.pick((1, 2)), 1, width, 0, body=number(width) + b"\1")
        yield block(0, c.pick((1, 2)), 0, 1, 0, width, body=b"\1" + number(width))
    for width in 4, 8:
        yield from (block(0, 0, 0, 1, width, 0), block(0, 0, 0, 1, 0, width))
    yield from (block(0, 0, 0, 1, 4, 0, body=number(4) + b"\1"), block(0, 0, 0, 1, 0, 4, body=b"\1" + number(4)))
    yield from (block(0, 0, 0, 1, 0, 0, reserved=value) for value in (1, 256))
    yield from (block(0, 0, 0, 1, 0, 0, body=bytes([shift])) for shift in (128, 129, 255))
    for shifts in (128, 1, 1), (1, 200, 1), (1, 1, 128):
        yield block(0, 0, 0, 2, 0, 0, body=bytes(shifts), channels=3)
    if name == "rq":
        yield Case(encode(one_node(Rq(Requant(post=(5,))), (1 << 30) + 1, I8)))


# Each operator's payload bytes, with values that they may not hold.
_BAD_BYTES: dict[str, dict[int, tuple[int, ...]]] = {
    "lut16": {0: (48, 80, 144), 1: (3, 0x81, 255), 3: (1, 0x80)},
    "sigmoid": {0: (63, 64, 0x84, 255), 1: (31, 32, 62, 0x88, 255), 2: (1,), 3: (0x80,)},
    "elu": {0: (63, 64, 0x84, 255), 1: (1,), 2: (1,), 3: (0x80,)},
    "l2norm": {0: (63, 64, 0x88, 255), **dict.fromkeys(range(1, 8), (1,))},
}


@MALFORMED.over(ELEMENTWISE[1:])
def activation_fields(c: Choices, name: str) -> Iterator[Case]:
    data = encode(_base(name))
    for offset, values in _BAD_BYTES[name].items():
        yield from (_put(data, FIXED_BYTES + offset, 1, value) for value in values)
    if name == "l2norm":
        # -2^63 fits i64, so only the field's own limit refuses this one.
        yield Case(encode(one_node(L2Norm(out_frac=63), 1, (-9, 0))))
    if name == "lut16":
        for step, width, entries in (
            (17, 2, 1), (17, 2, 2), (255, 2, 1), (16, 0, 2), (16, 1, 2), (16, 3, 2), (16, 8, 2), (16, 2, 1), (16, 2, 3),
            (15, 4, 2), (0, 2, 1),
        ):  # fmt: skip
            yield with_payload(name, bytes([step, 0, width, 0]) + bytes(width * entries))


@MALFORMED.over(ALL)
def payload_lengths(c: Choices, name: str) -> Iterator[Case]:
    data = encode(_base(name))
    payload = data[FIXED_BYTES:]
    for extra in 1, 8:
        yield with_payload(name, payload + bytes(extra))
    yield from (Case(data + tail) for tail in (b"\0", data[FIXED_BYTES - 16 :]))
    # The last three wrap a 32-bit offset, or keep the right low bits.
    for length in 0, len(payload) - 1, len(payload) + 1, U32_MAX, (1 << 32) - FIXED_BYTES, len(payload) + 65536:
        yield _put(data, FIXED_BYTES - 4, 4, length)
    several = encode(_two_of_everything(name))
    first, second = outline(several).nodes
    yield _put(several[:second] + b"\0" + several[second:], first + 12, 4, len(payload) + 1)


@TRUNCATED.over(ALL)
def at_each_byte(c: Choices, name: str) -> Iterator[Case]:
    data = encode(_base(name))
    return (Case(data[:length]) for length in range(0 if name == "conv" else FIXED_BYTES, len(data)))


@TRUNCATED.over(ALL)
def inside_the_payload(c: Choices, name: str) -> Iterator[Case]:
    """The node's length agrees with the bytes that are left, so only the payload's own fields tell."""
    payload = tiny(name).encode()
    lengths = range(len(payload)) if name != "conv" else (0, 3, 4, 32, 35, *range(36, len(payload)))
    return (with_payload(name, payload[:length]) for length in lengths)
