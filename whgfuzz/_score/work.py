"""What trying a vector costs, and how much may be spent. A unit is about one multiply-add in plain Python."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

from msgspec import Struct

from whgfuzz_oracle.ops import Conv, Operator
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import GEOMETRY_MISMATCH

_BASE_BUDGET = 400_000_000
# The time of `verify` grows with the bytes that it reads, so this keeps the two in step.
_BUDGET_PER_BYTE = 24

_PER_LOAD, _PER_GRAPH_BYTE, _PER_LOADED_NODE, _PER_LOADED_CHANNEL = 1000, 3, 600, 100
_PER_PLANNED_TENSOR, _PER_ELEMENT = 100, 32
# What handling a tensor or one of its channels costs, whatever it holds.
_ELEMENTS_PER_TENSOR, _ELEMENTS_PER_CHANNEL = 16, 2


def budget_for(vector_bytes: int, effort: float) -> int:
    return int(effort * (_BASE_BUDGET + _BUDGET_PER_BYTE * vector_bytes))


def part_for_obligations(budget: int) -> int:
    """The most that they may take. What they leave goes to the faults."""
    return budget // 2


def part_for_history(budget: int) -> int:
    return budget // 4


class Allowance:
    """A part of the budget. Work is paid for before it is done."""

    def __init__(self, units: int) -> None:
        self.left = units
        self.fell_short = False

    def pay(self, units: int) -> bool:
        if units > self.left:
            self.fell_short = True
            return False
        self.left -= units
        return True

    @contextmanager
    def part(self, units: int) -> Iterator[Allowance]:
        """Lends up to this much, and takes back what is not spent."""
        part = Allowance(min(units, self.left))
        self.left -= part.left
        yield part
        self.left += part.left


class Work(Struct, frozen=True, array_like=True, gc=False):
    """The size of one vector, over all its decodes. `load` is in units, and the rest are counts."""

    load: int
    tensors: int = 0
    elements: int = 0
    multiply_adds: int = 0

    @property
    def decodes(self) -> int:
        return _PER_PLANNED_TENSOR * self.tensors + _PER_ELEMENT * self.elements + self.multiply_adds

    @property
    def total(self) -> int:
        return self.load + self.decodes


def _channels_to_bound(op: Operator) -> int:
    if isinstance(op, Conv):
        return op.out_channels
    return sum(block.distinct_channels() for block in op.blocks().values())


def work_of(solution: Solution) -> Work:
    load = _PER_LOAD + _PER_GRAPH_BYTE * len(solution.case.graph)
    for node in solution.graph.nodes if solution.graph else ():
        load += _PER_LOADED_NODE + _PER_LOADED_CHANNEL * _channels_to_bound(node.op)
    model, decodes = solution.model, solution.case.decodes
    if model is None:
        return Work(load)
    elements = 0
    for decode, result in zip(decodes, solution.answer.results):
        if result != GEOMETRY_MISMATCH:
            for shape in model.shapes(decode):
                channels, _, _ = shape
                elements += prod(shape) + _ELEMENTS_PER_TENSOR + _ELEMENTS_PER_CHANNEL * channels
    return Work(load, len(decodes) * len(model.graph.tensors), elements, solution.multiply_adds)
