"""A random node for each operator, valid by construction for the source that it will read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.integers import I32, U32_MAX, U64_MAX, Shape, Span, clip, hull, magnitude, narrowest, signed
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Rq, Sigmoid
from whgfuzz_oracle.ops.conv import WEIGHT_WIDTHS
from whgfuzz_oracle.ops.lut16 import table_length

from .choices import Choices
from .numbers import fill, of_bits
from .space import Space

# Keeps a random vector near a kilobyte, and its cost near a millisecond.
_MOST_WEIGHTS, _MOST_RESULTS = 320, 160


class Site(Struct, frozen=True):
    """Where a node will stand: its source, the width of the profile, and about how wide its result should be."""

    space: Space
    span: Span
    shape: Shape
    limit_bits: int
    result_bits: int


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
    shifts = [min(least + extra, most_shift) for extra in c.integers(count or 1, 0, 3 if count else 1)]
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
        multiplier_bytes=8 if multiplier is not None and c.chance(0.15) else None,
        bias_bytes=8 if bias and c.chance(0.2) else None,
    )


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


_WEIGHT_RANGES = (*[signed(8)] * 7, (-2, 2), (0, 255), *map(signed, (16, 16, 21, 32, 48, 64)))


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
        stored = c.pick([size for size in WEIGHT_WIDTHS if size >= narrowest(conv.weights, WEIGHT_WIDTHS)])
    return replace(conv, requant=random_requant(c, site, conv.accumulator_spans(seen)), weight_bytes=stored)


def long_size(c: Choices, most: int) -> int:
    """A power of two or a neighbour of one, as vector loops and tiles meet them; sometimes any size."""
    if c.chance(0.25):
        return c.integer(1, most)
    return min((1 << c.pick((3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8))) + c.integer(-1, 1), most)


def random_rq(c: Choices, site: Site) -> Rq:
    return Rq(random_requant(c, site, [site.span] * site.shape[0]))


def random_table(c: Choices, step: int, span: Span) -> tuple[int, ...]:
    count = table_length(step)
    if c.chance(0.25):
        rises = c.integers(count, 0, max((span[1] - span[0]) // count, 1) * 2)
        return tuple([clip(span[0] + total, span) for total in accumulate(rises)])
    return tuple(fill(c, count, span, c.pick(("uniform", "uniform", "uniform", "scales", "near-ends"))))


def random_lut16(c: Choices, site: Site) -> Lut16:
    step = c.pick((16, 15, 14, 13, 13, 12, 12, 11, 11, 10, 9))
    # Entries must differ by more than a segment's length over the source's, or a narrow source sees one value.
    needed = step - (site.span[1] - site.span[0]).bit_length() + 5
    bits = min(max(c.pick((16, 16, 32, site.result_bits)), needed), 32)
    return Lut16(
        table=random_table(c, step, signed(bits)),
        step=step,
        rounding=c.pick((1, 2)) if site.space.uses(c, "rounding", 0.7) else 0,
        entry_bytes=4 if c.chance(0.15) else None,
    )


def _in_frac(c: Choices, span: Span) -> int:
    """Puts most of the source where the exponential still changes."""
    return clip(magnitude(span).bit_length() - c.pick((2, 3, 1, 4, 0, 5)), (0, 62))


def random_sigmoid(c: Choices, site: Site) -> Sigmoid:
    return Sigmoid(in_frac=_in_frac(c, site.span), out_frac=c.pick((8, 15, 16, 30, c.integer(4, 30))))


def random_elu(c: Choices, site: Site) -> Elu:
    in_frac = _in_frac(c, site.span)
    alpha = c.pick((1 << min(max(in_frac, 4), 30), of_bits(c, c.integer(4, 32)), of_bits(c, 32)))
    return Elu(in_frac=in_frac, alpha=min(alpha, U32_MAX if site.limit_bits == 64 else I32[1]))


def l2norm_room(site: Site) -> int:
    """The largest eps that the source leaves room for. Negative when its squares alone pass the limit."""
    most_squares, most_eps = ((1 << 127) - 1, U64_MAX) if site.limit_bits == 64 else ((1 << 63) - 1, I32[1])
    return min(most_squares - site.shape[0] * magnitude(site.span) ** 2, most_eps)


def random_l2norm(c: Choices, site: Site) -> L2Norm:
    typical = c.integer(0, magnitude(hull(site.span)) ** 2)
    # With one channel and no eps, every result is 0 or one unit.
    eps = c.pick((0, 1, typical, typical >> 8)) if site.shape[0] > 1 else typical
    out_frac = c.pick((7, 15, 30, c.integer(4, site.limit_bits - 2), site.result_bits - 1))
    return L2Norm(out_frac=min(out_frac, site.limit_bits - 2), eps=min(eps, max(l2norm_room(site), 0)))


BUILDERS: dict[str, Callable[[Choices, Site], Operator]] = {
    "conv": random_conv,
    "rq": random_rq,
    "lut16": random_lut16,
    "sigmoid": random_sigmoid,
    "elu": random_elu,
    "l2norm": random_l2norm,
}
