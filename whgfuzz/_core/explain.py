"""A graph or a vector in words, as `whgfuzz show` prints it."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from whgfuzz_oracle.arrays import preview
from whgfuzz_oracle.bounds import acc32_key
from whgfuzz_oracle.graph import MAX_ELEMENTS, Graph
from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.rules import OWN, RULES, grade_of
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import Case, Limits, Tensor

from .agreement import agree
from .differences import position_of
from .errors import InputError
from .inner import inner_tensors, with_more_outputs
from .text import plural

_MOST_DECODES, _MOST_INNER = 8, 64
_MISS_WORDS = {"input": "the input's interval", "checked": "the interval after the check"}


def _tensor_line(solution: Solution, graph: Graph, tensor: int) -> str:
    spec = graph.tensors[tensor]
    parts = [plural(spec.channels, "channel")]
    if spec.check:
        parts.append(f"{spec.check.name} {list(spec.check.span)}")
    if solution.bounds and tensor in solution.bounds.intervals:
        parts.append(f"interval {list(solution.bounds.intervals[tensor])}")
    return ", ".join(parts)


def _graph_lines(solution: Solution, graph: Graph) -> Iterator[str]:
    for index, entry in enumerate(graph.inputs):
        extents = " x ".join(str(extent or "any") for extent in (entry.max_h, entry.max_w))
        declared = f", at most {extents}" if entry.max_h or entry.max_w else ""
        yield f"input {index}: t{entry.tensor}, {_tensor_line(solution, graph, entry.tensor)}{declared}"
    stages = solution.bounds.stages if solution.bounds else []
    for index, node in enumerate(graph.nodes):
        sources = ", ".join(f"t{source}" for source in node.sources)
        yield f"node {index}: t{node.result} = {node.op.name}({sources})"
        yield from (f"  {line}" for line in node.op.describe())
        if index < len(stages) and stages[index]:
            # A stage with the same span as the one before it adds nothing.
            spans = [(name, span) for name, span in stages[index].items() if name != "partial"]
            fresh = [pair for at, pair in enumerate(spans) if not at or pair[1] != spans[at - 1][1]]
            yield "  bounds: " + ", ".join(f"{name} {list(span)}" for name, span in fresh)
        yield f"  t{node.result}: {_tensor_line(solution, graph, node.result)}"
    yield "outputs: " + ", ".join(f"t{tensor}" for tensor in graph.outputs)
    if graph.scalars:
        yield f"scalars: {graph.scalars}"
    if graph.max_elements != MAX_ELEMENTS:
        yield f"max_elements: {graph.max_elements}"


def _verdict_lines(solution: Solution) -> Iterator[str]:
    if refusal := solution.load_refusal:
        yield f"load: {refusal.code} at {refusal}"
    elif solution.bounds:
        yield f"load: ok, profiles {' and '.join(solution.answer.profiles or ())}"
        for miss, tensor in solution.bounds.acc32_misses.items():
            key = acc32_key(miss)
            yield f"  outside acc32 by the key {key}: {_MISS_WORDS.get(miss, miss)} at t{tensor}"
    rules = open_rules(solution)
    if OWN in rules:
        yield f"grade: {OWN}; it is the spec {solution.spec.name} that defines this vector"
    else:
        listed = ", ".join(f"{rule} ({RULES[rule]})" for rule in rules)
        yield f"grade: {grade_of(rules)}; open rules: {listed or 'none'}"
    if solution.computed_once:
        yield "what is shown here was computed once, by the spec alone"


def _shown(tensor: Tensor) -> str:
    return f"shape {list(tensor.shape)}, data {preview(tensor.data)}"


def describe(solution: Solution) -> list[str]:
    data = solution.case.graph
    lines = [f"graph: {len(data)} bytes"]
    if solution.graph is None:
        if operators := outline(data, solution.spec).operators:
            lines.append(f"nodes, as far as the bytes show: {', '.join(operators[:32])}")
        lines += [
            f"  {start:4}: {data[start : start + 32].hex(' ', -4)}" for start in range(0, min(len(data), 512), 32)
        ]
    else:
        lines += _graph_lines(solution, solution.graph)
    lines += _verdict_lines(solution)
    results = zip(solution.case.decodes[:_MOST_DECODES], solution.answer.results, solution.decode_refusals)
    for index, (decode, result, refusal) in enumerate(results):
        lines.append(f"decode {index}:" + (f" scalars {preview(decode.scalars)}" if decode.scalars else ""))
        lines += [f"  input {at}: {_shown(tensor)}" for at, tensor in enumerate(decode.inputs)]
        if isinstance(result, str):
            lines.append(f"  {result}: {refusal}")
        else:
            lines += [f"  output {at}: {_shown(tensor)}" for at, tensor in enumerate(result)]
    if len(solution.case.decodes) > _MOST_DECODES:
        lines.append(f"... {len(solution.case.decodes)} decodes in all")
    return lines


def inner_lines(solution: Solution, decode: int, limits: Limits) -> list[str]:
    """The inner tensors of one decode that computes. Like any expected value, they need the second opinion."""
    assert solution.graph is not None
    tensors = inner_tensors(solution.graph)[:_MOST_INNER]
    if not tensors:
        return []
    graph = with_more_outputs(solution, tensors).graph
    (result,) = agree(Case(graph, (solution.case.decodes[decode],)), limits, solution.spec).answer.results
    assert not isinstance(result, str)
    lines = [f"  t{tensor}: {_shown(values)}" for tensor, values in zip(tensors, result[-len(tensors) :])]
    if more := len(inner_tensors(solution.graph)) - len(tensors):
        lines.append(f"  ... and {more:,} more")
    return [f"decode {decode}, inner tensors:", *lines]


def arithmetic(
    solution: Solution, decode: int, output: int, element: tuple[int, ...], tensor: int | None = None
) -> list[str]:
    """How one element of an output, or else of `tensor`, comes about. It is (channel, row, column), or one index."""
    results, model = solution.answer.results, solution.model
    if model is None or decode >= len(results):
        raise InputError(f"there is no decode {decode}; the vector has {len(results)}")
    if isinstance(results[decode], str):
        raise InputError(f"decode {decode} is refused with {results[decode]}, so it has no elements")
    if output >= len(model.graph.outputs):
        raise InputError(f"there is no output {output}; the graph has {len(model.graph.outputs)}")
    if tensor is not None and tensor >= len(model.graph.tensors):
        raise InputError(f"there is no tensor {tensor}; the graph has {len(model.graph.tensors)}")
    noun, name = ("output", f"output {output}") if tensor is None else ("tensor", f"t{tensor}")
    tensor = model.graph.outputs[output] if tensor is None else tensor
    values = model.values(solution.case.decodes[decode])
    shape = values[tensor].shape
    position = position_of(element[0], shape) if len(element) == 1 and 0 <= element[0] < prod(shape) else list(element)
    if len(position) != 3 or not all(0 <= at < extent for at, extent in zip(position, shape)):
        raise InputError(f"the element {list(element)} is outside the {noun}'s shape {list(shape)}")
    steps = [f"the {noun} is a graph input"]
    for node in model.graph.nodes:
        if node.result == tensor:
            channel, row, column = position
            sources, scalars = [values[at] for at in node.sources], solution.case.decodes[decode].scalars
            steps = node.op.explain(sources, (channel, row, column), scalars)
    if check := model.graph.tensors[tensor].check:
        steps.append(f"after the {check.name} {list(check.span)}: {values[tensor][tuple(position)]}")
    return [f"decode {decode}, {name}, element {position}:", *[f"  {step}" for step in steps]]
