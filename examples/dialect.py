"""The example dialect (docs/dialect.md) as a spec: whgfuzz generate --spec examples/dialect.py -o corpus

It is nobody's real format. It differs from the built-in operators in each way that a real one might.
"""

import sys
from math import isqrt
from pathlib import Path
from typing import Annotated

from whgfuzz.spec import (
    I16,
    I32,
    U8,
    U16,
    U32,
    U64,
    ArrayOf,
    Operator,
    Requant,
    Rounding,
    Spec,
    Zeros,
    exact,
    need,
    round_shift,
    stage,
)

spec = Spec("example-dialect", scalars=16, checker=[sys.executable, Path(__file__).with_name("dialect_checker.py")])

TIES_UP, TIES_EVEN = 1, 2


def exp2(a, frac):
    """About 2^32 * exp(-a / 2^frac)."""
    a = (a * 47274) >> 15
    k = a >> frac
    r = ((a - (k << frac)) << 16) >> frac
    return 0 if k > 32 else (2**32 - 43024 * r + ((10256 * r * r) >> 16)) >> k


@spec.operator(code=2, sources=2)
class Add(Operator):
    first: Requant
    second: Requant

    def bounds(self, a, b):
        (a_lo, a_hi), (b_lo, b_hi) = self.first.bounds(a), self.second.bounds(b)
        return a_lo + b_lo, a_hi + b_hi

    def at(self, a, b, channel):
        return self.first.apply(a, channel) + self.second.apply(b, channel)


@spec.operator(code=3)
class Rq(Operator):
    channels: Annotated[int, U32(equals=lambda node: node.result_channels)]
    requant: Requant

    def bounds(self, x):
        return self.requant.bounds(x)

    def at(self, x, channel):
        return self.requant.apply(x, channel)


@spec.operator(code=4)
class Sigmoid(Operator):
    in_frac: Annotated[int, U8(most=62)]
    out_frac: Annotated[int, U8(most=30)]
    mode: Annotated[int, Rounding(), Zeros(1)]

    def bounds(self, x):
        return 0, 2**self.out_frac

    def at(self, x):
        upper = round_shift(2**64 // (2**32 + exp2(abs(x), self.in_frac)), 32 - self.out_frac, self.mode)
        return upper if x >= 0 else 2**self.out_frac - upper


@spec.operator(code=5)
class Shuffle(Operator):
    r: Annotated[int, U32(least=1, most=8)]

    def result_channels(self, channels):
        need(channels % self.r**2 == 0, f"{channels} channels are no multiple of {self.r}^2")
        return channels // self.r**2

    def result_extent(self, axis, extent):
        return extent * self.r

    def bounds(self, x):
        return x

    def evaluate(self, x):
        r, (_, height, width) = self.r, x.shape
        return x.reshape(-1, r, r, height, width).transpose(0, 3, 1, 4, 2).reshape(-1, height * r, width * r)


@spec.operator(code=6)
class Elu(Operator):
    frac: Annotated[int, U8(most=32), Zeros(3)]

    def bounds(self, x):
        return self.at(x.lo), self.at(x.hi)

    def at(self, x):
        return x if x >= 0 else round_shift(exp2(-x, self.frac) - 2**32, 32 - self.frac, TIES_UP)


@spec.operator(code=7)
class Lut16(Operator):
    table: Annotated[tuple[int, ...], ArrayOf(I16(), count=257)]

    def bounds(self, x):
        need(x.lo >= -32768 and x.hi <= 32768, f"its source spans {list(x)}, past [-32768, 32768]")
        return min(self.table), max(self.table)

    def at(self, x):
        index, fraction = divmod(x + 32768, 256)
        start = self.table[index]
        if fraction == 0:
            return start
        return start + round_shift((self.table[index + 1] - start) * fraction, 8, TIES_UP)


@spec.operator(code=8)
class L2Norm(Operator):
    eps: Annotated[int, U64(least=1, acc32=True)]
    out_frac: Annotated[int, U16(most=30)]
    groups: Annotated[int, U16(least=1)]

    def bounds(self, x):
        need(x.channels % self.groups == 0, f"{self.groups} groups do not divide {x.channels} channels")
        stage("squares", (self.eps, self.eps + x.channels // self.groups * x.magnitude**2), most=2**127 - 1)
        return -(2**self.out_frac), 2**self.out_frac

    def evaluate(self, x):
        grouped = x.reshape(self.groups, len(x) // self.groups, -1)
        squares = self.eps + (grouped * grouped).sum(axis=1, keepdims=True)
        norms = exact([isqrt(total << 32) for total in squares.flat], *squares.shape)
        return ((grouped << (self.out_frac + 16)) // norms).reshape(x.shape)


@spec.operator(code=9)
class Gain(Operator):
    index: Annotated[int, U16(most=lambda node: node.scalars - 1)]
    shift: Annotated[int, U16(most=63)]
    least: Annotated[int, I32()]
    most: Annotated[int, I32(least=lambda node: node.least)]

    def bounds(self, x):
        corners = [round_shift(end * scalar, self.shift, TIES_EVEN) for end in x for scalar in (self.least, self.most)]
        return min(corners), max(corners)

    def at(self, x, scalars):
        scalar = scalars[self.index]
        need(self.least <= scalar <= self.most, f"scalar {self.index} is {scalar}, outside [{self.least}, {self.most}]")
        return round_shift(x * scalar, self.shift, TIES_EVEN)
