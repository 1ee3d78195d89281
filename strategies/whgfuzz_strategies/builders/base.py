"""What a hand-made builder of nodes is given, and what it says of the source that it wants."""

from msgspec import Struct

from whgfuzz_oracle.integers import Shape, Span
from whgfuzz_oracle.operators import Operator

from ..choices import Choices
from ..numbers import random_span
from ..space import Space


class Site(Struct, frozen=True):
    """Where a node will stand: its source, the width of the profile, and about how wide its result should be."""

    space: Space
    span: Span
    shape: Shape
    limit_bits: int
    result_bits: int


class Builder:
    """The defaults suit an operator that takes any source."""

    channel_counts: tuple[int, ...] = 1, 2, 3, 4
    takes_unchecked_input = True
    # Its further chances of being picked in a graph that also has conv.
    extra_weight = 0

    def build(self, c: Choices, site: Site) -> Operator:
        raise NotImplementedError

    def can_read(self, site: Site) -> bool:
        return True

    def source_sizes(self, c: Choices) -> list[int]:
        return [c.pick(self.channel_counts), c.integer(1, 3), c.integer(1, 4)]

    def source_span(self, c: Choices, space: Space, channels: int, bits: int) -> Span:
        least = 17 if "narrow" in space.without else 3
        return random_span(c, least, bits if c.chance(0.5) else max(least, min(bits, 20)))
