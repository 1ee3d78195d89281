"""Taking one failure to a repro that holds in a fresh process, for `shrink` and `fuzz` alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from math import inf

from whgfuzz_oracle.values import Case

from .._core.differences import WRONG_VALUE
from .._core.inner import WrongNode
from .._core.outcomes import HANG, Verdict
from .._core.recurrence import Recurrence
from .._core.regions import wrong_elements
from .._core.trial import Trial
from .._files.triggers import Trigger
from .._targets.bench import STEADY_TRIES, Bench
from .diagnosis import Witnesses
from .engine import Shrinker
from .history import SEQUENCE_SECONDS, fewest_earlier, requests_of, shrink_sequence, trials_from
from .intervals import AT_LOAD, IntervalReader
from .pointing import point_at_the_node
from .retrying import first_failure, persistent_test
from .triggers.measuring import Measured, find_trigger
from .triggers.meeting import shielded

# Tries that measure the rate of a failure that is not steady, and that look for one which has not recurred at all.
_RATE_TRIES, _CHANCE_TRIES = 20, 200
# Finding the trigger may take this part of the time, and this much is kept back for it.
_PART_FOR_THE_TRIGGER, _SECONDS_KEPT_BACK = 1 / 3, 5.0


class Reduction:
    """`best`, after the requests in `earlier`, is always the simplest form of the failure so far.

    Shrinking stops at the deadline. Confirming does not, and waits out the time limit at most twice.
    """

    def __init__(
        self, bench: Bench, start: Trial, verdict: Verdict, name: str, history: Sequence[bytes], seconds: float
    ) -> None:
        """`history` holds the requests that the failing process had seen before."""
        self.bench, self.start, self.name = bench, start, name
        self._first_verdict, self._history = verdict, history
        self._end, self._trigger_seconds = time.monotonic() + seconds, _PART_FOR_THE_TRIGGER * seconds
        self._deadline = self._end - min(self._trigger_seconds, _SECONDS_KEPT_BACK)
        self.best, self.verdict = start, verdict
        self.earlier: list[Trial] = []
        self.shrinker: Shrinker | None = None
        self.faults: dict[str, str] = {}
        # None until the repro has been tried in fresh processes.
        self.recurrence: Recurrence | None = None
        self.reply_varies = False
        self.wrong_node: WrongNode | None = None
        self.unshrunk_wrong_elements = wrong_elements(start.expected.results, verdict)
        self.measured: Measured | None = None
        # Failures that meet one of these are another bug's, and count as passes.
        self.avoided: Sequence[Trigger] = ()
        self._test: Callable[[Trial], Verdict] = partial(bench.ask, name=name)
        self._reply_seconds = 0.0

    def on_progress(self) -> None:
        """Called when `best` has changed."""

    def on_other_failure(self, trial: Trial, verdict: Verdict) -> None:
        """Another bug met on the way is kept, not followed."""

    def on_shrunk(self, shrinker: Shrinker) -> None:
        """Called while the shrinker's test can still be used."""

    def starting_point(self, verdict: Verdict) -> tuple[Trial, Verdict]:
        return self.start, verdict

    def is_wanted(self) -> bool:
        """Fresh processes are slow, and a repro that will not be kept needs none."""
        return True

    @property
    def calls(self) -> int:
        return self.shrinker.calls if self.shrinker else 0

    @property
    def is_finished(self) -> bool:
        return self.shrinker is not None and self.shrinker.finished

    def run(self) -> bool:
        """False if the failure never showed again."""
        recurred = self._reduce()
        if recurred and self.recurrence and not self.recurrence.is_steady and not (self.earlier or self._is_hang):
            self._shrink_with_retries(self.recurrence)
        if self.recurrence and self.is_finished and self._can_be_measured(self.recurrence):
            self.measure()
        return recurred

    def _can_be_measured(self, rate: Recurrence) -> bool:
        """Garbage may need earlier requests only to leave something on the heap, and the repro itself does that."""
        if rate.is_steady and not self.earlier:
            return True
        return self._gives_garbage and self._on_a_used_heap(self.best).outcome == WRONG_VALUE

    @property
    def _gives_garbage(self) -> bool:
        return self.reply_varies and self.verdict.outcome == WRONG_VALUE

    def _on_a_used_heap(self, trial: Trial) -> Verdict:
        return first_failure(partial(self.bench.ask, name=self.name), trial)

    def measure(self) -> None:
        """Finds the trigger of `best`."""
        setup, seconds = self.bench.setup, min(self._end - time.monotonic(), self._trigger_seconds)
        test = shielded(self._on_a_used_heap if self._gives_garbage else self._test, self.avoided)
        where = self.bench.truth, setup.judge.scope, setup.limits
        with self._impatient():
            self.measured = find_trigger(
                self.best, self.verdict, test, *where, seconds, gives_garbage=self._gives_garbage
            )
            reader, trigger = IntervalReader(setup.spec, self.bench.expect, self._test), self.measured.trigger
            if self.verdict.outcome in AT_LOAD:
                trigger.wrong_interval = reader.step_at_fault(self.best, self.measured.twin)
            elif self.verdict.outcome == WRONG_VALUE:
                trigger.wrong_interval = reader.step_at_fault(self.best, None) or None

    def _shrink_with_retries(self, rate: Recurrence) -> None:
        """One try of each candidate misses most steps of a failure that comes and goes."""
        before = self.best, self.verdict, self.shrinker, self.faults, rate, self.reply_varies
        test = persistent_test(self.bench, self.best, self.verdict.outcome, rate, self.name, self._deadline)
        if test is None or time.monotonic() > self._deadline:
            return
        self._shrink(self.best, self.verdict, test)
        if self.best is not before[0] and not self._confirm(_CHANCE_TRIES):
            self.best, self.verdict, self.shrinker, self.faults, self.recurrence, self.reply_varies = before
            self.on_progress()

    def _reduce(self) -> bool:
        if verdict := self._recurs_at_once():
            # One process for all the calls is fast, and suits every bug that does not depend on state.
            self._shrink(*self.starting_point(verdict), partial(self.bench.ask, name=self.name))
            if not self.is_wanted() or self._confirm():
                return True
            self._go_back()
        if self._confirm():
            self._shrink(self.start, self.verdict, partial(self.bench.ask_fresh, name=self.name))
            self._confirm_or_go_back()
            return True
        return self._reduce_with_history() or self._reduce_by_chance()

    @property
    def _is_hang(self) -> bool:
        return self._first_verdict.outcome == HANG

    def _impatient(self) -> AbstractContextManager[None]:
        return self.bench.impatient(self._reply_seconds)

    def _recurs_at_once(self) -> Verdict | None:
        self.bench.target.stop()
        if self._is_hang:
            # This times a start and a reply, so that each hang below is waited for only briefly.
            with self._impatient():
                if load_alone := self.bench.expect(Case(self.start.case.graph)):
                    self.bench.ask(load_alone)
                verdict = self.bench.ask(self.start, self.name)
        else:
            began = time.monotonic()
            verdict = self.bench.ask(self.start, self.name)
            self._reply_seconds = time.monotonic() - began
        return verdict if verdict.outcome == self._first_verdict.outcome else None

    def _new_shrinker(self, trial: Trial, verdict: Verdict, test: Callable[[Trial], Verdict], most: float) -> Shrinker:
        setup, seconds = self.bench.setup, min(self._deadline - time.monotonic(), most)
        shrinker = Shrinker(trial, verdict, test, self.bench.truth, setup.judge.scope, setup.limits, seconds)

        def keep() -> None:
            self.best, self.verdict = shrinker.best, shrinker.verdict
            self.on_progress()

        self.shrinker, shrinker.on_progress = shrinker, keep
        self.best, self.verdict = trial, verdict
        return shrinker

    def _shrink(self, start: Trial, verdict: Verdict, test: Callable[[Trial], Verdict]) -> None:
        shrinker, self._test = self._new_shrinker(start, verdict, shielded(test, self.avoided), inf), test
        witnesses = Witnesses(start, verdict)

        def note(trial: Trial, found: Verdict) -> None:
            witnesses.add(trial, found)
            if found.failed and found.outcome not in (verdict.outcome, HANG):
                self.on_other_failure(trial, found)

        shrinker.on_verdict = note
        with self._impatient():
            shrinker.run()
            self.on_shrunk(shrinker)
            if self.is_wanted():
                self.faults = witnesses.diagnose(self.best, self.verdict)
                self.wrong_node = point_at_the_node(self.best, self.verdict, self.bench.expect, test)

    def _confirm(self, most_tries: int = STEADY_TRIES) -> bool:
        """Measures how often `best` fails. False if it does not within `most_tries`."""
        details, tries = list[str](), 0
        deadline = max(self._deadline, time.monotonic() + self.bench.setup.launch.timeout)
        for verdict in self.bench.ask_repeatedly(self.best, requests_of(self.earlier), self.name):
            tries += 1
            if verdict.outcome == self.verdict.outcome:
                details.append(verdict.detail)
                self.verdict = verdict
            if verdict.outcome == HANG:
                break
            is_mixed = 0 < len(details) < tries
            wanted = _RATE_TRIES if is_mixed else STEADY_TRIES if details else most_tries
            if tries >= wanted or (tries >= STEADY_TRIES and time.monotonic() > deadline):
                break
        self.recurrence, self.reply_varies = Recurrence(len(details), tries), len(set(details)) > 1
        return bool(details)

    def _go_back(self, earlier: Sequence[Trial] = ()) -> None:
        self.best, self.verdict, self.earlier = self.start, self._first_verdict, list(earlier)
        self.shrinker, self.faults, self.wrong_node = None, {}, None
        self.on_progress()

    def _confirm_or_go_back(self) -> None:
        before = self.recurrence
        if not self._confirm(_RATE_TRIES if before and not before.is_steady else STEADY_TRIES):
            self._go_back()
            self.recurrence = before

    def _reduce_with_history(self) -> bool:
        with self._impatient():
            requests = fewest_earlier(self.bench, self.start, self.verdict.outcome, self._history, self._deadline)
        earlier = trials_from(self.bench, requests or ())
        self.earlier = list(earlier)
        if not earlier or not self._needs_its_history():
            self._go_back()
            return False
        last = self._new_shrinker(self.start, self.verdict, self.bench.ask_fresh, SEQUENCE_SECONDS)
        with self._impatient():
            shrink_sequence(self.bench, self.earlier, last)
        if self._confirm():
            return True
        self._go_back(earlier)
        if self._confirm():
            return True
        self._go_back()
        return False

    def _needs_its_history(self) -> bool:
        """A failure that comes by chance can seem to follow from any requests."""
        if self._is_hang:
            return True
        if not self._confirm():
            return False
        if self.recurrence and self.recurrence.is_steady:
            return True
        alone = islice(self.bench.ask_repeatedly(self.start, (), self.name), _RATE_TRIES)
        return not any(verdict.outcome == self.verdict.outcome for verdict in alone)

    def _reduce_by_chance(self) -> bool:
        recurred = self._confirm(_CHANCE_TRIES)
        assert self.recurrence is not None
        self.recurrence = self.recurrence.plus(Recurrence(failed=1, tries=1))
        return recurred
