"""The public functions. Every result has been through both the oracle and a checker, or else a warning says so."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whgfuzz_oracle import codec
from whgfuzz_oracle.arrays import to_array
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.integers import I64, Shape, hull, within
from whgfuzz_oracle.leaning import open_rules as rules_of_solution
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.solve import Solution, solve
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case, Decode, Limits, Tensor

from ._core.agreement import agree
from ._core.differences import first_difference
from ._core.errors import ComputedOnce
from ._core.explain import describe
from ._core.outcomes import UNSUPPORTED
from ._core.records import plain
from ._core.scope import Names, Scope
from ._core.tensors import exact_tensor
from ._core.vector import Vector, answer_in, case_in, vector_of
from ._targets.kernel import kernel_answering
from ._targets.python import Implementation, answer_of
from ._targets.serve import serve
from ._targets.specs import SpecLike, spec_from
from ._targets.tracing import Recorder

TensorLike: TypeAlias = Tensor | ArrayLike


def _decode(inputs: Iterable[TensorLike], scalars: Iterable[int] = ()) -> Decode:
    if isinstance(inputs, np.ndarray | Tensor):
        raise TypeError("a decode is a list with one array for each input, so write [array]")
    tensors = tuple(map(exact_tensor, inputs))
    for tensor in tensors:
        if min(tensor.shape, default=0) < 0 or prod(tensor.shape) != len(tensor.data):
            raise ValueError(f"a tensor has the shape {list(tensor.shape)} and {len(tensor.data)} values")
        if tensor.data and not within(hull(tensor.data), I64):
            raise ValueError("a tensor holds a value outside i64")
    numbers = tuple(map(operator.index, scalars))
    if numbers and not within(hull(numbers), I64):
        raise ValueError("a scalar is outside i64")
    return Decode(tensors, numbers)


def encode(graph: Graph, *, spec: SpecLike = None) -> bytes:
    """The graph's bytes, whether or not it would load. Raises ValueError for a value that its field cannot hold."""
    return codec.encode(plain(graph), spec_from(spec))


def parse(data: bytes, *, spec: SpecLike = None) -> Graph:
    """The graph in `data`. Raises Refusal when one of load steps 1 to 4 fails."""
    return codec.parse(data, spec_from(spec))


def bytes_of(graph: Graph | bytes, spec: SpecLike) -> bytes:
    return encode(graph, spec=spec) if isinstance(graph, Graph) else bytes(memoryview(graph))


def warn_if_computed_once(solution: Solution) -> Solution:
    if solution.computed_once:
        text = f"no checker confirms the spec {solution.spec.name}, so what it expects is computed once"
        warnings.warn(text, ComputedOnce, stacklevel=1)
    return solution


def _agreed(case: Case, limits: Limits, spec: SpecLike) -> Solution:
    return warn_if_computed_once(agree(case, limits, spec_from(spec)))


class Model:
    """A loaded graph. `load` makes one."""

    def __init__(self, solution: Solution, limits: Limits) -> None:
        if solution.model is None:
            assert solution.load_refusal is not None
            raise solution.load_refusal
        self._loaded = solution.model
        self._data = solution.case.graph
        self._limits, self._spec = limits, solution.spec

    @property
    def graph(self) -> Graph:
        return self._loaded.graph

    @property
    def profiles(self) -> tuple[str, ...]:
        return self._loaded.profiles

    @property
    def intervals(self) -> tuple[tuple[int, int], ...]:
        """Each tensor's (lo, hi), by id."""
        return tuple(span for _, span in sorted(self._loaded.bounds.intervals.items()))

    def shapes(self, input_shapes: Sequence[Sequence[int]], scalars: Sequence[int] = ()) -> list[Shape]:
        """Each tensor's shape, by id. Raises Refusal for a geometry_mismatch."""
        return decode_shapes(self.graph, [tuple(map(operator.index, shape)) for shape in input_shapes], scalars)

    def evaluate(self, *inputs: TensorLike, scalars: Iterable[int] = ()) -> list[NDArray[np.int64]]:
        """The outputs for one (channels, height, width) array for each input. Raises Refusal or LimitExceeded."""
        solution = _agreed(Case(self._data, (_decode(inputs, scalars),)), self._limits, self._spec)
        (result,) = solution.answer.results
        if isinstance(result, str):
            assert solution.first_refusal is not None
            raise solution.first_refusal
        return [to_array(tensor).copy() for tensor in result]


def load(graph: Graph | bytes, *, limits: Limits = DEFAULT_LIMITS, spec: SpecLike = None) -> Model:
    """Runs the eight load steps. Raises Refusal."""
    return Model(_agreed(Case(bytes_of(graph, spec)), limits, spec), limits)


def make_vector(
    graph: Graph | bytes,
    *decodes: Decode | Sequence[TensorLike],
    id: str = "own/manual/0",
    limits: Limits = DEFAULT_LIMITS,
    spec: SpecLike = None,
) -> Vector:
    """A vector with its expectations. Each decode is a Decode or a list of inputs; a refused graph keeps none."""
    checked = [_decode(one.inputs, one.scalars) if isinstance(one, Decode) else _decode(one) for one in decodes]
    solution = _agreed(Case(bytes_of(graph, spec), tuple(checked)), limits, spec)
    return vector_of(id, solution.case, solution.answer)


def open_rules(vector: Vector, *, limits: Limits = DEFAULT_LIMITS, spec: SpecLike = None) -> tuple[str, ...]:
    """The open rules that the vector leans on. With none, it is attested."""
    return rules_of_solution(solve(case_in(vector), limits, spec_from(spec)))


def explain(subject: Vector | Graph | bytes, *, limits: Limits = DEFAULT_LIMITS, spec: SpecLike = None) -> str:
    """The description that `whgfuzz show` prints."""
    case = case_in(subject) if isinstance(subject, Vector) else Case(bytes_of(subject, spec))
    return "\n".join(describe(agree(case, limits, spec_from(spec))))


def _explanation(vector: Vector, spec: SpecLike) -> str:
    if solve(case_in(vector), spec=spec_from(spec)).answer != answer_in(vector):
        return "whgfuzz reads this vector otherwise. If it was made with a spec, pass spec= to have it explained."
    return explain(vector, spec=spec)


def assert_conforms(
    implementation: Implementation, vector: Vector, *, any_refusal: bool = False, spec: SpecLike = None
) -> None:
    """Raises AssertionError with the first difference, or NotImplementedError for an unsupported graph."""
    __tracebackhide__ = True
    actual = answer_of(implementation, case_in(vector))
    if actual.load == UNSUPPORTED:
        raise NotImplementedError(f"{vector.id}: the implementation does not support this graph")
    if difference := first_difference(answer_in(vector), actual, any_refusal=any_refusal):
        raise AssertionError(f"{vector.id}: {difference.outcome}: {difference.detail}\n{_explanation(vector, spec)}")


def serve_conv(
    accumulate: Callable[..., ArrayLike], *, domain: Names = None, spec: SpecLike = None, feedback: bool = False
) -> None:
    """Acts as a target on standard input, with `accumulate(x, weights, stride=, pad=, groups=)` as conv's accumulator.

    whgfuzz does all the rest, and declines a graph outside the domain. With `feedback`, replies report the edges
    and constants of the Python code that `accumulate` runs.
    """
    scope = Scope(spec=spec_from(spec)).refined(domain=domain)
    recorder = Recorder(tracing=feedback)
    serve(lambda: kernel_answering(recorder.watching(accumulate), scope.spec), scope, DEFAULT_LIMITS, recorder)
