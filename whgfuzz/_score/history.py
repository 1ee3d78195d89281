"""Keeping the faults that need history exposed in a subset, whose vectors have new neighbours."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from .._files.manifest import file_of
from .exposure import exposures_in_sequence
from .spool import Spool
from .work import Allowance

# A run of vectors that must stay together goes to the end of this file, whatever their operators.
_STEM_FOR_RUNS = "multi"

# A vector's file stem and its place in the spool.
Slot = tuple[str, int]


def _shown(spool: Spool, places: Iterable[int], faults: Iterable[str], units: int) -> dict[str, int]:
    return exposures_in_sequence(spool.at(places), faults, Allowance(units), Counter())


def _short_run(spool: Spool, places: Sequence[int], fault: str, units: int) -> list[int]:
    """A few of `places`, in order, that expose the fault as all of them do at the last."""
    length = 2
    while length < len(places) and not _shown(spool, places[-length:], [fault], units):
        length *= 2
    run = list(places[-length:])
    size = len(run) // 2
    while size:
        start = 0
        while start < len(run) - 1:
            shorter = run[:start] + run[min(start + size, len(run) - 1) :]
            if _shown(spool, shorter, [fault], units):
                run = shorter
            else:
                start += size
        size //= 2
    return run


def arrange(
    spool: Spool,
    places: Sequence[int],
    chosen: Sequence[int],
    exposed_at: Mapping[str, int],
    stem_of: Callable[[int], str],
    units: int,
) -> list[Slot]:
    """The chosen vectors in the order in which they will be read, with any more that these faults need.

    `places` are all the vectors, and `exposed_at` says where each fault shows when they are taken in order.
    `units` is the allowance for each pass over vectors.
    """
    loose, runs = set(chosen), dict[str, list[int]]()
    while True:
        in_runs = [place for run in runs.values() for place in run]
        slots = [(stem_of(place), place) for place in sorted(loose.difference(in_runs))]
        slots += [(_STEM_FOR_RUNS, place) for place in in_runs]
        slots.sort(key=lambda slot: file_of(slot[0]))
        shown = _shown(spool, (place for _, place in slots), exposed_at, units)
        lost = next((fault for fault in exposed_at if fault not in shown and fault not in runs), None)
        if lost is None:
            return slots
        runs[lost] = _short_run(spool, places[: places.index(exposed_at[lost]) + 1], lost, units)
