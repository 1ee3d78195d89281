"""The page of `run` and `fuzz`."""

from __future__ import annotations

from collections.abc import Sequence

from markupsafe import Markup
from msgspec import Struct

from whgfuzz_oracle.rules import ATTESTED
from whgfuzz_oracle.spec import Spec

from ..._core.outcomes import PASS, SKIP
from ..._files.findings import Finding
from ..._files.report import Failure, Report, failed_in
from ..summary import coverage_in_words, omissions, passes_in_words
from .exhibits import view_of
from .rendering import render
from .timeline import edges_over_time, timeline_of

_MOST_ROWS, _MOST_LISTED = 100, 300
# Once the cards have taken this much, the remaining ones are only listed.
_CARD_CHARACTERS = 3_000_000
_OPEN_FINDINGS, _OPEN_FAILURES = 10, 2


class Breakdown(Struct):
    name: str
    passed: int
    failed: int
    skipped: int

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.skipped


def _rows(table: dict[str, dict[str, int]]) -> list[Breakdown]:
    return [Breakdown(name, row.get(PASS, 0), failed_in(row), row.get(SKIP, 0)) for name, row in table.items()]


def _worst_first(table: dict[str, dict[str, int]]) -> list[Breakdown]:
    return sorted(_rows(table), key=lambda row: (-row.failed / max(row.total, 1), row.name))


def _is_open(item: Failure | Finding) -> bool:
    return item.is_open if isinstance(item, Finding) else not item.known


def _cards(
    report: Report, items: Sequence[Failure | Finding], spec: Spec
) -> tuple[list[Markup], list[Failure | Finding]]:
    """The items that are shown in full, and the rest."""
    cards: list[Markup] = []
    rest: list[Failure | Finding] = []
    room = _CARD_CHARACTERS
    for item in items:
        if item.exhibit is None or room <= 0:
            rest.append(item)
            continue
        finding = item if isinstance(item, Finding) else None
        card = render(
            "card.html",
            item=item,
            finding=finding,
            view=view_of(item.exhibit, spec),
            target=report.command,
            unfolded=_is_open(item) and len(cards) < (_OPEN_FINDINGS if finding else _OPEN_FAILURES),
        )
        cards.append(card)
        room -= len(card)
    return cards, rest


def results_page(report: Report, spec: Spec) -> str:
    # The report has the attested ones first, and this sort is stable.
    items: list[Failure | Finding] = [*report.findings, *report.failures]
    items.sort(key=lambda item: not _is_open(item))
    cards, rest = _cards(report, items, spec)
    open_items = [item for item in items if _is_open(item)]
    coverage = report.feedback
    return render(
        "results.html",
        report=report,
        notes=[*passes_in_words(report), *report.notes, *omissions(report)],
        overall=_rows({"all": report.outcomes})[0],
        open_count=len(open_items),
        closed_count=len(items) - len(open_items),
        attested_count=sum(item.grade == ATTESTED for item in open_items),
        grades=_rows(report.by_grade),
        families=_worst_first(report.by_family),
        rules=_worst_first(report.by_rule),
        timeline=timeline_of(report.findings, report.seconds) if report.findings else None,
        feedback=coverage and coverage_in_words(coverage),
        edges=edges_over_time(coverage.edges_over_time, report.seconds) if coverage and coverage.edges else None,
        paths=list(reversed(coverage.paths.items())) if coverage else [],
        cards=cards,
        rest=rest,
        most_rows=_MOST_ROWS,
        most_listed=_MOST_LISTED,
    )
