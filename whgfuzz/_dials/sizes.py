"""Channels, extents and a conv's window."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array, to_array
from whgfuzz_oracle.graph import Graph, Node
from whgfuzz_oracle.integers import Span, hull
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.shapes import AXES, carry_extents
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.quantities import PAIRS
from whgfuzz_strategies.rewriting import Editor

from .._core.inner import nodes_behind
from .quantity import YES, Kind, Quantity, Turn, flag
from .spot import MOST_VALUES, Spot, depth_of, is_depthwise, resized_with_values
from .view import View

MOST_SIZE, MOST_WINDOW = 4096, 64
_PAST_ANY_STRIDE = 1 << 33
CHANNELS, WINDOW = "the channels", {"kernel": "the kernel", "stride": "the stride", "pad": "the padding"}


def is_regular(spot: Spot) -> bool:
    """Each decode has a tensor of the right rank and channels for each input."""
    wanted = [spot.graph.tensors[entry.tensor].channels for entry in spot.graph.inputs]
    return all(
        len(decode.inputs) == len(wanted)
        and all(len(one.shape) == 3 and one.data and one.shape[0] == count for one, count in zip(decode.inputs, wanted))
        for decode in spot.program.decodes
    )


def _resize(spot: Spot, feed: dict[int, Tensor], tensor: int, axis: int, size: int) -> bool:
    """Zeros that keep a sum go in front, so that a value in the tail stays there."""
    shape = list(feed[tensor].shape)
    shape[axis] = size
    if prod(shape) > MOST_VALUES:
        return False
    array = to_array(feed[tensor])
    if spot.keeps_sums and not isinstance(spot.op, Conv):
        feed[tensor] = from_array(np.flip(resized_with_values(np.flip(array), shape, zeros_from=0)))
    else:
        feed[tensor] = from_array(resized_with_values(array, shape))
    return True


def set_channels(spot: Spot, editor: Editor, tensor: int, count: int) -> bool:
    """Goes back through the nodes that pass their channels on."""
    old = editor.tensors[tensor].channels
    if count == old:
        return True
    if tensor in editor.inputs:
        editor.set_channels(tensor, count)
        return is_regular(spot) and all(_resize(spot, feed, tensor, 0, count) for feed in editor.feeds)
    node = editor.nodes[tensor]
    if isinstance(op := node.op, Conv) and not (is_depthwise(op) and op.groups == old):
        groups = gcd(op.groups, count)
        conv = spot.reshaped(op, groups, depth_of(op) * op.groups // groups, count // groups, op.kernel)
        if conv:
            editor.set_op(tensor, conv)
        return conv is not None
    alike = {source for source in node.sources if editor.tensors[source].channels == old}
    return bool(alike) and all(set_channels(spot, editor, source, count) for source in alike)


def with_source_channels(spot: Spot, count: int) -> Iterator[Spot]:
    first, sources = spot.source_channels[0], spot.node.sources
    alike = tuple(dict.fromkeys(source for source, has in zip(sources, spot.source_channels) if has == first))
    for chosen in dict.fromkeys((alike, alike[:1])):
        editor = spot.edit()
        if all(set_channels(spot, editor, source, count) for source in chosen):
            yield from spot.after(editor)


class _Grouping(NamedTuple):
    groups: int
    depth: int
    filters: int


def _regrouped(spot: Spot, options: Iterable[_Grouping]) -> Iterator[Spot]:
    assert isinstance(spot.op, Conv)
    for option in dict.fromkeys(options):
        editor, conv = spot.edit(), spot.reshaped(spot.op, *option, spot.op.kernel)
        if conv and set_channels(spot, editor, spot.node.source, option.groups * option.depth):
            editor.set_op(spot.node.result, conv)
            yield from spot.after(editor)


def _groupings(conv: Conv, field: str, size: int) -> Iterator[_Grouping]:
    """Those in which the field has this size: first with the groups as they are, then with what else can stay."""
    old = _Grouping(conv.groups, depth_of(conv), conv.out_channels // conv.groups)
    channels = old.groups * old.depth
    if field == "groups":
        yield old._replace(groups=size)
        if channels % size == 0:
            yield _Grouping(size, channels // size, max(conv.out_channels // size, 1))
    elif field == "group_in_channels":
        yield old._replace(depth=size)
    elif field == "group_out_channels":
        yield old._replace(filters=size)
    elif field == "terms":
        yield old._replace(depth=max(size // prod(conv.kernel), 1))
        yield old._replace(depth=-(-size // prod(conv.kernel)))
    else:
        part = "depth" if field == "in_channels" else "filters"
        if is_depthwise(conv) and size % getattr(old, part) == 0:
            yield old._replace(groups=size // getattr(old, part))
        groups = gcd(old.groups, size)
        yield _Grouping(groups, channels // groups, conv.out_channels // groups)._replace(**{part: size // groups})
        yield old._replace(groups=groups, **{part: size // groups})


def turn_grouping(field: str, spot: Spot, size: int) -> Iterator[Spot]:
    assert isinstance(spot.op, Conv)
    yield from _regrouped(spot, _groupings(spot.op, field, size))
    height, width = spot.op.kernel
    if field == "terms" and size % (height * width):
        kernel = next(one for one in ((height, 1), (1, width), (1, 1)) if size % prod(one) == 0)
        for thinner in spot.with_op(with_kernel(spot, spot.op, kernel)):
            yield from turn_grouping(field, thinner, size)


def with_kernel(spot: Spot, conv: Conv, kernel: Span) -> Conv | None:
    return spot.reshaped(conv, conv.groups, depth_of(conv), conv.out_channels // conv.groups, kernel)


def _inputs_behind(graph: Graph, node: Node) -> list[int]:
    """Their places among the graph's inputs."""
    behind = {source for one in nodes_behind(graph, node.result) for source in one.sources}
    return [place for place, entry in enumerate(graph.inputs) if entry.tensor in behind]


def extent_of(spot: Spot, tensor: int, axis: int) -> int:
    """0 if a node does not fit."""
    extents, misfits = carry_extents(spot.graph, [one.shape[1:] for one in spot.program.decodes[-1].inputs])
    return 0 if misfits else extents[tensor][axis]


def _with_input_extent(spot: Spot, places: Sequence[int], axis: int, size: int) -> Iterator[Spot]:
    editor = spot.edit()
    for entry in (spot.graph.inputs[place] for place in places):
        old = editor.feeds[-1][entry.tensor].shape[1 + axis]
        feeds = [feed for feed in editor.feeds if feed[entry.tensor].shape[1 + axis] == old]
        if not all(_resize(spot, feed, entry.tensor, 1 + axis, size) for feed in feeds):
            return
        if declared := (entry.max_h, entry.max_w)[axis]:
            most = max(feed[entry.tensor].shape[1 + axis] for feed in editor.feeds)
            changes = {("max_h", "max_w")[axis]: most if declared == old else max(declared, most)}
            editor.inputs[entry.tensor] = replace(entry, **changes)
    yield from spot.after(editor)


def with_extent(spot: Spot, tensor: int, axis: int, wanted: int) -> Iterator[Spot]:
    """Resizes the inputs behind the node, to the two least extents that give the tensor this one."""
    if not (spot.program.decodes and is_regular(spot)):
        return
    places = _inputs_behind(spot.graph, spot.node)
    shapes = [list(one.shape[1:]) for one in spot.program.decodes[-1].inputs]

    def extent_from(origin: int, size: int) -> int:
        given = [list(shape) for shape in shapes]
        for place in places:
            given[place][origin] += size - shapes[places[0]][origin]
        if min(map(min, given)) < 1:
            return 0
        extents, misfits = carry_extents(spot.graph, given)
        return 0 if any(one.axis == axis for one in misfits) else extents[tensor][axis]

    # An operator may swap the axes.
    for origin in axis, 1 - axis:
        least = bisect_left(range(MOST_SIZE), wanted, lo=1, key=partial(extent_from, origin))
        if least < MOST_SIZE and extent_from(origin, least) != extent_from(origin, _PAST_ANY_STRIDE):
            alike = [place for place in places if shapes[place][origin] == shapes[places[0]][origin]]
            yield from _with_input_extent(spot, alike, origin, least)
            if extent_from(origin, least + 1) == wanted:
                yield from _with_input_extent(spot, alike, origin, least + 1)
            return


def _turn_extent(side: str, axis: int, spot: Spot, size: int) -> Iterator[Spot]:
    conv = spot.op
    if side == "source" and isinstance(conv, Conv) and (slack := conv.slack(axis, size)[0]) < 0:
        # A source smaller than the kernel needs padding.
        height, width = (pad - slack // 2 if at == axis else pad for at, pad in enumerate(conv.pad))
        for padded in spot.with_fields(pad=(height, width)):
            yield from with_extent(padded, padded.node.source, axis, size)
    if side == "result" and isinstance(conv, Conv) and conv.slack(axis, 1)[0] >= size * conv.stride[axis]:
        # The padding alone gives a larger result.
        height, width = (min(pad, 1) if at == axis else pad for at, pad in enumerate(conv.pad))
        spot = next(spot.with_fields(pad=(height, width)), spot)
    yield from with_extent(spot, getattr(spot.node, side), axis, size)


def with_window(spot: Spot, name: str, pair: Span) -> Iterator[Spot]:
    """With the source's extents as they are, if they still fit, and then with the result's."""
    conv, result = spot.op, spot.node.result
    assert isinstance(conv, Conv)
    has_extents = bool(spot.program.decodes) and is_regular(spot)
    for changed in spot.with_op(with_kernel(spot, conv, pair) if name == "kernel" else replace(conv, **{name: pair})):
        if not has_extents or extent_of(changed, result, 0) or not extent_of(spot, result, 0):
            yield changed
        if not has_extents:
            continue
        options = [changed]
        for axis in (0, 1):
            if (wanted := extent_of(spot, result, axis)) and pair[axis] != getattr(conv, name)[axis]:
                options = [one for option in options[:1] for one in with_extent(option, result, axis, wanted)]
        yield from (option for option in options if option.program != changed.program)


def _turn_axis(name: str, axis: int, spot: Spot, size: int) -> Iterator[Spot]:
    height, width = getattr(spot.op, name)
    return with_window(spot, name, (height, size) if axis else (size, width))


def _turn_largest(name: str, spot: Spot, size: int) -> Iterator[Spot]:
    old = getattr(spot.op, name)
    height, width = (size if value == max(old) else min(value, size) for value in old)
    return with_window(spot, name, (height, width))


def _turn_square(name: str, spot: Spot, word: str) -> Iterator[Spot]:
    least, most = hull(getattr(spot.op, name))
    for pair in [(most, most), (least, least)] if word == YES else [(most, most + 1), (most + 1, most)]:
        yield from with_window(spot, name, pair)


def _turn_pixels(spot: Spot, size: int) -> Iterator[Spot]:
    for flat in islice(_turn_extent("result", 0, spot, 1), 1):
        yield from _turn_extent("result", 1, flat, size)


def _pixels(view: View) -> int | None:
    return prod(shapes[view.node.result][1:]) if (shapes := view.run.shapes) else None


def _elements(view: View) -> int | None:
    return prod(shapes[view.node.result]) if (shapes := view.run.shapes) else None


def _turn_elements(spot: Spot, size: int) -> Iterator[Spot]:
    channels = spot.graph.tensors[spot.node.result].channels
    if size % channels == 0:
        yield from _turn_pixels(spot, size // channels)
        return
    narrower = turn_grouping("channels", spot, 1) if isinstance(spot.op, Conv) else with_source_channels(spot, 1)
    for one_channel in islice(narrower, 1):
        yield from _turn_pixels(one_channel, size)


def _turn_square_source(spot: Spot, word: str) -> Iterator[Spot]:
    if spot.program.decodes and is_regular(spot):
        height, width = (extent_of(spot, spot.node.source, axis) for axis in (0, 1))
        wanted = max(height, width) + (0 if word == YES else 1)
        yield from with_extent(spot, spot.node.source, 0 if height < width else 1, wanted)


def _is_square_source(view: View) -> bool | None:
    return len(set(shapes[view.node.source][1:])) == 1 if (shapes := view.run.shapes) else None


def size_quantity(name: str, theme: str, measure: Callable[[View], int | None], turn: Turn, **options: Any) -> Quantity:
    return Quantity(name, Kind.SIZE, theme, measure, turn, **{"span": (1, MOST_SIZE), **options})


def pattern_field(name: str) -> Callable[[View], int | None]:
    return lambda view: view.number(name)


def _extent(side: str, axis: int) -> Callable[[View], int | None]:
    return lambda view: view.extent(getattr(view.node, side), axis)


def _of_the_window(name: str) -> Iterator[Quantity]:
    theme, span = WINDOW[name], (0 if name == "pad" else 1, MOST_WINDOW)
    for axis, field in enumerate(PAIRS[name]):
        yield size_quantity(field, theme, pattern_field(field), partial(_turn_axis, name, axis), span=span)
    turn = partial(_turn_largest, name)
    yield size_quantity(name, theme, lambda view: max(getattr(view.op, name)), turn, span=span, is_derived=True)
    turn = partial(_turn_square, name)
    yield flag(f"square_{name}", theme, lambda view: len(set(getattr(view.op, name))) == 1, turn, is_derived=True)


def size_quantities(kind: type[Operator]) -> Iterator[Quantity]:
    if kind is Conv:
        for name in "in_channels", "channels", "groups", "group_in_channels", "group_out_channels", "terms":
            is_derived = name.startswith(("group_", "terms"))
            yield size_quantity(
                name, CHANNELS, pattern_field(name), partial(turn_grouping, name), is_derived=is_derived
            )
        for name in PAIRS:
            yield from _of_the_window(name)
    for prefix, side in ("in", "source"), ("out", "result"):
        for axis, name in enumerate(AXES):
            turn = partial(_turn_extent, side, axis)
            yield size_quantity(
                f"{prefix}_{name}", f"the {name}", _extent(side, axis), turn, is_derived=prefix == "out"
            )
    yield size_quantity("out_pixels", "the width", _pixels, _turn_pixels, is_derived=True)
    yield size_quantity("out_elements", "the width", _elements, _turn_elements, is_derived=True)
    yield flag("square_input", "the width", _is_square_source, _turn_square_source, is_derived=True)
