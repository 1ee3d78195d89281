"""One solved vector, and the obligations found in it so far."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from typing import TypeVar, TypeVarTuple

from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.ops import Operator
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import GEOMETRY_MISMATCH, Decode

from ..trace import Trace

_Op = TypeVar("_Op", bound=Operator)
_Arguments = TypeVarTuple("_Arguments")

# A try can evaluate the rest of the graph again, so a large hidden tensor would otherwise take quadratic time.
MOST_TRIES = 48


class Evidence:
    """`traces` are the decodes that give outputs, and `refused_traces` those that give field_range."""

    def __init__(self, solution: Solution, wanted: Container[str]) -> None:
        self.solution = solution
        self.met: set[str] = set()
        self._wanted = wanted
        self._tries: dict[str, int] = {}
        self._by_decode: dict[Decode, Trace] = {}
        if solution.model is not None:
            for decode, result in zip(solution.case.decodes, solution.answer.results):
                if result != GEOMETRY_MISMATCH and decode not in self._by_decode:
                    self._by_decode[decode] = Trace(solution.model, decode)
        self.traces = [trace for trace in self._by_decode.values() if not trace.strays]
        self.refused_traces = [trace for trace in self._by_decode.values() if trace.strays]

    def trace_of(self, decode: Decode) -> Trace:
        return self._by_decode[decode]

    def runs(self, *kinds: type[_Op]) -> Iterator[tuple[Trace, Node, _Op]]:
        """Each run of a node of these kinds, in the decodes that give outputs."""
        for trace in self.traces:
            for node in trace.graph.nodes:
                if isinstance(node.op, kinds):
                    yield trace, node, node.op

    def wants(self, name: str) -> bool:
        return name in self._wanted and name not in self.met and self._tries.get(name, 0) < MOST_TRIES

    def meet(self, name: str) -> None:
        """For a case that is itself the expectation, as a load or a refusal is."""
        if name in self._wanted:
            self.met.add(name)

    def claim(self, name: str, shows: Callable[[*_Arguments], bool], *arguments: *_Arguments) -> None:
        """Meets the obligation if `shows(*arguments)` says that a mistake there would reach an expectation."""
        if self.wants(name):
            self._tries[name] = self._tries.get(name, 0) + 1
            if shows(*arguments):
                self.met.add(name)

    def claim_at_any(self, name: str, shows: Callable[[int], bool], indices: Iterable[int]) -> None:
        for index in indices:
            if not self.wants(name):
                return
            self.claim(name, shows, index)


def holding(cases: dict[str, bool]) -> list[str]:
    return [case for case, holds in cases.items() if holds]


def spread(size: int) -> range:
    """Indices from all over a tensor, few enough that each gets its try."""
    return range(0, size, size // MOST_TRIES + 1)
