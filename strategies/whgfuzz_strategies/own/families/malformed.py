"""A valid node with one thing changed: a field, a length, an id or a channel count."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import cycle, islice, product

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import SpecError
from whgfuzz_oracle.field_types import ArrayOf, Block, Context, FieldType, Integer, Width, Zeros
from whgfuzz_oracle.graph import Clamp, Node, TensorSpec, node_of
from whgfuzz_oracle.integers import U32_MAX
from whgfuzz_oracle.layout import WORD, outline
from whgfuzz_oracle.payloads import field_bytes
from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.values import Case
from whgfuzz_oracle.variants import with_field_type

from ...choices import Choices
from ...fitting import context_of
from ...numbers import around, inside
from ...random_graphs import draft_for, extend
from ...space import Space
from ..sample import Own, Sample, Standing
from ..search import Wish, find_sample, some_sample
from .registry import each_place, for_each_operator

_MOST_CUTS = 40


def _tiny(c: Choices, own: Own, sources: int = 0) -> Sample:
    return find_sample(c, own, Wish(sources=sources, calm=True, standing=Standing.ACC32)) or some_sample(c, own)


def _with_payload(sample: Sample, payload: bytes) -> Case:
    data = sample.case().graph
    start = outline(data, sample.own.spec).payloads[0].start
    return Case(data[: start - WORD.size] + WORD.pack(len(payload)) + payload)


def _wrong_numbers(type_: Integer, value: int, node: Context) -> list[int]:
    """Just past each limit, far past, and a valid value with a high bit set, which a narrow read would not see."""
    lo, hi = type_.allowed(node)
    high_bits = [value ^ 1 << bit for bit in (4 * type_.size, 8 * type_.size - 2, 8 * type_.size - 1)]
    candidates = [*around(lo, hi, *type_.one_of or ()), hi + 2, 0, *type_.storable, *high_bits]
    allowed = type_.one_of or range(lo, hi + 1)
    return [number for number in inside(candidates, type_.storable) if number not in allowed]


def _wrong_bytes(type_: FieldType, part: bytes, node: Context) -> Iterator[bytes]:
    if isinstance(type_, Zeros):
        yield from (part[:at] + bytes([0x80 if at % 2 else 1]) + part[at + 1 :] for at in range(min(len(part), 16)))
    elif isinstance(type_, Integer):
        value = int.from_bytes(part, "little", signed=type_.is_signed)
        yield from map(type_.write, _wrong_numbers(type_, value, node))
    elif isinstance(type_, ArrayOf) and not type_.width_field:
        size = type_.entry.size
        for entry in map(type_.entry.write, _wrong_numbers(type_.entry, 1, node)[:4] if part else ()):
            yield from (entry + part[size:], part[:-size] + entry)
        yield from (part + part[-size:], part[:-size])
    elif isinstance(type_, Block):
        # A plain block: its mode, three kinds, two widths, two zeros and one shift.
        for at, value in (0, 3), (1, 3), (2, 3), (3, 0), (3, 3), (4, 4), (5, 4), (6, 1), (7, 0x80), (8, 128):
            yield part[:at] + bytes([value]) + part[at + 1 :]


@for_each_operator("malformed", lambda own: range(len(own.kind.fields())), (True, False))
def wrong_field(c: Choices, own: Own, index: int, calm: bool) -> Iterator[Case]:
    name, type_ = own.kind.fields()[index]
    if not calm and not isinstance(type_, Integer):
        return
    sample = _tiny(c, own) if calm else some_sample(c, own)
    parts, node = field_bytes(own.kind.fields(), sample.op), context_of(sample.op, sample.channels, sample.scalars)
    for wrong in _wrong_bytes(type_, parts[index], node):
        yield _with_payload(sample, b"".join([*parts[:index], wrong, *parts[index + 1 :]]))
    if isinstance(type_, Integer) and not isinstance(type_, Width):
        yield from _past_a_limit_alone(c, sample, name, type_, node)


@cache
def _without_limits(own: Own, name: str, type_: Integer) -> Own:
    any_value = next(base for base in type(type_).__mro__ if "size" in vars(base))()
    return Own(own.spec.with_kind(with_field_type(own.kind, name, any_value)), own.name)


def _past_a_limit_alone(c: Choices, sample: Sample, name: str, type_: Integer, node: Context) -> Iterator[Case]:
    """With the channels, arrays and other fields that would suit the wrong value, so that only its limit tells."""
    lo, hi = type_.allowed(node)
    for value in inside([lo - 1, hi + 1], type_.storable):
        own = _without_limits(sample.own, name, type_)
        # The operator's code was not written for this value, and may well fail on it.
        with suppress(SpecError):
            found = find_sample(c, own, Wish(fields={name: value}, scalars=sample.scalars, calm=True, attempts=6))
            if found:
                yield found.case()


@for_each_operator("malformed")
def wrong_lengths(c: Choices, own: Own) -> Iterator[Case]:
    sample = _tiny(c, own)
    data, payload = sample.case().graph, sample.op.encode()
    yield from (_with_payload(sample, payload + bytes(extra)) for extra in (1, 2, 4, 8))
    yield Case(data + b"\0")
    at = len(data) - len(payload) - WORD.size
    for length in inside([0, len(payload) - 1, len(payload) + 1, len(payload) + 65536, U32_MAX], (0, U32_MAX)):
        if length != len(payload):
            yield Case(data[:at] + WORD.pack(length) + payload)


@for_each_operator("malformed")
def wrong_number_of_sources(c: Choices, own: Own) -> Iterator[Case]:
    sample = _tiny(c, own)
    graph, data = sample.graph(), sample.case().graph
    (node,), (at,) = graph.nodes, outline(data, own.spec).nodes
    for count in sorted({0, 1, 2, own.source_counts[0] - 1, own.source_counts[-1] + 1} - {256, *own.source_counts}):
        yield Case(data[: at + 1] + bytes([count]) + data[at + 2 :])
        if count:
            other = node_of(node.op, list(islice(cycle(node.sources), count)), node.result)
            yield sample.case(graph=replace(graph, nodes=(other,)))
    yield from (
        Case(data[: at + offset] + bytes([value]) + data[at + offset + 1 :])
        for offset, value in ((2, 0), (2, 2), (3, 1))
    )


@for_each_operator("malformed", each_place)
def wrong_source(c: Choices, own: Own, place: tuple[int, int]) -> Iterator[Case]:
    """Past the last tensor, with valid low bits, the node's own result, and one that is defined later or never."""
    sample = _tiny(c, own, sources=place[0])
    graph, source = sample.graph(), place[1] % len(sample.spans)
    (node,), count = graph.nodes, len(graph.tensors)

    def reading(tensor: int) -> Node:
        return node_of(node.op, [tensor if at == source else at for at in node.sources], node.result)

    for tensor in count, 256 + source, 65536 + source, U32_MAX, node.result:
        yield sample.case(graph=replace(graph, nodes=(reading(tensor),)))
    for tensor, nodes in (source, ()), (node.result, (replace(node, result=count),)):
        extra = TensorSpec(graph.tensors[tensor].channels, Clamp(*sample.spans[source]))
        yield sample.case(graph=replace(graph, tensors=(*graph.tensors, extra), nodes=(reading(count), *nodes)))


@for_each_operator("malformed", (True, False, False))
def other_channel_counts(c: Choices, own: Own, calm: bool) -> Iterator[Case]:
    """In one tensor, and in all at once. Some of these graphs may be valid."""
    sample = _tiny(c, own) if calm else some_sample(c, own)
    graph, every = sample.graph(), range(len(sample.spans) + 1)
    for chosen, change in product([*[[tensor] for tensor in every[-4:]], every], (-1, 1, 256)):
        tensors = [
            replace(tensor, channels=tensor.channels + change) if at in chosen else tensor
            for at, tensor in enumerate(graph.tensors)
        ]
        yield sample.case(graph=replace(graph, tensors=tuple(tensors)))


@for_each_operator("truncated")
def cut_short(c: Choices, own: Own) -> Iterator[Case]:
    """At each byte of the node, and inside the payload with the node's length agreeing."""
    sample = _tiny(c, own)
    data, payload = sample.case().graph, sample.op.encode()

    def cuts(start: int, end: int) -> list[int]:
        return sorted({*range(start, end)[:_MOST_CUTS], *range(start, end)[-3:]})

    yield from (Case(data[:length]) for length in cuts(outline(data, own.spec).nodes[0], len(data)))
    yield from (_with_payload(sample, payload[:length]) for length in cuts(0, len(payload)))


def unknown_numbers(c: Choices, spec: Spec, name: str) -> Iterator[Case]:
    """Those next to the spec's, and those that the built-in operators no longer have."""
    draft = draft_for(c, Space(spec=spec, ops=(name,)), [name])
    extend(draft, name)
    data = encode(draft.finish(), spec)
    (at,), code = outline(data, spec).nodes, spec.by_name[name].code
    for number in inside([0, *around(*spec.by_code), *BUILT_IN.by_code, code ^ 0x80, code ^ 0x10, 255], (0, 255)):
        if number not in spec.by_code:
            yield Case(data[:at] + bytes([number]) + data[at + 1 :])
