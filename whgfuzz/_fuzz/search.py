"""The task that sends one job's vectors to a target."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from whgfuzz_oracle.rules import grade_of
from whgfuzz_oracle.values import Case

from .._core.outcomes import HANG, NO_REPLY, Verdict
from .._core.tally import Tally
from .._core.vector import Vector, case_in
from .._files.entries import Entry
from .._targets.bench import Bench, Setup, search_bench
from .._targets.trials import Trial
from .features import features_of
from .jobs import Job, trials_of


class Caught(Struct):
    """A failure as it was met. `earlier` holds the request lines that the same process had seen."""

    vector: Vector
    grade: str
    verdict: Verdict
    features: frozenset[str]
    earlier: Sequence[bytes] = ()
    # Met while shrinking another failure, so there is no record of what came before it.
    aside: bool = False

    @property
    def id(self) -> str:
        return self.vector.id

    @property
    def case(self) -> Case:
        return case_in(self.vector)


def caught_from(
    name: str, trial: Trial, verdict: Verdict, earlier: Iterable[bytes] = (), *, aside: bool = False
) -> Caught:
    return Caught(
        trial.vector(name), grade_of(trial.rules), verdict, features_of(trial.solution), tuple(earlier), aside
    )


class Hazard(Struct, frozen=True):
    """What a known crash or hang needs."""

    name: str
    outcome: str
    needs: frozenset[str]


class Allowance(Struct, frozen=True):
    """How many vectors a task may send, for how long, and how long it may lose to known crashes and hangs."""

    vectors: int
    seconds: float
    hazard_seconds: float


class Searched(Struct):
    tally: Tally
    caught: list[Caught] = []
    left: list[tuple[str, Case]] = []
    known_hangs: list[str] = []
    set_aside: int = 0
    hazard_seconds: float = 0


class _Search:
    def __init__(self, bench: Bench, hazards: Sequence[Hazard], allowance: Allowance) -> None:
        self._bench, self._hazards, self._allowance = bench, hazards, allowance
        self._deadline = 0.0
        self._sent = 0
        self._trials: dict[str, Trial] = {}
        self.result = Searched(Tally())

    def _is_spent(self) -> bool:
        return self._sent >= self._allowance.vectors or (self._sent > 0 and time.monotonic() > self._deadline)

    def _entry(self, family: str, trial: Trial) -> Entry:
        name = f"fuzz/{family}/{self._sent}"
        self._sent += 1
        self._trials[name] = trial
        return trial.entry(name)

    def _record(self, entry: Entry, verdict: Verdict, earlier: Sequence[bytes]) -> None:
        self.result.tally.add(entry.family, entry.rules, verdict.outcome)
        if verdict.failed:
            self.result.caught.append(caught_from(entry.id, self._trials[entry.id], verdict, earlier))

    def run(self, trials: Sequence[tuple[str, Trial]]) -> Searched:
        target, risky = self._bench.target, list[tuple[str, Trial, Hazard]]()
        self._deadline = time.monotonic() + self._allowance.seconds
        waiting = list(reversed(trials))

        def safe_entries() -> Iterator[Entry]:
            while waiting and not self._is_spent():
                family, trial = waiting.pop()
                features = features_of(trial.solution) if self._hazards else frozenset()
                if hazard := next((hazard for hazard in self._hazards if hazard.needs <= features), None):
                    risky.append((family, trial, hazard))
                else:
                    yield self._entry(family, trial)

        for entry, verdict in target.stream(safe_entries(), self._bench.setup.judge):
            self._record(entry, verdict, target.history)
            del self._trials[entry.id]
            if verdict.outcome == HANG:
                # Those sent after it may each hang too, so they wait until this hang is known.
                waiting += [(name.split("/")[1], trial) for name, trial in self._trials.items()]
                self._deadline = 0
                break
        for family, trial, hazard in risky:
            if self._is_spent():
                waiting.append((family, trial))
            else:
                self._try_risky(family, trial, hazard)
        self.result.left = [(family, trial.case) for family, trial in reversed(waiting)]
        return self.result

    def _try_risky(self, family: str, trial: Trial, hazard: Hazard) -> None:
        if self.result.hazard_seconds >= self._allowance.hazard_seconds:
            self.result.set_aside += 1
            return
        bench, entry = self._bench, self._entry(family, trial)
        began, starts = time.monotonic(), bench.target.starts
        with bench.impatient(0 if hazard.outcome == HANG else bench.setup.launch.timeout):
            verdict = bench.target.ask(entry, bench.setup.judge)
        if verdict.outcome in NO_REPLY or (bench.target.starts > starts and not bench.setup.launch.one_shot):
            self.result.hazard_seconds += time.monotonic() - began
        if verdict.outcome == hazard.outcome == HANG:
            self.result.tally.add(entry.family, entry.rules, HANG)
            self.result.known_hangs.append(hazard.name)
        else:
            self._record(entry, verdict, list(bench.target.history)[:-1] if verdict.failed else ())


def search(setup: Setup, job: Job, hazards: Sequence[Hazard], allowance: Allowance) -> Searched:
    with search_bench(setup) as bench:
        return _Search(bench, hazards, allowance).run(list(trials_of(job, bench)))
