"""The well-formed start of a malformed graph. A target that loads node by node can die there, ahead of the flaw."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode, parse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Graph, Node
from whgfuzz_oracle.layout import HEADER, outline
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.rewriting import Editor, Program

from .._core.differences import Difference
from .._core.trial import Trial

_NODE_COUNT = 5


def _with_nodes(data: bytes, ends: Sequence[int], count: int, spec: Spec) -> Graph | None:
    header = list(HEADER.unpack_from(data))
    header[_NODE_COUNT] = count
    try:
        return parse(HEADER.pack(*header) + data[HEADER.size : ends[count - 1]], spec)
    except Refusal:
        return None


def _well_wired(graph: Graph) -> Iterator[Node]:
    defined = {entry.tensor for entry in graph.inputs}
    for node in graph.nodes:
        if node.result in defined or not defined.issuperset(node.sources):
            return
        defined.add(node.result)
        yield node


def keep_the_well_formed_start(trial: Trial, difference: Difference | None = None) -> Iterator[Case]:
    data, spec = trial.case.graph, trial.solution.spec
    ends = [payload.stop for payload in outline(data, spec).payloads]
    counts = range(1, len(ends) + 1)
    readable = bisect_left(counts, True, key=lambda count: _with_nodes(data, ends, count, spec) is None)
    graph = _with_nodes(data, ends, readable, spec) if readable else None
    if graph and (nodes := tuple(_well_wired(graph))):
        editor = Editor(Program(replace(graph, nodes=nodes, outputs=(nodes[-1].result,)), ()))
        editor.spare = set(editor.nodes)
        yield Case(encode(editor.finish().graph, spec))
