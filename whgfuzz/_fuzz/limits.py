"""A drawn graph again, with a limit moved up to what the graph needs or one past it."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Require
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.stages import RESULT
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.choices import Choices
from whgfuzz_strategies.rewriting import with_check


def at_max_elements(c: Choices, solution: Solution) -> Iterator[Case]:
    """A scratch buffer that is counted too goes over the largest tensor, and a fused tensor escapes one less."""
    graph, model, decodes = solution.graph, solution.model, solution.case.decodes
    if graph and model and decodes and not solution.first_refusal:
        largest = max(prod(shape) for decode in decodes for shape in model.shapes(decode))
        limit = max(largest - c.pick((0, 0, 1)), 1)
        yield Case(encode(replace(graph, max_elements=limit), solution.spec), decodes)


def at_an_intervals_end(c: Choices, solution: Solution) -> Iterator[Case]:
    """A require on just that end must load, and one just past it must not. Values seldom show a wrong interval."""
    graph, bounds = solution.graph, solution.bounds
    if graph and graph.nodes and bounds and solution.model:
        index = c.integer(0, len(graph.nodes) - 1)
        lo, hi = bounds.stages[index][RESULT]
        past = c.pick((0, 0, 1))
        span = c.pick(((I64[0], lo - past), (hi + past, I64[1])))
        if span[0] <= span[1]:
            yield Case(encode(with_check(graph, graph.nodes[index].result, Require(*span)), solution.spec), ())
