"""A target and its source of expectations, as `fuzz` and `shrink` use them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count

from msgspec import Struct

from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Limits

from .._core.outcomes import PASSED, SKIP, Verdict
from .._core.trial import Trial
from .._files.entries import entry_to_try
from .._targets.target import Launch, Target
from .truth import open_truth, unjudged_entry
from .verdicts import Judge

DEFAULT_SHRINK_SECONDS = 30.0
SHRINKING = "fuzz/shrink/0"
# A failure is steady if it shows in this many fresh processes in a row.
STEADY_TRIES = 3
_FRESH_TRIES, _FRESH_SECONDS = 20, 4.0


class Setup(Struct, frozen=True, kw_only=True):
    """All that a task needs to know, wherever it runs. Without `lasting`, each task starts its own processes."""

    launch: Launch
    judge: Judge
    limits: Limits
    reference: Launch | None = None
    shrink_seconds: float = DEFAULT_SHRINK_SECONDS
    lasting: bool = True

    @property
    def spec(self) -> Spec:
        return self.judge.scope.spec


class Bench(AbstractContextManager["Bench"]):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._stack = ExitStack()
        self.target = self._stack.enter_context(Target(setup.launch))
        self.truth = self._stack.enter_context(open_truth(setup.reference))

    def __exit__(self, *details: object) -> None:
        self.target.stop()
        self._stack.__exit__(*details)  # type: ignore[arg-type]

    def expect(self, case: Case) -> Trial | None:
        return self.truth.expect(case, self.setup.judge.scope.unfiltered, self.setup.limits)

    def ask(self, trial: Trial, name: str = SHRINKING) -> Verdict:
        return self.target.ask(entry_to_try(trial, name), self.setup.judge)

    def ask_fresh(self, trial: Trial, earlier: Sequence[bytes] = (), name: str = SHRINKING) -> Verdict:
        """In a new process that sees only the `earlier` request lines and this one, and is then left to exit."""
        self.target.stop()
        prelude = (unjudged_entry("", request) for request in earlier)
        with self._waiting(self.setup.launch.timeout):
            for _, verdict in self.target.stream(prelude, lambda entry, line: PASSED):
                if verdict.failed:
                    return Verdict(SKIP, f"an earlier request fails first: {verdict.detail}")
        verdict = self.ask(trial, name)
        return verdict if verdict.failed else self.target.finish() or verdict

    def ask_repeatedly(self, trial: Trial, earlier: Sequence[bytes] = (), name: str = SHRINKING) -> Iterator[Verdict]:
        """Endless. Chance may lie in the process or in the request, and new processes are slow, so both are tried."""
        deadline = time.monotonic() + _FRESH_SECONDS
        for tries in count():
            if earlier or tries < STEADY_TRIES or (tries < _FRESH_TRIES and time.monotonic() < deadline):
                yield self.ask_fresh(trial, earlier, name)
            else:
                yield self.ask(trial, name)

    def impatient(self, seconds: float = 0) -> AbstractContextManager[None]:
        """Waits only a few times as long as a reply takes, for calls of which many may hang."""
        enough = max(0.2, 10 * seconds, 20 * self.target.seconds_per_reply)
        return self._waiting(min(self.setup.launch.timeout, enough))

    @contextmanager
    def _waiting(self, seconds: float) -> Iterator[None]:
        before, self.target.timeout = self.target.timeout, seconds
        try:
            yield
        finally:
            self.target.timeout = before
