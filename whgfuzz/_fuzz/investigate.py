"""The task that takes one failure, shrinks it and says what it needs."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Require, TensorSpec
from whgfuzz_oracle.rules import grade_of
from whgfuzz_oracle.values import Case

from .._core.differences import WRONG_REFUSAL, WRONG_VALUE, first_difference
from .._core.outcomes import Verdict
from .._core.recurrence import Recurrence
from .._core.trial import Trial
from .._core.vector import Vector, size_of
from .._files.findings import FAILING, FLAKY, Finding, exhibit_of, finding_for
from .._files.spec_record import record_of
from .._shrink.driver import Reduction
from .._shrink.engine import Shrinker
from .._targets.bench import Bench, Setup
from .caught import Caught, case_in_words, caught_from, signature_of
from .features import needs_of
from .groups import ANY_REQUEST, CHANCE, EARLIER_REQUESTS, Traits, group_for, operators_in, repro_rank
from .replay import trial_of


class Investigated(Struct):
    """`finding` has no name yet. It is None for a failure that adds nothing to a known group."""

    traits: Traits
    finding: Finding | None
    vectors: list[Vector]
    unshrunk: list[Vector]
    aside: list[Caught]
    recurred: bool = True


class _Investigation(Reduction):
    def __init__(self, bench: Bench, caught: Caught, start: Trial, groups: Sequence[Finding], seconds: float) -> None:
        super().__init__(bench, start, caught.verdict, caught.id, caught.earlier, seconds)
        self._caught, self._groups = caught, groups
        self._needs_when_shrunk = caught.features
        self._aside: dict[str, Caught] = {}

    def starting_point(self, verdict: Verdict) -> tuple[Trial, Verdict]:
        """A wrong value can trip a require. It then shows as itself once the requires are gone."""
        graph, setup = self.start.solution.graph, self.bench.setup
        if verdict.outcome != WRONG_REFUSAL or graph is None or self.bench.truth.is_reference:
            return self.start, verdict
        guarded = [node.result for node in graph.nodes if isinstance(graph.tensors[node.result].check, Require)]
        tensors = [TensorSpec(spec.channels) if at in guarded else spec for at, spec in enumerate(graph.tensors)]
        opened = replace(graph, tensors=tuple(tensors), outputs=tuple(dict.fromkeys((*graph.outputs, *guarded))))
        other = self.bench.truth.expect(
            Case(encode(opened, setup.spec), self.start.case.decodes), setup.judge.scope, setup.limits
        )
        if guarded and other and (found := self.bench.ask(other)).outcome == WRONG_VALUE:
            return other, found
        return self.start, verdict

    def on_other_failure(self, trial: Trial, verdict: Verdict) -> None:
        if verdict.outcome not in self._aside:
            self._aside[verdict.outcome] = caught_from(self.name, trial, verdict, aside=True)

    def on_shrunk(self, shrinker: Shrinker) -> None:
        self._needs_when_shrunk = needs_of(shrinker)

    def is_wanted(self) -> bool:
        group = group_for(self.traits(), self._groups)
        if group is None or group.status != FAILING or not group.shrunk:
            return True
        return repro_rank(grade_of(self.best.rules), size_of(self.best.case)) < repro_rank(group.grade, group.size)

    def traits(self) -> Traits:
        needs = self._needs_when_shrunk if self.shrinker else self._caught.features
        if self.earlier:
            # What else the last request has depends on the earlier ones, so only its operators tell bugs apart.
            needs = frozenset({EARLIER_REQUESTS}) | operators_in(needs) - {"conv"}
        elif self.recurrence and not self.recurrence.is_steady and not self.faults:
            needs = frozenset({CHANCE})
        return Traits(self.verdict.outcome, needs, signature_of(self.verdict), frozenset(self.faults))

    def _reference_note(self) -> str:
        reference, actual = self.bench.setup.reference, self.verdict.actual
        if reference is None:
            return ""
        if actual is not None and first_difference(self.best.solution.answer, actual) is None:
            return f"{reference.text}; the oracle agrees with the target"
        return reference.text

    def result(self, traits: Traits, *, recurred: bool = True) -> Investigated:
        best, aside = self.best, list(self._aside.values())
        if self.recurrence is None:
            return Investigated(traits, None, [], [], aside)
        vectors = [trial.vector("finding") for trial in (*self.earlier, best)]
        is_steady = self.recurrence.is_steady
        finding = replace(
            finding_for("", vectors),
            status=FAILING if is_steady else FLAKY,
            outcome=traits.outcome,
            detail=self.verdict.detail,
            grade=grade_of(best.rules),
            rules=best.rules,
            needs=tuple(sorted(traits.needs)),
            crash_signature=traits.crash_signature,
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
        return Investigated(traits, finding, vectors, [self._caught.vector], aside, recurred)


def investigate(setup: Setup, caught: Caught, groups: Sequence[Finding], seconds: float) -> Investigated:
    """With no `seconds`, the failure is taken as it is, and as one that any request shows."""
    with Bench(setup) as bench:
        work = _Investigation(bench, caught, trial_of(bench, caught.vector), groups, seconds)
        if not seconds:
            work.recurrence = Recurrence(failed=1, tries=1)
            return work.result(replace(work.traits(), needs=frozenset({ANY_REQUEST})))
        recurred = work.run()
        return work.result(work.traits(), recurred=recurred)
