"""What the passes work on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from msgspec import field
from msgspec.structs import replace

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Check, Clamp, Node, Require
from whgfuzz_oracle.integers import I64, Span, clip
from whgfuzz_oracle.model import LoadedGraph
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.stages import Stages
from whgfuzz_oracle.values import GEOMETRY_MISMATCH, Case, Decode
from whgfuzz_strategies.rewriting import Editor, Program, Rewritten

from .._core.differences import Difference, position_of


class Subject(Program, frozen=True):
    """The best case so far, for a graph that passes load steps 1 to 6."""

    solution: Solution
    difference: Difference | None
    _cache: list[list[dict[int, Array]] | None] = field(default_factory=list)

    def computed(self) -> list[dict[int, Array]] | None:
        """Every tensor of every decode, with requires acting as clamps. None if a decode has the wrong geometry."""
        if not self._cache:
            self._cache.append(self._compute())
        return self._cache[0]

    def _compute(self) -> list[dict[int, Array]] | None:
        model = self.solution.model
        if not self.decodes:
            return []
        if model is None or GEOMETRY_MISMATCH in self.solution.answer.results:
            return None
        tensors = [replace(spec, check=Clamp(*spec.check.span)) if spec.check else spec for spec in self.graph.tensors]
        lenient = LoadedGraph(replace(self.graph, tensors=tuple(tensors)), model.bounds)
        return [self._values_or_stand_ins(lenient, decode) for decode in self.decodes]

    def _values_or_stand_ins(self, model: LoadedGraph, decode: Decode) -> dict[int, Array]:
        try:
            return model.values(decode)
        except Refusal:
            # An operator refuses the decode, and may well do so whatever its sources hold.
            shapes = model.shapes(decode)
            return {at: np.full(shapes[at], clip(0, span), np.int64) for at, span in model.bounds.intervals.items()}

    def has_result_bounds(self, node: Node) -> bool:
        bounds, index = self.solution.bounds, self.graph.nodes.index(node)
        return bounds is not None and index < len(bounds.stages) and bounds.stages[index].unmet is None

    def stages_of(self, node: Node) -> Stages:
        """For a node whose sources have intervals."""
        assert self.solution.bounds is not None
        return self.solution.bounds.stages[self.graph.nodes.index(node)]

    def unchecked_result(self, node: Node, values: dict[int, Array], decode: Decode) -> Array:
        assert self.solution.bounds is not None
        spans = [self.solution.bounds.intervals[source] for source in node.sources]
        return node.op.run([values[source] for source in node.sources], spans, self.stages_of(node), decode.scalars)

    def interval(self, tensor: int) -> Span | None:
        return self.solution.bounds.intervals.get(tensor) if self.solution.bounds else None

    def wrong_element(self) -> tuple[int, list[int]] | None:
        """The output tensor and the position of the first wrong value."""
        found = self.difference
        if found is None or found.decode is None or found.output is None or found.element is None:
            return None
        result = self.solution.answer.results[found.decode : found.decode + 1]
        # Under a reference, our own result may have other outputs.
        if not result or isinstance(result[0], str) or found.output >= len(result[0]):
            return None
        if found.element >= len(result[0][found.output].data):
            return None
        return self.graph.outputs[found.output], position_of(found.element, result[0][found.output].shape)

    def is_input(self, tensor: int) -> bool:
        return any(entry.tensor == tensor for entry in self.graph.inputs)


Candidate: TypeAlias = Case | Editor | Rewritten
Pass: TypeAlias = Callable[[Subject], Iterator[Candidate]]


def required(span: Span) -> Check:
    return Require(max(span[0], I64[0]), min(span[1], I64[1]))


def descent(value: int) -> list[int]:
    """Half of the value, a quarter, and so on down to 1."""
    return [value >> bits for bits in range(1, value.bit_length())]


def subranges(count: int) -> list[range]:
    """Shorter runs of `range(count)`, the boldest first, so that a threshold or a leftover is found in few steps."""
    if count < 2:
        return []
    singles = [range(at, at + 1) for at in (range(count) if count <= 6 else (0, count - 1))]
    singles += [range(at, at + 2) for at in range(count - 1)] if 2 < count <= 8 else []
    short = [length for bits in range(1, count.bit_length()) for length in (1 << bits, (1 << bits) + 1)]
    halves = [range(count // 2), range(count // 2, count)]
    ends = [run for length in short if length < count for run in (range(length), range(count - length, count))]
    trims = [run for cut in descent(count) for run in (range(count - cut), range(cut, count))]
    return list(dict.fromkeys(singles + halves + ends + trims))
