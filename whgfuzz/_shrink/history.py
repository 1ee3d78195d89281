"""Failures that need earlier requests to the same process."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from .._core.outcomes import PASSED, Verdict
from .._core.trial import Trial
from .._core.vector import request_line
from .._files import fields
from .._shrink.engine import STRUCTURE, OutOfTime, Shrinker
from .._targets.bench import Bench

# Each call starts a process, so a sequence gets less time than a single vector.
SEQUENCE_SECONDS = 10.0
_MOST_SHRUNK = 3
_SETS_IT_UP = Verdict("sets the failure up")


def fewest_earlier(
    bench: Bench, trial: Trial, outcome: str, earlier: Sequence[bytes], deadline: float
) -> list[bytes] | None:
    """A short run of the earlier requests after which the trial fails, or None if even all of them do not do it."""

    def reproduces(requests: Sequence[bytes]) -> bool:
        return bench.ask_fresh(trial, requests).outcome == outcome

    length = 1
    while length < len(earlier) and time.monotonic() < deadline:
        if reproduces(earlier[-length:]):
            kept = list(earlier[-length:])
            break
        length *= 4
    else:
        if not (earlier and reproduces(earlier)):
            return None
        kept = list(earlier)
    size = len(kept) // 2
    while size and time.monotonic() < deadline:
        start = 0
        while start < len(kept) and len(kept) > size and time.monotonic() < deadline:
            if reproduces(shorter := kept[:start] + kept[start + size :]):
                kept = shorter
            else:
                start += size
        size = min(size, len(kept)) // 2
    return kept


def trials_from(bench: Bench, requests: Sequence[bytes]) -> list[Trial]:
    trials = [bench.expect(fields.case(fields.parse_object(request))) for request in requests]
    return [trial for trial in trials if trial]


def requests_of(trials: Sequence[Trial]) -> list[bytes]:
    return [request_line(f"fuzz/earlier/{index}", trial.case) for index, trial in enumerate(trials)]


def shrink_sequence(bench: Bench, earlier: list[Trial], last: Shrinker) -> None:
    """Shrinks `last`, and a few earlier requests in place."""

    def test_after(trials: Sequence[Trial]) -> Callable[[Trial], Verdict]:
        return lambda trial: bench.ask_fresh(trial, requests_of(trials))

    def test_in_place_of(index: int, trial: Trial) -> Verdict:
        verdict = test_after([*earlier[:index], trial, *earlier[index + 1 :]])(last.best)
        return _SETS_IT_UP if verdict.outcome == last.verdict.outcome else PASSED

    # A cache keyed by too little needs two graphs to stay alike, so they first take the same steps.
    with suppress(OutOfTime):
        for one in STRUCTURE * 2 if len(earlier) == 1 else ():
            first = last.starting_from(earlier[0], _SETS_IT_UP)
            for mine, its in zip(last.candidates(one), first.candidates(one)):
                if partner := first.expect(its):
                    last.test = test_after([partner])
                    if last.attempt(mine, "in step with the earlier request"):
                        earlier[0] = partner
                        break
    last.test = test_after(earlier)
    for values in False, True:
        last.run(values=values)
        for index in range(len(earlier)) if len(earlier) <= _MOST_SHRUNK else ():
            shrinker = last.starting_from(earlier[index], _SETS_IT_UP)
            shrinker.test = partial(test_in_place_of, index)
            shrinker.run(values=values)
            earlier[index] = shrinker.best
