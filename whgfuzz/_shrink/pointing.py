"""Finding the first wrong tensor in a failure: by making inner tensors outputs, or at load by reading intervals."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.rewriting import renumbered

from .._core.differences import WRONG_SHAPE, WRONG_VALUE, tensor_difference
from .._core.inner import WrongNode, inner_tensors, with_more_outputs
from .._core.outcomes import PASS, Verdict
from .._core.regions import wrong_region
from .._core.trial import Trial
from .intervals import AT_LOAD, IntervalReader, Unreadable

# Inner tensors are made outputs one by one, and later nodes added one by one, at a call each.
_MOST_TRIED_ALONE, _SECONDS = 16, 5.0


def _wrong_outputs(trial: Trial, verdict: Verdict) -> dict[int, str]:
    """Those of the decode that fails, each with what is wrong."""
    graph, at = trial.solution.graph, verdict.difference.decode if verdict.difference else None
    if graph is None or at is None or verdict.actual is None:
        return {}
    expected, actual = trial.confirm().expected.results[at], verdict.actual.results[at]
    if isinstance(expected, str) or isinstance(actual, str) or not len(expected) == len(actual) == len(graph.outputs):
        return {}
    wrong = {}
    for tensor, pair in zip(graph.outputs, zip(expected, actual)):
        if detail := tensor_difference(*pair):
            wrong[tensor] = f"{detail}; wrong: {region}" if (region := wrong_region(*pair)) else detail
    return wrong


def _first_wrong(trial: Trial, verdict: Verdict) -> WrongNode | None:
    graph, wrong = trial.solution.graph, _wrong_outputs(trial, verdict)
    for index, node in enumerate(graph.nodes if graph else ()):
        if node.result in wrong:
            return WrongNode(node=index, operator=node.op.name, tensor=node.result, detail=wrong[node.result])
    return None


def _up_to(solution: Solution, graph: Graph, count: int) -> Case:
    """With only so many nodes. The results that nothing then reads are outputs."""
    nodes = graph.nodes[:count]
    kept = sorted([*[entry.tensor for entry in graph.inputs], *[node.result for node in nodes]])
    unread = [node.result for node in nodes if not any(node.result in other.sources for other in nodes)]
    outputs = tuple(dict.fromkeys([*[tensor for tensor in graph.outputs if tensor in kept], *unread]))
    cut = renumbered(replace(graph, nodes=nodes, outputs=outputs), kept)
    return Case(encode(cut, solution.spec), solution.case.decodes)


def _overwritten(
    trial: Trial, verdict: Verdict, expect: Callable[[Case], Trial | None], test: Callable[[Trial], Verdict]
) -> WrongNode | None:
    """If the earliest wrong output is right in a graph that ends with it."""
    graph, wrong = trial.solution.graph, _wrong_outputs(trial, verdict)
    assert graph is not None
    if not wrong:
        return None
    places = {node.result: place for place, node in enumerate(graph.nodes, 1)}
    tensor = min(wrong, key=lambda one: places.get(one, 0))
    # A graph has at least one node, even if the tensor is an input.
    fewest = places.get(tensor, 1)
    if not 0 < len(graph.nodes) - fewest <= _MOST_TRIED_ALONE:
        return None
    for count in range(fewest, len(graph.nodes) + 1):
        cut = trial if count == len(graph.nodes) else expect(_up_to(trial.solution, graph, count))
        if cut is None:
            return None
        if (found := test(cut)).outcome == PASS:
            continue
        if count == fewest or found.outcome != verdict.outcome:
            return None
        name = graph.nodes[count - 1].op.name
        return WrongNode(node=count - 1, operator=name, tensor=tensor, detail=wrong[tensor], overwritten=True)
    return None


def point_at_the_node(
    trial: Trial, verdict: Verdict, expect: Callable[[Case], Trial | None], test: Callable[[Trial], Verdict]
) -> WrongNode | None:
    """None for one node's values, for a failure that is not in a tensor, and where the replies prove nothing."""
    graph = trial.solution.graph
    if verdict.outcome in AT_LOAD:
        with suppress(Unreadable):
            wrong = IntervalReader(trial.solution.spec, expect, test).first_wrong(trial)
            return wrong.node if wrong else None
    if graph is None or len(graph.nodes) < 2 or verdict.outcome not in (WRONG_VALUE, WRONG_SHAPE) or trial.is_foreign:
        return None
    if overwritten := _overwritten(trial, verdict, expect, test):
        return overwritten

    def ask(tensors: Sequence[int]) -> tuple[bool, WrongNode | None]:
        """Whether it passes with these as outputs too, and else its first wrong node."""
        if (opened := expect(with_more_outputs(trial.solution, tensors))) is None:
            return False, None
        found = test(opened)
        return found.outcome == PASS, _first_wrong(opened, found)

    inner = inner_tensors(graph)
    if not inner:
        return _first_wrong(trial, verdict)
    vanishes, first = ask(inner)
    if not vanishes:
        return first
    seen, hidden_by, deadline = [_first_wrong(trial, verdict)], [], time.monotonic() + _SECONDS
    for tensor in inner[:_MOST_TRIED_ALONE]:
        passes, first = ask([tensor]) if len(inner) > 1 else (True, None)
        seen.append(first)
        if passes:
            hidden_by.append(tensor)
        if time.monotonic() > deadline:
            break
    earliest = min(filter(None, seen), key=lambda one: one.node, default=None)
    # A failure that comes and goes vanishes for no reason.
    if earliest is None or test(trial).outcome != verdict.outcome:
        return None
    return replace(earliest, vanishes=True, hidden_by=tuple(hidden_by))
