"""`whgfuzz fuzz`: replay what is stored, then search, with triage between jobs."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import NamedTuple, Protocol

from msgspec import Struct

from .._core.errors import InputError
from .._core.executors import Executor
from .._core.tally import Tally
from .._core.text import printable
from .._core.vector import content_hash
from .._files.campaign import Store
from .._files.findings import Finding
from .._files.kept import MOST_VECTORS
from .._files.known_failures import KnownFailure
from .._generate.batches import Recipe
from .._targets.bench import Setup
from .._targets.changes import change_in_words, has_changed
from .._targets.patience import Patience
from .caught import Caught
from .filing import Filing
from .guidance.guide import Guide
from .jobs import Job, Seed
from .pace import Pace
from .schedule import Schedule, seeds_in_shard
from .search import Allowance, Searched, finish_lasting_searchers, kill_lasting_searchers, search
from .seeds import OwnVectors
from .stored import Stored
from .triage import Triage

# A task returns after about this long, so that what it met is shrunk soon.
_TASK_SECONDS, _TASK_VECTORS = 1.0, 1024
# Failures of known bugs, and the experiments on them, may take this long, plus this share of the search.
_KNOWN_FREE_SECONDS, _KNOWN_SHARE = 1.5, 0.12
_HOPELESS_VECTORS = 20
_MOST_EMPTY_JOBS = 300
# Sending the kept vectors again may take this share of --count, and this many for each second of --time.
_REPLAYED_SHARE, _REPLAYED_A_SECOND = 0.1, 100


class Budget(Struct, frozen=True):
    seconds: float = inf
    vectors: float = inf
    findings: int = 1 << 30


class Listener(Protocol):
    def replayed(self, finding: Finding) -> None: ...

    def found(self, finding: Finding) -> None: ...

    def progressed(self, campaign: Campaign) -> None: ...


class _Started(NamedTuple):
    job: Job
    vectors: int
    knowledge: int
    wait: Callable[[], Searched]


class Campaign:
    def __init__(
        self,
        setup: Setup,
        store: Store,
        executor: Executor,
        listener: Listener,
        known: Mapping[str, KnownFailure],
        tally: Tally,
        guide: Guide,
    ) -> None:
        self.setup, self.store, self.tally, self.guide = setup, store, tally, guide
        self._executor, self._listener, self._known = executor, listener, known
        # On a cluster the target may exist only on the workers; here, shrinking need not queue behind the search.
        shrinking = Executor() if setup.lasting else executor
        self.filing = Filing(store, self._found)
        self.triage = Triage(setup, store, shrinking, self.filing)
        self.stored = Stored(setup, store, shrinking, tally, self.triage)
        # Failing vectors that the list of known failures names by their hash.
        self.known_failures = 0
        self.changed_failures: list[str] = []
        self.gave_up = False
        self._patience = Patience(_HOPELESS_VECTORS)
        self._known_seconds = self._start_seconds = 0.0
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def searched_seconds(self) -> float:
        return self.seconds - self.triage.finding_seconds - self._start_seconds

    def _found(self, finding: Finding) -> None:
        finding.found_after_seconds, finding.found_after_vectors = round(self.seconds, 2), self.tally.judged
        self._listener.found(finding)

    def replay_stored(self) -> None:
        self.stored.replay_findings(self._listener.replayed)
        self.stored.replay_known(self._known, self._listener.replayed)
        self.stored.replay_pending()

    def _allowance(self, budget: Budget, reserved: int) -> Allowance:
        for_known = _KNOWN_FREE_SECONDS + _KNOWN_SHARE * self.searched_seconds - self._known_seconds
        vectors = int(min(budget.vectors - self.tally.judged - reserved, _TASK_VECTORS))
        seconds = budget.seconds - self.searched_seconds
        expires = time.monotonic() + seconds if self.tally.judged else inf
        return Allowance(vectors, min(seconds, _TASK_SECONDS), for_known, expires, may_presume=not self._known)

    def _offer(self, caught: Caught, knowledge: int = 0) -> None:
        count = 0 if caught.at_exit or caught.is_proven else 1
        entry = self._known.get(content_hash(caught.case)) if self._known and count else None
        if entry is None or entry.repro:
            # Only a fresh process can tell whether a failure is of a finding that has no trigger.
            self.triage.offer(caught, count, sifted_at=0 if caught.like else knowledge)
            return
        self.known_failures += 1
        if has_changed(entry, caught.verdict):
            change = change_in_words(entry.outcome, caught.verdict.outcome)
            self.changed_failures.append(f"{change}: {printable(entry.id)}")

    def _take(self, searched: Searched, knowledge: int) -> None:
        self.tally.update(searched.tally)
        self._known_seconds += searched.known_seconds
        # Workers start their targets side by side.
        self._start_seconds = max(self._start_seconds, searched.start_seconds)
        for (_, _, outcome), count in searched.tally.counts.items():
            self._patience.note(outcome, count)
        for name, count in searched.known.items():
            self.filing.count(self.store.findings[name], count)
        for caught in searched.caught:
            self._offer(caught, knowledge)

    def _triage(self, budget: Budget, *, last: bool = False) -> None:
        if self._patience.has_replied or not self.tally.judged:
            self.triage.work(
                self.searched_seconds, max(budget.seconds - self.searched_seconds, 0), budget.findings, is_last=last
            )
        elif last or self._patience.is_exhausted:
            self.gave_up = True
            self.triage.give_up()

    def search(self, recipe: Recipe, seeds: Sequence[Seed], shard: tuple[int, int] | None, budget: Budget) -> None:
        if budget.vectors:
            self.stored.measure_triggers()
        self._began, self._patience = time.monotonic(), Patience(_HOPELESS_VECTORS)
        own = OwnVectors(len(seeds_in_shard(seeds, shard)))
        self.guide.plan_replay(
            int(min(_REPLAYED_SHARE * budget.vectors, _REPLAYED_A_SECOND * budget.seconds, MOST_VECTORS))
        )
        try:
            self._search(Schedule(recipe, seeds, shard, Pace(adapts=budget.seconds < inf), self.guide), own, budget)
            if self.setup.lasting:
                for deaths in self._executor.on_each_worker(finish_lasting_searchers):
                    for death in deaths:
                        self._offer(death)
        finally:
            kill_lasting_searchers()
            if self.tally.judged:
                self.guide.save()
        own.settle(self.tally)
        if not self.gave_up:
            self._triage(budget, last=True)
        self.triage.settle(may_ask=not self.gave_up)
        # A finding may be accepted by its hash, and must not then take another in.
        if not self._known:
            self.filing.merge_kin(self.setup.spec)

    def _search(self, schedule: Schedule, own: OwnVectors, budget: Budget) -> None:
        started: deque[_Started] = deque()
        unfinished: deque[Job] = deque()
        empty_jobs = 0
        while not self.gave_up and len(self.filing.found_now) < budget.findings:
            while len(started) < max(self._executor.ahead // 2, 1):
                allowance = self._allowance(budget, sum(task.vectors for task in started))
                if allowance.vectors <= 0 or (allowance.seconds <= 0 and (self.tally.judged or started)):
                    break
                job = unfinished.popleft() if unfinished else schedule.next_job()
                if job is None:
                    if not (self.tally.judged or started):
                        raise InputError("no vector passes these filters")
                    break
                wait = self._executor.start(search, self.setup, job, self.filing.known(), allowance)
                started.append(_Started(job, allowance.vectors, self.filing.knowledge, wait))
            if not started:
                return
            task = started.popleft()
            searched = task.wait()
            if searched.rest:
                unfinished.append(searched.rest)
            self._take(searched, task.knowledge)
            schedule.learn(task.job, searched, self.seconds)
            if task.job.is_own:
                own.take(searched.tally)
            empty_jobs = 0 if self.tally.judged else empty_jobs + 1
            if empty_jobs > _MOST_EMPTY_JOBS:
                obstacles = "these filters and the reference" if self.setup.reference else "these filters"
                raise InputError(f"no vector passes {obstacles}")
            self._listener.progressed(self)
            self._triage(budget)
