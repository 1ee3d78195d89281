"""`whgfuzz shrink`: one stored vector, made as small as it will go."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain, count
from pathlib import Path

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.rules import excusing
from whgfuzz_oracle.solve import solve

from .._core.differences import against_stored, first_difference
from .._core.errors import InputError
from .._core.outcomes import Verdict
from .._core.text import plural, printable
from .._core.trial import Trial
from .._core.vector import Vector, answer_in, case_in, family_in, size_of
from .._files.atomic import is_stream
from .._files.vectors import read_vectors, write_vectors
from .._targets.bench import Bench
from .driver import Reduction
from .predicate import PredicateBench
from .retrying import MOST_RETRIED, retry_until_one_fails

# The checker confirms each case before it is saved, which takes seconds for a model-sized one.
_CHEAP_MULTIPLY_ADDS, _SECONDS_BETWEEN_COSTLY_SAVES = 2_000_000, 10
_TWIN = "shrunk/twin/0"


def trial_for(bench: Bench, path: Path, vector: Vector) -> Trial:
    """Raises InputError unless the vector's expectation can be had again, since each step needs a new one."""
    where = f"{path}: {printable(vector.id)}"
    try:
        solve(case_in(vector), bench.setup.limits, bench.setup.spec)
    except LimitExceeded as error:
        raise InputError(f"{where}: {error}") from None
    trial = bench.expect(case_in(vector))
    if trial is None:
        raise InputError(f"{where}: the reference gives no valid answer for this vector")
    difference = first_difference(trial.expected, answer_in(vector))
    if difference and not bench.truth.is_reference:
        cause = trial.solution.load_refusal or against_stored(difference.detail)
        leaning = f" It leans on the open rules {', '.join(trial.rules)}." if excusing(trial.rules) else ""
        raise InputError(
            f"{where}: cannot reproduce the stored expectation ({cause}), so none could be computed for a smaller "
            f"case.{leaning} Give --reference to take expectations from another implementation."
        )
    return trial


def first_failing(bench: Bench, path: Path, vectors: Iterable[Vector]) -> tuple[Vector, Trial, Verdict, list[bytes]]:
    """With the requests that the target had seen before it."""
    scope, unusable, tried = bench.setup.judge.scope, None, 0
    passed: deque[tuple[Vector, Trial]] = deque(maxlen=MOST_RETRIED)
    for vector in vectors:
        try:
            trial = trial_for(bench, path, vector) if scope.has_family(family_in(vector.id)) else None
        except InputError as error:
            unusable = unusable or error
            continue
        if trial and (
            trial.is_foreign or (scope.admits(trial.solution, trial.rules) and scope.has_match(trial.solution))
        ):
            tried += 1
            if (verdict := bench.ask(trial, vector.id)).failed:
                return vector, trial, verdict, list(bench.target.history)[:-1]
            passed.append((vector, trial))
    if unusable:
        raise unusable
    cause = _why_none_fails(bench, tried)
    if 0 < tried <= MOST_RETRIED and not isinstance(bench, PredicateBench):
        found = retry_until_one_fails(bench, [(vector.id, trial) for vector, trial in passed])
        if not isinstance(found, int):
            index, verdict = found
            return *passed[index], verdict, list(bench.target.history)[:-1]
        cause += f"; {found} more tries, some after other inputs, passed too"
    raise InputError(f"{path}: nothing to shrink: {cause}")


def _why_none_fails(bench: Bench, tried: int) -> str:
    if not tried:
        return "no vector passes these filters"
    cause = "it does not fail" if tried == 1 else "no vector fails"
    if isinstance(bench, PredicateBench):
        if bench.timeouts:
            limit = bench.setup.launch.timeout
            return (
                f"the test ran past the timeout of {limit:g} s on {plural(bench.timeouts, 'vector')}; raise --timeout"
            )
        return f"{cause}; with --predicate, a failing vector is one on which the test exits 0"
    if death := bench.target.finish():
        return f"{cause}, but {death.detail}; --one-shot shows on which vector"
    return cause


def _is_a_twin(path: Path) -> bool:
    try:
        return [vector.id for vector in read_vectors(path)] == [_TWIN]
    except InputError:
        return False


class SavedReduction(Reduction):
    """Keeps the best case so far in a file, under the vector's id."""

    def __init__(self, bench: Bench, path: Path, vectors: Iterable[Vector], seconds: float, output: Path) -> None:
        vector, start, verdict, history = first_failing(bench, path, vectors)
        super().__init__(bench, start, verdict, vector.id, history, seconds)
        self._output = output
        self._saved_at = time.monotonic()
        self.status: Callable[[str], None] = lambda text: None

    def save(self) -> None:
        names = [
            f"{self.name.partition('/')[0]}/{family_in(self.name)}/earlier-{at}" for at in range(len(self.earlier))
        ]
        vectors = [trial.vector(name) for trial, name in zip(self.earlier, names)]
        write_vectors(self._output, [*vectors, self.best.vector(self.name)])
        self._saved_at = time.monotonic()

    def save_twin(self) -> Path | None:
        """Beside the output. It replaces an earlier twin, and no other file."""
        if not (self.measured and self.measured.twin) or is_stream(self._output):
            return None
        names = (f"{self._output.name.partition('.')[0]}.twin{at}.ndjson" for at in chain([""], count(2)))
        paths = map(self._output.with_name, names)
        path = next(one for one in paths if not one.exists() or (one.is_file() and _is_a_twin(one)))
        write_vectors(path, [self.measured.twin.vector(_TWIN)])
        return path

    def on_progress(self) -> None:
        is_cheap = self.best.solution.multiply_adds < _CHEAP_MULTIPLY_ADDS
        if is_cheap or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_COSTLY_SAVES:
            self.save()
        self.status(f"size {size_of(self.best.case):,} after {plural(self.calls, 'call')}")
