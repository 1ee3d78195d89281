"""What can be read off one node of a solved case. Each part is worked out when it is first asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from whgfuzz_oracle.arrays import Array, from_array
from whgfuzz_oracle.authoring import Division, exact, watching_divisions, watching_roots
from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.errors import LimitExceeded, Refusal
from whgfuzz_oracle.graph import Clamp, Graph, Require, TensorSpec
from whgfuzz_oracle.integers import Shape, Span, magnitude
from whgfuzz_oracle.model import LoadedGraph
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.solve import Solution, solve
from whgfuzz_oracle.values import Decode, Limits, Tensor
from whgfuzz_strategies.quantities import Facts
from whgfuzz_strategies.rewriting import Program

from .spot import Spot

# An operator's own arithmetic runs in Python, so its roundings are watched on at most this many values.
# One that needs its whole source gets all of it. A limit there would seem to be the edge of a bug.
_MOST_WATCHED = 2048
# A few times a value of this width still fits a word.
_ROOMY_BITS = 60
_AFFORDABLE = Limits(elements=1 << 22, multiply_adds=1 << 28)


class Roundings(NamedTuple):
    """What a node divides, by what, and the remainders. They are words only where those have room to spare."""

    dividends: NDArray[Any]
    divisors: NDArray[Any]
    rests: NDArray[Any]


class Run:
    """A case whose graph is well wired. Shapes and values are those of the last of `decodes` that has any."""

    def __init__(self, solution: Solution, graph: Graph, decodes: Sequence[Decode]) -> None:
        self.solution, self.graph, self._decodes = solution, graph, decodes
        self.facts = Facts(graph, solution.case.decodes, solution.bounds)

    @cached_property
    def _latest(self) -> tuple[Decode, list[Shape]] | None:
        model = self.solution.model
        for decode in reversed(self._decodes):
            with suppress(Refusal):
                return (decode, model.shapes(decode)) if model else None
        return None

    @property
    def decode(self) -> Decode | None:
        return self._latest and self._latest[0]

    @property
    def shapes(self) -> list[Shape] | None:
        return self._latest and self._latest[1]

    @cached_property
    def values(self) -> dict[int, Array] | None:
        """Every tensor, with requires acting as clamps."""
        model = self.solution.model
        if model is None or self.decode is None:
            return None
        tensors = [replace(spec, check=Clamp(*spec.check.span)) if spec.check else spec for spec in self.graph.tensors]
        try:
            return LoadedGraph(replace(self.graph, tensors=tuple(tensors)), model.bounds).values(self.decode)
        except Refusal:
            return None


class View:
    def __init__(self, run: Run, index: int) -> None:
        self.run, self.index, self.graph = run, index, run.graph
        self.node = run.graph.nodes[index]
        self.op = self.node.op

    def spot(self) -> Spot:
        solution = self.run.solution
        return Spot(Program(self.graph, solution.case.decodes), self.index, solution.spec)

    @cached_property
    def feeder(self) -> View | None:
        makers = (index for index, node in enumerate(self.graph.nodes) if node.result == self.node.source)
        return next((View(self.run, index) for index in makers), None)

    def number(self, field: str) -> int | None:
        """A field of the patterns' vocabulary, for the first source."""
        return next(iter(self.run.facts.numbers(self.node, field)), None)

    def extent(self, tensor: int, axis: int) -> int | None:
        shapes = self.run.shapes
        return shapes[tensor][1 + axis] if shapes else None

    @property
    def stages(self) -> Mapping[str, Span]:
        bounds = self.run.solution.bounds
        return bounds.stages[self.index] if bounds and self.index < len(bounds.stages) else {}

    @property
    def source(self) -> Array | None:
        values = self.run.values
        return values[self.node.source] if values else None

    @cached_property
    def unchecked(self) -> Array | None:
        """The result before its check."""
        model, values, decode = self.run.solution.model, self.run.values, self.run.decode
        if not (model and values and decode):
            return None
        if self.graph.tensors[self.node.result].check is None:
            return values[self.node.result]
        return model.run_node(self.index, values, decode.scalars)

    @cached_property
    def sums(self) -> Array | None:
        """The accumulator, for an operator that is known to end in its block."""
        source, bounds = self.source, self.run.solution.bounds
        if source is None or bounds is None:
            return None
        if isinstance(self.op, Conv):
            return self.op.accumulate(source, bounds.intervals[self.node.source], self.stages["partial"])
        return source if self.op.name == BARE_BLOCK and self.op.name in self.run.solution.spec.built_in_names else None

    @cached_property
    def roundings(self) -> Roundings | None:
        if (sums := self.sums) is not None:
            (block,) = self.op.blocks().values()
            is_narrow = max(magnitude(self.stages["product"]).bit_length(), *block.shifts) <= _ROOMY_BITS
            kind = np.int64 if is_narrow else object
            pre, multiplier, shift, _ = np.array(block.by_channel(len(sums)), kind).T[:, :, None]
            products = (sums.reshape(len(sums), -1).astype(kind) + pre) * multiplier
            return Roundings(products, 1 << shift, products & (1 << shift) - 1)
        divisions, _ = self._watched
        if not divisions:
            return None
        dividends, divisors = exact([one.dividend for one in divisions]), exact([one.divisor for one in divisions])
        return Roundings(dividends, divisors, dividends % divisors)

    @property
    def radicands(self) -> list[int]:
        """What the node takes square roots of."""
        return [] if self.sums is not None else self._watched[1]

    @cached_property
    def _watched(self) -> tuple[list[Division], list[int]]:
        values, decode = self.run.values, self.run.decode
        if not (values and decode):
            return [], []
        sources = [values[source] for source in self.node.sources]
        with watching_divisions() as divisions, watching_roots() as radicands:
            if hasattr(self.op, "at"):
                plane = sources[0][0].size
                for at in range(0, sources[0].size, sources[0].size // _MOST_WATCHED + 1):
                    self.op.at_for(at // plane, decode.scalars)(*[int(source.flat[at]) for source in sources])
            else:
                self.op.whole_result(sources, decode.scalars)
        return divisions, radicands


def views_of(solution: Solution, decode: int | None = None) -> list[View]:
    """One for each node, unless the graph is malformed."""
    refusal, graph, decodes = solution.load_refusal, solution.graph, solution.case.decodes
    if graph is None or (refusal and refusal.step is not None and refusal.step <= 6):
        return []
    run = Run(solution, graph, decodes if decode is None else decodes[decode : decode + 1])
    return [View(run, index) for index in range(len(graph.nodes))]


def view_at(spot: Spot) -> View | None:
    """None if it is malformed, or too large to be worth computing here."""
    if (case := spot.case()) is None:
        return None
    try:
        views = views_of(solve(case, _AFFORDABLE, spot.spec))
    except LimitExceeded:
        return None
    return views[spot.index] if views else None


def source_as_input(spot: Spot) -> tuple[TensorSpec, list[Tensor]] | None:
    """An input that can stand for the node's source: the same interval, and the same values in each decode."""
    view, source = view_at(spot), spot.node.source
    if view is None or (model := view.run.solution.model) is None or view.run.solution.first_refusal:
        return None
    values = [from_array(model.values(decode)[source]) for decode in spot.program.decodes]
    return TensorSpec(spot.source_channels[0], Require(*model.bounds.intervals[source])), values
