"""A finished campaign as a report."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

from msgspec.structs import replace

from whgfuzz_oracle.rules import RANKED_GRADES

from .._core.text import plural
from .._files.findings import FIXED, KNOWN
from .._files.known_failures import KnownFailure
from .._files.report import Report
from .._targets.decision import decide
from .._targets.patience import GAVE_UP
from .acceptance import accepted, changes
from .campaign import Campaign


def now_passing(campaign: Campaign, known: Container[str]) -> dict[str, str]:
    fixed = {found.hash: found.name for found in campaign.store.findings.values() if found.status == FIXED}
    return {digest: name for digest, name in (campaign.stored.now_passing | fixed).items() if digest in known}


def _notes(campaign: Campaign, known: Mapping[str, KnownFailure], any_accepted: bool) -> Iterator[str]:
    yield from changes(campaign.store.findings.values(), known)
    yield from (f"known failure has changed {change}" for change in campaign.changed_failures)
    if campaign.known_failures:
        yield f"{plural(campaign.known_failures, 'failing vector')} matched the known failures."
    if any_accepted and campaign.triage.by_resemblance:
        alike = plural(campaign.triage.by_resemblance, "failing vector")
        yield f"{alike} looked like a finding and went to it, with no experiment to prove that."
    for gone, kept in campaign.filing.merged.items():
        yield f"{gone} seems to be of the same bug as {kept}, and is now a part of that finding."
    for path in campaign.stored.shelved:
        yield f"A failure from an earlier run no longer shows. It is kept in {path}"
    if campaign.guide.problem:
        yield f"Feedback that is not of the protocol's form was ignored: {campaign.guide.problem}"
    if campaign.gave_up:
        yield GAVE_UP


def conclude(
    campaign: Campaign, seed: int, known: Mapping[str, KnownFailure], *, strict: bool, interrupted: bool
) -> Report:
    store, tally = campaign.store, campaign.tally
    report = Report(kind="fuzz", command=campaign.setup.launch.text, seed=seed, seconds=campaign.seconds)
    known_names = accepted(store.findings.values(), known, strict=strict)
    for finding in sorted(store.findings.values(), key=lambda found: (RANKED_GRADES.index(found.grade), found.name)):
        report.findings.append(replace(finding, status=KNOWN) if finding.name in known_names else finding)
    report.feedback = campaign.guide.coverage(campaign.seconds)
    report.now_passing = now_passing(campaign, known)
    report.notes += _notes(campaign, known, bool(known_names))
    report.notes += [
        f"The trigger of {finding.name}, which is accepted, also holds for cases that pass. It may cover other bugs."
        for finding in report.findings
        if finding.status == KNOWN and any(trigger.is_too_wide for trigger in finding.triggers)
    ]
    for path in store.pending_files():
        tally.asked += 1
        tally.fail_to_judge(f"in {path.parent}, failed and not yet shrunk; a rerun takes them up")
    if interrupted:
        report.notes.append("Interrupted; a rerun on this folder goes on from here.")
    explained = campaign.triage.pending + campaign.known_failures
    if strict:
        explained -= len(campaign.changed_failures)
    explained += sum(count for name, count in campaign.filing.counted.items() if store.findings[name].is_open)
    decide(report, tally, explained=explained, strict=strict, replayed=campaign.stored.judged, interrupted=interrupted)
    return report
