"""rq: requantisation on its own. Provisional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from ..arrays import Array
from ..integers import Shape, Span
from ..operators import Operator
from ..requant import Requant
from ..stages import Source, Stages


class Rq(Operator, frozen=True):
    """Requantises each value."""

    code: ClassVar[int] = 2
    name: ClassVar[str] = "rq"

    requant: Requant = Requant()

    def bounds(self, x: Source) -> Span:
        return self.requant.bounds(x)

    def at(self, x: int, channel: int) -> Any:
        return self.requant.apply(x, channel)

    def stages(self, spans: Sequence[Span], channels: Sequence[int]) -> Stages:
        """The same as from `bounds`, with less copying."""
        return self.requant.stages_for([spans[0]] * self.requant.distinct_channels())

    def run(self, sources: Sequence[Array], spans: Sequence[Span], stages: Stages, scalars: Sequence[int]) -> Array:
        """The same as `at`, in machine words."""
        return self.requant.apply_within(sources[0], stages)

    def explain(self, sources: Sequence[Array], position: Shape, scalars: Sequence[int]) -> list[str]:
        acc = int(sources[0][position])
        return [f"acc = x = {acc}", *self.requant.explain(acc, position[0])]
