"""Equivalent graphs, and graphs that an optimiser might wrongly take for equivalent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from whgfuzz_oracle.graph import Check, Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import hull
from whgfuzz_oracle.ops import Conv, Operator, Requant, Rq
from whgfuzz_oracle.values import Case, Decode

from ..choices import Choices
from ..equivalences import (
    duplicate_node,
    fuse_requantisation,
    identity,
    insert_identity,
    make_dense,
    split_requantisation,
)
from ..numbers import I8, I16, nonzero
from ..rewriting import Program, Rewrite
from .family import Family
from .parts import (
    ACTIVATIONS,
    ALL,
    ROUNDINGS,
    SCALING,
    SENSITIVE_VALUES,
    case_of,
    distinct_channels,
    noise,
    plain_draft,
    plain_graph,
    planes,
    sensitive,
    small_op,
    variants,
    window,
)

TWINS = Family("twin", "Catches an optimiser that tells equivalent graphs apart, or fuses or merges nodes that differ.")


def _with_rewrites(program: Program, rewrite: Rewrite) -> Iterator[Case]:
    yield case_of(program.graph, *program.decodes)
    for rewritten in rewrite(program):
        yield case_of(rewritten.program.graph, *rewritten.program.decodes)


def _program(builder: GraphBuilder, c: Choices, shape: tuple[int, int, int], *outputs: int) -> Program:
    return Program(builder.finish(*outputs), (noise(c, shape, I8),))


@TWINS.over(["conv"], ["rq"], range(6), twins=True)
def split(c: Choices, first: str, second: str, variant: int) -> Iterator[Case]:
    draft, graph = plain_graph(c, first)
    return _with_rewrites(Program(graph, (draft.decode(graph),)), split_requantisation)


@TWINS.over(["conv"], ["rq"], ROUNDINGS, (None, Clamp(-999, 999)), twins=True)
def fused(c: Choices, first: str, second: str, rounding: int, check: Check | None) -> Iterator[Case]:
    builder = GraphBuilder()
    plain = builder.node(window(c, (1, 2), channels=2), builder.input(2, check=Require(*I8)))
    requant = replace(distinct_channels(c, 2, everything=True), rounding=rounding, shift=(8, 9))
    builder.node(Rq(requant), plain, check=check)
    return _with_rewrites(_program(builder, c, (2, 2, 3)), fuse_requantisation)


@TWINS.over(ALL, twins=True)
def duplicated(c: Choices, name: str) -> Iterator[Case]:
    draft = plain_draft(c, name)
    inner = draft.add(small_op(draft, name), 0)
    graph = draft.builder.finish(draft.add(small_op(draft, name, inner), inner), inner)
    return _with_rewrites(Program(graph, (draft.decode(graph),)), duplicate_node)


@TWINS.over(ALL, twins=True)
def with_identity(c: Choices, name: str) -> Iterator[Case]:
    draft, graph = plain_graph(c, name)
    return _with_rewrites(Program(graph, (draft.decode(graph),)), insert_identity)


@TWINS.over(["conv"], ((2, 1, 1), (2, 2, 3), (3, 1, 2), (4, 2, 1)), (1, 2), twins=True)
def dense(c: Choices, name: str, grouping: tuple[int, int, int], kernel: int) -> Iterator[Case]:
    groups, depth, filters = grouping
    weights = tuple(nonzero(c, groups * filters * depth * kernel, I8))
    conv = Conv(weights=weights, out_channels=groups * filters, kernel=(kernel, 1), groups=groups)
    builder = GraphBuilder()
    conv = replace(conv, requant=distinct_channels(c, groups * filters))
    builder.node(conv, builder.input(groups * depth, check=Require(*I8)))
    return _with_rewrites(_program(builder, c, (groups * depth, 2, 2)), make_dense)


def _chained(
    first: Operator, second: Operator, check: Check | None = None, values: Sequence[int] = (*range(-7, 7), *I8)
) -> Case:
    builder = GraphBuilder()
    builder.node(second, builder.node(first, builder.input(1, check=Require(*hull(values))), check=check))
    return case_of(builder.finish(), planes(values))


@TWINS.over(SCALING, SCALING, ROUNDINGS)
def unsafe_to_fuse(c: Choices, first: str, second: str, rounding: int) -> Iterator[Case]:
    """One merged scaling would round once where the graph rounds twice, or move a bias across a shift."""
    halve = Requant(multiplier=3, shift=1, rounding=rounding)
    for before, after in (
        (halve, Requant(multiplier=5, shift=2, rounding=rounding)),
        (
            Requant(shift=1, rounding=rounding),
            Requant(shift=1, rounding=rounding) if rounding else Requant(multiplier=2),
        ),
        (Requant(post=(3,)), replace(halve, pre=(2,))),
        (replace(halve, post=(3,)), Requant(multiplier=-3, post=(1,))),
    ):
        yield _chained(identity(first, 1, before), identity(second, 1, after))
    yield _chained(identity(first, 1), identity(second, 1, halve), Clamp(-3, 4))


@TWINS.over(ALL, SCALING)
def almost_an_identity(c: Choices, name: str, scaling: str) -> Iterator[Case]:
    draft = plain_draft(c, name, span=I8, shape=(1, 3, 8))
    op = window(c, (1, 2)) if name == "conv" else small_op(draft, name)
    yield _chained(identity(scaling, 1), op, Clamp(-5, 5))
    yield _chained(op, identity(scaling, 1, Requant(post=(1,))))
    if scaling == "conv":
        # The border holds the first node's result for 0, or 0, depending on which node pads.
        yield _chained(op, replace(identity(scaling, 1), pad=(0, 1)))
        yield _chained(replace(identity(scaling, 1, Requant(post=(2,))), pad=(1, 0), stride=(1, 2)), op)


@TWINS.over(ALL)
def almost_duplicates(c: Choices, name: str) -> Case:
    op, builder = sensitive(name), GraphBuilder()
    source, other = (builder.input(1, check=Require(*I16)) for _ in range(2))
    results = [builder.node(variant, source) for variant in (op, *variants(op))]
    results += [builder.node(op, source, check=Clamp(3, 4)), builder.node(op, other)]
    decode = Decode(planes(SENSITIVE_VALUES).inputs + planes(SENSITIVE_VALUES[::-1]).inputs)
    return case_of(builder.finish(*results), decode)


# Scalings simple enough to fold into a neighbour's in_frac, out_frac, alpha, table or weights.
_FOLDABLE = (
    Requant(shift=2), Requant(shift=1, rounding=1), Requant(multiplier=4), Requant(multiplier=-1), Requant(post=(9,)),
)  # fmt: skip


@TWINS.over(("conv", *ACTIVATIONS), ["rq"], _FOLDABLE)
@TWINS.over(ACTIVATIONS, ["conv"], _FOLDABLE[:1])
def almost_foldable(c: Choices, name: str, scaling: str, requant: Requant) -> Iterator[Case]:
    op, scale = sensitive(name), identity(scaling, 1, requant)
    for first, second in (scale, op), (op, scale):
        yield _chained(first, second, values=SENSITIVE_VALUES)


@TWINS.over(ALL)
def applied_twice(c: Choices, name: str) -> Case:
    """No operator is idempotent, although l2norm nearly is."""
    return _chained(sensitive(name), sensitive(name), values=SENSITIVE_VALUES)


@TWINS.over(["conv"], ["rq"], ALL[1:], (False, True))
def usual_layer(c: Choices, first: str, second: str, name: str, inner_outputs: bool) -> Case:
    """The three nodes that runtimes most often run as one, each with a clamp that bites."""
    builder = GraphBuilder()
    conv = Conv(weights=(3, 5), kernel=(1, 2), pad=(0, 1), requant=Requant(shift=1, rounding=1))
    summed = builder.node(conv, builder.input(1, check=Require(*I8)), check=Clamp(-200, 300))
    scaled = builder.node(sensitive(second), summed, check=Clamp(*I8))
    result = builder.node(sensitive(name), scaled)
    graph = builder.finish(*([result, summed, scaled] if inner_outputs else []))
    return case_of(graph, planes([-128, -128, 127, 127, *c.integers(12, -30, 30)]))
