"""The sizes and shapes at which optimised code takes another path."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import GraphBuilder, Require
from whgfuzz_oracle.integers import I32, Shape, Span, clip, magnitude, signed
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8, I16, U8, U16, fill, nonzero
from .family import Family
from .geometry import along
from .limits import activation
from .parts import ALL, ELEMENTWISE, ROUNDINGS, case_of, one_node, planes

SIZES = Family(
    "size", "Catches a vector loop or tile that drops its leftover, and an index or count that is too narrow."
)
KERNELS = Family(
    "kernel", "Catches a special-case kernel (1 x 1, 3 x 3, depthwise, strided) that is wrong or misapplied."
)
ACCUMULATE = Family(
    "accumulate", "Catches products that saturate in pairs, and sums in too narrow or a floating register."
)

_NEAR_POWERS = tuple([(1 << bits) + step for bits in range(3, 9) for step in (-1, 0, 1)])
_ODD_SIZES = (9, 17, 33, 65, 129, 257)


def distinct_channels(c: Choices, channels: int, *, everything: bool = False) -> Requant:
    """A different parameter in every channel, and every bit of the accumulator still shows."""
    parameters = {
        "multiplier": tuple(c.integers(channels, 4, 99)),
        "shift": tuple(c.integers(channels, 0, 2)),
        c.pick(("pre", "post")): tuple(c.integers(channels, -999, 999)),
    }
    if not everything:
        name = c.pick(list(parameters))
        parameters = {name: parameters[name]}
    return replace(Requant(rounding=c.pick(ROUNDINGS)), **parameters)


def filled(c: Choices, conv: Conv, shape: Shape, span: Span, weight_span: Span = I8) -> Case:
    """Gives the conv weights and an input in which no term is 0."""
    count = conv.out_channels * shape[0] // conv.groups * conv.kernel[0] * conv.kernel[1]
    conv = replace(conv, weights=tuple(nonzero(c, count, weight_span)))
    return case_of(one_node(conv, shape[0], span), one_input(shape, nonzero(c, shape[0] * shape[1] * shape[2], span)))


@SIZES.over(["conv"], ("in_channels", "out_channels", "width", "height", "kernel_w"), _NEAR_POWERS)
@SIZES.over(["conv"], ("groups", "kernel_h", "pointwise", "strided"), (*_ODD_SIZES, 8, 16, 15, 31))
def conv_axis(c: Choices, name: str, axis: str, size: int) -> Case:
    few = 2 if size < 40 else 1
    conv, shape = Conv(weights=()), (few, 1, few)
    if axis == "in_channels":
        conv, shape = replace(conv, out_channels=2), (size, 1, few)
    elif axis in ("out_channels", "groups"):
        groups = size if axis == "groups" else 1
        conv = replace(conv, out_channels=size, groups=groups, requant=distinct_channels(c, size, everything=size < 40))
        shape = (size if axis == "groups" else 2, 1, few)
    elif axis == "pointwise":
        shape = (2, 1, size)
    else:
        long = int(axis in ("width", "kernel_w", "strided"))
        if axis.startswith("kernel"):
            conv, extent = replace(conv, kernel=along(long, size, 1), out_channels=few), size + 1
        elif axis == "strided":
            conv, extent = replace(conv, kernel=(1, 3), stride=(1, 2), pad=(0, 1)), 2 * size - c.integer(0, 1)
        else:
            conv, extent = replace(conv, kernel=along(long, 3, few), pad=along(long, 1, 0)), size
        shape = (1, *along(long, extent, few))
    return filled(c, conv, shape, c.pick((I8, I8, U8)))


@SIZES.over(ELEMENTWISE, (0, 2), (*_ODD_SIZES, 7, 8, 15, 16, 31, 32, 63, 64))
@SIZES.over(ELEMENTWISE, [1], (17, 65, 257))
@SIZES.over(("rq", "l2norm"), [0], (127, 128, 255, 256))
@SIZES.over(("sigmoid", "elu", "lut16"), [2], (128, 256))
def elementwise_axis(c: Choices, name: str, axis: int, size: int) -> Case:
    shape = [2 if size < 20 or (name == "l2norm" and index == 0) else 1 for index in range(3)]
    shape[axis] = size
    span = I16 if name == "lut16" and size < 100 else I8
    op = identity(name, shape[0], distinct_channels(c, shape[0], everything=size < 70)) if name == "rq" else None
    op = op or activation(c, name, span)
    if name in ("sigmoid", "l2norm"):
        op = replace(op, out_frac=14)
    elif name == "elu":
        op = replace(op, alpha=c.integer(500, 999))
    return case_of(one_node(op, shape[0], span), one_input(shape, nonzero(c, shape[0] * shape[1] * shape[2], span)))


@SIZES.over(["conv"], ((1, 1, 1031), (1, 33, 35), (5, 9, 23), (1, 65, 65)))
def many_positions(c: Choices, name: str, shape: Shape) -> Case:
    return filled(c, Conv(weights=(), kernel=(min(shape[1], 2), 2)), shape, (0, 9), (1, 3))


@SIZES.over(ALL, (20, 128))
def large_inner_tensor(c: Choices, name: str, pad: int) -> Case:
    """Padding makes a large tensor out of a few bytes, and a stride samples it, first and last element included."""
    builder = GraphBuilder()
    grow = Conv(weights=(3, -5), out_channels=2, pad=(pad, pad // 2), requant=Requant(post=(17, -23)))
    wide = builder.node(grow, builder.input(1, check=Require(*I8)))
    op = identity(name, 2, Requant(multiplier=3)) if name in ("conv", "rq") else activation(c, name, signed(11))
    sample = replace(identity("conv", 2), stride=(pad, pad // 2))
    builder.node(sample, builder.node(op, wide))
    return case_of(builder.finish(), planes([c.integer(20, 127)]))


@KERNELS.over(["conv"], (1, 2, 3, 5), (1, 2), (False, True), ("dense", "grouped", "depthwise", "multiplied"))
def common_shape(c: Choices, name: str, kernel: int, stride: int, padded: bool, grouping: str) -> Case:
    channels, out_channels, groups = {
        "dense": (c.integer(2, 3), c.integer(2, 4), 1), "grouped": (4, c.pick((4, 6)), 2),
        "depthwise": (3, 3, 3), "multiplied": (2, 4, 2),
    }[grouping]  # fmt: skip
    pad = max(kernel // 2, 1) if padded else 0
    height = max(kernel - 2 * pad + stride, 2)
    requant = distinct_channels(c, out_channels, everything=True)
    conv = Conv(weights=(), out_channels=out_channels, groups=groups, requant=requant)
    conv = replace(conv, kernel=(kernel, kernel), stride=(stride, stride), pad=(pad, pad))
    return filled(c, conv, (channels, height, min(height + c.integer(1, 2), 8)), c.pick((I8, I8, U8)))


@KERNELS.over(["conv"], (I8, U8, I16), ((8, 8, 1), (16, 4, 1), (4, 16, 1), (8, 8, 8), (16, 16, 16), (12, 9, 3)), (1, 3))
def aligned_channels(c: Choices, name: str, span: Span, channels: tuple[int, int, int], kernel: int) -> Case:
    """Packed kernels wait for channel counts that fill their registers."""
    in_channels, out_channels, groups = channels
    conv = Conv(weights=(), out_channels=out_channels, groups=groups, requant=distinct_channels(c, out_channels))
    conv = replace(conv, kernel=(kernel, kernel), pad=(kernel // 2, kernel // 2))
    return filled(c, conv, (in_channels, 2, 3), span)


@KERNELS.over(["conv"], (I8, U8, I16), ((4, 4), (5, 7), (8, 8), (3, 19)), (0, 1))
def tiles_of_three_by_three(c: Choices, name: str, span: Span, extents: Span, pad: int) -> Case:
    return filled(c, Conv(weights=(), kernel=(3, 3), pad=(pad, pad)), (1, *extents), span)


@KERNELS.over(["conv"], ("zero filter", "zero weights", "zero input", "ones", "powers", "ternary", "zero multiplier"))
def values_that_invite_a_shortcut(c: Choices, name: str, kind: str) -> Iterator[Case]:
    weights = {
        "zero filter": [0] * 8 + nonzero(c, 8, I8), "zero weights": [0] * 16, "ones": [1] * 16,
        "powers": [sign << bits for sign in (1, -1) for bits in range(8)], "ternary": c.integers(16, -1, 1),
    }.get(kind) or nonzero(c, 16, I8)  # fmt: skip
    data = [0] * 12 if kind == "zero input" else [0, 0, 0, *nonzero(c, 9, I8)]
    multiplier = (0, 4) if kind == "zero multiplier" else c.pick(((1, -1), (8, -16)))
    for bias in "pre", "post":
        requant = replace(Requant(multiplier=multiplier, shift=2, rounding=1), **{bias: (37, -41)})
        conv = Conv(weights=tuple(weights), out_channels=2, kernel=(2, 2), requant=requant)
        yield case_of(one_node(conv, 2, I8), one_input((2, 2, 3), data))


def _extreme_dot(c: Choices, span: Span, weight_span: Span, terms: int, layout: str, bias: str | None) -> Case:
    """Two filters of extreme weights against an extreme input; a short one also gets the other end and a mix."""
    kernel = {"channels": (1, 1), "row": (1, terms), "square": (3, 3)}[layout]
    channels = -(-terms // (kernel[0] * kernel[1]))
    terms = channels * kernel[0] * kernel[1]
    far = max(span, key=abs)
    # Odd products keep a long sum from being exact in a float.
    lows, highs = ([end] * terms for end in weight_span)
    highs[-1] -= 1
    odd = far - (far % 2 == 0) * (1 if far > 0 else -1)
    inputs = [[far] * terms, [sum(span) - far] * terms, fill(c, terms, span, "near-ends")]
    if terms > 40:
        inputs = [[odd] * terms]
    filters = [lows, highs] if weight_span[0] and terms < 1100 else [highs]
    requant = replace(Requant(), **{bias: (1,) * len(filters)}) if bias else Requant()
    weights = tuple([weight for one in filters for weight in one])
    conv = Conv(weights=weights, out_channels=len(filters), kernel=kernel, requant=requant)
    return case_of(one_node(conv, channels, span), *[one_input((channels, *kernel), data) for data in inputs])


_PAIRINGS = (
    (I8, I8), (U8, I8), (I8, U8), (U8, U8), (I16, I8), (U16, I8), (I8, I16), (I16, I16), (U16, I16), (U16, U16),
    (I32, I8), (I32, I16), (I16, I32), (signed(26), signed(27)),
)  # fmt: skip


@ACCUMULATE.over(["conv"], _PAIRINGS, ((2, "channels"), (2, "row"), (4, "channels"), (9, "square"), (32, "channels")))
def short_dot(c: Choices, name: str, pairing: tuple[Span, Span], dot: tuple[int, str]) -> Case:
    return _extreme_dot(c, *pairing, *dot, c.pick((None, None, "pre", "post")))


@ACCUMULATE.over(["conv"], [(I16, I8)], ((530, "channels"), (530, "row"), (530, "square")), (None, "pre"))
@ACCUMULATE.over(["conv"], [(I16, I8)], [(1030, "channels")], ["post"])
@ACCUMULATE.over(["conv"], ((U16, I8), (I8, I16), (U8, I16)), [(530, "square")], [None])
@ACCUMULATE.over(["conv"], ((I8, I8), (U8, I8)), [(1080, "square"), (300, "channels")], [None])
@ACCUMULATE.over(["conv"], [(I8, I8)], [(2051, "channels")], ["pre"])
def long_dot(c: Choices, name: str, pairing: tuple[Span, Span], dot: tuple[int, str], bias: str | None) -> Case:
    return _extreme_dot(c, *pairing, *dot, bias)


@ACCUMULATE.over(["conv"], ((511, "channels"), (513, "row"), (1023, "row"), (1025, "channels"), (4099, "channels")))
def long_varied_dot(c: Choices, name: str, dot: tuple[int, str]) -> Case:
    terms, layout = dot
    shape = (terms, 1, 1) if layout == "channels" else (1, 1, terms)
    return filled(c, Conv(weights=(), kernel=shape[1:]), shape, I8 if terms < 2000 else (1, 9))


@ACCUMULATE.over(["conv"], (24, 25, 31, 32, 33, 53, 54, 62, 63), (2, 8))
def sum_of_a_given_width(c: Choices, name: str, bits: int, terms: int) -> Case:
    """Each product is narrower than the sum, and the sum is odd."""
    value_bits = clip(c.integer(bits // 3, bits // 2), (2, 31))
    span = signed(value_bits + 1)
    weight = ((1 << bits) - 1) // (terms * magnitude(span))
    weights = [weight - step for step in c.integers(terms, 0, 3)]
    weights[0] -= sum(weights) % 2 == 0
    graph = one_node(Conv(weights=tuple(weights)), terms, span)
    return case_of(graph, planes(*[[span[1], span[0] + 1, span[0], c.integer(*span)] for _ in weights]))
