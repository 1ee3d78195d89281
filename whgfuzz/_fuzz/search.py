"""The task that sends one job's vectors to a target."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Sequence
from math import inf

from msgspec import Struct, field
from msgspec.structs import replace

from .._core.outcomes import HANG, NO_REPLY, Verdict
from .._core.tally import Tally
from .._core.trial import Trial
from .._files.entries import Entry, entry_to_try
from .._targets.bench import Bench, Setup
from .._targets.target import Spent
from .caught import Caught, caught_from
from .features import features_of
from .guidance.hearing import Ear, Heard
from .jobs import Job, trials_of
from .repeats import Sent, mark_of


class Hazard(Struct, frozen=True):
    """What a known crash or hang needs."""

    name: str
    outcome: str
    needs: frozenset[str]


class Allowance(Struct, frozen=True):
    """How many vectors a task may send, for how long, and how long it may lose to known crashes and hangs.

    A task that is taken up after `expires`, by this machine's clock, sends nothing.
    """

    vectors: int
    seconds: float
    hazard_seconds: float
    expires: float = inf


class Searched(Struct):
    """`rest` holds what the allowance did not reach."""

    tally: Tally
    caught: list[Caught] = []
    rest: Job | None = None
    known_hangs: list[str] = []
    hazard_seconds: float = 0
    spent: Spent = field(default_factory=Spent)
    # What the target's first start took, if that fell in this task.
    start_seconds: float = 0
    # All that the task took, but for that.
    seconds: float = 0
    heard: Heard = field(default_factory=Heard)
    # Of the plans' vectors that were sent.
    marks: list[int] = []


class Searcher:
    """A process of the target, which a worker keeps between tasks: some bugs show only after many requests."""

    def __init__(self, setup: Setup) -> None:
        self.bench, self.ear = Bench(setup), Ear()
        self.latest: tuple[str, Trial] | None = None

    def finish(self) -> Caught | None:
        """A death after the last reply is put down to the last request, after all those before it."""
        with self.bench:
            target = self.bench.target
            death = target.finish()
            if death is None or self.latest is None:
                return None
            return replace(caught_from(*self.latest, death, list(target.history)[:-1]), at_exit=True)


_lasting: dict[Setup, Searcher] = {}


def finish_lasting_searchers() -> list[Caught]:
    deaths = [_lasting.popitem()[1].finish() for _ in range(len(_lasting))]
    return [death for death in deaths if death]


def kill_lasting_searchers() -> None:
    while _lasting:
        _lasting.popitem()[1].bench.__exit__(KeyboardInterrupt, None, None)


class _Search:
    def __init__(self, searcher: Searcher, hazards: Sequence[Hazard], allowance: Allowance) -> None:
        self._searcher, self._bench, self._hazards, self._allowance = searcher, searcher.bench, hazards, allowance
        self._deadline = 0.0
        self._sent = 0
        self._in_flight: dict[str, Trial] = {}
        self._waiting: deque[Trial] = deque()
        self._risky: list[tuple[Trial, Hazard]] = []
        self.result = Searched(Tally())

    def _is_spent(self) -> bool:
        return self._sent >= self._allowance.vectors or (self._sent > 0 and time.monotonic() > self._deadline)

    def _entry(self, trial: Trial) -> Entry:
        name = f"fuzz/{trial.family}/{self._sent}"
        self._sent += 1
        self._in_flight[name] = trial
        return entry_to_try(trial, name)

    def _count(self, entry: Entry, verdict: Verdict) -> Trial:
        trial = self._in_flight.pop(entry.id)
        self._searcher.latest = entry.id, trial
        self._searcher.ear.hear(self._bench.target.reply, trial.case, entry.work, self.result.heard)
        self.result.tally.asked += 1
        self.result.tally.add(entry.family, entry.rules, verdict.outcome, gives_outputs=entry.gives_outputs)
        return trial

    def _safe_entries(self, sent: Sent | None) -> Iterator[Entry]:
        while self._waiting and not self._is_spent():
            trial = self._waiting.popleft()
            features = features_of(trial.solution) if self._hazards else frozenset()
            if hazard := next((hazard for hazard in self._hazards if hazard.needs <= features), None):
                self._risky.append((trial, hazard))
                continue
            entry = entry_to_try(trial, f"fuzz/{trial.family}/{self._sent}")
            if sent is not None:
                if not sent.admits(mark := mark_of(entry)):
                    continue
                self.result.marks.append(mark)
            self._sent += 1
            self._in_flight[entry.id] = trial
            yield entry

    def run(self, job: Job) -> Searched:
        began = time.monotonic()
        self._waiting.extend(trials_of(job, self._bench, self.result.tally))
        self._deadline = time.monotonic() + self._allowance.seconds
        target = self._bench.target
        target.spent, is_started = self.result.spent, bool(target.first_seconds)
        for entry, verdict in target.stream(self._safe_entries(job.sent), self._bench.setup.judge):
            if not is_started and target.first_seconds:
                is_started, self.result.start_seconds = True, target.first_seconds
                self._deadline += target.first_seconds
            trial = self._count(entry, verdict)
            if verdict.failed:
                self.result.caught.append(caught_from(entry.id, trial, verdict, target.history))
            if verdict.outcome == HANG:
                # Those sent after it may each hang too, so they wait until this hang is known.
                self._waiting.extendleft(reversed(self._in_flight.values()))
                self._deadline = 0
                break
        for trial, hazard in self._risky:
            if self._is_spent():
                self._waiting.append(trial)
            elif self.result.hazard_seconds >= self._allowance.hazard_seconds and not job.is_own:
                self.result.tally.asked += 1
                self.result.tally.leave_out("likely to meet a known crash or hang")
            else:
                self._try_risky(trial, hazard)
        if self._waiting:
            ready = [(trial.family, trial.case) for trial in self._waiting]
            self.result.rest = Job(recipe=job.recipe, ready=ready, is_own=job.is_own, sent=job.sent)
        self.result.seconds = time.monotonic() - began - self.result.start_seconds
        return self.result

    def _try_risky(self, trial: Trial, hazard: Hazard) -> None:
        bench, entry = self._bench, self._entry(trial)
        began, starts = time.monotonic(), bench.target.starts
        with bench.impatient(0 if hazard.outcome == HANG else bench.setup.launch.timeout):
            verdict = bench.target.ask(entry, bench.setup.judge)
        if verdict.outcome in NO_REPLY or (bench.target.starts > starts and not bench.setup.launch.one_shot):
            self.result.hazard_seconds += time.monotonic() - began
        self._count(entry, verdict)
        if verdict.outcome == hazard.outcome == HANG:
            self.result.known_hangs.append(hazard.name)
        elif verdict.failed:
            self.result.caught.append(caught_from(entry.id, trial, verdict, list(bench.target.history)[:-1]))


def search(setup: Setup, job: Job, hazards: Sequence[Hazard], allowance: Allowance) -> Searched:
    if setup.lasting and time.monotonic() > allowance.expires:
        return Searched(Tally(), rest=job)
    if setup.lasting and not job.to_trim:
        if setup not in _lasting:
            _lasting[setup] = Searcher(setup)
        return _Search(_lasting[setup], hazards, allowance).run(job)
    searcher = Searcher(setup)
    with searcher.bench:
        searched = _Search(searcher, hazards, allowance).run(job)
        if death := searcher.finish():
            searched.caught.append(death)
    if job.to_trim:
        # Its start is a part of its price.
        searched.seconds, searched.start_seconds = searched.seconds + searched.start_seconds, 0
    return searched
