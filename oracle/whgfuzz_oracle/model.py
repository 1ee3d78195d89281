"""Loading a graph and running it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .arrays import Array, from_array, to_array
from .authoring import Unmet
from .bounds import Bounds, analyse
from .codec import parse
from .errors import LimitExceeded, Refusal
from .graph import Check, Clamp, Graph
from .integers import Shape, hull
from .shapes import declared_misfits, decode_shapes
from .spec import BUILT_IN, Spec
from .structure import check_channels, check_wiring
from .values import ACC64_ONLY, BOTH_PROFILES, FIELD_RANGE, Decode, Limits, Tensor


class LoadedGraph:
    """A graph that has passed all eight load steps."""

    __slots__ = ("bounds", "graph")

    def __init__(self, graph: Graph, bounds: Bounds) -> None:
        self.graph = graph
        self.bounds = bounds

    @property
    def profiles(self) -> tuple[str, ...]:
        return ACC64_ONLY if self.bounds.acc32_misses else BOTH_PROFILES

    def shapes(self, decode: Decode) -> list[Shape]:
        return decode_shapes(self.graph, [tensor.shape for tensor in decode.inputs], decode.scalars)

    def check_work(self, runs: Iterable[Sequence[Shape]], limits: Limits) -> tuple[int, int]:
        """The elements and multiply-adds of decodes with these shapes. Raises LimitExceeded for too many."""
        elements = multiply_adds = 0
        for shapes in runs:
            sizes = [channels * height * width for channels, height, width in shapes]
            elements += sum(sizes)
            multiply_adds += sum([sizes[node.result] * node.op.count_from("terms") for node in self.graph.nodes])
        for name, flag, needed, most in (
            ("elements", "--max-elements", elements, limits.elements),
            ("multiply-adds", "--max-multiply-adds", multiply_adds, limits.multiply_adds),
        ):
            if needed > most:
                raise LimitExceeded(f"the vector needs {needed} {name}, past the limit of {most} ({flag} raises it)")
        return elements, multiply_adds

    def checked_inputs(self, inputs: Sequence[Array]) -> dict[int, Array]:
        """Raises Refusal."""
        tensors, entries = self.graph.tensors, self.graph.inputs
        return {
            one.tensor: checked(array, tensors[one.tensor].check, one.tensor, "input")
            for one, array in zip(entries, inputs)
        }

    def run_node(self, index: int, values: Mapping[int, Array], scalars: Sequence[int]) -> Array:
        """Its result before any check. Raises Refusal."""
        node, intervals = self.graph.nodes[index], self.bounds.intervals
        sources = node.sources
        try:
            return node.op.run(
                [values[at] for at in sources], [intervals[at] for at in sources], self.bounds.stages[index], scalars
            )
        except Unmet as unmet:
            condition = "operator-range" if unmet.code == FIELD_RANGE else "operator-geometry"
            raise Refusal(condition, f"node {index}: {unmet.reason}") from None

    def run(self, inputs: Sequence[Array], scalars: Sequence[int]) -> dict[int, Array]:
        """Every tensor by id, for inputs whose shapes are settled. Raises Refusal."""
        values, tensors = self.checked_inputs(inputs), self.graph.tensors
        for index, node in enumerate(self.graph.nodes):
            values[node.result] = checked(
                self.run_node(index, values, scalars), tensors[node.result].check, node.result, "result"
            )
        return values

    def values(self, decode: Decode) -> dict[int, Array]:
        return self.run([to_array(tensor) for tensor in decode.inputs], decode.scalars)

    def outputs(self, decode: Decode) -> tuple[Tensor, ...]:
        values = self.values(decode)
        return tuple([from_array(values[tensor]) for tensor in self.graph.outputs])


def checked(array: Array, check: Check | None, tensor: int, role: str) -> Array:
    if check is None:
        return array
    if isinstance(check, Clamp):
        return np.minimum(np.maximum(array, check.lo), check.hi)
    # On a short array, two reductions cost more than a list does.
    lo, hi = hull(array.ravel().tolist()) if array.size < 64 else (int(array.min()), int(array.max()))
    if lo < check.lo or hi > check.hi:
        stray = lo if lo < check.lo else hi
        raise Refusal(f"{role}-require", f"tensor {tensor} holds {stray}, outside its require {list(check.span)}")
    return array


def check_before_bounds(graph: Graph) -> None:
    """Load steps 5 to 7."""
    check_wiring(graph)
    check_channels(graph)
    for misfit in declared_misfits(graph):
        raise Refusal("declared-misfit", f"{misfit} at the declared extent")


def load_parsed(graph: Graph) -> LoadedGraph:
    """Load steps 5 to 8, for a graph whose records are known to be valid."""
    check_before_bounds(graph)
    bounds = analyse(graph)
    if refusal := bounds.refusal(graph):
        raise refusal
    return LoadedGraph(graph, bounds)


def load(data: bytes, spec: Spec = BUILT_IN) -> LoadedGraph:
    return load_parsed(parse(data, spec))
