"""The built-in families' vectors under a spec: renumbered, or with their block moved into one of its operators."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.codec import encode, parse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.field_types import Block
from whgfuzz_oracle.graph import Graph, GraphBuilder, Require
from whgfuzz_oracle.model import check_before_bounds
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.translation import from_built_in
from whgfuzz_oracle.values import Case, Decode, Tensor

from ...choices import Choices, SeededChoices
from ...families.family import Builder, Plan
from ...fitting import fitted
from ...inputs import decode_of
from ..sample import Own, Sample
from ..search import Wish, block_stage, find_sample


def renumbered_cases(spec: Spec, builder: Builder, c: Choices, *arguments: Any) -> Iterator[Case]:
    for case in Plan(builder, arguments).build(c):
        if (graph := from_built_in(case.graph, spec)) is not None:
            yield Case(graph, case.decodes)


class Host(NamedTuple):
    """A block whose accumulator is one source as it stands, in a sample whose other fields do little."""

    sample: Sample
    block: str
    source: int


def hosts_in(own: Own) -> list[Host]:
    c, found = SeededChoices(own.name), dict[str, Host]()
    spans = [(-9 - source, 20 + source) for source in range(own.source_counts[0])]
    for _ in range(12 if any(isinstance(type_, Block) for _, type_ in own.kind.fields()) else 0):
        sample = find_sample(c, own, Wish(sources=len(spans), spans=spans, channels=2, calm=True, attempts=3))
        for block in sample.op.blocks() if sample else ():
            if sample and (acc := sample.stages.get(block_stage(sample.op, block, "acc"))) in spans:
                found.setdefault(block, Host(sample, block, spans.index(acc)))
    return list(found.values())


def _moved(c: Choices, host: Host, graph: Graph, decodes: Sequence[Decode]) -> Iterator[Case]:
    (requant,), (source, result) = graph.nodes[0].op.blocks().values(), graph.tensors
    sample, count = host.sample, len(host.sample.spans)
    op = fitted(sample.op, [source.channels] * count, sample.scalars, {host.block: requant})
    if op is None:
        return
    # The other sources mostly add nothing, so that the result stays at the edge that the vector aims at.
    rest = c.pick(((0, 0), (0, 0), (-1, 1)))
    builder = GraphBuilder()
    checks = [source.check if at == host.source else Require(*rest) for at in range(count)]
    builder.node(op, *[builder.input(source.channels, check=check) for check in checks], check=result.check)
    moved = builder.finish(scalars=sample.scalars)

    def spread(tensor: Tensor) -> Decode:
        others = [Tensor(tensor.shape, tuple(c.integers(len(tensor.data), *rest))) for _ in range(count - 1)]
        return decode_of(c, moved, [*others[: host.source], tensor, *others[host.source :]])

    yield Case(
        encode(moved, sample.own.spec), tuple([spread(one.inputs[0]) for one in decodes if len(one.inputs) == 1])
    )


def moved_into(c: Choices, host: Host, plan: Plan) -> Iterator[Case]:
    for case in plan.build(c):
        with suppress(Refusal):
            graph = parse(case.graph)
            check_before_bounds(graph)
            is_alone = len(graph.nodes) == 1 and len(graph.tensors) == 2 and graph.nodes[0].source == 0
            if is_alone and graph.nodes[0].op.name == BARE_BLOCK:
                yield from _moved(c, host, graph, case.decodes)
