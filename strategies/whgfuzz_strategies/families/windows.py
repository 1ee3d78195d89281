"""Each usual window on many extents. Another decode costs far less than another graph, so each graph gets many."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from whgfuzz_oracle.arrays import from_array
from whgfuzz_oracle.graph import Require
from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.values import Case, Decode, one_input

from ..choices import Choices, shuffled
from ..equivalences import identity
from ..layered.tensors import random_array
from ..numbers import I8, U8, nonzero
from .family import Family
from .parts import SCALING, along, case_of, one_node, side_by_side

WINDOWS = Family(
    "window",
    "Catches a kernel or a check that slips at one extent or one count of channels.",
    default=False,
    is_searched=True,
)

_KERNELS = (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (7, 7), (1, 2), (2, 1), (1, 3), (3, 1), (1, 5), (5, 1), (1, 8)
_LONGEST = 28
# Past one tile of results, or several.
_LONG = 64, 130, 260, 330


def _conv(c: Choices, channels: int, outputs: int, groups: int, kernel: Span, pad: Span, stride: Span = (1, 1)) -> Conv:
    weights = nonzero(c, outputs * channels // groups * prod(kernel), I8)
    return Conv(weights=tuple(weights), out_channels=outputs, groups=groups, kernel=kernel, stride=stride, pad=pad)


def _on_extents(c: Choices, convs: Sequence[Conv], channels: int, extents: Sequence[Span]) -> Case:
    span = c.pick((I8, I8, U8))
    frames = [random_array(c, channels * prod(extent), span).reshape(channels, *extent) for extent in extents]
    return case_of(side_by_side(convs, channels, Require(*span)), *[Decode((from_array(one),)) for one in frames])


def _pads(kernel: Span) -> list[Span]:
    """None, half the kernel or just under, on one axis, one alone, and all but one of the kernel."""
    height, width = kernel
    halves = (height // 2, width // 2), ((height - 1) // 2, (width - 1) // 2), (0, width // 2), (height // 2, 0)
    return list(dict.fromkeys([(0, 0), *halves, (1, 1), (height - 1, width - 1)]))


def _least(kernel: Span, pad: Span) -> Span:
    return max(kernel[0] - 2 * pad[0], 1), max(kernel[1] - 2 * pad[1], 1)


def each_extent(c: Choices, name: str, kernel: Span, pad: Span, axis: int) -> Iterator[Case]:
    """One axis takes every extent in turn, under every stride."""
    channels, least = c.pick((1, 1, 2)), _least(kernel, pad)
    strides = (1, 1), (2, 2), along(axis, 2, 1), along(axis, 3, c.pick((1, 3))), along(axis, c.pick((4, 4, 5)), 1)
    convs = [_conv(c, channels, 1, 1, kernel, stride=stride, pad=pad) for stride in strides]
    others = [least[1 - axis] + more for more in (0, 0, 0, 1, 2, 4, 12)]
    extents = [along(axis, extent, c.pick(others)) for extent in range(least[axis], _LONGEST)]
    for start in range(2):
        yield _on_extents(c, convs, channels, extents[start::2])
    yield _on_extents(c, convs, channels, [along(axis, c.pick(_LONG) + c.integer(0, 9), others[0])])


for _kernel in _KERNELS:
    WINDOWS.over(["conv"], [_kernel], _pads(_kernel), (0, 1))(each_extent)


@WINDOWS.over(["conv"], (1, 3, 4, 8, 16), ((1, 1), (2, 2), (3, 3), (5, 5), (7, 7), (1, 3)), (1, 2), (False, True))
def usual_layers(c: Choices, name: str, channels: int, kernel: Span, stride: int, is_padded: bool) -> Case:
    """Dense, depthwise and grouped, on odd and even extents."""
    pad = (kernel[0] // 2, kernel[1] // 2) if is_padded else (0, 0)
    layouts = [(c.pick((8, 16)), 1), (c.integer(1, 7), 1), (channels * c.pick((1, 1, 1, 2, 3, 6)), channels)]
    layouts += [(c.pick((4, 8)), 2)] if channels > 3 else []
    convs = [_conv(c, channels, *layout, kernel, stride=(stride, stride), pad=pad) for layout in layouts]
    least = _least(kernel, pad)
    extents = [
        (least[0] + 2 * c.integer(0, 3) + odd_h, least[1] + 2 * c.integer(0, 8) + odd_w)
        for odd_h, odd_w in product((0, 1), (0, 1))
    ]
    # Under a stride, a source that grows by one may keep its result's extents.
    extents += [(extents[0][0] + more, extents[0][1] + more) for more in (0, 1, 2)]
    return _on_extents(c, convs, channels, [*extents, (least[0], least[1] + 8), (least[0] + 8, least[1])])


@WINDOWS.over(["conv"], ((1, 1), (3, 3)), (2, 5, 8, 17), (0, 1))
def each_remainder(c: Choices, name: str, kernel: Span, channels: int, half: int) -> Case:
    """A tile of filters by positions leaves a corner where both counts have a remainder."""
    pad = kernel[0] // 2, kernel[1] // 2
    convs = [_conv(c, channels, outputs, 1, kernel, pad=pad) for outputs in (5, 6, 7, 9, 11, 15, 17)]
    widths = shuffled(c, range(9 + half, 33, 2))
    return _on_extents(c, convs, channels, [(1, width) for width in widths])


@WINDOWS.over(SCALING, ("input", "result"), (1, -1), (1, 3), ((0, 0), (-7, 9), I8, (0, 1 << 40)))
def a_stray_at_each_length(c: Choices, name: str, guarded: str, side: int, channels: int, span: Span) -> Case:
    """One value just misses a require: the last, or one that a vector loop's tail or a lane may leave out."""
    checks = (Require(*span), None) if guarded == "input" else (Require(span[0] - 1, span[1] + 1), Require(*span))
    decodes = []
    for width in (*range(1, 19), 24, 31, 32, 33, 49, 64, 65):
        for place in {channels * width - 1, c.integer(0, channels * width - 1)}:
            values = c.integers(channels * width, *span)
            values[place] = span[side > 0] + side
            decodes.append(one_input((channels, 1, width), values))
    # Two that cancel, for a test of a sum.
    decodes.append(one_input((channels, 1, 8), [span[0] - 1, span[1] + 1, *[span[0]] * (8 * channels - 2)]))
    return case_of(one_node(identity(name, channels), channels, *checks), *decodes)
