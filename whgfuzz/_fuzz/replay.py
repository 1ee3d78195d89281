"""The task that finds out whether a stored failure is still there."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.solve import solve

from .._core.differences import first_difference
from .._core.errors import InputError
from .._core.outcomes import NO_REPLY, SKIP, UNSUPPORTED, Verdict
from .._core.text import printable
from .._core.trial import Trial
from .._core.vector import Vector, answer_in, case_in
from .._files.entries import entry_to_try
from .._shrink.history import requests_of
from .._targets.bench import Bench, Setup
from .caught import Caught, case_in_words, caught_from
from .features import features_of

# Passes that are still lacking after this long are left for the next run.
_MOST_SECONDS = 20.0


class Replayed(Struct, kw_only=True):
    """At most one of `caught`, `left_out` and `not_judged` is set. `passes` counts the tries before any failure."""

    passes: int = 0
    caught: Caught | None = None
    rules: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    description: str = ""
    left_out: bool = False
    not_judged: str = ""


def trial_of(bench: Bench, vector: Vector) -> Trial:
    """A stored expectation stands if it came from a reference that this run lacks."""
    case, stored, limits = case_in(vector), answer_in(vector), bench.setup.limits
    trial = bench.expect(case)
    if trial and (bench.truth.is_reference or first_difference(trial.expected, stored) is None):
        return trial
    try:
        solution = solve(case, limits, bench.setup.spec)
    except LimitExceeded as error:
        raise InputError(f"{printable(vector.id)}: {error}") from None
    return Trial(solution, stored, open_rules(solution), borrowed=True)


def _try_in_order(bench: Bench, trials: Sequence[Trial], names: Sequence[str]) -> Verdict:
    """The last one's verdict, or else any other failure of the process."""
    bench.target.stop()
    entries = [entry_to_try(trial, name) for trial, name in zip(trials, names)]
    verdicts = []
    for _, verdict in bench.target.stream(entries, bench.setup.judge):
        verdicts.append(verdict)
        if verdict.outcome in NO_REPLY:
            break
    if len(verdicts) == len(entries) and verdicts[-1].failed:
        return verdicts[-1]
    for name, verdict in zip(names, verdicts):
        if verdict.failed:
            return Verdict(verdict.outcome, f"{printable(name)}: {verdict.detail}", log=verdict.log)
    return bench.target.finish() or verdicts[-1]


def replay(setup: Setup, vectors: Sequence[Vector], passes_needed: int, history: Sequence[bytes] = ()) -> Replayed:
    """Tries the vectors, after the request lines in `history`, until they fail or have passed often enough."""
    with Bench(setup) as bench:
        trials, names = [trial_of(bench, vector) for vector in vectors], [vector.id for vector in vectors]
        *earlier, last = trials
        if not (last.is_foreign or setup.judge.scope.admits(last.solution, last.rules)):
            return Replayed(left_out=True)
        verdicts: Iterator[Verdict] = bench.ask_repeatedly(last, history, names[-1])
        if earlier:
            verdicts = (_try_in_order(bench, trials, names) for _ in range(passes_needed))
        deadline, passes = time.monotonic() + _MOST_SECONDS, 0
        for verdict in islice(verdicts, passes_needed):
            if verdict.failed:
                caught = caught_from(names[-1], last, verdict, history or requests_of(earlier))
                words = case_in_words(earlier, last)
                needs = tuple(sorted(features_of(last.solution)))
                return Replayed(passes=passes, caught=caught, rules=last.rules, needs=needs, description=words)
            if verdict.outcome == SKIP and setup.judge.scope.has_profile(last.expected.profiles):
                is_unsupported = verdict.detail == UNSUPPORTED
                return Replayed(not_judged="skipped by the target" if is_unsupported else "behind another failure")
            passes += 1
            if time.monotonic() > deadline:
                break
        return Replayed(passes=passes)
