"""l2norm: division by the Euclidean norm across channels. Provisional."""

from __future__ import annotations

import struct
from math import isqrt
from typing import Any, ClassVar, Self

import numpy as np

from ..integers import I32, Span, magnitude
from ..wire import Payload
from .base import Array, Operator, Stages

_HEAD = struct.Struct("<BBHIQ")


class L2Norm(Operator, frozen=True, kw_only=True):
    """About 2^out_frac * x / sqrt(eps + the sum of x^2 across the channels)."""

    code: ClassVar[int] = 6
    name: ClassVar[str] = "l2norm"

    out_frac: int
    eps: int = 0

    @classmethod
    def parse(cls, payload: Payload, source_channels: int, result_channels: int) -> Self:
        out_frac, *reserved, eps = payload.fields(_HEAD)
        payload.expect("out-frac", out_frac, range(63))
        payload.expect_zero(*reserved)
        return cls(out_frac=out_frac, eps=eps)

    def encode(self) -> bytes:
        return _HEAD.pack(self.out_frac, 0, 0, 0, self.eps)

    def bounds(self, source: Span, source_channels: int) -> Stages:
        one = 1 << self.out_frac
        return {
            "squares": (self.eps, self.eps + source_channels * magnitude(source) ** 2),
            "y": (-one if source[0] < 0 else 0, one if source[1] > 0 else 0),
        }

    def acc32_misses(self) -> list[str]:
        return ["eps"] if self.eps > I32[1] else []

    def evaluate(self, source: Array, span: Span, stages: Stages) -> Array:
        # The norm is then below 2^32, so the dividend stays below 2^63 too.
        fits = stages["squares"][1] < 1 << 63 and magnitude(span) << self.out_frac + 1 <= 1 << 62
        x: Any = source if fits else source.astype(object)
        squares = (x * x).sum(axis=0) + self.eps
        # A norm of 0 comes only from zeros, which any other divisor also takes to 0.
        norm = np.array([isqrt(total) or 1 for total in squares.ravel().tolist()], x.dtype).reshape(squares.shape)
        size = ((abs(x) << self.out_frac + 1) + norm) // (2 * norm)
        result: Array = size.astype(np.int64) * np.sign(source)
        return result

    def describe(self) -> list[str]:
        return [f"out_frac {self.out_frac}, eps {self.eps}"]

    def explain(self, source: Array, channel: int, row: int, column: int) -> list[str]:
        values = source[:, row, column].tolist()
        x, squares = values[channel], sum(value * value for value in values)
        norm = isqrt(self.eps + squares)
        size = ((abs(x) << self.out_frac + 1) + norm) // (2 * norm) if norm else 0
        return [
            f"x = {x}, and n = isqrt(eps + sum of x^2) = isqrt({self.eps} + {squares}) = {norm}",
            f"y = sign(x) * ((2 * |x| * 2^{self.out_frac} + n) // (2 * n)) = {-size if x < 0 else size}"
            if norm
            else "y = 0, since n is 0",
        ]
