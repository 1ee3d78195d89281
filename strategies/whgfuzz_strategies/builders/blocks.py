"""A random requantisation block."""

from collections.abc import Sequence

from whgfuzz_oracle.integers import Span, magnitude, signed, signed_bits
from whgfuzz_oracle.requant import Requant

from ..choices import Choices
from .base import Site


def _per_channel(c: Choices, site: Site, channels: int) -> int:
    return channels if site.space.uses(c, "per-channel", 0.55) else 0


def random_requant(c: Choices, site: Site, accumulators: Sequence[Span]) -> Requant:
    """Scales each channel's accumulator to about `site.result_bits`, so that results are neither 0 nor too wide."""
    space, channels, wide = site.space, len(accumulators), site.limit_bits == 64
    limit = signed(site.limit_bits)[1]
    largest = max(max(map(magnitude, accumulators)), 1)
    bias = c.pick(("pre", "post")) if space.uses(c, "bias", 0.7) else None
    pre = None
    if bias == "pre":
        room = max(min(largest // 2 + 3, limit - largest), 0)
        pre = tuple(c.integers(channels, -room, room))
        largest += room
    multiplier: int | tuple[int, ...] | None = None
    multiplier_bits = 0
    if space.uses(c, "multiplier", 0.75):
        multiplier_bits = c.pick((7, 15, 15, 31, 31, 3, 24, 40, 63, 63) if wide else (7, 15, 15, 31, 31, 3, 12, 24))
        count = _per_channel(c, site, channels)
        drawn = c.integers(count or 1, 1 << multiplier_bits - 1, (1 << multiplier_bits) - 1)
        if c.chance(0.35):
            drawn = [-value if flip else value for value, flip in zip(drawn, c.integers(len(drawn), 0, 1))]
        multiplier = tuple(drawn) if count else drawn[0]
    most_shift = 127 if wide else 63
    least = max(largest.bit_length() + multiplier_bits - min(site.result_bits, site.limit_bits - 2) + 1, 0)
    count = _per_channel(c, site, channels)
    shifts = [min(least + extra, most_shift) for extra in c.integers(count or 1, 0, space.shift_spread if count else 1)]
    post = None
    if bias == "post":
        room = 1 << min(site.result_bits, site.limit_bits - 2) - 2
        post = tuple(c.integers(channels, -room, room))
    return Requant(
        multiplier=multiplier,
        shift=tuple(shifts) if count else shifts[0],
        rounding=c.pick((1, 2)) if space.uses(c, "rounding", 0.7) else 0,
        pre=pre,
        post=post,
        multiplier_bytes=8 if multiplier is not None and c.chance(0.15) and multiplier_bits < 32 else None,
        bias_bytes=8 if bias and c.chance(0.2) and signed_bits(pre or post or ()) <= 32 else None,
    )
