"""`whgfuzz run`."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

from whgfuzz_oracle.rules import RANKED_GRADES, grade_of
from whgfuzz_oracle.values import Limits

from .._core.outcomes import NO_REPLY, PASS, Verdict
from .._core.readings import other_readings
from .._core.tally import Tally
from .._files.entries import Entry, read_entries
from .._files.findings import exhibit_of, log_text
from .._files.known_failures import KnownFailure
from .._files.report import Failure, Report
from . import decision
from .changes import change_in_words, has_changed, vector_entry
from .patience import GAVE_UP, Patience
from .pool import judged_entries
from .target import Launch
from .verdicts import Judge

_EXHIBITS_EACH, _EXHIBIT_BYTES = 8, 4 << 20
# Stands for the id and the content hash of a failure that belongs to no vector.
EXIT = "exit"
# The family of a finding's vectors.
_FINDING = "finding"


class Run:
    """Compares a target with stored vectors, and keeps what the reports need."""

    def __init__(self, launch: Launch, judge: Judge, known: dict[str, KnownFailure]) -> None:
        self.launch, self.judge, self.known = launch, judge, known
        self.report = Report(kind="run", command=launch.text)
        self.tally = Tally()
        self.complete = False
        # How many vectors pass the filters, in any shard.
        self.selected = 0
        self._present: set[str] = set()
        self._exhibits: Counter[tuple[str, str]] = Counter()
        self._entries: dict[str, KnownFailure] = {}
        self._sequences: list[list[Entry]] = []

    def _in_scope(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        for entry in entries:
            self.tally.asked += 1
            if entry.hash in self.known:
                self._present.add(entry.hash)
            if reason := entry.left_out_by(self.judge.scope):
                self.tally.leave_out(reason, entry.id)
            else:
                self.selected += 1
                yield entry

    def _in_shard(self, entries: Sequence[Entry], shard: tuple[int, int] | None) -> bool:
        # By content, so that shards need not list their files in the same order.
        if shard is None or int(entries[-1].hash[:8], 16) % shard[1] == shard[0] - 1:
            return True
        for _ in entries:
            self.tally.leave_out("in other shards")
        return False

    def _independent(self, entries: Iterator[Entry], shard: tuple[int, int] | None) -> Iterator[Entry]:
        """Sets aside each repro of several vectors, which must reach one fresh process in order."""
        for finding, run in groupby(entries, _finding_of):
            for group in [list(run)] if finding else ([entry] for entry in run):
                if not self._in_shard(group, shard):
                    continue
                if len(group) > 1:
                    self._sequences.append(group)
                else:
                    yield from group

    def _judged(self, entries: Iterator[Entry], jobs: int) -> Generator[tuple[Entry | None, Verdict], None, None]:
        yield from judged_entries(self.launch, entries, self.judge, jobs)
        for sequence in self._sequences:
            yield from judged_entries(self.launch, iter(sequence), self.judge, 1)

    def _record_failure(self, entry: Entry | None, verdict: Verdict) -> None:
        rules = entry.rules if entry else ()
        failure = Failure(
            id=entry.id if entry else EXIT,
            hash=entry.hash if entry else EXIT,
            position=entry.position if entry else 0,
            outcome=verdict.outcome,
            detail=verdict.detail,
            grade=grade_of(rules),
            rules=rules,
            other_readings=other_readings(rules, entry.vector(), verdict.actual) if entry and verdict.actual else (),
        )
        self.report.failures.append(failure)
        self._entries[failure.hash] = vector_entry(failure.id, verdict)
        if listed := self.known.get(failure.hash):
            failure.known = True
            if has_changed(listed, verdict):
                failure.known_as = listed.outcome
        elif entry is None:
            self.report.notes.append(f"The end of its standard error:\n{log_text(verdict.log)}")
        elif self._exhibits[failure.grade, verdict.outcome] < _EXHIBITS_EACH and len(entry.request) < _EXHIBIT_BYTES:
            self._exhibits[failure.grade, verdict.outcome] += 1
            failure.exhibit = exhibit_of(entry.vector(), verdict)

    def _take(self, entry: Entry | None, verdict: Verdict) -> None:
        if verdict.failed:
            self._record_failure(entry, verdict)
        if entry:
            self.tally.add(entry.family, entry.rules, verdict.outcome, gives_outputs=entry.gives_outputs)
            if verdict.outcome == PASS and entry.hash in self.known:
                self.report.now_passing[entry.hash] = entry.id

    def execute(
        self,
        paths: Sequence[Path],
        limits: Limits,
        jobs: int,
        shard: tuple[int, int] | None,
        listeners: Collection[Callable[[Entry, Verdict], None]],
    ) -> None:
        report, began, patience = self.report, time.monotonic(), Patience()
        entries = self._independent(self._in_scope(read_entries(paths, limits, self.judge.scope.spec)), shard)
        with closing(self._judged(entries, jobs)) as stream:
            for entry, verdict in stream:
                self._take(entry, verdict)
                if entry is None:
                    continue
                for listener in listeners:
                    listener(entry, verdict)
                if not (verdict.outcome in NO_REPLY and entry.hash in self.known):
                    patience.note(verdict.outcome)
                if patience.is_exhausted:
                    break
            else:
                self.complete = True
        if self.complete:
            self._settle_known_failures()
        else:
            deque(entries, maxlen=0)
            report.notes.append(GAVE_UP)
            if self.tally.unaccounted:
                self.tally.fail_to_judge("after the early stop", count=self.tally.unaccounted)
        report.seconds = time.monotonic() - began
        report.failures.sort(key=lambda failure: (RANKED_GRADES.index(failure.grade), failure.position))

    def _settle_known_failures(self) -> None:
        if any(failure.hash == EXIT for failure in self.report.failures):
            self._present.add(EXIT)
        # A finding lives in the folder of a campaign, so it is not expected in these files.
        self.report.stale = {
            digest: known.id for digest, known in self.known.items() if not (digest in self._present or known.finding)
        }

    def accept_failures(self) -> dict[str, KnownFailure]:
        """Accepts today's failures. Returns them, and the earlier entries that this run had no word on."""
        report = self.report
        settled = report.now_passing.keys() | report.stale.keys()
        known = {digest: entry for digest, entry in self.known.items() if digest not in settled}
        for failure in report.failures:
            is_unchanged_finding = failure.known and not failure.known_as and self.known[failure.hash].finding
            if not is_unchanged_finding:
                known[failure.hash] = self._entries[failure.hash]
            failure.known, failure.known_as = True, None
        report.now_passing = {}
        return known

    def decide(self, *, strict: bool) -> None:
        for failure in self.report.failures:
            if failure.known_as:
                change = change_in_words(failure.known_as, failure.outcome)
                self.report.notes.append(f"known failure has changed {change}: {failure.id}")
        listed = sum(failure.hash != EXIT for failure in self.report.failures)
        decision.decide(self.report, self.tally, explained=listed, strict=strict)


def _finding_of(entry: Entry) -> str | None:
    return entry.id.partition("/")[0] if entry.family == _FINDING else None
