"""Load step 8 and the acc32 profile: each tensor's interval, and what it rules out."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from .errors import Refusal
from .graph import Check, Clamp, Graph, Require
from .integers import I32, I64, Span, clip, signed, within
from .ops import Conv
from .ops.base import Stages

# When 0 joins a conv's source interval. The format says "padded"; the others are other readings of `pad-interval`.
ZeroJoins: TypeAlias = Literal["padded", "always", "never"]

_LOAD_LIMITS = {"acc": I64, "acc+pre": I64, "q": I64, "y": I64, "squares": signed(128)}
_ACC32_LIMITS = {"acc": I32, "acc+pre": I32, "q": I32, "y": I32, "squares": I64}
ACCUMULATOR_STAGES = frozenset({"acc", "acc+pre"})

# Each way to miss acc32, and the format's key for it.
ACC32_KEYS = {
    "acc": "accumulator", "acc+pre": "accumulator", "weight": "weight", "multiplier": "multiplier", "shift": "shift",
    "require": "require", "bias": "bias", "input": "values", "q": "values", "y": "values", "checked": "values",
    "alpha": "alpha", "eps": "eps", "squares": "squares",
}  # fmt: skip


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
            if condition == "squares":
                return Refusal(condition, f"node {index}: S reaches {stages[condition][1]}, past 2^127 - 1")
            return Refusal(condition, f"node {index}: {condition} spans {list(stages[condition])}, past i64")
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
            stages = op.bounds(source, graph.tensors[node.source].channels)
        bounds.stages.append(stages)
        for stage, limit in _ACC32_LIMITS.items():
            if stage in stages and not within(stages[stage], limit):
                misses.setdefault(stage, result)
                if not within(stages[stage], _LOAD_LIMITS[stage]):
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
