"""Model-written mistakes of the sort that a first implementation makes, outside the catalogue.

`PLAIN` are the ones that the Hypothesis strategies are meant to find at once. `HELD_OUT` are for a blind figure:
never tune a generator against them.
"""

from math import isqrt, sqrt

from msgspec.structs import replace

from whgfuzz._faults.integers import FLOOR, I16, I32, I64, TIES_EVEN, round_shift, saturate, span, through_float, wrap
from whgfuzz._faults.model import REQUIRE, insist
from whgfuzz._faults.runtime import Runtime

PLAIN: dict[str, type[Runtime]] = {}
HELD_OUT: dict[str, type[Runtime]] = {}


def among(faults):
    return lambda fault: faults.setdefault(fault.__name__, fault)


@among(PLAIN)
class NegativeTiesAway(Runtime):
    def round(self, product, shift, mode):
        return -round_shift(-product, shift, mode) if mode and product < 0 else round_shift(product, shift, mode)


@among(PLAIN)
class EvenTiesUp(Runtime):
    def round(self, product, shift, mode):
        return round_shift(product, shift, min(mode, 1))


@among(PLAIN)
class EpsSigned(Runtime):
    def squares(self, node, column):
        return max(super().squares(replace(node, eps=wrap(node.eps, 64)), column), 0)


@among(PLAIN)
class TopOfTheTable(Runtime):
    def lut(self, lut, x):
        return super().lut(lut, min(x, 32767))


@among(PLAIN)
class SigmoidNegatesMinimum(Runtime):
    def sigmoid(self, node, x):
        return super().sigmoid(node, 0 if x == I64[0] else x)


@among(PLAIN)
class EluNegatesMinimum(Runtime):
    def elu(self, node, x):
        return 0 if x == I64[0] else super().elu(node, x)


@among(PLAIN)
class ProductIn64Bits(Runtime):
    def rescale(self, value, multiplier, shift, mode):
        return self.round(wrap(value * multiplier, 64), shift, mode)


@among(PLAIN)
class ThreeByThreeDropsATap(Runtime):
    def dot(self, conv, weights, patch):
        is_taken = (conv.rows.kernel, conv.columns.kernel, conv.rows.stride, conv.columns.stride) == (3, 3, 1, 1)
        return super().dot(conv, weights[:-1] if is_taken else weights, patch)


@among(HELD_OUT)
class EvenTiesToOdd(Runtime):
    def round(self, product, shift, mode):
        is_tie = mode == TIES_EVEN and shift and product % (1 << shift) == 1 << shift - 1
        return product >> shift | 1 if is_tie else super().round(product, shift, mode)


@among(HELD_OUT)
class HalfIn32Bits(Runtime):
    def round(self, product, shift, mode):
        return product >> shift if shift > 32 else super().round(product, shift, mode)


@among(HELD_OUT)
class Shift127GivesZero(Runtime):
    def round(self, product, shift, mode):
        return 0 if shift == 127 else super().round(product, shift, mode)


@among(HELD_OUT)
class ProductThroughDouble(Runtime):
    def rescale(self, value, multiplier, shift, mode):
        return self.round(through_float(value * multiplier, 53), shift, mode)


@among(HELD_OUT)
class LowestMultiplierNegated(Runtime):
    def rescale(self, value, multiplier, shift, mode):
        return super().rescale(value, -multiplier if multiplier == I64[0] else multiplier, shift, mode)


@among(HELD_OUT)
class ZeroMultiplierMeansAbsent(Runtime):
    def rescale(self, value, multiplier, shift, mode):
        return super().rescale(value, multiplier or 1, shift, mode)


@among(HELD_OUT)
class WideBiasCut(Runtime):
    def channel_scale(self, node, channel):
        scale = super().channel_scale(node, channel)
        return replace(scale, post=wrap(scale.post, 32))


@among(HELD_OUT)
class LutIndexWraps(Runtime):
    def lut(self, lut, x):
        return super().lut(lut, wrap(x, 32))


@among(HELD_OUT)
class LutBottomOneShort(Runtime):
    def lut(self, lut, x):
        return super().lut(lut, max(x, -32767))


@among(HELD_OUT)
class LutEvenTiesUp(Runtime):
    def interpolate(self, lut, base, rise, fraction):
        return base + round_shift(rise * fraction, lut.step, min(lut.mode, 1))


@among(HELD_OUT)
class LutStep16FractionSigned(Runtime):
    def interpolate(self, lut, base, rise, fraction):
        return super().interpolate(lut, base, rise, wrap(fraction, 16))


@among(HELD_OUT)
class DecayCutOffEarly(Runtime):
    def decay(self, magnitude, in_frac):
        return 0 if self.exponent(magnitude, in_frac) >> 30 >= 30 else super().decay(magnitude, in_frac)


@among(HELD_OUT)
class InFracMod32(Runtime):
    def exponent(self, magnitude, in_frac):
        return super().exponent(magnitude, in_frac % 32)


@among(HELD_OUT)
class SigmoidOutFracZero(Runtime):
    def sigmoid(self, node, x):
        return super().sigmoid(node, x) if node.out_frac else 0


@among(HELD_OUT)
class EluPositiveIn32Bits(Runtime):
    def elu(self, node, x):
        return saturate(x, I32) if x > 0 else super().elu(node, x)


@among(HELD_OUT)
class SquaresWrap64(Runtime):
    def squares(self, node, column):
        return super().squares(node, column) % (1 << 64)


@among(HELD_OUT)
class RootRoundsToNearest(Runtime):
    def root(self, squares):
        return round(sqrt(squares)) if squares < 1 << 20 else isqrt(squares)


@among(HELD_OUT)
class NormNegatesMinimum(Runtime):
    def normalise(self, x, norm, out_frac):
        return super().normalise(-x if x == I64[0] else x, norm, out_frac)


@among(HELD_OUT)
class FiveByFiveTransposed(Runtime):
    def dot(self, conv, weights, patch):
        if conv.rows.kernel == conv.columns.kernel == 5:
            patch = [patch[at - at % 25 + at % 5 * 5 + at % 25 // 5] for at in range(len(patch))]
        return super().dot(conv, weights, patch)


@among(HELD_OUT)
class Depthwise3x3Stride2PadsWithOne(Runtime):
    def padding_value(self, conv):
        return int(conv.groups > 1 and conv.depth == 1 and conv.area == 9 and conv.rows.stride == 2)


@among(HELD_OUT)
class AccumulatorThroughDouble(Runtime):
    def dot(self, conv, weights, patch):
        return through_float(super().dot(conv, weights, patch), 53)


@among(HELD_OUT)
class WideWeightsCut(Runtime):
    def dot(self, conv, weights, patch):
        return super().dot(conv, [wrap(weight, 32) for weight in weights], patch)


@among(HELD_OUT)
class SixteenBitPairsWrap(Runtime):
    def dot(self, conv, weights, patch):
        total = super().dot(conv, weights, patch)
        return wrap(total, 32) if conv.weight_bytes == 2 and self.source_range(conv) == I16 else total


@among(HELD_OUT)
class RequireExcludesBottom(Runtime):
    def satisfies(self, data, limits):
        return super().satisfies(data, (limits[0] + 1, limits[1]))


@among(HELD_OUT)
class RequireOnResultClamps(Runtime):
    def apply_check(self, tensor, data):
        slot = self.graph.slots[tensor]
        if slot.check == REQUIRE and tensor in self.graph.before_check:
            return self.clamp(data, (slot.lo, slot.hi))
        return super().apply_check(tensor, data)


@among(HELD_OUT)
class InputChannelsUnchecked(Runtime):
    def check_input_shape(self, port, shape):
        super().check_input_shape(port, (self.graph.slots[port.tensor].channels, *shape[1:]))


@among(HELD_OUT)
class DeclaredHeightUnchecked(Runtime):
    def check_input_shape(self, port, shape):
        super().check_input_shape(replace(port, max_h=0), shape)


@among(HELD_OUT)
class ResultStageUntested(Runtime):
    def check_stages(self, stages):
        super().check_stages(replace(stages, result=(0, 0)))


@among(HELD_OUT)
class Acc32IgnoresMultiplier(Runtime):
    def operator_fits_acc32(self, node):
        if hasattr(node, "requant"):
            node = replace(node, requant=replace(node.requant, multipliers=()))
        return super().operator_fits_acc32(node)


@among(HELD_OUT)
class Acc32IgnoresAlpha(Runtime):
    def operator_fits_acc32(self, node):
        return node.op == "elu" or super().operator_fits_acc32(node)


@among(HELD_OUT)
class BoundsRoundUp(Runtime):
    def scaled_range(self, biased, scale, mode):
        ends = [round_shift(end * scale.multiplier, scale.shift, mode if mode != FLOOR else 1) for end in biased]
        return span(ends)


@among(HELD_OUT)
class ZeroStrideAccepted(Runtime):
    def check_axis(self, axis):
        insist(axis.kernel)


@among(HELD_OUT)
class CrossedCheckAccepted(Runtime):
    def check_slot(self, slot):
        super().check_slot(replace(slot, lo=min(slot.lo, slot.hi)) if slot.check else slot)


@among(HELD_OUT)
class NodeOrderUnchecked(Runtime):
    def check_order(self, graph):
        pass


@among(HELD_OUT)
class InFrac63Accepted(Runtime):
    def check_fraction(self, bits, most):
        super().check_fraction(bits, 63 if most == 62 else most)


@among(HELD_OUT)
class Shift127Refused(Runtime):
    def read_shifts(self, reader, count):
        shifts = super().read_shifts(reader, count)
        insist(max(shifts) < 127)
        return shifts
