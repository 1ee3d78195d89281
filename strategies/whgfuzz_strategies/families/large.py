"""Decoder-like stacks at the size of a real model."""

from __future__ import annotations

from math import isqrt

from whgfuzz_oracle.graph import Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import Span, magnitude
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Requant, Rq, Sigmoid
from whgfuzz_oracle.values import Case, one_input

from ..builders.lut16 import random_table
from ..choices import Choices
from ..numbers import I8, I16, U8
from .family import Family
from .parts import case_of, noise, one_node

LARGE = Family("large", "Catches tiled and threaded kernels, which only model-sized tensors reach.", default=False)


def _layer(c: Choices, span: Span, channels: int, out_channels: int, kernel: int, groups: int = 1) -> Conv:
    """Scaled as a trained layer is: by the typical sum, which is far below the largest possible one."""
    terms = channels // groups * kernel * kernel
    requant = Requant(
        multiplier=tuple(c.integers(out_channels, 1 << 30, (1 << 31) - 1)),
        shift=31 + (isqrt(terms) * 48).bit_length(),
        rounding=c.pick((1, 2, 0)),
        pre=tuple(c.integers(out_channels, -16 * magnitude(span), 16 * magnitude(span))),
    )
    weights = tuple(c.integers(out_channels * terms, -127, 127))
    return Conv(
        weights=weights,
        out_channels=out_channels,
        kernel=(kernel, kernel),
        pad=(kernel // 2, kernel // 2),
        groups=groups,
        requant=requant,
    )


# The channels of each stage, and the height and width.
_STACKS = (
    ((256, 128, 64), 9, 11), ((192, 96, 48), 12, 12), ((128, 128, 32), 15, 17), ((64, 64, 64), 24, 24),
    ((32, 16, 16), 63, 65), ((255, 129, 33), 7, 9),
)  # fmt: skip


@LARGE.over(_STACKS, (I8, I16), (False, True))
def decoder(c: Choices, stack: tuple[tuple[int, ...], int, int], span: Span, only_convs: bool) -> Case:
    (channels, *stages), height, width = stack
    bits = span[1].bit_length()
    builder = GraphBuilder()
    tensor, current = builder.input(channels, check=Require(*span), max_h=height, max_w=width), channels
    for stage in stages:
        tensor = builder.node(_layer(c, span, current, stage, 3), tensor, check=Clamp(*span))
        if not only_convs:
            tensor = builder.node(Elu(in_frac=bits - 2, alpha=1 << bits - 2), tensor)
        tensor = builder.node(_layer(c, span, stage, stage, 3, groups=stage), tensor, check=Clamp(*span))
        if not only_convs:
            normalised = builder.node(L2Norm(out_frac=bits + 7, eps=1), tensor)
            tensor = builder.node(
                Rq(Requant(multiplier=isqrt(stage), shift=8, rounding=1)), normalised, check=Clamp(*span)
            )
        tensor, current = builder.node(_layer(c, span, stage, stage, 1), tensor, check=Clamp(*span)), stage
    head = builder.node(_layer(c, span, current, 3, 3), tensor, check=Clamp(*span))
    if not only_convs:
        unit = builder.node(Sigmoid(in_frac=bits - 2, out_frac=15), head)
        head = builder.node(Lut16(table=random_table(c, 8, I16), step=8, rounding=1), unit)
    return case_of(builder.finish(head, tensor), noise(c, (channels, height, width), span))


@LARGE.over(["conv"], (I8, U8))
def eight_bit_sum_past_i32(c: Choices, name: str, span: Span) -> Case:
    """So many extreme products that even 8-bit data overflows a 32-bit accumulator."""
    shape = (256, 23, 23)
    size = 256 * 23 * 23
    conv = Conv(weights=(-128,) * size, kernel=shape[1:])
    return case_of(one_node(conv, 256, span), one_input(shape, [max(span, key=abs)] * size))
