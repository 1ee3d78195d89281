"""Many vectors of the boundary families are the same under every seed. This keeps a campaign from dwelling on them."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from msgspec import Struct

from .._files.entries import Entry
from .._files.kept import MOST_MARKS

# The target may have changed since an earlier run, so its vectors still get this share of a rerun.
_SHARE_OF_EARLIER = 0.08


def mark_of(entry: Entry) -> int:
    """Two vectors that share a mark by chance cost the second its turn, and nothing more."""
    return zlib.crc32(memoryview(entry.request)[: entry.request.rindex(b'"id":')])


class Sent(Struct):
    """The marks of this run and of earlier ones, and how many of the latter one job may repeat."""

    now: frozenset[int]
    earlier: frozenset[int]
    repeats_left: int

    def admits(self, mark: int) -> bool:
        if mark in self.now or (mark in self.earlier and self.repeats_left <= 0):
            return False
        if mark in self.earlier:
            self.repeats_left -= 1
        return True


class Repeats:
    def __init__(self, earlier: Sequence[int]) -> None:
        self._earlier, self._earlier_set = earlier, frozenset(earlier)
        self._now: dict[int, None] = {}
        self._vectors = self._repeated = 0

    def so_far(self) -> Sent:
        return Sent(frozenset(self._now), self._earlier_set, int(_SHARE_OF_EARLIER * self._vectors) - self._repeated)

    def learn(self, marks: Sequence[int], vectors: int) -> None:
        self._vectors += vectors
        self._repeated += len(self._earlier_set.intersection(marks))
        if len(self._now) < MOST_MARKS:
            self._now.update(dict.fromkeys(marks))

    def marks(self) -> list[int]:
        return [*self._earlier, *self._now]
