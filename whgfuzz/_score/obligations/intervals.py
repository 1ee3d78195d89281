"""Each operator's interval, which shows exactly where a require just meets or misses it."""

from __future__ import annotations

from whgfuzz_oracle.bounds import Bounds, analyse
from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.graph import Clamp, Graph, Require
from whgfuzz_oracle.integers import I64, within
from whgfuzz_oracle.ops import Conv

from .evidence import Evidence
from .registry import ENDS, GRAPH, SIDES, oblige

for _operator in OPERATOR_NAMES:
    for _end, _word in zip(ENDS, ("lower", "upper")):
        _what = f"the {_word} end of the result's interval"
        oblige(_operator, "interval", f"{_end}-touched", f"a require holds only {_what}, and the graph loads")
        oblige(_operator, "interval", f"{_end}-missed", f"a require misses {_what} by one, which refuses the graph")
for _side in SIDES:
    oblige(GRAPH, "interval", f"clamp-{_side}", f"a clamp lies wholly {_side} a result's interval, and the graph loads")
oblige("conv", "interval", "padding-adds-zero", "load or profiles would change if padding did not add 0 to the source")
oblige("conv", "interval", "no-padding-no-zero", "load or profiles would change if 0 joined an unpadded source")
oblige("conv", "interval", "partial-sums", "a partial sum can leave i64, and the graph loads")


def _verdict(bounds: Bounds) -> tuple[bool, bool]:
    return bool(bounds.overflows), bool(bounds.overflows or bounds.acc32_misses)


def _find_padding(evidence: Evidence, graph: Graph, bounds: Bounds) -> None:
    evidence.claim("conv/interval/padding-adds-zero", lambda: _verdict(analyse(graph, "never")) != _verdict(bounds))
    evidence.claim("conv/interval/no-padding-no-zero", lambda: _verdict(analyse(graph, "always")) != _verdict(bounds))


def find(evidence: Evidence) -> None:
    graph, bounds = evidence.solution.graph, evidence.solution.bounds
    if graph is None or bounds is None:
        return
    loads = not bounds.overflows
    only_empty = bounds.overflows.keys() == {"empty-require"} and len(bounds.stages) == len(graph.nodes)
    for node, stages in zip(graph.nodes, bounds.stages):
        check, (lo, hi) = graph.tensors[node.result].check, stages["y"]
        if isinstance(check, Require):
            for end, gap in zip(ENDS, (lo - check.hi, check.lo - hi)):
                if (gap == 0 and loads) or (gap == 1 and only_empty):
                    evidence.meet(f"{node.op.name}/interval/{end}-{'missed' if gap else 'touched'}")
        elif isinstance(check, Clamp) and loads and (check.hi < lo or check.lo > hi):
            evidence.meet(f"graph/interval/clamp-{SIDES[check.lo > hi]}")
        if isinstance(node.op, Conv):
            if loads and not within(stages["partial"], I64):
                evidence.meet("conv/interval/partial-sums")
            if not within((0, 0), bounds.intervals[node.source]):
                _find_padding(evidence, graph, bounds)
