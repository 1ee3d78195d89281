"""Load step 8 and the acc32 profile: each tensor's interval, and what it rules out."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from .authoring import is_real_end
from .errors import Refusal
from .graph import Check, Clamp, Graph, Require
from .integers import I32, I64, Span, clip, within
from .ops import Conv
from .stages import Stages

# When 0 joins a conv's source interval. The format says "padded"; the others are other readings of `pad-interval`.
ZeroJoins: TypeAlias = Literal["padded", "always", "never"]

UNMET = "operator-needs"
ACCUMULATOR_STAGES = frozenset({"acc", "acc+pre"})

# The format's key for a way to miss acc32, where that has another name.
_ACC32_KEYS = {
    "acc": "accumulator",
    "acc+pre": "accumulator",
    "input": "values",
    "q": "values",
    "y": "values",
    "checked": "values",
}


def acc32_key(miss: str) -> str:
    return _ACC32_KEYS.get(miss.rpartition(".")[2], miss)


def _limit_in_words(limit: Span) -> str:
    if limit == I64:
        return "i64"
    lo, hi = (
        f"2^{end.bit_length()} - 1" if end > 1 << 16 and (end + 1).bit_count() == 1 else str(end) for end in limit
    )
    return hi if not is_real_end(limit[0]) else lo if not is_real_end(limit[1]) else f"[{lo}, {hi}]"


class Bounds(Struct, gc=False):
    """`intervals` is by tensor id and `stages` by node; both stop short after an overflow of `q` or a later stage.

    `overflows` are the conditions that refuse the graph, and `acc32_misses` those that keep it out of acc32.
    Each maps to the first tensor at which it shows.
    """

    intervals: dict[int, Span]
    stages: list[Stages]
    overflows: dict[str, int]
    acc32_misses: dict[str, int]

    def refusal(self, graph: Graph) -> Refusal | None:
        for condition, tensor in self.overflows.items():
            index = next(index for index, node in enumerate(graph.nodes) if node.result == tensor)
            stages = self.stages[index]
            if condition == "empty-require":
                return Refusal(condition, f"node {index}: y spans {list(stages['y'])}, all outside its require")
            if stages.unmet is not None:
                return Refusal(UNMET, f"node {index}: {stages.unmet}", step=8)
            limit = _limit_in_words(stages.limits[condition].load or I64)
            return Refusal(
                condition, f"node {index}: {condition} spans {list(stages[condition])}, past {limit}", step=8
            )
        return None


def after_check(span: Span, check: Check | None) -> Span:
    """An empty intersection comes back with its ends crossed."""
    if check is None:
        return span
    if isinstance(check, Clamp):
        return clip(span[0], check.span), clip(span[1], check.span)
    return max(span[0], check.lo), min(span[1], check.hi)


def analyse(graph: Graph, zero_joins: ZeroJoins = "padded") -> Bounds:
    bounds = Bounds({}, [], {}, {})
    intervals, overflows, misses = bounds.intervals, bounds.overflows, bounds.acc32_misses
    for entry in graph.inputs:
        span = intervals[entry.tensor] = after_check(I64, graph.tensors[entry.tensor].check)
        if not within(span, I32):
            misses.setdefault("input", entry.tensor)
    for node in graph.nodes:
        op, result, source = node.op, node.result, intervals[node.source]
        if zero_joins != "padded" and isinstance(op, Conv):
            stages = op.bounds_under_kernel(source if zero_joins == "never" else (min(source[0], 0), max(source[1], 0)))
        else:
            sources = node.sources
            stages = op.stages([intervals[at] for at in sources], [graph.tensors[at].channels for at in sources])
        bounds.stages.append(stages)
        if stages.unmet is not None:
            overflows[UNMET] = result
            break
        for stage, (load, acc32) in stages.limits.items():
            lo, hi = stages[stage]
            if acc32 and (lo < acc32[0] or hi > acc32[1]):
                misses.setdefault(stage, result)
            if load and (lo < load[0] or hi > load[1]):
                overflows.setdefault(stage, result)
        check = graph.tensors[result].check
        span = after_check(stages["y"], check)
        if span[0] > span[1]:
            overflows.setdefault("empty-require", result)
        # An accumulator's overflow alone does not stop the pass: other readings of `stage-limits` would go on.
        if not overflows.keys() <= ACCUMULATOR_STAGES:
            break
        intervals[result] = span
        for miss in op.acc32_misses():
            misses.setdefault(miss, result)
        if isinstance(check, Require):
            misses.setdefault("require", result)
        if check is not None and not within(span, I32):
            misses.setdefault("checked", result)
    return bounds
