"""Every value of one decode of the built-in operators, and whether a wrong value would reach its expectation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from whgfuzz_oracle.arrays import Array, to_array
from whgfuzz_oracle.errors import SpecError
from whgfuzz_oracle.field_types import ArrayOf
from whgfuzz_oracle.graph import Node, Require
from whgfuzz_oracle.integers import I64, Span, clip, within
from whgfuzz_oracle.model import LoadedGraph
from whgfuzz_oracle.ops import Conv, Operator
from whgfuzz_oracle.values import Decode

_PER_NODE, _PER_WEIGHT, _PER_ELEMENT, _MULTIPLY_ADDS_PER_UNIT = 600, 2, 2, 32


def price_of_evaluation(nodes: int, weights: int, elements: int, multiply_adds: int) -> int:
    """In the units of the budget, for the oracle's NumPy kernels."""
    arithmetic = _PER_ELEMENT * elements + multiply_adds // _MULTIPLY_ADDS_PER_UNIT
    return _PER_NODE * nodes + _PER_WEIGHT * weights + arithmetic


def span_of(array: Array) -> Span:
    return int(array.min()), int(array.max())


class Trace:
    """A decode whose shapes are settled. The dictionaries are by tensor id.

    `produced` is before the tensor's check and `values` after it. A require that fails is noted in `strays` and then
    acts as a clamp, so that later failures are seen too. The `shows` methods are for a decode with no strays. They
    give `pay` the price of each evaluation first.
    """

    def __init__(self, model: LoadedGraph, decode: Decode, pay: Callable[[int], None]) -> None:
        self._pay = pay
        self.graph = graph = model.graph
        self.intervals = model.bounds.intervals
        self._stages = {node.result: stages for node, stages in zip(graph.nodes, model.bounds.stages)}
        self.produced: dict[int, Array] = {}
        self.values: dict[int, Array] = {}
        self.accumulators: dict[int, Array] = {}
        self.strays: dict[int, Span] = {}
        for entry, tensor in zip(graph.inputs, decode.inputs):
            self._store(entry.tensor, to_array(tensor))
        for node in graph.nodes:
            op, source, stages = node.op, self.values[node.source], self._stages[node.result]
            if block := op.blocks().get("requant"):
                if isinstance(op, Conv):
                    source = op.accumulate(source, self.intervals[node.source], stages["partial"])
                self.accumulators[node.result] = source
                self._store(node.result, block.apply_within(source, stages))
            else:
                self._store(node.result, op.run([source], [self.intervals[node.source]], stages, ()))

    def _store(self, tensor: int, array: Array) -> None:
        self.produced[tensor] = array
        self.values[tensor] = self._clamped(tensor, array)
        if self._refuses(tensor, array):
            self.strays[tensor] = span_of(array)

    def _clamped(self, tensor: int, array: Array) -> Array:
        check = self.graph.tensors[tensor].check
        return array if check is None else np.minimum(np.maximum(array, check.lo), check.hi)

    def _refuses(self, tensor: int, array: Array) -> bool:
        check = self.graph.tensors[tensor].check
        return isinstance(check, Require) and not within(span_of(array), check.span)

    def _evaluate(self, node: Node, op: Operator, source: Array) -> Array:
        entries = sum(len(getattr(op, name)) for name, type_ in op.fields() if isinstance(type_, ArrayOf))
        size = self.values[node.result].size
        self._pay(price_of_evaluation(1, entries, source.size + size, size * op.terms()))
        try:
            return op.run([source], [self.intervals[node.source]], self._stages[node.result], ())
        except SpecError as error:
            # A wrong source can take the result outside its interval.
            raise OverflowError from error

    def shows(self, tensor: int, index: int, *wrong_values: int) -> bool:
        """Whether the expectation changes if the element at this flat index is produced as one of `wrong_values`."""
        check = self.graph.tensors[tensor].check
        for value in wrong_values:
            checked = value if check is None else clip(value, check.span)
            if checked != value and isinstance(check, Require):
                return True
            if self.shows_after_check(tensor, index, checked):
                return True
        return False

    def shows_off_by_one(self, tensor: int, index: int) -> bool:
        value = self.produced[tensor].item(index)
        return self.shows(tensor, index, value - 1, value + 1)

    def shows_after_check(self, tensor: int, index: int, value: int) -> bool:
        if value == self.values[tensor].item(index):
            return False
        if tensor in self.graph.outputs:
            return True
        return within((value, value), I64) and self._spreads(tensor, self._with_element(tensor, index, value))

    def shows_in_source(self, node: Node, index: int) -> bool:
        """Whether it changes if this node, and no other reader, takes one source element as off by one."""
        value = self.values[node.source].item(index)
        return any(
            self.shows_run(node, node.op, self._with_element(node.source, index, wrong))
            for wrong in (value - 1, value + 1)
            if I64[0] <= wrong <= I64[1]
        )

    def shows_run(self, node: Node, op: Operator, source: Array | None = None) -> bool:
        """Whether it changes if the node runs `op` on `source`, which is its own by default."""
        try:
            array = self._evaluate(node, op, self.values[node.source] if source is None else source)
        except OverflowError:
            return False
        return self._refuses(node.result, array) or self._spreads(node.result, self._clamped(node.result, array))

    def _with_element(self, tensor: int, index: int, value: int) -> Array:
        array = self.values[tensor].copy()
        array.flat[index] = value
        return array

    def _spreads(self, tensor: int, array: Array) -> bool:
        changed = {} if np.array_equal(array, self.values[tensor]) else {tensor: array}
        for node in self.graph.nodes:
            if node.source in changed:
                try:
                    result = self._evaluate(node, node.op, changed[node.source])
                except OverflowError:
                    # Past i64 nobody can say what an implementation would give, so this path proves nothing.
                    continue
                if self._refuses(node.result, result):
                    return True
                result = self._clamped(node.result, result)
                if not np.array_equal(result, self.values[node.result]):
                    changed[node.result] = result
        return not changed.keys().isdisjoint(self.graph.outputs)
