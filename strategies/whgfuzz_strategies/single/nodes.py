"""One valid node with extreme fields and ranges, on inputs at its boundaries."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from whgfuzz_oracle.authoring import Unmet
from whgfuzz_oracle.field_types import Block, Integer
from whgfuzz_oracle.integers import I32, I64, Shape, Span, clip, signed
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.rules import ATTESTED_EXTENT
from whgfuzz_oracle.values import Case

from ..builders import BUILDERS
from ..builders.base import Site
from ..choices import Choices
from ..extents import fitting_shapes
from ..fitting import context_of, entry_count, fitted
from ..numbers import I16, around, inside
from ..own.sample import Own, Sample, Standing, field_knobs, widened
from ..own.search import Wish, block_stage, telling_sample
from ..reading import sizing_fields
from ..space import Space
from .blocks import extreme_block
from .conv import conv_and_shape
from .pins import MOST_VALUES, NO_PINS, SIZES, Pins, array_names, block_names
from .values import telling_decode

_SIGN_BITS = around(1 << 7, 1 << 15, 1 << 31, 1 << 32, 1 << 63)


class _Attempt:
    def __init__(self, c: Choices, space: Space, name: str, pins: Pins) -> None:
        self.c, self.space, self.pins, self.own = c, space, pins, Own(space.spec, name)
        self.bits = 32 if space.acc32 or c.chance(0.3) else 64
        self.standing = Standing.ACC32 if space.acc32 else Standing.ACC64

    def _site(self, span: Span, shape: Shape) -> Site:
        return Site(self.space, span, shape, self.bits, self.c.pick((8, 16, 16, 24, 32, self.bits)))

    def _built_in(self) -> Sample | None:
        c, builder = self.c, BUILDERS[self.own.name]
        channels = self.pins.number(c, "in_channels", min(c.pick(builder.channel_counts), self.space.max_channels))
        span = self.pins.source or builder.source_span(c, self.space, channels, self.bits)
        site = self._site(span, (channels, 1, 1))
        if self.own.kind is not Conv:
            return Sample(self.own, builder.build(c, site), (span,), (site.shape,), 0)
        found = conv_and_shape(c, site, self.pins)
        return None if found is None else Sample(self.own, found[0], (span,), (found[1],), 0)

    def _own(self, numbers: dict[str, int]) -> Sample | None:
        count, source = self.c.pick(self.own.source_counts[:4]), self.pins.source
        wish = Wish(
            standing=self.standing,
            fields=numbers,
            sources=count,
            spans=[source] * count if source else (),
            channels=self.pins.number(self.c, "in_channels", 0),
            space=self.space,
            attempts=9,
        )
        return telling_sample(self.c, self.own, wish)

    def _with_pinned_fields(self, sample: Sample, numbers: dict[str, int]) -> Sample | None:
        c, kind, changes = self.c, self.own.kind, dict(numbers)
        arrays = [name for name in array_names(kind) if name in self.pins.values]
        if any(isinstance(self.pins.values[name], tuple) for name in arrays):
            # Some field may have to follow from a pinned array's length.
            changes = {name: c.integer(0, 16) for name in sorted(sizing_fields(kind))} | changes
        op = fitted(sample.op, sample.channels, sample.scalars, changes) if changes else sample.op
        if op is not None and arrays:
            changes = {name: self.pins.numbers(c, name, len(getattr(op, name)), None) for name in arrays}
            op = fitted(op, sample.channels, sample.scalars, changes)
        return None if op is None else replace(sample, op=op)

    def _kept_if_valid(self, sample: Sample, changed: Sample | None) -> Sample:
        is_valid = changed is not None and changed.standing >= min(self.standing, sample.standing)
        return changed if changed and is_valid and changed.standing else sample

    def _with_extreme_fields(self, sample: Sample) -> Sample:
        c = self.c
        for index in range(len(list(field_knobs(sample)))):
            knobs = list(field_knobs(sample)) if c.chance(0.3) else []
            if index < len(knobs):
                span = knobs[index].span
                value = c.pick((*span, span[1], c.pick(inside([*_SIGN_BITS, *span], span)), c.integer(*span)))
                sample = self._kept_if_valid(sample, knobs[index].turn(value))
        return sample

    def _with_blocks(self, sample: Sample) -> Sample:
        for name, type_ in sample.op.fields():
            if not isinstance(type_, Block):
                continue
            op = sample.op
            if isinstance(op, Conv):
                spans = op.accumulator_spans(op.seen_span(sample.spans[0]))
            else:
                channels = entry_count(type_, context_of(op, sample.channels, sample.scalars))
                spans = [sample.stages.get(block_stage(op, name, "acc"), I16)] * channels
            block = extreme_block(self.c, self._site(spans[0], sample.shapes[0]), spans, self.pins, name)
            sample = replace(sample, op=replace(op, **{name: block}))
        return sample

    def _with_whole_type(self, sample: Sample) -> Sample:
        return replace(sample, spans=(I64 if self.bits == 64 else I32,) * len(sample.spans))

    def _with_wide_sources(self, sample: Sample) -> Sample:
        whole = self._with_whole_type(sample)
        if whole.standing >= self.standing:
            return whole
        return widened(self.c, sample, max(sample.standing, self.standing)) if self.c.chance(0.4) else sample

    def _narrowed(self, sample: Sample) -> Iterator[Sample]:
        yield sample
        for bits in () if self.pins.source else (48, 32, 24, 16, 8, 4, 2):
            limit = signed(bits)
            yield replace(sample, spans=tuple([(clip(lo, limit), clip(hi, limit)) for lo, hi in sample.spans]))

    def _with_extents(self, sample: Sample) -> Sample | None:
        most = min(self.space.max_extent, ATTESTED_EXTENT)
        usual = sample.shapes[0][1:] if self.own.kind is Conv else (min(self.c.integer(5, 7), most), most)
        height, width = (self.pins.number(self.c, name, extent) for name, extent in zip(SIZES[1:], usual))
        if max(sample.channels) * height * width > MOST_VALUES:
            return None
        shapes = fitting_shapes(sample.graph(), [(channels, height, width) for channels in sample.channels])
        return None if shapes is None else replace(sample, shapes=tuple(shapes))

    def case(self) -> Case | None:
        c, kind, pins = self.c, self.own.kind, self.pins
        names = [name for name, type_ in kind.fields() if isinstance(type_, Integer) and name in pins.values]
        numbers = {name: pins.number(c, name, None) for name in names}
        sample = self._own(numbers) if self.own.name in self.space.spec.own_names else self._built_in()
        if sample is not None and kind is not Conv:
            sample = self._with_pinned_fields(self._with_extreme_fields(sample), numbers)
        if sample is None or sample.stages.unmet is not None:
            return None
        is_wide = not pins.source and c.chance(0.55)
        if is_wide and block_names(kind) and kind is not Conv and c.chance(0.6):
            sample = self._with_whole_type(sample)
        usual = sample.spans[0]
        valid = (one for one in self._narrowed(self._with_blocks(sample)) if one.standing >= self.standing)
        if (sample := next(valid, None)) is None:
            return None
        sample = self._with_extents(self._with_wide_sources(sample) if is_wide else sample)
        return sample.case(telling_decode(c, sample, usual)) if sample and pins.are_met_by(sample) else None


def extreme_case(c: Choices, space: Space, name: str, pins: Pins = NO_PINS) -> Case | None:
    """One attempt, which mostly succeeds. Only the oracle can say whether the case is within a scope."""
    # A pin can be a value that its field cannot hold, or a list of the wrong length.
    with suppress(Unmet, *([ValueError, IndexError] if pins.values else [])):
        return _Attempt(c, space, name, pins).case()
    return None
