"""Looking through vectors for obligations or faults within an allowance, with one result for any number of jobs."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeAlias

from msgspec import Struct

from .._core.executors import Executor
from .spool import Spooled
from .survey import chunks
from .work import Allowance


class Charge(Struct, frozen=True, gc=False):
    """Work that is done if any of `names` is wanted."""

    names: Collection[str]
    units: int


class Tried(Struct):
    """What one vector gave. Given allowance enough, what it says of a name does not depend on the other names."""

    place: int
    found: list[str] = []
    untried: list[str] = []
    charges: list[Charge] = []


Trying: TypeAlias = Callable[[Spooled, Collection[str], Allowance], Tried]


class _TriedChunk(Struct):
    vectors: list[Tried]
    fell_short: bool


def _count_off(needed: dict[str, int], found: Iterable[str]) -> None:
    for name in found:
        needed[name] -= 1
        if not needed[name]:
            del needed[name]


def _try_chunk(trying: Trying, chunk: list[Spooled], needed: dict[str, int], units: int) -> _TriedChunk:
    allowance, vectors = Allowance(units), []
    for vector in chunk:
        if needed:
            tried = trying(vector, needed, allowance)
            _count_off(needed, tried.found)
            vectors.append(tried)
    return _TriedChunk(vectors, allowance.fell_short)


def _still_needed(vectors: list[Tried], needed: dict[str, int]) -> list[Tried]:
    """Leaves out what a task did only because it started before the earlier ones had reported."""
    needed, kept = dict(needed), []
    for tried in vectors:
        found = [name for name in tried.found if name in needed]
        untried = [name for name in tried.untried if name in needed]
        charges = [charge for charge in tried.charges if any(name in needed for name in charge.names)]
        kept.append(Tried(tried.place, found, untried, charges))
        _count_off(needed, found)
    return kept


def _units(vectors: list[Tried]) -> int:
    return sum(charge.units for tried in vectors for charge in tried.charges)


class _Started(Struct):
    chunk: list[Spooled]
    wait: Callable[[], _TriedChunk]
    is_exact: bool


def search(
    trying: Trying,
    vectors: Iterable[Spooled],
    names: Iterable[str],
    allowance: Allowance,
    executor: Executor,
    untried: Counter[str],
    *,
    each: int = 1,
) -> Iterator[tuple[int, str]]:
    """The places of the first `each` vectors that have each name. `untried` counts the vectors passed over for it.

    A task that starts ahead of its turn cannot know what will be left. Its result stands if the allowance played no
    part in it. Otherwise it runs again in its turn.
    """
    needed, waiting = dict.fromkeys(names, each), chunks(vectors, lambda vector: len(vector.line))
    started: deque[_Started] = deque()

    def start(chunk: list[Spooled], units: int) -> Callable[[], _TriedChunk]:
        return executor.start(_try_chunk, trying, chunk, dict(needed), units)

    while needed:
        while len(started) < executor.ahead and (chunk := next(waiting, None)):
            units = allowance.left // executor.ahead if started else allowance.left
            started.append(_Started(chunk, start(chunk, units), is_exact=not started))
        if not started:
            return
        task = started.popleft()
        result = task.wait()
        kept = _still_needed(result.vectors, needed)
        if not task.is_exact and (result.fell_short or _units(kept) > allowance.left):
            kept = start(task.chunk, allowance.left)().vectors
        allowance.pay(_units(kept))
        for tried in kept:
            untried.update(tried.untried)
            _count_off(needed, tried.found)
            yield from ((tried.place, name) for name in tried.found)
