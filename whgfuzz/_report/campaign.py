"""A campaign on the terminal, and as JUnit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container
from pathlib import Path

from .._core.outcomes import PASS
from .._core.text import plural
from .._files.campaign import Store
from .._files.findings import FAILING, FIXED, FLAKY, KNOWN, LEFT_OUT, Finding, finding_lines
from .._files.report import Report
from .._fuzz.campaign import Campaign
from .junit import JUnit
from .summary import coverage_in_words, paths_in_words
from .terminal import say

_RAREST_IN_THE_STATUS = 4


def _replayed_in_words(finding: Finding) -> str:
    rate = "" if finding.recurrence.is_steady else f"; it has failed on {finding.recurrence}"
    if finding.status == FIXED:
        return f"fixed, after {finding.passes:,} passing {'try' if finding.passes == 1 else 'tries'}{rate}"
    return "not replayed to an end; see below" if finding.status == LEFT_OUT else f"still failing{rate}"


class Narrator:
    """Tells the user of each event as it happens."""

    def __init__(self, status: Callable[[str], None]) -> None:
        self._status = status

    def replayed(self, finding: Finding) -> None:
        say(f"{finding.name}: {_replayed_in_words(finding)}")

    def found(self, finding: Finding) -> None:
        say(f"found {finding.name} after {plural(finding.found_after_vectors, 'vector')}")

    def progressed(self, campaign: Campaign) -> None:
        vectors = campaign.tally.judged
        rate = vectors / max(campaign.searched_seconds, 1e-3)
        findings = plural(len(campaign.filing.found_now), "new finding")
        parts = [f"{campaign.seconds:.0f} s, {vectors:,} vectors, {rate:,.0f} a second, {findings}"]
        if coverage := campaign.guide.coverage(campaign.seconds):
            parts += [coverage_in_words(coverage), paths_in_words(coverage, _RAREST_IN_THE_STATUS)]
        self._status("; ".join(filter(None, parts)))


def list_findings(report: Report, store: Store, found_now: Container[str]) -> None:
    """One that is accepted in the run that finds it is shown too, so that the user sees what it covers."""
    for finding in report.findings:
        if finding.is_open or (finding.status == KNOWN and finding.name in found_now):
            say("\n" + "\n".join(finding_lines(finding, store.repro_path(finding.name))))
            say(f"  repeat: {finding.command}")


def closing_line(report: Report, folder: Path) -> str:
    statuses = Counter(finding.status for finding in report.findings)
    count = statuses[FAILING] + statuses[FLAKY]
    parts = [f"{plural(count, 'finding')} in {folder / 'findings'}" if count else "No findings"]
    parts += [f"{statuses[status]} {status}" for status in (FIXED, KNOWN, LEFT_OUT) if statuses[status]]
    return ", ".join(parts)


def write_junit(path: Path, report: Report) -> None:
    """A test for each finding, and one for each family in which nothing failed."""
    with JUnit(path, "whgfuzz fuzz") as junit:
        for finding in report.findings:
            text = f"{finding.command}\n\n{finding.graph}\n\n{finding.exhibit.stderr}"
            result = {FAILING: "failure", FLAKY: "failure", FIXED: ""}.get(finding.status, "skipped")
            junit.add("findings", finding.name, result, finding.outcome, finding.detail, text)
        for family, row in report.by_family.items():
            if set(row) == {PASS}:
                junit.add("families", family)
        junit.write(report)
