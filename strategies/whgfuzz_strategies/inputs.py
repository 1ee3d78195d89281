"""Decodes for a given graph."""

from __future__ import annotations

from collections.abc import Sequence

from whgfuzz_oracle.bounds import after_check
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.integers import I64, Shape, Span
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.values import Decode, Tensor

from .choices import MANY, Choices
from .numbers import PATTERNS, VARIED_PATTERNS, fill, inside
from .scalars import random_scalars

ALIGNED = "aligned"


def input_span(graph: Graph, index: int) -> Span:
    return after_check(I64, graph.tensors[graph.inputs[index].tensor].check)


def align(data: list[int], shape: Shape, span: Span, conv: Conv, channel: int, upward: bool) -> None:
    """Sets the values under one filter so that its accumulator goes as far as it can, at the middle position."""
    middle = [max(slack, 0) // stride // 2 for slack, stride in (conv.slack(0, shape[1]), conv.slack(1, shape[2]))]
    for weight, tap in zip(conv.filters()[channel], conv.taps(shape, channel, *middle)):
        if tap is not None:
            data[(tap[0] * shape[1] + tap[1]) * shape[2] + tap[2]] = span[(weight > 0) == upward]


def decode_of(c: Choices, graph: Graph, tensors: Sequence[Tensor]) -> Decode:
    return Decode(tuple(tensors), random_scalars(c.recipe(MANY), graph, tensors) if graph.scalars else ())


def patterned(c: Choices, graph: Graph, shapes: Sequence[Shape], pattern: str) -> Decode:
    tensors = []
    for index, shape in enumerate(shapes):
        span, source = input_span(graph, index), graph.inputs[index].tensor
        data = fill(c, shape[0] * shape[1] * shape[2], span, "uniform" if pattern == ALIGNED else pattern)
        if pattern == ALIGNED:
            for node in graph.nodes:
                if node.source == source and isinstance(node.op, Conv):
                    align(data, shape, span, node.op, c.integer(0, node.op.out_channels - 1), c.chance(0.5))
        tensors.append(Tensor(shape, tuple(data)))
    return decode_of(c, graph, tensors)


def varied_decode(c: Choices, graph: Graph, shapes: Sequence[Shape]) -> Decode:
    return patterned(c, graph, shapes, c.pick((*VARIED_PATTERNS, ALIGNED)))


def any_decode(c: Choices, graph: Graph, shapes: Sequence[Shape]) -> Decode:
    return patterned(c, graph, shapes, c.pick((*PATTERNS, ALIGNED, ALIGNED)))


def with_value(decode: Decode, index: int, position: int, value: int) -> Decode:
    tensors = list(decode.inputs)
    data = list(tensors[index].data)
    data[position] = value
    tensors[index] = Tensor(tensors[index].shape, tuple(data))
    return Decode(tuple(tensors), decode.scalars)


def with_stray(c: Choices, graph: Graph, decode: Decode) -> Decode:
    """Moves one value outside its input's check, if there is an outside."""
    index = c.integer(0, len(decode.inputs) - 1)
    lo, hi = input_span(graph, index)
    strays = inside([hi + 1, lo - 1, hi + (1 << 32), lo - (1 << 32), *I64], I64)
    strays = [value for value in strays if not lo <= value <= hi]
    if not strays:
        return decode
    return with_value(decode, index, c.integer(0, len(decode.inputs[index].data) - 1), c.pick(strays))
