"""The task that takes one failure, confirms it, shrinks it and says what it needs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Require, TensorSpec
from whgfuzz_oracle.rules import grade_of
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import OPERATOR_NAMES, Case

from .._core.differences import WRONG_REFUSAL, WRONG_VALUE, first_difference
from .._core.explain import describe
from .._core.outcomes import CRASH, HANG, Verdict
from .._core.vector import Vector, content_hash
from .._files.documents import FORMAT_VERSION
from .._files.findings import FAILING, FLAKY, Finding, exhibit_of
from .._shrink.diagnosis import Witnesses
from .._shrink.engine import Shrinker
from .._targets.bench import Bench, Setup
from .._targets.crashes import crash_signature
from .._targets.trials import Trial, size_of
from .features import needs_of
from .groups import ANY_REQUEST, CHANCE, EARLIER_REQUESTS, Traits, group_for, repro_rank
from .history import SEQUENCE_SECONDS, fewest_earlier, requests_of, shrink_sequence, trials_from
from .search import Caught, caught_from

_FRESH_TRIES = 3
_MOST_DESCRIBED = 3


class Investigated(Struct):
    """`finding` has no name yet. It is None for a failure that adds nothing to a known group."""

    traits: Traits
    finding: Finding | None
    vectors: list[Vector]
    unshrunk: list[Vector]
    aside: list[Caught]
    interrupted: bool = False


class _Investigation:
    def __init__(self, bench: Bench, caught: Caught, start: Trial) -> None:
        self.bench, self.caught, self.start = bench, caught, start
        self.best, self.verdict = start, caught.verdict
        self.earlier: list[Trial] = []
        self.needs = caught.features
        self.faults: dict[str, str] = {}
        self.shrunk = self.flaky = False
        self.calls = 0
        self.aside: dict[str, Caught] = {}

    def _shrinker(self, trial: Trial, verdict: Verdict, most_seconds: float = inf) -> Shrinker:
        bench, setup = self.bench, self.bench.setup
        seconds = min(setup.shrink_seconds, most_seconds)
        shrinker = Shrinker(trial, verdict, bench.ask, bench.truth, setup.judge.scope, setup.limits, seconds)

        def keep() -> None:
            self.best, self.verdict, self.calls = shrinker.best, shrinker.verdict, shrinker.calls

        shrinker.on_progress = keep
        keep()
        return shrinker

    def _behind_a_require(self, trial: Trial, verdict: Verdict) -> tuple[Trial, Verdict]:
        """A wrong value can trip a require. It then shows as itself once the requires are gone."""
        graph = trial.solution.graph
        if verdict.outcome != WRONG_REFUSAL or graph is None or self.bench.truth.is_reference:
            return trial, verdict
        guarded = [node.result for node in graph.nodes if isinstance(graph.tensors[node.result].check, Require)]
        tensors = [TensorSpec(spec.channels) if at in guarded else spec for at, spec in enumerate(graph.tensors)]
        opened = replace(graph, tensors=tuple(tensors), outputs=tuple(dict.fromkeys((*graph.outputs, *guarded))))
        setup = self.bench.setup
        other = self.bench.truth.expect(Case(encode(opened), trial.case.decodes), setup.judge.scope, setup.limits)
        if guarded and other and (found := self.bench.ask(other)).outcome == WRONG_VALUE:
            return other, found
        return trial, verdict

    def shrink_in_one_process(self) -> bool:
        """The fast way, which suits every bug that does not depend on state. False if the failure did not recur."""
        bench, began = self.bench, time.monotonic()
        if self.caught.verdict.outcome == HANG:
            # This times a start and a reply, so that each hang below is waited for only briefly.
            bench.ask(Trial(solve(Case(self.start.case.graph)), replace(self.start.expected, results=()), ()))
            began = time.monotonic()
        with bench.impatient(0 if self.caught.verdict.outcome == HANG else bench.setup.launch.timeout):
            verdict = bench.ask(self.start, self.caught.id)
        if verdict.outcome != self.caught.verdict.outcome:
            return False
        with bench.impatient(0 if verdict.outcome == HANG else time.monotonic() - began):
            self._shrink(self._shrinker(*self._behind_a_require(self.start, verdict)))
        return True

    def _shrink(self, shrinker: Shrinker) -> None:
        witnesses = Witnesses(shrinker.best, shrinker.verdict)

        def note(trial: Trial, verdict: Verdict) -> None:
            witnesses.add(trial, verdict)
            # Another bug met on the way is kept, not followed.
            if verdict.failed and verdict.outcome not in (self.verdict.outcome, HANG):
                self.aside.setdefault(verdict.outcome, caught_from(self.caught.id, trial, verdict, aside=True))

        shrinker.on_verdict = note
        shrinker.run()
        self.calls, self.shrunk = shrinker.calls, shrinker.finished
        self.faults = witnesses.diagnose(self.best, self.verdict)
        self.needs = needs_of(shrinker)

    def fails_when_fresh(self, trial: Trial, outcome: str, name: str = "fuzz/shrink/0") -> bool:
        for _ in range(1 if outcome == HANG else _FRESH_TRIES):
            verdict = self.bench.ask_fresh(trial, requests_of(self.earlier), name)
            if verdict.outcome != outcome:
                return False
        self.best, self.verdict = trial, verdict
        return True

    def shrink_in_fresh_processes(self) -> None:
        bench, caught, outcome = self.bench, self.caught, self.caught.verdict.outcome
        self.faults = {}
        if self.fails_when_fresh(self.start, outcome, caught.id):
            shrinker = self._shrinker(self.start, self.verdict)
            shrinker.test = lambda trial: bench.ask_fresh(trial, name=caught.id)
            self._shrink(shrinker)
            self.flaky = not self.fails_when_fresh(self.best, outcome, caught.id)
        else:
            deadline = time.monotonic() + bench.setup.shrink_seconds
            self.earlier = trials_from(
                bench, fewest_earlier(bench, self.start, outcome, caught.earlier, deadline) or ()
            )
            self.flaky = not (self.earlier and self.fails_when_fresh(self.start, outcome))
            if not self.flaky:
                self.needs = frozenset({EARLIER_REQUESTS})
                last = self._shrinker(self.start, self.verdict, SEQUENCE_SECONDS)
                shrink_sequence(bench, self.earlier, last)
                # What else the last request has depends on the earlier ones, so only its operators tell bugs apart.
                self.needs |= needs_of(last).intersection(OPERATOR_NAMES[1:])
                self.shrunk = True
                self.flaky = not self.fails_when_fresh(self.best, outcome)
        if self.flaky:
            self.best, self.verdict, self.earlier = self.start, caught.verdict, []
            self.needs, self.faults = frozenset({CHANCE}), {}

    def traits(self) -> Traits:
        signature = crash_signature(self.verdict) if self.verdict.outcome == CRASH else ""
        return Traits(self.verdict.outcome, self.needs, signature, frozenset(self.faults))

    def _in_words(self) -> str:
        lines = []
        for number, trial in enumerate(self.earlier[:_MOST_DESCRIBED], 1):
            lines += [f"Earlier request {number} of {len(self.earlier)}:", *describe(trial.solution), ""]
        return "\n".join([*lines, *["The request that fails:"] * bool(lines), *describe(self.best.solution)])

    def _reference_note(self) -> str:
        reference, actual = self.bench.setup.reference, self.verdict.actual
        if reference is None:
            return ""
        sides_with_target = actual is not None and first_difference(self.best.solution.answer, actual) is None
        return reference.text + "; the oracle agrees with the target" * sides_with_target

    def result(self, *, keep: bool, interrupted: bool = False) -> Investigated:
        traits, aside = self.traits(), list(self.aside.values())
        if not keep:
            return Investigated(traits, None, [], [], aside)
        trials = [*self.earlier, self.best]
        for trial in *trials, self.start:
            self.bench.truth.confirm(trial)
        best, name = self.best, "finding"
        entry = best.entry(name)
        entry.stored = best.vector(name)
        finding = Finding(
            format_version=FORMAT_VERSION, name="", status=FLAKY if self.flaky else FAILING, outcome=traits.outcome,
            detail=self.verdict.detail, hash=content_hash(best.case), grade=grade_of(best.rules), rules=best.rules,
            needs=tuple(sorted(self.needs)), crash_signature=traits.crash_signature, behaves_like=self.faults,
            earlier_requests=len(self.earlier), shrunk=self.shrunk, size=size_of(best.case),
            unshrunk_size=size_of(self.start.case), target_calls=self.calls, command="",
            graph=self._in_words(), reference=self._reference_note(), exhibit=exhibit_of(entry, self.verdict),
        )  # fmt: skip
        vectors = [trial.vector(name) for trial in trials]
        return Investigated(traits, finding, vectors, [self.start.vector(self.caught.id)], aside, interrupted)


def investigate(
    setup: Setup, caught: Caught, findings: Sequence[Finding], *, shrink: bool = True
) -> Investigated | None:
    """None for a failure that was met aside and does not recur."""
    with Bench(setup) as bench:
        start = bench.expect(caught.case)
        if start is None:
            return None
        work = _Investigation(bench, caught, start)
        try:
            if not shrink:
                work.needs = frozenset({ANY_REQUEST})
                return work.result(keep=True)
            recurred = work.shrink_in_one_process()
            if recurred:
                group = group_for(work.traits(), findings)
                rank = repro_rank(grade_of(work.best.rules), size_of(work.best.case))
                # Fresh processes are slow, and a case that will not be stored needs none.
                if group and group.status == FAILING and group.shrunk and repro_rank(group.grade, group.size) <= rank:
                    return work.result(keep=False)
            if not (recurred and work.fails_when_fresh(work.best, work.verdict.outcome)):
                if caught.aside:
                    return None
                work.shrink_in_fresh_processes()
        except KeyboardInterrupt:
            bench.target.stop()
            work.shrunk = False
            return work.result(keep=True, interrupted=True)
        return work.result(keep=True)
