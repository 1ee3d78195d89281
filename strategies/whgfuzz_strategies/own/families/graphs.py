"""An operator among others, over several decodes, and with scalars."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice

from msgspec.structs import replace

from whgfuzz_oracle.arrays import to_array
from whgfuzz_oracle.authoring import Unmet
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Clamp, Graph, Node, Require
from whgfuzz_oracle.integers import I64, clip
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Decode

from ...choices import MANY, Choices, shuffled
from ...draft import Draft
from ...families.optimised import large_node, small_tangle
from ...families.parts import values_at
from ...inputs import with_stray, with_value
from ...numbers import around, inside
from ...random_graphs import draft_for, extend
from ...reading import integer_values
from ...rewriting import renumbered, with_check
from ...scalars import NotedScalars
from ...space import PLAIN, Space
from ..growth import on_tensors
from ..sample import Own, Standing, boundary, field_knobs
from ..search import some_sample, telling_sample, with_extents
from .registry import each_operator, each_source, for_each_operator
from .values import swept

_QUIET = frozenset({"checks", "refusals", "declared", "long-axis"})


def _draft(c: Choices, spec: Spec, *names: str) -> Draft:
    space = Space(spec=spec, ops=spec.names, without=_QUIET, avoid=PLAIN.avoid - {"size"}, max_extent=16)
    return draft_for(c.recipe(MANY), space, names)


def _values_at(graph: Graph, decode: Decode, tensor: int) -> list[int]:
    with suppress(Refusal):
        return sorted(values_at(graph, decode, tensor))
    return []


def _pair(c: Choices, spec: Spec, first: str, second: str) -> Iterator[Case]:
    """Plain, with the inner tensor as an output, and with a clamp and requires that bite on it or just do not."""
    draft = _draft(c, spec, first, second)
    inner = extend(draft, first, inner=True)
    last = extend(draft, second, inner)
    graph = draft.finish()
    graphs, decode = [graph, draft.finish(*shuffled(c, (inner, last)))], draft.decode(graph)
    if values := _values_at(graph, decode, inner):
        graphs.append(with_check(graph, inner, Clamp(values[len(values) // 4], values[-1 - len(values) // 4])))
        lo, hi = values[0], values[-1]
        spans = (lo, hi), c.pick(((min(lo + 1, I64[1]), I64[1]), (I64[0], max(hi - 1, I64[0]))))
        graphs += [with_check(graph, inner, Require(*span)) for span in spans]
    return (Case(encode(one, spec), (decode,)) for one in graphs)


@for_each_operator("pair", each_operator)
def before_another(c: Choices, own: Own, other: str) -> Iterator[Case]:
    return _pair(c, own.spec, own.name, other)


@for_each_operator("pair", lambda own: own.spec.built_in_names, range(2))
def after_a_built_in(c: Choices, own: Own, other: str, _: int) -> Iterator[Case]:
    return _pair(c, own.spec, other, own.name)


def _helper(c: Choices, own: Own) -> str:
    return "conv" if "conv" in own.spec.names and c.chance(0.6) else own.name


def _node_after_others(c: Choices, own: Own, inner: bool) -> tuple[Draft, Node]:
    draft = _draft(c, own.spec, own.name)
    extend(draft, own.name, extend(draft, _helper(c, own), inner=True) if inner else None, inner=True)
    return draft, draft.finish().nodes[-1]


@for_each_operator("wiring", each_source, (False, True), ("reader", "output"), range(2))
def source_still_needed(c: Choices, own: Own, source: int, inner: bool, need: str, _: int) -> Case:
    """The node could run in place, were its source not read again or returned."""
    draft, node = _node_after_others(c, own, inner)
    shared = node.sources[source]
    return draft.case(node.result, shared if need == "output" else extend(draft, _helper(c, own), shared))


@for_each_operator("wiring", lambda own: [count for count in own.source_counts[:3] if count > 1], range(6))
def related_sources(c: Choices, own: Own, count: int, _: int) -> Iterator[Case]:
    """One tensor in every place, a tensor with its own descendant in either order, and two branches that meet."""
    for layout in (0, 0), (1, 1), (0, 1), (1, 0), (1, 2), (2, 1):
        draft, node = _node_after_others(c, own, inner=False)
        tensors = [node.source, node.result]
        if 2 in layout and (branch := on_tensors(draft, own, node.sources, len(node.sources), inner=True)) is not None:
            tensors.append(branch)
        sources = [tensors[layout[at % 2] % len(tensors)] for at in range(count)]
        if (result := on_tensors(draft, own, sources, count)) is not None:
            yield draft.case(result, *sources[1:2] if c.chance(0.4) else ())


@for_each_operator("wiring", range(3))
def unneeded_or_renumbered(c: Choices, own: Own, _: int) -> Iterator[Case]:
    """An unneeded node's check, bounds and refusals all still count."""
    draft, node = _node_after_others(c, own, inner=c.chance(0.5))
    graph = draft.finish(extend(draft, _helper(c, own), node.source))
    decode, most = draft.decode(graph), draft.spans[node.result][1]
    lowest = _values_at(graph, decode, node.result)[:1]
    checks = [None, *[Require(min(value + 1, I64[1]), I64[1]) for value in (*lowest, most)], Clamp(1 << 31, 1 << 32)]
    graphs = [with_check(graph, node.result, check) for check in checks]
    graphs.append(renumbered(draft.finish(node.result), range(len(graph.tensors))[::-1]))
    return (Case(encode(one, own.spec), (decode,)) for one in graphs)


@for_each_operator("wiring", range(2))
def long_lifetimes(c: Choices, own: Own, _: int) -> Case:
    draft, node = _node_after_others(c, own, inner=False)
    latest = node.result
    for _ in range(3):
        latest = extend(draft, _helper(c, own), latest, inner=True)
    return draft.case(latest, extend(draft, own.name, node.result), extend(draft, own.name, node.source))


@for_each_operator("state", range(3))
def sequences(c: Choices, own: Own, _: int) -> Iterator[Case]:
    sample = telling_sample(c, own) or some_sample(c, own)
    first, second = sample.decode(c), sample.decode(c)
    last = len(first.inputs) - 1
    almost = with_value(first, last, len(first.inputs[last].data) - 1, c.integer(*sample.spans[last]))
    yield sample.case(
        first, second, first, first, almost, replace(first, scalars=second.scalars), sample.decode(c, "one-hot")
    )
    sized = filter(None, (with_extents(sample, *extents) for extents in ((4, 4), (2, 3), (3, 2), (1, 1), (5, 6))))
    yield sample.case(*[one.decode(c) for one in sized])
    # Each refusal comes twice, since a test may be skipped for arguments that were seen last.
    refused = (
        with_stray(c, sample.graph(), first),
        replace(first, inputs=first.inputs[1:]),
        replace(first, scalars=(*first.scalars, 0)),
    )
    yield sample.case(first, *[decode for one in refused for decode in (one, one, second)])


@for_each_operator("state", range(2))
def lookalike_graphs(c: Choices, own: Own, _: int) -> Iterator[Case]:
    """Consecutive graphs of one length that differ in a single parameter, for caches keyed by too little."""
    sample = telling_sample(c, own) or some_sample(c, own)
    for case in swept(c, sample):
        yield case
        for knob in field_knobs(sample):
            turned = knob.turn(knob.value // 2 if knob.value > 1 else knob.value + 1)
            if turned and turned.standing > Standing.REFUSED:
                yield turned.case(*case.decodes)


@for_each_operator("scalar", lambda own: range(12 if own.kind.takes("scalars") and own.spec.scalars else 0))
def scalars_at_their_limits(c: Choices, own: Own, _: int) -> Iterator[Case]:
    sample = telling_sample(c, own) or some_sample(c, own)
    decode = sample.decode(c)
    arrays = list(map(to_array, decode.inputs))

    def accepts(scalars: Sequence[int]) -> bool:
        with suppress(Unmet):
            sample.op.run(arrays, sample.spans, sample.stages, scalars)
            return True
        return False

    def with_scalar(at: int, value: int) -> tuple[int, ...]:
        return *decode.scalars[:at], value, *decode.scalars[at + 1 :]

    def limit_toward(at: int, far: int) -> tuple[int, ...]:
        if accepts(with_scalar(at, far)):
            return (far,)
        guesses = around(*integer_values(sample.op))
        return boundary(decode.scalars[at], far, lambda value: accepts(with_scalar(at, value)), guesses)

    if not accepts(noted := NotedScalars(decode.scalars)):
        return
    for at in sorted(set(noted.read))[:3]:
        # The last few have the low bits of a value that is accepted.
        values = [*limit_toward(at, I64[0]), *limit_toward(at, I64[1]), 0, -1, *I64]
        values += [decode.scalars[at] + (sign << bits) for sign, bits in ((1, 16), (1, 32), (-1, 32))]
        decodes = [replace(decode, scalars=with_scalar(at, value)) for value in inside(values, I64)]
        yield sample.case(*decodes, decode)
        yield sample.case(*[one for one in decodes[:4] for _ in range(2)])
    unread = [value if at in noted.read else c.pick((*I64, value ^ 1)) for at, value in enumerate(decode.scalars)]
    yield sample.case(replace(decode, scalars=tuple(unread)))


def scalar_counts(c: Choices, spec: Spec, name: str, count: int) -> Iterator[Case]:
    """The number that the header asks for, and decodes with that many and with other numbers."""
    draft = _draft(c, spec, name)
    draft.scalars = clip(count, (1, spec.scalars))
    extend(draft, name)
    decode = draft.decode(draft.finish())
    lengths = sorted(
        {
            0,
            min(count, spec.scalars + 2) + 1,
            *[length for length in (count - 1, count) if 0 <= length <= spec.scalars + 1],
        }
    )
    decodes = [replace(decode, scalars=tuple(islice(cycle(decode.scalars), length))) for length in lengths]
    yield Case(encode(replace(draft.finish(), scalars=count), spec), tuple(decodes))


@for_each_operator("layer_cover", range(5))
def at_a_real_size(c: Choices, own: Own, _: int) -> Case:
    return large_node(c, own.spec, own.name)


@for_each_operator("coincidence", range(10))
def in_a_tangle(c: Choices, own: Own, _: int) -> Case:
    return small_tangle(c, own.spec, own.name, _helper(c, own), c.pick(own.spec.names))
