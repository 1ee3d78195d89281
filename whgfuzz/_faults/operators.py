"""The six operators' kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import isqrt
from operator import mul
from typing import TypeAlias

from whgfuzz_oracle.values import Tensor

from .integers import round_shift
from .model import Axis, Conv, Elu, L2Norm, Lut, Machine, Node, Rq, Scale, Scaling, Shape, Sigmoid

ONE = 1 << 30
LOG2_E = 1549082005
EXP2_COEFFICIENTS = 7356204, -57204805, 257158261, -744180572, ONE

# A plane has one more row and one more column than its channel, and they hold the padding. So padding of any
# size costs nothing: every tap that falls outside gets the index PADDING.
PADDING = -1
Plane: TypeAlias = list[tuple[int, ...]]
# For each output index along one axis, the input index of each tap.
Windows: TypeAlias = list[list[int]]


class Operators(Machine):
    def evaluate(self, node: Node, source: Tensor, shape: Shape) -> Sequence[int]:
        """The node's values, before its result's check."""
        if isinstance(node, Conv):
            return self.requantise_all(node, self.accumulate(node, source, shape))
        if isinstance(node, Rq):
            return self.requantise_all(node, self.split_channels(source))
        if isinstance(node, Lut):
            return [self.lut(node, x) for x in source.data]
        if isinstance(node, Sigmoid):
            return [self.sigmoid(node, x) for x in source.data]
        if isinstance(node, Elu):
            return [self.elu(node, x) for x in source.data]
        assert isinstance(node, L2Norm)
        return self.l2norm(node, source)

    def split_channels(self, tensor: Tensor) -> list[Sequence[int]]:
        channels, height, width = tensor.shape
        area = height * width
        return [tensor.data[channel * area : (channel + 1) * area] for channel in range(channels)]

    def accumulate(self, conv: Conv, source: Tensor, shape: Shape) -> list[list[int]]:
        rows = self.row_windows(conv, source.shape[1], shape[1])
        columns = self.column_windows(conv, source.shape[2], shape[2])
        dot = self.dot
        sums: list[list[int]] = []
        for group in range(conv.groups):
            planes = [self.plane(conv, source, channel) for channel in self.group_channels(conv, group)]
            channels: list[tuple[Sequence[int], list[int]]] = [(weights, []) for weights in self.filters(conv, group)]
            for patch in self.patches(planes, rows, columns):
                for weights, channel_sums in channels:
                    channel_sums.append(dot(conv, weights, patch))
            sums += [channel_sums for _, channel_sums in channels]
        return sums

    def row_windows(self, conv: Conv, height: int, count: int) -> Windows:
        return self.windows(conv.rows, height, count)

    def column_windows(self, conv: Conv, width: int, count: int) -> Windows:
        return self.windows(conv.columns, width, count)

    def windows(self, axis: Axis, extent: int, count: int) -> Windows:
        outside = [PADDING] * axis.kernel
        return [
            [tap if 0 <= tap < extent else PADDING for tap in range(start, start + axis.kernel)]
            if -axis.kernel < (start := self.window_start(axis, index)) < extent
            else outside
            for index in range(count)
        ]

    def window_start(self, axis: Axis, index: int) -> int:
        return index * axis.stride - axis.pad

    def group_channels(self, conv: Conv, group: int) -> Sequence[int]:
        return range(group * conv.depth, (group + 1) * conv.depth)

    def filters(self, conv: Conv, group: int) -> Sequence[Sequence[int]]:
        count = conv.filters_per_group
        return conv.filters[group * count : (group + 1) * count]

    def plane(self, conv: Conv, source: Tensor, channel: int) -> Plane:
        _, height, width = source.shape
        padding = (self.padding_value(conv),)
        rows = range(channel * height, (channel + 1) * height)
        return [source.data[row * width : (row + 1) * width] + padding for row in rows] + [padding * (width + 1)]

    def padding_value(self, conv: Conv) -> int:
        return 0

    def patches(self, planes: Sequence[Plane], rows: Windows, columns: Windows) -> Iterator[list[int]]:
        for ys in rows:
            lines = [plane[y] for plane in planes for y in ys]
            for xs in columns:
                yield [line[x] for line in lines for x in xs]

    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        return sum(map(mul, weights, patch))

    def requantise_all(self, node: Scaling, channels: Sequence[Sequence[int]]) -> list[int]:
        values: list[int] = []
        for channel, sums in enumerate(channels):
            values += self.requantise(node, self.channel_scale(node, channel), sums)
        return values

    def channel_scale(self, node: Scaling, channel: int) -> Scale:
        return node.requant.of_channel(channel)

    def requantise(self, node: Scaling, scale: Scale, sums: Sequence[int]) -> list[int]:
        rescale, mode = self.rescale, node.requant.mode
        return [rescale(total + scale.pre, scale.multiplier, scale.shift, mode) + scale.post for total in sums]

    def rescale(self, value: int, multiplier: int, shift: int, mode: int) -> int:
        return self.round(value * multiplier, shift, mode)

    def round(self, product: int, shift: int, mode: int) -> int:
        return round_shift(product, shift, mode)

    def lut(self, lut: Lut, x: int) -> int:
        index, fraction = divmod(min(max(x, -32768), 32768) + 32768, 1 << lut.step)
        if fraction == 0:
            return lut.table[index]
        return self.interpolate(lut, lut.table[index], lut.table[index + 1] - lut.table[index], fraction)

    def interpolate(self, lut: Lut, base: int, rise: int, fraction: int) -> int:
        return base + round_shift(rise * fraction, lut.step, lut.mode)

    def decay(self, magnitude: int, in_frac: int) -> int:
        halvings, remainder = divmod(self.exponent(magnitude, in_frac), ONE)
        return 0 if halvings > 30 else self.exp2_fraction(remainder) >> halvings

    def exponent(self, magnitude: int, in_frac: int) -> int:
        return magnitude * LOG2_E >> in_frac

    def exp2_fraction(self, remainder: int) -> int:
        value = 0
        for coefficient in EXP2_COEFFICIENTS:
            value = coefficient + (value * remainder >> 30)
        return value

    def sigmoid(self, node: Sigmoid, x: int) -> int:
        divisor = ONE + self.decay(abs(x), node.in_frac)
        upper = ((ONE << node.out_frac) + (divisor >> 1)) // divisor
        return upper if x >= 0 else (1 << node.out_frac) - upper

    def elu(self, node: Elu, x: int) -> int:
        return x if x >= 0 else self.elu_tail(node.alpha * (ONE - self.decay(-x, node.in_frac)))

    def elu_tail(self, product: int) -> int:
        return -((product + (ONE >> 1)) >> 30)

    def l2norm(self, node: L2Norm, source: Tensor) -> list[int]:
        area = source.shape[1] * source.shape[2]
        norms = [self.root(self.squares(node, source.data[position::area])) for position in range(area)]
        return [self.normalise(x, norm, node.out_frac) for x, norm in zip(source.data, norms * source.shape[0])]

    def squares(self, node: L2Norm, column: Sequence[int]) -> int:
        return node.eps + sum(map(mul, column, column))

    def root(self, squares: int) -> int:
        return isqrt(squares)

    def normalise(self, x: int, norm: int, out_frac: int) -> int:
        if norm == 0:
            return 0
        magnitude = ((abs(x) << out_frac + 1) + norm) // (2 * norm)
        return magnitude if x >= 0 else -magnitude
