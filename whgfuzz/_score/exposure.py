"""Which vectors expose which catalogued faults."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile

from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.values import Answer, Case

from .._executors import Executor
from .._faults import CATALOGUE, Crash, Hang, Runtime, plant
from .._files import fields
from .._vector import Vector, answer_in, case_in
from .survey import chunks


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


def _try_chunk(lines: list[tuple[int, bytes]], needed: dict[str, int]) -> list[tuple[int, str]]:
    found = []
    for place, line in lines:
        vector = fields.vector(line)
        case, expected, operators = case_in(vector), answer_in(vector), outline(vector.graph).operators
        for name, count in needed.items():
            ops = CATALOGUE[name].ops
            if count and (not ops or not ops.isdisjoint(operators)) and _exposes(_runtime_with(name), case, expected):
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
