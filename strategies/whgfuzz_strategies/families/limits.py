"""Each quantity at each width that the format bounds or that code would narrow it to."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Require
from whgfuzz_oracle.integers import I32, I64, U32_MAX, U64_MAX, Span, hull
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8, I16, inside
from .family import Family
from .parts import (
    ACTIVATIONS,
    SCALING,
    SIGNS,
    activation,
    case_of,
    on_values,
    one_node,
)
from .reach import FIELDS, PLACES, STAGES, Channel, both_sides, reach, realise, solve_for

EDGE32 = Family("edge32", "Catches an i32 limit that is off by one, or taken as symmetric.")
EDGE64 = Family("edge64", "Catches a stage that may leave i64 and is not refused, or just fits and is.", load_file=True)
STEP8_Q = Family("step8_q", "Catches a load that tests only y, when q passes i64 and a post bias brings y back.")
WIDTHS = Family("width", "Catches a value narrowed to 8, 16 or 32 bits, read unsigned, or passed through a float.")

_AROUND_I32 = (*both_sides(I32), I32[0] + 1, I32[1] - 1)
_NARROWED = (
    *both_sides(I8), 255, 256, *both_sides(I16), 65535, 65536, (1 << 24) + 1, U32_MAX, U32_MAX + 1, -U32_MAX - 2,
    1 << 53, (1 << 53) + 1, -(1 << 53) - 1,
)  # fmt: skip

EDGE32.over(["conv"], (*STAGES, "product", "input", "clamp"), _AROUND_I32)(reach)
EDGE32.over(["rq"], (*STAGES, "product", "input", "clamp"), both_sides(I32))(reach)
EDGE64.over(SCALING, ("product", *FIELDS), both_sides(I64))(reach)
EDGE64.over(SCALING, ("sum", "acc", "acc+pre", "y", "y-clamped"), both_sides(I64), PLACES[::3])(reach)
STEP8_Q.over(SCALING, ["q"], (*both_sides(I64), I64[0] + 1, I64[1] - 1), PLACES)(reach)
WIDTHS.over(SCALING, ("input", "weight", "multiplier", "pre", "post", "sum", "y"), _NARROWED)(reach)
WIDTHS.over(["conv"], ("acc+pre", "product"), _NARROWED)(reach)
WIDTHS.over(SCALING, ("q", "clamp"), _NARROWED[::2])(reach)
# A scan over channels in blocks may miss the one in its tail.
EDGE64.over(["conv"], ("acc", "y"), [I64[0] - 1], [(8, 9)])(reach)


@EDGE32.over(["conv"], ("acc+pre", "q", "y", "multiplier", "pre", "post"), (I32[0] - 1, I32[1] + 1))
def past_i32_and_attested(c: Choices, name: str, quantity: str, target: int) -> Case:
    """A require settles the profile, so the arithmetic is tested without leaning on a reading of acc32."""
    return realise(c, name, replace(solve_for(c, name, quantity, target), check=Require(*I64)), (0, 1))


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


@EDGE64.over((I32, (0, U32_MAX)), I32, (1, 2, 3, 4))
def narrow_terms_past_i64(c: Choices, span: Span, weight: int, terms: int) -> Case:
    """Each product fits i64, so a loader may take their sum to fit as well."""
    return case_of(one_node(Conv(weights=(weight,) * terms), terms, span))
