"""Which catalogued faults, and which mutants of a spec, a vector exposes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache, cached_property

from whgfuzz_oracle.errors import LimitExceeded, SpecError
from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.translation import as_built_in
from whgfuzz_oracle.values import OK, Answer, Case, Limits

from .._core.vector import answer_in
from .._faults import CATALOGUE, Crash, Hang, Runtime, plant
from .._faults.analysis import Analysis
from .._faults.model import Graph
from .._faults.mutants import Mutant, mutants_of
from .._faults.parser import Parser
from .._faults.registry import CLASSES
from .search import Charge, Tried
from .spool import Spooled
from .work import Allowance, Work

_LOAD_STEPS = {*vars(Parser), *vars(Analysis), "check_declared_extents", "declared_extents", "carry_extent"}
# A fault in the dot product may take the products one by one, at about this many times the cost.
_SLOW_DOT = 8
# File order cannot put the heavy vectors last, so no one of them may take more than this part of the allowance.
_PARTS_IN_SEQUENCE = 16


def _answers_wrongly(runtime: Runtime, case: Case, expected: Answer) -> bool:
    try:
        return runtime.answer(case) != expected
    except (Crash, Hang):
        return True


@cache
def _class_with(fault: str) -> type[Runtime]:
    return type(plant([fault]))


def _runtime_with(fault: str) -> Runtime:
    """A new one each time, since a runtime holds on to its last graph and all its tensors."""
    return _class_with(fault)()


@cache
def _steps_of(fault: str) -> set[str]:
    own_classes = [cls for cls in CLASSES[fault].__mro__ if cls not in Runtime.__mro__]
    return {name for cls in own_classes for name in vars(cls) if not name.startswith("__") and hasattr(Runtime, name)}


def _price_of_run(fault: str, work: Work) -> int:
    return work.total + (_SLOW_DOT * work.multiply_adds if "dot" in _steps_of(fault) else 0)


def _loaded(runtime: Runtime, blob: bytes) -> Graph | None:
    try:
        return runtime.graph if runtime.answer(Case(blob)).load == OK else None
    except (Crash, Hang):
        return None


class _Subject:
    """One vector, with what all the faults share."""

    def __init__(self, spooled: Spooled) -> None:
        vector = spooled.vector()
        graph = as_built_in(vector.graph, spooled.spec)
        self._is_built_in, self._expected = graph is not None, answer_in(vector)
        self.case = Case(vector.graph if graph is None else graph, vector.decodes)
        self._operators = outline(vector.graph, spooled.spec).operators

    @cached_property
    def _correct_graph(self) -> Graph | None:
        return _loaded(Runtime(), self.case.graph)

    @cached_property
    def _is_fair(self) -> bool:
        """A vector that is too large for the correct runtime too says nothing about a fault."""
        return not _answers_wrongly(Runtime(), self.case, self._expected)

    def concerns(self, fault: str) -> bool:
        if fault not in CATALOGUE or not self._is_built_in:
            return False
        ops = CATALOGUE[fault].ops
        return not ops or not ops.isdisjoint(self._operators)

    def has_operator_of(self, mutant: Mutant) -> bool:
        return not mutant.fault.ops.isdisjoint(self._operators)

    def exposes_mutant(self, mutant: Mutant, work: Work) -> bool:
        limits = Limits(elements=4 * work.elements + 4096, multiply_adds=4 * work.multiply_adds + 4096)
        try:
            return solve(self.case, limits, mutant.spec).answer != self._expected
        except (SpecError, LimitExceeded):
            # It broke on a value that it was not written for, or it asks for tensors of another size.
            return True

    def loads_rightly(self, fault: str) -> bool:
        return _loaded(_runtime_with(fault), self.case.graph) == self._correct_graph

    def exposes(self, runtime: Runtime) -> bool:
        return _answers_wrongly(runtime, self.case, self._expected) and self._is_fair


def try_faults(spooled: Spooled, faults: Collection[str], allowance: Allowance) -> Tried:
    """None of these faults may need history."""
    subject, tried = _Subject(spooled), Tried(spooled.place)

    def pay(fault: str, units: int) -> bool:
        if not allowance.pay(units):
            tried.untried.append(fault)
            return False
        tried.charges.append(Charge((fault,), units))
        return True

    to_run = []
    for fault in filter(subject.concerns, faults):
        # Decodes are most of the work, and a load that came out right leaves them nothing to get wrong.
        if subject.case.decodes and _steps_of(fault) <= _LOAD_STEPS:
            if pay(fault, spooled.work.load) and not subject.loads_rightly(fault):
                to_run.append(fault)
        else:
            to_run.append(fault)
    for fault in to_run:
        if pay(fault, _price_of_run(fault, spooled.work)) and subject.exposes(_runtime_with(fault)):
            tried.found.append(fault)
    for fault, mutant in mutants_of(spooled.spec).items():
        is_tried = fault in faults and subject.has_operator_of(mutant) and pay(fault, spooled.work.total)
        if is_tried and subject.exposes_mutant(mutant, spooled.work):
            tried.found.append(fault)
    return tried


def exposures_in_sequence(
    vectors: Iterable[Spooled], faults: Iterable[str], allowance: Allowance, untried: Counter[str]
) -> dict[str, int]:
    """Where each fault first shows, when one runtime takes the vectors in this order."""
    runtimes = {fault: _runtime_with(fault) for fault in faults}
    most = allowance.left // _PARTS_IN_SEQUENCE
    found: dict[str, int] = {}
    for spooled in vectors:
        if not runtimes:
            break
        subject = _Subject(spooled)
        for fault in list(filter(subject.concerns, runtimes)):
            price = _price_of_run(fault, spooled.work)
            if price > most or not allowance.pay(price):
                untried[fault] += 1
                # The vectors on either side are not neighbours, so they must not meet in one runtime.
                runtimes[fault] = _runtime_with(fault)
            elif subject.exposes(runtimes[fault]):
                found[fault] = spooled.place
                del runtimes[fault]
    return found


def split_by_history(faults: Iterable[str]) -> tuple[list[str], list[str]]:
    """The faults that one vector can expose, and those that need history."""
    names = list(faults)
    with_history = [name for name in names if name in CATALOGUE and CATALOGUE[name].needs_history]
    return [name for name in names if name not in with_history], with_history
