"""sigmoid in fixed point. Provisional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, ClassVar

from ..arrays import Array
from ..field_types import U8, Zeros
from ..integers import Shape, Span
from ..operators import Operator
from ..stages import Source
from .decay import MAX_IN_FRAC, ONE, decay


class Sigmoid(Operator, frozen=True, kw_only=True):
    """About 2^out_frac / (1 + exp(-x / 2^in_frac))."""

    code: ClassVar[int] = 4
    name: ClassVar[str] = "sigmoid"

    in_frac: Annotated[int, U8(most=MAX_IN_FRAC)]
    out_frac: Annotated[int, U8(most=30), Zeros(2)]

    def bounds(self, x: Source) -> Span:
        return 0, 1 << self.out_frac

    def at(self, x: int) -> int:
        divisor = ONE + decay(abs(x), self.in_frac)
        upper = ((ONE << self.out_frac) + (divisor >> 1)) // divisor
        return upper if x >= 0 else (1 << self.out_frac) - upper

    def explain(self, sources: Sequence[Array], position: Shape, scalars: Sequence[int]) -> list[str]:
        x = int(sources[0][position])
        return [
            f"x = {x}, so d = 2^30 + decay(|x|, {self.in_frac}) = {ONE + decay(abs(x), self.in_frac)}",
            f"s = (2^{30 + self.out_frac} + (d >> 1)) // d = {self.at(abs(x))}",
            f"y = {'s' if x >= 0 else f'2^{self.out_frac} - s'} = {self.at(x)}",
        ]
