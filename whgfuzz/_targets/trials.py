"""A case with its expectation, and the two places that expectations come from."""

from __future__ import annotations

from contextlib import AbstractContextManager

from msgspec import Struct

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.layout import FIXED_BYTES
from whgfuzz_oracle.leaning import open_rules, operators_of
from whgfuzz_oracle.solve import Solution, solve
from whgfuzz_oracle.values import ACC64_ONLY, OK, REFUSED, Answer, Case, Limits

from .._core.agreement import confirm, without_idle_decodes
from .._core.errors import InputError
from .._core.outcomes import PASS, UNSUPPORTED, Verdict
from .._core.scope import Scope
from .._core.vector import Vector, request_line, vector_line, vector_of
from .._files import fields
from .._files.entries import Entry, entry_of
from .._targets.target import Launch, Target
from .verdicts import read_reply


def size_of(case: Case) -> int:
    """Graph bytes beyond the fixed records, plus input values."""
    values = sum([len(tensor.data) for decode in case.decodes for tensor in decode.inputs])
    return max(len(case.graph) - FIXED_BYTES, 0) + values


class Trial(Struct):
    """`solution` is always the oracle's; `expected` is the oracle's or a reference's."""

    solution: Solution
    expected: Answer
    rules: tuple[str, ...]

    @property
    def case(self) -> Case:
        return self.solution.case

    @property
    def is_malformed(self) -> bool:
        return "malformed" in self.rules

    def entry(self, name: str) -> Entry:
        return entry_of(vector_of(name, self.case, self.expected), self.rules)

    def vector(self, name: str) -> Vector:
        """A stored vector must name profiles, so ours stand in when a reference gives none."""
        ours = self.solution.answer.profiles if self.solution.model else ACC64_ONLY
        return vector_of(
            name, self.case, Answer(self.expected.load, self.expected.profiles or ours, self.expected.results)
        )


class Truth(AbstractContextManager["Truth"]):
    """Expectations from the oracle. `confirm` adds the checker's word, which a case needs before it is kept."""

    is_reference = False

    def expect(self, case: Case, scope: Scope, limits: Limits) -> Trial | None:
        """None when the case is past the limits or outside the scope. The scope's profile is the caller's to test."""
        try:
            solution = solve(case, limits)
        except LimitExceeded:
            return None
        if not self.is_reference:
            without_idle_decodes(solution)
        rules = open_rules(solution)
        if not (scope.has_rules(rules) and scope.has_operators(operators_of(solution))):
            return None
        return self.complete(solution, rules)

    def complete(self, solution: Solution, rules: tuple[str, ...]) -> Trial | None:
        return Trial(solution, solution.answer, rules)

    def confirm(self, trial: Trial) -> None:
        confirm(trial.solution)

    def __exit__(self, *details: object) -> None:
        pass


class Reference(Truth):
    """Expectations from a second target. A case that it skips, crashes on or answers in a bad form has none."""

    is_reference = True

    def __init__(self, launch: Launch) -> None:
        self._target = Target(launch)

    def complete(self, solution: Solution, rules: tuple[str, ...]) -> Trial | None:
        case, name = solution.case, "reference"
        asked = Entry(name, "", (), "", OK, None, request_line(name, case), b"", b"")
        verdict = self._target.ask(
            asked, lambda _, line: Verdict(PASS, actual=read_reply(line, name, len(case.decodes)))
        )
        if self._target.is_hopeless:
            raise InputError(f"the reference has not given one valid reply: {verdict.detail}")
        if verdict.actual is None or verdict.actual.load == UNSUPPORTED:
            return None
        if verdict.actual.load != OK:
            solution = solve(Case(case.graph))
            return Trial(solution, REFUSED, rules)
        trial = Trial(solution, verdict.actual, rules)
        try:
            fields.vector(vector_line(trial.vector(name)))
        except fields.FieldError:
            return None
        return trial

    def confirm(self, trial: Trial) -> None:
        pass

    def __exit__(self, *details: object) -> None:
        self._target.__exit__(*details)


def open_truth(reference: Launch | None) -> Truth:
    return Reference(reference) if reference else Truth()
