"""Tensors that are large along every axis at once, in vectors that stay small.

Two convs grow the tensor from one column, and two more fold the result of the node under test into one column.
No weight is 0, so an error in any element reaches the output.
"""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.graph import Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import Shape, Span
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Rq, Sigmoid
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..numbers import I8, I16, U8, nonzero
from .combinations import STYLES, scaled_to
from .covering import covering
from .family import Family
from .parts import ELEMENTWISE, case_of, distinct_channels

VOLUMES = Family("volume", "Catches a blocked or threaded kernel that fails only when several axes are long at once.")


def _between_growth_and_fold(c: Choices, op: Operator, shape: Shape, span: Span) -> Case:
    channels, height, width = shape
    builder = GraphBuilder()
    # Two outer products, mixed differently in each channel, and scaled so that about a tenth of the values saturate.
    plane = Conv(weights=tuple(nonzero(c, 2 * width, I8)), out_channels=2, groups=2, kernel=(1, width))
    tensor = builder.node(replace(plane, pad=(0, width - 1)), builder.input(2, check=Require(*I8)))
    middle = (span[0] + span[1] + 1) // 2
    scale = Requant(shift=20 - (span[1] - span[0]).bit_length(), post=(middle,) * channels if middle else None)
    mix = Conv(weights=tuple(nonzero(c, 2 * channels, I8)), out_channels=channels, requant=scale)
    tensor = builder.node(op, builder.node(mix, tensor, check=Clamp(*span)))
    result_width = op.result_extent(1, width)
    for count, kernel in (op.result_channels(channels), 1), (result_width, result_width):
        tensor = builder.node(Conv(weights=tuple(nonzero(c, count, (-7, 7))), kernel=(1, kernel)), tensor)
    return case_of(builder.finish(), one_input((2, height, 1), nonzero(c, 2 * height, I8)))


_CONV_VOLUMES = covering(
    2,
    # In channels, out channels and groups.
    ((8, 8, 1), (17, 5, 1), (3, 17, 1), (32, 4, 1), (19, 19, 19), (32, 32, 32), (18, 10, 2)),
    ((3, 16), (4, 17), (3, 35), (2, 67), (9, 9), (18, 5), (2, 131)),
    ((1, 1), (3, 3), (1, 3), (1, 1), (3, 3), (2, 2), (3, 1)),
    ((1, 1), (2, 2), (1, 1), (1, 2)),
    (True, False),
    (I8, U8, I16),
    STYLES,
)


@VOLUMES.over(["conv"], _CONV_VOLUMES)
def conv_volume(c: Choices, name: str, row: tuple[Any, ...]) -> Case:
    (channels, filters, groups), (height, width), kernel, stride, padded, span, style = row
    weights = tuple(nonzero(c, filters * channels // groups * kernel[0] * kernel[1], I8))
    pad = (kernel[0] // 2, kernel[1] // 2) if padded else (0, 0)
    conv = Conv(weights=weights, out_channels=filters, kernel=kernel, stride=stride, pad=pad, groups=groups)
    conv = replace(conv, requant=scaled_to(c, conv, span, style, 15))
    return _between_growth_and_fold(c, conv, (channels, max(height, kernel[0] - 2 * pad[0]), width), span)


@VOLUMES.over(ELEMENTWISE, (((17, 5, 19), I8), ((67, 3, 9), I16), ((3, 33, 43), I16)))
def elementwise_volume(c: Choices, name: str, volume: tuple[Shape, Span]) -> Case:
    shape, span = volume
    in_frac = span[1].bit_length() - 2
    op = {
        "rq": Rq(distinct_channels(c, shape[0], everything=True)),
        "lut16": Lut16(table=tuple(c.integers(33, *I16)), step=11, rounding=1),
        "sigmoid": Sigmoid(in_frac=in_frac, out_frac=15),
        "elu": Elu(in_frac=in_frac, alpha=c.integer(1 << 14, I16[1])),
        "l2norm": L2Norm(out_frac=15, eps=1),
    }[name]
    return _between_growth_and_fold(c, op, shape, span)
