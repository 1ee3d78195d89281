"""Failures that wait to be shrunk, in an order that keeps one shallow bug from hiding the others."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from .._core.vector import family_in, size_of
from .caught import Caught
from .groups import operators_in

_MOST_WAITING = 400


class Kind(NamedTuple):
    outcome: str
    operators: frozenset[str]
    # Empty for the kind that spans every family.
    family: str = ""


class Bucket(NamedTuple):
    """`like` names a finding whose needs the failures have too."""

    kind: Kind
    grade: str
    like: str | None


class Waiting(Struct):
    """The smallest failure of a bucket, which stands for `count` failing vectors. `pending` is its copy on disk."""

    caught: Caught
    count: int = 0
    pending: Path | None = None


class Rank(NamedTuple):
    """The lowest goes first."""

    looks_known: bool
    served_of_its_kind: int
    served_in_any_family: int
    size: int


class Queue:
    def __init__(self) -> None:
        self.waiting: dict[Bucket, Waiting] = {}
        self._served: Counter[Kind] = Counter()

    def add(self, caught: Caught, like: str | None, count: int) -> Waiting | None:
        """None if it looks known and there is no room."""
        kind = Kind(caught.verdict.outcome, operators_in(caught.features), family_in(caught.id))
        bucket = Bucket(kind, caught.grade, like)
        if like and bucket not in self.waiting and len(self.waiting) >= _MOST_WAITING:
            return None
        if like and self._served[kind]:
            # Only a failure that looks new is worth the memory that its earlier requests take.
            caught = replace(caught, earlier=())
        waiting = self.waiting.setdefault(bucket, Waiting(caught))
        if size_of(caught.case) < size_of(waiting.caught.case):
            waiting.caught = caught
        waiting.count += count
        return waiting

    def rank(self, bucket: Bucket, *, looks_known: bool) -> Rank:
        served = self._served[bucket.kind], self._served[bucket.kind._replace(family="")]
        return Rank(looks_known, *served, size_of(self.waiting[bucket].caught.case))

    def take(self, bucket: Bucket) -> Waiting:
        self._served.update([bucket.kind, bucket.kind._replace(family="")])
        return self.waiting.pop(bucket)
