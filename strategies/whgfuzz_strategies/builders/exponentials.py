"""A random sigmoid or elu."""

from whgfuzz_oracle.integers import I32, U32_MAX, Span, clip, magnitude
from whgfuzz_oracle.ops.elu import Elu
from whgfuzz_oracle.ops.sigmoid import Sigmoid

from ..choices import Choices
from ..numbers import of_bits
from .base import Builder, Site


def _in_frac(c: Choices, span: Span) -> int:
    """Puts most of the source where the exponential still changes."""
    return clip(magnitude(span).bit_length() - c.pick((2, 3, 1, 4, 0, 5)), (0, 62))


class SigmoidBuilder(Builder):
    def build(self, c: Choices, site: Site) -> Sigmoid:
        return Sigmoid(in_frac=_in_frac(c, site.span), out_frac=c.pick((8, 15, 16, 30, c.integer(4, 30))))


class EluBuilder(Builder):
    def build(self, c: Choices, site: Site) -> Elu:
        in_frac = _in_frac(c, site.span)
        alpha = c.pick((1 << min(max(in_frac, 4), 30), of_bits(c, c.integer(4, 32)), of_bits(c, 32)))
        return Elu(in_frac=in_frac, alpha=min(alpha, U32_MAX if site.limit_bits == 64 else I32[1]))
