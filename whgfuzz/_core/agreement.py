"""The one road to an expected value: through both the oracle and the checker."""

from __future__ import annotations

import warnings

import whgfuzz_checker as checker
from whgfuzz_oracle.solve import Solution, solve
from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.translation import as_built_in
from whgfuzz_oracle.values import DEFAULT_LIMITS, OK, REFUSED, Answer, Case, Limits, Result, Tensor

from .differences import first_difference
from .errors import ComputedOnce, Disagreement
from .outcomes import PASSED, SKIP, CheckerFailed, Verdict
from .vector import request_line


def checker_answer(case: Case) -> Answer:
    try:
        model = checker.load(case.graph)
    except checker.Refused:
        return REFUSED
    results: list[Result] = []
    for decode in case.decodes:
        try:
            outputs = model.decode([(tensor.shape, tensor.data) for tensor in decode.inputs], decode.scalars)
            results.append(tuple([Tensor(shape, tuple(data)) for shape, data in outputs]))
        except checker.Refused as refused:
            results.append(refused.code)
    return Answer(OK, model.profiles, tuple(results))


def _confirm_built_in(solution: Solution, graph: bytes) -> None:
    try:
        second = checker_answer(Case(graph, solution.case.decodes))
    except MemoryError:
        raise
    except Exception as error:
        raise Disagreement(f"the checker failed: {error!r}", request_line("disagreement", solution.case)) from error
    if second != solution.answer:
        difference = first_difference(solution.answer, second)
        detail = f"taking the oracle's answer as expected, {difference.detail if difference else 'the checker differs'}"
        raise Disagreement(detail, request_line("disagreement", solution.case))


def outside_verdict(solution: Solution) -> Verdict:
    """What the spec's checker makes of the oracle's answer. A skip is a checker that says nothing, or not all."""
    try:
        second = solution.spec.second_opinion(solution.case)
    except CheckerFailed as failed:
        return failed.verdict
    if second is None:
        return Verdict(SKIP)
    if difference := first_difference(solution.answer, second):
        return Verdict(difference.outcome, difference.detail, second, difference)
    return Verdict(SKIP) if second.load == OK and second.profiles is None else PASSED


def confirm(solution: Solution) -> Solution:
    """Raises Disagreement unless each checker that can answer gives the oracle's answer."""
    built_in = as_built_in(solution.case.graph, solution.spec)
    if built_in is not None:
        _confirm_built_in(solution, built_in)
    verdict = outside_verdict(solution)
    if verdict.failed:
        raise Disagreement(verdict.detail, request_line("disagreement", solution.case), outside=True)
    solution.computed_once = built_in is None and verdict.outcome == SKIP
    return solution


def warn_if_computed_once(solution: Solution) -> Solution:
    if solution.computed_once:
        text = f"no checker confirms the spec {solution.spec.name}, so what it expects is computed once"
        warnings.warn(text, ComputedOnce, stacklevel=1)
    return solution


def without_idle_decodes(solution: Solution) -> Solution:
    """A refused graph runs nothing, so its vector holds no decodes."""
    if solution.load_refusal and solution.case.decodes:
        solution.case = Case(solution.case.graph)
    return solution


def agree(case: Case, limits: Limits = DEFAULT_LIMITS, spec: Spec = BUILT_IN) -> Solution:
    """The oracle goes first, so LimitExceeded comes before either implementation computes anything."""
    return confirm(without_idle_decodes(solve(case, limits, spec)))
