"""Solving backwards: a conv or rq in which one quantity ends exactly at a target, with the others nearer 0."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.graph import Check, Clamp
from whgfuzz_oracle.integers import I64, Span, clip, hull, round_shift, within
from whgfuzz_oracle.ops import Conv, Operator, Requant, Rq
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..numbers import inside, of_bits
from .parts import ROUNDINGS, on_values

# Stages are computed, so they can pass i64. "sum" is acc with no bias, and "y-clamped" is y under a clamp.
STAGES = ("sum", "acc", "acc+pre", "q", "y", "y-clamped")
FIELDS = ("input", "weight", "multiplier", "pre", "post", "clamp", "clamped")
# Where the channel at the limit stands: its index, and the number of channels.
PLACES = ((0, 1), (0, 2), (1, 3), (2, 3))


def both_sides(span: Span) -> tuple[int, ...]:
    return span[0] - 1, span[0], span[1], span[1] + 1


class Channel(Struct, frozen=True, kw_only=True):
    """One output channel, and the range and check around it."""

    span: Span
    weights: tuple[int, ...] = (1,)
    pre: int | None = None
    multiplier: int | None = None
    shift: int = 0
    rounding: int = 0
    post: int | None = None
    check: Check | None = None


def _up_to(end: int) -> Span:
    return hull((end, -3 if end > 0 else 3))


def _dot_product(c: Choices, target: int) -> tuple[Span, tuple[int, ...]]:
    """Over [-1, hi], positive weights bring multiples of hi and one negative weight brings the rest."""
    size = abs(target)
    # A large hi keeps the weights narrow. Past the target's root, the far end of the sum would outgrow the target.
    hi = min(max(c.pick((127, 32767, 1 << 30)), (size >> 21) + 2), (1 << (size.bit_length() - 1) // 2) - 1)
    whole, rest = divmod(size, hi)
    first = c.integer(whole // 3, whole // 2)
    weights = [first, whole - first, -rest]
    flip = c.chance(0.5)
    sign = -1 if (target < 0) != flip else 1
    return (-hi, 1) if flip else (-1, hi), tuple([sign * weight for weight in weights])


def _quotient(c: Choices, target: int) -> Channel:
    shift, rounding, sign = c.integer(4, 13), c.pick(ROUNDINGS), c.pick((1, 1, -1))
    multiplier = (1 << shift) + c.integer(1, 1 << shift - 2)
    while True:
        # Each step of the input moves q by a little more than 1, so most multipliers hit the target.
        nearest = (target << shift) // multiplier
        for value in nearest, nearest + 1:
            if round_shift(value * multiplier, shift, rounding) == target:
                span = _up_to(sign * value)
                return Channel(span=span, multiplier=sign * multiplier, shift=shift, rounding=rounding)
        multiplier += 1


def _product(c: Choices, target: int) -> Channel:
    divisors = [factor for factor in (3, 7, 1 << abs(target).bit_length() // 2) if target % factor == 0]
    multiplier = c.pick(divisors or [1]) * c.pick((1, -1))
    shift = c.integer(2, abs(target).bit_length() // 2 + 1)
    return Channel(span=_up_to(target // multiplier), multiplier=multiplier, shift=shift, rounding=c.pick((1, 2)))


def solve_for(c: Choices, name: str, quantity: str, target: int) -> Channel:
    sign = 1 if target > 0 else -1
    back = -sign * c.integer(2, min(abs(target) // 4, 999))
    half = target // 2 + back
    opposite = hull((back, back - sign * 9))
    if quantity in ("sum", "acc"):
        span, weights = _dot_product(c, target) if name == "conv" else (_up_to(target), (1,))
        if quantity == "acc":
            return Channel(span=span, weights=weights, pre=back)
        return Channel(span=span, weights=weights, shift=c.integer(2, 5), rounding=c.pick(ROUNDINGS))
    if quantity == "input":
        near = hull((target, target + back))
        return Channel(span=near, weights=(1, -1)) if name == "conv" else Channel(span=_up_to(target))
    if quantity == "q":
        return replace(_quotient(c, target), post=back)
    if quantity == "product":
        return _product(c, target)
    doubled = Channel(span=_up_to(half // 2), multiplier=2, post=target - half // 2 * 2)
    return {
        "acc+pre": Channel(span=_up_to(half), pre=target - half, shift=2, rounding=c.pick(ROUNDINGS)),
        "y": doubled,
        "y-clamped": replace(doubled, check=Clamp(*hull((back, half + target // 4)))),
        "weight": Channel(span=(0, 1) if c.chance(0.5) or target == I64[0] else (-1, 1), weights=(target,)),
        "multiplier": Channel(span=(-128, 127), multiplier=target, shift=c.integer(8, 9), rounding=c.pick(ROUNDINGS)),
        "pre": Channel(span=opposite, pre=target),
        "post": Channel(span=opposite, post=target),
        "clamp": Channel(span=_up_to(clip(target + 2 * sign, I64)), check=Clamp(*hull((target, -sign)))),
        "clamped": Channel(span=(-9, 9), check=Clamp(*hull((target, clip(target + sign, I64))))),
    }[quantity]


def storable(name: str, quantity: str, target: int) -> bool:
    # An rq has no weights, and its sum is its input.
    if name == "rq" and quantity in ("weight", "sum"):
        return False
    stored = quantity in FIELDS or (name == "rq" and quantity == "acc")
    return not stored or within((target, target), I64)


def realise(c: Choices, name: str, channel: Channel, place: tuple[int, int] | None = None) -> Case:
    """Puts the channel at `place` (index, count) among tame ones, with inputs that attain both of its ends."""
    at, count = place or c.pick(((0, 1), (0, 1), (0, 2), (1, 2), (1, 3), (2, 3)))

    def among(value: int, tame: int) -> tuple[int, ...]:
        return tuple([value if index == at else tame for index in range(count)])

    # Other channels must stay well inside: a conv's by a smaller filter, an rq's by a longer shift.
    per_channel = count > 1 and (name == "rq" or channel.weights == (1,) or c.chance(0.5))
    multiplier = channel.multiplier
    requant = Requant(
        multiplier=among(multiplier, 1) if per_channel and multiplier is not None else multiplier,
        shift=among(channel.shift, channel.shift + 2) if per_channel else channel.shift,
        rounding=channel.rounding,
        pre=None if channel.pre is None else among(channel.pre, 0),
        post=None if channel.post is None else among(channel.post, of_bits(c, 3)),
    )
    lo, hi = channel.span
    values = inside([lo, hi, lo + 1, hi - 1, lo + 2, hi - 2, c.integer(lo, hi)], channel.span)
    op: Operator = Rq(requant)
    columns = [values] * count
    if name == "conv":
        tame = [weight // 4 if abs(weight) > 1 else 0 for weight in channel.weights]
        weights = [weight for index in range(count) for weight in (channel.weights if index == at else tame)]
        op = Conv(weights=tuple(weights), out_channels=count, requant=requant)
        mirrored = [lo + hi - value for value in values]
        columns = [values if weight >= 0 else mirrored for weight in channel.weights]
    return on_values(op, *columns, span=channel.span, check=channel.check)


def reach(c: Choices, name: str, quantity: str, target: int, place: tuple[int, int] | None = None) -> list[Case]:
    """Empty when no graph can hold the target."""
    if not storable(name, quantity, target):
        return []
    channel = solve_for(c, name, quantity, target)
    return [realise(c, name, channel, place)] if within(channel.span, I64) else []
