"""Dot products that fill the registers that optimised code sums them in."""

from __future__ import annotations

from msgspec.structs import replace

from whgfuzz_oracle.integers import I32, Span, clip, magnitude, signed
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..numbers import I8, I16, U8, U16, fill
from .family import Family
from .parts import case_of, filled, one_node, planes

ACCUMULATE = Family(
    "accumulate", "Catches products that saturate in pairs, and sums in too narrow or a floating register."
)


def _extreme_dot(c: Choices, span: Span, weight_span: Span, terms: int, layout: str, bias: str | None) -> Case:
    """Two filters of extreme weights against an extreme input; a short one also gets the other end and a mix."""
    kernel = {"channels": (1, 1), "row": (1, terms), "square": (3, 3), "window": (5, 5)}[layout]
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
@ACCUMULATE.over(["conv"], (((0, 15), signed(4)), ((0, 1), I8), (I8, (-1, 1))), [(300, "channels")], [None])
# The longest dot product within upstream's sizes.
@ACCUMULATE.over(["conv"], ((U8, I8), (U16, I8)), [(300, "window")], [None])
@ACCUMULATE.over(["conv"], [(I8, I8)], [(2051, "channels")], ["pre"])
def long_dot(c: Choices, name: str, pairing: tuple[Span, Span], dot: tuple[int, str], bias: str | None) -> Case:
    return _extreme_dot(c, *pairing, *dot, bias)


@ACCUMULATE.over(["conv"], ((511, "channels"), (513, "row"), (1023, "row"), (1025, "channels"), (4099, "channels")))
def long_varied_dot(c: Choices, name: str, dot: tuple[int, str]) -> Case:
    terms, layout = dot
    shape = (terms, 1, 1) if layout == "channels" else (1, 1, terms)
    return filled(c, Conv(weights=(), kernel=shape[1:]), shape, I8 if terms < 2000 else (1, 9))


@ACCUMULATE.over(["conv"], ((116, 2, 1), (60, 2, 2)))
def long_dot_at_several_positions(c: Choices, name: str, channels: tuple[int, int, int]) -> Case:
    """Blocks of a long dot product must keep their filter, group and position apart."""
    depth, filters, groups = channels
    conv = Conv(weights=(), out_channels=filters, kernel=(3, 3), pad=(1, 1), groups=groups)
    return filled(c, conv, (depth * groups, 2, 2), (0, 9))


@ACCUMULATE.over(["conv"], (15, 16, 17, 24, 25, 31, 32, 33, 53, 54, 62, 63), (2, 8))
def sum_of_a_given_width(c: Choices, name: str, bits: int, terms: int) -> Case:
    """Each product is narrower than the sum, and the sum is odd."""
    value_bits = clip(c.integer(bits // 3, bits // 2), (2, 31))
    span = signed(value_bits + 1)
    weight = ((1 << bits) - 1) // (terms * magnitude(span))
    weights = [weight - step for step in c.integers(terms, 0, 3)]
    weights[0] -= sum(weights) % 2 == 0
    graph = one_node(Conv(weights=tuple(weights)), terms, span)
    return case_of(graph, planes(*[[span[1], span[0] + 1, span[0], c.integer(*span)] for _ in weights]))


@ACCUMULATE.over(["conv"], (4, 7))
def long_sum_of_weights(c: Choices, name: str, source_bits: int) -> Case:
    """Code that takes out a zero point also sums the weights alone. With a narrow source, it may do so in 16 bits."""
    return _extreme_dot(c, signed(source_bits), I8, 300, "channels", None)


@ACCUMULATE.over(["conv"], ((58, 9), (116, 5)))
def long_patch_for_several_filters(c: Choices, name: str, channels: tuple[int, int]) -> Case:
    """A patch is gathered into a buffer only where enough filters share it."""
    depth, filters = channels
    return filled(c, Conv(weights=(), out_channels=filters, kernel=(3, 3)), (depth, 3, 3), (0, 9))


@ACCUMULATE.over(["conv"], ((U8, 17), (I8, 17), (I16, 3)), (1, 3))
def pool_past_its_type(c: Choices, name: str, pool: tuple[Span, int], weight: int) -> Case:
    """Equal weights invite summing the window first, in a type that suits a small one."""
    span, side = pool
    conv = Conv(weights=(weight,) * side**2, kernel=(side, side))
    return case_of(one_node(conv, 1, span), one_input((1, side, side), [max(span, key=abs)] * side**2))


@ACCUMULATE.over(["conv"], ((4, "channels"), (9, "square"), (16, "channels")))
def products_past_a_double(c: Choices, name: str, dot: tuple[int, str]) -> Case:
    return _extreme_dot(c, signed(29), signed(30), *dot, None)
