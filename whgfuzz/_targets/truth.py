"""The two places that expectations come from."""

from __future__ import annotations

from contextlib import AbstractContextManager

from msgspec.structs import replace

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import ACC64_ONLY, OK, REFUSED, Case, Limits

from .._core.agreement import without_idle_decodes
from .._core.errors import InputError
from .._core.outcomes import PASS, UNSUPPORTED, Verdict
from .._core.scope import Scope
from .._core.trial import Trial
from .._core.vector import request_line, vector_line, vector_of
from .._files import fields
from .._files.entries import Entry
from .._targets.target import Launch, Target
from .patience import Patience
from .verdicts import read_reply


class Truth(AbstractContextManager["Truth"]):
    """Expectations from the oracle."""

    is_reference = False

    def expect(self, case: Case, scope: Scope, limits: Limits) -> Trial | None:
        ours = self.ours(case, scope, limits)
        return self.complete(ours) if ours else None

    def ours(self, case: Case, scope: Scope, limits: Limits) -> Trial | None:
        """None when the case is past the limits or outside the scope. The scope's profile is the caller's to test."""
        try:
            solution = solve(case, limits, scope.spec)
        except LimitExceeded:
            return None
        if not self.is_reference:
            without_idle_decodes(solution)
        rules = open_rules(solution)
        if not scope.admits(solution, rules):
            return None
        return Trial(solution, solution.answer, rules)

    def complete(self, ours: Trial) -> Trial | None:
        return ours

    def __exit__(self, *details: object) -> None:
        pass


def unjudged_entry(name: str, request: bytes) -> Entry:
    """A request that has no expectation."""
    return Entry(name, "", (), "", OK, None, request, b"", b"")


def answer_from(target: Target, case: Case) -> Verdict:
    """A pass that holds the target's answer, whatever that is, or the failure to give one."""
    name = "whgfuzz/asks/0"
    asked = unjudged_entry(name, request_line(name, case))
    return target.ask(asked, lambda _, line: Verdict(PASS, actual=read_reply(line, name, len(case.decodes))))


class Reference(Truth):
    """Expectations from a second target. A case that it skips, crashes on or answers in a bad form has none."""

    is_reference = True

    def __init__(self, launch: Launch) -> None:
        self._target, self._patience = Target(launch), Patience()

    def complete(self, ours: Trial) -> Trial | None:
        verdict = answer_from(self._target, ours.case)
        self._patience.note(verdict.outcome)
        if self._patience.is_exhausted:
            raise InputError(f"the reference has not given one valid reply: {verdict.detail}")
        answer = verdict.actual
        if answer is None or answer.load == UNSUPPORTED:
            return None
        if answer.load != OK:
            return Trial(
                solve(Case(ours.case.graph), spec=ours.solution.spec), REFUSED, ours.rules, ours.family, borrowed=True
            )
        storable = replace(answer, profiles=answer.profiles or ACC64_ONLY)
        try:
            fields.vector(vector_line(vector_of("", ours.case, storable)))
        except fields.FieldError:
            return None
        return Trial(ours.solution, answer, ours.rules, ours.family, borrowed=True)

    def __exit__(self, *details: object) -> None:
        self._target.__exit__(*details)


def open_truth(reference: Launch | None) -> Truth:
    return Reference(reference) if reference else Truth()
