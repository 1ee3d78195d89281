"""An operator's arithmetic: at the ends of its ranges, at each field's extremes, and along its curve."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle, islice, product

from msgspec.structs import replace

from whgfuzz_oracle.arrays import to_array
from whgfuzz_oracle.authoring import Unmet
from whgfuzz_oracle.field_types import ArrayOf, Integer
from whgfuzz_oracle.integers import I32, I64, Span, clip, magnitude, signed
from whgfuzz_oracle.values import Case, Decode, Tensor

from ...choices import MANY, Choices, shuffled
from ...fitting import context_of
from ...inputs import decode_of
from ...numbers import I8, I16, PATTERNS, U8, U16, around, either_sign, fill, inside
from ...reading import constants_of, integer_values
from ..lines import Line, edges, ladder, steps, ties
from ..sample import Own, Sample, Standing, field_knobs, widened
from ..search import ANY, Wish, find_sample, some_sample, telling_sample
from .registry import each_source, for_each_operator

_RANGES = I8, U8, I16, U16, I32, I64, (-5, 9), (0, I64[1]), (I64[0], 0), (-(1 << 40), 1 << 40), (20, 90), (-90, -20)
# A field with no more values than this takes each of them.
_FEW = 70
_SWEPT = 40


def _accepted_scalars(sample: Sample, decode: Decode) -> list[Decode]:
    """The decode with every scalar at one of the node's own numbers, which is where their limits tend to be."""
    arrays, accepted = list(map(to_array, decode.inputs)), []
    for value in inside(sorted(integer_values(sample.op)), I64) if sample.op.takes("scalars") else ():
        with suppress(Unmet):
            sample.op.run(arrays, sample.spans, sample.stages, (value,) * sample.scalars)
            accepted.append(replace(decode, scalars=(value,) * sample.scalars))
    return accepted[:1] + accepted[1:][-1:]


def at_the_ends(c: Choices, sample: Sample | None) -> Iterator[Case]:
    """With decodes that attain the ends of every source's range, if the graph loads."""
    if sample is None:
        return
    if sample.standing == Standing.REFUSED:
        yield sample.case()
        return
    if sample.own.is_elementwise and len(sample.spans) <= 2:
        corners = list(zip(*product(*sample.spans)))
        tensors = [Tensor((count, 1, len(row)), row * count) for count, row in zip(sample.channels, corners)]
        decodes = [decode_of(c, sample.graph(), tensors)]
    else:
        decodes = [sample.decode(c, pattern) for pattern in ("minimum", "maximum", "ends")]
    yield sample.case(*decodes, *_accepted_scalars(sample, decodes[-1]))


def _telling_values(c: Choices, sample: Sample, span: Span) -> list[int]:
    powers = [either_sign(c, 1 << c.integer(0, magnitude(span).bit_length())) for _ in range(3)]
    constants = [*constants_of(sample.own.kind), *integer_values(sample.op)]
    marks = inside(around(0, *span, *powers, *[either_sign(c, c.pick(constants or [0])) for _ in range(2)]), span)
    step = max(magnitude(span).bit_length() // 12, 1)
    return shuffled(c, [*marks, *ladder(c, span, step), *c.integers(_SWEPT, *span)][:_SWEPT])


def swept(c: Choices, sample: Sample | None) -> Iterator[Case]:
    """On values of every length, so that some fall where the operator is neither flat nor saturated."""
    if sample is None:
        return
    if not sample.own.is_elementwise:
        yield sample.case(*[sample.decode(c, pattern) for pattern in ("uniform", "scales", c.pick(PATTERNS))])
        return
    tensors = []
    for channels, span in zip(sample.channels, sample.spans):
        values, width = _telling_values(c, sample, span), max(_SWEPT // channels, 4)
        tensors.append(Tensor((channels, 1, width), tuple(islice(cycle(values), channels * width))))
    yield sample.case(decode_of(c, sample.graph(), tensors))


@for_each_operator("bound", _RANGES, (False, True))
def range_ends(c: Choices, own: Own, span: Span, calm: bool) -> Iterator[Case]:
    count = c.pick(own.source_counts[:3])
    return at_the_ends(c, find_sample(c, own, Wish(sources=count, spans=[span] * count, calm=calm, attempts=9)))


@for_each_operator("bound", (Standing.ACC32, Standing.ACC64), range(4))
def widest_range(c: Choices, own: Own, standing: Standing, _: int) -> Iterator[Case]:
    if sample := find_sample(c, own, Wish(standing=standing)):
        sample = widened(c, sample, standing)
        yield from (*at_the_ends(c, sample), *swept(c, sample))


def _marks(type_: Integer) -> list[int]:
    """The values at which a field that is read too narrowly, or with the wrong sign, starts to go wrong."""
    lo = type_.least if isinstance(type_.least, int) else type_.storable[0]
    hi = type_.most if isinstance(type_.most, int) else type_.storable[1]
    if type_.one_of or hi - lo < _FEW:
        return list(type_.one_of or range(lo, hi + 1))
    widths = [sign << bits for bits in (7, 8, 15, 16, 31, 32, 53, 63) for sign in (1, -1)]
    return inside([lo, lo + 1, hi - 1, hi, *range(-2, 10), *around(*widths)], (lo, hi))


def _field_marks(own: Own) -> Iterator[tuple[str, int]]:
    for name, type_ in own.kind.fields():
        if isinstance(type_, Integer) and not (callable(type_.least) and type_.least is type_.most):
            marks = _marks(type_)
            # A field with few values meets several settings of the others.
            yield from product([name], marks * max(12 // len(marks), 1))


@for_each_operator("field", _field_marks)
def field_at_a_mark(c: Choices, own: Own, mark: tuple[str, int]) -> Iterator[Case]:
    name, value = mark
    sample = find_sample(c, own, Wish(fields={name: value}, attempts=6))
    if sample:
        yield from swept(c, widened(c, sample) if c.chance(0.5) else sample)
    elif (plain := find_sample(c, own, Wish(calm=True))) and (forced := plain.with_field(name, value)):
        # No source suits this value, so the load refuses it or only the load can be judged.
        yield forced.case()


@for_each_operator("field", range(12))
def fields_at_their_ends(c: Choices, own: Own, _: int) -> Iterator[Case]:
    """All at once, and also where an end depends on the other fields or on the channels."""
    sample = some_sample(c, own)
    for index in range(len(list(field_knobs(sample)))):
        knob = list(field_knobs(sample))[index]
        turned = knob.turn(c.pick(knob.span))
        sample = turned if turned and turned.standing > Standing.REFUSED else sample
    yield from swept(c, widened(c, sample) if c.chance(0.5) else sample)


def _arrays(own: Own) -> list[tuple[str, ArrayOf]]:
    return [(name, type_) for name, type_ in own.kind.fields() if isinstance(type_, ArrayOf)]


@for_each_operator("field", _arrays, ("minimum", "maximum", "ends", "near-ends", "ramp", "uniform", "one-hot"), (8, 64))
def array_of_a_pattern(c: Choices, own: Own, array: tuple[str, ArrayOf], pattern: str, bits: int) -> Iterator[Case]:
    (name, type_), sample = array, some_sample(c, own)
    lo, hi = type_.entry.allowed(context_of(sample.op, sample.channels, sample.scalars))
    span = clip(lo, signed(bits)), clip(hi, signed(bits))
    if (count := len(getattr(sample.op, name))) and (changed := sample.with_field(name, fill(c, count, span, pattern))):
        if changed.standing > Standing.REFUSED:
            changed = widened(c, changed)
            yield from swept(c, changed)
        yield from at_the_ends(c, changed)


@for_each_operator("field", _arrays, (3, 4, 0))
def array_nearly_as_it_was(c: Choices, own: Own, array: tuple[str, ArrayOf], channels: int) -> Iterator[Case]:
    """Changes that keep the sum, the ends or the set of the entries, in case the operator needs them in some order."""
    name, _ = array
    sample = find_sample(c, own, Wish(channels=channels, attempts=30))
    entries = list(getattr(sample.op, name)) if sample else []
    if sample is None or len(entries) < 2:
        return
    low, high = entries.index(min(entries)), entries.index(max(entries))
    options = [
        [value + 1 if at == low else value - 1 if at == high else value for at, value in enumerate(entries)],
        [*entries[:-1], entries[-2]],
        [*entries[:-2], entries[-1], entries[-2]],
        [entries[1], *entries[1:]],
        entries[::-1],
    ]
    for changed in filter(None, (sample.with_field(name, option) for option in options)):
        if changed.standing == Standing.REFUSED:
            yield changed.case()


def _line(c: Choices, own: Own, source: int, wish: Wish = ANY) -> Line | None:
    sample = find_sample(c, own, wish)
    return None if sample is None else Line(c, widened(c, sample) if c.chance(0.7) else sample, source)


@for_each_operator("curve", each_source, (edges, steps), range(12))
def along_the_curve(
    c: Choices, own: Own, source: int, find: Callable[[Choices, Line], list[int]], _: int
) -> Iterator[Case]:
    c = c.recipe(MANY)
    if (line := _line(c, own, source)) and (values := find(c, line)):
        yield line.case(values)


@for_each_operator("curve", range(24))
def at_random(c: Choices, own: Own, _: int) -> Iterator[Case]:
    return swept(c, telling_sample(c, own))


def _modes(own: Own) -> list[dict[str, int]]:
    """Each value of each field that has only a few, as a rounding mode has."""
    numbers = [(name, _marks(type_)) for name, type_ in own.kind.fields() if isinstance(type_, Integer)]
    return [{name: value} for name, marks in numbers if 1 < len(marks) <= 5 for value in marks] or [{}, {}]


@for_each_operator("tie", each_source, _modes, range(4))
def at_ties(c: Choices, own: Own, source: int, mode: dict[str, int], _: int) -> Iterator[Case]:
    c = c.recipe(MANY)
    for _ in range(6):
        if (line := _line(c, own, source, Wish(fields=mode, attempts=9))) and (values := ties(c, line)):
            yield line.case(values)
            return
