"""One solved vector, and the obligations found in it so far."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import TypeVar, TypeVarTuple

from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.ops import Conv, Operator
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import FIELD_RANGE, Decode, Result

from ..search import Charge
from ..trace import Trace, price_of_evaluation
from ..work import Allowance, Work

_Op = TypeVar("_Op", bound=Operator)
_Arguments = TypeVarTuple("_Arguments")

# A try can evaluate the rest of the graph again, so a large hidden tensor would otherwise take quadratic time.
MOST_TRIES = 48
# Past this many elements in all, a trace is made again whenever it is needed, so that memory holds only one or two.
_MOST_KEPT_ELEMENTS = 1 << 20
_SCAN_PER_ELEMENT, _PER_TRY = 16, 100


class _Unpaid(Exception):
    """Ends a try that the budget cannot pay for."""


class _Meter:
    """Charges each evaluation to the obligation that is being tried."""

    def __init__(self, allowance: Allowance, most_each: int) -> None:
        self._allowance, self._most_each = allowance, most_each
        self.obligation = ""
        self.spent: Counter[str] = Counter()

    def pay(self, units: int) -> None:
        if self.spent[self.obligation] + units > self._most_each or not self._allowance.pay(units):
            raise _Unpaid
        self.spent[self.obligation] += units


class Evidence:
    """`untried` are the obligations whose search the budget cut short, and `charges` what was paid for."""

    def __init__(
        self, solution: Solution, wanted: Collection[str], work: Work, allowance: Allowance, most_each: int
    ) -> None:
        self.solution = solution
        self.met: set[str] = set()
        self.untried: set[str] = set()
        self._wanted, self._work = wanted, work
        self._meter = _Meter(allowance, most_each)
        self._allowance = allowance
        self._scans: list[Charge] = []
        self._tries: dict[str, int] = {}
        self._kept: dict[Decode, Trace] = {}
        self._keeps_traces = work.elements <= _MOST_KEPT_ELEMENTS or len(solution.case.decodes) == 1
        # A malformed graph is tried by loading a mended copy.
        self._price_of_try = work.load if solution.model is None else _PER_TRY + len(solution.model.graph.nodes)

    @property
    def charges(self) -> list[Charge]:
        return self._scans + [Charge((name,), units) for name, units in self._meter.spent.items()]

    @cached_property
    def _results(self) -> dict[Decode, Result]:
        return dict(zip(self.solution.case.decodes, self.solution.answer.results))

    @property
    def traces(self) -> Iterator[Trace]:
        """Of each distinct decode that gives outputs."""
        return (self.trace_of(decode) for decode, result in self._results.items() if not isinstance(result, str))

    @property
    def refused_traces(self) -> Iterator[Trace]:
        """Of each distinct decode that gives field_range."""
        return (self.trace_of(decode) for decode, result in self._results.items() if result == FIELD_RANGE)

    def trace_of(self, decode: Decode) -> Trace:
        assert self.solution.model is not None
        trace = self._kept.get(decode) or Trace(self.solution.model, decode, self._meter.pay)
        if self._keeps_traces:
            self._kept[decode] = trace
        return trace

    @cached_property
    def _price_of_scan(self) -> int:
        assert self.solution.graph is not None
        work, decodes = self._work, len(self.solution.case.decodes)
        weights = decodes * sum(len(node.op.weights) for node in self.solution.graph.nodes if isinstance(node.op, Conv))
        price = _SCAN_PER_ELEMENT * work.elements + weights
        if not self._keeps_traces:
            price += price_of_evaluation(work.tensors, weights, work.elements, work.multiply_adds)
        return price

    def pay_for_scan(self, names: Collection[str]) -> bool:
        """Whether the allowance pays for one pass over all the values, in search of these obligations."""
        if not self._allowance.pay(self._price_of_scan):
            self.untried.update(name for name in names if name in self._wanted)
            return False
        self._scans.append(Charge(names, self._price_of_scan))
        return True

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
            self._meter.obligation = name
            try:
                self._meter.pay(self._price_of_try)
                if shows(*arguments):
                    self.met.add(name)
            except _Unpaid:
                self.untried.add(name)
                self._tries[name] = MOST_TRIES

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
