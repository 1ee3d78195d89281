"""A drawn graph again, with a limit moved up to what the graph needs or one past it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.bounds import analyse
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Graph, Require
from whgfuzz_oracle.integers import I32, I64
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.stages import RESULT
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.choices import Choices
from whgfuzz_strategies.inputs import ALIGNED, patterned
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


def _standing(graph: Graph) -> int:
    """0 within acc32, 1 within acc64 alone, and 2 if it does not load."""
    bounds = analyse(graph)
    return 2 if bounds.overflows else bool(bounds.acc32_misses)


def _first_where(holds: Callable[[int], bool], most: int) -> int:
    """It holds for `most`. Finding the width first saves most steps."""
    bits = bisect_left(range(most.bit_length()), True, key=lambda bits: holds(1 << bits))
    start = 1 << bits >> 1
    return start + bisect_left(range(start, min(1 << bits, most)), True, key=holds)


def at_a_profiles_edge(c: Choices, solution: Solution) -> Iterator[Case]:
    """An input's range at its widest for a profile, and one wider. Any slip in the deciding bound then shows."""
    graph, bounds, decodes = solution.graph, solution.bounds, solution.case.decodes
    if not (graph and bounds and decodes) or solution.first_refusal:
        return
    tensor = c.pick(graph.inputs).tensor
    (lo, hi), ends = bounds.intervals[tensor], c.pick(("lo", "hi", "both", "both"))

    def reaching(reach: int) -> Graph:
        span = lo if ends == "hi" else min(~reach, hi), hi if ends == "lo" else max(reach, lo)
        return with_check(graph, tensor, Require(*span))

    allowed = max(_standing(reaching(0)), c.pick((0, 0, 1)))
    most = (I64 if allowed else I32)[1]
    if _standing(reaching(most)) > allowed:
        edge = _first_where(lambda reach: _standing(reaching(reach)) > allowed, most)
        shapes = [(channels, height, width) for channels, height, width in (one.shape for one in decodes[0].inputs)]
        for moved in reaching(edge - 1), reaching(edge):
            decode = patterned(c, moved, shapes, c.pick((ALIGNED, "near-ends", "ends")))
            yield Case(encode(moved, solution.spec), (decode,))
