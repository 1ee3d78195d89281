"""A spec whose operators are unlike the example dialect's."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from whgfuzz.spec import I16, U8, U16, ArrayOf, Operator, Requant, Rounding, Spec, need, padded, round_divide, stage

spec = Spec("layers")
spec.drop("lut16")
spec.renumber(elu=20)
STEPS = 4


@spec.operator(code=3, sources=range(2, 5))
class Concat(Operator):
    def result_channels(self, *channels):
        return sum(channels)

    def bounds(self, *sources):
        return min(x.lo for x in sources), max(x.hi for x in sources)

    def evaluate(self, *sources):
        return np.concatenate(sources)


@spec.operator(code=10)
class Pool(Operator):
    kernel: Annotated[int, U16(least=1)]
    stride: Annotated[int, U16(least=1)]
    mode: Annotated[int, Rounding()]

    def result_extent(self, axis, extent):
        return (extent - self.kernel) // self.stride + 1

    def terms(self):
        return self.kernel**2

    def bounds(self, x):
        total = x.lo * self.terms(), x.hi * self.terms()
        stage("sum", total, least=-(2**63), most=2**63 - 1, acc32_least=-(2**31), acc32_most=2**31 - 1)
        return x

    def evaluate(self, x):
        windows = np.lib.stride_tricks.sliding_window_view(x, (self.kernel, self.kernel), axis=(1, 2))
        sums = windows[:, :: self.stride, :: self.stride].sum(axis=(3, 4))
        return round_divide(sums, self.terms(), self.mode)


@spec.operator(code=11)
class Table(Operator):
    bits: Annotated[int, U8(least=1, most=STEPS)]
    entries: Annotated[tuple[int, ...], ArrayOf(I16(), count=lambda node: node.result_channels << node.bits)]

    def bounds(self, x):
        need(x.lo >= 0 and x.hi < 2**self.bits, "its source is no index")
        return min(self.entries), max(self.entries)

    def at(self, x, channel):
        return self.entries[(channel << self.bits) + x]


@spec.operator(code=12)
class Transpose(Operator):
    axes = 1, 0

    def bounds(self, x):
        return x

    def evaluate(self, x):
        return x.transpose(0, 2, 1)


@spec.operator(code=13, sources=2)
class Scale(Operator):
    """The second source has one value for each channel."""

    requant: Requant

    def result_extent(self, axis, extent, other):
        need(other == 1, "its second source is not 1 x 1")
        return extent

    def bounds(self, a, b):
        corners = [one * other for one in a for other in b]
        return self.requant.bounds((min(corners), max(corners)))

    def evaluate(self, a, b):
        return self.requant.apply(a * b)


@spec.operator(code=14)
class Pad(Operator):
    width: Annotated[int, U8(most=3)]
    mode: Annotated[int, Rounding()]

    def result_extent(self, axis, extent):
        return extent + 2 * self.width

    def bounds(self, x):
        return min(round_divide(x.lo, 6, self.mode), 0), max(round_divide(x.hi, 6, self.mode), 0)

    def evaluate(self, x):
        return padded(round_divide(x, 6, self.mode), self.width, self.width)
