"""A conv whose window comes first, and whose input is then sized to suit it."""

from msgspec.structs import replace

from whgfuzz_oracle.integers import Shape
from whgfuzz_oracle.ops import Conv

from ..builders.base import Site
from ..builders.conv import random_weights
from ..choices import Choices
from .pins import MOST_VALUES, PAIRS, Pins

# A kernel, a stride and a pad that have code of their own in most runtimes.
_COMMON_WINDOWS = (3, 1, 1), (3, 1, 1), (3, 1, 0), (3, 2, 1), (3, 2, 0), (1, 1, 0), (1, 2, 0), (5, 1, 2), (2, 2, 0)


def _window(c: Choices, pins: Pins) -> dict[str, tuple[int, int]]:
    def any_window() -> tuple[int, int, int]:
        return c.pick((1, 2, 3, 3, 4, 5, 7)), c.pick((1, 1, 2, 3)), c.pick((0, 0, 1, 2, 3))

    axes = [c.pick(_COMMON_WINDOWS)] * 2 if c.chance(0.65) else [any_window(), any_window()]
    return {name: pins.numbers(c, name, 2, pair) for name, pair in zip(PAIRS, zip(*axes))}


def _divisors(count: int) -> list[int]:
    return [divisor for divisor in range(1, min(count, 64) + 1) if count % divisor == 0]


def conv_and_shape(c: Choices, site: Site, pins: Pins) -> tuple[Conv, Shape] | None:
    """Its block is plain. None if the pins and the draws do not go together."""
    window = _window(c, pins)
    channels, filters = pins.number(c, "in_channels", None), pins.number(c, "out_channels", None)
    known = channels or filters
    groups = pins.number(c, "groups", 1 if c.chance(0.55) else c.pick(_divisors(known) if known else (2, 2, 3, 4)))
    if any(len(pair) != 2 for pair in window.values()) or min(groups, *window["kernel"], *window["stride"]) < 1:
        return None
    filters = filters or groups * c.pick((1, 1, 2, 3))
    area, given = window["kernel"][0] * window["kernel"][1], pins.values.get("weights")
    depth = len(given) // (filters * area) if isinstance(given, tuple) else c.pick((1, 1, 1, 2, 2, 3, 4, 5, 9))
    channels = channels or groups * depth
    terms = channels // groups * area
    if not terms or channels % groups or filters % groups or filters * terms > MOST_VALUES:
        return None
    height, width = (
        pins.number(c, name, max(kernel - 2 * pad, 1) + c.integer(0, 2 + min(stride, 4)))
        for name, kernel, stride, pad in zip(("in_height", "in_width"), *window.values())
    )
    conv = Conv(
        weights=(),
        out_channels=filters,
        kernel=window["kernel"],
        stride=window["stride"],
        pad=window["pad"],
        groups=groups,
    )
    weights = random_weights(c, site, conv.seen_span(site.span), filters, terms)
    weights = pins.numbers(c, "weights", filters * terms, weights)
    return (replace(conv, weights=weights), (channels, height, width)) if len(weights) == filters * terms else None
