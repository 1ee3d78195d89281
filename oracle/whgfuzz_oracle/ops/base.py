"""What every operator provides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, Self, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ..integers import Span
from ..wire import Payload

Array: TypeAlias = NDArray[np.int64]

# The span of each intermediate quantity, as the hull over the channels. "y", the result, is always there.
Stages: TypeAlias = dict[str, Span]

# Below this many elements, plain integers beat NumPy's cost for each call.
SMALL = 192


class Operator(Struct, frozen=True, gc=False):
    """The defaults describe an operator that keeps the shape and the channel count."""

    code: ClassVar[int]
    name: ClassVar[str]

    @classmethod
    def parse(cls, payload: Payload, source_channels: int, result_channels: int) -> Self:
        raise NotImplementedError

    def encode(self) -> bytes:
        raise NotImplementedError

    def result_channels(self, source_channels: int) -> int:
        return source_channels

    def slack(self, axis: int, extent: int) -> tuple[int, int]:
        """How far the window can move along an axis (negative when it does not fit), and its stride."""
        return extent - 1, 1

    def terms(self) -> int:
        """Multiply-adds for each result element."""
        return 1

    def bounds(self, source: Span, source_channels: int) -> Stages:
        raise NotImplementedError

    def acc32_misses(self) -> list[str]:
        """The parameters that keep this node out of acc32."""
        return []

    def evaluate(self, source: Array, span: Span, stages: Stages) -> Array:
        """`span` holds every value of `source`, and `stages` are its bounds, all of which the load has accepted."""
        raise NotImplementedError

    def describe(self) -> list[str]:
        raise NotImplementedError

    def explain(self, source: Array, channel: int, row: int, column: int) -> list[str]:
        """The arithmetic behind one result element."""
        raise NotImplementedError


def map_elements(function: Callable[[int], int], source: Array) -> Array:
    if source.size < SMALL:
        return np.array(list(map(function, source.ravel().tolist())), np.int64).reshape(source.shape)
    distinct, positions = np.unique(source, return_inverse=True)
    return np.array(list(map(function, distinct.tolist())), np.int64)[positions].reshape(source.shape)


def preview(values: Sequence[int], most: int = 24) -> str:
    shown = ", ".join(map(str, values[:most]))
    return f"[{shown}]" if len(values) <= most else f"[{shown}, ... {len(values)} in all]"
