"""A whole case through the oracle, with everything that was learnt on the way."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from .bounds import Bounds, analyse
from .codec import parse
from .errors import Refusal
from .graph import Graph
from .integers import Shape
from .model import LoadedGraph, check_before_bounds
from .spec import BUILT_IN, Spec
from .values import DEFAULT_LIMITS, OK, REFUSED, Answer, Case, Limits, Result


class Solution(Struct):
    """`graph` is None when steps 1 to 4 fail, `bounds` when steps 1 to 7 do, and `model` when any step does."""

    case: Case
    spec: Spec = BUILT_IN
    answer: Answer = REFUSED
    graph: Graph | None = None
    bounds: Bounds | None = None
    model: LoadedGraph | None = None
    load_refusal: Refusal | None = None
    # One entry for each decode.
    decode_refusals: tuple[Refusal | None, ...] = ()
    elements: int = 0
    multiply_adds: int = 0
    # Set when a second opinion was asked for and none was to be had.
    computed_once: bool = False

    @property
    def first_refusal(self) -> Refusal | None:
        return self.load_refusal or next(filter(None, self.decode_refusals), None)


def _parse(solution: Solution) -> None:
    try:
        solution.graph = solution.graph or parse(solution.case.graph, solution.spec)
        check_before_bounds(solution.graph)
    except Refusal as refusal:
        # A traceback would tie the solution into a cycle with this frame.
        solution.load_refusal = refusal.with_traceback(None)


def _bound(solution: Solution) -> None:
    if solution.graph is not None and not solution.load_refusal:
        solution.bounds = analyse(solution.graph)
        solution.load_refusal = solution.bounds.refusal(solution.graph)
        solution.model = None if solution.load_refusal else LoadedGraph(solution.graph, solution.bounds)


def _measure(solution: Solution, model: LoadedGraph, limits: Limits) -> None:
    refusals: list[Refusal | None] = []
    runs: list[list[Shape]] = []
    for decode in solution.case.decodes:
        try:
            runs.append(model.shapes(decode))
            refusals.append(None)
        except Refusal as refusal:
            refusals.append(refusal.with_traceback(None))
    solution.decode_refusals = tuple(refusals)
    solution.elements, solution.multiply_adds = model.check_work(runs, limits)


def _compute(solution: Solution, model: LoadedGraph) -> None:
    refusals = list(solution.decode_refusals)
    results: list[Result] = []
    for index, decode in enumerate(solution.case.decodes):
        try:
            refused = refusals[index]
            results.append(refused.code if refused else model.outputs(decode))
        except Refusal as refusal:
            refusals[index] = refusal.with_traceback(None)
            results.append(refusal.code)
    solution.decode_refusals = tuple(refusals)
    solution.answer = Answer(OK, model.profiles, tuple(results))


def solve_all(solutions: Sequence[Solution], limits: Limits) -> None:
    """Fills in solutions that hold a case, and perhaps the graph that was encoded for it. Raises LimitExceeded.

    Each step takes all the cases, with like graphs together. Its code then stays in the processor's cache, which
    saves a quarter of the time on small ones.
    """
    for solution in solutions:
        _parse(solution)
    alike = sorted(solutions, key=lambda one: [node.op.name for node in one.graph.nodes] if one.graph else [])
    for solution in alike:
        _bound(solution)
    loaded = [(solution, solution.model) for solution in alike if solution.model]
    for solution, model in loaded:
        _measure(solution, model, limits)
    for solution, model in loaded:
        _compute(solution, model)


def solve(case: Case, limits: Limits = DEFAULT_LIMITS, spec: Spec = BUILT_IN) -> Solution:
    """Raises LimitExceeded before it computes any value."""
    solution = Solution(case, spec)
    solve_all([solution], limits)
    return solution
