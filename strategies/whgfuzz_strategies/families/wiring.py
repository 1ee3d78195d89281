"""Graphs of several nodes."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64, Span, hull
from whgfuzz_oracle.ops import Requant
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.values import Case, Decode, Tensor

from ..choices import Choices, shuffled
from ..equivalences import identity
from ..inputs import with_value
from ..numbers import I8, I16
from ..rewriting import renumbered, with_check
from .family import Family
from .parts import (
    ACTIVATIONS,
    ALL,
    SCALING,
    SENSITIVE_VALUES,
    activation,
    case_of,
    chain,
    noise,
    plain_draft,
    plain_graph,
    planes,
    sensitive,
    small_op,
    values_at,
)

PAIRS = Family("pair", "Catches a fusion of two operators that skips a rounding or a check, or loses the inner tensor.")
WIRING = Family("wiring", "Catches a runtime that overwrites a live tensor, drops an unneeded node or muddles ids.")


@PAIRS.over(ALL, ALL)
def ordered_pair(c: Choices, first: str, second: str) -> Iterator[Case]:
    """Plain, with the inner tensor as an output, and with a require that bites on it."""
    draft = chain(c, first, second)
    graph = draft.builder.finish()
    decode = draft.decode(graph)
    inner = sorted(values_at(graph, decode, 1))
    yield case_of(graph, decode)
    yield case_of(replace(graph, outputs=c.pick(((1, 2), (2, 1)))), decode)
    tight = Require(inner[0] + 1, I64[1]) if c.chance(0.5) else Require(I64[0], inner[-1] - 1)
    yield case_of(with_check(graph, 1, tight), decode)


@PAIRS.over(ALL, ALL)
def each_unit_shows(c: Choices, first: str, second: str) -> Iterator[Case]:
    """The second node magnifies, so an inner value that is off by one, or not clamped, changes the output."""
    draft = plain_draft(c, first, span=I16, shape=(1, 1, 1))
    inner = draft.add(sensitive(first), 0)
    magnify = identity(second, 1, Requant(multiplier=-5, pre=(2,))) if second in SCALING else None
    draft.add(magnify or activation(c, second, draft.spans[inner]), inner)
    graph, decode = draft.builder.finish(), planes(SENSITIVE_VALUES)
    yield case_of(graph, decode)
    values = sorted(values_at(graph, decode, inner))
    yield case_of(with_check(graph, inner, Clamp(*values[4:6])), decode)


@PAIRS.over(["conv"], (0, 1))
def inner_value_at_its_require(c: Choices, name: str, end: int) -> Case:
    draft = plain_draft(c, name, span=I8, shape=(1, 1, 1))
    draft.add(Conv(weights=(3,)), draft.add(identity(name, 1), 0, Require(-9, 9)))
    return case_of(draft.finish(), *[planes([value, 0]) for value in ((9, 10) if end else (-9, -10))])


@PAIRS.over(SCALING, ACTIVATIONS, (I8, I16, I32))
def inner_value_just_past_a_type(c: Choices, first: str, second: str, span: Span) -> Case:
    """A fused pair may hand the inner value over in a machine type."""
    draft = plain_draft(c, first, span=span, shape=(1, 1, 1))
    inner = draft.add(identity(first, 1, Requant(post=(1,))), 0)
    draft.add(activation(c, second, draft.spans[inner]), inner)
    return case_of(draft.builder.finish(), planes([span[1], span[1] - 1, span[0]]))


@WIRING.over(ALL, ("input", "inner"), ("reader", "output"))
def source_still_needed(c: Choices, name: str, shared: str, need: str) -> Case:
    """The node could run in place, were its source not read again or returned."""
    draft = plain_draft(c, name, shape=(2, 2, 2))
    source = 0 if shared == "input" else draft.add(identity("conv", 2, Requant(post=(3, -4))), 0)
    result = draft.add(small_op(draft, name, source), source)
    other = source if need == "output" else draft.add(small_op(draft, c.pick(("conv", name)), source), source)
    return draft.case(result, other)


@WIRING.over(ALL)
def unneeded_node(c: Choices, name: str) -> Iterator[Case]:
    """Its check, its bounds and its profile all still count."""
    draft = plain_draft(c, name, shape=(2, 1, 2))
    first = c.chance(0.5)
    for is_spare in first, not first:
        draft.add(small_op(draft, name) if is_spare else identity("conv", 2), 0)
    spare = 1 if first else 2
    graph = draft.builder.finish(3 - spare)
    decode = draft.decode(graph)
    (lo, hi), most = hull(values_at(graph, decode, spare)), draft.spans[spare][1]
    for check in None, Require(lo, hi), Require(lo + 1, I64[1]), Require(most + 1, I64[1]), Clamp(1 << 31, 1 << 32):
        yield case_of(with_check(graph, spare, check), decode)


@WIRING.over(SCALING, (0, 1, 2), (1 << 30, 1 << 62))
def overflow_in_one_node(c: Choices, name: str, at: int, multiplier: int) -> Iterator[Case]:
    """Whichever node it is, and whether or not a clamp hides it or an output needs it."""
    builder = GraphBuilder()
    tensor = builder.input(1, check=Require(*I8))
    for index in range(3):
        op = identity(name, 1, Requant(multiplier=multiplier if index == at else None))
        tensor = builder.node(op, tensor, check=Clamp(-99, 99) if index == at else None)
    yield case_of(builder.finish(at if at == 2 else 3), noise(c, (1, 1, 2)))


@WIRING.over(ALL, [False])
@WIRING.over(SCALING, [True])
def several_inputs(c: Choices, name: str, alike: bool) -> Iterator[Case]:
    draft = plain_draft(c, name, shape=(2, 1, 2))
    second = draft.add_input((2, 1, 2) if alike else (1, 3, 2), Require(-50, 60), (0, 0) if alike else (3, 2))
    spare = draft.add_input((1, 1, 2), Require(0, 9))
    results = [draft.add(small_op(draft, name, source), source) for source in (second, 0)]
    graph = draft.builder.finish(*results)
    good = draft.decode(graph)
    wrong = Decode((good.inputs[0], Tensor((3, 1, 1), (0, 0, 0)), good.inputs[2]))
    tall = Decode((good.inputs[0], noise(c, (2 if alike else 1, 4, 2)).inputs[0], good.inputs[2]))
    unread_wrong = Decode((*good.inputs[:2], Tensor((2, 1, 1), (0, 0))))
    strays = with_value(good, 1, 0, 61), with_value(good, 2, 1, 10), with_value(wrong, 0, 0, 1 << 20)
    yield case_of(graph, good, *strays, wrong, tall, unread_wrong, Decode(good.inputs[:2]))
    yield case_of(replace(graph, inputs=graph.inputs[::-1]), Decode(good.inputs[::-1]))
    yield case_of(with_check(graph, spare, Require(0, I32[1] + 1)), good)
    clamped = replace(with_check(graph, spare, Clamp(3, 4)), outputs=(spare, *results))
    yield case_of(clamped, with_value(good, 2, 0, 99))


@WIRING.over(ALL)
def ids_out_of_order(c: Choices, name: str) -> Iterator[Case]:
    draft, graph = plain_graph(c, name)
    yield case_of(renumbered(graph, (1, 0)), draft.decode(graph))
    draft = chain(c, name, "conv", name)
    graph = draft.builder.finish(3, 1, 2)
    yield case_of(renumbered(graph, (3, 2, 1, 0)), draft.decode(graph))


@WIRING.over(["conv"], ("chain", "fan", "inputs"), (9, 33))
@WIRING.over(["rq"], ("chain", "fan", "inputs"), (17, 65))
@WIRING.over(["rq"], ("chain", "inputs"), [257])
def many_records(c: Choices, name: str, layout: str, count: int) -> Case:
    builder = GraphBuilder()
    sources = [builder.input(1, check=Require(*I8)) for _ in range(count if layout == "inputs" else 1)]
    results: list[int] = []
    for index in range(min(count, 5) if layout == "inputs" else count):
        source = results[-1] if results and layout == "chain" else sources[-1 - index % len(sources)]
        results.append(builder.node(identity(name, 1, Requant(post=(index + 1,))), source))
    outputs = {"chain": [results[-1], results[0]], "fan": shuffled(c, results), "inputs": [*sources, *results]}[layout]
    decode = Decode(tuple([Tensor((1, 1, 1), (value,)) for value in c.integers(len(sources), *I8)]))
    return case_of(builder.finish(*outputs), decode)


@WIRING.over(ALL)
def diamond_of_lifetimes(c: Choices, name: str) -> Case:
    """An early tensor is read again after several others have come and gone."""
    draft = chain(c, name, "conv", name, "conv")
    return draft.case(4, draft.add(small_op(draft, name, 1), 1), draft.add(small_op(draft, name, 0), 0))
