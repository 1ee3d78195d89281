"""Cases for a graph that the user brings."""

from __future__ import annotations

from collections.abc import Sequence

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.integers import Shape
from whgfuzz_oracle.model import LoadedGraph, load
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Decode, Limits, Tensor

from .choices import Choices
from .extents import fits, random_shapes, smallest_shapes
from .inputs import align, decode_of, patterned, varied_decode, with_stray

GIVEN = "given"
GIVEN_SENTENCE = (
    "Catches mistakes on a given graph's extreme inputs, its smallest and largest shapes, and its refusals."
)


def _affordable(model: LoadedGraph, shapes: Sequence[Shape], decodes: int, limits: Limits) -> bool:
    if not fits(model.graph, shapes):
        return False
    try:
        model.check_work([decode_shapes(model.graph, shapes)] * decodes, limits)
    except LimitExceeded:
        return False
    return True


def _usable_shapes(model: LoadedGraph, wanted: list[Shape], limits: Limits) -> list[Shape]:
    """Falls back on the smallest shapes. If even they are too large, raises LimitExceeded before drawing data."""
    if _affordable(model, wanted, 1, limits):
        return wanted
    smallest = smallest_shapes(model.graph)
    model.check_work([decode_shapes(model.graph, smallest)], limits)
    return smallest


def _attaining(c: Choices, model: LoadedGraph, shapes: Sequence[Shape], upward: bool) -> Decode:
    """Takes the accumulator of each input's first conv to one end of its interval."""
    graph, tensors = model.graph, []
    for entry, shape, tensor in zip(graph.inputs, shapes, patterned(c, graph, shapes, "ends").inputs):
        data, span = list(tensor.data), model.bounds.intervals[entry.tensor]
        for conv in [node.op for node in graph.nodes if node.source == entry.tensor and isinstance(node.op, Conv)][:1]:
            ends = [pair[upward] for pair in conv.accumulator_spans(span)]
            align(data, shape, span, conv, ends.index(max(ends) if upward else min(ends)), upward)
        tensors.append(Tensor(shape, tuple(data)))
    return decode_of(c, graph, tensors)


def boundary_cases(c: Choices, data: bytes, limits: Limits, spec: Spec) -> list[Case]:
    model = load(data, spec)
    graph = model.graph
    smallest = _usable_shapes(model, smallest_shapes(graph), limits)
    usual = _usable_shapes(model, random_shapes(c, graph), limits)
    declared = [(shape[0], e.max_h or shape[1], e.max_w or shape[2]) for e, shape in zip(graph.inputs, usual)]
    patterns = ("minimum", "maximum", "ends", "near-ends", "one-hot", "sparse")
    decodes = [patterned(c, graph, usual, pattern) for pattern in patterns]
    decodes += [_attaining(c, model, usual, upward) for upward in (False, True)]
    least = patterned(c, graph, smallest, "uniform")
    cases = [Case(data, (decode,)) for decode in (*decodes, least, with_stray(c, graph, least))]
    # The declared size is the one that the user will run, so it is reached whenever the limits allow.
    if _affordable(model, declared, 1, limits) and sum(s[0] * s[1] * s[2] for s in declared) <= limits.line_bytes >> 6:
        cases.append(Case(data, (patterned(c, graph, declared, "uniform"),)))
    if _affordable(model, smallest, 3, limits):
        cases.append(Case(data, (least, patterned(c, graph, smallest, "ends"), least)))
    channels, height, width = smallest[0]
    for shape in (channels, height - 1, width), (channels, height, width - 1), (channels + 1, height, width):
        wrong = Tensor(shape, (least.inputs[0].data[0],) * (shape[0] * shape[1] * shape[2]))
        cases.append(Case(data, (Decode((wrong, *least.inputs[1:]), least.scalars), least)))
    return cases


def random_decodes_case(c: Choices, data: bytes, limits: Limits, spec: Spec) -> list[Case]:
    model = load(data, spec)
    shapes = _usable_shapes(model, random_shapes(c, model.graph, c.pick((2, 4, 8))), limits)
    return [Case(data, (varied_decode(c, model.graph, shapes),))]
