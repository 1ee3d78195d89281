"""Counts that account for every vector that was asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from .outcomes import PASS
from .text import printable

_MOST_NAMED = 5


class Omitted(Struct):
    """How many were passed over for one reason, and the names of the first few."""

    count: int = 0
    names: list[str] = []

    def add(self, count: int, names: Sequence[str]) -> None:
        self.count += count
        self.names += names[: _MOST_NAMED - len(self.names)]


class Tally(Struct):
    """Each of the `asked` vectors ends in exactly one of the other three fields.

    `left_out` is what the user's own options leave out, and `not_judged` what should have been judged. Both go by
    reason. `counts` goes by family, open rules and outcome.
    """

    asked: int = 0
    # The passes on which the target had to compute an output, and not only to load or refuse.
    computed: int = 0
    counts: dict[tuple[str, tuple[str, ...], str], int] = {}
    left_out: dict[str, Omitted] = {}
    not_judged: dict[str, Omitted] = {}

    def add(self, family: str, rules: tuple[str, ...], outcome: str, *, gives_outputs: bool = False) -> None:
        if gives_outputs and outcome == PASS:
            self.computed += 1
        key = family, rules, outcome
        self.counts[key] = self.counts.get(key, 0) + 1

    def leave_out(self, reason: str, name: str | None = None) -> None:
        self.left_out.setdefault(reason, Omitted()).add(1, [name] if name else [])

    def fail_to_judge(self, reason: str, name: str | None = None, count: int = 1) -> None:
        self.not_judged.setdefault(reason, Omitted()).add(count, [name] if name else [])

    def update(self, other: Tally) -> None:
        self.asked += other.asked
        self.computed += other.computed
        for key, count in other.counts.items():
            self.counts[key] = self.counts.get(key, 0) + count
        for mine, theirs in (self.left_out, other.left_out), (self.not_judged, other.not_judged):
            for reason, omitted in theirs.items():
                mine.setdefault(reason, Omitted()).add(omitted.count, omitted.names)

    @property
    def judged(self) -> int:
        return sum(self.counts.values())

    @property
    def outcomes(self) -> set[str]:
        return {outcome for _, _, outcome in self.counts}

    @property
    def unaccounted(self) -> int:
        omitted = [*self.left_out.values(), *self.not_judged.values()]
        return self.asked - self.judged - sum(one.count for one in omitted)


def omitted_in_words(heading: str, by_reason: Mapping[str, Omitted]) -> Iterator[str]:
    for reason, omitted in by_reason.items():
        names = [printable(name, most=120) for name in omitted.names]
        if names and omitted.count > len(names):
            names.append("...")
        listing = f" ({', '.join(names)})" if names else ""
        yield f"{heading}: {omitted.count:,} {reason}{listing}"
