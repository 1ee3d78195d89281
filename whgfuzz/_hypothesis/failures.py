"""Judging a vector inside a Hypothesis test: one failure for each bug, and a minimal case in the final one."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import product

from hypothesis.control import current_build_context

from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import DEFAULT_LIMITS, Answer, Case
from whgfuzz_strategies.equivalences import IDENTITIES, identity
from whgfuzz_strategies.rewriting import Editor

from .._core.differences import first_difference
from .._core.outcomes import CRASH, PASSED, SKIP, UNSUPPORTED, Verdict
from .._core.scope import Scope
from .._core.trial import Trial
from .._core.vector import Vector, answer_in, case_in
from .._shrink.engine import OutOfTime, Shrinker
from .._shrink.order import sort_key
from .._shrink.subject import Subject
from .._shrink.triggers.measuring import find_trigger
from .._targets.python import Implementation, answer_of
from .._targets.truth import Truth
from .examples import scope_behind
from .messages import report_of
from .places import VAGUE_PLACES, Located, locate
from .tracing import untraced

_SHRINK_SECONDS, _TRIGGER_SECONDS = 30, 5
# Hypothesis's cuts can lead where the structural shrinker gets stuck, so it also starts from the first failure.
_FIRST_IN_PLACE: dict[str, Case] = {}


def _verdict_on(expected: Answer, actual: Answer, any_refusal: bool) -> Verdict:
    if actual.load == UNSUPPORTED:
        return Verdict(SKIP)
    difference = first_difference(expected, actual, any_refusal=any_refusal)
    return Verdict(difference.outcome, difference.detail, actual, difference) if difference else PASSED


def _crash_of(error: Exception) -> Verdict:
    """Its log names the line that raised, which is how the shrinker keeps to one exception."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    log = f'Traceback (most recent call last):\n  File "{frame.filename}", line {frame.lineno}\n{type(error).__name__}'
    return Verdict(CRASH, f"it raises {type(error).__name__}", log=log.encode(errors="replace"))


def ask(implementation: Implementation, any_refusal: bool, trial: Trial) -> Verdict:
    try:
        return _verdict_on(trial.expected, answer_of(implementation, trial.case), any_refusal)
    except Exception as error:
        return _crash_of(error)


def _as_other_identities(subject: Subject | None) -> Iterator[Editor]:
    """A node that is there for its block alone, as each other operator that passes its source on to a block."""
    if subject is None:
        return
    node, known = subject.graph.nodes[0], subject.solution.spec.built_in_names
    channels = subject.graph.tensors[node.source].channels
    for name, block in product(IDENTITIES, node.op.blocks().values()):
        if name in known and channels == subject.graph.tensors[node.result].channels == 1:
            editor = Editor(subject)
            editor.set_node(node.result, identity(name, channels, block), [node.source])
            yield editor


@cache
def failure_type(place: str) -> type[AssertionError]:
    """Hypothesis tells failures apart by the exception's type and line."""
    return type("AssertionError", (AssertionError,), {"__module__": "builtins", "place": place})


class Failure:
    """A vector that an implementation got wrong. `trial` is None if whgfuzz itself reads the vector otherwise."""

    @untraced
    def __init__(self, implementation: Implementation, vector: Vector, any_refusal: bool, spec: Spec) -> None:
        drawn_under = scope_behind(vector)
        scope = drawn_under or Scope(spec=spec)
        trial = Truth().expect(case_in(vector), scope.unfiltered, DEFAULT_LIMITS)
        self.trial = trial if trial and trial.expected == answer_in(vector) else None
        if trial and drawn_under is None:
            # Nothing says what else the implementation supports.
            names = set(operators_of(trial.solution)).intersection(scope.spec.names)
            scope = scope.refined(ops=names, profile="acc32" if "acc32" in vector.profiles else None)
        self._scope, self._any_refusal = scope, any_refusal
        self._test: Callable[[Trial], Verdict] = partial(ask, implementation, any_refusal)

    def _shrunk(self, trial: Trial, verdict: Verdict, test: Callable[[Trial], Verdict]) -> Shrinker:
        shrinker = Shrinker(trial, verdict, test, Truth(), self._scope, DEFAULT_LIMITS, _SHRINK_SECONDS)
        shrinker.run()
        # An attested case is not worth its bytes here, where the strategy has said which grades count.
        other = shrinker.starting_from(shrinker.best, shrinker.verdict, any_grade=True)
        with suppress(OutOfTime):
            if any(other.attempt(one, "exchange an identity") for one in _as_other_identities(other.subject())):
                other.run()
                other.calls += shrinker.calls
                return other
        return shrinker

    def _place_of(self, trial: Trial, verdict: Verdict) -> Located:
        return locate(self._test, self._scope, trial, verdict)

    def _shrunk_in_its_place(self, found: Located) -> Shrinker:
        """Shrinking can slip to another bug, which has a failure of its own."""

        def in_the_same_place(trial: Trial) -> Verdict:
            verdict = self._test(trial)
            is_mismatch = verdict.failed and verdict.outcome != CRASH
            return verdict if is_mismatch and self._place_of(trial, verdict).place == found.place else PASSED

        shrinker = self._shrunk(found.trial, found.verdict, self._test)
        if found.place in VAGUE_PLACES or self._place_of(shrinker.best, shrinker.verdict).place == found.place:
            return shrinker
        return self._shrunk(found.trial, found.verdict, in_the_same_place)

    def _again(self, case: Case, like: Located) -> Iterator[Located]:
        """The case may be left from another test, so it must be within this one's scope and fail here alike."""
        trial = Truth().expect(case, self._scope, DEFAULT_LIMITS) if case != like.trial.case else None
        if trial and self._scope.has_profile(trial.expected.profiles):
            verdict = self._test(trial)
            found = self._place_of(trial, verdict) if verdict.failed and verdict.outcome != CRASH else None
            if found and found.place == like.place:
                yield found

    def _report(self, shrinker: Shrinker, place: str) -> str:
        best, verdict = shrinker.best, shrinker.verdict
        found = find_trigger(best, verdict, shrinker.test, Truth(), self._scope, DEFAULT_LIMITS, _TRIGGER_SECONDS)
        return report_of(shrinker, found.trigger, place)

    @untraced
    def mismatch(self, actual: Answer) -> AssertionError:
        assert self.trial is not None
        found = self._place_of(self.trial, _verdict_on(self.trial.expected, actual, self._any_refusal))
        first = _FIRST_IN_PLACE.setdefault(found.place, found.trial.case)
        if not current_build_context().is_final:
            return failure_type(found.place)(f"{found.verdict.outcome}: {found.verdict.detail}")
        _FIRST_IN_PLACE.pop(found.place, None)
        shrinkers = map(self._shrunk_in_its_place, [found, *self._again(first, found)])
        return failure_type(found.place)(self._report(min(shrinkers, key=lambda one: sort_key(one.best)), found.place))

    @untraced
    def add_report_to(self, error: Exception) -> None:
        """An exception of the implementation's own stays as it is, and Hypothesis tells it from others by its line."""
        if self.trial is not None and current_build_context().is_final:
            error.add_note(self._report(self._shrunk(self.trial, _crash_of(error), self._test), ""))
