"""elu in fixed point. Provisional."""

from __future__ import annotations

import struct
from typing import ClassVar, Self

from ..integers import I32, Span
from ..wire import Payload
from .base import Array, Operator, Stages, map_elements
from .decay import MAX_IN_FRAC, ONE, decay

_HEAD = struct.Struct("<BBHI")


class Elu(Operator, frozen=True, kw_only=True):
    """x when it is not negative, else about alpha * (exp(x / 2^in_frac) - 1)."""

    code: ClassVar[int] = 5
    name: ClassVar[str] = "elu"

    in_frac: int
    alpha: int

    @classmethod
    def parse(cls, payload: Payload, source_channels: int, result_channels: int) -> Self:
        in_frac, zero_byte, zero_half, alpha = payload.fields(_HEAD)
        payload.expect("in-frac", in_frac, range(MAX_IN_FRAC + 1))
        payload.expect_zero(zero_byte, zero_half)
        return cls(in_frac=in_frac, alpha=alpha)

    def encode(self) -> bytes:
        return _HEAD.pack(self.in_frac, 0, 0, self.alpha)

    def bounds(self, source: Span, source_channels: int) -> Stages:
        return {"y": (-self.alpha if source[0] < 0 else source[0], max(source[1], 0))}

    def acc32_misses(self) -> list[str]:
        return ["alpha"] if self.alpha > I32[1] else []

    def at(self, x: int) -> int:
        return x if x >= 0 else -((self.alpha * (ONE - decay(-x, self.in_frac)) + (ONE >> 1)) >> 30)

    def evaluate(self, source: Array, span: Span, stages: Stages) -> Array:
        return map_elements(self.at, source)

    def describe(self) -> list[str]:
        return [f"in_frac {self.in_frac}, alpha {self.alpha}"]

    def explain(self, source: Array, channel: int, row: int, column: int) -> list[str]:
        x = int(source[channel, row, column])
        if x >= 0:
            return [f"y = x = {x}"]
        return [
            f"x = {x}, so d = decay(-x, {self.in_frac}) = {decay(-x, self.in_frac)}",
            f"y = -(({self.alpha} * (2^30 - d) + 2^29) >> 30) = {self.at(x)}",
        ]
