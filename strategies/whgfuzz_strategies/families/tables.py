"""lut16."""

from __future__ import annotations

from whgfuzz_oracle.integers import I32, I64, Span
from whgfuzz_oracle.ops import Lut16
from whgfuzz_oracle.ops.lut16 import DOMAIN, table_length
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..numbers import I8, I16, U8, around, inside
from .family import Family
from .large import LARGE
from .parts import ROUNDINGS, on_values

LUT = Family("lut", "Catches a table lookup that slips at either end, overflows between entries or rounds wrongly.")

_ENDS = around(*DOMAIN)
# Odd rises and falls, from odd and even entries of both signs.
_ODD_RISES = (0, 1, 4, 3, 0, -3, -4, -1, -2, 3)


def _middles(step: int, segments: int) -> list[int]:
    return [-32768 + (index << step) + (1 << step) // 2 for index in range(segments)]


# Steps 1 and 2 would take 200 KB of the default corpus, and step 0 has their long table.
@LARGE.over(["lut16"], (1, 2))
@LUT.over(["lut16"], (0, *range(3, 17)))
def each_step(c: Choices, name: str, step: int) -> Case:
    size = 1 << step
    table = c.integers(table_length(step), *I16)
    values = [*_ENDS, 32768 - size, 32768 - size // 2, -32768 + size, -1, 0, 1, *c.integers(12, *DOMAIN)]
    if len(table) > len(_ODD_RISES) + 1:
        # Short segments mean long tables, too long to repeat for the sake of their ties.
        table[1 : len(_ODD_RISES) + 1] = _ODD_RISES
        values += _middles(step, len(_ODD_RISES))[1:]
    rounding = 2 - step % 2
    return on_values(Lut16(table=tuple(table), step=step, rounding=rounding), values)


@LUT.over(["lut16"], [8], (I8, U8), [2])
@LUT.over(["lut16"], (16, 13, 9), (I16, DOMAIN, (0, 65535), I32, I64), (2, 4))
def source_ranges(c: Choices, name: str, step: int, span: Span, entry_bytes: int) -> Case:
    table = c.integers(table_length(step), *(I16 if entry_bytes == 2 else I32))
    # Far values whose low bits look as if they were inside the table.
    far = [sign * (1 << bits) + 5 for bits in (16, 32) for sign in (1, -1)]
    values = inside(
        [*_ENDS, *span, span[1] - 32767, *far, 0, *c.integers(3, max(span[0], DOMAIN[0]), min(span[1], DOMAIN[1]))],
        span,
    )
    return on_values(Lut16(table=tuple(table), step=step, rounding=c.pick(ROUNDINGS)), values, span=span)


@LUT.over(["lut16"], (*_ENDS, 65535, *I32), ROUNDINGS)
def extreme_entries(c: Choices, name: str, entry: int, rounding: int) -> Case:
    """Neighbouring entries are as far apart as their width allows, and so is the rise times the fraction."""
    step = c.pick((15, 16)) if rounding else 16
    table = (entry, ~entry, entry)[: table_length(step)]
    values = [*_ENDS, -1, 0, 1, -16384, 16384, *c.integers(3, *DOMAIN)]
    return on_values(Lut16(table=table, step=step, rounding=rounding), values)


@LUT.over(["lut16"], range(8, 17), ROUNDINGS)
@LUT.over(["lut16"], [7], (1, 2))
def interpolation_ties(c: Choices, name: str, step: int, rounding: int) -> Case:
    offset = c.integer(0, 9) if step >= 13 else 0
    table = [_ODD_RISES[(index + offset) % 10] for index in range(table_length(step))]
    middles = _middles(step, min(len(table) - 1, 10))
    return on_values(Lut16(table=tuple(table), step=step, rounding=rounding), around(*middles))


@LUT.over(["lut16"], ROUNDINGS)
def whole_between_entries(c: Choices, name: str, rounding: int) -> Case:
    """A rise of 4 and a fall of 8 leave nothing to round at the quarters of their segments."""
    return on_values(Lut16(table=(1, 5, -3), step=15, rounding=rounding), around(-24576, -8192, 8192, 24576))


@LUT.over(["lut16"], (8, 16, 24))
def entries_with_equal_low_bits(c: Choices, name: str, bits: int) -> Case:
    """To a comparison or a difference in a narrow type, every segment is flat."""
    low = c.integer(0, 255)
    table = tuple([(high << bits) + low for high in (0, 1, -3, 100, 99)])
    return on_values(Lut16(table=table, step=14, rounding=c.pick(ROUNDINGS)), around(*_middles(14, 4)))
