"""Each quantity at each width that the format bounds or that code would narrow it to."""

from __future__ import annotations

from collections.abc import Iterator

from whgfuzz_oracle.graph import Clamp, Require
from whgfuzz_oracle.integers import I32, I64, U32_MAX, U64_MAX, Span, clip, hull, magnitude, signed
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Rq, Sigmoid
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8, I16, inside, of_bits
from .family import Family
from .parts import (
    ACTIVATIONS,
    ALL,
    ROUNDINGS,
    SCALING,
    SIGNS,
    case_of,
    on_values,
    one_node,
    plain_graph,
    planes,
    with_check,
)
from .reach import FIELDS, STAGES, Channel, reach, realise

EDGE32 = Family("edge32", "Catches an i32 limit that is off by one, or taken as symmetric.")
EDGE64 = Family("edge64", "Catches a stage that may leave i64 and is not refused, or just fits and is.", load_file=True)
STEP8_Q = Family("step8_q", "Catches a load that tests only y, when q passes i64 and a post bias brings y back.")
WIDTHS = Family("width", "Catches a value narrowed to 8, 16 or 32 bits, read unsigned, or passed through a float.")
ACC32 = Family("acc32_param", "Catches a condition of the acc32 profile that is missing or too strict.")

_PLACES = ((0, 1), (0, 2), (1, 3), (2, 3))


def both_sides(span: Span) -> tuple[int, ...]:
    return span[0] - 1, span[0], span[1], span[1] + 1


_AROUND_I32 = (*both_sides(I32), I32[0] + 1, I32[1] - 1)
_NARROWED = (
    *both_sides(I8), 255, 256, *both_sides(I16), 65535, 65536, (1 << 24) + 1, U32_MAX, U32_MAX + 1, -U32_MAX - 2,
    1 << 53, (1 << 53) + 1, -(1 << 53) - 1,
)  # fmt: skip

EDGE32.over(SCALING, (*STAGES, "product", "input", "clamp"), _AROUND_I32)(reach)
EDGE64.over(SCALING, ("product", *FIELDS), both_sides(I64))(reach)
EDGE64.over(SCALING, ("sum", "acc", "acc+pre", "y", "y-clamped"), both_sides(I64), _PLACES[::3])(reach)
STEP8_Q.over(SCALING, ["q"], (*both_sides(I64), I64[0] + 1, I64[1] - 1), _PLACES)(reach)
WIDTHS.over(SCALING, ("input", "weight", "multiplier", "pre", "post", "sum", "acc+pre", "product", "y"), _NARROWED)(
    reach
)
WIDTHS.over(SCALING, ("q", "clamp"), _NARROWED[::2])(reach)
ACC32.over(SCALING, (*STAGES, "multiplier", "pre", "post", "clamped"), both_sides(I32), _PLACES[::3])(reach)


def activation(c: Choices, name: str, span: Span) -> Operator:
    """A node that keeps the ends of the span apart from their neighbours, and within acc32 if the span is."""
    in_frac = clip(magnitude(span).bit_length() - c.integer(0, 2), (0, 62))
    if name == "lut16":
        return Lut16(table=tuple(c.integers(5, *I32)), step=14, rounding=c.pick(ROUNDINGS))
    if name == "sigmoid":
        return Sigmoid(in_frac=in_frac, out_frac=30)
    if name == "elu":
        return Elu(in_frac=in_frac, alpha=of_bits(c, 31))
    return L2Norm(out_frac=30, eps=min(magnitude(span) ** 2, I32[1]))


@EDGE32.over(ACTIVATIONS, _AROUND_I32)
@EDGE64.over(ACTIVATIONS, I64)
@WIDTHS.over(ACTIVATIONS, _NARROWED)
def activation_input(c: Choices, name: str, target: int) -> Case:
    span = hull((target, -target // 3))
    values = inside([target, target - 1, target + 1, target // 2, *span, 0, c.integer(*span)], span)
    channels = [values, values[::-1]] if name == "l2norm" and abs(target) < 1 << 62 else [values]
    return on_values(activation(c, name, span), *channels, span=span)


@EDGE32.over(["conv"], (I32, (I32[0] - 1, 0), (0, I32[1] + 1), (-I32[1], I32[1])), (1, -1))
@EDGE64.over(["conv"], (I64, (-I64[1], I64[1])), (1, -1))
def negated_range(c: Choices, name: str, span: Span, weight: int) -> Iterator[Case]:
    values = [*span, span[0] + 1, span[1] - 1, 0]
    yield on_values(Conv(weights=(weight,)), values)
    for scaling in SCALING:
        yield on_values(identity(scaling, 1, Requant(multiplier=weight)), values)


@EDGE64.over(SIGNS, (64, 65, 96, 126, 128, 129))
def accumulator_far_past_i64(c: Choices, sign: int, bits: int) -> Case:
    """Each sum is a multiple of 2^bits, so it vanishes in any register that is no wider."""
    terms = max(1 << max(bits - 126, 0), 2)
    total = bits - (terms - 1).bit_length()
    value, weight = -(1 << total // 2), -(1 << total - total // 2)
    weights = (weight,) * terms if sign > 0 else (-weight // 2,) * (2 * terms)
    conv = Conv(weights=weights, kernel=(1, 2), requant=Requant(shift=min(bits, 127)))
    return case_of(one_node(conv, len(weights) // 2, (value, 0)))


@EDGE64.over((20, 31, 40, 62, 63), (1, 3), (False, True))
def terms_that_cancel(c: Choices, bits: int, pairs: int, negative: bool) -> Case:
    """Partial sums pass 32, 53, 64 or 128 bits, and the complete sum stays small."""
    weight, value = (1 << bits) - 1 - c.integer(0, 99), ((1 << bits) - 1 - c.integer(0, 99)) * (-1 if negative else 1)
    span = (value, value) if bits > 40 else hull((value, value // abs(value) * (abs(value) - 2)))
    weights = (*[weight] * pairs, *[-weight] * (pairs - 1), 1 - weight)
    return on_values(Conv(weights=weights), *[c.integers(3, *span) for _ in weights], span=span)


@STEP8_Q.over(SCALING, SIGNS, (64, 65, 100, 125))
def q_far_past_i64(c: Choices, name: str, sign: int, bits: int) -> Iterator[Case]:
    """q is a multiple of 2^64, beside a twin whose shift brings it back."""
    value = 1 << bits // 2
    for shift in 0, bits - 62:
        multiplier = -(1 << bits - bits // 2)
        yield realise(c, name, Channel(span=hull((0, -sign * value)), multiplier=multiplier, shift=shift, post=-sign))


@STEP8_Q.over(SCALING, SIGNS, (1, 2))
def rounding_carries_q_out(c: Choices, name: str, sign: int, rounding: int) -> Iterator[Case]:
    """The floor is at one side of the limit and the rounded value at the other."""
    product = U64_MAX if sign > 0 else -U64_MAX - 2
    multiplier = 3 if sign > 0 else 274177
    for mode in 0, rounding:
        span = hull((0, product // multiplier))
        yield realise(c, name, Channel(span=span, multiplier=multiplier, shift=1, rounding=mode, post=-5 * sign))


@ACC32.over(both_sides(I32), _PLACES, (False, True))
def weight_alone(c: Choices, weight: int, place: tuple[int, int], last: bool) -> Case:
    """A second weight cancels the first over a one-point range, so the accumulator stays in i32."""
    if weight == I32[1] + 1 and last:
        return realise(c, "conv", Channel(span=(-1, 0), weights=(weight,)), place)
    weights = (-weight // 2, weight) if last else (weight, -weight // 2)
    return realise(c, "conv", Channel(span=(1, 1), weights=weights), place)


@ACC32.over(SCALING, (63, 64), _PLACES)
def shift_alone(c: Choices, name: str, shift: int, place: tuple[int, int]) -> Case:
    at, count = place
    shifts = tuple([shift if index == at else 3 for index in range(count)])
    requant = Requant(multiplier=of_bits(c, 14), shift=shifts if count > 1 else shift, rounding=c.pick(ROUNDINGS))
    return on_values(identity(name, count, requant), *[[-128, 127, -1, 5]] * count)


@ACC32.over(ALL)
def check_alone(c: Choices, name: str) -> Iterator[Case]:
    draft, graph = plain_graph(c, name)
    decode, (lo, hi) = draft.decode(graph), draft.spans[1]
    for check in (
        Require(lo, hi), Require(*I32), Clamp(lo, hi), Clamp(*I64),
        Clamp(I32[1], I32[1] + 1), Clamp(I32[1] + 1, I32[1] + 1), Clamp(I32[0] - 1, I32[0]), Clamp(I64[0], I32[0] - 1),
    ):  # fmt: skip
        yield case_of(with_check(graph, 1, check), decode)


@ACC32.over(SCALING)
def stored_wider_than_needed(c: Choices, name: str) -> Iterator[Case]:
    values = [-128, 127, 3]
    for requant in (
        Requant(multiplier=-77, shift=3, multiplier_bytes=8),
        Requant(multiplier=(I32[0],), shift=9, multiplier_bytes=8),
        Requant(pre=(-5,), bias_bytes=8),
        Requant(post=(-5,), bias_bytes=8),
        Requant(multiplier=(1 << 39) - 1, shift=20),
        Requant(multiplier=1 << 45, shift=25),
    ):
        yield on_values(identity(name, 1, requant), values)
    if name == "conv":
        for width in 2, 4, 8:
            yield on_values(Conv(weights=(-3, 100), weight_bytes=width), values, values[::-1])


@ACC32.over(("conv", "lut16", "sigmoid"), both_sides(I32))
def input_alone(c: Choices, name: str, target: int) -> Iterator[Case]:
    span = hull((target, 0))
    op = Conv(weights=(0,), requant=Requant(post=(7,))) if name == "conv" else activation(c, name, span)
    for check in Require(*span), Clamp(*span):
        yield case_of(one_node(op, 1, check), planes([target, 0, target // 2]))


@ACC32.over(["elu"], (I32[1], I32[1] + 1, U32_MAX), ((-99, 99), (0, 99)))
def alpha_alone(c: Choices, name: str, alpha: int, span: Span) -> Case:
    return on_values(Elu(in_frac=2, alpha=alpha), [*span, span[0] // 9])


@ACC32.over(["l2norm"], ((30, 5), (31, 5), (31, 0), (32, 0)), (False, True))
def unit_alone(c: Choices, name: str, unit: tuple[int, int], clamped: bool) -> Case:
    """2^31 passes i32 and -2^31 does not."""
    out_frac, hi = unit
    check = Clamp(*signed(31)) if clamped else None
    return on_values(L2Norm(out_frac=out_frac), [-9, hi, 0, -1], [0, 0, -3, -2], check=check)


@ACC32.over(["l2norm"], (I32[1], I32[1] + 1))
def eps_alone(c: Choices, name: str, eps: int) -> Case:
    return on_values(L2Norm(out_frac=24, eps=eps), [-32768, 32767, 1], [5, -7, 9])


@ACC32.over(["rq"], (65536, 1 << 31, U32_MAX), (I32[1], I32[1] + 1, I64[1]))
def one_channel_stands_for_all(c: Choices, name: str, channels: int, hi: int) -> Case:
    return case_of(one_node(Rq(Requant(multiplier=2, shift=int(hi < I64[1]))), channels, (0, hi)))
