"""Vectors that tell one reading of an open rule from the others. Each plan's first argument is its rule."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Requant, Rq, Sigmoid
from whgfuzz_oracle.values import Case, Decode, one_input

from ..choices import Choices
from ..inputs import with_value
from ..numbers import I8, I16
from ..rewriting import renumbered
from .family import Family
from .parts import ROUNDINGS, case_of, noise, on_values, one_node, planes, window
from .reach import reach

OPEN_RULES = Family("open_rule", "Shows which of this project's readings of the format an implementation shares.")

_DOUBLE = Conv(weights=(2,))


def _scaled(requant: Requant) -> Conv:
    return Conv(weights=(1,), requant=requant)


@OPEN_RULES.over(["container"])
def container(c: Choices, rule: str) -> Iterator[Case]:
    builder = GraphBuilder()
    first, second = (builder.input(1, check=Require(*I8)) for _ in range(2))
    inner = builder.node(_DOUBLE, second)
    outputs = builder.node(Conv(weights=(-3,)), inner), inner, builder.node(Conv(weights=(5,)), first)
    yield case_of(builder.finish(*outputs), Decode(planes([1, 2]).inputs + planes([3]).inputs))
    yield case_of(renumbered(one_node(_DOUBLE, 1, I8), (1, 0)), planes([4]))
    yield case_of(replace(one_node(_DOUBLE, 1, I8), max_elements=100), planes([4]))


@OPEN_RULES.over(["op-rq"], ROUNDINGS)
def rq(c: Choices, rule: str, rounding: int) -> Case:
    requant = Requant(multiplier=(3, -5), shift=(1, 2), rounding=rounding, post=(7, -9))
    return on_values(Rq(requant), range(-4, 4), range(-4, 4))


@OPEN_RULES.over(["op-lut16"], ROUNDINGS)
def lut16(c: Choices, rule: str, rounding: int) -> Case:
    op = Lut16(table=(-900, 101, 4000, -77, 3), step=14, rounding=rounding)
    return on_values(op, [-40000, -32768, -24576, -1, 0, 8192, 32767, 40000])


@OPEN_RULES.over(["op-sigmoid"], (8, 24))
def sigmoid(c: Choices, rule: str, out_frac: int) -> Case:
    return on_values(Sigmoid(in_frac=12, out_frac=out_frac), [*I16, -5000, -1, 0, 1, 777, 12345])


@OPEN_RULES.over(["op-elu"], (4096, 1 << 24))
def elu(c: Choices, rule: str, alpha: int) -> Case:
    return on_values(Elu(in_frac=12, alpha=alpha), [*I16, -5000, -777, -1, 0, 1])


@OPEN_RULES.over(["op-l2norm"], (0, 50))
def l2norm(c: Choices, rule: str, eps: int) -> Case:
    return on_values(L2Norm(out_frac=14, eps=eps), [3, 0, -100, 7], [4, 0, 127, -1], [0, 0, 9, 2])


@OPEN_RULES.over(["malformed"])
def malformed(c: Choices, rule: str) -> Iterator[Case]:
    data = encode(one_node(_DOUBLE, 1, I8))
    # A reserved byte of the header, the input, a tensor, the node and the requantisation block.
    for offset in 6, 50, 74, 119, 174:
        yield Case(data[:offset] + b"\1" + data[offset + 1 :])
    yield from (Case(data + b"\0"), Case(data[:-1]))


@OPEN_RULES.over(["size"])
def size(c: Choices, rule: str) -> Iterator[Case]:
    yield case_of(one_node(window(c, (1, 1), channels=13), 13, I8), noise(c, (13, 1, 1)))
    yield case_of(one_node(window(c, (7, 6), (4, 5), (3, 4)), 1, I8, declared=(11, 40)), noise(c, (1, 9, 9)))


@OPEN_RULES.over(["weight-width"], (2, 4, 8))
def weight_width(c: Choices, rule: str, width: int) -> Case:
    return on_values(Conv(weights=(-3,), weight_bytes=width), I8)


@OPEN_RULES.over(["unchecked-input"], (1, 2))
def unchecked_input(c: Choices, rule: str, weight: int) -> Case:
    return case_of(one_node(Conv(weights=(weight,)), 1, None), planes([*I64, 5]))


@OPEN_RULES.over(["input-check"], (Clamp, Require))
def input_check(c: Choices, rule: str, kind: type[Clamp]) -> Case:
    return case_of(one_node(_DOUBLE, 1, kind(-9, 9)), planes([-10, 3, 20]))


@OPEN_RULES.over(["kernel-fit"])
def kernel_fit(c: Choices, rule: str) -> Iterator[Case]:
    conv = window(c, (3, 3), stride=(2, 2))
    yield case_of(one_node(conv, 1, I8), noise(c, (1, 2, 3)))
    yield case_of(one_node(conv, 1, I8, declared=(2, 2)))


@OPEN_RULES.over(["wide-shift"], (65, 100))
def wide_shift(c: Choices, rule: str, shift: int) -> Case:
    return on_values(_scaled(Requant(multiplier=(1 << 60) + 1, shift=shift)), [1 << 60, -(1 << 59), 12345])


@OPEN_RULES.over(["pad-interval"], (0, 1))
def pad_interval(c: Choices, rule: str, pad: int) -> Iterator[Case]:
    """The result leaves i32, or meets its require, only if 0 joins the source."""
    conv = Conv(weights=(-(1 << 15),), pad=(0, pad), requant=Requant(multiplier=4, pre=(1 << 30,)))
    yield on_values(conv, [1 << 15, (1 << 15) + 9])
    yield case_of(one_node(replace(_DOUBLE, pad=(pad, 0)), 1, (5, 9), Require(0, 1)))


@OPEN_RULES.over(["stage-limits"])
def stage_limits(c: Choices, rule: str) -> Iterator[Case]:
    for quantity, target in ("acc", I32[1] + 1), ("acc+pre", I32[1] + 1), ("acc", I64[1] + 1), ("acc+pre", I64[1] + 1):
        yield from reach(c, "conv", quantity, target, (0, 1))
    yield from reach(c, "conv", "y-clamped", I64[1] + 1, (0, 1))
    # Partial sums outgrow the sum only on a source without 0, so these two must lean on `pad-interval` as well.
    # The require settles the second one's profile, which would otherwise hang on `acc32-keys`.
    for value, check in (1 << 30, None), (1 << 62, Require(-4, 4)):
        yield on_values(Conv(weights=(4, -4)), [value, value + 1], [value + 1, value], check=check)


@OPEN_RULES.over(["acc32-keys"])
def acc32_keys(c: Choices, rule: str) -> Iterator[Case]:
    for quantity in "post", "q", "y":
        yield from reach(c, "conv", quantity, I32[1] + 1, (0, 1))
    yield on_values(Conv(weights=(0,)), [0, 1 << 31])
    yield from (on_values(_scaled(Requant(multiplier=1 << bits, shift=20)), I8) for bits in (20, 35))
    yield on_values(Conv(weights=(1 << 22,)), I8)
    yield on_values(_DOUBLE, I8, check=Clamp(-9, 1 << 40))


@OPEN_RULES.over(["extent"])
def extent(c: Choices, rule: str) -> Iterator[Case]:
    good = noise(c, (1, 2, 3))
    yield case_of(one_node(_DOUBLE, 1, I8, declared=(2, 0)), good)
    yield case_of(one_node(window(c, (3, 3)), 1, I8, declared=(2, 5)))
    for bad in (
        noise(c, (1, 3, 3)),
        noise(c, (2, 2, 2)),
        noise(c, (2, 2)),
        one_input((1, 0, 2), []),
        Decode(good.inputs, (1,)),
    ):
        yield case_of(one_node(_DOUBLE, 1, I8, declared=(2, 3)), bad)


@OPEN_RULES.over(["refusal-order"])
def refusal_order(c: Choices, rule: str) -> Case:
    return case_of(one_node(window(c, (3, 3)), 1, I8), with_value(noise(c, (1, 2, 2)), 0, 0, 200))
