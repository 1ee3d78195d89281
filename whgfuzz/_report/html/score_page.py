"""The page of `score`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES

from ..._files.score_report import ScoreReport
from .rendering import render

K = TypeVar("K")
T = TypeVar("T")

_MOST_ROWS = 100


class Share(Struct):
    done: int = 0
    total: int = 0

    @property
    def heat(self) -> str:
        if self.done == self.total:
            return "all"
        return "none" if not self.done else "most" if 2 * self.done >= self.total else "some"


def _shares(items: Iterable[T], key: Callable[[T], K], is_done: Callable[[T], object]) -> dict[K, Share]:
    shares: dict[K, Share] = defaultdict(Share)
    for item in items:
        share = shares[key(item)]
        if is_done(item) is not None:
            share.done += 1
        share.total += 1
    return dict(shares)


def _largest_first(counts: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def score_page(report: ScoreReport) -> str:
    obligations = report.obligations
    by_operator = _shares(obligations, lambda each: each.operator, lambda each: each.met_by)
    ranks = {name: rank for rank, name in enumerate(OPERATOR_NAMES)}
    return render(
        "score.html",
        report=report,
        operators={name: by_operator[name] for name in sorted(by_operator, key=lambda name: ranks.get(name, 99))},
        groups=_shares(obligations, lambda each: each.group, lambda each: each.met_by),
        cells=_shares(obligations, lambda each: (each.operator, each.group), lambda each: each.met_by),
        kinds=_shares(report.faults, lambda each: each.kind, lambda each: each.exposed_by),
        families=_largest_first(report.families),
        rules=_largest_first(report.rules),
        most_rows=_MOST_ROWS,
    )
