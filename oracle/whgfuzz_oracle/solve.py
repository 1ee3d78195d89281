"""A whole case through the oracle, with everything that was learnt on the way."""

from __future__ import annotations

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


def solve(case: Case, limits: Limits = DEFAULT_LIMITS, spec: Spec = BUILT_IN) -> Solution:
    """Raises LimitExceeded before it computes any value."""
    solution = Solution(case, spec)
    try:
        graph = solution.graph = parse(case.graph, spec)
        check_before_bounds(graph)
    except Refusal as refusal:
        # A traceback would tie the solution into a cycle with this frame.
        solution.load_refusal = refusal.with_traceback(None)
        return solution
    bounds = solution.bounds = analyse(graph)
    solution.load_refusal = bounds.refusal(graph)
    if solution.load_refusal:
        return solution
    model = solution.model = LoadedGraph(graph, bounds)
    refusals: list[Refusal | None] = [None] * len(case.decodes)
    runs: list[list[Shape]] = []
    for index, decode in enumerate(case.decodes):
        try:
            runs.append(model.shapes(decode))
        except Refusal as refusal:
            refusals[index] = refusal.with_traceback(None)
    solution.elements, solution.multiply_adds = model.check_work(runs, limits)
    results: list[Result] = []
    for index, decode in enumerate(case.decodes):
        try:
            refused = refusals[index]
            results.append(refused.code if refused else model.outputs(decode))
        except Refusal as refusal:
            refusals[index] = refusal.with_traceback(None)
            results.append(refusal.code)
    solution.decode_refusals = tuple(refusals)
    solution.answer = Answer(OK, model.profiles, tuple(results))
    return solution
