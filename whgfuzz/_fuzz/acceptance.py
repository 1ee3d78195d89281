"""Which findings the list of known failures covers, and the list after an update."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Iterator, Mapping

from .._files.campaign import Store
from .._files.findings import Finding
from .._files.known_failures import KnownFailure, entry_for
from .._targets.changes import change_in_words
from .groups import group_for
from .stored import fails_as_listed


def accepted(findings: Collection[Finding], known: Mapping[str, KnownFailure], *, strict: bool) -> set[str]:
    """The names of the open findings that the user accepts. A name alone never counts: two bugs can get the same."""
    names, holding = set(), []
    open_findings = [finding for finding in findings if finding.is_open]
    for finding in open_findings:
        entry = known.get(finding.hash)
        if entry is None:
            continue
        if entry.repro:
            if fails_as_listed(entry, finding):
                holding.append(finding)
                names.add(finding.name)
        elif entry.outcome in ("", finding.outcome) or not strict:
            names.add(finding.name)
    for finding in open_findings:
        if finding.hash not in known and group_for(finding, holding):
            names.add(finding.name)
    return names


def changes(findings: Iterable[Finding], known: Mapping[str, KnownFailure]) -> Iterator[str]:
    for finding in findings:
        entry = known.get(finding.hash)
        if entry is None or not finding.is_open:
            continue
        if entry.outcome not in ("", finding.outcome):
            yield f"known failure has changed {change_in_words(entry.outcome, finding.outcome)}: {finding.name}"
        elif entry.repro and not fails_as_listed(entry, finding):
            yield f"known failure now fails in another way, so its entry no longer holds: {finding.name}"


def known_after(
    known: Mapping[str, KnownFailure], store: Store, now_passing: Container[str]
) -> dict[str, KnownFailure]:
    kept = {digest: entry for digest, entry in known.items() if digest not in now_passing}
    failing = [finding for finding in store.findings.values() if finding.is_open]
    return kept | {finding.hash: entry_for(finding, store.repro(finding.name)) for finding in failing}
