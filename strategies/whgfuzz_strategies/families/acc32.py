"""Each key of the acc32 profile failing alone, beside a twin that just fits."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Check, Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64, U32_MAX, Span, hull, signed
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Operator, Requant, Rq
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8, of_bits
from ..rewriting import with_check
from .family import Family
from .parts import ALL, ROUNDINGS, SCALING, activation, case_of, on_values, one_node, plain_graph, planes
from .reach import PLACES, STAGES, Channel, both_sides, reach, realise, solve_for

ACC32 = Family("acc32_param", "Catches a condition of the acc32 profile that is missing or too strict.")

ACC32.over(SCALING, (*STAGES, "multiplier", "pre", "post", "clamped"), both_sides(I32), PLACES[::3])(reach)
# A scan over channels in blocks may miss the one in its tail.
ACC32.over(["conv"], ("acc", "q", "y", "multiplier", "post"), [I32[1] + 1], [(8, 9)])(reach)


@ACC32.over(both_sides(I32), PLACES, (False, True))
def weight_alone(c: Choices, weight: int, place: tuple[int, int], last: bool) -> Case:
    """A second weight cancels the first over a one-point range, so the accumulator stays in i32."""
    if weight == I32[1] + 1 and last:
        return realise(c, "conv", Channel(span=(-1, 0), weights=(weight,)), place)
    weights = (-weight // 2, weight) if last else (weight, -weight // 2)
    return realise(c, "conv", Channel(span=(1, 1), weights=weights), place)


@ACC32.over(SCALING, (63, 64), PLACES)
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


# Nodes that each miss acc32 by one key on an i8 source, and leave a result that any node can read.
_ONE_KEY: dict[str, tuple[Operator, Check | None]] = {
    "accumulator": (Conv(weights=(1 << 25,), requant=Requant(shift=25)), None),
    "multiplier": (Rq(Requant(multiplier=1 << 41, shift=41)), None),
    "shift": (Rq(Requant(multiplier=3, shift=64)), None),
    "require": (Rq(), Require(*I8)),
    "values": (Rq(Requant(multiplier=1 << 25)), Clamp(*I8)),
    "alpha": (Elu(in_frac=4, alpha=1 << 31), None),
    "eps": (L2Norm(out_frac=20, eps=1 << 31), None),
}


@ACC32.over(_ONE_KEY, ("first", "last", "unneeded"))
def key_in_one_of_two_nodes(c: Choices, key: str, position: str) -> Case:
    """The other node fits, so the verdict must gather over all nodes."""
    builder = GraphBuilder()
    source = builder.input(1, check=Require(*I8))
    op, check = _ONE_KEY[key]
    missed = builder.node(op, builder.node(Rq(), source) if position == "last" else source, check=check)
    if position != "last":
        builder.node(Rq(), missed if position == "first" else source)
    return case_of(builder.finish(), planes([*I8, c.integer(*I8)]))


@ACC32.over(("weight", "multiplier", "pre", "post"), I32)
def end_of_i32_stored_wide(c: Choices, field: str, end: int) -> Case:
    """Only a value of 8 bytes needs a test at all, so that test may see nothing else."""
    op = {
        "weight": Conv(weights=(end,), weight_bytes=8),
        "multiplier": Rq(Requant(multiplier=end, multiplier_bytes=8)),
    }.get(field) or Rq(replace(Requant(bias_bytes=8), **{field: (end,)}))
    return on_values(op, [0, 1 if field in ("weight", "multiplier") or end < 0 else -1])


@ACC32.over(SCALING, both_sides(I32), ((0, I32[1]), (0, 255), I8))
def result_under_a_usual_clamp(c: Choices, name: str, target: int, clamp: Span) -> Case:
    """A rectifier or a saturation is fused into its node, and may then narrow the interval too early."""
    return realise(c, name, replace(solve_for(c, name, "y", target), check=Clamp(*clamp)))
