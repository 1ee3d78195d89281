"""Boundary values in long tensors, where a vector loop handles them and not its scalar tail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from whgfuzz_oracle.graph import Clamp, Require
from whgfuzz_oracle.integers import I32, I64, Span, hull
from whgfuzz_oracle.ops import Elu, L2Norm, Lut16, Operator, Requant, Sigmoid
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..equivalences import identity
from ..inputs import with_value
from ..numbers import I8, I16, around, inside, of_bits
from ..rewriting import with_check
from .family import Family
from .parts import ROUNDINGS, SCALING, case_of, noise, on_values, one_node

LANES = Family("lane", "Catches a vector loop that rounds, saturates or tests unlike the scalar code beside it.")


def _length(span: Span) -> int:
    """One 512-bit register of the narrowest values, or at least 16 values, and a tail."""
    return 67 if span[1] <= I8[1] else 35 if span[1] <= I32[1] else 19


def _in_a_row(op: Operator, span: Span, *channels: Sequence[int], check: Clamp | None = None) -> Case:
    count = _length(span)
    data = [values[index % len(values)] for values in channels for index in range(count)]
    return case_of(one_node(op, len(channels), span, check), one_input((len(channels), 1, count), data))


def _ties(half: int, span: Span) -> list[int]:
    return inside([*around(half, -half), 3 * half, -3 * half, *span, 0], span)


# The source, the multiplier's odd and even parts in bits, and the shift.
_SCALES = ((I8, 0, 0, 3), (I16, 15, 0, 13), (I32, 7, 24, 38), (I64, 20, 40, 70))


@LANES.over(SCALING, ROUNDINGS, _SCALES)
def ties_along_a_row(c: Choices, name: str, rounding: int, scale: tuple[Span, int, int, int]) -> Case:
    span, odd_bits, power, shift = scale
    multiplier = (of_bits(c, odd_bits) | 1) << power if odd_bits else None
    op = identity(name, 1, Requant(multiplier=multiplier, shift=shift, rounding=rounding))
    return _in_a_row(op, span, _ties(1 << shift - 1 - power, span))


@LANES.over(SCALING, ROUNDINGS, (12, 19))
def ties_across_channels(c: Choices, name: str, rounding: int, count: int) -> Case:
    """Neighbouring lanes differ in the multiplier's sign, and in having no shift, a short one or one past 31."""
    shifts = [(2, 0, 1, 33, 3)[channel % 5] for channel in range(count)]
    odd = [(2 * size + 1) * (-1 if channel % 3 == 1 else 1) for channel, size in enumerate(c.integers(count, 1, 49))]
    channels = [[factor << max(shift - 1, 0) % 32 for factor in (1, -1, 3, -3)] for shift in shifts]
    return on_values(
        identity(name, count, Requant(multiplier=tuple(odd), shift=tuple(shifts), rounding=rounding)), *channels
    )


@LANES.over(["lut16"], (1, 2), (I16, I32))
def table_ends_and_ties(c: Choices, name: str, rounding: int, span: Span) -> Case:
    table = (span[0], span[1], -3, -2, 1)
    values = inside([*around(-32768, 32768), *span, *range(-24576, 32768, 16384), 0, -16384, 5], span)
    return _in_a_row(Lut16(table=table, step=14, rounding=rounding), span, values)


@LANES.over(("sigmoid", "elu"), (I8, I16, I32, I64))
def arguments_of_every_size(c: Choices, name: str, span: Span) -> Case:
    in_frac = 1 if span == I8 else 8
    op = Sigmoid(in_frac=in_frac, out_frac=30) if name == "sigmoid" else Elu(in_frac=in_frac, alpha=of_bits(c, 31))
    return _in_a_row(op, span, [*span, 0, -1, 1, *[-whole << in_frac for whole in (1, 20, 21, 23, 45)], 7])


@LANES.over(["l2norm"], (I8, I16, (-I32[1], I32[1])))
def zeros_and_ties_among_norms(c: Choices, name: str, span: Span) -> Case:
    """With n = 64 and 5 fractional bits, an odd value is a tie."""
    positions = [(0, 0), (1, 64), (-3, 64), (span[0], span[0]), (span[1], 0), (8, 4), (0, -1)]
    return _in_a_row(L2Norm(out_frac=5), span, *zip(*positions))


@LANES.over(SCALING, (I8, (0, 255), I16, (-100, 90)))
def saturation_along_a_row(c: Choices, name: str, limits: Span) -> Case:
    """Packing instructions saturate in stages, and read their sources as signed."""
    values = [*around(*limits), 40000, -40000, 65536 + 5, *I32]
    return _in_a_row(identity(name, 1), hull(values), values, check=Clamp(*limits))


@LANES.over(SCALING, (0, 1))
def stray_in_each_part(c: Choices, name: str, tensor: int) -> Iterator[Case]:
    """A reduction over lanes or blocks may lose any of them."""
    graph = with_check(one_node(identity(name, 1), 1, I8), tensor, Require(0, 8))
    for count, places in (9, range(9)), (67, (17, 40, 63, 66)):
        good = noise(c, (1, 1, count), (0, 8))
        yield case_of(graph, *[with_value(good, 0, at, (9, -1)[(at + tensor) % 2]) for at in places])


@LANES.over(SCALING, ((5, 40), (17, 70)), (False, True))
def scales_far_apart(c: Choices, name: str, sizes: tuple[int, int], is_falling: bool) -> Case:
    """Code that gives a register's lanes one common shift has only so many bits for the differences."""
    count, most = sizes
    shifts = sorted([most * channel // (count - 1) for channel in range(count)], reverse=is_falling)
    multipliers = [of_bits(c, max(shift - 8, 2)) for shift in shifts]
    requant = Requant(multiplier=tuple(multipliers), shift=tuple(shifts), rounding=c.pick(ROUNDINGS))
    return on_values(identity(name, count, requant), *[[*I16, c.integer(*I16)] for _ in shifts], span=I16)
