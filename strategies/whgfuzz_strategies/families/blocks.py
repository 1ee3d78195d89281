"""The blocks of common networks for images and for sound, which a runtime may run as one fused kernel."""

from collections.abc import Sequence
from math import isqrt, prod
from typing import NamedTuple

from whgfuzz_oracle.arrays import Array, from_array
from whgfuzz_oracle.graph import Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Rq, Sigmoid
from whgfuzz_oracle.values import Case, Decode

from ..choices import Choices
from ..layered.tensors import random_array
from ..numbers import I8, U8, nonzero
from .family import Family
from .parts import ROUNDINGS, case_of

BLOCKS = Family(
    "block",
    "Catches a fused or specialised kernel for a block of a common network.",
    default=False,
    is_searched=True,
)


class Layer(NamedTuple):
    """`widening` multiplies the channels. With a `group`, each group has that many input channels."""

    kernel: Span = (1, 1)
    stride: Span = (1, 1)
    pad: Span = (0, 0)
    widening: float = 1
    group: int = 0
    is_a_pool: bool = False


def _same(height: int, width: int, stride: int = 1, widening: float = 1, group: int = 0) -> Layer:
    return Layer((height, width), (stride, stride), (height // 2, width // 2), widening, group)


def _along_time(kernel: int, stride: int, pad: int, widening: float = 1, group: int = 0) -> Layer:
    return Layer((1, kernel), (1, stride), (0, pad), widening, group)


Step = Layer | str
_POINTWISE, _NARROW, _WIDE = Layer(), Layer(widening=0.25), Layer(widening=4)
_POOL, _GLOBAL_POOL = Layer((2, 2), (2, 2), group=1, is_a_pool=True), Layer((4, 4), group=1, is_a_pool=True)
_IMAGES, _SIGNALS = ((10, 5), (9, 9), (5, 10), (5, 10)), ((1, 64), (1, 64), (1, 45), (1, 96))

# The source's channels, its extents in each decode, and the steps. A name stands for a node of that operator.
_BLOCKS: list[tuple[int, Sequence[Span], Sequence[Step]]] = [
    (3, _IMAGES, ["rq", _same(3, 3, 2, 3)]),
    (3, _IMAGES, ["rq", _same(7, 7, 2, 3)]),
    *[(3, _IMAGES, [_same(size, size, 2, 3), _same(3, 3, group=1), _POINTWISE]) for size in (3, 7)],
    *[(4, _IMAGES, [_same(1, size), _same(size, 1)]) for size in (3, 7)],
    *[(8, _IMAGES, [_same(3, 3, stride, group=1), Layer(widening=2)]) for stride in (1, 2)],
    *[(6, _IMAGES, [_WIDE, _same(size, size, stride, group=1), _NARROW]) for size, stride in ((3, 1), (3, 2), (5, 2))],
    *[(8, _IMAGES, [_NARROW, _same(3, 3, stride), _WIDE]) for stride in (1, 2)],
    (12, _IMAGES, [_POINTWISE, _same(3, 3, group=4), _POINTWISE]),
    (8, _IMAGES, [Layer(stride=(2, 2), widening=2)]),
    (4, _IMAGES, [_same(3, 3), _same(3, 3)]),
    (4, _IMAGES, [_same(3, 3), _POOL]),
    (4, _IMAGES, [_POINTWISE, "elu", _same(3, 3)]),
    (4, _IMAGES, [_same(3, 3), "sigmoid", "rq"]),
    (8, _IMAGES, [_NARROW, _WIDE]),
    (8, ((4, 4),) * 2, [_GLOBAL_POOL, _NARROW, _WIDE, "sigmoid"]),
    (16, ((1, 1),) * 2, ["l2norm", _POINTWISE]),
    (16, ((4, 4),) * 2, [_GLOBAL_POOL, _POINTWISE, "l2norm"]),
    *[(1, _SIGNALS, [_along_time(16, stride, pad, 4)]) for stride in (4, 8) for pad in (0, 8)],
    *[(4, _SIGNALS, [_along_time(4, 1, 3, group=group)]) for group in (0, 1)],
    (4, _SIGNALS, [_along_time(3, 1, 1), "elu", _POINTWISE]),
    (2, _SIGNALS, ["elu", _along_time(4, 2, 1, 2)]),
    (1, _SIGNALS, [_along_time(8, 4, 0, 4), "lut16", _POINTWISE, "lut16"]),
]
# What follows each conv: a bias alone, a whole block, or that and a clamp.
_STYLES = "bare", "scaled", "rectified", "capped", "saturated", "mixed"
_CLAMPS = {"rectified": Clamp(0, 1 << 20), "capped": Clamp(0, 48), "saturated": Clamp(-64, 63)}


def _block(c: Choices, channels: int, shift: int | None) -> Requant:
    """Without a shift it only adds its bias."""
    biases = tuple(nonzero(c, channels, (-99, 99)))
    pre, post = (biases, None) if c.chance(0.5) else (None, biases)
    if shift is None:
        return Requant(pre=pre, post=post)
    multipliers = tuple(c.integers(channels, 128, 255))
    return Requant(multiplier=multipliers, shift=shift + 8, rounding=c.pick(ROUNDINGS), pre=pre, post=post)


def _conv(c: Choices, layer: Layer, channels: int, is_scaled: bool) -> Conv:
    outputs, terms = max(int(channels * layer.widening), 1), (layer.group or channels) * prod(layer.kernel)
    weights = [1] * (outputs * terms) if layer.is_a_pool else nonzero(c, outputs * terms, I8 if is_scaled else (-3, 3))
    # A sum of random terms grows by about the root of their count.
    shift = isqrt(terms).bit_length() + (0 if layer.is_a_pool else 5)
    return Conv(
        weights=tuple(weights),
        out_channels=outputs,
        groups=channels // (layer.group or channels),
        kernel=layer.kernel,
        stride=layer.stride,
        pad=layer.pad,
        requant=_block(c, outputs, shift if is_scaled else None),
    )


def _activation(c: Choices, name: str, channels: int) -> Operator:
    return {
        "rq": Rq(_block(c, channels, 0)),
        "lut16": Lut16(step=8, table=tuple(c.integers(257, -999, 999)), rounding=c.pick(ROUNDINGS)),
        "sigmoid": Sigmoid(in_frac=6, out_frac=8),
        "elu": Elu(in_frac=5, alpha=32),
        "l2norm": L2Norm(out_frac=7, eps=c.integer(999, 9999)),
    }[name]


def _frames(c: Choices, channels: int, extents: Sequence[Span], span: Span) -> list[Array]:
    """A frame of its forerunner's shape is that one moved on. The last soon falls silent."""
    frames: list[Array] = []
    for extent in extents:
        frame = random_array(c, channels * prod(extent), span).reshape(channels, *extent)
        if frames and frames[-1].shape == frame.shape and extent[1] > 4:
            frame[..., :-2] = frames[-1][..., 2:]
        frames.append(frame)
    silent = frames[-1].copy()
    silent.reshape(channels, -1)[:, prod(extents[-1]) // 3 :] = 0
    return [*frames, silent]


def network_block(c: Choices, name: str, index: int, style: str) -> Case:
    (channels, extents, steps), builder, span = _BLOCKS[index], GraphBuilder(), c.pick((I8, U8))
    frames = _frames(c, channels, extents, span)
    tensor, made = builder.input(channels, check=Require(*span)), []
    for step in steps:
        own = c.pick(_STYLES[:-1]) if style == "mixed" else style
        op = _activation(c, step, channels) if isinstance(step, str) else _conv(c, step, channels, own != "bare")
        tensor = builder.node(op, tensor, check=None if isinstance(step, str) else _CLAMPS.get(own))
        channels = op.result_channels(channels)
        made.append((tensor, channels))
    outputs = [tensor]
    if style == "mixed" and len(steps) > 1:
        # A shortcut reads the first result after all the rest.
        tensor, channels = made[0]
        outputs.append(builder.node(_conv(c, _POINTWISE, channels, True), tensor))
    return case_of(builder.finish(*outputs), *[Decode((from_array(frame),)) for frame in frames])


BLOCKS.over(["conv"], range(len(_BLOCKS)), _STYLES)(network_block)
