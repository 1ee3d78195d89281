"""A random l2norm."""

from whgfuzz_oracle.integers import I32, U64_MAX, Span, hull, magnitude
from whgfuzz_oracle.ops.l2norm import L2Norm

from ..choices import Choices
from ..space import Space
from .base import Builder, Site


def l2norm_room(site: Site) -> int:
    """The largest eps that the source leaves room for. Negative when its squares alone pass the limit."""
    most_squares, most_eps = ((1 << 127) - 1, U64_MAX) if site.limit_bits == 64 else ((1 << 63) - 1, I32[1])
    return min(most_squares - site.shape[0] * magnitude(site.span) ** 2, most_eps)


class L2NormBuilder(Builder):
    channel_counts = 1, 2, 2, 3, 3, 4, 5
    takes_unchecked_input = False

    def build(self, c: Choices, site: Site) -> L2Norm:
        typical = c.integer(0, magnitude(hull(site.span)) ** 2)
        # With one channel and no eps, every result is 0 or one unit.
        eps = c.pick((0, 1, typical, typical >> 8)) if site.shape[0] > 1 else typical
        out_frac = c.pick((7, 15, 30, c.integer(4, site.limit_bits - 2), site.result_bits - 1))
        return L2Norm(out_frac=min(out_frac, site.limit_bits - 2), eps=min(eps, max(l2norm_room(site), 0)))

    def can_read(self, site: Site) -> bool:
        return l2norm_room(site) >= 0

    def source_span(self, c: Choices, space: Space, channels: int, bits: int) -> Span:
        return super().source_span(c, space, channels, bits - (channels.bit_length() + 1) // 2)
