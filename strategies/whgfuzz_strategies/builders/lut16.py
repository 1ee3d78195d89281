"""A random lut16."""

from itertools import accumulate

from whgfuzz_oracle.integers import Span, clip, signed, signed_bits
from whgfuzz_oracle.ops.lut16 import Lut16, table_length

from ..choices import Choices
from ..numbers import I16, fill, random_span
from ..space import Space
from .base import Builder, Site


def random_table(c: Choices, step: int, span: Span) -> tuple[int, ...]:
    count = table_length(step)
    if c.chance(0.25):
        rises = c.integers(count, 0, max((span[1] - span[0]) // count, 1) * 2)
        return tuple([clip(span[0] + total, span) for total in accumulate(rises)])
    return tuple(fill(c, count, span, c.pick(("uniform", "uniform", "uniform", "scales", "near-ends"))))


class Lut16Builder(Builder):
    def build(self, c: Choices, site: Site) -> Lut16:
        step = c.pick((16, 15, 14, 13, 13, 12, 12, 11, 11, 10, 9))
        # Entries must differ by more than a segment's length over the source's, or a narrow source sees one value.
        needed = step - (site.span[1] - site.span[0]).bit_length() + 5
        bits = min(max(c.pick((16, 16, 32, site.result_bits)), needed), 32)
        table = random_table(c, step, signed(bits))
        return Lut16(
            table=table,
            step=step,
            rounding=c.pick((1, 2)) if site.space.uses(c, "rounding", 0.7) else 0,
            entry_bytes=4 if c.chance(0.15) and signed_bits(table) <= 16 else None,
        )

    def source_span(self, c: Choices, space: Space, channels: int, bits: int) -> Span:
        if c.chance(0.85):
            return c.pick((I16, (-32768, 32768), (-40000, 40000), random_span(c, 10, 17)))
        return super().source_span(c, space, channels, bits)
