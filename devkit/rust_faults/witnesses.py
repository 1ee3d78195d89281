"""Builds the vectors that expose the bugs."""

import math
import random
from collections.abc import Sequence

from whgfuzz import (
    Clamp,
    Conv,
    Decode,
    Elu,
    GraphBuilder,
    L2Norm,
    Lut16,
    Requant,
    Require,
    Rq,
    Sigmoid,
    Tensor,
    Vector,
    make_vector,
)

Pair = tuple[int, int]
Shape = tuple[int, int, int]
Operator = Conv | Rq | Lut16 | Sigmoid | Elu | L2Norm

ID = "planted/witness/0"
BYTE = (-128, 127)
SHORT = (-32768, 32767)


def noise(shape: Shape, within: Pair = BYTE, seed: int = 0) -> Tensor:
    source = random.Random(seed)
    return Tensor(shape, tuple(source.randint(*within) for _ in range(math.prod(shape))))


def chain(
    *ops: Operator, shape: Shape, within: Pair = BYTE, data: Sequence[int] = (), check: Clamp | None = None
) -> Vector:
    """The operators in a row, with `check` on the last. The input is noise unless `data` is given."""
    builder = GraphBuilder()
    tensor = builder.input(shape[0], check=Require(*within))
    for op in ops[:-1]:
        tensor = builder.node(op, tensor)
    graph = builder.finish(builder.node(ops[-1], tensor, check=check))
    return make_vector(graph, Decode((Tensor(shape, tuple(data)) if data else noise(shape, within),), ()), id=ID)


def conv(
    shape: Shape,
    out_channels: int,
    kernel: Pair = (1, 1),
    *,
    stride: Pair = (1, 1),
    pad: Pair = (0, 0),
    groups: int = 1,
    within: Pair = BYTE,
    weights: Pair = (-50, 50),
) -> Vector:
    filters = noise((out_channels, shape[0] // groups, math.prod(kernel)), weights, seed=1).data
    op = Conv(weights=filters, out_channels=out_channels, kernel=kernel, stride=stride, pad=pad, groups=groups)
    return chain(op, shape=shape, within=within)


def rq(multiplier: int, shift: int = 0, rounding: int = 0) -> Rq:
    return Rq(Requant(multiplier=multiplier, shift=shift, rounding=rounding))


def normalised_output_with_reader() -> Vector:
    builder = GraphBuilder()
    normalised = builder.node(L2Norm(out_frac=7, eps=1), builder.input(2, check=Require(*BYTE)))
    graph = builder.finish(normalised, builder.node(rq(3), normalised))
    return make_vector(graph, Decode((noise((2, 2, 2)),), ()), id=ID)


def dead_require() -> Vector:
    builder = GraphBuilder()
    x = builder.input(1, check=Require(*BYTE))
    builder.node(rq(3), x, check=Require(0, 10))
    return make_vector(builder.finish(builder.node(rq(2), x)), [[[[100]]]], id=ID)


def transposed_decodes() -> Vector:
    builder = GraphBuilder()
    graph = builder.finish(builder.node(rq(3), builder.input(1, check=Require(*BYTE))))
    return make_vector(graph, Decode((noise((1, 2, 3)),), ()), Decode((noise((1, 3, 2)),), ()), id=ID)


def output_before_two_convs() -> Vector:
    builder = GraphBuilder()
    x = builder.input(1, check=Require(-10, 10))
    last = builder.node(Conv(weights=(3,)), builder.node(Conv(weights=(2,)), x))
    return make_vector(builder.finish(x, last), [[[[1, 2, 3]]]], id=ID)


def retry_after_refused_input() -> Vector:
    builder = GraphBuilder()
    graph = builder.finish(*(builder.node(rq(3), builder.input(1, check=Require(*BYTE))) for _ in range(2)))
    refused = Decode((noise((1, 4, 4)), Tensor((1, 1, 1), (500,))), ())
    return make_vector(graph, refused, Decode((noise((1, 4, 4), seed=1), Tensor((1, 1, 1), (5,))), ()), id=ID)
