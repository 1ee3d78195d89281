"""Taking failures from the queue to their findings, for as long as the budget lasts."""

from __future__ import annotations

import time
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from .._core.executors import Executor
from .._files.campaign import Store
from .._files.findings import Finding
from .._files.triggers import Trigger
from .._targets.bench import Setup
from .caught import Caught
from .filing import Filed, Filing
from .investigate import investigate, trigger_and_twin
from .known import KnownBugs
from .queue import Queue, Waiting, kind_of
from .revising import Grounds, may_have_misled, revised
from .sifting import Sifted, sift

# Work on failures that turn out to be known may take this long, plus this share of the search.
_FREE_SECONDS, _SHARE = 1.5, 0.25
# Failures that look new get this many times as much.
_FOR_NEW_FAILURES = 1.3
# Of one shrink's time, this part may go to a finding's further failures without counting as search.
_PART_FOR_A_FINDING = 0.3
_LEAST_SECONDS = 0.1


class Triage:
    def __init__(self, setup: Setup, store: Store, executor: Executor, filing: Filing) -> None:
        self._setup, self._store, self._executor, self._filing = setup, store, executor, filing
        self._queue = Queue()
        self._repeat_seconds = 0.0
        self._inherited: set[Path] = set()
        self._grounds: dict[str, Grounds] = {}
        # What does not count as search.
        self.finding_seconds = 0.0
        self._seconds_by_finding: defaultdict[str, float] = defaultdict(float)
        # Failing vectors that went to a finding without proof, and those for which a pending file stands.
        self.by_resemblance = self.pending = 0

    def offer(self, caught: Caught, count: int = 1, pending: Path | None = None, sifted_at: int = 0) -> None:
        """`pending` is the file in which an earlier run left this failure."""
        caught = self._filing.placed_by_its_log(caught)
        if caught.is_proven:
            self._put_down_to_its_finding(caught, count, pending)
            return
        is_first = not self._queue.alike(caught)
        waiting = self._queue.add(caught, count, sifted_at)
        if pending and not waiting.pending:
            waiting.pending = pending
            self._inherited.add(pending)
        elif is_first and not (caught.like or caught.aside):
            waiting.pending = self._store.add_pending(caught.vector, caught.earlier)

    def _put_down_to_its_finding(self, caught: Caught, count: int, pending: Path | None) -> None:
        """It waits on, standing for nothing, if it might give the finding a better repro."""
        assert caught.like is not None
        self._filing.count(finding := self._store.findings[caught.like], count)
        self._store.drop_pending(pending)
        if self._filing.might_improve(finding, caught):
            self._queue.add(replace(caught, earlier=()), 0, self._filing.knowledge)

    def _count_as_alike(self, finding: Finding, count: int) -> None:
        self._filing.count(finding, count)
        self.by_resemblance += count

    def _unsifted(self) -> list[Waiting]:
        waiting = self._queue.waiting
        return [one for one in waiting if one.sifted_at < self._filing.knowledge and not one.caught.is_proven]

    def _sift(self) -> None:
        began, unsifted = time.monotonic(), self._unsifted()
        by_log = [self._filing.placed_by_its_log(replace(one.caught, like=None)) for one in unsifted]
        asked = [replace(caught, earlier=()) for caught in by_log if not caught.is_proven]
        results = iter(self._executor.start(sift, self._setup, asked, self._filing.known())() if asked else ())
        for one, caught in zip(unsifted, by_log):
            like, is_proven = Sifted(caught.like, True) if caught.is_proven else next(results)
            one.caught = replace(caught, like=like or caught.like, is_proven=is_proven)
            one.sifted_at = self._filing.knowledge
            if is_proven:
                self._queue.waiting.remove(one)
                self._put_down_to_its_finding(one.caught, one.count, one.pending)
        self._repeat_seconds += time.monotonic() - began

    def work(self, searched_seconds: float, seconds_left: float, most_findings: int, *, is_last: bool) -> None:
        """Shrinks what looks new, and then as much of the rest as the budget allows."""
        repeat_seconds_before, allowance = self._repeat_seconds, _FREE_SECONDS + _SHARE * searched_seconds
        while self._queue.waiting and len(self._filing.found_now) < most_findings:
            if any(one.caught.like is None or self._repeat_seconds < allowance for one in self._unsifted()):
                self._sift()
                continue
            waiting = min(self._queue.waiting, key=self._queue.rank)
            rank = self._queue.rank(waiting)
            # What looks new may still be taken up for one shrink's time after the search's own has run out.
            left = seconds_left - (self._repeat_seconds - repeat_seconds_before)
            if not rank.looks_known:
                left += self._setup.shrink_seconds
            most = allowance if rank.looks_known else _FOR_NEW_FAILURES * allowance
            # A kind that has not had a turn gets one, and so does all that waits at the end.
            is_due = not rank.looks_known and (is_last or not rank.served_in_any_family)
            if left < _LEAST_SECONDS or (self._repeat_seconds > most and not is_due):
                break
            self._queue.take(waiting)
            self._handle(
                waiting, min(left, self._setup.shrink_seconds) if rank.looks_known else self._setup.shrink_seconds
            )

    def _handle(self, waiting: Waiting, seconds: float) -> None:
        began, caught, filed = time.monotonic(), waiting.caught, None
        like = self._store.findings.get(caught.like or "")
        if caught.is_proven and not (like and self._filing.take_a_try_at(like, caught)):
            return
        result = self._executor.start(
            investigate, self._setup, caught, self._filing.known(), self._filing.ranks(), seconds
        )()
        # Without the requests before it, a failure that needs them cannot be told from one that came by chance.
        lost_history = like is not None and not caught.earlier
        if result.recurred or not (caught.aside or lost_history):
            filed = self._filing.file(caught, result, waiting.count)
        elif waiting.count and (found := self._filing.stateful_finding()):
            self._count_as_alike(found, waiting.count)
        elif waiting.count:
            filed = self._filing.file(caught, result, waiting.count)
        self._store.drop_pending(waiting.pending)
        self._charge(time.monotonic() - began, filed, looked_new=not caught.like)
        if filed and self._store.findings[filed.name] is result.finding:
            self._grounds[filed.name] = Grounds(result.vectors[-1], result.failing)
        if filed and filed.is_new and result.finding and result.finding.trigger:
            self._revise_the_others(filed.name, result.finding.trigger)
        for other in result.aside:
            self.offer(other, count=0)

    def _revise_the_others(self, newest: str, later: Trigger) -> None:
        """So that a trigger does not depend on which bug was met first."""
        began = time.monotonic()
        for name, grounds in self._grounds.items():
            finding = self._store.findings[name]
            if name == newest or not (finding.trigger and may_have_misled(later, finding.trigger)):
                continue
            others = [trigger for one in self._filing.live() if one is not finding for trigger in one.triggers]
            if better := self._executor.start(revised, self._setup, grounds, later, others)():
                finding.trigger, finding.twin, self._grounds[name] = better
                self._store.update(finding)
        self.finding_seconds += time.monotonic() - began

    def _charge(self, seconds: float, filed: Filed | None, *, looked_new: bool) -> None:
        """A failure that looked new and joined a finding of this run is paid from what that finding has left."""
        free = 0.0
        if filed and (filed.is_new or looked_new) and filed.name in self._filing.found_now:
            left = max(_PART_FOR_A_FINDING * self._setup.shrink_seconds - self._seconds_by_finding[filed.name], 0)
            free = seconds if filed.is_new else min(seconds, left)
            self._seconds_by_finding[filed.name] += free
        self.finding_seconds += free
        self._repeat_seconds += seconds - free

    def resume(self, finding: Finding, caught: Caught) -> None:
        """Goes on shrinking a finding that an earlier run left unfinished."""
        seconds = self._setup.shrink_seconds
        self._filing.refile(finding, self._executor.start(investigate, self._setup, caught, KnownBugs(), {}, seconds)())

    def measure(self, finding: Finding, caught: Caught) -> None:
        """Finds the trigger of a stored finding that has none, and leaves its repro as it is."""
        finding.trigger, finding.twin = self._executor.start(trigger_and_twin, self._setup, caught)()
        self._store.update(finding)

    def give_up(self) -> None:
        """With no valid reply at all, the fault is in the adapter, and any one case shows it."""
        taken = [one for one in self._queue.waiting if one.pending not in self._inherited]
        for waiting in taken:
            self._queue.take(waiting)
        if taken:
            caught = min(taken, key=lambda one: one.size).caught
            result = self._executor.start(investigate, self._setup, caught, KnownBugs(), {}, 0)()
            self._filing.file(caught, result, sum(waiting.count for waiting in taken))
        for waiting in taken:
            self._store.drop_pending(waiting.pending)

    def settle(self, *, may_ask: bool) -> None:
        """Each failure that still waits joins the finding that it looks like, or is left on disk for a rerun."""
        if may_ask and self._unsifted():
            self._sift()
        on_disk = {kind_of(one.caught) for one in self._queue.waiting if one.pending and not one.caught.like}
        for waiting in sorted(self._queue.waiting, key=lambda one: one.size):
            self._queue.take(waiting)
            caught = waiting.caught
            if caught.like:
                self._count_as_alike(self._store.findings[caught.like], waiting.count)
                self._store.drop_pending(waiting.pending)
                continue
            self.pending += waiting.count
            if kind_of(caught) not in on_disk:
                on_disk.add(kind_of(caught))
                self._store.add_pending(caught.vector, caught.earlier)
