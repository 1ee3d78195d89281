"""Which vectors expose which catalogued faults."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile

from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.values import OK, Answer, Case

from .._core.executors import Executor
from .._core.vector import Vector, answer_in, case_in
from .._faults import CATALOGUE, Crash, Hang, Runtime, plant
from .._faults.analysis import Analysis
from .._faults.model import Graph
from .._faults.parser import Parser
from .._faults.registry import CLASSES
from .._files import fields
from .survey import chunks

_LOAD_STEPS = {*vars(Parser), *vars(Analysis), "check_declared_extents", "declared_extents", "carry_extent"}


def _answers_wrongly(runtime: Runtime, case: Case, expected: Answer) -> bool:
    try:
        return runtime.answer(case) != expected
    except (Crash, Hang):
        return True


def _exposes(runtime: Runtime, case: Case, expected: Answer) -> bool:
    # A vector that is too large for the correct runtime too says nothing about the fault.
    return _answers_wrongly(runtime, case, expected) and not _answers_wrongly(Runtime(), case, expected)


@cache
def _runtime_with(fault: str) -> Runtime:
    """Only for a fault that needs no history, so that one runtime serves every vector."""
    return plant([fault])


@cache
def _acts_only_at_load(fault: str) -> bool:
    own_classes = [cls for cls in CLASSES[fault].__mro__ if cls not in Runtime.__mro__]
    steps = {name for cls in own_classes for name in vars(cls) if not name.startswith("__") and hasattr(Runtime, name)}
    return steps <= _LOAD_STEPS


def _loaded(runtime: Runtime, blob: bytes) -> Graph | None:
    try:
        return runtime.graph if runtime.answer(Case(blob)).load == OK else None
    except (Crash, Hang):
        return None


def _faults_exposed(vector: Vector, faults: Iterable[str]) -> Iterator[str]:
    case, expected, operators = case_in(vector), answer_in(vector), outline(vector.graph).operators
    correct_graph = cache(lambda: _loaded(Runtime(), case.graph))
    for name in faults:
        ops, runtime = CATALOGUE[name].ops, _runtime_with(name)
        if ops and ops.isdisjoint(operators):
            continue
        # Decodes are most of the work, and a load that came out right leaves them nothing to get wrong.
        if case.decodes and _acts_only_at_load(name) and _loaded(runtime, case.graph) == correct_graph():
            continue
        if _exposes(runtime, case, expected):
            yield name


def _try_chunk(lines: list[tuple[int, bytes]], needed: dict[str, int]) -> list[tuple[int, str]]:
    found = []
    for place, line in lines:
        for name in _faults_exposed(fields.vector(line), [name for name, count in needed.items() if count]):
            found.append((place, name))
            needed[name] -= 1
    return found


def exposures(
    lines: Iterable[tuple[int, bytes]], faults: Iterable[str], executor: Executor, *, each: int = 1
) -> Iterator[tuple[int, str]]:
    """The places of the first `each` vectors that expose each of these faults, none of which may need history."""
    needed = dict.fromkeys(faults, each)
    tasks = ((chunk, dict(needed)) for chunk in takewhile(lambda _: needed, chunks(lines)))
    for found in executor.map(_try_chunk, tasks):
        for place, name in found:
            if name in needed:
                yield place, name
                needed[name] -= 1
                if not needed[name]:
                    del needed[name]


def exposures_in_sequence(vectors: Iterable[tuple[int, Vector]], faults: Iterable[str]) -> dict[str, int]:
    """Where each fault first shows, when one runtime takes the vectors in this order."""
    runtimes = {name: plant([name]) for name in faults}
    found: dict[str, int] = {}
    for place, vector in takewhile(lambda _: len(found) < len(runtimes), vectors):
        case, expected = case_in(vector), answer_in(vector)
        for name, runtime in runtimes.items():
            if name not in found and _exposes(runtime, case, expected):
                found[name] = place
    return found


def split_by_history(faults: Iterable[str]) -> tuple[list[str], list[str]]:
    """The faults that one vector can expose, and those that need history."""
    names = list(faults)
    return [n for n in names if not CATALOGUE[n].needs_history], [n for n in names if CATALOGUE[n].needs_history]
