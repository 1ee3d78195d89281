"""Several decodes on one graph, and graphs that follow one another."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.ops import Conv, L2Norm, Requant
from whgfuzz_oracle.values import Case, Decode, Tensor, one_input

from ..choices import Choices
from ..equivalences import identity
from ..inputs import patterned, with_value
from ..numbers import I8, I16
from ..rewriting import with_check
from .family import Family
from .parts import (
    ALL,
    SCALING,
    SENSITIVE_VALUES,
    along,
    case_of,
    chain,
    noise,
    on_values,
    one_node,
    plain_draft,
    sensitive,
    values_at,
    variants,
    window,
)

STATE = Family("state", "Catches a decode, refused or not, that leaves something behind for the next.")


@STATE.over(ALL, (1, 2))
def sequences(c: Choices, name: str, nodes: int) -> Iterator[Case]:
    draft = chain(c, *[name] * nodes)
    graph = draft.builder.finish()

    def of(height: int, width: int) -> Decode:
        return patterned(c, graph, [(2, height, width)], "uniform")

    first, flat = of(2, 2), of(2, 3)
    turned = Decode((Tensor((2, 3, 2), flat.inputs[0].data),))
    # The same values in another order, for a memo keyed by their sum.
    reordered = Decode((Tensor((2, 2, 2), first.inputs[0].data[::-1]),))
    almost = with_value(first, 0, 7, ~first.inputs[0].data[7] % 100)
    yield case_of(graph, first, of(2, 2), first, first, almost, reordered)
    yield case_of(graph, of(3, 4), first, flat, turned, of(4, 4))
    yield case_of(graph, first, with_value(first, 0, 7, 1 << 20), of(2, 2), noise(c, (1, 2, 2)), first)
    # A refusal that comes only after the work is done.
    candidates = sorted((of(2, 2) for _ in range(4)), key=lambda decode: max(values_at(graph, decode, 1)))
    guarded = with_check(graph, 1, Require(I64[0], max(values_at(graph, candidates[0], 1))))
    yield case_of(guarded, candidates[-1], candidates[0], candidates[-1], candidates[0])


@STATE.over(["conv"], (False, True))
def attested_refusals(c: Choices, name: str, guarded: bool) -> Case:
    """Only a misfit and a require on the result are refusals that upstream's vectors pin."""
    conv = Conv(weights=tuple(c.integers(4, 1, 9)), kernel=(2, 2), requant=Requant(pre=(1,)))
    first, second, high = (noise(c, (1, 2, 3), span) for span in ((1, 4), (5, 9), (100, 127)))
    graph = one_node(conv, 1, I8, Require(0, 399) if guarded else None)
    return case_of(graph, first, first, noise(c, (1, 1, 3)), second, high, first)


@STATE.over(["conv"], (0, 1))
def scratch_under_padding(c: Choices, name: str, axis: int) -> Case:
    """A padded buffer that is kept between decodes holds old values where the new border lies."""
    draft = plain_draft(c, name, shape=(1, 4, 4))
    draft.add(replace(identity(name, 1), weights=tuple(range(1, 10)), kernel=(3, 3), pad=(1, 1)), 0)
    shapes = ((4, 4), (2, 4) if axis else (4, 2), (1, 1), (4, 4))
    return case_of(draft.builder.finish(), *[noise(c, (1, *shape), (1, 99)) for shape in shapes])


@STATE.over(["conv"], (0, 1))
def same_output_from_another_input(c: Choices, name: str, axis: int) -> Case:
    """Under a stride, two input shapes give one output shape, and the last window differs between them."""
    conv = window(c, (3, 3), stride=(2, 2), pad=(1, 1))
    return case_of(one_node(conv, 1, I8), *[noise(c, (1, *along(axis, extent, 2)), (1, 99)) for extent in (3, 4, 3)])


@STATE.over(ALL)
def zeros_after_values(c: Choices, name: str) -> Case:
    """A shortcut for zeros may write nothing, and leave the last result in place."""
    op = L2Norm(out_frac=14) if name == "l2norm" else sensitive(name)
    return case_of(one_node(op, 1, I16), *[one_input((1, 1, 2), data) for data in ([45, -37], [0, 0], [0, 7])])


@STATE.over(SCALING, (18, 260))
def many_decodes(c: Choices, name: str, count: int) -> Case:
    draft = plain_draft(c, name, shape=(1, 1, 1))
    draft.add(identity(name, 1, Requant(multiplier=3, pre=(1,))), 0)
    return draft.case(decodes=count if name == "conv" else min(count, 34))


@STATE.over(ALL)
def lookalike_graphs(c: Choices, name: str) -> Iterator[Case]:
    """Consecutive graphs of one length that differ in a single parameter, for caches keyed by too little."""
    op = sensitive(name)
    for variant in op, *variants(op):
        yield on_values(variant, SENSITIVE_VALUES, span=I16)
    for limit in 3, 4:
        yield on_values(op, SENSITIVE_VALUES, span=I16, check=Clamp(-limit, limit))


@STATE.over(["rq"], ("inputs", "results", "shapes"))
def several_flaws_at_once(c: Choices, name: str, kind: str) -> Case:
    """A refusal reports one flaw, and must forget the others too."""
    builder = GraphBuilder()
    for _ in range(3):
        source = builder.input(1, check=Require(*(I8 if kind == "inputs" else I16)))
        builder.node(identity(name, 1, Requant(multiplier=2)), source, check=Require(-999, 999))
    good = [Tensor((1, 1, 2), tuple(c.integers(2, *I8))) for _ in range(3)]
    bad = Tensor((2, 1, 1), (1, 2)) if kind == "shapes" else Tensor((1, 1, 2), (1, 5000))
    inputs = good, [bad] * 3, good, [good[0], bad, bad], good, [bad, good[1], good[2]], good
    return case_of(builder.finish(), *[Decode(tuple(one)) for one in inputs])
