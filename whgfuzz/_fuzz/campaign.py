"""`whgfuzz fuzz`: replay what is stored, then search, with triage between jobs."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from math import inf
from typing import Protocol

from msgspec import Struct

from whgfuzz_oracle.leaning import operators_of

from .._core.errors import InputError
from .._core.executors import Executor
from .._core.outcomes import NO_REPLY, SKIP, Verdict
from .._core.tally import Tally
from .._core.vector import Vector, answer_in, case_in, content_hash
from .._files.campaign import Store
from .._files.findings import FAILING, FIXED, FLAKY, LEFT_OUT, Finding
from .._files.vectors import read_vectors
from .._generate.batches import Recipe
from .._targets.bench import Bench, Setup, close_lasting_bench
from .history import requests_of
from .jobs import Job, Seed, schedule
from .search import Allowance, Caught, Searched, caught_from, search
from .triage import Triage

# A task returns after about this long, so that what it met is shrunk soon.
_TASK_SECONDS, _TASK_VECTORS = 1.0, 1024
# Known crashes and hangs may take this long, plus this share of the search.
_HAZARD_FREE_SECONDS, _HAZARD_SHARE = 1.5, 0.25
_HOPELESS_VECTORS, _HOPELESS_SECONDS = 20, 6.0
_MOST_EMPTY_JOBS = 300


class Budget(Struct, frozen=True):
    seconds: float = inf
    vectors: float = inf
    findings: int = 1 << 30


class Listener(Protocol):
    def replayed(self, finding: Finding) -> None: ...

    def found(self, finding: Finding, is_news: bool) -> None: ...

    def progressed(self) -> None: ...


def replay(setup: Setup, vectors: Sequence[Vector], tries: int) -> Caught | Verdict | None:
    """Runs stored vectors in a fresh process, and judges the last. None if it cannot be judged."""
    with Bench(setup) as bench:
        trials = [trial for vector in vectors if (trial := bench.expect(case_in(vector)))]
        if len(trials) < len(vectors):
            return None
        *earlier, last = trials
        scope = setup.judge.scope
        if not (scope.has_rules(last.rules) and scope.has_operators(operators_of(last.solution))):
            return None
        # Its expectation came from a reference that this run lacks.
        if not bench.truth.is_reference and last.expected != answer_in(vectors[-1]):
            return None
        bench.truth.confirm(last)
        requests = requests_of(earlier)
        for _ in range(tries):
            verdict = bench.ask_fresh(last, requests, vectors[-1].id)
            if verdict.failed:
                return caught_from(vectors[-1].id, last, verdict, requests)
        return None if verdict.outcome == SKIP else verdict


class Campaign:
    def __init__(
        self, setup: Setup, store: Store, executor: Executor, listener: Listener, known: Collection[str]
    ) -> None:
        """`known` holds the content hashes of vectors whose failures the user accepts."""
        self._setup, self._store, self._executor, self._listener, self._known = setup, store, executor, listener, known
        # On a cluster the target may exist only on the workers; here, shrinking need not queue behind the search.
        self._shrinking = Executor() if setup.lasting else executor
        self.triage = Triage(setup, store, self._shrinking, self._found)
        self.tally = Tally()
        self.vectors = self.set_aside = self.known_failures = 0
        self.gave_up = False
        self._hazard_seconds = 0.0
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def searched_seconds(self) -> float:
        return self.seconds - self.triage.finding_seconds

    def _found(self, finding: Finding, is_news: bool) -> None:
        if is_news:
            finding.found_after_seconds, finding.found_after_vectors = round(self.seconds, 2), self.vectors
        self._listener.found(finding, is_news)

    def replay_stored(self) -> None:
        for finding in list(self._store.findings.values()):
            tries = 5 if finding.status == FLAKY else 1
            result = self._shrinking.start(replay, self._setup, self._store.repro(finding.name), tries)()
            if result is None:
                finding.status = LEFT_OUT
            elif isinstance(result, Verdict):
                finding.status = FLAKY if finding.status == FLAKY else FIXED
            elif finding.status != FLAKY:
                finding.status = FAILING
            finding.found_after_seconds = finding.found_after_vectors = 0
            self._listener.replayed(finding)
            self._store.update(finding)
            if isinstance(result, Caught) and finding.status == FAILING and not finding.shrunk:
                self.triage.resume(finding, result)
        for path in self._store.pending_files():
            result = self._shrinking.start(
                replay, self._setup, list(read_vectors(path, limits=self._setup.limits)), 1
            )()
            if isinstance(result, Caught):
                self.triage.offer(result, path)
            elif result is not None:
                self._store.drop_pending([path])

    def _allowance(self, budget: Budget, reserved: int) -> Allowance:
        hazard = _HAZARD_FREE_SECONDS + _HAZARD_SHARE * self.searched_seconds - self._hazard_seconds
        vectors = int(min(budget.vectors - self.vectors - reserved, _TASK_VECTORS))
        return Allowance(vectors, min(budget.seconds - self.searched_seconds, _TASK_SECONDS), hazard)

    def _take(self, searched: Searched) -> None:
        self.tally.update(searched.tally)
        self.vectors += searched.tally.total
        self.set_aside += searched.set_aside
        self._hazard_seconds += searched.hazard_seconds
        for name in searched.known_hangs:
            self._store.findings[name].failures += 1
        for caught in searched.caught:
            if self._known and content_hash(caught.case) in self._known:
                self.known_failures += 1
            else:
                self.triage.offer(caught)

    def _triage(self, budget: Budget, *, last: bool = False) -> None:
        if any(outcome not in NO_REPLY for *_, outcome in self.tally.counts) or not self.vectors:
            self.triage.work(self.searched_seconds, budget.findings)
        elif last or self.vectors >= _HOPELESS_VECTORS or self.seconds > _HOPELESS_SECONDS:
            # With no valid reply at all, the fault is in the adapter, and any case shows it.
            self.gave_up = True
            self.triage.work(0, 1, shrink=False)
            self._store.drop_pending(self._store.pending_files())

    def search(self, recipe: Recipe, seeds: Sequence[Seed], shard: tuple[int, int] | None, budget: Budget) -> None:
        self._began = time.monotonic()
        try:
            self._search(recipe, schedule(recipe, seeds, shard), budget)
            if not self.gave_up:
                self._triage(budget, last=True)
        except BaseException as error:
            close_lasting_bench(type(error), error, None)
            raise
        close_lasting_bench()

    def _search(self, recipe: Recipe, jobs: Iterator[Job], budget: Budget) -> None:
        started: deque[tuple[Callable[[], Searched], int]] = deque()
        unfinished: deque[Job] = deque()
        empty_jobs = 0
        while not self.gave_up and self.triage.new_findings < budget.findings:
            while len(started) < max(self._executor.ahead // 2, 1):
                allowance = self._allowance(budget, sum(reserved for _, reserved in started))
                if allowance.vectors <= 0 or (allowance.seconds <= 0 and (self.vectors or started)):
                    break
                job = unfinished.popleft() if unfinished else next(jobs)
                wait = self._executor.start(search, self._setup, job, self.triage.hazards(), allowance)
                started.append((wait, allowance.vectors))
            if not started:
                return
            searched = started.popleft()[0]()
            if searched.left:
                unfinished.append(Job(recipe=recipe, ready=searched.left))
            self._take(searched)
            empty_jobs = 0 if self.vectors else empty_jobs + 1
            if empty_jobs > _MOST_EMPTY_JOBS:
                raise InputError("no vector passes these filters" + " and the reference" * bool(self._setup.reference))
            self._listener.progressed()
            self._triage(budget)
