"""Values at the ends of the types that code would narrow them to."""

from __future__ import annotations

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.integers import signed
from whgfuzz_oracle.ops import Conv, Operator

from ..trace import Trace
from .evidence import Evidence
from .registry import ENDS, GRAPH, SIGNS, oblige

_SOURCE_LIMITS = {value: f"i{bits}-{end}" for bits in (32, 64) for end, value in zip(ENDS, signed(bits))}
_NARROW_TYPES = {"i8": signed(8), "u8": (0, 255), "i16": signed(16), "u16": (0, 65535), "i32": signed(32)}
_RESULT_EDGES = {
    limit + outward * past: (f"{name}-{end}-{'past' if past else 'at'}", f"{'one past ' * past}the {name} {end}")
    for name, span in _NARROW_TYPES.items()
    for end, limit, outward in zip(ENDS, span, (-1, 1))
    for past in (0, 1)
    if limit
}
_DOUBLE_EXACT = 1 << 53

for _operator in OPERATOR_NAMES:
    for _limit in _SOURCE_LIMITS.values():
        oblige(_operator, "extremes", f"x-{_limit}", f"a source value is the {_limit.replace('-', ' ')}")
for _case, _words in _RESULT_EDGES.values():
    oblige(GRAPH, "extremes", f"output-{_case}", f"an output value is {_words}")
for _sign in SIGNS:
    for _role in "input", "output":
        oblige(GRAPH, "wide", f"{_role}-{_sign}-past-double", f"an {_role} has a {_sign} value that no double holds")


def _shows_source(trace: Trace, node: Node, index: int) -> bool:
    # The activations are flat out there, so what must show is the result that they give for it.
    if not isinstance(node.op, Conv):
        return trace.shows_off_by_one(node.result, index)
    source = trace.values[node.source].copy()
    source.flat[index] = 0
    return trace.shows_run(node, node.op, source)


def find(evidence: Evidence) -> None:
    for trace, node, op in evidence.runs(Operator):
        for index, x in enumerate(trace.values[node.source].ravel().tolist()):
            if x in _SOURCE_LIMITS:
                evidence.claim(f"{op.name}/extremes/x-{_SOURCE_LIMITS[x]}", _shows_source, trace, node, index)
    for trace in evidence.traces:
        for entry in trace.graph.inputs:
            for index, x in enumerate(trace.produced[entry.tensor].ravel().tolist()):
                if abs(x) > _DOUBLE_EXACT and (rounded := int(float(x))) != x:
                    name = f"graph/wide/input-{SIGNS[x > 0]}-past-double"
                    evidence.claim(name, trace.shows, entry.tensor, index, rounded)
        for tensor in trace.graph.outputs:
            for y in set(trace.values[tensor].ravel().tolist()):
                if y in _RESULT_EDGES:
                    evidence.meet(f"graph/extremes/output-{_RESULT_EDGES[y][0]}")
                elif abs(y) > _DOUBLE_EXACT and float(y) != y:
                    evidence.meet(f"graph/wide/output-{SIGNS[y > 0]}-past-double")
