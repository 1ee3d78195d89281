"""Sequences of decodes on one graph, in which anything left behind would show."""

from __future__ import annotations

from itertools import pairwise

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.values import FIELD_RANGE, GEOMETRY_MISMATCH, Decode

from .checks import needed_tensors
from .evidence import Evidence, holding
from .registry import GRAPH, oblige, oblige_each

oblige_each(
    GRAPH,
    "state",
    {
        "repeat": "the same decode runs twice in a row",
        "a-b-a": "a decode runs again after one with other outputs",
        "grow": "a decode has more elements than the one before",
        "shrink": "a decode has fewer elements than the one before",
        "reshape": "a decode has as many elements as the one before, in another shape",
        "after-geometry": "a decode runs before a geometry_mismatch, and another after it",
        "after-range": "a decode runs before a field_range, and another after it",
        "refusal-first": "the first decode is refused, and a later one runs",
    },
)
for _operator in OPERATOR_NAMES:
    oblige(_operator, "state", "new-values", "two decodes in a row have the same shapes and different outputs")


def _shapes(decode: Decode) -> list[tuple[int, ...]]:
    return [tensor.shape for tensor in decode.inputs]


def _size(decode: Decode) -> int:
    return sum([len(tensor.data) for tensor in decode.inputs])


def _find_stale_values(evidence: Evidence, nodes: list[Node], one: Decode, other: Decode) -> None:
    if any(evidence.wants(f"{node.op.name}/state/new-values") for node in nodes):
        before, after = evidence.trace_of(one), evidence.trace_of(other)
        for node in nodes:
            stale = before.values[node.source]
            evidence.claim(f"{node.op.name}/state/new-values", after.shows_run, node, node.op, stale)


def find(evidence: Evidence) -> None:
    solution = evidence.solution
    decodes, results = solution.case.decodes, solution.answer.results
    good = [index for index, result in enumerate(results) if not isinstance(result, str)]
    if solution.graph is None or not good:
        return
    if good[0] > 0:
        evidence.meet("graph/state/refusal-first")
    needed, seen = needed_tensors(solution.graph), set[Decode]()
    for earlier, later in pairwise(good):
        one, other, between = decodes[earlier], decodes[later], results[earlier + 1 : later]
        seen.add(one)
        changed, same_shapes = results[earlier] != results[later], _shapes(one) == _shapes(other)
        cases = {
            "repeat": one == other and not between,
            "a-b-a": changed and other in seen,
            "grow": _size(other) > _size(one),
            "shrink": _size(other) < _size(one),
            "reshape": changed and _size(other) == _size(one) and not same_shapes,
            "after-geometry": GEOMETRY_MISMATCH in between,
            "after-range": FIELD_RANGE in between,
        }
        for case in holding(cases):
            evidence.meet(f"graph/state/{case}")
        if changed and same_shapes:
            nodes = [node for node in solution.graph.nodes if node.result in needed]
            _find_stale_values(evidence, nodes, one, other)
