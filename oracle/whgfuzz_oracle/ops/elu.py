"""elu in fixed point. Provisional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, ClassVar

from ..arrays import Array
from ..field_types import U8, U32, Zeros
from ..integers import Shape, Span
from ..operators import Operator
from ..stages import Source
from .decay import MAX_IN_FRAC, ONE, decay


class Elu(Operator, frozen=True, kw_only=True):
    """x when it is not negative, else about alpha * (exp(x / 2^in_frac) - 1)."""

    code: ClassVar[int] = 5
    name: ClassVar[str] = "elu"

    in_frac: Annotated[int, U8(most=MAX_IN_FRAC), Zeros(3)]
    alpha: Annotated[int, U32(acc32=True)]

    def bounds(self, x: Source) -> Span:
        return -self.alpha if x.lo < 0 else x.lo, max(x.hi, 0)

    def at(self, x: int) -> int:
        return x if x >= 0 else -((self.alpha * (ONE - decay(-x, self.in_frac)) + (ONE >> 1)) >> 30)

    def explain(self, sources: Sequence[Array], position: Shape, scalars: Sequence[int]) -> list[str]:
        x = int(sources[0][position])
        if x >= 0:
            return [f"y = x = {x}"]
        return [
            f"x = {x}, so d = decay(-x, {self.in_frac}) = {decay(-x, self.in_frac)}",
            f"y = -(({self.alpha} * (2^30 - d) + 2^29) >> 30) = {self.at(x)}",
        ]
