"""How a conv's sizes stand to each other."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from math import prod
from operator import mod
from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.shapes import carry_extents

from .quantity import NO, YES, Quantity, flag
from .sizes import (
    CHANNELS,
    MOST_WINDOW,
    WINDOW,
    extent_of,
    is_regular,
    size_quantity,
    turn_grouping,
    with_extent,
    with_kernel,
    with_window,
)
from .spot import Spot
from .view import View

# Flags that tie one size to another, so that turning either alone unmakes them.
TIES = (
    "square_kernel", "square_stride", "square_pad", "abutting", "half_padding", "equal_channels", "equal_elements",
    "reshaped_decode", "kept_extent",
)  # fmt: skip


def _kernel_area(view: View) -> int:
    assert isinstance(view.op, Conv)
    return prod(view.op.kernel)


def _turn_area(spot: Spot, size: int) -> Iterator[Spot]:
    for pair in (1, size), (size, 1):
        yield from islice(with_window(spot, "kernel", pair), 2)


def _turn_equal_channels(spot: Spot, word: str) -> Iterator[Spot]:
    assert isinstance(spot.op, Conv)
    return turn_grouping("channels", spot, spot.source_channels[0] + (0 if word == YES else spot.op.groups))


def _half_kernel(op: Any) -> Span:
    return op.kernel[0] // 2, op.kernel[1] // 2


def _turn_half_padding(spot: Spot, word: str) -> Iterator[Spot]:
    height, width = _half_kernel(spot.op)
    return with_window(spot, "pad", (height, width) if word == YES else (0, 0) if height or width else (0, 1))


def _has_equal_elements(view: View) -> bool | None:
    return prod(shapes[view.node.source]) == prod(shapes[view.node.result]) if (shapes := view.run.shapes) else None


def _keeping_the_extents(spot: Spot) -> Iterator[Spot]:
    """With a stride of 1, and a kernel and a pad that suit each other."""
    conv = spot.op
    assert isinstance(conv, Conv)
    for height, width in dict.fromkeys((_half_kernel(conv), conv.pad)):
        resized = with_kernel(spot, conv, (2 * height + 1, 2 * width + 1))
        yield from spot.with_op(resized and replace(resized, stride=(1, 1), pad=(height, width)))


def _turn_equal_elements(spot: Spot, word: str) -> Iterator[Spot]:
    assert isinstance(spot.op, Conv)
    if word == NO:
        yield from turn_grouping("channels", spot, spot.op.out_channels + spot.op.groups)
        return
    for one in _keeping_the_extents(spot):
        yield from islice(_turn_equal_channels(one, YES), 1)
        yield from islice(turn_grouping("in_channels", one, spot.op.out_channels), 1)


def _has_a_kept_extent(view: View) -> bool | None:
    """Code may take that for a stride of 1. None without one, so that having none is never taken for a condition."""
    assert isinstance(view.op, Conv)
    for axis, stride in enumerate(view.op.stride):
        extent = view.extent(view.node.source, axis)
        if stride > 1 and extent and 1 < extent == view.extent(view.node.result, axis):
            return True
    return None


def _turn_kept_extent(spot: Spot, word: str) -> Iterator[Spot]:
    """By the padding of each axis that has a stride."""
    conv = spot.op
    assert isinstance(conv, Conv)
    if not (spot.program.decodes and is_regular(spot)):
        return

    def pad_for(axis: int) -> int:
        extent, stride = extent_of(spot, spot.node.source, axis), conv.stride[axis]
        if stride == 1:
            return conv.pad[axis]
        return conv.pad[axis] + stride if word == NO else max(((extent - 1) * (stride - 1) + conv.kernel[axis]) // 2, 0)

    yield from spot.with_fields(pad=(pad_for(0), pad_for(1)))


def _has_abutting_windows(view: View) -> bool:
    assert isinstance(view.op, Conv)
    return view.op.stride == view.op.kernel != (1, 1)


def _turn_abutting(spot: Spot, word: str) -> Iterator[Spot]:
    assert isinstance(spot.op, Conv)
    if word == NO:
        yield from with_window(spot, "stride", (1, 1))
        return
    yield from with_window(spot, "stride", spot.op.kernel)
    yield from with_window(spot, "kernel", spot.op.stride)


def _has_a_window_of_padding(view: View) -> bool:
    assert isinstance(view.op, Conv)
    return any(pad >= size for pad, size in zip(view.op.pad, view.op.kernel))


def _turn_window_of_padding(spot: Spot, word: str) -> Iterator[Spot]:
    assert isinstance(spot.op, Conv)
    height, width = (min(pad, size - 1) for pad, size in zip(spot.op.pad, spot.op.kernel))
    return with_window(spot, "pad", spot.op.kernel if word == YES else (height, width))


def _leftover(view: View) -> bool | None:
    assert isinstance(view.op, Conv)
    if (shapes := view.run.shapes) is None:
        return None
    return any(mod(*view.op.slack(axis, shapes[view.node.source][1 + axis])) for axis in (0, 1))


def _turn_leftover(spot: Spot, word: str) -> Iterator[Spot]:
    if word == NO and spot.program.decodes and is_regular(spot):
        for axis in 0, 1:
            spot = next(with_extent(spot, spot.node.result, axis, extent_of(spot, spot.node.result, axis)), spot)
        yield spot


def _fits_exactly(view: View) -> bool | None:
    """At the decode's extents, or with none at those that are declared."""
    assert isinstance(view.op, Conv)
    graph, shapes = view.graph, view.run.shapes
    given = [shapes[one.tensor][1:] if shapes else (one.max_h, one.max_w) for one in graph.inputs]
    extents = carry_extents(graph, given)[0][view.node.source]
    return any(extent and view.op.slack(axis, extent)[0] == 0 for axis, extent in enumerate(extents))


def _turn_exact_fit(spot: Spot, word: str) -> Iterator[Spot]:
    assert isinstance(spot.op, Conv)
    if word == NO:
        yield from spot.with_fields(pad=(spot.op.pad[0] + 1, spot.op.pad[1] + 1))


def conv_relations() -> Iterator[Quantity]:
    def has_equal_channels(view: View) -> bool:
        return view.number("channels") == view.number("in_channels")

    def has_half_padding(view: View) -> bool:
        return isinstance(view.op, Conv) and view.op.pad == _half_kernel(view.op)

    span = 1, MOST_WINDOW
    yield size_quantity("kernel_area", WINDOW["kernel"], _kernel_area, _turn_area, span=span, is_derived=True)
    yield flag("equal_channels", CHANNELS, has_equal_channels, _turn_equal_channels, is_derived=True)
    yield flag("equal_elements", "the width", _has_equal_elements, _turn_equal_elements, is_derived=True)
    yield flag("half_padding", WINDOW["pad"], has_half_padding, _turn_half_padding, is_derived=True)
    yield flag("abutting", WINDOW["stride"], _has_abutting_windows, _turn_abutting, is_derived=True)
    yield flag("window_of_padding", WINDOW["pad"], _has_a_window_of_padding, _turn_window_of_padding, is_derived=True)
    yield flag("exact_fit", WINDOW["kernel"], _fits_exactly, _turn_exact_fit, is_derived=True)
    yield flag("leftover", WINDOW["stride"], _leftover, _turn_leftover, is_derived=True)
    yield flag("kept_extent", WINDOW["stride"], _has_a_kept_extent, _turn_kept_extent, is_derived=True)
