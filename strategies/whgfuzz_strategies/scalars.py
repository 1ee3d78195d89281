"""Scalars for a decode, such that the graph's operators accept them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from whgfuzz_oracle.arrays import to_array
from whgfuzz_oracle.errors import LimitExceeded, Refusal
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.integers import I64, clip, hull
from whgfuzz_oracle.model import load_parsed
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.values import DEFAULT_LIMITS, Tensor

from .choices import Choices
from .numbers import either_sign, of_bits
from .reading import constants_of, integer_values

_MOST_TRIES = 24


class NotedScalars(tuple[int, ...]):
    """Notes which of them are read."""

    read: list[int]

    def __new__(cls, values: Iterable[int]) -> Self:
        scalars = super().__new__(cls, values)
        scalars.read = []
        return scalars

    def __getitem__(self, at: Any) -> Any:
        value = super().__getitem__(at)
        self.read += range(len(self))[at] if isinstance(at, slice) else [at % len(self)]
        return value

    def __iter__(self) -> Iterator[int]:
        self.read += range(len(self))
        return super().__iter__()


def _likely_scalar(c: Choices, op: Operator) -> int:
    """What an operator accepts mostly lies between two of its own numbers."""
    numbers = integer_values(op)
    if not numbers or c.chance(0.3):
        numbers = [*numbers, *constants_of(type(op)), -9, 1, 99, either_sign(c, of_bits(c, c.integer(1, 63)))]
    lo, hi = hull([clip(c.pick(numbers), I64), clip(c.pick(numbers), I64)])
    return c.integer(lo, hi)


def random_scalars(c: Choices, graph: Graph, tensors: Sequence[Tensor]) -> tuple[int, ...]:
    readers = [node.op for node in graph.nodes if node.op.takes("scalars")]
    if not readers:
        return tuple(c.integers(graph.scalars, -99, 99))
    scalars = [_likely_scalar(c, c.pick(readers)) for _ in range(graph.scalars)]
    try:
        model = load_parsed(graph)
        model.check_work([decode_shapes(graph, [tensor.shape for tensor in tensors])], DEFAULT_LIMITS)
    except (Refusal, LimitExceeded):
        return tuple(scalars)
    arrays = [to_array(tensor) for tensor in tensors]
    for _ in range(_MOST_TRIES):
        noted = NotedScalars(scalars)
        try:
            model.run(arrays, noted)
            break
        except Refusal as refusal:
            if not (refusal.condition.startswith("operator-") and noted.read):
                break
        scalars[noted.read[-1] if c.chance(0.8) else c.pick(noted.read)] = _likely_scalar(c, c.pick(readers))
    return tuple(scalars)
