"""Finding the first wrong tensor in a failure: by making inner tensors outputs, or at load by reading intervals."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from whgfuzz_oracle.values import Case

from .._core.differences import WRONG_SHAPE, WRONG_VALUE, tensor_difference
from .._core.inner import WrongNode, inner_tensors, with_more_outputs
from .._core.outcomes import PASS, Verdict
from .._core.regions import wrong_region
from .._core.trial import Trial
from .intervals import AT_LOAD, IntervalReader, Unreadable

# When the failure vanishes, each inner tensor is tried alone, at a call each.
_MOST_TRIED_ALONE, _SECONDS = 16, 5.0


def _first_wrong(trial: Trial, verdict: Verdict) -> WrongNode | None:
    """Among the outputs of the decode that fails."""
    graph, at = trial.solution.graph, verdict.difference.decode if verdict.difference else None
    if graph is None or at is None or verdict.actual is None:
        return None
    expected, actual = trial.confirm().expected.results[at], verdict.actual.results[at]
    if isinstance(expected, str) or isinstance(actual, str) or not len(expected) == len(actual) == len(graph.outputs):
        return None
    pairs = dict(zip(graph.outputs, zip(expected, actual)))
    for index, node in enumerate(graph.nodes):
        if node.result in pairs and (detail := tensor_difference(*pairs[node.result])):
            if region := wrong_region(*pairs[node.result]):
                detail += f"; wrong: {region}"
            return WrongNode(node=index, operator=node.op.name, tensor=node.result, detail=detail)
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
