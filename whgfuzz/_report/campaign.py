"""A campaign on the terminal, and as a report."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from whgfuzz_oracle.rules import GRADES

from .._core.outcomes import PASS
from .._core.text import plural, printable
from .._files.campaign import Store
from .._files.findings import FAILING, FIXED, FLAKY, KNOWN, LEFT_OUT, Finding, finding_lines
from .._files.known_failures import KnownFailure
from .._files.report import Report, failed_in
from .._fuzz.campaign import Campaign
from .._targets.bench import Setup
from .._targets.run import GAVE_UP
from .._targets.target import DEFAULT_TIMEOUT
from .junit import JUnit
from .summary import open_rules_note
from .terminal import say

_REPLAYED = {
    FAILING: "still failing",
    LEFT_OUT: "not replayed: left out by the filters, skipped by the target, or in need of --reference",
}


def repeat_command(setup: Setup, path: Path) -> str:
    launch, judge = setup.launch, setup.judge
    flags = ["--timeout", f"{launch.timeout:g}"] * (launch.timeout != DEFAULT_TIMEOUT)
    flags += ["--one-shot"] * launch.one_shot + ["--any-refusal"] * judge.any_refusal
    flags += ["--profile", judge.scope.profile] if judge.scope.profile else []
    flags += ["--ops", ",".join(judge.scope.ops)] if judge.scope.ops else []
    return printable(shlex.join(["whgfuzz", "run", str(path), *flags, "--", *launch.command]))


class Narrator:
    """Tells the user of each event as it happens."""

    def __init__(self, setup: Setup, store: Store, status: Callable[[str], None]) -> None:
        self._setup, self._store, self._status = setup, store, status
        self.campaign: Campaign | None = None

    def replayed(self, finding: Finding) -> None:
        say(f"{finding.name}: {_REPLAYED.get(finding.status, finding.status)}")

    def found(self, finding: Finding, is_news: bool) -> None:
        finding.command = repeat_command(self._setup, self._store.repro_path(finding.name))
        if is_news:
            say(f"found {finding.name} after {plural(finding.found_after_vectors, 'vector')}")

    def progressed(self) -> None:
        if campaign := self.campaign:
            rate = campaign.vectors / max(campaign.searched_seconds, 1e-3)
            findings = plural(campaign.triage.new_findings, "new finding")
            self._status(f"{campaign.seconds:.0f} s, {campaign.vectors:,} vectors, {rate:,.0f} a second, {findings}")


def open_findings(report: Report) -> list[Finding]:
    return [finding for finding in report.findings if finding.status in (FAILING, FLAKY)]


def campaign_report(
    campaign: Campaign, setup: Setup, store: Store, seed: int, known: dict[str, KnownFailure]
) -> Report:
    report = Report(kind="fuzz", command=setup.launch.text, seed=seed, seconds=campaign.seconds)
    report.take_counts(campaign.tally)
    known_names = {entry.id for entry in known.values()}
    for finding in sorted(store.findings.values(), key=lambda found: (GRADES.index(found.grade), found.name)):
        is_known = finding.hash in known or finding.name in known_names
        if is_known and finding.status == FIXED:
            report.now_passing[finding.hash] = finding.name
        report.findings.append(
            replace(finding, status=KNOWN) if is_known and finding.status in (FAILING, FLAKY) else finding
        )
    report.ok = not open_findings(report) and not report.now_passing and PASS in report.outcomes
    unexplained = failed_in(report.outcomes) - campaign.known_failures
    if unexplained > 0 and not any(finding.status in (FAILING, FLAKY, KNOWN) for finding in report.findings):
        report.ok = False
        report.notes.append(f"{plural(unexplained, 'failure')} gave no finding.")
    if campaign.known_failures:
        report.notes.append(f"{plural(campaign.known_failures, 'failing vector')} matched the known failures.")
    if campaign.set_aside:
        report.notes.append(
            f"{plural(campaign.set_aside, 'vector')} not sent, as likely to meet a known crash or hang."
        )
    if pending := store.pending_files():
        report.ok = False
        report.notes.append(
            f"{plural(len(pending), 'failure')} in {pending[0].parent} not yet shrunk; a rerun takes them up."
        )
    if campaign.gave_up:
        report.notes.append(GAVE_UP)
    elif campaign.vectors and PASS not in report.outcomes:
        report.notes.append("Nothing passed.")
    elif note := open_rules_note(report, [found for found in report.findings if found.status == FAILING]):
        report.notes.append(note)
    return report


def list_findings(report: Report, store: Store) -> None:
    for finding in open_findings(report):
        say("\n" + "\n".join(finding_lines(finding, store.repro_path(finding.name))))
        say(f"  repeat: {finding.command}")


def closing_line(report: Report, folder: Path) -> str:
    others = [status for status in (FIXED, KNOWN) if any(finding.status == status for finding in report.findings)]
    counts = [f"{sum(finding.status == status for finding in report.findings)} {status}" for status in others]
    count = len(open_findings(report))
    return (f"{plural(count, 'finding')} in {folder / 'findings'}" if count else "No findings") + "".join(
        f", {c}" for c in counts
    )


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
        junit.write(report.seconds)
