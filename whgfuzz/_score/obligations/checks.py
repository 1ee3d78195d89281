"""Clamps and requires at decode: on inputs, inner tensors and results, at each limit and one past it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import inf

import numpy as np

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.graph import Clamp, Graph
from whgfuzz_oracle.integers import I64, within

from ..trace import Trace
from .evidence import Evidence
from .registry import ENDS, GRAPH, oblige

_ROLES = {"input": "an input", "inner": "a tensor between two nodes", "result": "a result that no node reads"}

for _role, _words in _ROLES.items():
    for _end, _limit in zip(ENDS, ("lo", "hi")):
        _case = f"{_role}-{_end}"
        oblige(GRAPH, "clamp", f"{_case}-past", f"{_words} has a value one past its clamp's {_limit}")
        oblige(GRAPH, "require", f"{_case}-at", f"{_words} has a value at its require's {_limit}, and the decode runs")
        oblige(GRAPH, "require", f"{_case}-past", f"a decode is refused only as {_words} is one past its {_limit}")
for _operator in OPERATOR_NAMES:
    for _end, _limit in zip(ENDS, ("lo", "hi")):
        oblige(_operator, "clamp", _end, f"a clamp moves the operator's result to its {_limit}")
    oblige(_operator, "require", "refuses", "a decode is refused only for a require on the operator's result")
oblige(GRAPH, "clamp", "wide-value", "a clamp moves a value that is more than 2^32 outside it")
oblige(GRAPH, "require", "first-element", "only the first of several elements is outside a require")
oblige(GRAPH, "require", "last-element", "only the last of more than 16 elements is outside a require")
oblige(GRAPH, "require", "unneeded-node", "a decode is refused only for a result that no output needs")
oblige(GRAPH, "require", "unread-input", "a decode is refused only for an input that nothing reads")


def _role_of(graph: Graph, tensor: int) -> str:
    if any(entry.tensor == tensor for entry in graph.inputs):
        return "input"
    return "inner" if any(node.source == tensor for node in graph.nodes) else "result"


def needed_tensors(graph: Graph) -> set[int]:
    needed = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.result in needed:
            needed.add(node.source)
    return needed


def _shows_unclamped(trace: Trace, tensor: int, index: int) -> bool:
    return trace.shows_after_check(tensor, index, trace.produced[tensor].item(index))


def _past_by(values: list[int], limit: int, outward: int, least: int, most: float) -> Iterator[int]:
    return (index for index, value in enumerate(values) if least <= (value - limit) * outward <= most)


def _find_in_run(evidence: Evidence, trace: Trace) -> None:
    graph = trace.graph
    makers = {node.result: node.op.name for node in graph.nodes}
    for tensor, spec in enumerate(graph.tensors):
        if spec.check is None:
            continue
        role, values = _role_of(graph, tensor), trace.produced[tensor].ravel().tolist()
        shows = partial(_shows_unclamped, trace, tensor)
        for end, limit, extreme, outward in zip(ENDS, spec.check.span, (min(values), max(values)), (-1, 1)):
            if not isinstance(spec.check, Clamp):
                if extreme == limit and limit not in I64:
                    evidence.meet(f"graph/require/{role}-{end}-at")
            elif (extreme - limit) * outward > 0:
                gaps = partial(_past_by, values, limit, outward)
                evidence.claim_at_any(f"graph/clamp/{role}-{end}-past", shows, gaps(1, 1))
                evidence.claim_at_any("graph/clamp/wide-value", shows, gaps((1 << 32) + 1, inf))
                if tensor in makers:
                    evidence.claim_at_any(f"{makers[tensor]}/clamp/{end}", shows, gaps(1, inf))


def _find_in_refusal(evidence: Evidence, trace: Trace) -> None:
    graph = trace.graph
    ((tensor, span),) = trace.strays.items()
    check, role = graph.tensors[tensor].check, _role_of(graph, tensor)
    assert check is not None
    for end, wider in zip(ENDS, ((check.lo - 1, check.hi), (check.lo, check.hi + 1))):
        if within(span, wider):
            evidence.meet(f"graph/require/{role}-{end}-past")
    for node in graph.nodes:
        if node.result == tensor:
            evidence.meet(f"{node.op.name}/require/refuses")
    size, strays = trace.values[tensor].size, np.flatnonzero(trace.values[tensor] != trace.produced[tensor]).tolist()
    if size > 1 and strays == [0]:
        evidence.meet("graph/require/first-element")
    if size > 16 and strays == [size - 1]:
        evidence.meet("graph/require/last-element")
    if tensor not in needed_tensors(graph):
        if role != "input":
            evidence.meet("graph/require/unneeded-node")
        elif all(node.source != tensor for node in graph.nodes):
            evidence.meet("graph/require/unread-input")


def find(evidence: Evidence) -> None:
    for trace in evidence.traces:
        _find_in_run(evidence, trace)
    for trace in evidence.refused_traces:
        if len(trace.strays) == 1:
            _find_in_refusal(evidence, trace)
