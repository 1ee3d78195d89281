"""Naming a failure after the catalogued faults that give the same wrong answers."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from whgfuzz_oracle.rules import OWN
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.translation import as_built_in
from whgfuzz_oracle.values import OK, Case

from .._core.outcomes import CRASH, HANG, PASS, Verdict
from .._core.trial import Trial
from .._faults import CATALOGUE, Crash, Hang, plant

# The catalogue's runtime is plain Python, and runs once for each fault.
_MOST_MULTIPLY_ADDS = 50_000
_MOST_NAMED = 3


def _can_be_tried(trial: Trial) -> bool:
    """The catalogue knows only the built-in operators."""
    if OWN in trial.rules:
        return False
    return trial.solution.multiply_adds <= _MOST_MULTIPLY_ADDS and len(trial.case.graph) <= _MOST_MULTIPLY_ADDS


def reproduces(faults: Sequence[str], case: Case, verdict: Verdict, spec: Spec) -> bool:
    """Whether a runtime with these faults fails on the case exactly as the target did."""
    if (graph := as_built_in(case.graph, spec)) is None:
        return False
    try:
        answer = plant(faults).answer(Case(graph, case.decodes))
    except Crash:
        return verdict.outcome == CRASH
    except Hang:
        return verdict.outcome == HANG
    actual = verdict.actual
    if actual is None or (actual.load == OK) != (answer.load == OK):
        return False
    return actual.results == answer.results and actual.profiles in (None, answer.profiles)


def _passes(fault: str, trial: Trial) -> bool:
    return reproduces([fault], trial.case, Verdict(PASS, actual=trial.expected), trial.solution.spec)


class Witnesses:
    """The target's latest right and wrong answers on the way from a failure to its shrunk form."""

    def __init__(self, start: Trial, verdict: Verdict) -> None:
        self._outcome = verdict.outcome
        self._first = [(start.case, verdict)] if _can_be_tried(start) else []
        self._right: deque[Trial] = deque(maxlen=40)
        self._wrong: deque[tuple[Case, Verdict]] = deque(maxlen=8)

    def add(self, trial: Trial, verdict: Verdict) -> None:
        if _can_be_tried(trial) and verdict.outcome == PASS:
            self._right.append(trial)
        elif _can_be_tried(trial) and verdict.outcome == self._outcome:
            self._wrong.append((trial.case, verdict))

    def diagnose(self, shrunk: Trial, verdict: Verdict) -> dict[str, str]:
        """The faults that reproduce every wrong answer and spoil no right one, with their sentences."""
        if not _can_be_tried(shrunk) or (verdict.actual is None and verdict.outcome not in (CRASH, HANG)):
            return {}
        spec = shrunk.solution.spec
        usable = [name for name, fault in CATALOGUE.items() if not fault.needs_history]
        wrong = [*self._wrong, *self._first]
        suspects = [name for name in usable if reproduces([name], shrunk.case, verdict, spec)]
        suspects = [name for name in suspects if all(_passes(name, trial) for trial in self._right)]
        alone = [name for name in suspects if all(reproduces([name], *evidence, spec) for evidence in wrong)]

        # The target may have other bugs, which a larger case can meet as well.
        def with_a_second_fault(name: str) -> bool:
            return all(
                any(reproduces([name, other], *evidence, spec) for other in (name, *usable)) for evidence in wrong
            )

        named = alone or [name for name in suspects[:_MOST_NAMED] if with_a_second_fault(name)]
        # A case that many faults get wrong alike points to none of them.
        return {name: CATALOGUE[name].sentence for name in named} if len(named) <= _MOST_NAMED else {}
