"""conv: grouped cross-correlation, then requantisation. Attested."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from itertools import product
from typing import ClassVar, Self

import numpy as np

from ..arrays import SMALL, Array, array_of, hull_of, preview
from ..field_types import ArrayOf, Block, Context
from ..integers import I64, Shape, Span, magnitude, narrowest, signed_bits
from ..operators import Operator
from ..payloads import Field
from ..requant import Requant
from ..stages import Stages
from ..wire import Payload, pack_signed
from .conv_kernels import correlate

_HEAD = struct.Struct("<9I")
WEIGHT_WIDTHS = (1, 2, 4, 8)
_MOST_TERMS = 16
_FREE_FIELDS = Field("weights", ArrayOf("weight_bytes", count=0)), Field("requant", Block())


class Conv(Operator, frozen=True, kw_only=True):
    """`weights` is flat, in the order [out_channels][in_channels / groups][kernel_h][kernel_w].

    Pairs are (height, width). A `weight_bytes` of None stores the weights as narrowly as they allow.
    """

    code: ClassVar[int] = 1
    name: ClassVar[str] = "conv"

    weights: tuple[int, ...]
    out_channels: int = 1
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    pad: tuple[int, int] = (0, 0)
    groups: int = 1
    requant: Requant = Requant()
    weight_bytes: int | None = None

    @classmethod
    def fields(cls) -> tuple[Field, ...]:
        """Those that can change freely. Conv has its own codec, since it is most of the work."""
        return _FREE_FIELDS

    @classmethod
    def parse(cls, payload: Payload, node: Context) -> Self:
        out_channels, kernel_h, kernel_w, stride_h, stride_w, pad_h, pad_w, groups, width = payload.fields(_HEAD)
        if not (out_channels and kernel_h and kernel_w and stride_h and stride_w and groups):
            raise payload.refusal("conv-zero", "conv's channels, kernel, stride and groups must be at least 1")
        payload.expect("weight-bytes", width, WEIGHT_WIDTHS)
        requant = Requant.parse(payload, out_channels)
        count = out_channels * (node.source_channels // groups) * kernel_h * kernel_w
        payload.expect_rest(count, width, "weights")
        weights = payload.signed(count, width)
        return cls(
            weights=weights,
            out_channels=out_channels,
            kernel=(kernel_h, kernel_w),
            stride=(stride_h, stride_w),
            pad=(pad_h, pad_w),
            groups=groups,
            requant=requant,
            weight_bytes=None if width == 1 or signed_bits(hull_of(weights)) > 4 * width else width,
        )

    def encode(self) -> bytes:
        width = self.weight_bytes or narrowest(hull_of(self.weights), WEIGHT_WIDTHS)
        head = _HEAD.pack(self.out_channels, *self.kernel, *self.stride, *self.pad, self.groups, width)
        return head + self.requant.encode() + pack_signed(self.weights, width)

    def result_channels(self, *channels: int) -> int:
        return self.out_channels

    def result_extent(self, axis: int, *extents: int) -> int:
        slack, stride = self.slack(axis, extents[0])
        return slack // stride + 1

    def slack(self, axis: int, extent: int) -> tuple[int, int]:
        """How far the window can move along an axis (negative when it does not fit), and its stride."""
        return extent + 2 * self.pad[axis] - self.kernel[axis], self.stride[axis]

    def terms(self) -> int:
        return len(self.weights) // self.out_channels

    def filters(self) -> list[tuple[int, ...]]:
        """Each output channel's weights."""
        terms = self.terms()
        return [self.weights[start : start + terms] for start in range(0, len(self.weights), terms)]

    def seen_span(self, source: Span) -> Span:
        """The values under the kernel: padding adds zeros."""
        return (min(source[0], 0), max(source[1], 0)) if any(self.pad) else source

    def accumulator_spans(self, seen: Span) -> list[Span]:
        return spans_of_sums(self._weight_sums(), seen)

    def _weight_sums(self) -> list[tuple[int, int]]:
        if len(self.weights) < SMALL:
            return _sums_of(self.filters())
        return weight_sums(array_of(self.weights).reshape(self.out_channels, -1))

    def stages(self, spans: Sequence[Span], channels: Sequence[int]) -> Stages:
        return self.bounds_under_kernel(self.seen_span(spans[0]))

    def bounds_under_kernel(self, seen: Span) -> Stages:
        sums = self._weight_sums()
        stages = self.requant.stages_for(spans_of_sums(sums, seen))
        # "partial" holds the sum of any subset of the terms, so every partial sum in any order.
        if seen[0] <= 0 <= seen[1]:
            stages["partial"] = stages["acc"]
        else:
            lows, highs = zip(*spans_of_sums(sums, (min(seen[0], 0), max(seen[1], 0))))
            stages["partial"] = min(lows), max(highs)
        return stages

    def acc32_misses(self) -> list[str]:
        misses = self.requant.acc32_misses()
        return ["weight", *misses] if signed_bits(hull_of(self.weights)) > 32 else misses

    def accumulate(self, source: Array, span: Span, partial: Span) -> Array:
        weights = array_of(self.weights).reshape(self.groups, self.out_channels // self.groups, -1)
        return correlate(source, weights, self.kernel, self.stride, self.pad, magnitude(span), magnitude(partial))

    def run(self, sources: Sequence[Array], spans: Sequence[Span], stages: Stages, scalars: Sequence[int]) -> Array:
        return self.requant.apply_within(self.accumulate(sources[0], spans[0], stages["partial"]), stages)

    def describe(self) -> list[str]:
        pairs = {"kernel": self.kernel, "stride": self.stride, "pad": self.pad}
        geometry = ", ".join(f"{name} {height} x {width}" for name, (height, width) in pairs.items())
        stored = f", stored in {self.weight_bytes} bytes" if self.weight_bytes else ""
        return [
            f"out_channels {self.out_channels}, {geometry}, groups {self.groups}",
            f"weights {preview(self.weights)}{stored}",
            *self.requant.describe(),
        ]

    def taps(self, shape: tuple[int, ...], channel: int, row: int, column: int) -> list[tuple[int, int, int] | None]:
        """The source position under each of one filter's weights, or None for padding."""
        depth = shape[0] // self.groups
        first = channel // (self.out_channels // self.groups) * depth
        top, left = row * self.stride[0] - self.pad[0], column * self.stride[1] - self.pad[1]
        window = range(first, first + depth), range(top, top + self.kernel[0]), range(left, left + self.kernel[1])
        return [(c, h, w) if 0 <= h < shape[1] and 0 <= w < shape[2] else None for c, h, w in product(*window)]

    def explain(self, sources: Sequence[Array], position: Shape, scalars: Sequence[int]) -> list[str]:
        (source,), (channel, row, column) = sources, position
        taps = self.taps(source.shape, channel, row, column)
        pairs = zip(self.filters()[channel], taps)
        terms = [(weight, int(source[tap]), tap) for weight, tap in pairs if weight and tap and source[tap]]
        acc = sum(weight * value for weight, value, _ in terms)
        if not terms:
            return ["acc = sum of weight * x = 0, since every term is 0", *self.requant.explain(0, channel)]
        shown = [f"{weight} * {value}" for weight, value, _ in terms[:_MOST_TERMS]]
        if len(terms) > _MOST_TERMS:
            shown.append(f"... ({len(terms)} terms)")
        lines = [f"acc = sum of weight * x = {' + '.join(shown)} = {acc}"]
        if len(terms) < len(taps):
            places = ", ".join(str(list(tap)) for *_, tap in terms[:_MOST_TERMS])
            lines.append(f"{len(taps) - len(terms)} of its {len(taps)} terms are 0; those shown read x at {places}")
        return [*lines, *self.requant.explain(acc, channel)]


def spans_of_sums(sums: list[tuple[int, int]], seen: Span) -> list[Span]:
    lo, hi = seen
    return [(positive * lo + negative * hi, positive * hi + negative * lo) for positive, negative in sums]


def _sums_of(filters: Iterable[Sequence[int]]) -> list[tuple[int, int]]:
    sums = []
    for weights in filters:
        total, absolute = sum(weights), sum(map(abs, weights))
        sums.append(((total + absolute) >> 1, (total - absolute) >> 1))
    return sums


def weight_sums(filters: Array) -> list[tuple[int, int]]:
    """Each row's sum of positive weights and sum of negative weights."""
    if filters.size < SMALL or max(-int(filters.min()), int(filters.max())) * filters.shape[1] > I64[1]:
        return _sums_of(filters.tolist())
    return list(zip(np.maximum(filters, 0).sum(axis=1).tolist(), np.minimum(filters, 0).sum(axis=1).tolist()))
