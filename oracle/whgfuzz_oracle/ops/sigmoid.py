"""sigmoid in fixed point. Provisional."""

from __future__ import annotations

import struct
from typing import ClassVar, Self

from ..integers import Span
from ..wire import Payload
from .base import Array, Operator, Stages, map_elements
from .decay import MAX_IN_FRAC, ONE, decay

_HEAD = struct.Struct("<BBH")


class Sigmoid(Operator, frozen=True, kw_only=True):
    """About 2^out_frac / (1 + exp(-x / 2^in_frac))."""

    code: ClassVar[int] = 4
    name: ClassVar[str] = "sigmoid"

    in_frac: int
    out_frac: int

    @classmethod
    def parse(cls, payload: Payload, source_channels: int, result_channels: int) -> Self:
        in_frac, out_frac, zero = payload.fields(_HEAD)
        payload.expect("in-frac", in_frac, range(MAX_IN_FRAC + 1))
        payload.expect("out-frac", out_frac, range(31))
        payload.expect_zero(zero)
        return cls(in_frac=in_frac, out_frac=out_frac)

    def encode(self) -> bytes:
        return _HEAD.pack(self.in_frac, self.out_frac, 0)

    def bounds(self, source: Span, source_channels: int) -> Stages:
        return {"y": (0, 1 << self.out_frac)}

    def at(self, x: int) -> int:
        divisor = ONE + decay(abs(x), self.in_frac)
        upper = ((ONE << self.out_frac) + (divisor >> 1)) // divisor
        return upper if x >= 0 else (1 << self.out_frac) - upper

    def evaluate(self, source: Array, span: Span, stages: Stages) -> Array:
        return map_elements(self.at, source)

    def describe(self) -> list[str]:
        return [f"in_frac {self.in_frac}, out_frac {self.out_frac}"]

    def explain(self, source: Array, channel: int, row: int, column: int) -> list[str]:
        x = int(source[channel, row, column])
        return [
            f"x = {x}, so d = 2^30 + decay(|x|, {self.in_frac}) = {ONE + decay(abs(x), self.in_frac)}",
            f"s = (2^{30 + self.out_frac} + (d >> 1)) // d = {self.at(abs(x))}",
            f"y = {'s' if x >= 0 else f'2^{self.out_frac} - s'} = {self.at(x)}",
        ]
