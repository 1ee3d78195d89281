"""A requantisation and a check that keep a layer's results telling: neither constant nor saturated."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat

from msgspec import Struct

from whgfuzz_oracle.graph import Check, Clamp, Require
from whgfuzz_oracle.integers import Span, clip, hull, magnitude, within
from whgfuzz_oracle.requant import Requant

from ..choices import Choices
from ..numbers import I8, I16, U8, U16
from .steering import Steer
from .tensors import Spread

_TARGETS = (*[I8] * 7, *[U8] * 4, (0, 127), (0, 127), (-127, 127), *[I16] * 5, U16, (0, I16[1]), (0, 96))
NONE, BY_TENSOR, BY_CHANNEL = "none", "tensor", "channel"
# The interval of a result may be this many bits wider than its usual values, and so still fit i32.
_MOST_HEADROOM = 14


class Style(Struct, frozen=True, kw_only=True):
    """A requantisation in outline. `target` is the range that it scales to."""

    multiplier: str
    multiplier_bits: int
    shift: str
    rounding: int
    bias: str
    target: Span
    check: str


def draw_style(c: Choices, steer: Steer, *, inner: bool, may_require: bool) -> Style:
    is_plain = c.chance(0.08 if inner else 0.2)
    multiplier = NONE if is_plain else c.pick((NONE, BY_TENSOR, BY_TENSOR, BY_CHANNEL, BY_CHANNEL))
    shift = NONE if is_plain else c.pick((BY_TENSOR, BY_TENSOR, BY_CHANNEL))
    check = "clamp" if c.chance(0.15 if is_plain else 0.75 if inner else 0.55) else "none"
    if may_require and c.chance(0.08):
        check = "require"
    if any(field.startswith("result_") for field in steer.numbers):
        check, shift = "clamp", BY_TENSOR if shift == NONE else shift
    return Style(
        multiplier=BY_TENSOR if multiplier == NONE and 1 not in steer["multiplier"] else multiplier,
        # With few bits the shift is short, so that ties are common.
        multiplier_bits=c.pick((15, 15, 31, 31, 31, 7, 2, c.integer(2, 31))),
        shift=BY_TENSOR if shift == NONE and 0 not in steer["shift"] else shift,
        rounding=steer.draw(c, "rounding", lambda: 0 if shift == NONE and c.chance(0.8) else c.integer(0, 2)),
        bias=steer.word(c, "bias", c.pick(("none", "pre", "pre", "post"))),
        target=steer.span("result", lambda: c.pick(_TARGETS)),
        check=steer.word(c, "check", check),
    )


def _pre_biases(c: Choices, spreads: Sequence[Spread], room: int) -> tuple[int, ...]:
    """They take away the mean, as a zero point's correction does."""
    noise = c.integers(len(spreads), -128, 128)
    return tuple(
        [clip(step * (one.deviation + 256 >> 8) - one.mean, (-room, room)) for one, step in zip(spreads, noise)]
    )


def _scales(c: Choices, style: Style, steer: Steer, reaches: Sequence[int], half: int) -> tuple[list[int], list[int]]:
    """A multiplier and a shift for each reach, that take it to about `half`."""
    bits = 0 if style.multiplier == NONE else style.multiplier_bits
    if style.shift == NONE:
        shifts = [0] * len(reaches)
    else:
        shifts = [max(reach.bit_length() + bits - half.bit_length(), 0) for reach in reaches]
        if style.shift == BY_CHANNEL:
            shifts = [shift + extra for shift, extra in zip(shifts, c.integers(len(shifts), 0, 1))]
        else:
            shifts = [max(shifts)] * len(shifts)
    if not within(hull(shifts), (steer["shift"].lo, steer["shift"].hi)) or steer["shift"].excluded:
        shifts, bits = [steer["shift"].nearest(shift) for shift in shifts], 62 if bits else 0
    most, jitter = (1 << bits) - 1, c.integers(len(reaches), 3 << 28, 5 << 28)
    multipliers = [
        max(min((half << shift) // reach, most * 4 // 5) * factor >> 30, 1)
        for reach, shift, factor in zip(reaches, shifts, jitter)
    ]
    return multipliers, shifts


def scaling_block(c: Choices, style: Style, steer: Steer, spreads: Sequence[Spread], bound: int, limit: int) -> Requant:
    """`spreads` are each channel's accumulator's, `bound` is the largest of any, and `limit` the profile's."""
    lo, hi = style.target
    pre = _pre_biases(c, spreads, limit - bound) if style.bias == "pre" else None
    means = [one.mean + bias for one, bias in zip(spreads, pre or repeat(0))]
    least = max(bound >> _MOST_HEADROOM, 1)
    reaches = [max(abs(mean) + 2 * one.deviation, least) for one, mean in zip(spreads, means)]
    half = max((hi - lo) // 2 if style.bias == "post" else magnitude(style.target), 1)
    if BY_CHANNEL not in (style.multiplier, style.shift):
        reaches = [max(reaches)]
    multipliers, shifts = _scales(c, style, steer, reaches, half)
    # Without a bias to bring them back, values below 0 would all be lost to an unsigned range.
    is_lost = lo >= 0 and style.bias != "post" and sum(means) + sum(one.deviation for one in spreads) < 0
    if is_lost or c.chance(0.08 if lo < 0 else 0):
        multipliers = [-multiplier for multiplier in multipliers]
    if style.shift == BY_CHANNEL and "shift" not in steer.numbers and c.chance(0.15):
        # A trained layer often has a dead channel, whose scale is far below the others'.
        dead = c.integer(0, len(shifts) - 1)
        shifts[dead] = max(shifts[dead], min(shifts[dead] + c.integer(8, 48), 2 * limit.bit_length() + 1))
    if "multiplier" in steer.numbers:
        multipliers = [steer.draw(c, "multiplier", partial(int, multiplier)) for multiplier in multipliers]
    middle, wobble = (lo + hi + 1) // 2, half // 8 + 1
    return Requant(
        multiplier={NONE: None, BY_TENSOR: multipliers[0], BY_CHANNEL: tuple(multipliers)}[style.multiplier],
        shift=tuple(shifts) if style.shift == BY_CHANNEL else shifts[0],
        rounding=style.rounding,
        pre=pre,
        post=tuple(c.integers(len(spreads), middle - wobble, middle + wobble)) if style.bias == "post" else None,
    )


def spread_after(block: Requant, spreads: Sequence[Spread]) -> Spread:
    """Of a few channels, taken together."""
    means, deviations = [], []
    for channel in range(0, len(spreads), len(spreads) // 4 + 1):
        pre, multiplier, shift, post = block.of_channel(channel)
        means.append(((spreads[channel].mean + pre) * multiplier >> shift) + post)
        deviations.append(spreads[channel].deviation * abs(multiplier) >> shift)
    return Spread(sum(means) // len(means), max(deviations) + (max(means) - min(means)) // 3)


def check_for(style: Style, interval: Span, spread: Spread) -> Check | None:
    """A require holds the whole interval, so that the decode runs. A clamp leaves most values as they are."""
    if style.check == "require":
        return Require(*interval)
    if style.check == "none":
        return None
    lo, hi = style.target
    is_on_target = spread.deviation <= 2 * (hi - lo) and lo - spread.deviation <= spread.mean <= hi + spread.deviation
    if is_on_target or style.shift != NONE:
        return Clamp(lo, hi)
    reach = 2 * spread.deviation + 1
    return Clamp(
        clip(spread.mean - reach if lo else min(spread.mean, 0), interval), clip(spread.mean + reach, interval)
    )


def spread_within(spread: Spread, span: Span) -> Spread:
    lo, hi = (clip(spread.mean + sign * 2 * spread.deviation, span) for sign in (-1, 1))
    return Spread((lo + hi) // 2, (hi - lo) // 4)
