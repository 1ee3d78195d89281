"""rq: requantisation on its own. Provisional."""

from __future__ import annotations

from typing import ClassVar, Self

from ..integers import Span
from ..wire import Payload
from .base import Array, Operator, Stages
from .requant import Requant


class Rq(Operator, frozen=True):
    """Requantises each value."""

    code: ClassVar[int] = 2
    name: ClassVar[str] = "rq"

    requant: Requant = Requant()

    @classmethod
    def parse(cls, payload: Payload, source_channels: int, result_channels: int) -> Self:
        return cls(Requant.parse(payload, result_channels))

    def encode(self) -> bytes:
        return self.requant.encode()

    def bounds(self, source: Span, source_channels: int) -> Stages:
        return self.requant.bounds([source] * self.requant.distinct_channels())

    def acc32_misses(self) -> list[str]:
        return self.requant.acc32_misses()

    def evaluate(self, source: Array, span: Span, stages: Stages) -> Array:
        return self.requant.apply(source, stages)

    def describe(self) -> list[str]:
        return self.requant.describe()

    def explain(self, source: Array, channel: int, row: int, column: int) -> list[str]:
        acc = int(source[channel, row, column])
        return [f"acc = x = {acc}", *self.requant.explain(acc, channel)]
