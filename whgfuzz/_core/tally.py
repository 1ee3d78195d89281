"""Counts that account for every vector that was asked for."""

from __future__ import annotations

from msgspec import Struct


class Tally(Struct):
    """Counts of outcomes, kept by family and set of open rules."""

    counts: dict[tuple[str, tuple[str, ...], str], int] = {}

    def add(self, family: str, rules: tuple[str, ...], outcome: str) -> None:
        key = family, rules, outcome
        self.counts[key] = self.counts.get(key, 0) + 1

    def update(self, other: Tally) -> None:
        for key, count in other.counts.items():
            self.counts[key] = self.counts.get(key, 0) + count

    @property
    def total(self) -> int:
        return sum(self.counts.values())
