"""Finding the first wrong tensor in a failure: by making inner tensors outputs, or at load by reading intervals."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Graph, Node
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.equivalences import passing_on
from whgfuzz_strategies.rewriting import Editor, Program

from .._core.differences import WRONG_SHAPE, WRONG_VALUE, tensor_difference
from .._core.inner import WrongNode, inner_tensors, nodes_behind, with_more_outputs
from .._core.outcomes import PASS, Verdict
from .._core.regions import wrong_region
from .._core.trial import Trial
from .intervals import AT_LOAD, IntervalReader, Unreadable

# Inner tensors are made outputs one by one, and other nodes added one by one, at a call each.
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


def _with_only(solution: Solution, graph: Graph, nodes: Collection[Node]) -> Case | None:
    """The results that have lost their readers become outputs."""
    editor, results = Editor(Program(graph, solution.case.decodes)), {node.result for node in nodes}
    kept = {*editor.inputs, *results}
    orphans = results.difference(editor.spare, *[node.sources for node in nodes])
    editor.outputs = list(dict.fromkeys([*filter(kept.__contains__, graph.outputs), *sorted(orphans)]))
    editor.spare = kept
    if not nodes:
        # A graph needs a node, even if the wrong tensor is an input.
        if (op := passing_on(solution.spec, graph.tensors[editor.outputs[0]].channels)) is None:
            return None
        editor.spare.add(editor.add_node(op, editor.outputs[0]))
    return Case(encode(editor.finish().graph, solution.spec), solution.case.decodes)


def _overwritten(
    trial: Trial, verdict: Verdict, expect: Callable[[Case], Trial | None], test: Callable[[Trial], Verdict]
) -> WrongNode | None:
    """If the earliest wrong output is right in a graph of only the nodes that it comes from."""
    graph, wrong = trial.solution.graph, _wrong_outputs(trial, verdict)
    assert graph is not None
    if not wrong:
        return None
    places = {node.result: place for place, node in enumerate(graph.nodes)}
    tensor = min(wrong, key=lambda one: places.get(one, -1))
    own = nodes_behind(graph, tensor)
    if not 0 < len(graph.nodes) - len(own) <= _MOST_TRIED_ALONE:
        return None
    others = [node for node in graph.nodes if node not in own]
    for count in range(len(others) + 1):
        case = _with_only(trial.solution, graph, [*own, *others[:count]])
        if case is None or (cut := expect(case)) is None:
            return None
        if (found := test(cut)).outcome == PASS:
            continue
        if not count or found.outcome != verdict.outcome:
            return None
        node = others[count - 1]
        return WrongNode(
            node=places[node.result], operator=node.op.name, tensor=tensor, detail=wrong[tensor], overwritten=True
        )
    return None


def _by_inner_outputs(
    trial: Trial, verdict: Verdict, expect: Callable[[Case], Trial | None], test: Callable[[Trial], Verdict]
) -> WrongNode | None:
    graph = trial.solution.graph
    assert graph is not None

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


def point_at_the_node(
    trial: Trial, verdict: Verdict, expect: Callable[[Case], Trial | None], test: Callable[[Trial], Verdict]
) -> WrongNode | None:
    """None for one node's values, for a failure that is not in a tensor, and where the replies prove nothing."""
    graph = trial.solution.graph
    if verdict.outcome in AT_LOAD:
        with suppress(Unreadable):
            wrong = IntervalReader(trial.solution.spec, expect, test).first_wrong(trial)
            return wrong.node if wrong else None
    if graph is None or verdict.outcome not in (WRONG_VALUE, WRONG_SHAPE) or trial.is_foreign:
        return None
    overwritten = _overwritten(trial, verdict, expect, test)
    is_spoilt_later = overwritten and all(node.result != overwritten.tensor for node in graph.nodes[overwritten.node :])
    if is_spoilt_later or len(graph.nodes) < 2:
        return overwritten
    first = _by_inner_outputs(trial, verdict, expect, test)
    return first if first and first.vanishes else overwritten or first
