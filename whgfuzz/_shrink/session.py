"""`whgfuzz shrink`: one stored vector, made as small as it will go."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.solve import solve

from .._core.differences import against_stored, first_difference
from .._core.errors import InputError
from .._core.outcomes import Verdict
from .._core.text import printable
from .._core.vector import Vector, answer_in, case_in
from .._files.vectors import write_vectors
from .._targets.bench import Bench
from .._targets.trials import Trial
from .engine import Shrinker

# The checker confirms each case before it is saved, which takes seconds for a model-sized one.
_CHEAP_MULTIPLY_ADDS, _SECONDS_BETWEEN_COSTLY_SAVES = 2_000_000, 10


def trial_for(bench: Bench, path: Path, vector: Vector) -> Trial:
    """Raises InputError unless the vector's expectation can be had again, since each step needs a new one."""
    where = f"{path}: {printable(vector.id)}"
    try:
        solve(case_in(vector), bench.setup.limits)
    except LimitExceeded as error:
        raise InputError(f"{where}: {error}") from None
    trial = bench.expect(case_in(vector))
    if trial is None:
        raise InputError(f"{where}: the reference gives no valid answer for this vector")
    difference = first_difference(trial.expected, answer_in(vector))
    if difference and not bench.truth.is_reference:
        cause = trial.solution.load_refusal or against_stored(difference.detail)
        leaning = f" It leans on the open rules {', '.join(trial.rules)}." if trial.rules else ""
        raise InputError(
            f"{where}: cannot reproduce the stored expectation ({cause}), so none could be computed for a smaller "
            f"case.{leaning} Give --reference to take expectations from another implementation."
        )
    return trial


def first_failing(
    bench: Bench, path: Path, vectors: Iterable[Vector], test: Callable[[Trial, str], Verdict]
) -> tuple[Vector, Trial, Verdict]:
    scope, unusable, tried = bench.setup.judge.scope, None, 0
    for vector in vectors:
        try:
            trial = trial_for(bench, path, vector)
        except InputError as error:
            unusable = unusable or error
            continue
        if scope.has_rules(trial.rules) and scope.has_operators(operators_of(trial.solution)):
            tried += 1
            if (verdict := test(trial, vector.id)).failed:
                return vector, trial, verdict
    if unusable:
        raise unusable
    cause = "it does not fail" if tried == 1 else "no vector fails" if tried else "no vector passes these filters"
    cause += "; with --predicate, a failing vector is one on which the test exits 0" * (tried > bench.target.calls)
    raise InputError(f"{path}: nothing to shrink: {cause}")


class Saver:
    """Keeps the best case so far on disk."""

    def __init__(self, bench: Bench, shrinker: Shrinker, output: Path, name: str) -> None:
        self._bench, self._shrinker, self._output, self._name = bench, shrinker, output, name
        self._saved: Trial | None = None
        self._when = time.monotonic()

    def keep(self, vector: Vector) -> None:
        """The starting vector, whose expectation is the stored one."""
        write_vectors(self._output, [vector])

    def save(self) -> None:
        best = self._shrinker.best
        if best is not self._saved:
            self._bench.truth.confirm(best)
            write_vectors(self._output, [best.vector(self._name)])
            self._saved, self._when = best, time.monotonic()

    def save_if_cheap(self) -> None:
        is_cheap = self._shrinker.best.solution.multiply_adds < _CHEAP_MULTIPLY_ADDS
        if is_cheap or time.monotonic() - self._when > _SECONDS_BETWEEN_COSTLY_SAVES:
            self.save()
