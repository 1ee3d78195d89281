"""Conv's geometry, and the ranges from which optimised code picks its kernel."""

from __future__ import annotations

from msgspec.structs import replace

from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.integers import I32, hull, signed, within
from whgfuzz_oracle.ops import Conv, Rq
from whgfuzz_oracle.shapes import AXES

from ..trace import Trace, span_of
from .evidence import Evidence, holding
from .registry import ENDS, oblige, oblige_each

_WEIGHT_BITS = 8, 16, 32, 64
_SOURCE_TYPES = {signed(8): "i8", (0, 255): "u8", signed(16): "i16", (0, 65535): "u16"}

oblige_each(
    "conv",
    "geometry",
    {
        "pointwise": "a 1 x 1 kernel sums several channels",
        "pointwise-strided": "a 1 x 1 kernel has a stride and no padding",
        "pointwise-padded": "a 1 x 1 kernel has padding",
        "pointwise-grouped": "a 1 x 1 kernel has groups of several channels",
        "3x3": "a 3 x 3 kernel of stride 1 sums several channels",
        "large-kernel": "a kernel is larger than 7 x 7",
        "grouped": "there are several groups, each of several channels and filters",
        "depthwise": "each of several channels has one filter",
        "depthwise-multiplied": "each of several channels has several filters",
    },
)
for _axis in AXES:
    oblige_each(
        "conv",
        "geometry",
        {
            f"{_axis}-kernel": f"the kernel is longer in {_axis} than on the other axis",
            f"{_axis}-stride": f"the stride is longer in {_axis} than on the other axis, and is taken",
            f"{_axis}-pad": f"there is padding in {_axis} alone",
            f"{_axis}-pad-past-kernel": f"the padding in {_axis} is longer than the kernel",
            f"{_axis}-leftover": f"the stride leaves part of the {_axis} unread",
            f"{_axis}-skips": f"the stride in {_axis} is longer than the kernel, and is taken",
        },
    )
oblige("conv", "wide", "stride", "a stride is 2^31 or more")
oblige("conv", "wide", "pad", "a padded extent is 2^16 or more")
oblige("conv", "wide", "sum-of-narrow-terms", "a sum of i16 values times i8 weights leaves i32")
oblige("conv", "parameters", "wide-weight-storage", "weights are stored wider than they need")
for _end in ENDS:
    for _bits in _WEIGHT_BITS:
        oblige("conv", "extremes", f"weight-i{_bits}-{_end}", f"a weight is the i{_bits} {_end}")
for _type in _SOURCE_TYPES.values():
    oblige("conv", "extremes", f"source-{_type}", f"a source is declared as {_type}, and a decode holds its far end")


def _cases(conv: Conv, source: tuple[int, ...], result: tuple[int, ...]) -> list[str]:
    depth, filters = source[0] // conv.groups, conv.out_channels // conv.groups
    pointwise, grouped = conv.kernel == (1, 1), conv.groups > 1
    steps = [conv.stride[axis] if result[1 + axis] > 1 else 0 for axis in (0, 1)]
    cases = {
        "geometry/pointwise": pointwise and depth > 1,
        "geometry/pointwise-strided": pointwise and max(steps) > 1 and not any(conv.pad),
        "geometry/pointwise-padded": pointwise and any(conv.pad),
        "geometry/pointwise-grouped": pointwise and grouped and depth > 1,
        "geometry/3x3": conv.kernel == (3, 3) and conv.stride == (1, 1) and depth > 1,
        "geometry/large-kernel": min(conv.kernel) > 7,
        "geometry/grouped": grouped and depth > 1 and filters > 1,
        "geometry/depthwise": grouped and depth == filters == 1,
        "geometry/depthwise-multiplied": grouped and depth == 1 and filters > 1,
        "wide/stride": max(conv.stride) > I32[1],
        "wide/pad": any(extent + 2 * pad >= 1 << 16 for extent, pad in zip(source[1:], conv.pad)),
        "parameters/wide-weight-storage": conv.weight_bytes is not None,
    }
    for axis, name in enumerate(AXES):
        slack, stride = conv.slack(axis, source[1 + axis])
        cases |= {
            f"geometry/{name}-kernel": conv.kernel[axis] > conv.kernel[1 - axis],
            f"geometry/{name}-stride": steps[axis] > conv.stride[1 - axis],
            f"geometry/{name}-pad": conv.pad[axis] > 0 == conv.pad[1 - axis],
            f"geometry/{name}-pad-past-kernel": conv.pad[axis] > conv.kernel[axis],
            f"geometry/{name}-leftover": slack % stride > conv.pad[axis],
            f"geometry/{name}-skips": steps[axis] > conv.kernel[axis],
        }
    return holding(cases)


def _shows_without(trace: Trace, node: Node, conv: Conv, weight: int | None) -> bool:
    """Whether the weights of this value, or all of them, play a part in an expectation."""
    weights = tuple([0 if weight in (None, each) else each for each in conv.weights])
    return trace.shows_run(node, replace(conv, weights=weights))


def _shows_wrapped_sum(trace: Trace, node: Node, conv: Conv) -> bool:
    wrapped = (trace.accumulators[node.result] - I32[0] & 0xFFFFFFFF) + I32[0]
    return trace.shows_run(node, Rq(conv.requant), wrapped)


def _shows_far_end(trace: Trace, node: Node, end: int) -> bool:
    source = trace.values[node.source]
    return trace.shows_run(node, node.op, source * (source != end))


def find(evidence: Evidence) -> None:
    for trace, node, conv in evidence.runs(Conv):
        for case in _cases(conv, trace.values[node.source].shape, trace.values[node.result].shape):
            evidence.claim(f"conv/{case}", _shows_without, trace, node, conv, None)
        weights, interval = hull(conv.weights), trace.intervals[node.source]
        for bits in _WEIGHT_BITS:
            for end, weight, limit in zip(ENDS, weights, signed(bits)):
                if weight == limit:
                    evidence.claim(f"conv/extremes/weight-i{bits}-{end}", _shows_without, trace, node, conv, weight)
        if interval in _SOURCE_TYPES:
            name = f"conv/extremes/source-{_SOURCE_TYPES[interval]}"
            evidence.claim(name, _shows_far_end, trace, node, max(interval, key=abs))
        narrow = within(interval, signed(16)) and within(weights, signed(8))
        if narrow and not within(span_of(trace.accumulators[node.result]), I32):
            evidence.claim("conv/wide/sum-of-narrow-terms", _shows_wrapped_sum, trace, node, conv)
