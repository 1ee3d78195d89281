"""Requantisation blocks with ties in reach, parameters at their ends, and pins."""

from collections.abc import Sequence

from msgspec.structs import replace

from whgfuzz_oracle.integers import Span, clip, magnitude, signed
from whgfuzz_oracle.requant import Requant

from ..builders.base import Site
from ..builders.blocks import random_requant
from ..choices import Choices
from .pins import Pins

_SHIFTS = 0, 1, 31, 32, 33, 63, 64, 65, 127


def _with_few_bits(multiplier: int) -> int:
    """A product is a tie only if it ends in enough zeros."""
    spare = max(multiplier.bit_length() - 3, 0)
    return multiplier >> spare << spare


def _bits(block: Requant) -> int:
    return max(map(abs, block.multipliers), default=1).bit_length()


def _multiplier(c: Choices, site: Site, block: Requant) -> int | tuple[int, ...] | None:
    if block.multiplier is not None and c.chance(0.15):
        return c.pick((*signed(site.limit_bits), *signed(32), -1, 0, 1))
    if block.multiplier is None or c.chance(0.4):
        return block.multiplier
    sparse = tuple(map(_with_few_bits, block.multipliers))
    return sparse if isinstance(block.multiplier, tuple) else sparse[0]


def extreme_block(c: Choices, site: Site, accumulators: Sequence[Span], pins: Pins, name: str) -> Requant:
    """It may not load."""
    space = site.space if pins.per_channel else replace(site.space, without=site.space.without | {"per-channel"})
    drawn, count = random_requant(c, replace(site, space=space), accumulators), len(accumulators)
    block = replace(drawn, multiplier=pins.number(c, f"{name}.multiplier", _multiplier(c, site, drawn)))
    # The shift follows the multiplier, so that the result keeps its width.
    shifts = [clip(shift + _bits(block) - _bits(drawn), (0, 2 * site.limit_bits - 1)) for shift in drawn.shifts]
    shift = tuple(shifts) if isinstance(drawn.shift, tuple) else shifts[0]
    if c.chance(0.12):
        shift = min(c.pick(_SHIFTS), 2 * site.limit_bits - 1)
    elif c.chance(0.3) and isinstance(shift, int):
        shift = min(max(shift, _bits(block) + c.integer(0, magnitude(accumulators[0]).bit_length())), 127)
    has_bias = {bias: pins.values.get(f"{name}.{bias}") is not None for bias in ("pre", "post")}
    pre = pins.numbers(c, f"{name}.pre", count, None if has_bias["post"] else drawn.pre)
    post = pins.numbers(c, f"{name}.post", count, None if has_bias["pre"] else drawn.post)
    return Requant(
        multiplier=block.multiplier,
        shift=pins.number(c, f"{name}.shift", shift),
        rounding=pins.number(c, f"{name}.rounding", drawn.rounding),
        pre=pre,
        post=post,
    )
