"""sigmoid and elu."""

from __future__ import annotations

from bisect import bisect_left

from whgfuzz_oracle.integers import I32, I64, U32_MAX, Span
from whgfuzz_oracle.ops import Elu, Operator, Sigmoid
from whgfuzz_oracle.ops.decay import LOG2_E, ONE, decay
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..numbers import I8, I16, around, inside, of_bits
from .family import Family
from .parts import on_values

EXPONENTIAL = Family(
    "exponential",
    "Catches a sigmoid or elu that negates -2^63, overflows on a large argument or is off in its last bit.",
)

_NAMES = ("sigmoid", "elu")
# With this many fractional bits, the argument's steps are finer than decay's.
_FINE = 36


def _sharp(c: Choices, name: str, in_frac: int, narrow: bool = False) -> Operator:
    """Shows every bit of decay."""
    if name == "sigmoid":
        return Sigmoid(in_frac=in_frac, out_frac=30)
    return Elu(in_frac=in_frac, alpha=of_bits(c, 31 if narrow else c.pick((31, 32))))


def _reaching(exponent: int, in_frac: int) -> int:
    """The least argument whose t is at least `exponent`."""
    return -(-(exponent << in_frac) // LOG2_E)


def _signed_for(c: Choices, name: str, sizes: list[int]) -> list[int]:
    flips = c.integers(len(sizes), 0, 1)
    return [size if flip and name == "sigmoid" else -size for size, flip in zip(sizes, flips)]


@EXPONENTIAL.over(_NAMES, range(63))
def each_in_frac(c: Choices, name: str, in_frac: int) -> Case:
    """Arguments on both sides of a change of n, and far enough that a shift by n would wrap."""
    span = I32 if in_frac < 26 and c.chance(0.7) else I64
    steps = [_reaching(halvings * ONE, in_frac) for halvings in (1, c.integer(2, 28), 30, 31)]
    far = [_reaching(halvings * ONE, in_frac) + 1 for halvings in (32, 33, 64, 256)]
    sizes = [0, 1, *steps, *[size - 1 for size in steps], *far, *c.integers(4, 0, 4 << min(in_frac, 60))]
    values = inside([*_signed_for(c, name, sizes), 1, -1], span)
    return on_values(_sharp(c, name, in_frac, span == I32), values, span=span)


@EXPONENTIAL.over(_NAMES, (I8, I16, I32, I64), ("none", "some", "most"))
def ends_of_the_type(c: Choices, name: str, span: Span, fraction: str) -> Case:
    bits = span[1].bit_length()
    in_frac = {"none": 0, "some": bits - 4, "most": min(bits, 62)}[fraction]
    return on_values(_sharp(c, name, in_frac), [*span, span[0] + 1, span[1] - 1, -1, 0, 1])


@EXPONENTIAL.over(_NAMES, (0, 4, 16, 30, 33, 45))
def arguments_that_wrap(c: Choices, name: str, in_frac: int) -> Case:
    """Huge arguments for which the argument, its product, t or n looks small once it is narrowed."""
    products = [-(-(1 << bits) // LOG2_E) for bits in (32, 63, 64, 65)]
    exponents = [_reaching(1 << bits, in_frac) for bits in (32, 38, 46, 61, 62, 63, 64)]
    sizes = [(1 << 32) + 1, (1 << 31) + 1, 65537, *products, *exponents]
    return on_values(_sharp(c, name, in_frac), inside(_signed_for(c, name, sizes), I64), span=I64)


def _least_argument(target: int) -> int:
    """The first argument at which decay has fallen to `target`."""
    return bisect_left(range(32 << _FINE), True, key=lambda size: decay(size, _FINE) <= target)


@EXPONENTIAL.over(["sigmoid"], range(31))
def quotient_steps(c: Choices, name: str, out_frac: int) -> Case:
    """Divisors on both sides of the point at which the quotient rounds up."""
    quotients = c.integers(2, (1 << out_frac) // 2, (1 << out_frac) - 1)
    divisors = [(ONE << out_frac + 1) // (2 * quotient + 1) for quotient in quotients] + _TIED_DIVISORS.get(
        out_frac, []
    )
    sizes = [0, 1, *[_least_argument(max(divisor - ONE, 0)) for divisor in around(*divisors)], 40 << _FINE]
    return on_values(Sigmoid(in_frac=_FINE, out_frac=out_frac), _signed_for(c, name, sizes))


# Divisors of 2^(31 + out_frac) + 1 or - 1: their quotients come as close to a tie as an odd divisor allows.
_TIED_DIVISORS = {
    7: [1200340205], 14: [1864863099, 1509346321], 23: [1744617485, 1088654913], 24: [1614112203, 2004436223],
    26: [1444189401], 27: [1610612733], 28: [1824726041], 29: [1650622525],
}  # fmt: skip


@EXPONENTIAL.over(["elu"], (0, 1, 3, 255, 65537, ONE // 2, ONE - 1, ONE, 3 * ONE // 2, I32[1], I32[1] + 1, U32_MAX))
def alphas(c: Choices, name: str, alpha: int) -> Case:
    """An odd alpha ties where decay is 2^29, and an odd multiple of 2^29 wherever decay is odd."""
    halved = _reaching(ONE, _FINE)
    sizes = [halved - 256, halved, halved + 256, 0, 1, 99 << _FINE, *c.integers(10, 0, 3 << _FINE)]
    return on_values(Elu(in_frac=_FINE, alpha=alpha), [7, *[-size for size in sizes]])


@EXPONENTIAL.over(["elu"], ((I8, 4), (I16, 12), (I32, 28)), (1, 2))
def alpha_past_the_type(c: Choices, name: str, source: tuple[Span, int], halves: int) -> Case:
    """The result needs a wider type than the source has."""
    span, in_frac = source
    alpha = min(-span[0] * (2 + halves) // 2, U32_MAX)
    return on_values(Elu(in_frac=in_frac, alpha=alpha), [*span, span[0] // 2, span[0] // 16, -1])


@EXPONENTIAL.over(_NAMES, (I8, (0, 255)), (3, 5))
def every_byte(c: Choices, name: str, span: Span, in_frac: int) -> Case:
    """An 8-bit source is often served from a table."""
    op = Sigmoid(in_frac=in_frac, out_frac=15) if name == "sigmoid" else Elu(in_frac=in_frac, alpha=30000)
    return on_values(op, [*span, *range(span[0] + in_frac, span[1], 4)])


@EXPONENTIAL.over(
    _NAMES, ((I8, 4, 7), (I8, 4, 8), (I16, 8, 8), (I16, 12, 15), (I16, 15, 16), (I32, 16, 16), (I32, 24, 24))
)
def usual_formats(c: Choices, name: str, formats: tuple[Span, int, int]) -> Case:
    """The formats that have kernels of their own, at the whole numbers where those give up and saturate."""
    span, in_frac, out_frac = formats
    op = Sigmoid(in_frac=in_frac, out_frac=out_frac) if name == "sigmoid" else Elu(in_frac=in_frac, alpha=1 << in_frac)
    wholes = [whole << in_frac for whole in (-16, -11, -8, -6, -4, -2, -1, 1, 4, 8, 16)]
    return on_values(op, inside([*span, -1, 0, 1, *wholes, *c.integers(8, -1 << in_frac, 0)], span), span=span)


@EXPONENTIAL.over(["sigmoid"], (0, 1, 2, 29))
@EXPONENTIAL.over(["elu"], (0, 1, 2, ONE // 2, I32[1]))
def extreme_scales_within_acc32(c: Choices, name: str, scale: int) -> Case:
    op = Sigmoid(in_frac=12, out_frac=scale) if name == "sigmoid" else Elu(in_frac=12, alpha=scale)
    return on_values(op, [*I16, -1, 0, 1, *c.integers(7, -9000, 2000)])
