"""The part of the format that the random builders may use."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.spec import BUILT_IN, Spec

from .aim import NO_AIM, Aim
from .choices import Choices

FEATURES = (
    "groups", "kernel", "stride", "pad", "multiplier", "bias", "rounding", "per-channel", "checks", "declared",
    "wide", "narrow", "refusals", "several-decodes", "long-axis",
)  # fmt: skip


DEFAULT_WORK = 1 << 24


class Space(Struct, frozen=True, kw_only=True):
    """`avoid` holds open rules to stay clear of, and `without` holds features that are switched off."""

    spec: Spec = BUILT_IN
    ops: tuple[str, ...] = OPERATOR_NAMES
    acc32: bool = False
    avoid: frozenset[str] = frozenset()
    without: frozenset[str] = frozenset()
    min_nodes: int = 1
    max_nodes: int = 6
    max_channels: int = 320
    max_extent: int = 320
    # How far one channel's shift may lie above another's, in a small graph.
    shift_spread: int = 3
    aim: Aim = NO_AIM
    # The most that a layer-sized graph may cost, in multiply-adds and with each element as ELEMENT_WORK of them.
    work: int = DEFAULT_WORK

    def uses(self, c: Choices, feature: str, probability: float) -> bool:
        return feature not in self.without and feature not in self.avoid and c.chance(probability)


# Small enough to read, and for conv within upstream's sizes.
PLAIN = Space(
    avoid=frozenset({"size", "weight-width", "unchecked-input", "input-check", "extent", "container"}),
    without=frozenset({"checks", "refusals", "declared", "several-decodes"}),
    max_channels=3,
    max_extent=4,
)


def _some(c: Choices, options: Sequence[str], probability: float) -> tuple[str, ...]:
    return tuple(option for option in options if c.chance(probability))


def narrowed(c: Choices, space: Space) -> Space:
    """A random corner of `space`. With features switched off, the rest meet more often and fewer bugs mask others."""
    return replace(
        space,
        ops=space.ops if space.aim.match else _some(c, space.ops, c.pick((1.0, 0.5, 0.3))) or (c.pick(space.ops),),
        acc32=space.acc32 or c.chance(0.2),
        without=space.without | frozenset(_some(c, FEATURES, c.pick((0.1, 0.3, 0.5)))),
        shift_spread=c.pick((3, 3, 3, 63)),
    )
