"""The layers that real networks are made of, for which runtimes keep a hand-written kernel each."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Check, Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8, U8, nonzero
from .family import Family
from .parts import along, case_of, filled, noise, one_node, window

LAYERS = Family(
    "layer", "Catches a kernel written for one standard layer that slips at a border, a tail or a low precision."
)


def _same(kernel: int, stride: int, out_channels: int, groups: int = 1) -> Conv:
    pad = (kernel // 2, kernel // 2)
    return Conv(
        weights=(), out_channels=out_channels, groups=groups, kernel=(kernel,) * 2, stride=(stride,) * 2, pad=pad
    )


@LAYERS.over(["conv"], (3, 5), (1, 2), ("dense", "depthwise"), (2, 7, 16))
@LAYERS.over(["conv"], [3], (1, 2), ("dense", "depthwise"), (8, 32))
def same_padding(c: Choices, name: str, kernel: int, stride: int, grouping: str, width: int) -> Case:
    """Narrower than the kernel, odd, and a whole number of tiles."""
    conv = _same(kernel, stride, 2, 2) if grouping == "depthwise" else _same(kernel, stride, 1)
    return filled(c, conv, (2, 3 if width < 8 else 2, width), I8)


@LAYERS.over(["conv"], (I8, U8), (3, 7))
def stem(c: Choices, name: str, span: Span, kernel: int) -> Case:
    return filled(c, _same(kernel, 2, 1), (3, kernel // 2 + 1, kernel // 2 + 2), span)


@LAYERS.over(["conv"], (I8, U8), (5, 6, 7, 11, 19))
def depth_with_a_tail(c: Choices, name: str, span: Span, depth: int) -> Case:
    """Dot-product instructions take four or eight channels of one tap at a time."""
    return filled(c, Conv(weights=(), kernel=(3, 3) if depth < 8 else (1, 3)), (depth, 3 if depth < 8 else 1, 3), span)


@LAYERS.over(["conv"], ((2, 3, 1), (4, 4, 2), (3, 3, 3)), (False, True))
def kernel_covers_the_input(c: Choices, name: str, channels: tuple[int, int, int], square: bool) -> Case:
    """It invites a fully connected layer."""
    in_channels, out_channels, groups = channels
    kernel = (2, 2) if square else (3, 2)
    conv = Conv(weights=(), out_channels=out_channels, groups=groups, kernel=kernel)
    return filled(c, conv, (in_channels, *kernel), I8)


@LAYERS.over(["conv"], ((70, 9), (261, 5)))
def matrix_with_both_tails(c: Choices, name: str, sizes: Span) -> Case:
    terms, filters = sizes
    return filled(c, Conv(weights=(), out_channels=filters), (terms, 1, 1), I8)


@LAYERS.over(["conv"], (0, 1), (2, 3))
def long_and_strided(c: Choices, name: str, axis: int, stride: int) -> Case:
    conv = Conv(weights=(), kernel=along(axis, 2, 1), stride=along(axis, stride, 1))
    return filled(c, conv, (1, *along(axis, 67 * stride, 1)), (1, 9))


_LOW_PRECISION = ((-1, 1), (0, 1), (-2, 1), (0, 3), (-8, 7), (-8, 8), (0, 15), (0, 16))


@LAYERS.over(["conv"], _LOW_PRECISION, (False, True))
def low_precision(c: Choices, name: str, span: Span, source_too: bool) -> Case:
    """Weights of one to four bits get packed. Most are at the top of their range, so the padded taps do not cancel."""
    source = span if source_too else I8
    weights = [span[1]] * 9
    weights[c.integer(0, 8)] = span[0]
    conv = replace(_same(3, 1, 1), weights=(*weights, *nonzero(c, 9, span)))
    return case_of(one_node(conv, 2, source), one_input((2, 2, 3), [source[1], *nonzero(c, 10, source), source[0]]))


@LAYERS.over(["conv"], ("separable", "expansion", "bottleneck"), (Clamp(0, 600), Clamp(*I8), Require(-(1 << 20), 0)))
def block_of_two(c: Choices, name: str, kind: str, check: Check) -> Case:
    """Pairs of convs that runtimes fuse, with a check between them that bites on both sides."""
    depthwise = replace(_same(3, 1, 2, 2), weights=tuple(c.integers(18, 9, 99)))
    pointwise = Conv(weights=(90, 17, 23, 70), out_channels=2)
    ops = {"separable": (depthwise, pointwise), "expansion": (pointwise, depthwise), "bottleneck": (pointwise,) * 2}
    builder = GraphBuilder()
    builder.node(ops[kind][1], builder.node(ops[kind][0], builder.input(2, check=Require(*I8)), check=check))
    return case_of(builder.finish(), one_input((2, 1, 4), [-128, -100, 100, 127] * 2))


@LAYERS.over(["conv"], ("conv", "rq"))
def require_where_the_next_node_does_not_look(c: Choices, name: str, first: str) -> Iterator[Case]:
    builder = GraphBuilder()
    inner = builder.node(
        identity(first, 1, Requant(post=(1,))), builder.input(1, check=Require(*I8)), check=Require(0, 9)
    )
    builder.node(window(c, (1, 1), stride=(2, 2)), inner)
    yield case_of(builder.finish(), one_input((1, 2, 2), [1, 2, 3, 9]), noise(c, (1, 2, 2), (0, 8)))
