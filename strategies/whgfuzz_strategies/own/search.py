"""Finding a sample: fields, ranges, channels and extents that an operator accepts all at once."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from operator import itemgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.arrays import to_array
from whgfuzz_oracle.authoring import Unmet
from whgfuzz_oracle.errors import SpecError
from whgfuzz_oracle.field_types import Block, Context
from whgfuzz_oracle.integers import Shape, Span, hull, magnitude
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.payloads import Field
from whgfuzz_oracle.spec import Spec

from ..builders.base import Site
from ..builders.blocks import random_requant
from ..choices import MANY, Choices, shuffled
from ..extents import fitting_shapes
from ..fitting import assembled, context_of, entry_count
from ..numbers import I8, I16, random_span
from ..reading import constants_of
from ..space import Space
from .fields import Hints, random_value
from .sample import Own, Sample, Standing

# Keeps a vector near a few kilobytes.
MOST_ELEMENTS = 1 << 11
# A result may be a few times larger than its sources, up to this size.
_MOST_GROWN = 1 << 14
_PLENTY, _CANDIDATES = 4, 4
_CHANNELS = 1, 1, 2, 2, 3, 4, 4, 6
# Tried when an operator refuses the usual ranges.
_PLAIN_SPANS = I8, (0, 99), (1, 99), (-99, -1), (-3, 3), (0, 1), (1, 2)


class Wish(Struct, frozen=True, kw_only=True):
    """What a sample must have. Whatever is left out is drawn.

    `spans` and `shapes` fix those of the first few sources. With `calm`, fields are small and blocks plain.
    """

    standing: Standing = Standing.ACC64
    fields: Mapping[str, Any] = {}
    sources: int = 0
    spans: Sequence[Span] = ()
    shapes: Sequence[Shape] = ()
    channels: int = 0
    scalars: int | None = None
    calm: bool = False
    result_bits: int = 0
    space: Space = Space()
    attempts: int = 60


ANY = Wish()


def scalar_count(c: Choices, spec: Spec, is_read: bool) -> int:
    if not spec.scalars or not (is_read or c.chance(0.05)):
        return 0
    return min(c.pick((1, 1, 2, 2, 3, 4, c.integer(1, min(spec.scalars, 64)))), spec.scalars)


def _span(c: Choices, own: Own, bits: int, calm: bool) -> Span:
    if not calm:
        return random_span(c, 3, bits if c.chance(0.4) else min(bits, 20))
    constants = constants_of(own.kind)
    return hull([c.pick(constants), c.pick(constants)]) if constants and c.chance(0.2) else c.pick(_PLAIN_SPANS)


def _has_small_result(op: Operator, shapes: Sequence[Shape], space: Space) -> bool:
    try:
        channels, height, width = op.result_shape(shapes)
    except Unmet:
        return False
    most = max(MOST_ELEMENTS, min(4 * max(map(prod, shapes)), _MOST_GROWN), *map(prod, shapes))
    is_small = channels * height * width <= most and channels * height * width * op.count_from("terms") <= 64 * most
    return min(height, width) >= 1 and is_small and channels <= space.max_channels


def _with_extents(sample: Sample, wish: Wish) -> Sample | None:
    if _has_small_result(sample.op, sample.shapes, wish.space):
        return sample
    least = [(channels, 1, 1) for channels in sample.channels]
    for wanted in sample.shapes, least:
        shapes = fitting_shapes(sample.graph(), [*wish.shapes, *wanted[len(wish.shapes) :]])
        if shapes is None or shapes[: len(wish.shapes)] != list(wish.shapes):
            return None
        is_allowed = all(max(shape[1:]) <= wish.space.max_extent for shape in shapes[len(wish.shapes) :])
        if (
            is_allowed
            and max(map(prod, shapes)) <= 8 * MOST_ELEMENTS
            and _has_small_result(sample.op, shapes, wish.space)
        ):
            return replace(sample, shapes=tuple(shapes))
    return None


def block_stage(op: Operator, name: str, stage: str) -> str:
    return f"{name}.{stage}" if len(op.blocks()) > 1 else stage


def _with_random_blocks(c: Choices, sample: Sample, wish: Wish, bits: int) -> Sample:
    for name, type_ in sample.op.fields():
        if not isinstance(type_, Block) or name in wish.fields:
            continue
        acc = sample.stages.get(block_stage(sample.op, name, "acc"), I16)
        channels = entry_count(type_, context_of(sample.op, sample.channels, sample.scalars))
        site = Site(wish.space, acc, sample.shapes[0], bits, wish.result_bits or c.pick((8, 12, 16, 24, bits - 4)))
        sample = replace(sample, op=replace(sample.op, **{name: random_requant(c, site, [acc] * channels)}))
    return sample


class _Attempt:
    """One draw of ranges and fields, tried on several channel counts."""

    def __init__(self, c: Choices, own: Own, wish: Wish, calm: bool) -> None:
        self.c, self.own, self.wish, self.calm = c, own, wish, calm
        count = wish.sources or c.pick(own.source_counts[:4])
        self.bits = 32 if wish.standing == Standing.ACC32 or c.chance(0.4) else 64
        self.scalars = scalar_count(c, own.spec, own.kind.takes("scalars")) if wish.scalars is None else wish.scalars
        drawn = [_span(c, own, self.bits, calm and c.chance(0.5)) for _ in range(count - len(wish.spans))]
        self.spans = (*wish.spans, *drawn)
        self.pinned = {name: value for name, value in wish.fields.items() if isinstance(value, int)}
        self.numbers = dict(self.pinned)

    def _wanted(self, field: Field, node: Context) -> Any:
        if field.name in self.numbers:
            return self.numbers[field.name]
        if field.name in self.wish.fields:
            return self.wish.fields[field.name]
        hints = Hints(magnitude(self.spans[0]), self.bits - 1, self.wish.calm or (self.calm and self.c.chance(0.6)))
        value = random_value(self.c, self.own.kind, field, node, hints)
        if isinstance(value, int):
            self.numbers[field.name] = value
        return value

    def _first_channels(self) -> Iterator[int]:
        """A count that an operator needs is mostly a multiple of its own small numbers."""
        c, wish = self.c, self.wish
        if wish.shapes or wish.channels:
            yield wish.channels or wish.shapes[0][0]
            return
        yield min(c.pick(_CHANNELS), wish.space.max_channels)
        fields, constants = (
            shuffled(c, [number for number in numbers if 1 < number <= 64])
            for numbers in (self.numbers.values(), constants_of(self.own.kind))
        )
        for number in fields[:3] + (constants[:1] if self.calm else []):
            counts = number * c.pick((1, 2, 2, 3)), number**2 * c.pick((1, 1, 2)), number * c.pick(fields or [1])
            yield from (count for count in counts if count <= wish.space.max_channels)

    def _channel_lists(self) -> Iterator[list[int]]:
        for first in self._first_channels():
            fixed = [channels for channels, _, _ in self.wish.shapes] or [first]
            free = len(self.spans) - len(fixed)
            if free and self.c.chance(0.6):
                yield [*fixed, *self.c.integers(free, 1, min(first + 2, self.wish.space.max_channels))]
            yield [*fixed, *[first] * free]

    def sample(self) -> Sample | None:
        c, wish = self.c, self.wish
        extents = wish.shapes[0][1:] if wish.shapes else (c.integer(1, 3), c.integer(2, 4))
        height, width = (min(extent, wish.space.max_extent) for extent in extents)
        for counts in self._channel_lists():
            op = assembled(self.own.kind, counts, self.scalars, self._wanted)
            if op is None or any(getattr(op, name) != value for name, value in self.pinned.items()):
                continue
            shapes = (*wish.shapes, *[(channels, height, width) for channels in counts[len(wish.shapes) :]])
            sample = Sample(self.own, op, self.spans, shapes, self.scalars)
            if sample.stages.unmet is None:
                sample = sample if wish.calm else _with_random_blocks(c, sample, wish, self.bits)
                return _with_extents(sample, wish) if sample.standing >= wish.standing else None
        return None


def find_sample(c: Choices, own: Own, wish: Wish = ANY) -> Sample | None:
    c = c.recipe(MANY)
    for attempt in range(wish.attempts):
        if sample := _Attempt(c, own, wish, calm=attempt % 3 == 2).sample():
            return sample
    return None


def some_sample(c: Choices, own: Own, wish: Wish = ANY) -> Sample:
    """Raises SpecError."""
    if sample := find_sample(c, own, replace(wish, attempts=2000)):
        return sample
    narrow = " within acc32" if wish.standing == Standing.ACC32 else ""
    raise SpecError(
        f"{own.spec.place_of(own.name)}: no valid {own.name} node{narrow} was found in 2,000 tries; "
        "state what its fields may hold with least=, most= and equals=, rather than with need()"
    )


def _variety(c: Choices, sample: Sample) -> int:
    """How many distinct results a uniform decode gives, up to a number that is plenty."""
    if max(map(prod, sample.shapes)) > MOST_ELEMENTS // 8:
        sample = with_extents(sample, 1, 4) or sample
    decode = sample.decode(c)
    try:
        result = sample.op.run(list(map(to_array, decode.inputs)), sample.spans, sample.stages, decode.scalars)
    except Unmet:
        return 0
    distinct = len(set(result.ravel().tolist()))
    return _PLENTY if distinct == result.size else min(distinct, _PLENTY)


def telling_sample(c: Choices, own: Own, wish: Wish = ANY) -> Sample | None:
    """The best of a few: one whose results are neither constant nor saturated."""
    c, scored = c.recipe(MANY), list[tuple[int, Sample]]()
    while len(scored) < _CANDIDATES and (sample := find_sample(c, own, wish)):
        if (variety := _variety(c, sample)) == _PLENTY:
            return sample
        scored.append((variety, sample))
    return max(scored, key=itemgetter(0))[1] if scored else None


def with_extents(sample: Sample, height: int, width: int) -> Sample | None:
    """With sources of these extents, or of the nearest that the node accepts."""
    shapes = fitting_shapes(sample.graph(), [(channels, height, width) for channels in sample.channels])
    is_usable = shapes is not None and _has_small_result(sample.op, shapes, Space(max_channels=MOST_ELEMENTS))
    return replace(sample, shapes=tuple(shapes)) if shapes and is_usable else None


def stretched(sample: Sample, axis: int, extent: int) -> Sample | None:
    if extent * max(sample.channels) > MOST_ELEMENTS:
        return None
    return with_extents(sample, *((2, extent) if axis else (extent, 2)))


def large_sample(c: Choices, own: Own, wish: Wish, shape: Shape) -> Sample:
    """As near to this shape as the operator allows."""
    channels, height, width = shape
    counts = dict.fromkeys([channels, channels + -channels % 4, channels + -channels % 36, 0])
    wishes = (replace(wish, channels=count, spans=spans, attempts=6) for count in counts for spans in (wish.spans, ()))
    sample = next(filter(None, (telling_sample(c, own, one) for one in wishes)), None) or some_sample(
        c, own, Wish(standing=wish.standing, scalars=wish.scalars)
    )
    options = (with_extents(sample, max(height >> cut, 1), max(width >> cut // 2, 1)) for cut in range(5))
    return next(filter(None, options), sample)
