"""The task that takes one failure, shrinks it and finds its trigger."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.rules import grade_of
from whgfuzz_oracle.values import Case

from .._core.differences import WRONG_REFUSAL, first_difference
from .._core.outcomes import HANG, Verdict
from .._core.recurrence import Recurrence
from .._core.trial import Trial
from .._core.vector import Vector, size_of, vector_line
from .._dials.lists import ZERO_RUN
from .._files.findings import FAILING, FLAKY, Finding, Twin, exhibit_of, finding_for
from .._files.spec_record import record_of
from .._files.triggers import Trigger
from .._shrink.driver import Reduction
from .._shrink.engine import Shrinker
from .._shrink.triggers.kinship import Failure, failure_of, widened
from .._shrink.triggers.likeness import repro_of
from .._shrink.triggers.measuring import Measured
from .._shrink.triggers.meeting import Suspect, fails_alike, trigger_met
from .._shrink.triggers.removal import Experiment
from .._targets.bench import Bench, Setup
from .._targets.crashes import crash_signature
from .caught import Caught, case_in_words, caught_from, operators_in
from .features import features_of
from .groups import ANY_REQUEST, CHANCE, EARLIER_REQUESTS, repro_rank
from .known import KnownBugs
from .placing import Placing
from .replay import trial_of

# One more would say little of a finding that has this many.
_ENOUGH_TRIGGERS = 4


class Investigated(Struct, kw_only=True):
    """`finding` has no name yet. It is None for a failure that adds nothing to the finding that it `belongs_to`.

    `widened` gives one of that finding's triggers, and the wider one that is to take its place.
    `look_alike` is the shrunk case, if it goes to that finding on points alone.
    `failing` are the cases that the finding's trigger was learnt from.
    """

    finding: Finding | None = None
    belongs_to: str | None = None
    widened: tuple[Trigger, Trigger] | None = None
    look_alike: Vector | None = None
    operators: tuple[str, ...] = ()
    vectors: list[Vector] = []
    unshrunk: list[Vector] = []
    failing: Sequence[Case] = ()
    aside: list[Caught] = []
    recurred: bool = True


def twin_of(measured: Measured | None) -> Twin | None:
    if not (measured and measured.twin):
        return None
    return Twin(
        measured.twin_differs,
        case_in_words((), measured.twin),
        msgspec.json.decode(vector_line(measured.twin.vector("finding/twin/0"))),
    )


class _Investigation(Reduction):
    def __init__(
        self, bench: Bench, caught: Caught, known: KnownBugs, ranks: Mapping[str, tuple[int, int]], seconds: float
    ) -> None:
        super().__init__(bench, trial_of(bench, caught.vector), caught.verdict, caught.id, caught.earlier, seconds)
        self._caught, self._known, self._ranks = caught, known, ranks
        self._experiment = Experiment(bench, partial(bench.ask, name=caught.id), known.triggers)
        # A trigger of the wiring is too rough to steer by, or to claim a shrunk failure.
        self._sharp = [one for one in known.triggers if not repro_of(one).is_of_the_wiring]
        self._placing = Placing(known, ranks, caught.like if caught.is_proven else None)
        self._belongs_to: str | None = None
        self._needs_a_trigger = False
        self._widened: tuple[Trigger, Trigger] | None = None
        self._look_alike: Vector | None = None
        self._aside: dict[str, Caught] = {}

    def starting_point(self, verdict: Verdict) -> tuple[Trial, Verdict]:
        """A failure that is of no known bug is shrunk away from them all."""
        tested = self._experiment.run(self.start, verdict)
        if not tested.trigger or tested.trigger.is_bare:
            self.avoided = self._sharp
        return tested.trial, tested.verdict

    def on_other_failure(self, trial: Trial, verdict: Verdict) -> None:
        if verdict.outcome not in self._aside:
            self._aside[verdict.outcome] = caught_from(self.name, trial, verdict, aside=True)

    def _slides_to(self, shrinker: Shrinker) -> str | None:
        """The finding at which shrinking ends if it avoids none."""
        if self.verdict.outcome == HANG or not any(fails_alike(one, self.verdict) for one in self.avoided):
            return None
        free = shrinker.starting_from(self.best, self.verdict)
        free.test = partial(self.bench.ask, name=self.name)
        free.run()
        trigger = trigger_met(free.best, free.verdict, self.avoided)
        if trigger is None and free.best is not self.best and (failure := failure_of(free.best, free.verdict)):
            trigger = self._placing.likely_kin(failure)
        # Shrinking makes zeros, so any failure may slide to a bug that needs them.
        if trigger is None or any(one.quantity.endswith(ZERO_RUN) for one in trigger.conditions):
            return None
        return self._known.name_of(trigger)

    def _shrink_the_plainest(self, shrinker: Shrinker) -> None:
        """Opening every require of a large graph can hide a bug that opening its one last require shows."""
        trial, verdict = self._experiment.plainest(self.best, self.verdict)
        if self.avoided or verdict.outcome == WRONG_REFUSAL:
            trial, verdict = self._experiment.up_to_the_wrong_node(trial, verdict)
        if trial is not self.best and shrinker.finished:
            further = shrinker.starting_from(trial, verdict)
            further.run()
            if further.finished:
                self.best, self.verdict = further.best, further.verdict

    def on_shrunk(self, shrinker: Shrinker) -> None:
        self._shrink_the_plainest(shrinker)
        failure = failure_of(self.best, self.verdict) if shrinker.finished else None
        met = trigger_met(self.best, self.verdict, self._sharp)
        if met and self._placing.claims(met, failure):
            self._belongs_to = self._known.name_of(met)
            return
        slides_to, suspect = None if met else self._slides_to(shrinker), Suspect(self.best.solution)
        self.avoided = [one for one in self._known.triggers if not suspect.meets(one)]
        if failure and (trigger := self._placing.sure_kin(failure, slides_to)):
            self._join(trigger, failure)

    def measure(self) -> None:
        super().measure()
        if self.measured and not self._belongs_to:
            self._belongs_to = name = self._placing.in_agreement(self.measured.trigger, self.bench.setup.spec)
            self._look_alike = self.best.vector(f"{name}/finding/0") if name else None

    def _join(self, trigger: Trigger, failure: Failure) -> None:
        self._belongs_to = name = self._known.name_of(trigger)
        self._look_alike = self.best.vector(f"{name}/finding/0")
        is_first = trigger is self._known.triggers[self._known.names.index(name)]
        if wider := widened(trigger, failure, is_first=is_first):
            self._widened, self.avoided = None if trigger.is_bare else (trigger, wider), ()
        is_well_known = self._known.names.count(name) >= _ENOUGH_TRIGGERS or repro_of(trigger).is_of_the_wiring
        self._needs_a_trigger = not (self._widened or is_well_known)

    def is_wanted(self) -> bool:
        if self._belongs_to is None or self._needs_a_trigger:
            return True
        return repro_rank(grade_of(self.best.rules), size_of(self.best.case)) < self._ranks.get(
            self._belongs_to, (0, 0)
        )

    def needs(self) -> set[str]:
        if self.earlier:
            # What else the last request has depends on the earlier ones, so only its operators tell bugs apart.
            return {EARLIER_REQUESTS, *operators_in(self.best)} - {"conv"}
        if self.recurrence and not self.recurrence.is_steady:
            return {CHANCE}
        return set(features_of(self.best.solution))

    def _reference_note(self) -> str:
        reference, actual = self.bench.setup.reference, self.verdict.actual
        if reference is None:
            return ""
        if actual is not None and first_difference(self.best.solution.answer, actual) is None:
            return f"{reference.text}; the oracle agrees with the target"
        return reference.text

    def result(self, needs: Iterable[str], *, recurred: bool = True) -> Investigated:
        best, aside = self.best, list(self._aside.values())
        if self.recurrence is None:
            return Investigated(
                belongs_to=self._belongs_to, widened=self._widened, look_alike=self._look_alike, aside=aside
            )
        vectors = [trial.vector("finding") for trial in (*self.earlier, best)]
        is_steady = self.recurrence.is_steady
        finding = replace(
            finding_for("", vectors),
            status=FAILING if is_steady else FLAKY,
            outcome=self.verdict.outcome,
            detail=self.verdict.detail,
            grade=grade_of(best.rules),
            rules=best.rules,
            needs=tuple(sorted(needs)),
            trigger=self.measured.trigger if self.measured else None,
            twin=twin_of(self.measured),
            paths=self.verdict.paths,
            crash_signature=crash_signature(self.verdict),
            behaves_like=self.faults,
            wrong_node=self.wrong_node if is_steady else None,
            unshrunk_wrong_elements=self.unshrunk_wrong_elements,
            reference=self._reference_note(),
            spec=record_of(self.bench.setup.spec),
            computed_once=best.computed_once,
            recurrence=self.recurrence,
            reply_varies=self.reply_varies,
            # A rerun would get no further with a sequence, each call of which starts a process.
            shrunk=self.is_finished or bool(self.earlier),
            unshrunk_size=size_of(self.start.case),
            target_calls=self.calls,
            graph=case_in_words(self.earlier, best),
            exhibit=exhibit_of(vectors[-1], self.verdict),
        )
        return Investigated(
            finding=finding,
            belongs_to=self._belongs_to if self.measured else None,
            widened=self._widened,
            look_alike=self._look_alike,
            operators=operators_in(best),
            vectors=vectors,
            unshrunk=[self._caught.vector],
            failing=self.measured.failing if self.measured else (),
            aside=aside,
            recurred=recurred,
        )


def investigate(
    setup: Setup, caught: Caught, known: KnownBugs, ranks: Mapping[str, tuple[int, int]], seconds: float
) -> Investigated:
    """`ranks` are those of the repros that a better one may replace.

    With no `seconds`, the failure is taken as it is, and as one that any request shows.
    """
    with Bench(setup) as bench:
        work = _Investigation(bench, caught, known, ranks, seconds)
        if not seconds:
            work.recurrence = Recurrence(failed=1, tries=1)
            return work.result([ANY_REQUEST])
        recurred = work.run()
        return work.result(work.needs(), recurred=recurred)


def trigger_and_twin(setup: Setup, caught: Caught) -> tuple[Trigger | None, Twin | None]:
    with Bench(setup) as bench:
        work = Reduction(bench, trial_of(bench, caught.vector), caught.verdict, caught.id, (), setup.shrink_seconds)
        work.measure()
        return work.measured.trigger if work.measured else None, twin_of(work.measured)
