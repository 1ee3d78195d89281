"""lut16: a table over [-32768, 32768] with linear interpolation. Provisional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np

from ..arrays import Array, array_of
from ..authoring import round_shift
from ..field_types import U8, ArrayOf, Rounding, Width, Zeros
from ..integers import FLOOR, Shape, Span, clip, hull
from ..operators import Operator
from ..requant_kernels import scale_narrow
from ..stages import Source, Stages

DOMAIN = (-32768, 32768)
# Below this many values, making an array of the table costs more than it saves.
_FEW = 32


def table_length(step: int) -> int:
    return (65536 >> step) + 1


class Lut16(Operator, frozen=True, kw_only=True):
    """`table` has (65536 >> step) + 1 entries. An `entry_bytes` of None stores them as narrowly as they allow."""

    code: ClassVar[int] = 3
    name: ClassVar[str] = "lut16"

    step: Annotated[int, U8(most=16)]
    rounding: Annotated[int, Rounding()] = FLOOR
    entry_bytes: Annotated[int | None, Width(2, 4), Zeros(1)] = None
    table: Annotated[tuple[int, ...], ArrayOf("entry_bytes", count=lambda node: table_length(node.step))]

    def bounds(self, x: Source) -> Span:
        return hull(self.table)

    def locate(self, x: int) -> tuple[int, int]:
        """The segment that holds x, and how far into it x lies."""
        return divmod(clip(x, DOMAIN) + 32768, 1 << self.step)

    def at(self, x: int) -> int:
        index, fraction = self.locate(x)
        start = self.table[index]
        if not fraction:
            return start
        return start + int(round_shift((self.table[index + 1] - start) * fraction, self.step, self.rounding))

    def run(self, sources: Sequence[Array], spans: Sequence[Span], stages: Stages, scalars: Sequence[int]) -> Array:
        """The same as `at`, in machine words: a rise of 33 bits times a fraction of 16 fits them."""
        if sources[0].size < _FEW:
            return np.array(list(map(self.at, sources[0].ravel().tolist())), np.int64).reshape(sources[0].shape)
        table, offsets = array_of(self.table), np.clip(sources[0], *DOMAIN) + 32768
        index, fraction = offsets >> self.step, offsets & (1 << self.step) - 1
        rise = table.take(index + 1, mode="clip") - table[index]
        result: Array = table[index] + scale_narrow(rise, fraction, np.full(1, self.step), self.rounding)
        return result

    def explain(self, sources: Sequence[Array], position: Shape, scalars: Sequence[int]) -> list[str]:
        x = int(sources[0][position])
        index, fraction = self.locate(x)
        start = self.table[index]
        rise = f" + round(({self.table[index + 1]} - {start}) * {fraction}, {self.step})" if fraction else ""
        return [f"x = {x}, so i = {index} and f = {fraction}", f"y = {start}{rise} = {self.at(x)}"]
