"""The limits of acc32 and of load step 8, from both sides. One counts only where it alone decides."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from whgfuzz_oracle.bounds import Bounds
from whgfuzz_oracle.graph import Graph, Require
from whgfuzz_oracle.integers import I32, I64, Span, hull, signed, within
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Rq

from .evidence import Evidence
from .registry import ENDS, GRAPH, oblige

_ACC32_LIMITS = {"shift": (0, 63), "squares": I64}
_LOAD_LIMITS = {"acc": I64, "acc+pre": I64, "q": I64, "y": I64, "squares": signed(128)}
_WORDS = {
    "acc": "acc's interval", "acc+pre": "the interval of acc + pre", "q": "q's interval, before a post bias,",
    "y": "y's interval", "weight": "a weight", "multiplier": "a multiplier", "bias": "a bias",
    "input": "an input's interval", "checked": "a result's interval after its clamp",
}  # fmt: skip

# An rq's acc is its source, which has a limit of its own.
STAGES = {"conv": ("acc", "acc+pre", "q", "y"), "rq": ("acc+pre", "q", "y")}


def _oblige_both_sides(operator: str, group: str, case: str, what: str, limit: str) -> None:
    fits, misses = (
        ("fits acc32", "keeps the graph out of acc32") if group == "acc32" else ("loads", "refuses the graph")
    )
    oblige(operator, group, f"{case}-at", f"{what} reaches {limit}, and the graph {fits}")
    oblige(operator, group, f"{case}-past", f"{what} passes {limit} by one, and that alone {misses}")


for _operator, _keys in (
    ("conv", (*STAGES["conv"], "weight", "multiplier", "bias")),
    ("rq", (*STAGES["rq"], "multiplier", "bias")),
    (GRAPH, ("input", "checked")),
):
    for _key in _keys:
        for _end, _limit in zip(ENDS, ("-2^31", "2^31 - 1")):
            _oblige_both_sides(_operator, "acc32", f"{_key}-{_end}", _WORDS[_key], _limit)
for _operator, _keys in STAGES.items():
    _oblige_both_sides(_operator, "acc32", "shift-max", "a shift", "63")
    for _key in _keys:
        for _end, _limit in zip(ENDS, ("-2^63", "2^63 - 1")):
            _oblige_both_sides(_operator, "load-limit", f"{_key}-{_end}", _WORDS[_key], _limit)
_oblige_both_sides("elu", "acc32", "alpha-max", "alpha", "2^31 - 1")
_oblige_both_sides("l2norm", "acc32", "eps-max", "eps", "2^31 - 1")
_oblige_both_sides("l2norm", "acc32", "squares-max", "the bound S", "2^63 - 1")
_oblige_both_sides("l2norm", "load-limit", "squares-max", "the bound S", "2^127 - 1")
oblige("l2norm", "acc32", "y-min-at", "out_frac is 31 with no positive source, and the graph fits acc32")
oblige(
    "l2norm", "acc32", "y-max-past", "out_frac is 31 with a positive source, which alone keeps the graph out of acc32"
)
oblige(GRAPH, "acc32", "require-on-result", "a require on a result alone keeps the graph out of acc32")
oblige(GRAPH, "acc32", "require-idle", "a require that can never fire alone keeps the graph out of acc32")
oblige(GRAPH, "acc32", "require-on-input", "an input has a require, and the graph fits acc32")
oblige(GRAPH, "acc32", "before-clamp", "a result leaves i32 only before its clamp, and that alone decides")
oblige("conv", "acc32", "wide-product", "the product leaves i32, and the graph fits acc32")
oblige("rq", "acc32", "wide-product", "the product leaves i32, and the graph fits acc32")
oblige("conv", "acc32", "wide-storage", "weights are stored in 8 bytes, and the graph fits acc32")


class _Quantity(Struct, frozen=True, gc=False):
    operator: str
    key: str
    span: Span


def _quantities(graph: Graph, bounds: Bounds) -> Iterator[_Quantity]:
    """Everything that has a limit, each once: with no bias, acc + pre is acc and q is y."""
    for entry in graph.inputs:
        yield _Quantity(GRAPH, "input", bounds.intervals[entry.tensor])
    for node, stages in zip(graph.nodes, bounds.stages):
        op, spans = node.op, {"y": stages["y"]}
        if isinstance(op, Conv):
            spans |= {"acc": stages["acc"], "weight": hull(op.weights)}
        if isinstance(op, Conv | Rq):
            requant = op.requant
            parameters = {"multiplier": requant.multipliers, "shift": requant.shifts, "bias": requant.biases}
            spans |= {key: hull(values) for key, values in parameters.items() if values}
            spans |= {key: stages[key] for key, bias in (("acc+pre", requant.pre), ("q", requant.post)) if bias}
        elif isinstance(op, Elu):
            spans["alpha"] = 0, op.alpha
        elif isinstance(op, L2Norm):
            spans |= {"eps": (0, op.eps), "squares": stages["squares"]}
        for key, span in spans.items():
            yield _Quantity(op.name, key, span)
        lo, hi = checked = bounds.intervals.get(node.result, stages["y"])
        # A check widens nothing unless it is a clamp that lies wholly to one side.
        if lo > stages["y"][1] or hi < stages["y"][0]:
            yield _Quantity(GRAPH, "checked", checked)


def _find_edges(evidence: Evidence, group: str, limited: list[tuple[_Quantity, Span]]) -> None:
    outside = [(quantity, limit) for quantity, limit in limited if not within(quantity.span, limit)]
    if len(outside) == 1:
        quantity, (lo, hi) = outside[0]
        for end, wider in zip(ENDS, ((lo - 1, hi), (lo, hi + 1))):
            if within(quantity.span, wider):
                evidence.meet(f"{quantity.operator}/{group}/{quantity.key}-{end}-past")
    elif not outside:
        for quantity, limit in limited:
            for end, value, edge in zip(ENDS, quantity.span, limit):
                if value == edge:
                    evidence.meet(f"{quantity.operator}/{group}/{quantity.key}-{end}-at")


def _find_acc32(evidence: Evidence, graph: Graph, bounds: Bounds, quantities: list[_Quantity]) -> None:
    misses = bounds.acc32_misses.keys()
    if "require" in misses:
        if len(misses) == 1:
            checks = [
                (graph.tensors[node.result].check, stages["y"]) for node, stages in zip(graph.nodes, bounds.stages)
            ]
            idle = all(within(span, check.span) for check, span in checks if isinstance(check, Require))
            evidence.meet(f"graph/acc32/require-{'idle' if idle else 'on-result'}")
        return
    _find_edges(evidence, "acc32", [(quantity, _ACC32_LIMITS.get(quantity.key, I32)) for quantity in quantities])
    if "y" in misses and misses <= {"q", "y"}:
        if all(within(span, I32) for span in bounds.intervals.values()):
            evidence.meet("graph/acc32/before-clamp")
    elif not misses:
        if any(isinstance(graph.tensors[entry.tensor].check, Require) for entry in graph.inputs):
            evidence.meet("graph/acc32/require-on-input")
        for node, stages in zip(graph.nodes, bounds.stages):
            if not within(stages.get("product", I32), I32):
                evidence.meet(f"{node.op.name}/acc32/wide-product")
            if isinstance(node.op, Conv) and node.op.weight_bytes == 8:
                evidence.meet("conv/acc32/wide-storage")


def find(evidence: Evidence) -> None:
    graph, bounds = evidence.solution.graph, evidence.solution.bounds
    # Where the pass stopped short, a later node might refuse the graph as well.
    if graph is None or bounds is None or len(bounds.stages) < len(graph.nodes) or "empty-require" in bounds.overflows:
        return
    quantities = list(_quantities(graph, bounds))
    limited = [(quantity, _LOAD_LIMITS[quantity.key]) for quantity in quantities if quantity.key in _LOAD_LIMITS]
    _find_edges(evidence, "load-limit", limited)
    if not bounds.overflows:
        _find_acc32(evidence, graph, bounds, quantities)
