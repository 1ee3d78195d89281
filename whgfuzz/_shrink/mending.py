"""Well-formed graphs that lie near a malformed one."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode, parse
from whgfuzz_oracle.errors import LimitExceeded, Refusal
from whgfuzz_oracle.graph import Graph, Node
from whgfuzz_oracle.layout import HEADER, outline
from whgfuzz_oracle.model import load
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.rewriting import Editor, Program

from .._core.differences import Difference
from .._core.trial import Trial

_NODE_COUNT, _MOST_BYTES = 5, 512
_CHANGES: tuple[Callable[[int], int], ...] = (lambda old: old - 1, lambda old: old + 1, lambda old: 0, lambda old: 1)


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
    """A target that loads node by node can die there, ahead of the flaw."""
    data, spec = trial.case.graph, trial.solution.spec
    ends = [payload.stop for payload in outline(data, spec).payloads]
    counts = range(1, len(ends) + 1)
    readable = bisect_left(counts, True, key=lambda count: _with_nodes(data, ends, count, spec) is None)
    graph = _with_nodes(data, ends, readable, spec) if readable else None
    if graph and (nodes := tuple(_well_wired(graph))):
        editor = Editor(Program(replace(graph, nodes=nodes, outputs=(nodes[-1].result,)), ()))
        editor.spare = set(editor.nodes)
        yield Case(encode(editor.finish().graph, spec))


class Mended(NamedTuple):
    case: Case
    change: str


def with_one_byte_mended(trial: Trial) -> Iterator[Mended]:
    """The graphs that load with one byte changed, first those in which it changes least."""
    data, spec = trial.case.graph, trial.solution.spec
    if len(data) > _MOST_BYTES:
        return
    for change in _CHANGES:
        for at, old in enumerate(data):
            if (new := change(old)) != old and 0 <= new <= 255:
                graph = data[:at] + bytes([new]) + data[at + 1 :]
                with suppress(Refusal, LimitExceeded):
                    load(graph, spec)
                    yield Mended(Case(graph), f"byte {at} is {new}, not {old}")
