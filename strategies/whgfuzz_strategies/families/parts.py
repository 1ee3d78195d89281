"""Small graphs that several families are made from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Check, Graph, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64, Shape, Span, clip, hull, magnitude, within
from whgfuzz_oracle.model import load_parsed
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Sigmoid
from whgfuzz_oracle.rules import ATTESTED_EXTENT
from whgfuzz_oracle.values import Case, Decode, one_input

from ..choices import Choices
from ..draft import Draft
from ..equivalences import identity
from ..numbers import I8, I16, MACHINE_RANGES, nonzero, of_bits
from ..space import PLAIN

ALL = OPERATOR_NAMES
SCALING = ("conv", "rq")
ELEMENTWISE = OPERATOR_NAMES[1:]
ACTIVATIONS = OPERATOR_NAMES[2:]
ROUNDINGS = (0, 1, 2)
SIGNS = (1, -1)
SENSITIVE_VALUES = (-128, -37, -6, -1, 2, 7, 45, 127, -20000, 30000)


def one_node(
    op: Operator, channels: int, source: Span | Check | None, check: Check | None = None, declared: Span = (0, 0)
) -> Graph:
    """A span stands for a require on the input."""
    builder = GraphBuilder()
    required = Require(*source) if isinstance(source, tuple) else source
    builder.node(op, builder.input(channels, check=required, max_h=declared[0], max_w=declared[1]), check=check)
    return builder.finish()


def side_by_side(ops: Sequence[Operator], channels: int, check: Check) -> Graph:
    builder = GraphBuilder()
    source = builder.input(channels, check=check)
    return builder.finish(*[builder.node(op, source) for op in ops])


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
        stages = requant.stages_for([source] * count)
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


def plain_graph(c: Choices, name: str, *, span: Span | None = None, shape: Shape | None = None) -> tuple[Draft, Graph]:
    draft = plain_draft(c, name, span=span, shape=shape)
    draft.add(small_op(draft, name), 0)
    return draft, draft.builder.finish()


def with_declared(graph: Graph, max_h: int, max_w: int) -> Graph:
    return replace(graph, inputs=(*graph.inputs[:-1], replace(graph.inputs[-1], max_h=max_h, max_w=max_w)))


def noise(c: Choices, shape: Sequence[int], span: Span = (-9, 9)) -> Decode:
    size = 1
    for extent in shape:
        size *= extent
    return one_input(shape, c.integers(size, *span))


def distinct_channels(c: Choices, channels: int, *, everything: bool = False) -> Requant:
    """A different parameter in every channel, and every bit of the accumulator still shows."""
    parameters = {
        "multiplier": tuple(c.integers(channels, 4, 99)),
        "shift": tuple(c.integers(channels, 0, 2)),
        c.pick(("pre", "post")): tuple(c.integers(channels, -999, 999)),
    }
    if not everything:
        name = c.pick(list(parameters))
        parameters = {name: parameters[name]}
    return replace(Requant(rounding=c.pick(ROUNDINGS)), **parameters)


def alike_but_one(c: Choices, field: str, channels: int, odd: int) -> tuple[int, ...]:
    """Numbers for a field of a block. The odd channel's results reach further than the others'."""
    usual, far = {"multiplier": (3, c.pick((11, -11))), "shift": (3, 1)}.get(field, (5, c.pick((9999, -9999))))
    return tuple([far if at == odd else usual for at in range(channels)])


def filled(c: Choices, conv: Conv, shape: Shape, span: Span, weight_span: Span = I8) -> Case:
    """Gives the conv weights and an input in which no term is 0."""
    count = conv.out_channels * shape[0] // conv.groups * conv.kernel[0] * conv.kernel[1]
    conv = replace(conv, weights=tuple(nonzero(c, count, weight_span)))
    return case_of(one_node(conv, shape[0], span), one_input(shape, nonzero(c, shape[0] * shape[1] * shape[2], span)))


def activation(c: Choices, name: str, span: Span) -> Operator:
    """A node that keeps the ends of the span apart from their neighbours, and within acc32 if the span is."""
    in_frac = clip(magnitude(span).bit_length() - c.integer(0, 2), (0, 62))
    if name == "lut16":
        return Lut16(table=tuple(c.integers(5, *I32)), step=14, rounding=c.pick(ROUNDINGS))
    if name == "sigmoid":
        return Sigmoid(in_frac=in_frac, out_frac=30)
    if name == "elu":
        return Elu(in_frac=in_frac, alpha=of_bits(c, 31))
    return L2Norm(out_frac=30, eps=min(magnitude(span) ** 2, I32[1]))


def window(c: Choices, kernel: Span, stride: Span = (1, 1), pad: Span = (0, 0), channels: int = 1) -> Conv:
    weights = nonzero(c, channels * channels * kernel[0] * kernel[1], (-99, 99))
    return Conv(weights=tuple(weights), out_channels=channels, kernel=kernel, stride=stride, pad=pad)


def along(axis: int, value: int, other: int) -> Span:
    return (other, value) if axis else (value, other)


def variants(op: Operator) -> Iterator[Operator]:
    """The same node with one parameter changed."""
    for field in sorted(op.__struct_fields__, key=lambda name: name != "table"):
        value = getattr(op, field)
        if field in ("weights", "table"):
            for at in len(value) // 2, len(value) - 1:
                yield replace(op, **{field: (*value[:at], value[at] ^ 64, *value[at + 1 :])})
        elif field in ("stride", "pad"):
            yield replace(op, **{field: (value[0], value[1] + 1)})
        elif field in ("in_frac", "out_frac", "alpha", "eps", "rounding"):
            yield replace(op, **{field: value // 2 if value else 1})
        elif isinstance(value, Requant):
            for change in {"rounding": 0}, {"shift": 3}, {"multiplier": 5}, {"post": (3,)}:
                yield replace(op, requant=replace(value, **change))


def sensitive(name: str) -> Operator:
    """A node of one channel in which every parameter shows on `SENSITIVE_VALUES`."""
    return {
        "lut16": Lut16(table=(-900, 101, 4000), step=15, rounding=1),
        "sigmoid": Sigmoid(in_frac=4, out_frac=12),
        "elu": Elu(in_frac=4, alpha=1000),
        "l2norm": L2Norm(out_frac=12, eps=4000),
    }.get(name) or identity(name, 1, Requant(multiplier=3, shift=2, rounding=1, post=(2,)))


def values_at(graph: Graph, decode: Decode, tensor: int) -> list[int]:
    values: list[int] = load_parsed(graph).values(decode)[tensor].ravel().tolist()
    return values


def chain(c: Choices, *names: str) -> Draft:
    draft = plain_draft(c, names[0], shape=(2, 2, 2))
    for source, name in enumerate(names):
        draft.add(small_op(draft, name, source), source)
    return draft
