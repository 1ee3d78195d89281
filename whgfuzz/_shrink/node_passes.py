"""Passes that rebuild a node from its declared fields: with fewer channels, smaller sizes or fewer scalars."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

from msgspec.structs import asdict, replace

from whgfuzz_oracle.field_types import ArrayOf, Block, Integer, Width
from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.layout import WORD
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.fitting import fitted
from whgfuzz_strategies.numbers import I8, around
from whgfuzz_strategies.own.sample import Own, widened
from whgfuzz_strategies.own.search import Wish, find_sample, with_extents
from whgfuzz_strategies.reading import sizing_fields
from whgfuzz_strategies.rewriting import Editor, Program, rewrite

from .subject import Subject, descent, subranges

_MOST_STARTS, _MOST_STAND_INS = 6, 3


def _parts_for(op: Operator, channels: int, keep: Sequence[int]) -> dict[str, Any]:
    """What the kept channels have of each block, and of each array that seems to have a row for each channel."""
    parts: dict[str, Any] = {}
    for name, type_ in op.fields():
        value: Any = getattr(op, name, None)
        if isinstance(type_, Block) and value.distinct_channels() == channels:
            parts[name] = value.selecting(keep)
        elif isinstance(type_, ArrayOf) and value and len(value) % channels == 0:
            row = len(value) // channels
            parts[name] = tuple([entry for at in keep for entry in value[at * row : (at + 1) * row]])
    return parts


def on_fewer_channels(
    op: Operator, channels: int, kept: Sequence[Sequence[int]], scalars: int, changes: Mapping[str, Any]
) -> Operator | None:
    """`kept` has the channels that each source keeps, and the first had `channels`."""
    counts = list(map(len, kept))
    plain = fitted(op, counts, scalars, changes)
    if plain is None:
        return None
    parts = _parts_for(op, channels, kept[0])
    parts = {
        name: part
        for name, part in parts.items()
        if isinstance(part, Requant) or len(part) == len(getattr(plain, name))
    }
    return fitted(op, counts, scalars, {**changes, **parts})


def _lower_fields(op: Operator, names: Iterable[str]) -> Iterator[dict[str, int]]:
    for name in names:
        if isinstance(value := getattr(op, name), int):
            yield from (
                {name: less} for less in dict.fromkeys((1, 2, value // 2, value - 1)) if 0 < less < value <= 1 << 16
            )


def _rebuilt(
    subject: Subject, node: Node, count: int, part: int, changes: Mapping[str, int], only: int | None = None
) -> Editor | None:
    """Each source, or `only` one, keeps its `part`-th run of `count` channels. None if the node cannot read those."""
    graph, editor, kept = subject.graph, Editor(subject), {}
    for source in node.sources:
        channels = graph.tensors[source].channels
        start = max(min(part * count, channels - count), 0)
        kept[source] = range(start, min(start + count, channels)) if only in (None, source) else range(channels)
    lists = [kept[source] for source in node.sources]
    op = on_fewer_channels(node.op, graph.tensors[node.source].channels, lists, graph.scalars, changes)
    counts = list(map(len, lists))
    if op is None:
        return None
    spans = [subject.interval(source) or I64 for source in node.sources]
    if subject.has_result_bounds(node) and op.stages(spans, counts).unmet is not None:
        return None
    editor.set_op(node.result, op)
    editor.set_channels(node.result, op.count_from("result_channels", *counts))
    for source, keep in kept.items():
        editor.keep_channels(source, keep)
    return editor


@rewrite("*[readers=0]")
def rebuild_smaller(subject: Subject, node: Node) -> Iterator[Editor]:
    """Fields move along with the channels, since an operator may tie the two together."""
    op = node.op
    if isinstance(op, Conv) or not all(map(subject.is_input, node.sources)):
        return
    channels = max(subject.graph.tensors[source].channels for source in node.sources)
    counts = sorted({*range(1, 10), 16, channels // 4, channels // 2, *[channels - cut for cut in descent(channels)]})
    for count in [count for count in counts if 0 < count < channels <= 1 << 12]:
        is_valid = _rebuilt(subject, node, count, 0, {}) is not None
        names = sorted(sizing_fields(type(op))) if is_valid else op.__struct_fields__
        parts = range(-(-channels // count))
        for changes, part in product([{}, *_lower_fields(op, names)], sorted({*parts[:_MOST_STARTS], parts[-1]})):
            if editor := _rebuilt(subject, node, count, part, changes):
                yield editor
        for source in dict.fromkeys(node.sources) if node.other_sources else ():
            if editor := _rebuilt(subject, node, count, 0, {}, only=source):
                yield editor


def _lower_sizes(value: int) -> list[int]:
    around_powers = around(*[1 << bits for bits in range(3, value.bit_length())])
    return sorted(
        {less for less in (*range(1, 8), *around_powers, *[value - cut for cut in descent(value)]) if less < value}
    )


def redraw_smaller(subject: Subject) -> Iterator[Case]:
    """A size may be tied to arrays, extents and ranges all at once, so a node with a lower one is drawn afresh."""
    spec, (node, *others) = subject.solution.spec, subject.graph.nodes
    if others or node.op.name not in spec.own_names or not subject.decodes:
        return
    own, c = Own(spec, node.op.name), SeededChoices(0)
    numbers = {name: value for name, value in asdict(node.op).items() if isinstance(value, int)}
    channels = subject.graph.tensors[node.source].channels
    for name in sorted(sizing_fields(own.kind).intersection(numbers)):
        for less in _lower_sizes(numbers[name]) if 2 < numbers[name] <= 1 << 16 else ():
            wish = Wish(fields=numbers | {name: less}, sources=len(node.sources), channels=channels, attempts=9)
            if sample := find_sample(c, own, wish):
                sample = with_extents(sample, 1, 1) or sample
                yield sample.case(sample.decode(c))
                sample = widened(c, sample)
                yield sample.case(sample.decode(c, "maximum"))


def drop_scalars(subject: Subject) -> Iterator[Editor]:
    graph, every = subject.graph, range(subject.graph.scalars)
    for keep in [(), *subranges(len(every))] if every else ():
        nodes = []
        for node in graph.nodes:
            channels = [graph.tensors[source].channels for source in node.sources]
            op = None if isinstance(node.op, Conv) else fitted(node.op, channels, len(keep), {})
            nodes.append(replace(node, op=op or node.op))
        decodes = [
            replace(
                decode,
                scalars=(
                    *[decode.scalars[at] for at in keep if at < len(decode.scalars)],
                    *decode.scalars[len(every) :],
                ),
            )
            for decode in subject.decodes
        ]
        yield Editor(Program(replace(graph, nodes=tuple(nodes), scalars=len(keep)), tuple(decodes)))


def with_other_operators(subject: Subject, node: Node) -> list[Editor]:
    """The node as each of the spec's operators that can read its first source, the fewest bytes first."""
    spec, graph, span = subject.solution.spec, subject.graph, subject.interval(node.source) or I8
    wish = Wish(
        spans=[span], channels=graph.tensors[node.source].channels, scalars=graph.scalars, calm=True, attempts=12
    )
    owns = [Own(spec, name) for name in spec.own_names if name != node.op.name]
    samples = [find_sample(SeededChoices(0), own, replace(wish, sources=own.source_counts[0])) for own in owns]
    editors = []
    for sample in sorted(filter(None, samples), key=lambda one: bytes_of(one.op, len(one.spans))):
        editor = Editor(subject)
        editor.set_node(node.result, sample.op, [node.source] * len(sample.spans))
        editor.set_channels(node.result, sample.op.count_from("result_channels", *sample.channels))
        editors.append(editor)
    return editors


def bytes_of(op: Operator, sources: int) -> int:
    return len(op.encode()) + WORD.size * sources


@lru_cache(maxsize=16)
def _shortest_operators(spec: Spec) -> list[Operator]:
    """Of one source, each with its numbers at two sizes, so that some of them give a result that tells."""
    wish = Wish(spans=[I8], channels=1, scalars=0, sources=1, calm=True, attempts=12)
    owns = [Own(spec, name) for name in spec.names if name != Conv.name and 1 in spec.by_name[name].sources]
    samples = filter(None, [find_sample(SeededChoices(0), own, wish) for own in owns])
    found: list[Operator | None] = []
    for op in sorted([sample.op for sample in samples], key=lambda op: len(op.encode()))[:_MOST_STAND_INS]:
        numbers = [name for name, type_ in op.fields() if isinstance(type_, Integer) and not isinstance(type_, Width)]
        found += [fitted(op, [1], 0, dict.fromkeys(numbers, value)) for value in (3, 8)]
    return list(dict.fromkeys(filter(None, found)))


def with_stand_ins(subject: Subject) -> Iterator[tuple[Editor, Operator]]:
    """A node as an operator of fewer bytes, with its equals and then alone. Only its place in the graph may matter."""
    graph = subject.graph
    for node in sorted(graph.nodes, key=lambda node: -bytes_of(node.op, len(node.sources))):
        channels = graph.tensors[node.source].channels
        equals = [other for other in graph.nodes if other.op == node.op]
        for short in _shortest_operators(subject.solution.spec):
            op = fitted(short, [channels], graph.scalars, {})
            if op is None or bytes_of(op, 1) >= bytes_of(node.op, len(node.sources)):
                continue
            for group in [equals, [node]] if len(equals) > 1 else [equals]:
                editor = Editor(subject)
                for member in group:
                    editor.set_node(member.result, op, [member.source])
                    editor.set_channels(member.result, op.count_from("result_channels", channels))
                yield editor, op
