"""Taking failures from the queue to their findings, for as long as the budget lasts."""

from __future__ import annotations

import time
from functools import cache
from pathlib import Path

from .._core.executors import Executor
from .._core.vector import size_of
from .._files.campaign import Store
from .._files.findings import Finding
from .._targets.bench import Setup
from .caught import Caught
from .filing import Filing
from .investigate import investigate
from .queue import Bucket, Queue, Rank, Waiting

# Shrinking failures that turn out to be known may take this long, plus this share of the search.
_FREE_SECONDS, _SHARE = 1.5, 0.35
# Failures that look new get this many times as much.
_FOR_NEW_KINDS = 4
_LEAST_SECONDS = 0.1


class Triage:
    def __init__(self, setup: Setup, store: Store, executor: Executor, filing: Filing) -> None:
        self._setup, self._store, self._executor, self._filing = setup, store, executor, filing
        self._queue = Queue()
        self._repeat_seconds = 0.0
        self._inherited: set[Path] = set()
        self.finding_seconds = 0.0
        # Failing vectors put in a group by their features alone, and those for which a pending file stands.
        self.by_resemblance = self.pending = 0

    def offer(self, caught: Caught, count: int = 1, pending: Path | None = None) -> None:
        """`pending` is the file in which an earlier run left this failure."""
        if found := self._filing.explained_by(caught):
            self._filing.count(found, count)
            self._store.drop_pending(pending)
            return
        like = self._filing.resembles(caught)
        waiting = self._queue.add(caught, like.name if like else None, count)
        if waiting is None:
            assert like is not None
            self._count_as_alike(like, count)
        elif waiting.pending is None and pending:
            waiting.pending = pending
            self._inherited.add(pending)
            return
        elif waiting.pending is None and like is None and not caught.aside:
            waiting.pending = self._store.add_pending(caught.vector, caught.earlier)
        if waiting is None or pending != waiting.pending:
            self._store.drop_pending(pending)

    def _count_as_alike(self, finding: Finding, count: int) -> None:
        self._filing.count(finding, count)
        self.by_resemblance += count

    def _rank(self, bucket: Bucket) -> Rank:
        caught = self._queue.waiting[bucket].caught
        is_known = bucket.like is None and self._filing.explained_by(caught) is not None
        return self._queue.rank(bucket, looks_known=is_known or self._filing.resembles(caught) is not None)

    def work(self, searched_seconds: float, seconds_left: float, most_findings: int) -> None:
        """Shrinks what looks new, and then as much of the rest as the budget allows."""
        rank_of, waiting = cache(self._rank), self._queue.waiting
        repeat_seconds_before = self._repeat_seconds
        while waiting and len(self._filing.found_now) < most_findings:
            bucket = min(waiting, key=rank_of)
            rank = rank_of(bucket)
            allowance = _FREE_SECONDS + _SHARE * searched_seconds
            if not (rank.looks_known or rank.served_of_its_kind):
                allowance *= _FOR_NEW_KINDS
            # What looks new may still be taken up for one shrink's time after the search's own has run out.
            left = seconds_left - (self._repeat_seconds - repeat_seconds_before)
            if not rank.looks_known:
                left += self._setup.shrink_seconds
            if self._repeat_seconds > allowance or left < _LEAST_SECONDS:
                break
            seconds = min(left, self._setup.shrink_seconds) if rank.looks_known else self._setup.shrink_seconds
            if self._handle(self._queue.take(bucket), bucket, seconds) or not rank.looks_known:
                rank_of.cache_clear()

    def _handle(self, waiting: Waiting, bucket: Bucket, seconds: float) -> bool:
        """True if that gave a new finding."""
        began, caught, is_new = time.monotonic(), waiting.caught, False
        aside: list[Caught] = []
        if found := self._filing.explained_by(caught):
            self._filing.count(found, waiting.count)
        else:
            result = self._executor.start(investigate, self._setup, caught, self._filing.groups(), seconds)()
            aside = result.aside
            # Without the requests before it, a failure that needs them cannot be told from one that came by chance.
            lost_history = bucket.like is not None and not caught.earlier
            if result.recurred or not (caught.aside or lost_history):
                is_new = self._filing.file(caught, result, waiting.count)
            elif waiting.count and (found := self._filing.stateful_finding()):
                self._count_as_alike(found, waiting.count)
            elif waiting.count:
                is_new = self._filing.file(caught, result, waiting.count)
        self._store.drop_pending(waiting.pending)
        if is_new:
            self.finding_seconds += time.monotonic() - began
        else:
            self._repeat_seconds += time.monotonic() - began
        for other in aside:
            self.offer(other, count=0)
        return is_new

    def resume(self, finding: Finding, caught: Caught) -> None:
        """Goes on shrinking a finding that an earlier run left unfinished."""
        seconds = self._setup.shrink_seconds
        self._filing.refile(finding, self._executor.start(investigate, self._setup, caught, [], seconds)())

    def give_up(self) -> None:
        """With no valid reply at all, the fault is in the adapter, and any one case shows it."""
        own = [bucket for bucket, waiting in self._queue.waiting.items() if waiting.pending not in self._inherited]
        taken = [self._queue.take(bucket) for bucket in own]
        if taken:
            caught = min((waiting.caught for waiting in taken), key=lambda one: size_of(one.case))
            result = self._executor.start(investigate, self._setup, caught, [], 0)()
            self._filing.file(caught, result, sum(waiting.count for waiting in taken))
        for waiting in taken:
            self._store.drop_pending(waiting.pending)

    def settle(self) -> None:
        """Each failure that still waits joins the finding that it looks like, or is left on disk for a rerun."""
        for bucket in list(self._queue.waiting):
            waiting = self._queue.take(bucket)
            if found := self._filing.explained_by(waiting.caught):
                self._filing.count(found, waiting.count)
            elif found := self._filing.resembles(waiting.caught):
                self._count_as_alike(found, waiting.count)
            elif waiting.pending is None:
                self._store.add_pending(waiting.caught.vector, waiting.caught.earlier)
            if found:
                self._store.drop_pending(waiting.pending)
            else:
                self.pending += waiting.count
