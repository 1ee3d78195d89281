"""Equivalent graphs, and graphs that an optimiser might wrongly take for equivalent."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Check, Clamp, GraphBuilder, Require
from whgfuzz_oracle.ops import Conv, Operator, Requant, Rq
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..equivalences import (
    duplicate_node,
    fuse_requantisation,
    identity,
    insert_identity,
    make_dense,
    split_requantisation,
)
from ..numbers import I8, nonzero
from ..rewriting import Program, Rewrite
from .family import Family
from .geometry import window
from .kernels import distinct_channels
from .parts import ALL, ROUNDINGS, SCALING, case_of, noise, plain_draft, plain_graph, planes, small_op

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


def _chained(first: Operator, second: Operator, check: Check | None = None) -> Case:
    builder = GraphBuilder()
    builder.node(second, builder.node(first, builder.input(1, check=Require(*I8)), check=check))
    return case_of(builder.finish(), planes([*range(-11, 11), *I8]))


@TWINS.over(SCALING, SCALING, ROUNDINGS)
def unsafe_to_fuse(c: Choices, first: str, second: str, rounding: int) -> Iterator[Case]:
    """Merging the two scalings into one would round once where the graph rounds twice, or move a bias across a shift."""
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
    op = small_op(draft, name)
    yield _chained(identity(scaling, 1), op, Clamp(-5, 5))
    yield _chained(op, identity(scaling, 1, Requant(post=(1,))))
    if scaling == "conv":
        # The border holds the first node's result for 0, or 0, depending on which node pads.
        yield _chained(op, replace(identity(scaling, 1), pad=(0, 1)))
        yield _chained(replace(identity(scaling, 1, Requant(post=(2,))), pad=(1, 0), stride=(1, 2)), op)


def _variants(op: Operator) -> Iterator[Operator]:
    """The same node with one parameter changed."""
    for field in op.__struct_fields__:
        value = getattr(op, field)
        if field in ("weights", "table"):
            yield replace(op, **{field: (*value[:-1], value[-1] ^ 64)})
        elif field in ("stride", "pad"):
            yield replace(op, **{field: (value[0], value[1] + 1)})
        elif field in ("in_frac", "out_frac", "alpha", "eps", "rounding"):
            yield replace(op, **{field: value // 2 if value else 1 if field == "rounding" else 999})
        elif isinstance(value, Requant):
            for change in {"rounding": 0}, {"shift": 3}, {"multiplier": 5}, {"post": (1, 3)}:
                yield replace(op, requant=replace(value, **change))


@TWINS.over(ALL)
def almost_duplicates(c: Choices, name: str) -> Case:
    draft = plain_draft(c, name, shape=(2, 1, 4))
    op = small_op(draft, name)
    if name in SCALING:
        op = identity(name, 2, Requant(multiplier=3, shift=2, rounding=1, post=(1, 2)))
    lo, hi = draft.result_span(op, 0)
    other = draft.add_input((2, 1, 4), Require(*draft.spans[0]))
    results = [draft.add(variant, 0) for variant in (op, *_variants(op))]
    results += [draft.add(op, 0, Clamp((lo + hi) // 2, (lo + hi) // 2 + 1)), draft.add(op, other)]
    return draft.case(*results)
