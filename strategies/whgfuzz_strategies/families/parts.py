"""Small graphs that several families are made from."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Check, Graph, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64, Shape, Span, hull, within
from whgfuzz_oracle.ops import Conv, Operator, Requant
from whgfuzz_oracle.rules import ATTESTED_EXTENT
from whgfuzz_oracle.values import OPERATOR_NAMES, Case, Decode, one_input

from ..choices import Choices
from ..draft import Draft
from ..equivalences import identity
from ..numbers import I8, I16, MACHINE_RANGES
from ..space import PLAIN

ALL = OPERATOR_NAMES
SCALING = ("conv", "rq")
ELEMENTWISE = OPERATOR_NAMES[1:]
ACTIVATIONS = OPERATOR_NAMES[2:]
ROUNDINGS = (0, 1, 2)
SIGNS = (1, -1)


def one_node(
    op: Operator, channels: int, source: Span | Check | None, check: Check | None = None, declared: Span = (0, 0)
) -> Graph:
    """A span stands for a require on the input."""
    builder = GraphBuilder()
    required = Require(*source) if isinstance(source, tuple) else source
    builder.node(op, builder.input(channels, check=required, max_h=declared[0], max_w=declared[1]), check=check)
    return builder.finish()


def case_of(graph: Graph, *decodes: Decode) -> Case:
    return Case(encode(graph), decodes)


def planes(*channels: Sequence[int]) -> Decode:
    """One list of values for each channel, repeated to fill a plane that keeps within upstream's extents if it can."""
    count = max(map(len, channels))
    height = -(-count // ATTESTED_EXTENT)
    width = -(-count // height)
    data = [values[index % len(values)] for values in channels for index in range(height * width)]
    return one_input((len(channels), height, width), data)


def on_values(op: Operator, *channels: Sequence[int], span: Span | None = None, check: Check | None = None) -> Case:
    """One node on these values. Without a `span`, the input requires their hull."""
    decode = planes(*channels)
    return case_of(one_node(op, len(channels), span or hull(decode.inputs[0].data), check), decode)


def requantised(c: Choices, name: str, requant: Requant, *channels: Sequence[int]) -> Case:
    """A conv or rq whose accumulators take these values, under a machine type's range if that keeps the profile."""
    count = len(channels)
    op = identity(name, count, requant)
    if isinstance(op, Conv) and 1 < count <= 4 and c.chance(0.5):
        op = replace(op, groups=1, weights=tuple([int(row == at) for row in range(count) for at in range(count)]))
    span = hull([value for values in channels for value in values])

    def fits(source: Span, limit: Span) -> bool:
        stages = requant.bounds([source] * count)
        return all(within(stages[stage], limit) for stage in ("acc+pre", "q", "y"))

    limit = I32 if fits(span, I32) else I64
    wider = [machine for machine in (*MACHINE_RANGES, I64) if within(span, machine)][:1]
    return on_values(op, *channels, span=wider[0] if fits(wider[0], limit) and c.chance(0.7) else span)


def plain_draft(
    c: Choices, name: str, *, span: Span | None = None, shape: Shape | None = None, bits: int = 32
) -> Draft:
    """A draft with one small input, tensor 0, that suits the operator."""
    draft = Draft(c, PLAIN, limit_bits=bits)
    usual = I16 if name == "lut16" else c.pick((I8, I8, (-1000, 2000)))
    draft.add_input(shape or (2, c.integer(2, 3), c.integer(2, 3)), Require(*(span or usual)))
    return draft


def small_op(draft: Draft, name: str, source: int = 0, *, inner: bool = True) -> Operator:
    """A random node of few bytes."""
    op = draft.random_op(name, source, inner=inner)
    table = getattr(op, "table", ())
    return replace(op, step=13, table=table[:: len(table) // 8]) if len(table) > 9 else op


def plain_graph(c: Choices, name: str, **options: Span | Shape) -> tuple[Draft, Graph]:
    draft = plain_draft(c, name, **options)  # type: ignore[arg-type]
    draft.add(small_op(draft, name), 0)
    return draft, draft.builder.finish()


def with_check(graph: Graph, tensor: int, check: Check | None) -> Graph:
    tensors = list(graph.tensors)
    tensors[tensor] = replace(tensors[tensor], check=check)
    return replace(graph, tensors=tuple(tensors))


def with_declared(graph: Graph, max_h: int, max_w: int) -> Graph:
    return replace(graph, inputs=(*graph.inputs[:-1], replace(graph.inputs[-1], max_h=max_h, max_w=max_w)))


def noise(c: Choices, shape: Sequence[int], span: Span = (-9, 9)) -> Decode:
    size = 1
    for extent in shape:
        size *= extent
    return one_input(shape, c.integers(size, *span))
