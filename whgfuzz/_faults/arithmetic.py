"""Wrong rounding, and numbers that outgrow their type."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec.structs import replace

from whgfuzz_oracle.values import Tensor

from .crashes import Hang, division_by_zero, overread, panic
from .integers import (
    FLOAT64,
    FLOOR,
    I32,
    I64,
    TIES_EVEN,
    TIES_UP,
    Interval,
    fits,
    round_shift,
    saturate,
    through_float,
    within,
    wrap,
)
from .model import Elu, L2Norm, Lut, Port, Scale, Scaling, Sigmoid
from .operators import EXP2_COEFFICIENTS, LOG2_E, ONE
from .registry import DECAYING, SCALING, Kind
from .runtime import Runtime

fault = Kind("arithmetic")


@fault("double-rounding", "one rounding after a Q31 multiply and another after the shift", *SCALING)
class DoubleRounding(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        if shift > 31:
            product, shift = super().round(product, 31, mode), shift - 31
        return super().round(product, shift, mode)


@fault("ties-away-from-zero", "ties rounded away from zero", *SCALING)
class TiesAwayFromZero(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        if mode == TIES_UP and product < 0:
            return -super().round(-product, shift, mode)
        return super().round(product, shift, mode)


@fault("ties-even-as-ties-up", "ties rounded upward when the mode asks for even", *SCALING)
class TiesEvenAsTiesUp(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        return super().round(product, shift, min(mode, TIES_UP))


@fault("floor-truncates", "floor done by a division that truncates toward zero", *SCALING)
class FloorTruncates(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        if mode == FLOOR and product < 0:
            return -super().round(-product, shift, mode)
        return super().round(product, shift, mode)


@fault("rounding-bit-at-shift-zero", "the sign bit taken for the rounding bit when the shift is 0", *SCALING)
class RoundingBitAtShiftZero(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        # The hardware reads a shift count of -1 as 63.
        return super().round(product, shift, mode) + (mode != FLOOR and shift == 0 and product < 0)


@fault("narrowed-before-last-bit", "a result cut to 32 bits while it still carries its rounding bit", *SCALING)
class NarrowedBeforeLastBit(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        if self.graph.acc32 and mode == TIES_UP and shift > 0:
            product, shift = wrap(product >> shift - 1, 32), 1
        return super().round(product, shift, mode)


@fault("small-product-shift-mod-32", "shifts of 32 to 63 taken modulo 32 when the product is small", *SCALING)
class SmallProductShiftMod32(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        return super().round(product, shift % 32 if shift < 64 and fits(product, I32) else shift, mode)


@fault("shift-capped-at-64", "shifts above 64 treated as 64", *SCALING)
class ShiftCappedAt64(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        return super().round(product, min(shift, 64), mode)


@fault("product-wraps-64", "the requantisation product kept in 64 bits", *SCALING)
class ProductWraps64(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        return super().round(wrap(product, 64), shift, mode)


@fault("rounding-add-wraps-64", "overflow when half is added to a product that only just fits 64 bits", *SCALING)
class RoundingAddWraps64(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        if mode == TIES_UP and 0 < shift < 64 and fits(product, I64):
            return wrap(product + (1 << shift - 1), 64) >> shift
        return super().round(product, shift, mode)


@fault("tie-test-skips-low-word", "a tie test that overlooks the low 64 bits of a 128-bit remainder", *SCALING)
class TieTestSkipsLowWord(Runtime):
    def round(self, product: int, shift: int, mode: int) -> int:
        return super().round(product >> 64 << 64 if shift > 64 else product, shift, mode)


@fault("sign-applied-after-rounding", "a negative multiplier's sign applied after the rounding", *SCALING)
class SignAppliedAfterRounding(Runtime):
    def rescale(self, value: int, multiplier: int, shift: int, mode: int) -> int:
        scaled = super().rescale(value, abs(multiplier), shift, mode)
        return -scaled if multiplier < 0 else scaled


@fault("doubling-multiply-saturates", "a doubling multiply that saturates on -2^31 times -2^31", *SCALING)
class DoublingMultiplySaturates(Runtime):
    def rescale(self, value: int, multiplier: int, shift: int, mode: int) -> int:
        if value == multiplier == I32[0] and shift >= 31:
            return self.round(I32[1], shift - 31, mode)
        return super().rescale(value, multiplier, shift, mode)


@fault("wide-multiply-drops-carry", "a 64 x 64-bit multiply that loses the carry between its halves", *SCALING)
class WideMultiplyDropsCarry(Runtime):
    def rescale(self, value: int, multiplier: int, shift: int, mode: int) -> int:
        (a_high, a_low), (b_high, b_low) = divmod(abs(value), 1 << 32), divmod(abs(multiplier), 1 << 32)
        middle = (a_high * b_low + a_low * b_high) % (1 << 32)
        if (middle << 32) + a_low * b_low < 1 << 64:
            return super().rescale(value, multiplier, shift, mode)
        product = value * multiplier
        return self.round(product - (1 << 64) if product > 0 else product + (1 << 64), shift, mode)


@fault("pre-bias-wraps-32", "a 32-bit bias added to a 32-bit accumulator without widening", *SCALING)
class PreBiasWraps32(Runtime):
    def requantise(self, node: Scaling, scale: Scale, sums: Sequence[int]) -> list[int]:
        if fits(scale.pre, I32) and all(within(s.accumulator, I32) for s in self.graph.stages[node.result]):
            sums = [wrap(total + scale.pre, 32) - scale.pre for total in sums]
        return super().requantise(node, scale, sums)


@fault("post-bias-before-rounding", "a post bias scaled up and added before the rounding, moving even ties", *SCALING)
class PostBiasBeforeRounding(Runtime):
    def requantise(self, node: Scaling, scale: Scale, sums: Sequence[int]) -> list[int]:
        if not scale.post:
            return super().requantise(node, scale, sums)
        offset = scale.post << scale.shift
        return [self.round(total * scale.multiplier + offset, scale.shift, node.requant.mode) for total in sums]


@fault("narrowed-before-clamp", "values cut to 32 bits before a 32-bit clamp")
class NarrowedBeforeClamp(Runtime):
    def clamp(self, data: Sequence[int], limits: Interval) -> list[int]:
        return super().clamp([wrap(value, 32) for value in data] if within(limits, I32) else data, limits)


@fault("require-excludes-top", "a require that refuses its own upper end")
class RequireExcludesTop(Runtime):
    def satisfies(self, data: Sequence[int], limits: Interval) -> bool:
        return super().satisfies(data, (limits[0], limits[1] - 1))


@fault("require-compares-by-subtraction", "a require that tests the sign of a wrapping 64-bit difference")
class RequireComparesBySubtraction(Runtime):
    def satisfies(self, data: Sequence[int], limits: Interval) -> bool:
        return all(wrap(value - limits[0], 64) >= 0 and wrap(limits[1] - value, 64) >= 0 for value in data)


@fault("inputs-through-double", "input values read from JSON as doubles")
class InputsThroughDouble(Runtime):
    def bind(self, port: Port, tensor: Tensor) -> None:
        data = tuple(saturate(through_float(value, FLOAT64), I64) for value in tensor.data)
        super().bind(port, Tensor(tensor.shape, data))


@fault("lut-reads-past-table", "a read past the table's last entry at the top of the range", "lut16")
class LutReadsPastTable(Runtime):
    def lut(self, lut: Lut, x: int) -> int:
        if x >= 32768:
            raise overread("lut16_interpolate", "ops/lut16.c:47")
        return super().lut(lut, x)


@fault("lut-clamps-at-32767", "table inputs saturated to i16, one short of the last entry", "lut16")
class LutClampsAt32767(Runtime):
    def lut(self, lut: Lut, x: int) -> int:
        return super().lut(lut, min(x, 32767))


@fault("lut-rise-wraps", "the difference of two table entries kept at the entries' width", "lut16")
class LutRiseWraps(Runtime):
    def interpolate(self, lut: Lut, base: int, rise: int, fraction: int) -> int:
        return super().interpolate(lut, base, wrap(rise, 8 * lut.entry_bytes), fraction)


@fault("lut-product-wraps-32", "interpolation between 16-bit entries done in 32 bits", "lut16")
class LutProductWraps32(Runtime):
    def interpolate(self, lut: Lut, base: int, rise: int, fraction: int) -> int:
        if lut.entry_bytes == 2:
            rise, fraction = wrap(rise * fraction, 32), 1
        return super().interpolate(lut, base, rise, fraction)


@fault("lut-rounds-weighted-sum", "two entries blended and then rounded, which moves even ties", "lut16")
class LutRoundsWeightedSum(Runtime):
    def interpolate(self, lut: Lut, base: int, rise: int, fraction: int) -> int:
        return super().interpolate(lut, 0, (base << lut.step) + rise * fraction, 1)


@fault("exponent-wraps-64", "the exponential's argument scaled in 64 bits", *DECAYING)
class ExponentWraps64(Runtime):
    def exponent(self, magnitude: int, in_frac: int) -> int:
        return magnitude * LOG2_E % (1 << 64) >> in_frac


@fault("decay-lacks-cutoff", "an exponential with no cutoff, whose last shift wraps at 64", *DECAYING)
class DecayLacksCutoff(Runtime):
    def exponent(self, magnitude: int, in_frac: int) -> int:
        return super().exponent(magnitude, in_frac) % (64 * ONE)


@fault("polynomial-truncates", "the exponential's polynomial truncated toward zero at each step", *DECAYING)
class PolynomialTruncates(Runtime):
    def exp2_fraction(self, remainder: int) -> int:
        value = 0
        for coefficient in EXP2_COEFFICIENTS:
            step = abs(value) * remainder >> 30
            value = coefficient + (step if value >= 0 else -step)
        return value


@fault("decay-from-libm", "the C library's exp in place of the fixed-point one", *DECAYING)
class DecayFromLibm(Runtime):
    def decay(self, magnitude: int, in_frac: int) -> int:
        return int(ONE * math.exp(-magnitude / (1 << in_frac)))


@fault("sigmoid-mirrors-zero", "sigmoid's zero sent down the negative branch", "sigmoid")
class SigmoidMirrorsZero(Runtime):
    def sigmoid(self, node: Sigmoid, x: int) -> int:
        y = super().sigmoid(node, x)
        return (1 << node.out_frac) - y if x == 0 else y


@fault("elu-negates-minimum", "a panic when elu negates -2^63", "elu")
class EluNegatesMinimum(Runtime):
    def elu(self, node: Elu, x: int) -> int:
        if x == I64[0]:
            raise panic("attempt to negate with overflow", "ops::elu::negative_branch", "ops/elu.rs:31")
        return super().elu(node, x)


@fault("elu-rounds-after-negating", "elu's ties rounded toward zero", "elu")
class EluRoundsAfterNegating(Runtime):
    def elu_tail(self, product: int) -> int:
        return round_shift(-product, 30, TIES_UP)


@fault("zero-norm-divides", "a division by a norm of zero", "l2norm")
class ZeroNormDivides(Runtime):
    def normalise(self, x: int, norm: int, out_frac: int) -> int:
        if norm == 0:
            raise division_by_zero("l2norm_scale", "ops/l2norm.c:73")
        return super().normalise(x, norm, out_frac)


@fault("root-through-double", "the integer square root taken in double precision", "l2norm")
class RootThroughDouble(Runtime):
    def root(self, squares: int) -> int:
        return int(math.sqrt(squares))


@fault("newton-root-oscillates", "a Newton square root that never settles just below a square", "l2norm")
class NewtonRootOscillates(Runtime):
    def root(self, squares: int) -> int:
        root = super().root(squares)
        # A loop that waits for two equal iterates alternates between k - 1 and k on k^2 - 1.
        if squares and squares == root * (root + 2):
            raise Hang
        return root


@fault("eps-as-floor", "eps used as a floor under the sum of squares, not added to it", "l2norm")
class EpsAsFloor(Runtime):
    def squares(self, node: L2Norm, column: Sequence[int]) -> int:
        return max(node.eps, super().squares(replace(node, eps=0), column))


@fault("l2norm-numerator-wraps-64", "l2norm's scaled numerator kept in 64 bits", "l2norm")
class L2NormNumeratorWraps64(Runtime):
    def normalise(self, x: int, norm: int, out_frac: int) -> int:
        kept = abs(x) % (1 << 63 - out_frac)
        return super().normalise(kept if x >= 0 else -kept, norm, out_frac)


@fault("l2norm-ties-to-even", "l2norm's quotient rounded with ties to even", "l2norm")
class L2NormTiesToEven(Runtime):
    def normalise(self, x: int, norm: int, out_frac: int) -> int:
        if norm and (x << out_frac + 1) % norm == 0:
            return round_shift((x << out_frac + 1) // norm, 1, TIES_EVEN)
        return super().normalise(x, norm, out_frac)
