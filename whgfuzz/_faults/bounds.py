"""Wrong intervals, and wrong conditions for the acc32 profile."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import replace

from .integers import FLOAT64, FLOOR, I32, I64, Interval, span, through_float, within, wrap
from .model import REQUIRE, Conv, Elu, L2Norm, Lut, Node, Scale, Sigmoid, Stages, insist
from .registry import SCALING, Kind
from .runtime import Runtime

fault = Kind("bounds")

_HARMLESS = 0, 0


@fault("i32-excludes-minimum", "an i32 test by magnitude, which turns away -2^31")
class I32ExcludesMinimum(Runtime):
    def fits_i32(self, interval: Interval) -> bool:
        return super().fits_i32(interval) and interval[0] != I32[0]


@fault("i32-includes-2-31", "an i32 test that lets +2^31 in")
class I32Includes2To31(Runtime):
    def fits_i32(self, interval: Interval) -> bool:
        return within(interval, (I32[0], -I32[0]))


@fault("i64-excludes-minimum", "an i64 test by magnitude, which turns away -2^63", *SCALING)
class I64ExcludesMinimum(Runtime):
    def fits_i64(self, interval: Interval) -> bool:
        return super().fits_i64(interval) and interval[0] != I64[0]


@fault("i64-tested-in-double", "the i64 limits compared in double precision", *SCALING, "l2norm")
class I64TestedInDouble(Runtime):
    def fits_i64(self, interval: Interval) -> bool:
        return all(abs(through_float(end, FLOAT64)) <= 1 << 63 for end in interval)


@fault("accumulator-bound-by-magnitude", "an accumulator bounded by the sum of absolute values", "conv")
class AccumulatorBoundByMagnitude(Runtime):
    def dot_range(self, weights: Sequence[int], taps: Interval) -> Interval:
        reach = max(map(abs, taps))
        return super().dot_range(weights, (-reach, reach))


@fault("accumulator-bound-wraps-128", "an accumulator's bound summed in 128 bits", "conv")
class AccumulatorBoundWraps128(Runtime):
    def dot_range(self, weights: Sequence[int], taps: Interval) -> Interval:
        lo, hi = super().dot_range(weights, taps)
        return wrap(lo, 128), wrap(hi, 128)


@fault("partial-sums-bounded", "a refusal when a partial sum could leave i64, though the whole sum cannot", "conv")
class PartialSumsBounded(Runtime):
    def dot_range(self, weights: Sequence[int], taps: Interval) -> Interval:
        for pick in min, max:
            insist(self.fits_i64(span(list(accumulate(pick(w * taps[0], w * taps[1]) for w in weights)))))
        return super().dot_range(weights, taps)


@fault("zero-needs-both-pads", "zero added to conv's source interval only when both axes are padded", "conv")
class ZeroNeedsBothPads(Runtime):
    def tap_range(self, conv: Conv, source: Interval) -> Interval:
        return super().tap_range(conv, source) if conv.rows.pad and conv.columns.pad else source


@fault("zero-always-in-taps", "zero added to conv's source interval even without padding", "conv")
class ZeroAlwaysInTaps(Runtime):
    def tap_range(self, conv: Conv, source: Interval) -> Interval:
        return super().tap_range(conv, span((*source, 0)))


@fault("ends-not-swapped", "an interval left upside down by a negative multiplier", *SCALING)
class EndsNotSwapped(Runtime):
    def scaled_range(self, biased: Interval, scale: Scale, mode: int) -> Interval:
        lo, hi = super().scaled_range(biased, scale, mode)
        return (hi, lo) if scale.multiplier < 0 else (lo, hi)


@fault("bounds-always-floor", "bounds rounded down whatever the rounding mode", *SCALING)
class BoundsAlwaysFloor(Runtime):
    def scaled_range(self, biased: Interval, scale: Scale, mode: int) -> Interval:
        return super().scaled_range(biased, scale, FLOOR)


@fault("scaled-stage-untested", "no i64 test between the shift and the post bias", *SCALING)
class ScaledStageUntested(Runtime):
    def check_stages(self, stages: Stages) -> None:
        super().check_stages(replace(stages, scaled=_HARMLESS))


@fault("biased-stage-untested", "no i64 test between the pre bias and the multiplier", *SCALING)
class BiasedStageUntested(Runtime):
    def check_stages(self, stages: Stages) -> None:
        super().check_stages(replace(stages, biased=_HARMLESS))


@fault("last-channel-sets-interval", "a tensor's interval taken from its last channel", *SCALING)
class LastChannelSetsInterval(Runtime):
    def hull(self, channels: Sequence[Interval]) -> Interval:
        return super().hull(channels[-1:])


@fault("disjoint-clamp-refused", "a refusal when a clamp lies wholly outside the values")
class DisjointClampRefused(Runtime):
    def clamped_range(self, produced: Interval, limits: Interval) -> Interval:
        insist(produced[0] <= limits[1] and limits[0] <= produced[1])
        return super().clamped_range(produced, limits)


@fault("clamp-replaces-interval", "a clamp's own range taken as the interval, however loose")
class ClampReplacesInterval(Runtime):
    def clamped_range(self, produced: Interval, limits: Interval) -> Interval:
        return super().clamped_range(I64, limits)


@fault("impossible-require-loads", "a graph loaded although one of its requires can never hold")
class ImpossibleRequireLoads(Runtime):
    def required_range(self, produced: Interval, limits: Interval) -> Interval:
        return super().required_range(self.clamped_range(produced, limits), limits)


@fault("touching-require-refused", "a refusal when a require shares exactly one value with the interval")
class TouchingRequireRefused(Runtime):
    def required_range(self, produced: Interval, limits: Interval) -> Interval:
        lo, hi = super().required_range(produced, limits)
        insist(lo < hi)
        return lo, hi


@fault("lut-assumed-monotonic", "a table bounded by its first and last entries", "lut16")
class LutAssumedMonotonic(Runtime):
    def lut_range(self, lut: Lut) -> Interval:
        return super().lut_range(replace(lut, table=(lut.table[0], lut.table[-1])))


@fault("sigmoid-bound-below-one", "sigmoid's interval ending one step short of 1.0", "sigmoid")
class SigmoidBoundBelowOne(Runtime):
    def sigmoid_range(self, node: Sigmoid) -> Interval:
        lo, hi = super().sigmoid_range(node)
        return lo, hi - 1


@fault("elu-bound-always-alpha", "elu's interval reaching down to -alpha even without negative inputs", "elu")
class EluBoundAlwaysAlpha(Runtime):
    def elu_range(self, node: Elu, source: Interval) -> Interval:
        return super().elu_range(node, (-1, source[1]))


@fault("l2norm-bound-symmetric", "l2norm's interval given both signs whatever the input's", "l2norm")
class L2NormBoundSymmetric(Runtime):
    def l2norm_range(self, node: L2Norm, source: Interval) -> Interval:
        return super().l2norm_range(node, (-1, 1))


@fault("squares-bound-omits-eps", "the sum of squares bounded without eps", "l2norm")
class SquaresBoundOmitsEps(Runtime):
    def squares_bound(self, node: L2Norm) -> int:
        return super().squares_bound(replace(node, eps=0))


@fault("acc32-allows-shift-64", "a shift of 64 admitted to acc32", *SCALING)
class Acc32AllowsShift64(Runtime):
    def shifts_fit_acc32(self, shifts: Sequence[int]) -> bool:
        return max(shifts) == 64 or super().shifts_fit_acc32(shifts)


@fault("acc32-judges-weight-width", "weights kept out of acc32 by their stored width, not their values", "conv")
class Acc32JudgesWeightWidth(Runtime):
    def weights_fit_acc32(self, conv: Conv) -> bool:
        return conv.weight_bytes <= 4 and super().weights_fit_acc32(conv)


@fault("acc32-ignores-bias", "a bias beyond i32 admitted to acc32", *SCALING)
class Acc32IgnoresBias(Runtime):
    def biases_fit_acc32(self, biases: Sequence[int]) -> bool:
        return True


@fault("acc32-allows-idle-require", "a require that can never fire admitted to acc32")
class Acc32AllowsIdleRequire(Runtime):
    def check_fits_acc32(self, node: Node) -> bool:
        idle = self.graph.before_check[node.result] == self.graph.intervals[node.result]
        return idle or super().check_fits_acc32(node)


@fault("acc32-bars-input-require", "a require on a graph input kept out of acc32")
class Acc32BarsInputRequire(Runtime):
    def input_fits_acc32(self, tensor: int) -> bool:
        return self.graph.slots[tensor].check != REQUIRE and super().input_fits_acc32(tensor)


@fault("acc32-skips-unread-inputs", "an input that no node reads left out of the acc32 test")
class Acc32SkipsUnreadInputs(Runtime):
    def input_fits_acc32(self, tensor: int) -> bool:
        return all(node.source != tensor for node in self.graph.nodes) or super().input_fits_acc32(tensor)


@fault("acc32-tests-after-clamp", "a result tested for acc32 only after its clamp")
class Acc32TestsAfterClamp(Runtime):
    def result_fits_acc32(self, node: Node) -> bool:
        return self.fits_i32(self.graph.intervals[node.result])
