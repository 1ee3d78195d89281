"""The task that sends one job's vectors to a target."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from whgfuzz_oracle.rules import grade_of

from .._core.outcomes import HANG, NO_REPLY, Verdict
from .._core.tally import Tally
from .._core.trial import Trial
from .._core.vector import size_of
from .._files.entries import Entry, entry_to_try
from .._files.triggers import Trigger
from .._shrink.triggers.meeting import Suspect, stage_of, trigger_met
from .._shrink.triggers.removal import Experiment, Tested, dodged
from .._shrink.triggers.variants import Variants
from .._targets.bench import Bench, Setup
from .._targets.target import Spent
from .caught import Caught, caught_from
from .guidance.hearing import Ear, Heard
from .jobs import Job, trials_of
from .known import KnownBugs
from .repeats import mark_of

# Steering unmakes each of a trigger's conditions in turn.
_MOST_CONDITIONS = 60
_SMALL = 4000


class Allowance(Struct, frozen=True):
    """How many vectors a task may send, for how long, and how long it may spend on known bugs.

    A task that is taken up after `expires`, by this machine's clock, sends nothing.
    """

    vectors: int
    seconds: float
    known_seconds: float
    expires: float = inf
    # No failure is accepted, so one that goes to a finding untested cannot change the exit code.
    may_presume: bool = False


class Searched(Struct):
    """`rest` holds what the allowance did not reach."""

    tally: Tally
    caught: list[Caught] = []
    rest: Job | None = None
    # How many of the other failures have been shown to be of each finding.
    known: Counter[str] = field(default_factory=Counter)
    known_seconds: float = 0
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


class _Failure(NamedTuple):
    name: str
    trial: Trial
    verdict: Verdict
    earlier: Sequence[bytes]


class _Search:
    def __init__(self, searcher: Searcher, job: Job, known: KnownBugs, allowance: Allowance) -> None:
        self._searcher, self._bench, self._job = searcher, searcher.bench, job
        self._known, self._hazards, self._allowance = known, known.hazards, allowance
        self._deadline = 0.0
        self._sent = 0
        self._in_flight: dict[str, Trial] = {}
        self._waiting: deque[Trial] = deque()
        self._risky: list[tuple[Trial, Trigger]] = []
        self._failures: list[_Failure] = []
        self.result = Searched(Tally())

    def _is_spent(self) -> bool:
        return self._sent >= self._allowance.vectors or (self._sent > 0 and time.monotonic() > self._deadline)

    @property
    def _is_sparing(self) -> bool:
        """Known bugs have had their share of the time."""
        return self.result.known_seconds >= self._allowance.known_seconds and not self._job.is_own

    def _dodged(self, trial: Trial) -> Trial | None:
        setup = self._bench.setup
        variants = Variants(trial, self._bench.truth, setup.judge.scope, setup.limits)
        other = dodged(trial, self._hazards, variants, self._sent % _MOST_CONDITIONS)
        if other is None or not setup.judge.scope.has_match(other.solution):
            return None
        other.family = trial.family
        return other

    def _entry(self, trial: Trial) -> Entry | None:
        """None for a repeat."""
        entry, sent = entry_to_try(trial, f"fuzz/{trial.family}/{self._sent}"), self._job.sent
        if sent is not None:
            if not sent.admits(mark := mark_of(entry)):
                return None
            self.result.marks.append(mark)
        self._sent += 1
        self._in_flight[entry.id] = trial
        return entry

    def _count(self, entry: Entry, verdict: Verdict) -> Trial:
        trial = self._in_flight.pop(entry.id)
        self._searcher.latest = entry.id, trial
        self._searcher.ear.hear(self._bench.target.reply, trial.case, entry.work, self.result.heard)
        self.result.tally.asked += 1
        self.result.tally.add(entry.family, entry.rules, verdict.outcome, gives_outputs=entry.gives_outputs)
        return trial

    def _safe_entries(self) -> Iterator[Entry]:
        while self._waiting and not self._is_spent():
            trial = self._waiting.popleft()
            if self._hazards and (hazard := Suspect(trial.solution).first_met(self._hazards)):
                self._risky.append((trial, hazard))
            elif entry := self._entry(trial):
                yield entry

    def _stream(self) -> None:
        target = self._bench.target
        target.spent, is_started = self.result.spent, bool(target.first_seconds)
        for entry, verdict in target.stream(self._safe_entries(), self._bench.setup.judge):
            if not is_started and target.first_seconds:
                is_started, self.result.start_seconds = True, target.first_seconds
                self._deadline += target.first_seconds
            trial = self._count(entry, verdict)
            if verdict.failed:
                self._failures.append(_Failure(entry.id, trial, verdict, tuple(target.history)))
            if verdict.outcome == HANG:
                # Those sent after it may each hang too, so they wait until this hang is known.
                self._waiting.extendleft(reversed(self._in_flight.values()))
                self._deadline = 0
                break

    def _try_risky(self, trial: Trial, hazard: Trigger) -> None:
        if self._is_sparing and (other := self._dodged(trial)):
            trial = other
        elif self._is_sparing:
            self.result.tally.asked += 1
            self.result.tally.leave_out("likely to meet a known crash or hang")
            return
        bench, began, starts = self._bench, time.monotonic(), self._bench.target.starts
        if (entry := self._entry(trial)) is None:
            return
        is_impatient = hazard.outcome == HANG and not self._is_sparing
        with bench.impatient(0 if is_impatient else bench.setup.launch.timeout):
            verdict = bench.target.ask(entry, bench.setup.judge)
        if verdict.outcome in NO_REPLY or (bench.target.starts > starts and not bench.setup.launch.one_shot):
            self.result.known_seconds += time.monotonic() - began
        self._count(entry, verdict)
        if verdict.failed:
            self._failures.append(_Failure(entry.id, trial, verdict, list(bench.target.history)[:-1]))

    def _ask(self, name: str, trial: Trial) -> Verdict:
        entry, target = entry_to_try(trial, name), self._bench.target
        verdict = target.ask(entry, self._bench.setup.judge)
        self._searcher.ear.hear(target.reply, trial.case, entry.work, self.result.heard)
        return verdict

    def _tested(self, failure: _Failure, number: int) -> Tested:
        name, trial, verdict, _ = failure
        triggers, may_presume = self._known.triggers, self._allowance.may_presume
        if not triggers:
            return Tested(trial, verdict)
        experiment = Experiment(self._bench, partial(self._ask, name), triggers)
        if may_presume and self._is_sparing and (trigger := trigger_met(trial, verdict, triggers)):
            return experiment.remainder(trial, verdict) or Tested(trial, verdict, trigger, is_proven=True)
        return experiment.run(trial, verdict, only=number if may_presume or self._is_sparing else None)

    def _test_the_failures(self) -> None:
        """Of those that are of a finding, only the smallest of each grade goes back, as a possible repro."""
        known, smallest = self._known, dict[tuple[str, str], _Failure]()
        for number, failure in enumerate(self._failures, self._sent):
            began, (name, trial, verdict, earlier) = time.monotonic(), failure
            tested = self._tested(failure, number)
            like = known.name_of(tested.trigger) if tested.trigger else known.erratic.get(stage_of(verdict.outcome))
            if like and tested.is_proven:
                self.result.known[like] += 1
                key = like, grade_of(trial.rules)
                smallest[key] = min(failure, smallest.get(key, failure), key=lambda one: size_of(one.trial.case))
            else:
                self.result.caught.append(replace(caught_from(name, trial, verdict, earlier), like=like))
            self.result.known_seconds += time.monotonic() - began if tested.trigger else 0
        for (like, _), (name, trial, verdict, _) in smallest.items():
            if size_of(trial.case) <= _SMALL:
                self.result.caught.append(replace(caught_from(name, trial, verdict), like=like, is_proven=True))

    def run(self) -> Searched:
        began, job = time.monotonic(), self._job
        self._waiting.extend(trials_of(job, self._bench, self.result.tally))
        self._deadline = time.monotonic() + self._allowance.seconds
        self._stream()
        for trial, hazard in self._risky:
            if self._is_spent():
                self._waiting.append(trial)
            else:
                self._try_risky(trial, hazard)
        self._test_the_failures()
        if self._waiting:
            ready = [(trial.family, trial.case) for trial in self._waiting]
            self.result.rest = Job(recipe=job.recipe, ready=ready, is_own=job.is_own, sent=job.sent)
        self.result.seconds = time.monotonic() - began - self.result.start_seconds
        return self.result


def search(setup: Setup, job: Job, known: KnownBugs, allowance: Allowance) -> Searched:
    if setup.lasting and time.monotonic() > allowance.expires:
        return Searched(Tally(), rest=job)
    if setup.lasting and not job.to_trim:
        if setup not in _lasting:
            _lasting[setup] = Searcher(setup)
        return _Search(_lasting[setup], job, known, allowance).run()
    searcher = Searcher(setup)
    with searcher.bench:
        searched = _Search(searcher, job, known, allowance).run()
        if death := searcher.finish():
            searched.caught.append(death)
    if job.to_trim:
        # Its start is a part of its price.
        searched.seconds, searched.start_seconds = searched.seconds + searched.start_seconds, 0
    return searched
