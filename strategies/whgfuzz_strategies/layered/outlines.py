"""A conv's sizes and ranges, before any weight is drawn."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from math import isqrt, prod

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.integers import Shape, Span
from whgfuzz_oracle.shapes import AXES
from whgfuzz_oracle.values import ELEMENT_WORK

from ..choices import Choices
from ..quantities import PAIRS
from .steering import Allowed, Steer, Unmeetable

_ROUND_CHANNELS = (
    4,
    8,
    8,
    8,
    12,
    16,
    16,
    16,
    24,
    32,
    32,
    32,
    40,
    48,
    64,
    64,
    64,
    80,
    96,
    128,
    128,
    160,
    192,
    256,
    320,
    512,
)
_ROUND_EXTENTS = 4, 6, 7, 8, 8, 12, 14, 16, 16, 24, 28, 32, 32, 48, 56, 64, 96, 112
_KERNELS = (*[(3, 3)] * 13, *[(1, 1)] * 9, *[(5, 5)] * 3, (7, 7), (7, 7), (2, 2), (4, 4))
_STRIDES = (*[(1, 1)] * 11, *[(2, 2)] * 6, (1, 2), (1, 2), (2, 1), (3, 3), (4, 4))
# Kernel, stride and pad. Runtimes keep a kernel of their own for each of these, and chance seldom draws all three.
_CLASSIC_WINDOWS = (
    *[(3, 1, 1)] * 9, *[(1, 1, 0)] * 7, *[(3, 2, 1)] * 4, (3, 1, 0), (3, 1, 0), (3, 2, 0), (1, 2, 0), (5, 1, 2),
    (5, 2, 2), (7, 2, 3), (7, 1, 3), (2, 2, 0), (4, 2, 1),
)  # fmt: skip
_GROUPINGS = (*["dense"] * 11, *["depthwise"] * 4, *["multiplied"] * 2, *["grouped"] * 4)


_BULKY = {"in_channels": 8, "channels": 8, "height": 4, "width": 6}


class Ceilings(Struct):
    """The sizes up to which each is drawn, unless the steering asks for more.

    With `is_bulky`, each is also large enough for a blocked kernel, where its ceiling allows.
    """

    in_channels: int = 520
    channels: int = 520
    height: int = 120
    width: int = 140
    is_bulky: bool = False

    def least(self, name: str) -> int:
        return _BULKY[name] if self.is_bulky else 1


class Layer(Struct, frozen=True, kw_only=True):
    source: Shape
    out_channels: int
    groups: int
    kernel: Span
    stride: Span
    pad: Span

    @property
    def terms(self) -> int:
        return self.source[0] // self.groups * self.kernel[0] * self.kernel[1]

    @property
    def result(self) -> Shape:
        height, width = (
            (self.source[1 + at] + 2 * self.pad[at] - self.kernel[at]) // self.stride[at] + 1 for at in (0, 1)
        )
        return self.out_channels, height, width

    @property
    def work(self) -> int:
        results = prod(self.result)
        return results * self.terms + ELEMENT_WORK * (prod(self.source) + results + self.out_channels * self.terms // 2)


def _size(c: Choices, least: int, most: int, round_sizes: Sequence[int], round_share: float) -> int:
    """A round size, a neighbour of one, or any size with each doubling as likely as the next."""
    least = min(least, most)
    if c.chance(round_share) and (
        fitting := round_sizes[bisect_left(round_sizes, least) : bisect_right(round_sizes, most)]
    ):
        size = c.pick(fitting)
        return min(size + c.pick((-1, 1, 1, 2, 3)), most) if c.chance(0.25) else size
    bits = c.integer(least.bit_length(), most.bit_length())
    return c.integer(max(1 << bits - 1, least), min((1 << bits) - 1, most))


def channel_count(c: Choices, most: int, least: int = 1) -> int:
    return _size(c, least, max(most, 1), _ROUND_CHANNELS, 0.6)


def extent(c: Choices, most: int, least: int = 1) -> int:
    return _size(c, least, max(most, 1), _ROUND_EXTENTS, 0.35)


def _divisors(count: int) -> list[int]:
    small = [divisor for divisor in range(1, isqrt(count) + 1) if count % divisor == 0]
    return sorted({*small, *[count // divisor for divisor in small]})


def _grouping(c: Choices, steer: Steer, ceilings: Ceilings, given: int | None) -> tuple[int, int, int]:
    style = c.pick(_GROUPINGS)
    is_depthwise, most = style in ("depthwise", "multiplied"), ceilings.in_channels
    least = ceilings.least("channels")

    def usual_groups() -> int:
        if style == "grouped":
            return min(c.pick((2, 2, 2, 3, 4, 4, 8, 16, 32, c.integer(2, 9))), most)
        return channel_count(c, most, least) if is_depthwise else 1

    groups = steer.draw(c, "groups", usual_groups)
    channels = groups * steer.draw(
        c,
        "group_in_channels",
        lambda: 1 if is_depthwise else channel_count(c, most // groups, least if groups == 1 else 1),
    )
    if channels != given and (given or channels not in steer["in_channels"]):
        channels = given or steer.draw(c, "in_channels", lambda: channel_count(c, most))
        if not given and not is_depthwise and channels + -channels % groups in steer["in_channels"]:
            channels += -channels % groups
        groups = channels if is_depthwise else groups if channels % groups == 0 else c.pick(_divisors(channels))

    def usual_filters() -> int:
        if is_depthwise:
            return 1 if style == "depthwise" else c.pick((2, 2, 2, 2, 3, 4, 8))
        is_square = c.chance(0.2) and channels <= ceilings.channels
        return (
            channels // groups
            if is_square
            else channel_count(c, ceilings.channels // groups, least if groups == 1 else 1)
        )

    out_channels = groups * steer.draw(c, "group_out_channels", usual_filters)
    if out_channels not in steer["channels"]:
        out_channels = steer.draw(c, "channels", lambda: channel_count(c, ceilings.channels))
        out_channels += -out_channels % groups
    return channels, out_channels, groups


def draw_channels(c: Choices, steer: Steer, ceilings: Ceilings, given: int | None = None) -> tuple[int, int, int]:
    """In channels, out channels and groups."""
    for _ in range(40):
        channels, out_channels, groups = _grouping(c, steer, ceilings, given)
        drawn = {
            "in_channels": channels,
            "channels": out_channels,
            "groups": groups,
            "group_in_channels": channels // groups,
            "group_out_channels": out_channels // groups,
        }
        if all(value in steer[field] for field, value in drawn.items()):
            break
    return channels, out_channels, groups


def _pair(c: Choices, steer: Steer, name: str, usual: Callable[[], Span]) -> Span:
    allowed = [steer[field] for field in PAIRS[name]]
    for _ in range(3):
        pair = usual()
        if pair[0] in allowed[0] and pair[1] in allowed[1]:
            return pair
    height, width = (steer.draw(c, field, partial(int, value)) for field, value in zip(PAIRS[name], pair))
    return height, width


def draw_window(c: Choices, steer: Steer) -> tuple[Span, Span, Span]:
    """Kernel, stride and pad."""
    if c.chance(0.55):
        window = [(size, size) for size in c.pick(_CLASSIC_WINDOWS)]
        if c.chance(0.15):
            # A row, as in audio.
            long = c.pick((3, 3, 4, 5, 7, 7, 9, 11, 15, 16))
            window = [(1, long), (1, c.pick((1, 1, 2, 2, 3, 4, 8))), (0, c.pick((long // 2, long // 2, 0, long - 1)))]
        if all(
            value in steer[field] for fields, pair in zip(PAIRS.values(), window) for field, value in zip(fields, pair)
        ):
            return window[0], window[1], window[2]

    def usual_kernel() -> Span:
        if c.chance(0.72):
            return c.pick(_KERNELS)
        long = c.pick((2, 3, 3, 3, 4, 5, 5, 7, 7, 9, 11, c.integer(2, 16)))
        return c.pick(((1, long), (1, long), (long, 1), (c.integer(1, 5), c.integer(1, 7))))

    kernel = _pair(c, steer, "kernel", usual_kernel)
    stride = _pair(c, steer, "stride", lambda: kernel if c.chance(0.05) else c.pick(_STRIDES))
    same, any_pad = (kernel[0] // 2, kernel[1] // 2), (c.integer(0, min(kernel[0], 3)), c.integer(0, min(kernel[1], 3)))
    return kernel, stride, _pair(c, steer, "pad", lambda: c.pick((same, same, same, (0, 0), (0, 0), any_pad)))


def _source_extent(c: Choices, steer: Steer, layer: Layer, axis: int, wanted: int) -> int:
    """One that gives about the wanted extent of the result, with any number of positions left over."""
    name, stride = AXES[axis], layer.stride[axis]
    least = layer.kernel[axis] - 2 * layer.pad[axis]
    result = steer.draw(c, f"out_{name}", lambda: wanted)
    size = least + (result - 1) * stride + c.pick((0, stride - 1, c.integer(0, stride - 1)))
    return max(steer.draw(c, f"in_{name}", lambda: max(size, 1)), least)


def _with_extents(c: Choices, steer: Steer, layer: Layer, ceilings: Ceilings, axes: Sequence[int]) -> Layer:
    extents = list(layer.source[1:])
    wanted = [
        extent(c, getattr(ceilings, name) // stride, ceilings.least(name)) for name, stride in zip(AXES, layer.stride)
    ]
    is_a_row = (layer.kernel[0], layer.stride[0], layer.pad[0]) == (1, 1, 0) and layer.kernel[1] > 1
    if is_a_row and c.chance(0.6):
        wanted = [1, extent(c, 2 * ceilings.width // min(layer.stride[1], 2), 2 * ceilings.least("width"))]
    elif c.chance(0.3):
        wanted = [min(wanted)] * 2 if ceilings.height != ceilings.width else wanted[:1] * 2
    for axis in axes:
        extents[axis] = _source_extent(c, steer, layer, axis, wanted[axis])
    return replace(layer, source=(layer.source[0], extents[0], extents[1]))


def fitted_to(layer: Layer, source: Shape) -> Layer:
    height, width = (min(layer.kernel[at], source[1 + at] + 2 * layer.pad[at]) for at in (0, 1))
    return replace(layer, source=source, kernel=(height, width))


def _window_and_channels(c: Choices, steer: Steer, ceilings: Ceilings, given: int | None) -> Layer:
    for _ in range(20):
        (kernel, stride, pad), (channels, filters, groups) = (
            draw_window(c, steer),
            draw_channels(c, steer, ceilings, given),
        )
        layer = Layer(
            source=(channels, 1, 1), out_channels=filters, groups=groups, kernel=kernel, stride=stride, pad=pad
        )
        if layer.terms in steer["terms"]:
            break
        if layer.terms < steer["terms"].lo and not given:
            steer = steer.copy()
            with suppress(Unmeetable):
                steer.narrow("group_in_channels", Allowed(lo=-(-steer["terms"].lo // prod(kernel))))
    return layer


def draw_layer(c: Choices, steer: Steer, work: int, ceilings: Ceilings) -> Layer:
    """While it costs too much, one of its sizes is drawn again lower, so that the others can stay large."""
    ceilings = copy(ceilings)
    layer = _with_extents(c, steer, _window_and_channels(c, steer, ceilings, None), ceilings, (0, 1))
    for attempt in range(40):
        if layer.work <= work:
            break
        sizes = dict(zip(("in_channels", "height", "width", "channels"), (*layer.source, layer.out_channels)))
        # Channels are the dearer to lose: a tail in a row shows at a small extent too.
        name = c.pick(("height", "height", "height", "width", "width", "in_channels", "channels"))
        least = ceilings.least(name) * (layer.stride[AXES.index(name)] if name in AXES else 1) if attempt < 28 else 1
        if sizes[name] <= 3 * least // 2 and least > 1:
            continue
        setattr(ceilings, name, max(sizes[name] * 2 // 3, least))
        if name in ("height", "width"):
            layer = _with_extents(c, steer, layer, ceilings, [0 if name == "height" else 1])
            continue
        kept = layer.source[0] if name == "channels" and layer.groups == 1 else None
        channels, filters, groups = draw_channels(c, steer, ceilings, kept)
        smaller = replace(layer, source=(channels, *layer.source[1:]), out_channels=filters, groups=groups)
        if smaller.work < layer.work and smaller.terms in steer["terms"]:
            layer = smaller
    return layer


def draw_layer_on(c: Choices, steer: Steer, work: int, ceilings: Ceilings, source: Shape) -> Layer:
    ceilings, layers = copy(ceilings), []
    for _ in range(8):
        layers.append(layer := fitted_to(_window_and_channels(c, steer, ceilings, source[0]), source))
        if layer.work - ELEMENT_WORK * prod(source) <= work:
            break
        ceilings.channels = max(min(ceilings.channels, layer.out_channels) // 2, 1)
    return min(layers, key=lambda layer: layer.work)


def draw_shape(c: Choices, steer: Steer, elements: int, ceilings: Ceilings) -> Shape:
    """For an operator that keeps its source's shape."""
    most = [ceilings.in_channels, ceilings.height, ceilings.width]
    fields = ("in_channels", "channels"), ("in_height", "out_height"), ("in_width", "out_width")

    def drawn(axis: int) -> int:
        usual = partial(extent if axis else channel_count, c, most[axis], ceilings.least(("channels", *AXES)[axis]))
        return steer.draw(c, fields[axis][0], partial(steer.draw, c, fields[axis][1], usual))

    sizes = [drawn(axis) for axis in range(3)]
    for _ in range(40):
        if prod(sizes) <= elements:
            break
        axis = c.pick((0, 1, 1, 2))
        most[axis] = sizes[axis] * 2 // 3
        sizes[axis] = drawn(axis)
    return sizes[0], sizes[1], sizes[2]
