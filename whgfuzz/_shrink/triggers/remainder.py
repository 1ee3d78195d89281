"""What is wrong in a reply beyond what the known triggers explain. One vector can meet several bugs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.rewriting import Editor, Program

from ..._core.differences import WRONG_VALUE
from ..._core.inner import nodes_behind
from ..._core.outcomes import Verdict
from ..._core.trial import Trial
from ..._dials.view import views_of
from ..._files.triggers import Trigger
from .meeting import holds_at, stage_of


def _wrong_parts(trial: Trial, verdict: Verdict, graph: Graph) -> Iterator[tuple[int, list[int | None]]]:
    """Each wrong decode with its wrong outputs. None stands for all of a decode, as when it is refused."""
    for at, (expected, actual) in enumerate(
        zip(trial.expected.results, verdict.actual.results if verdict.actual else ())
    ):
        if expected == actual:
            continue
        if isinstance(expected, str) or isinstance(actual, str) or len(expected) != len(actual):
            yield at, [None]
        else:
            yield at, [tensor for tensor, want, have in zip(graph.outputs, expected, actual) if want != have]


def _cut_down(trial: Trial, graph: Graph, decodes: slice, output: int | None) -> Case:
    editor = Editor(Program(graph, trial.case.decodes[decodes]))
    if output is not None:
        editor.outputs, editor.spare = [output], set()
    program = editor.finish()
    return Case(encode(program.graph, trial.solution.spec), program.decodes)


def unexplained_parts(trial: Trial, verdict: Verdict, known: Sequence[Trigger]) -> Iterator[Case]:
    """Each wrong output that comes from no node which meets a trigger, with only those nodes and its decode.

    A bug of state needs the earlier decodes, so it is also given with them.
    """
    graph = trial.solution.graph
    if stage_of(verdict.outcome) != WRONG_VALUE or graph is None or trial.borrowed:
        return
    if len(trial.case.decodes) == len(graph.outputs) == 1:
        return
    triggers = [one for one in known if stage_of(one.outcome) == WRONG_VALUE and one.conditions]
    for decode, outputs in _wrong_parts(trial, verdict, graph):
        views = {view.node.result: view for view in views_of(trial.solution, decode)}
        for output in outputs:
            nodes = graph.nodes if output is None else nodes_behind(graph, output)
            if nodes and not any(holds_at(one, views[node.result]) for node in nodes for one in triggers):
                yield _cut_down(trial, graph, slice(decode, decode + 1), output)
                if decode:
                    yield _cut_down(trial, graph, slice(decode + 1), output)
