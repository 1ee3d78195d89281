"""Failures that do not show every time, as those that depend on what the heap holds."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import ceil, log

from whgfuzz_oracle.values import Case, Decode, Tensor

from .._core.outcomes import CRASH, Verdict
from .._core.recurrence import Recurrence
from .._core.trial import Trial
from .._targets.bench import Bench

MOST_RETRIED = 8
_TRIES_ON_ONE_HEAP = 3
_ROUNDS, _ROUNDS_A_PROCESS, _SECONDS = 200, 10, 3.0
# A candidate that fails as often as its parent is wrongly given up this often.
_RISK, _MOST_TRIES = 0.05, 100


def _decoys(bench: Bench, trial: Trial) -> Iterator[Trial]:
    """The same graph on the ends of its inputs' ranges. It leaves other values in buffers of the very same sizes."""
    graph = trial.solution.graph
    if graph is None or trial.solution.model is None:
        return
    spans = [trial.solution.model.bounds.intervals[entry.tensor] for entry in graph.inputs]
    for ends in zip(*spans):
        decodes = [
            Decode(tuple(Tensor(one.shape, (end,) * len(one.data)) for one, end in zip(old.inputs, ends)), old.scalars)
            for old in trial.case.decodes
        ]
        if decoy := bench.expect(Case(trial.case.graph, tuple(decodes))):
            yield decoy


def retry_until_one_fails(bench: Bench, named: Sequence[tuple[str, Trial]]) -> tuple[int, Verdict] | int:
    """The index of the trial and its verdict, or else how many rounds passed.

    Chance may lie in the process, in the request or in what came before it, so all three vary.
    """
    deadline = time.monotonic() + _SECONDS
    decoys = [list(_decoys(bench, trial)) for _, trial in named]
    for done in range(_ROUNDS):
        if done >= _ROUNDS_A_PROCESS and time.monotonic() > deadline:
            return done
        if done and done % _ROUNDS_A_PROCESS == 0:
            bench.target.stop()
        for index, (name, trial) in enumerate(named):
            for decoy in decoys[index][done % 3 : done % 3 + 1]:
                bench.ask(decoy)
            if (verdict := bench.ask(trial, name)).failed:
                return index, verdict
    return _ROUNDS


def persistent_test(
    bench: Bench, trial: Trial, outcome: str, rate: Recurrence, name: str, deadline: float
) -> Callable[[Trial], Verdict] | None:
    """A test that calls a candidate passed only after enough tries. None if the failure is too rare for that."""
    tries = ceil(log(_RISK) / log(1 - rate.failed / rate.tries))
    if tries > _MOST_TRIES:
        return None
    # If chance lies in the process, one that has failed will go on failing. A crash leaves no such process.
    for verdict in islice(bench.ask_repeatedly(trial, (), name), 2 * tries):
        if verdict.outcome == outcome or time.monotonic() > deadline:
            break

    def test(candidate: Trial) -> Verdict:
        for attempt in range(tries):
            if outcome == CRASH and attempt % 4 == 3:
                bench.target.stop()
            if (verdict := bench.ask(candidate, name)).failed or time.monotonic() > deadline:
                break
        return verdict

    return test


def first_failure(test: Callable[[Trial], Verdict], trial: Trial) -> Verdict:
    """Or the last pass. Each try leaves used blocks of the very sizes that the next one allocates."""
    for _ in range(_TRIES_ON_ONE_HEAP):
        if (verdict := test(trial)).failed:
            break
    return verdict
