"""Whether another reading of an open rule could explain a target's reply."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from whgfuzz_oracle.codec import parse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.rules import excusing
from whgfuzz_oracle.values import FIELD_RANGE, GEOMETRY_MISMATCH, MODEL_MISMATCH, OK, Answer, Result, Tensor

from .differences import (
    WRONG_LOAD,
    WRONG_PROFILE,
    WRONG_REFUSAL,
    WRONG_SHAPE,
    WRONG_VALUE,
    Difference,
    first_difference,
)
from .inner import nodes_behind
from .vector import Vector, answer_in

# The two ways to refuse what we accept: a graph, and a decode. Their opposites keep the outcome's name.
_STRICTER_LOAD, _STRICTER_DECODE = "refuses the graph", "refuses the decode"
_LOADS, _REFUSALS = {WRONG_LOAD, _STRICTER_LOAD}, {WRONG_REFUSAL, _STRICTER_DECODE}
# What another reading of each rule can change. One of an operator can change anything that comes from it.
_CHANGES = {
    "container": {*_LOADS, *_REFUSALS, WRONG_PROFILE, WRONG_SHAPE},
    "malformed": {WRONG_LOAD},
    "size": {_STRICTER_LOAD, _STRICTER_DECODE},
    "weight-width": {_STRICTER_LOAD},
    "unchecked-input": {*_LOADS, WRONG_PROFILE},
    "input-check": {*_REFUSALS, WRONG_VALUE},
    "kernel-fit": {WRONG_LOAD, WRONG_REFUSAL},
    "wide-shift": {*_LOADS, *_REFUSALS, WRONG_VALUE},
    "pad-interval": {*_LOADS, WRONG_PROFILE},
    "stage-limits": {*_LOADS, WRONG_PROFILE},
    "acc32-keys": {_STRICTER_LOAD, WRONG_PROFILE},
    "extent": {*_LOADS, *_REFUSALS},
    "refusal-order": {WRONG_REFUSAL},
}
# Another rounding or scale stays near the numbers of the case. Memory that was never written does not.
_SPARE_BITS = 16


def _bits(tensors: Sequence[Tensor]) -> int:
    return max(
        (abs(end).bit_length() for one in tensors if one.data for end in (min(one.data), max(one.data))), default=0
    )


def _is_garbage(inputs: Sequence[Tensor], expected: Result, actual: Result) -> bool:
    if isinstance(actual, str):
        return actual not in (GEOMETRY_MISMATCH, FIELD_RANGE)
    if any(len(tensor.data) != prod(tensor.shape) for tensor in actual):
        return True
    return not isinstance(expected, str) and _bits(actual) > _bits([*inputs, *expected]) + _SPARE_BITS


def _change(vector: Vector, actual: Answer, difference: Difference) -> str | None:
    """None for a reply that no reading gives."""
    if (at := difference.decode) is None:
        if actual.load not in (OK, MODEL_MISMATCH):
            return None
        return _STRICTER_LOAD if difference.outcome == WRONG_LOAD and vector.load == OK else difference.outcome
    expected, result = vector.expected[at], actual.results[at]
    if _is_garbage(vector.decodes[at].inputs, expected, result):
        return None
    return _STRICTER_DECODE if isinstance(result, str) and not isinstance(expected, str) else difference.outcome


def _operators_behind(vector: Vector, difference: Difference) -> list[str] | None:
    """Those that the wrong output comes from. None if no output is wrong, or if only a spec can read the graph."""
    if difference.output is None:
        return None
    try:
        graph = parse(vector.graph)
    except Refusal:
        return None
    outputs = graph.outputs[difference.output : difference.output + 1]
    return [node.op.name for tensor in outputs for node in nodes_behind(graph, tensor)]


def other_readings(rules: Sequence[str], vector: Vector, actual: Answer | None) -> tuple[str, ...]:
    """Those of the vector's rules that could. None of them explains a crash, a hang or a reply in a bad form."""
    if actual is None or not excusing(rules):
        return ()
    difference = first_difference(answer_in(vector), actual, profiles_last=True)
    if difference is None or (change := _change(vector, actual, difference)) is None:
        return ()
    operators = _operators_behind(vector, difference)

    def could_explain(rule: str) -> bool:
        if rule.startswith("op-"):
            return operators is None or rule.removeprefix("op-") in operators
        return change in _CHANGES[rule]

    return tuple(filter(could_explain, rules))
