"""l2norm: division by the Euclidean norm across channels. Provisional."""

from __future__ import annotations

from collections.abc import Sequence
from math import isqrt
from typing import Annotated, Any, ClassVar

import numpy as np

from ..arrays import Array
from ..authoring import floor_root, round_divide, stage
from ..field_types import U8, U64, Zeros
from ..integers import TIES_UP, Shape, Span, magnitude
from ..operators import Operator
from ..stages import Source, Stages


class L2Norm(Operator, frozen=True, kw_only=True):
    """About 2^out_frac * x / sqrt(eps + the sum of x^2 across the channels)."""

    code: ClassVar[int] = 6
    name: ClassVar[str] = "l2norm"

    out_frac: Annotated[int, U8(most=62), Zeros(7)]
    eps: Annotated[int, U64(acc32=True)] = 0

    def bounds(self, x: Source) -> Span:
        stage("squares", (self.eps, self.eps + x.channels * x.magnitude**2), most=2**127 - 1, acc32_most=2**63 - 1)
        one = 1 << self.out_frac
        return -one if x.lo < 0 else 0, one if x.hi > 0 else 0

    def evaluate(self, x: Any) -> Any:
        # A norm of 0 comes only from zeros, which any other divisor also takes to 0.
        norm = np.frompyfunc(lambda total: floor_root(total) or 1, 1, 1)((x * x).sum(axis=0) + self.eps)
        return np.sign(x) * round_divide(abs(x) << self.out_frac, norm, TIES_UP)

    def run(self, sources: Sequence[Array], spans: Sequence[Span], stages: Stages, scalars: Sequence[int]) -> Array:
        """The same as `evaluate`, in machine words where the bounds show that all of it fits them."""
        (x,), (span,) = sources, spans
        if stages["squares"][1] >= 1 << 62 or magnitude(span) << self.out_frac >= 1 << 60:
            return super().run(sources, spans, stages, scalars)
        totals = ((x * x).sum(axis=0) + self.eps).ravel().tolist()
        norm = np.array([isqrt(total) or 1 for total in totals], np.int64).reshape(x.shape[1:])
        result: Array = np.sign(x) * (((abs(x) << self.out_frac + 1) + norm) // (2 * norm))
        return result

    def explain(self, sources: Sequence[Array], position: Shape, scalars: Sequence[int]) -> list[str]:
        channel, row, column = position
        values = sources[0][:, row, column].tolist()
        x, squares = values[channel], sum(value * value for value in values)
        norm = isqrt(self.eps + squares)
        size = ((abs(x) << self.out_frac + 1) + norm) // (2 * norm) if norm else 0
        return [
            f"x = {x}, and n = isqrt(eps + sum of x^2) = isqrt({self.eps} + {squares}) = {norm}",
            f"y = sign(x) * ((2 * |x| * 2^{self.out_frac} + n) // (2 * n)) = {-size if x < 0 else size}"
            if norm
            else "y = 0, since n is 0",
        ]
