"""Keeping the faults that need history exposed in a subset, whose vectors have new neighbours."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from .._files.manifest import file_of
from .exposure import exposures_in_sequence
from .spool import Spool

# A run of vectors that must stay together goes to the end of this file, whatever their operators.
_STEM_FOR_RUNS = "multi"

# A vector's file stem and its place in the spool.
Slot = tuple[str, int]


def _shows(spool: Spool, places: Sequence[int], fault: str) -> bool:
    return bool(exposures_in_sequence(((place, spool.vector(place)) for place in places), [fault]))


def _short_run(spool: Spool, places: Sequence[int], fault: str) -> list[int]:
    """A few of `places`, in order, that expose the fault as all of them do at the last."""
    length = 2
    while length < len(places) and not _shows(spool, places[-length:], fault):
        length *= 2
    run = list(places[-length:])
    size = len(run) // 2
    while size:
        start = 0
        while start < len(run) - 1:
            shorter = run[:start] + run[min(start + size, len(run) - 1) :]
            if _shows(spool, shorter, fault):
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
) -> list[Slot]:
    """The chosen vectors in the order in which they will be read, with any more that these faults need.

    `places` are all the vectors, and `exposed_at` says where each fault shows when they are taken in order.
    """
    loose, runs = set(chosen), dict[str, list[int]]()
    while True:
        in_runs = [place for run in runs.values() for place in run]
        slots = [(stem_of(place), place) for place in sorted(loose.difference(in_runs))]
        slots += [(_STEM_FOR_RUNS, place) for place in in_runs]
        slots.sort(key=lambda slot: file_of(slot[0]))
        shown = exposures_in_sequence(((place, spool.vector(place)) for _, place in slots), exposed_at)
        lost = next((fault for fault in exposed_at if fault not in shown and fault not in runs), None)
        if lost is None:
            return slots
        runs[lost] = _short_run(spool, places[: places.index(exposed_at[lost]) + 1], lost)
