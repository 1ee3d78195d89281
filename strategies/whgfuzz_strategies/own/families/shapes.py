"""Extents and channel counts: those that an operator accepts, those that it refuses, and long ones."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Input
from whgfuzz_oracle.integers import Shape
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.values import Case, Decode, Tensor

from ...choices import Choices
from ...families.parts import along
from ...inputs import decode_of, patterned
from ...rewriting import Editor, Program
from ..sample import Own, Sample, Standing
from ..search import MOST_ELEMENTS, Wish, find_sample, some_sample, stretched, telling_sample, with_extents
from .registry import each_place, for_each_operator

_LONG = 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 257


def _is_affordable(sample: Sample, shapes: Sequence[Shape]) -> bool:
    """A refused decode costs only its inputs."""
    with suppress(Refusal):
        shapes = decode_shapes(sample.graph(), shapes)
    return max(map(prod, shapes)) <= 4 * MOST_ELEMENTS


def _on_shapes(c: Choices, sample: Sample, options: Iterable[Sequence[Shape]]) -> list[Decode]:
    return [patterned(c, sample.graph(), shapes, "uniform") for shapes in options if _is_affordable(sample, shapes)]


def _small(c: Choices, own: Own, sources: int = 0) -> Sample:
    narrow = Wish(sources=sources, standing=Standing.ACC32, attempts=9)
    return telling_sample(c, own, narrow) or find_sample(c, own, Wish(sources=sources)) or some_sample(c, own)


def _spiked(c: Choices, sample: Sample) -> list[Decode]:
    """The last channel alone is at one end of its range, as a search across the channels must find."""
    decodes = []
    for rest, last in ((0, 1), (1, 0)) if not sample.own.is_elementwise else ():
        tensors = []
        for (channels, height, width), span in zip(sample.shapes, sample.spans):
            plane = height * width
            tensors.append(
                Tensor((channels, height, width), (span[rest],) * (plane * (channels - 1)) + (span[last],) * plane)
            )
        decodes.append(decode_of(c, sample.graph(), tensors))
    return decodes


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    channels, height, width = (size if at == axis else old for at, old in enumerate(shape))
    return channels, height, width


def _with_shape(shapes: Sequence[Shape], source: int, shape: Shape) -> list[Shape]:
    return [*shapes[:source], shape, *shapes[source + 1 :]]


@for_each_operator("geometry", (1, 2), range(6))
def each_extent(c: Choices, own: Own, axis: int, _: int) -> Case:
    """From 1 to past the first that fits, in all sources at once."""
    sample = _small(c, own)
    least = (with_extents(sample, 1, 1) or sample).shapes[0][axis]
    extents = sorted({1, *range(max(least - 1, 1), least + 4)})
    return sample.case(
        *_on_shapes(c, sample, ([_resized(one, axis, size) for one in sample.shapes] for size in extents))
    )


@for_each_operator("geometry", each_place)
def one_source_of_another_shape(c: Choices, own: Own, place: tuple[int, int]) -> Iterator[Case]:
    """A test of the element count alone, or a source that is broadcast, lets some of these through."""
    sample = _small(c, own, sources=place[0])
    sample, source = with_extents(sample, 2, 3) or sample, place[1] % len(sample.spans)
    channels, height, width = shape = sample.shapes[source]
    others = [(channels, width, height), (channels, 1, height * width), (channels, 1, 1), (1, height, width)]
    others += [_resized(shape, axis, size) for axis in range(3) for size in (1, shape[axis] - 1 or 3, shape[axis] + 1)]
    for decode in _on_shapes(c, sample, (_with_shape(sample.shapes, source, one) for one in dict.fromkeys(others))):
        yield sample.case(decode)


@for_each_operator("geometry", range(3))
def at_max_elements(c: Choices, own: Own, _: int) -> Iterator[Case]:
    sample = _small(c, own)
    decode = sample.decode(c)
    for size in sorted(set(map(prod, decode_shapes(sample.graph(), sample.shapes)))):
        for most in size, max(size - 1, 1):
            yield sample.case(decode, graph=replace(sample.graph(), max_elements=most))


@for_each_operator("declared", each_place, (1, 2))
def declared_in_some_sources(c: Choices, own: Own, place: tuple[int, int], axis: int) -> Iterator[Case]:
    sample = _small(c, own, sources=place[0])
    source = place[1] % len(sample.spans)
    graph, decode, shape = sample.graph(), sample.decode(c), sample.shapes[source]
    for extent, others_declare in product(sorted({0, 1, shape[axis] - 1, shape[axis], shape[axis] + 1}), (True, False)):
        declared = [one if others_declare else (0, 0, 0) for one in sample.shapes]
        declared[source] = _resized(shape, axis, extent)
        inputs = [Input(tensor, height, width) for tensor, (_, height, width) in enumerate(declared)]
        yield sample.case(decode, graph=replace(graph, inputs=tuple(inputs)))


@for_each_operator("declared", (1, 2), ("all", "first", "last"), (0, 1))
def declared_through_to_a_kernel(c: Choices, own: Own, axis: int, declaring: str, _: int) -> Iterator[Case]:
    if "conv" not in own.spec.names:
        return
    sample = _small(c, own)
    graph, decode, result = sample.graph(), sample.decode(c), sample.op.result_shape(sample.shapes)
    chosen = {"all": graph.inputs, "first": graph.inputs[:1], "last": graph.inputs[-1:]}[declaring]
    inputs = [
        Input(one.tensor, *shape[1:]) if one in chosen else one for one, shape in zip(graph.inputs, sample.shapes)
    ]
    for extent in result[axis], result[axis] + 1:
        editor = Editor(Program(replace(graph, inputs=tuple(inputs)), (decode,)))
        weights = (1, *[0] * (result[0] * extent - 1))
        editor.outputs = [editor.add_node(Conv(weights=weights, kernel=along(axis - 1, extent, 1)), graph.outputs[0])]
        yield sample.case(decode, graph=editor.finish().graph)


@for_each_operator("size", (0, 1), _LONG)
def long_axis(c: Choices, own: Own, axis: int, extent: int) -> Iterator[Case]:
    if sample := stretched(_small(c, own), axis, extent):
        yield sample.case(sample.decode(c))


@for_each_operator("size", (*range(1, 5), 6, 12, 18, 27, 36, 48, *_LONG), (Standing.ACC32, Standing.ACC64))
def many_channels(c: Choices, own: Own, channels: int, standing: Standing) -> Iterator[Case]:
    if sample := telling_sample(c, own, Wish(channels=channels, standing=standing, attempts=9)):
        sample = (channels > 8 and with_extents(sample, 1, 2)) or sample
        yield sample.case(sample.decode(c), *_spiked(c, sample))


@for_each_operator("size", range(8))
def every_axis_at_once(c: Choices, own: Own, _: int) -> Iterator[Case]:
    sample = telling_sample(c, own, Wish(channels=c.pick((4, 8, 9, 12, 16)), attempts=9)) or _small(c, own)
    if grown := with_extents(sample, c.integer(4, 9), c.integer(4, 10)):
        yield grown.case(grown.decode(c))


@for_each_operator("size", lambda own: own.source_counts[1:][:5] + own.source_counts[6:][-1:], range(3))
def more_sources(c: Choices, own: Own, count: int, _: int) -> Iterator[Case]:
    if sample := telling_sample(c, own, Wish(sources=count)):
        yield sample.case(sample.decode(c))
