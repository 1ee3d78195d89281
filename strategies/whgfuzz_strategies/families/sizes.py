"""One axis at a time, at the lengths where loops and indices change."""

from __future__ import annotations

from msgspec.structs import replace

from whgfuzz_oracle.graph import GraphBuilder, Require
from whgfuzz_oracle.integers import Shape, signed
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8, I16, U8, nonzero
from .family import Family
from .parts import ALL, ELEMENTWISE, activation, along, case_of, distinct_channels, filled, one_node, planes

SIZES = Family(
    "size", "Catches a vector loop or tile that drops its leftover, and an index or count that is too narrow."
)

_NEAR_POWERS = tuple([(1 << bits) + step for bits in range(3, 9) for step in (-1, 0, 1)])
_ODD_SIZES = (9, 17, 33, 65, 129, 257)


@SIZES.over(["conv"], ("in_channels", "out_channels", "width", "height", "kernel_w"), _NEAR_POWERS)
@SIZES.over(["conv"], ("groups", "kernel_h", "pointwise", "strided"), (*_ODD_SIZES, 8, 16, 15, 31))
def conv_axis(c: Choices, name: str, axis: str, size: int) -> Case:
    few = 2 if size < 40 else 1
    conv, shape = Conv(weights=()), (few, 1, few)
    if axis == "in_channels":
        conv, shape = replace(conv, out_channels=2), (size, 1, few)
    elif axis in ("out_channels", "groups"):
        groups = size if axis == "groups" else 1
        conv = replace(conv, out_channels=size, groups=groups, requant=distinct_channels(c, size, everything=size < 40))
        shape = (size if axis == "groups" else 2, 1, few)
    elif axis == "pointwise":
        shape = (2, 1, size)
    else:
        long = int(axis in ("width", "kernel_w", "strided"))
        if axis.startswith("kernel"):
            conv, extent = replace(conv, kernel=along(long, size, 1), out_channels=few), size + 1
        elif axis == "strided":
            conv, extent = replace(conv, kernel=(1, 3), stride=(1, 2), pad=(0, 1)), 2 * size - c.integer(0, 1)
        else:
            conv, extent = replace(conv, kernel=along(long, 3, few), pad=along(long, 1, 0)), size
        shape = (1, *along(long, extent, few))
    return filled(c, conv, shape, c.pick((I8, I8, U8)))


@SIZES.over(ELEMENTWISE, [2], (*_ODD_SIZES, 7, 8, 15, 16, 31, 32, 63, 64))
@SIZES.over(("rq", "l2norm"), [0], (*_ODD_SIZES, 7, 8, 15, 16, 31, 32, 63, 64))
@SIZES.over(("sigmoid", "elu", "lut16"), [0], (9, 17, 65, 257))
@SIZES.over(ELEMENTWISE, [1], (17, 65, 257))
@SIZES.over(("rq", "l2norm"), [0], (127, 128, 255, 256))
@SIZES.over(("sigmoid", "elu", "lut16"), [2], (128, 256))
def elementwise_axis(c: Choices, name: str, axis: int, size: int) -> Case:
    shape = [2 if size < 20 or (name == "l2norm" and index == 0) else 1 for index in range(3)]
    shape[axis] = size
    span = I16 if name == "lut16" and size < 100 else I8
    op = identity(name, shape[0], distinct_channels(c, shape[0], everything=size < 70)) if name == "rq" else None
    op = op or activation(c, name, span)
    if name in ("sigmoid", "l2norm"):
        op = replace(op, out_frac=14)
    elif name == "elu":
        op = replace(op, alpha=c.integer(500, 999))
    return case_of(one_node(op, shape[0], span), one_input(shape, nonzero(c, shape[0] * shape[1] * shape[2], span)))


@SIZES.over(["conv"], ((1, 1, 1031), (1, 33, 35), (5, 9, 23)))
def many_positions(c: Choices, name: str, shape: Shape) -> Case:
    return filled(c, Conv(weights=(), kernel=(min(shape[1], 2), 2)), shape, (0, 9), (1, 3))


@SIZES.over(ALL, (20, 128))
def large_inner_tensor(c: Choices, name: str, pad: int) -> Case:
    """Padding makes a large tensor out of a few bytes, and a stride samples it, first and last element included."""
    builder = GraphBuilder()
    grow = Conv(weights=(3, -5), out_channels=2, pad=(pad, pad // 2), requant=Requant(post=(17, -23)))
    wide = builder.node(grow, builder.input(1, check=Require(*I8)))
    op = identity(name, 2, Requant(multiplier=3)) if name in ("conv", "rq") else activation(c, name, signed(11))
    sample = replace(identity("conv", 2), stride=(pad, pad // 2))
    builder.node(sample, builder.node(op, wide))
    return case_of(builder.finish(), planes([c.integer(20, 127)]))
