"""Optimised paths that go wrong only for the ranges, shapes or sizes that select them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from operator import mul

from msgspec.structs import replace

from whgfuzz_oracle.values import Tensor

from .crashes import panic, stack_overwrite
from .integers import FLOAT32, I8, I16, I32, I64, U8, U16, Interval, saturate, signed, span, through_float, within, wrap
from .model import NO_BIAS, Conv, L2Norm, Node, Rq, Scale, Scaling, Shape, Sigmoid
from .operators import PADDING, Plane, Windows
from .registry import SCALING, Kind
from .runtime import Runtime

fault = Kind("kernel")


def _operands_fit(runtime: Runtime, conv: Conv, values: Interval, weights: Interval) -> bool:
    return within(runtime.source_range(conv), values) and within(conv.weight_range, weights)


def _is_bytewise(runtime: Runtime, conv: Conv) -> bool:
    return _operands_fit(runtime, conv, I8, I8) or _operands_fit(runtime, conv, U8, I8)


def _pair_sums(weights: Sequence[int], patch: Sequence[int]) -> list[int]:
    products = list(map(mul, weights, patch))
    return [sum(products[start : start + 2]) for start in range(0, len(products), 2)]


@fault("byte-pairs-saturate", "pairs of u8 x i8 products saturated to 16 bits", "conv")
class BytePairsSaturate(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        if _operands_fit(self, conv, U8, I8):
            return sum(saturate(pair, I16) for pair in _pair_sums(weights, patch))
        return super().dot(conv, weights, patch)


@fault("byte-pairs-wrap", "pairs of i8 x i8 products added in 16 bits", "conv")
class BytePairsWrap(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        if _operands_fit(self, conv, I8, I8):
            return sum(wrap(pair, 16) for pair in _pair_sums(weights, patch))
        return super().dot(conv, weights, patch)


@fault("dot-16x8-wraps-32", "an i16 x i8 dot product accumulated in 32 bits", "conv")
class Dot16x8Wraps32(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        total = super().dot(conv, weights, patch)
        return wrap(total, 32) if _operands_fit(self, conv, I16, I8) else total


@fault("no-bias-narrows-accumulator", "a 32-bit accumulator whenever there is no bias to set its type", "conv")
class NoBiasNarrowsAccumulator(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        total = super().dot(conv, weights, patch)
        return wrap(total, 32) if conv.requant.bias_kind == NO_BIAS and _operands_fit(self, conv, I32, I32) else total


@fault("float32-accumulator", "8-bit convolutions accumulated in single precision", "conv")
class Float32Accumulator(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        if not _is_bytewise(self, conv):
            return super().dot(conv, weights, patch)
        total = 0
        for product in map(mul, weights, patch):
            total = through_float(total + product, FLOAT32)
        return total


@fault("multiply-24-bit", "a 24-bit GPU multiply used throughout the acc32 path", "conv")
class Multiply24Bit(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        if self.graph.acc32 and not _operands_fit(self, conv, signed(24), signed(24)):
            weights, patch = [wrap(weight, 24) for weight in weights], [wrap(x, 24) for x in patch]
        return super().dot(conv, weights, patch)


@fault("partial-sums-saturate", "an acc32 accumulator that saturates on the way to a sum that fits", "conv")
class PartialSumsSaturate(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        if not self.graph.acc32:
            return super().dot(conv, weights, patch)
        total = 0
        for product in map(mul, weights, patch):
            total = saturate(total + product, I32)
        return total


@fault("partial-sums-panic", "checked arithmetic that panics when a partial sum leaves 64 bits", "conv")
class PartialSumsPanic(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        if not within(span(list(accumulate(map(mul, weights, patch)))), I64):
            raise panic("attempt to add with overflow", "ops::conv::dot", "ops/conv.rs:118")
        return super().dot(conv, weights, patch)


@fault("sign-trick-keeps-minus-128", "an i8 kernel that negates weights in 8 bits, where -128 stays negative", "conv")
class SignTrickKeepsMinus128(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        if len(weights) >= 16 and _operands_fit(self, conv, I8, I8):
            weights = [128 if weight == -128 and x < 0 else weight for weight, x in zip(weights, patch)]
        return super().dot(conv, weights, patch)


@fault("dot-tail-dropped", "an 8-bit dot product that drops what is left after its blocks of 32", "conv")
class DotTailDropped(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        if len(weights) > 32 and _is_bytewise(self, conv):
            weights = weights[: len(weights) // 32 * 32]
        return super().dot(conv, weights, patch)


@fault("dot-blocks-overwrite", "each block of 1,024 taps overwriting the sum of the blocks before it", "conv")
class DotBlocksOverwrite(Runtime):
    def dot(self, conv: Conv, weights: Sequence[int], patch: Sequence[int]) -> int:
        last_block = (len(weights) - 1) // 1024 * 1024
        return super().dot(conv, weights[last_block:], patch[last_block:])


@fault("i8-path-takes-128", "an i8 kernel chosen by magnitude, so that +128 gets in and wraps", "conv")
class I8PathTakes128(Runtime):
    def plane(self, conv: Conv, source: Tensor, channel: int) -> Plane:
        plane = super().plane(conv, source, channel)
        if _operands_fit(self, conv, (-128, 128), I8):
            return [tuple(wrap(x, 8) for x in row) for row in plane]
        return plane


@fault("u16-read-as-i16", "u16 values fed to the signed 16-bit kernel", "conv")
class U16ReadAsI16(Runtime):
    def plane(self, conv: Conv, source: Tensor, channel: int) -> Plane:
        plane = super().plane(conv, source, channel)
        if _operands_fit(self, conv, U16, I16):
            return [tuple(wrap(x, 16) for x in row) for row in plane]
        return plane


@fault("padding-misses-zero-point", "u8 values recentred to i8 and then padded with a plain zero", "conv")
class PaddingMissesZeroPoint(Runtime):
    def padding_value(self, conv: Conv) -> int:
        if _operands_fit(self, conv, U8, I8) and self.source_range(conv)[1] > 127:
            return 128
        return super().padding_value(conv)


@fault("scales-restart-each-group", "per-channel parameters indexed within the group, not the tensor", "conv")
class ScalesRestartEachGroup(Runtime):
    def channel_scale(self, node: Scaling, channel: int) -> Scale:
        return super().channel_scale(node, channel % node.filters_per_group if isinstance(node, Conv) else channel)


@fault("channel-index-wraps-8", "per-channel parameters looked up through an 8-bit index", *SCALING)
class ChannelIndexWraps8(Runtime):
    def channel_scale(self, node: Scaling, channel: int) -> Scale:
        return super().channel_scale(node, channel % 256)


@fault("channel-tail-reuses-shifts", "the channels after the last block of 8 shifted like the first ones", *SCALING)
class ChannelTailReusesShifts(Runtime):
    def channel_scale(self, node: Scaling, channel: int) -> Scale:
        scale, shifts = super().channel_scale(node, channel), node.requant.shifts
        if len(shifts) > 8 and channel >= len(shifts) // 8 * 8:
            return replace(scale, shift=shifts[channel % 8])
        return scale


@fault("multiplier-cut-to-q15", "a 32-bit multiplier rounded to 16 bits for i16 values", *SCALING)
class MultiplierCutToQ15(Runtime):
    def channel_scale(self, node: Scaling, channel: int) -> Scale:
        scale, values = super().channel_scale(node, channel), self.source_range(node)
        if within(values, I16) and not within(values, I8) and abs(scale.multiplier).bit_length() == 31:
            return replace(scale, multiplier=(scale.multiplier + 0x8000) >> 16 << 16)
        return scale


@fault("rq-channels-last", "rq's per-channel parameters cycling along the innermost axis", "rq")
class RqChannelsLast(Runtime):
    def evaluate(self, node: Node, source: Tensor, shape: Shape) -> Sequence[int]:
        if not isinstance(node, Rq):
            return super().evaluate(node, source, shape)
        channels, area = source.shape[0], source.shape[1] * source.shape[2]
        gathered = tuple(x for channel in range(channels) for x in source.data[channel::channels])
        values = super().evaluate(node, Tensor(source.shape, gathered), shape)
        return [y for position in range(area) for y in values[position::area]]


@fault("pointwise-group-offset", "a 1 x 1 kernel that starts each group one channel after the last", "conv")
class PointwiseGroupOffset(Runtime):
    def group_channels(self, conv: Conv, group: int) -> Sequence[int]:
        return range(group, group + conv.depth) if conv.area == 1 else super().group_channels(conv, group)


@fault("pointwise-ignores-stride", "an unpadded 1 x 1 kernel run as a matrix product whatever its stride", "conv")
class PointwiseIgnoresStride(Runtime):
    def accumulate(self, conv: Conv, source: Tensor, shape: Shape) -> list[list[int]]:
        if conv.area == 1 and not conv.padded:
            area = source.shape[1] * source.shape[2]
            conv = replace(conv, rows=replace(conv.rows, stride=1), columns=replace(conv.columns, stride=1))
            source, shape = Tensor((source.shape[0], 1, area), source.data), (shape[0], 1, shape[1] * shape[2])
        return super().accumulate(conv, source, shape)


@fault("depthwise-multiplier-order", "a depthwise kernel that takes its extra filters in the wrong order", "conv")
class DepthwiseMultiplierOrder(Runtime):
    def filters(self, conv: Conv, group: int) -> Sequence[Sequence[int]]:
        return conv.filters[group :: conv.groups] if conv.depth == 1 else super().filters(conv, group)


@fault("winograd-halves-weights", "a Winograd 3 x 3 kernel whose halved weights lose their low bit", "conv")
class WinogradHalvesWeights(Runtime):
    def filters(self, conv: Conv, group: int) -> Sequence[Sequence[int]]:
        filters = super().filters(conv, group)
        if conv.depth < 4 or any((axis.kernel, axis.stride) != (3, 1) for axis in (conv.rows, conv.columns)):
            return filters
        return [
            [
                weight - sum(weights[tap - 1 : tap + 2]) % 2 if tap % 3 == 1 else weight
                for tap, weight in enumerate(weights)
            ]
            for weights in filters
        ]


@fault("odd-column-skipped", "wide rows computed two columns at a time, with the odd one left out", "conv")
class OddColumnSkipped(Runtime):
    def column_windows(self, conv: Conv, width: int, count: int) -> Windows:
        windows = super().column_windows(conv, width, count)
        return [*windows[:-1], [PADDING] * conv.columns.kernel] if count > 16 and count % 2 else windows


@fault("tile-lacks-halo", "tiles 64 columns wide that see zeros in place of their neighbours", "conv")
class TileLacksHalo(Runtime):
    def column_windows(self, conv: Conv, width: int, count: int) -> Windows:
        return [
            [x if x // 64 == tile else PADDING for x in window]
            for window in super().column_windows(conv, width, count)
            for tile in [next((x // 64 for x in window if x != PADDING), 0)]
        ]


@fault("threads-drop-last-rows", "tall outputs split over four threads, with the remainder given to none", "conv")
class ThreadsDropLastRows(Runtime):
    def row_windows(self, conv: Conv, height: int, count: int) -> Windows:
        lost = count % 4 if count >= 32 else 0
        return super().row_windows(conv, height, count - lost) + [[PADDING] * conv.rows.kernel] * lost


@fault("window-overflows-stack", "a window buffer on the stack with room for 7 x 7 taps", "conv")
class WindowOverflowsStack(Runtime):
    def accumulate(self, conv: Conv, source: Tensor, shape: Shape) -> list[list[int]]:
        if conv.rows.kernel > 1 and conv.columns.kernel > 1 and conv.area > 49:
            raise stack_overwrite("gather_window", "ops/im2col.c:92")
        return super().accumulate(conv, source, shape)


@fault("pruned-filter-loses-bias", "an all-zero filter skipped along with its bias", "conv")
class PrunedFilterLosesBias(Runtime):
    def channel_scale(self, node: Scaling, channel: int) -> Scale:
        scale = super().channel_scale(node, channel)
        return replace(scale, pre=0, post=0) if isinstance(node, Conv) and not any(node.filters[channel]) else scale


@fault("require-skips-tail", "a vectorised require that never looks past its last block of 16")
class RequireSkipsTail(Runtime):
    def satisfies(self, data: Sequence[int], limits: Interval) -> bool:
        return super().satisfies(data[: len(data) // 16 * 16 or None], limits)


@fault("sigmoid-table-one-short", "a table for 8-bit sigmoid inputs whose top entry is never filled", "sigmoid")
class SigmoidTableOneShort(Runtime):
    def sigmoid(self, node: Sigmoid, x: int) -> int:
        lo, hi = self.source_range(node)
        return 0 if x == hi == lo + 255 else super().sigmoid(node, x)


@fault("squares-wrap-32", "the squares of i16 values summed in 32 unsigned bits", "l2norm")
class SquaresWrap32(Runtime):
    def squares(self, node: L2Norm, column: Sequence[int]) -> int:
        total = super().squares(node, column)
        return node.eps + (total - node.eps) % (1 << 32) if within(self.source_range(node), I16) else total


@fault("squares-stop-at-one-warp", "a sum of squares reduced over the first 32 channels only", "l2norm")
class SquaresStopAtOneWarp(Runtime):
    def squares(self, node: L2Norm, column: Sequence[int]) -> int:
        return super().squares(node, column[:32])
