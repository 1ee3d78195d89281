"""Passes over the numbers of a case that keep their place after a success, where the others start again.

A sweep offers each list of values to `accepts`, which says whether the case still fails and has taken it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

from whgfuzz_oracle.integers import hull, magnitude

from .subject import descent
from .value_passes import nearer_zero

Accepts: TypeAlias = Callable[[Sequence[int]], bool]
Sweep: TypeAlias = Callable[[Sequence[int], Accepts], None]

# Past these, a long dot product that needs all its terms would take thousands of calls.
_MOST_ONE_BY_ONE, _MOST_FRUITLESS_PIECES, _MOST_DISTINCT = 8, 16, 4
# A wider value is left round, which reads better than the exact edge of a product and saves hundreds of calls.
_MOST_BISECTED = 1 << 16


def _with(values: Sequence[int], places: Sequence[int], new: int) -> list[int]:
    changed = list(values)
    for at in places:
        changed[at] = new
    return changed


def zero_pieces(values: Sequence[int], accepts: Accepts) -> None:
    """Delta debugging, on the entries that are not 0."""
    live = [at for at, value in enumerate(values) if value]
    piece = len(live)
    while piece > 1:
        piece, count, start = -(-min(piece, len(live)) // 2), len(live), 0
        while start < len(live) > piece:
            if accepts(fewer := _with(values, live[start : start + piece], 0)):
                values = fewer
                del live[start : start + piece]
            else:
                start += piece
        if len(live) == count >= _MOST_FRUITLESS_PIECES * piece:
            return


def _lowest(value: int, accepts: Callable[[int], bool]) -> int:
    while (lower := next(filter(accepts, nearer_zero(value)), None)) is not None:
        value = lower
    # Those options are round numbers, and a threshold may lie between two.
    sign, passing, failing = (-1 if value < 0 else 1), abs(value) // 2, abs(value) - 1
    if not passing < failing < _MOST_BISECTED or not accepts(sign * failing):
        return value
    while failing - passing > 1:
        middle = (passing + failing) // 2
        passing, failing = (passing, middle) if accepts(sign * middle) else (middle, failing)
    return sign * failing


def _lowered_at(values: Sequence[int], places: Sequence[int], accepts: Accepts) -> list[int]:
    return _with(values, places, _lowest(values[places[0]], lambda new: accepts(_with(values, places, new))))


def _groups(values: Sequence[int]) -> Iterator[list[int]]:
    """A few values move alone. Many move together with their equals."""
    live = [at for at, value in enumerate(values) if value]
    distinct = list(dict.fromkeys(values[at] for at in live))
    if len(distinct) <= _MOST_DISTINCT and len(live) > _MOST_ONE_BY_ONE:
        yield from ([at for at in live if values[at] == value] for value in distinct)
    if len(live) <= _MOST_ONE_BY_ONE:
        yield from ([at] for at in live)


def lower_values(values: Sequence[int], accepts: Accepts) -> None:
    while len(values) - values.count(0) > _MOST_ONE_BY_ONE:
        shifted = ([value >> bits for value in values] for bits in descent(magnitude(hull(values)).bit_length()))
        signs = [max(min(value, 1), -1) for value in values]
        if (smaller := next(filter(accepts, (signs, *shifted)), None)) is None:
            break
        values = smaller
    for places in list(_groups(values)):
        values = _lowered_at(values, places, accepts)


def _lowered_in_size(values: Sequence[int], size: int, accepts: Accepts) -> list[int]:
    def resized(new: int) -> list[int]:
        return [value // size * new if abs(value) == size else value for value in values]

    return resized(_lowest(size, lambda new: accepts(resized(new))))


def lower_tied_values(values: Sequence[int], accepts: Accepts) -> None:
    """A failure may need a sum to stay as it is, or some values to stay equal or opposite."""
    live = [at for at, value in enumerate(values) if value]
    if not 1 < len(live) <= _MOST_ONE_BY_ONE:
        return
    for giver, taker in pairwise(live):
        merged = _with(_with(values, [taker], values[giver] + values[taker]), [giver], 0)
        if accepts(merged):
            values = merged
    for size, count in Counter(map(abs, values)).items():
        if size > 1 and count > 1:
            values = _lowered_in_size(values, size, accepts)
