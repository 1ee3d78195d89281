"""The special forms of a conv and of a block that a graph compiler looks for, and their usual chains."""

from math import prod
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.integers import Shape, Span, magnitude
from whgfuzz_oracle.requant import Requant

from ..choices import Choices
from ..layered.outlines import Layer, channel_count, fitted_to
from ..space import Space

_MOST_WEIGHTS = 4800
_WINDOWS = (
    *["pointwise"] * 5, *["strided pointwise"] * 2, *["same"] * 5, *["halving"] * 3, "valid", "patches", "patches",
    "row", "column", "global", "global",
)  # fmt: skip
_ACTIVATIONS = "lut16", "sigmoid", "elu"
_SHARES = {"conv": 9, "rq": 4, "lut16": 3}
# How often the first node reads all of i16, for which models make these.
WIDE_SHARES = {"lut16": 0.85, "sigmoid": 0.4, "elu": 0.4}


class Form(NamedTuple):
    """Chance picks from each field. A conv's `filters` are dense, expanding, depthwise or pooling."""

    operators: tuple[str, ...]
    windows: tuple[str, ...] = _WINDOWS
    filters: tuple[str, ...] = ()
    plain_share: float = 0.3


def _any_form(name: str) -> Form:
    return Form((name,), plain_share=0.3 if name == "conv" else 0.65)


_CONV = Form(("conv",))
_POINTWISE = Form(("conv",), ("pointwise",), ("dense",))
_EXPANSION = Form(("conv",), ("pointwise",), ("expanding",))
_DEPTHWISE = Form(("conv",), ("same", "halving"), ("depthwise",))
_PADDED = Form(("conv",), ("same", "halving", "row", "column"))
_POOL = Form(("conv",), ("global", "global", "patches", "same"), ("pooling",))
_PLAIN, _ACTIVATION = Form(("rq",), plain_share=1), Form(_ACTIVATIONS)
_MOTIFS = (
    (_EXPANSION, _DEPTHWISE), (_EXPANSION, _DEPTHWISE, _POINTWISE), (_DEPTHWISE, _POINTWISE), (_POINTWISE, _POINTWISE),
    (_POOL,), (_POOL, _POINTWISE), (Form(("conv",), ("halving",)), Form(("conv",), ("global",))), (_PLAIN, _PADDED),
    (_PLAIN, _PLAIN), (_CONV, _PLAIN), (_CONV, _ACTIVATION), (_ACTIVATION, _PLAIN), (_PLAIN, _ACTIVATION),
    (Form(("rq", *_ACTIVATIONS)), Form(("conv",), ("strided pointwise", "patches"))), (_POINTWISE, Form(("l2norm",))),
)  # fmt: skip


def draw_forms(c: Choices, space: Space) -> list[Form]:
    built_in = set(space.ops).intersection(space.spec.built_in_names)
    motifs = [motif for motif in _MOTIFS if all(built_in.issuperset(form.operators) for form in motif)]
    if motifs and c.chance(0.3):
        return list(c.pick(motifs))
    pool = [name for name in space.ops for _ in range(_SHARES.get(name, 2))]
    return [_any_form(c.pick(pool)) for _ in range(c.pick((1, 1, 1, 1, 2, 2, 2, 3, 3, 4)))]


def _window(c: Choices, name: str, extents: Span) -> tuple[Span, Span, Span]:
    """Kernel, stride and pad."""
    size, patch = c.pick((3, 3, 3, 3, 5)), c.pick((2, 2, 3, 4, 4, 8))
    half = size // 2
    return {
        "pointwise": ((1, 1), (1, 1), (0, 0)),
        "strided pointwise": ((1, 1), c.pick(((2, 2), (2, 2), (1, 2), (2, 1))), (0, 0)),
        "same": ((size, size), (1, 1), (half, half)),
        "halving": ((size, size), (2, 2), (half, half)),
        "valid": ((size, size), (1, 1), (0, 0)),
        "patches": ((patch, patch), (patch, patch), (0, 0)),
        "row": ((1, size), (1, 1), (0, half)),
        "column": ((size, 1), (1, 1), (half, 0)),
        "global": (extents, (1, 1), (0, 0)),
    }[name]


def layer_of(c: Choices, form: Form, source: Shape, work: int) -> Layer:
    """It is depthwise if no dense layer fits the work."""
    (channels, height, width), window = source, c.pick(form.windows)
    kernel, stride, pad = _window(c, window, (height, width))
    depthwise = Layer(source=source, out_channels=channels, groups=channels, kernel=kernel, stride=stride, pad=pad)
    depthwise = fitted_to(depthwise, source)
    terms, positions = channels * depthwise.terms, 1 if window == "global" else height * width // prod(stride) + 1
    most = min(_MOST_WEIGHTS // terms, work // (terms * positions), 4 * channels + 16)
    style = c.pick(form.filters or ("dense", "dense" if depthwise.terms == 1 else "depthwise"))
    if not most or style in ("depthwise", "pooling"):
        return depthwise
    usual = channels, channel_count(c, most), channel_count(c, most)
    filters = channels * c.integer(2, 4) if style == "expanding" else c.pick(usual)
    return replace(depthwise, out_channels=min(filters, most), groups=1)


def plain_block(c: Choices, channels: int, span: Span) -> Requant:
    """It does one thing or none, and so invites folding into its neighbour."""
    bits, rounding = magnitude(span).bit_length(), c.pick((0, 0, 1, 1, 2))
    shift = c.pick((1, 2, c.integer(1, 8), max(bits - 1, 1), max(bits - 8, 1)))
    zero_point = c.pick((-128, 128, c.integer(-99, 99)))
    biases = tuple(c.integers(channels, -99, 99)) if c.chance(0.7) else (zero_point,) * channels
    factor = c.pick((-1, -1, -1, 1, 2, -2, 3, 1 << c.integer(2, 8)))
    factors = tuple([one or 1 for one in c.integers(channels, -3, 9)])
    return c.pick((
        Requant(), Requant(), Requant(pre=biases), Requant(post=biases), Requant(multiplier=factor),
        Requant(multiplier=factors), Requant(shift=shift, rounding=rounding), Requant(shift=shift, rounding=rounding),
        Requant(multiplier=factor, shift=shift, rounding=rounding),
        Requant(multiplier=factors, shift=shift, rounding=rounding),
    ))  # fmt: skip
