"""An activation with the parameters that models give it, and values that suit those parameters."""

from math import isqrt

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import Array, array_of, values_of
from whgfuzz_oracle.integers import I32, Span, clip, magnitude, signed
from whgfuzz_oracle.ops import Elu, L2Norm, Lut16, Operator, Sigmoid
from whgfuzz_oracle.ops.lut16 import DOMAIN, table_length

from ..choices import Choices
from ..layered.tensors import random_array
from ..numbers import I8, I16, of_bits
from .curves import curve

_MOST_KNEES = 8


def _in_frac(c: Choices, span: Span) -> int:
    """The source reaches from an eighth of a unit to some hundreds."""
    return clip(magnitude(span).bit_length() - c.pick((c.integer(-3, 8), 3, 4, 5)), (0, 62))


def as_in_a_model(c: Choices, op: Operator, source: Span) -> Operator:
    if isinstance(op, Lut16):
        step = c.pick((7, 7, 8, 8, 8, 9, 10, 11, 12, 13, 14))
        table = curve(c, table_length(step), c.pick((I16, I16, I16, I8, (0, I16[1]), signed(24))))
        return Lut16(step=step, table=values_of(table), rounding=op.rounding)
    if isinstance(op, Sigmoid):
        return Sigmoid(in_frac=_in_frac(c, source), out_frac=c.pick((7, 8, 12, 15, 16, c.integer(0, 30))))
    if isinstance(op, Elu):
        in_frac, bits = _in_frac(c, source), c.pick((8, 15, 16, 16, 17, c.integer(1, 31)))
        alpha = c.pick((1 << in_frac, 1 << in_frac, 1 << bits - 1, of_bits(c, bits), of_bits(c, bits)))
        return Elu(in_frac=in_frac, alpha=min(alpha, I32[1]))
    if isinstance(op, L2Norm):
        eps = c.pick((0, 1, c.integer(2, 9), c.integer(2, 255), op.eps))
        return L2Norm(out_frac=c.pick((7, 7, 15, 15, c.integer(0, 8), op.out_frac)), eps=eps)
    return op


def _around_the_knees(c: Choices, op: Lut16, count: int) -> Array:
    """In the segments where the slope changes most, and in their mirror images. Half of the values are ties."""
    bends = np.abs(np.diff(array_of(op.table), 2))
    knees = np.argsort(-bends, kind="stable")[:_MOST_KNEES]
    segments = np.concatenate([knees, knees + 1, len(bends) - knees])
    chosen = segments[random_array(c, count, (0, len(segments) - 1))]
    fractions = random_array(c, count, (0, (1 << op.step) - 1))
    fractions[::2] = 1 << op.step - 1
    values: Array = DOMAIN[0] + (chosen << op.step) + fractions
    return values


def _with_a_round_norm(c: Choices, op: L2Norm, pixel: list[int]) -> L2Norm:
    """Its eps brings this pixel's sum to a square or just short of one, with a root that makes some quotients tie."""
    squares, out_frac = sum(value * value for value in pixel), c.pick((op.out_frac, c.integer(0, 4)))
    root, unit = isqrt(squares) + 1, c.pick((3, 3, 5, 7)) << out_frac + 1
    root += -root % unit if unit < 4 * root else 0
    eps = root * root - squares - c.pick((0, 0, 1))
    return replace(op, out_frac=out_frac, eps=eps) if eps <= I32[1] else op


def suited(c: Choices, op: Operator, source: Array) -> tuple[Operator, Array]:
    """The node and its source's values, with one of them changed so that the other meets a rare case."""
    if isinstance(op, Lut16):
        return op, _around_the_knees(c, op, source.size)
    return _with_a_round_norm(c, op, source[:, 0, 0].tolist()) if isinstance(op, L2Norm) else op, source
