"""The shapes and values for which optimised code takes another path."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8, I16, U8, nonzero
from .family import Family
from .parts import (
    ELEMENTWISE,
    activation,
    case_of,
    distinct_channels,
    filled,
    on_values,
    one_node,
)

KERNELS = Family(
    "kernel", "Catches a special-case kernel (1 x 1, 3 x 3, depthwise, strided) that is wrong or misapplied."
)


@KERNELS.over(["conv"], (1, 2, 3, 5), (1, 2), (False, True), ("dense", "grouped", "depthwise", "multiplied"))
def common_shape(c: Choices, name: str, kernel: int, stride: int, padded: bool, grouping: str) -> Case:
    channels, out_channels, groups = {
        "dense": (c.integer(2, 3), c.integer(2, 4), 1), "grouped": (4, c.pick((4, 6)), 2),
        "depthwise": (3, 3, 3), "multiplied": (2, 4, 2),
    }[grouping]  # fmt: skip
    pad = max(kernel // 2, 1) if padded else 0
    height = max(kernel - 2 * pad + stride, 2)
    requant = distinct_channels(c, out_channels, everything=True)
    conv = Conv(weights=(), out_channels=out_channels, groups=groups, requant=requant)
    conv = replace(conv, kernel=(kernel, kernel), stride=(stride, stride), pad=(pad, pad))
    return filled(c, conv, (channels, height, min(height + c.integer(1, 2), 8)), c.pick((I8, I8, U8)))


@KERNELS.over(["conv"], (I8, U8, I16), ((8, 8, 1), (16, 4, 1), (4, 16, 1), (8, 8, 8), (16, 16, 16), (12, 9, 3)), (1, 3))
def aligned_channels(c: Choices, name: str, span: Span, channels: tuple[int, int, int], kernel: int) -> Case:
    """Packed kernels wait for channel counts that fill their registers."""
    in_channels, out_channels, groups = channels
    conv = Conv(weights=(), out_channels=out_channels, groups=groups, requant=distinct_channels(c, out_channels))
    conv = replace(conv, kernel=(kernel, kernel), pad=(kernel // 2, kernel // 2))
    return filled(c, conv, (in_channels, 2, 3), span)


@KERNELS.over(["conv"], (I8, U8, I16), ((4, 4), (5, 7), (8, 8), (3, 19)), (0, 1))
def tiles_of_three_by_three(c: Choices, name: str, span: Span, extents: Span, pad: int) -> Case:
    return filled(c, Conv(weights=(), kernel=(3, 3), pad=(pad, pad)), (1, *extents), span)


@KERNELS.over(["conv"], ("zero filter", "zero weights", "zero input", "ones", "powers", "ternary", "zero multiplier"))
def values_that_invite_a_shortcut(c: Choices, name: str, kind: str) -> Iterator[Case]:
    weights = {
        "zero filter": [0] * 8 + nonzero(c, 8, I8), "zero weights": [0] * 16, "ones": [1] * 16,
        "powers": [sign << bits for sign in (1, -1) for bits in range(8)], "ternary": c.integers(16, -1, 1),
    }.get(kind) or nonzero(c, 16, I8)  # fmt: skip
    data = [0] * 12 if kind == "zero input" else [0, 0, 0, *nonzero(c, 9, I8)]
    multiplier = (0, 4) if kind == "zero multiplier" else c.pick(((1, -1), (8, -16)))
    for bias in "pre", "post":
        requant = replace(Requant(multiplier=multiplier, shift=2, rounding=1), **{bias: (37, -41)})
        conv = Conv(weights=tuple(weights), out_channels=2, kernel=(2, 2), requant=requant)
        yield case_of(one_node(conv, 2, I8), one_input((2, 2, 3), data))


@KERNELS.over(["conv"], ((4, 4, 4), (7, 7, 2), (8, 8, 8), (9, 9, 1), (11, 11, 4), (17, 16, 1), (2, 33, 1), (33, 2, 1)))
def large_window(c: Choices, name: str, window: tuple[int, int, int]) -> Case:
    """Patch embeddings and stems, and windows too large for a fixed buffer or a mask of taps."""
    height, width, stride = window
    pad = (0, 0) if stride == height else (1, 1)
    conv = Conv(weights=(), kernel=(height, width), stride=(stride, stride), pad=pad)
    return filled(c, conv, (1, height + stride - 2 * pad[0], width + stride - 2 * pad[1]), I8)


_ALMOST_MACHINE = ((-1, 255), (-128, 128), (-129, 127), (0, 256), (100, 355), (-1, 65535), (-32768, 32768), (0, 65536))


@KERNELS.over(["conv"], _ALMOST_MACHINE, ("source", "weights"))
def almost_a_machine_type(c: Choices, name: str, span: Span, side: str) -> Case:
    """A kernel chosen by one end of a range, or by its width, takes values that it cannot hold."""
    odd, usual = [*span, *c.integers(6, *span)], nonzero(c, 8, I8)
    weights, values = (usual, odd) if side == "source" else (odd, usual)
    graph = one_node(Conv(weights=tuple(weights)), 8, span if side == "source" else I8)
    return case_of(graph, one_input((8, 1, 1), values))


@KERNELS.over(ELEMENTWISE, _ALMOST_MACHINE[:5:2])
def almost_a_byte(c: Choices, name: str, span: Span) -> Case:
    """A byte's worth of values invites a table of 256 results."""
    op = identity(name, 1, Requant(multiplier=3)) if name == "rq" else activation(c, name, span)
    return on_values(op, [*span, span[0] + 1, span[1] - 1, 127, c.integer(*span)])


@KERNELS.over(["conv"], ("all zero", "one zero", "cancelling", "equal", "one tap"), ((1, 1), (3, 1), (3, 4)))
def filters_that_invite_a_shortcut(c: Choices, name: str, kind: str, layer: tuple[int, int]) -> Case:
    """The pointwise, dense and depthwise kernels each pack their weights, and each may prune or share a filter."""
    kernel, groups = layer
    terms = 4 // groups * kernel**2
    first, *others = [nonzero(c, terms, (-9, 9)) for _ in range(4)]
    filters = {
        "all zero": [[0] * terms] * 4,
        "one zero": [first, [0] * terms, *others[1:]],
        "cancelling": [[*first[1:], -sum(first[1:])], *others],
        "equal": [first, first, *others[1:]],
        "one tap": [[weight * (at == terms // 2) for at, weight in enumerate(one)] for one in (first, *others)],
    }[kind]
    weights = tuple([weight for one in filters for weight in one])
    conv = Conv(weights=weights, out_channels=4, groups=groups, requant=distinct_channels(c, 4, everything=True))
    conv = replace(conv, kernel=(kernel, kernel), pad=(kernel // 2, kernel // 2))
    return case_of(one_node(conv, 4, I8), one_input((4, 2, 2), nonzero(c, 16, I8)))
