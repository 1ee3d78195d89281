"""Clamps and requires, on inputs and on results."""

from __future__ import annotations

from collections.abc import Iterator

from whgfuzz_oracle.graph import Clamp, Require
from whgfuzz_oracle.integers import I64, Span, hull
from whgfuzz_oracle.model import load_parsed
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Rq, Sigmoid
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..equivalences import identity
from ..inputs import with_value
from ..numbers import I8, I16, MACHINE_RANGES, around, inside
from ..rewriting import with_check
from .family import Family
from .parts import ALL, SCALING, activation, case_of, noise, on_values, one_node, plain_graph, planes

CHECK = Family(
    "check", "Catches a clamp or require that is off by one, skipped, applied late or compared too narrowly."
)


@CHECK.over(ALL)
def result_checks(c: Choices, name: str) -> Iterator[Case]:
    """The checks stand exactly at the least and greatest result of one decode."""
    draft, graph = plain_graph(c, name, shape=(2, 2, 2))
    decode = draft.decode(graph)
    lo, hi = hull(load_parsed(graph).outputs(decode)[0].data)
    middle, (least, most) = (lo + hi) // 2, draft.spans[1]
    checks = [Require(lo, hi), Require(lo + 1, hi + 1), Require(lo - 1, hi - 1), Clamp(*hull((lo + 1, hi - 1)))]
    checks += [Clamp(middle, middle), Clamp(most + 3, most + 9), Clamp(least - 9, least - 3), Clamp(least, middle)]
    for check in checks:
        yield case_of(with_check(graph, 1, check), decode)


@CHECK.over(ALL, (Require, Clamp), ((-100, 90), (20, 90), (-90, -20)))
def input_checks(c: Choices, name: str, kind: type[Require], span: Span) -> Case:
    draft, graph = plain_graph(c, name, span=span, shape=(2, 1, 2))
    good = draft.decode(graph)
    values = (span[0] - 1, span[0], span[1] + 1, span[1], c.pick(I64))
    decodes = [with_value(good, 0, c.integer(0, 3), value) for value in values]
    return case_of(with_check(graph, 0, kind(*span)), *decodes)


@CHECK.over(SCALING, (0, 1), (Require, Clamp), ((1, 1, 1), (3, 2, 3), (1, 1, 17), (1, 33, 1)))
def one_stray_value(c: Choices, name: str, tensor: int, kind: type[Require], shape: tuple[int, int, int]) -> Case:
    good = noise(c, shape, (0, 9))
    size = len(good.inputs[0].data)
    graph = with_check(one_node(identity(name, shape[0]), shape[0], I8), tensor, kind(0, 9))
    strays = [with_value(good, 0, at, value) for at, value in ((0, 10), (size - 1, -1), (size // 2, c.pick((-1, 10))))]
    return case_of(graph, *strays, good)


@CHECK.over(["conv"], (0, 1), (Require, Clamp), (8, 16, 32, 53, 62))
@CHECK.over(["rq"], [1], (Require, Clamp), (16, 32, 53))
def stray_in_high_bits(c: Choices, name: str, tensor: int, kind: type[Require], bits: int) -> Iterator[Case]:
    """A narrow or floating comparison would let these values through."""
    base = one_node(identity(name, 1), 1, I64)
    yield case_of(with_check(base, tensor, kind(-9, 9)), *[planes([v]) for v in ((1 << bits) + 3, 3 - (1 << bits), 9)])
    if bits >= 32:
        edge = 1 << bits
        values = (edge, edge + 1, -edge, -edge - 1)
        yield case_of(with_check(base, tensor, kind(-edge, edge)), *[planes([value]) for value in values])


@CHECK.over(SCALING, (I8, I16, (0, 255), (-127, 127), (0, 6), (0, I64[1]), (I64[0], 0)))
def saturation(c: Choices, name: str, span: Span) -> Case:
    """The clamp comes after the post bias, and nothing narrows the value before it."""
    values = inside([*around(span[0] - 5, span[1] - 5), 70000, -70000, -5], (-(1 << 20), 1 << 20))
    return on_values(identity(name, 1, Requant(post=(5,))), values, check=Clamp(*span))


@CHECK.over(SCALING, MACHINE_RANGES)
def saturation_from_afar(c: Choices, name: str, span: Span) -> Iterator[Case]:
    """Packing in steps goes wrong on values whose low bits are in range, or that a bias brings back."""
    far = [sign * (1 << bits) + low for bits, low in ((16, 5), (32, 0), (32, 5), (31, 5)) for sign in (1, -1)]
    yield on_values(identity(name, 1), far, check=Clamp(*span))
    for bias in -40_000, 70_000:
        yield on_values(identity(name, 1, Requant(post=(bias,))), [5 - bias, -7 - bias, 0], check=Clamp(*span))


@CHECK.over(["conv"], (Require, Clamp))
def values_that_no_kernel_reads(c: Choices, name: str, kind: type[Require]) -> Iterator[Case]:
    yield case_of(one_node(Conv(weights=(2,), stride=(2, 2)), 1, kind(0, 9)), one_input((1, 2, 2), [1, 2, 3, 10]))
    yield case_of(one_node(Conv(weights=(2, 0)), 2, kind(0, 9)), planes([1], [10]))
    # Padding is 0 even when the check excludes 0.
    padded = one_node(Conv(weights=(1, 2, 4), kernel=(1, 3), pad=(1, 1)), 1, kind(5, 9))
    yield case_of(padded, planes([5, 9]), planes([4, 10]))
    yield case_of(with_check(padded, 1, kind(1, 99)), planes([5, 9]))


@CHECK.over(ALL[:5])
def unchecked_input(c: Choices, name: str) -> Case:
    op = identity(name, 1) if name in SCALING else activation(c, name, I64)
    return case_of(one_node(op, 1, None), planes([*I64, -1, 0, 1, (1 << 53) + 1, -(1 << 32)]))


_FULL_SWING: dict[str, Operator] = {
    "conv": Conv(weights=(3,)),
    "rq": Rq(Requant(multiplier=-3)),
    "lut16": Lut16(table=(-50, 7, 90), step=15),
    "sigmoid": Sigmoid(in_frac=4, out_frac=8),
    "elu": Elu(in_frac=4, alpha=16),
    "l2norm": L2Norm(out_frac=7),
}


@CHECK.over(ALL, (Require, Clamp), (0, 1))
def one_short_of_the_interval(c: Choices, name: str, kind: type[Require], end: int) -> Case:
    """The check is needless but for one value, which one decode attains."""
    op, span = _FULL_SWING[name], (-32768, 32768)
    lo, hi = op.stages([span], [1])["y"]
    check = kind(lo, hi - 1) if end else kind(lo + 1, hi)
    return case_of(one_node(op, 1, span, check), planes([span[0]]), planes([span[1]]))
