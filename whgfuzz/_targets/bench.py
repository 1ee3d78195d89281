"""A target and its source of expectations, as the tasks of a campaign use them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from multiprocessing.util import Finalize

from msgspec import Struct

from whgfuzz_oracle.values import Case, Limits

from .._core.outcomes import PASSED, Verdict
from .._core.scope import EVERYTHING
from .._files.entries import Entry
from .._targets.target import Launch, Target
from .trials import Trial, open_truth
from .verdicts import Judge

DEFAULT_SHRINK_SECONDS = 30.0


class Setup(Struct, frozen=True, kw_only=True):
    """All that a task needs to know, wherever it runs. Without `lasting`, each task starts its own processes."""

    launch: Launch
    judge: Judge
    limits: Limits
    reference: Launch | None = None
    shrink_seconds: float = DEFAULT_SHRINK_SECONDS
    lasting: bool = True


class Bench(AbstractContextManager["Bench"]):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._stack = ExitStack()
        self.target = self._stack.enter_context(Target(setup.launch))
        self.truth = self._stack.enter_context(open_truth(setup.reference))

    def __exit__(self, *details: object) -> None:
        self._stack.__exit__(*details)  # type: ignore[arg-type]

    def expect(self, case: Case) -> Trial | None:
        return self.truth.expect(case, EVERYTHING, self.setup.limits)

    def ask(self, trial: Trial, name: str = "fuzz/shrink/0") -> Verdict:
        return self.target.ask(trial.entry(name), self.setup.judge)

    def ask_fresh(self, trial: Trial, earlier: Sequence[bytes] = (), name: str = "fuzz/shrink/0") -> Verdict:
        """In a new process that has seen only the `earlier` request lines."""
        self.target.stop()
        prelude = (Entry("", "", (), "", "", None, request, b"", b"") for request in earlier)
        for _, verdict in self.target.stream(prelude, lambda entry, line: PASSED):
            if verdict.failed:
                return PASSED
        return self.ask(trial, name)

    @contextmanager
    def impatient(self, seconds: float = 0) -> Iterator[None]:
        """Waits only a few times as long as a reply takes, for calls of which many may hang."""
        target = self.target
        target.timeout = min(self.setup.launch.timeout, max(0.2, 10 * seconds, 20 * target.seconds_per_reply))
        try:
            yield
        finally:
            target.timeout = self.setup.launch.timeout


_lasting: dict[Setup, Bench] = {}


def close_lasting_bench(*details: object) -> None:
    while _lasting:
        _lasting.popitem()[1].__exit__(*details or (None, None, None))


@contextmanager
def search_bench(setup: Setup) -> Iterator[Bench]:
    """A worker keeps its target between tasks, since some bugs show only in a process that has run for long."""
    if not setup.lasting:
        with Bench(setup) as bench:
            yield bench
        return
    if setup not in _lasting:
        _lasting[setup] = Bench(setup)
        Finalize(None, close_lasting_bench, exitpriority=0)
    yield _lasting[setup]
