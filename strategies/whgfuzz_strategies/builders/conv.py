"""A random conv."""

from msgspec.structs import replace

from whgfuzz_oracle.integers import Span, magnitude, narrowest, signed
from whgfuzz_oracle.ops.conv import WEIGHT_WIDTHS, Conv

from ..choices import Choices
from ..numbers import fill, long_size
from ..space import Space
from .base import Builder, Site
from .blocks import random_requant

# Keeps a random vector near a kilobyte, and its cost near a millisecond.
_MOST_WEIGHTS, _MOST_RESULTS = 320, 160
_WEIGHT_RANGES = (*[signed(8)] * 7, (-2, 2), (0, 255), *map(signed, (16, 16, 21, 32, 48, 64)))


def _axis(c: Choices, space: Space, extent: int) -> tuple[int, int, int]:
    """A kernel, stride and pad that fit the extent."""
    big = space.uses(c, "size", 0.05)
    pad = c.pick((1, 1, 2, 3, 5) if big else (1, 1, 2)) if space.uses(c, "pad", 0.45) else 0
    kernel = c.pick((2, 3, 6, 7, 9) if big else (2, 2, 3, 3, 3, 4, 5)) if space.uses(c, "kernel", 0.65) else 1
    stride = c.pick((2, 4, 5, 8) if big else (2, 2, 3)) if space.uses(c, "stride", 0.35) else 1
    return min(kernel, extent + 2 * pad), stride, pad


def random_weights(c: Choices, site: Site, seen: Span, filters: int, terms: int) -> tuple[int, ...]:
    room = signed(site.limit_bits)[1] // (max(magnitude(seen), 1) * terms)
    if room < 1:
        # The source fills the accumulator, so each filter can pass on one value at most.
        hot = c.integers(filters, 0, terms - 1)
        return tuple([int(index == at) for at in hot for index in range(terms)])
    lo, hi = c.pick(_WEIGHT_RANGES)
    pattern = c.pick(("uniform", "uniform", "uniform", "uniform", "uniform", "sparse", "ends", "scales"))
    weights = fill(c, filters * terms, (max(lo, -room), min(hi, room)), pattern)
    return tuple(weights) if any(weights) else (1, *weights[1:])


def random_conv(c: Choices, site: Site) -> Conv:
    space, (channels, height, width) = site.space, site.shape
    groups = 1
    if space.uses(c, "groups", 0.45):
        groups = c.pick([count for count in range(2, channels + 1) if channels % count == 0] or [1])
    kernel, stride, pad = zip(_axis(c, space, height), _axis(c, space, width))
    if c.chance(0.25) and kernel[0] <= width + 2 * pad[0]:
        kernel, stride, pad = (kernel[0],) * 2, (stride[0],) * 2, (pad[0],) * 2
    if channels * kernel[0] * kernel[1] > _MOST_WEIGHTS:
        kernel = (1, min(kernel[1], 2))
    terms = channels // groups * kernel[0] * kernel[1]
    positions = ((height + 2 * pad[0] - kernel[0]) // stride[0] + 1) * (
        (width + 2 * pad[1] - kernel[1]) // stride[1] + 1
    )
    most = min(space.max_channels, 12 if "size" in space.avoid else 320)
    most = min(most, _MOST_WEIGHTS // terms, _MOST_RESULTS // positions) // groups
    wanted = long_size(c, most) if most > 4 and space.uses(c, "long-axis", 0.06) else c.pick((1, 1, 2, 2, 3, 4))
    out_channels = groups * max(min(wanted, most), 1)
    conv = Conv(weights=(), out_channels=out_channels, kernel=kernel, stride=stride, pad=pad, groups=groups)
    seen = conv.seen_span(site.span)
    conv = replace(conv, weights=random_weights(c, site, seen, out_channels, terms))
    stored = None
    if space.uses(c, "weight-width", 0.06):
        stored = c.pick([None, *[size for size in WEIGHT_WIDTHS if size > narrowest(conv.weights, WEIGHT_WIDTHS)]])
    return replace(conv, requant=random_requant(c, site, conv.accumulator_spans(seen)), weight_bytes=stored)


class ConvBuilder(Builder):
    # It has by far the most ways to go wrong.
    extra_weight = 3

    def build(self, c: Choices, site: Site) -> Conv:
        return random_conv(c, site)

    def source_sizes(self, c: Choices) -> list[int]:
        return [c.pick((1, 2, 2, 3, 4, 4, 6)), c.integer(1, 5), c.integer(1, 6)]

    def source_span(self, c: Choices, space: Space, channels: int, bits: int) -> Span:
        return super().source_span(c, space, channels, bits - 10 if c.chance(0.95) else bits)
