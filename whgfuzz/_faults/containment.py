"""Keeps a faulty runtime from harming the process that hosts it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import ClassVar
from zlib import crc32

from whgfuzz_oracle.values import Answer, Case, Decode, Tensor

from .crashes import Crash, Hang, division_by_zero, out_of_memory, overread
from .integers import I64, span, within, wrap
from .model import Conv, Refusal, Shape
from .registry import CATALOGUE, CLASSES
from .runtime import Runtime

# Work is counted in multiply-adds.
_WORK_PER_ELEMENT = 32
_NEGLIGIBLE_WORK = 1 << 22
# What Python raises where C would read or divide by rubbish.
_MISSTEPS = ArithmeticError, LookupError, ValueError, MemoryError


def assemble(names: Sequence[str]) -> Contained:
    classes: list[type] = [Contained, *(CLASSES[name] for name in names)]
    runtime: Contained = type("FaultyRuntime", tuple(classes), {"faults": tuple(names)})()
    return runtime


def _work(runtime: Runtime, shapes: dict[int, Shape]) -> int:
    taps = {node.result: node.depth * node.area for node in runtime.graph.nodes if isinstance(node, Conv)}
    # An empty tensor still costs a loop along its other axes.
    return sum(
        prod(max(extent, 1) for extent in shape) * (_WORK_PER_ELEMENT + taps.get(tensor, 0))
        for tensor, shape in shapes.items()
    )


def _rightful_work(blob: bytes, decode: Decode) -> int:
    correct = Runtime()
    try:
        correct.load(blob)
        return _work(correct, correct.plan(decode))
    except Refusal:
        return 0


class Contained(Runtime):
    """Comes before the faults in the method order, so it sees whatever they produce."""

    faults: ClassVar[tuple[str, ...]]
    _blob: bytes

    def answer(self, case: Case) -> Answer:
        try:
            return self._attempt(case)
        except _MISSTEPS as error:
            raise self._crash_for(error, case) from error

    def _attempt(self, case: Case) -> Answer:
        self._blob = case.graph
        return super().answer(case)

    def allocate(self, decode: Decode) -> None:
        work = _work(self, self.shapes)
        if work > _NEGLIGIBLE_WORK and work > 4 * _rightful_work(self._blob, decode):
            raise MemoryError
        super().allocate(decode)

    def store(self, tensor: int, shape: Shape, data: Sequence[int]) -> None:
        if len(data) != prod(shape) or min(shape) < 0:
            raise IndexError("the values do not fill the tensor")
        super().store(tensor, shape, data)
        stored = self.values[tensor]
        if not within(span(stored.data), I64):
            self.values[tensor] = Tensor(shape, tuple(wrap(value, 64) for value in stored.data))

    def _crash_for(self, error: Exception, case: Case) -> Crash:
        name = self._culprit(case)
        site = name.replace("-", "_"), f"{CATALOGUE[name].kind}.c:{20 + crc32(name.encode()) % 1900}"
        if isinstance(error, ZeroDivisionError):
            return division_by_zero(*site)
        return out_of_memory(*site) if isinstance(error, MemoryError) else overread(*site)

    def _culprit(self, case: Case) -> str:
        """The fault that goes astray by itself, so that its log is the same in any company."""
        for name in self.faults if len(self.faults) > 1 else ():
            try:
                assemble([name])._attempt(case)
            except _MISSTEPS:
                return name
            except (Crash, Hang):
                continue
        return self.faults[0]
