"""`whgfuzz run`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from whgfuzz_oracle.rules import GRADES, grade_of
from whgfuzz_oracle.values import Limits

from .._core.outcomes import PASS, Verdict
from .._core.tally import Tally
from .._files.entries import Entry, read_entries
from .._files.findings import exhibit_of
from .._files.known_failures import KnownFailure
from .._files.report import Failure, Report
from .pool import GaveUp, judged_entries
from .target import Launch
from .verdicts import Judge

_EXHIBITS_EACH, _EXHIBIT_BYTES = 8, 4 << 20
GAVE_UP = "Stopped early: the target has not given one valid reply."


class Run:
    """Compares a target with stored vectors, and keeps what the reports need."""

    def __init__(self, launch: Launch, judge: Judge, known: dict[str, KnownFailure]) -> None:
        self.launch, self.judge, self.known = launch, judge, known
        self.report = Report(kind="run", command=launch.text)
        self.tally = Tally()
        self.complete = False
        self.stored = 0
        self._present: set[str] = set()
        self._exhibits: Counter[tuple[str, str]] = Counter()

    def _selected(self, entries: Iterator[Entry], shard: tuple[int, int] | None) -> Iterator[Entry]:
        scope = self.judge.scope
        filtered = bool(scope.ops or scope.families or scope.banned_rules)
        for entry in entries:
            if entry.hash in self.known:
                self._present.add(entry.hash)
            # By content, so that shards need not list their files in the same order.
            in_shard = not shard or int(entry.hash[:8], 16) % shard[1] == shard[0] - 1
            if not filtered or entry.passes_filters(scope):
                self.stored += 1
                if in_shard:
                    yield entry

    def _record_failure(self, entry: Entry, verdict: Verdict) -> None:
        grade, known = grade_of(entry.rules), entry.hash in self.known
        failure = Failure(
            id=entry.id, hash=entry.hash, position=entry.position, outcome=verdict.outcome, detail=verdict.detail,
            grade=grade, rules=entry.rules, known=known,
        )  # fmt: skip
        if (
            not known
            and self._exhibits[grade, verdict.outcome] < _EXHIBITS_EACH
            and len(entry.request) < _EXHIBIT_BYTES
        ):
            self._exhibits[grade, verdict.outcome] += 1
            failure.exhibit = exhibit_of(entry, verdict)
        if known and (listed := self.known[entry.hash].outcome) not in ("", verdict.outcome):
            self.report.notes.append(f"known failure has changed from {listed} to {verdict.outcome}: {entry.id}")
        self.report.failures.append(failure)

    def execute(
        self,
        paths: Sequence[Path],
        limits: Limits,
        jobs: int,
        shard: tuple[int, int] | None,
        listeners: Collection[Callable[[Entry, Verdict], None]],
    ) -> Report:
        report, began = self.report, time.monotonic()
        entries = self._selected(read_entries(paths, limits), shard)
        try:
            with closing(judged_entries(self.launch, entries, self.judge, jobs)) as stream:
                for entry, verdict in stream:
                    self.tally.add(entry.family, entry.rules, verdict.outcome)
                    if verdict.failed:
                        self._record_failure(entry, verdict)
                    elif verdict.outcome == PASS and entry.hash in self.known:
                        report.now_passing[entry.hash] = entry.id
                    for listener in listeners:
                        listener(entry, verdict)
            self.complete = True
            absent = {digest: known for digest, known in self.known.items() if digest not in self._present}
            # A finding lives in the folder of a campaign, so it is not expected in these files.
            report.stale = {digest: known.id for digest, known in absent.items() if not known.finding}
        except GaveUp:
            report.notes.append(GAVE_UP)
        report.seconds = time.monotonic() - began
        report.take_counts(self.tally)
        report.failures.sort(key=lambda failure: (GRADES.index(failure.grade), failure.position))
        return report

    def known_after(self) -> dict[str, KnownFailure]:
        """Today's failures, and the earlier entries that this run had no word on."""
        failing = {failure.hash for failure in self.report.failures}
        settled = self.report.now_passing.keys() | self.report.stale.keys()
        kept = {digest: known for digest, known in self.known.items() if digest not in settled}
        return {failure.hash: KnownFailure(failure.id, failure.outcome) for failure in self.report.failures} | {
            digest: known for digest, known in kept.items() if known.finding or digest not in failing
        }
