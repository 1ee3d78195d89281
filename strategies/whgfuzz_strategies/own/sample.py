"""One node on its own, with sources that suit it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.field_types import ArrayOf, Integer, Width
from whgfuzz_oracle.graph import Check, Graph, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64, Shape, Span, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.stages import Stages
from whgfuzz_oracle.values import Case, Decode

from ..choices import Choices, shuffled
from ..fitting import context_of, fitted
from ..inputs import patterned
from ..numbers import around
from ..reading import constants_of, sizing_fields


class Standing(IntEnum):
    REFUSED = 0
    ACC64 = 1
    ACC32 = 2


class Own(Struct, frozen=True):
    """One of a spec's own operators."""

    spec: Spec
    name: str

    @property
    def kind(self) -> type[Operator]:
        return self.spec.kinds[self.name]

    @property
    def source_counts(self) -> tuple[int, ...]:
        return self.spec.by_name[self.name].sources

    @property
    def is_elementwise(self) -> bool:
        return hasattr(self.kind, "at")


def standing_of(op: Operator, spans: Sequence[Span], stages: Stages) -> Standing:
    if stages.unmet is not None:
        return Standing.REFUSED
    standing = Standing.ACC32
    for name, limit in stages.limits.items():
        if limit.load and not within(stages[name], limit.load):
            return Standing.REFUSED
        if limit.acc32 and not within(stages[name], limit.acc32):
            standing = Standing.ACC64
    is_narrow = standing == Standing.ACC32 and all(within(span, I32) for span in spans) and not op.acc32_misses()
    return Standing.ACC32 if is_narrow else Standing.ACC64


class Sample(Struct, frozen=True, dict=True):
    """Each source is an input that requires its span. `scalars` is how many the graph has."""

    own: Own
    op: Operator
    spans: tuple[Span, ...]
    shapes: tuple[Shape, ...]
    scalars: int

    @property
    def channels(self) -> list[int]:
        return [channels for channels, _, _ in self.shapes]

    @cached_property
    def stages(self) -> Stages:
        return self.op.stages(self.spans, self.channels)

    @property
    def standing(self) -> Standing:
        return standing_of(self.op, self.spans, self.stages)

    def with_span(self, source: int, span: Span) -> Sample:
        return replace(self, spans=(*self.spans[:source], span, *self.spans[source + 1 :]))

    def with_field(self, name: str, value: Any) -> Sample | None:
        op = fitted(self.op, self.channels, self.scalars, {name: value})
        return None if op is None else replace(self, op=op)

    def graph(self, check: Check | None = None) -> Graph:
        builder = GraphBuilder()
        inputs = [builder.input(channels, check=Require(*span)) for channels, span in zip(self.channels, self.spans)]
        builder.node(self.op, *inputs, check=check)
        return builder.finish(scalars=self.scalars)

    def decode(self, c: Choices, pattern: str = "uniform") -> Decode:
        return patterned(c, self.graph(), self.shapes, pattern)

    def case(self, *decodes: Decode, graph: Graph | None = None) -> Case:
        return Case(encode(graph or self.graph(), self.own.spec), decodes)


class Knob(NamedTuple):
    """A number of a sample that can take any value in `span` with no change of shape."""

    value: int
    span: Span
    turn: Callable[[int], Sample | None]


def _with_end(sample: Sample, source: int, end: int, value: int) -> Sample:
    lo, hi = sample.spans[source]
    return sample.with_span(source, (lo, value) if end else (value, hi))


def _with_entry(sample: Sample, name: str, at: int, value: int) -> Sample | None:
    entries = getattr(sample.op, name)
    return sample.with_field(name, (*entries[:at], value, *entries[at + 1 :]))


def range_knobs(sample: Sample) -> Iterator[Knob]:
    for source, (lo, hi) in enumerate(sample.spans):
        yield Knob(lo, (I64[0], hi), partial(_with_end, sample, source, 0))
        yield Knob(hi, (lo, I64[1]), partial(_with_end, sample, source, 1))


def field_knobs(sample: Sample) -> Iterator[Knob]:
    op, node = sample.op, context_of(sample.op, sample.channels, sample.scalars)
    for name, type_ in op.fields():
        if name in sizing_fields(type(op)) or isinstance(type_, Width):
            continue
        if isinstance(type_, Integer):
            yield Knob(getattr(op, name), type_.allowed(node), partial(sample.with_field, name))
        elif isinstance(type_, ArrayOf) and (entries := getattr(op, name)):
            for at in sorted({0, len(entries) - 1}):
                yield Knob(entries[at], type_.entry.allowed(node), partial(_with_entry, sample, name, at))


def knobs_of(sample: Sample) -> list[Knob]:
    return [*range_knobs(sample), *field_knobs(sample)]


def boundary(inside: int, outside: int, holds: Callable[[int], bool], guesses: Iterable[int] = ()) -> tuple[int, int]:
    """Neighbours of which the first holds and the second does not, given two such values that are far apart."""
    untried = iter(guesses)
    while abs(outside - inside) > 1:
        middle = next(untried, (inside + outside) // 2)
        if min(inside, outside) < middle < max(inside, outside):
            inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside, outside


def crossing(knob: Knob, far: int, standing: Standing, guesses: Iterable[int] = ()) -> tuple[Sample, Sample | None]:
    """The last sample on the way to `far` that keeps the standing, and the first that loses it, if any does."""
    turn = cache(knob.turn)

    def holds(value: int) -> bool:
        return (turned := turn(value)) is not None and turned.standing >= standing

    inside, outside = (far, None) if holds(far) else boundary(knob.value, far, holds, guesses)
    last = turn(inside)
    assert last is not None
    return last, None if outside is None else turn(outside)


def widened(c: Choices, sample: Sample, standing: Standing = Standing.ACC64) -> Sample:
    """With each source's range as wide as the standing allows."""
    guesses = around(*I32, *constants_of(sample.own.kind))
    for index in shuffled(c, range(2 * len(sample.spans))):
        knob = list(range_knobs(sample))[index]
        sample, _ = crossing(knob, I64[index % 2], standing, guesses)
    return sample
