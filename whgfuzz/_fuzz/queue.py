"""Failures that wait to be shrunk, in an order that keeps one shallow bug from hiding the others."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from .._core.vector import answer_in, family_in, size_of
from .._shrink.triggers.slips import has_wrapped, wrong_by
from .caught import Caught
from .groups import repro_rank

# Past this many, a failure is only counted with the smallest of its kind.
_MOST_WAITING, _MOST_SIZE = 300, 1 << 22


class Kind(NamedTuple):
    outcome: str
    # Empty for several.
    operator: str
    has_wrapped: bool
    # Empty for the kind that spans every family.
    family: str = ""


def kind_of(caught: Caught) -> Kind:
    operator = caught.operators[0] if len(caught.operators) == 1 else ""
    wrapped = has_wrapped(wrong_by(answer_in(caught.vector), caught.verdict))
    return Kind(caught.verdict.outcome, operator, wrapped, family_in(caught.id))


class Waiting(Struct, eq=False):
    """A failure that stands for `count` failing vectors. `pending` is its copy on disk."""

    caught: Caught
    size: int
    count: int = 0
    pending: Path | None = None
    # How many bugs and triggers were known when it was last held against them.
    sifted_at: int = 0


class Rank(NamedTuple):
    """The lowest goes first."""

    is_proven: bool
    looks_known: bool
    served_of_its_kind: int
    served_in_any_family: int
    grade: int
    size: int


class Queue:
    def __init__(self) -> None:
        self.waiting: list[Waiting] = []
        self._served: Counter[Kind] = Counter()

    def alike(self, caught: Caught) -> list[Waiting]:
        kind = kind_of(caught)
        return [one for one in self.waiting if kind_of(one.caught) == kind and one.caught.like == caught.like]

    def add(self, caught: Caught, count: int, sifted_at: int) -> Waiting:
        fresh = Waiting(caught, size_of(caught.case), count, sifted_at=sifted_at)
        is_full = len(self.waiting) >= _MOST_WAITING or sum(one.size for one in self.waiting) > _MOST_SIZE
        if is_full and (alike := self.alike(caught)):
            smallest = min(alike, key=lambda one: one.size)
            smallest.count += count
            return smallest
        if caught.like and self._served[kind_of(caught)]:
            # Only a failure that looks new is worth the memory that its earlier requests take.
            fresh.caught = replace(caught, earlier=())
        self.waiting.append(fresh)
        return fresh

    def rank(self, waiting: Waiting) -> Rank:
        caught, kind = waiting.caught, kind_of(waiting.caught)
        served = self._served[kind], self._served[kind._replace(family="")]
        return Rank(caught.is_proven, caught.like is not None, *served, *repro_rank(caught.grade, waiting.size))

    def take(self, waiting: Waiting) -> None:
        kind = kind_of(waiting.caught)
        self._served.update([kind, kind._replace(family="")])
        self.waiting.remove(waiting)
