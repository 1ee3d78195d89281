"""Passes that crop channels, groups, kernels, strides and padding."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import Array, array_of, cropped, from_array, values_of
from whgfuzz_oracle.graph import Graph, Input, Node, TensorSpec
from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.rewriting import Editor, rewrite

from .node_passes import on_fewer_channels
from .subject import Subject, descent, required, subranges

_MOST_DROPPED_ALONE = 12


def _by_group(keep: Sequence[int], size: int) -> tuple[list[int], list[int]] | None:
    """The groups that `keep` touches and the places within each, if those are the same in all of them."""
    groups = list(dict.fromkeys(at // size for at in keep))
    places = [at % size for at in keep if at // size == groups[0]]
    return (groups, places) if [group * size + at for group in groups for at in places] == list(keep) else None


def _spread(subject: Subject, tensor: int, keep: Sequence[int]) -> dict[int, Sequence[int]] | None:
    """The channels that every other tensor must keep if this one keeps these."""
    graph, chosen, pending = subject.graph, {tensor: keep}, [tensor]
    while pending:
        tensor = pending.pop()
        for node in graph.nodes:
            touched, wanted = {*node.sources, node.result}, chosen[tensor]
            if tensor not in touched:
                continue
            if isinstance(node.op, Conv):
                (other,) = touched - {tensor}
                split = _by_group(wanted, graph.tensors[tensor].channels // node.op.groups)
                if split is None:
                    return None
                if len(split[0]) == node.op.groups:
                    continue
                size = graph.tensors[other].channels // node.op.groups
                wanted = [group * size + at for group in split[0] for at in range(size)]
            elif len({graph.tensors[at].channels for at in touched}) > 1:
                return None
            for other in sorted(touched - chosen.keys()):
                chosen[other] = wanted
                pending.append(other)
    return chosen


def _select_conv(conv: Conv, channels: int, sources: Sequence[int], results: Sequence[int]) -> Conv | None:
    split = _by_group(sources, channels // conv.groups)
    if split is None or len(results) % len(split[0]):
        return None
    weights = np.array(conv.weights, np.int64).reshape(conv.out_channels, channels // conv.groups, -1)
    return replace(
        conv,
        weights=tuple(weights[list(results)][:, split[1]].ravel().tolist()),
        out_channels=len(results),
        groups=len(split[0]),
        requant=conv.requant.selecting(results),
    )


def select_channels(subject: Subject, tensor: int, keep: Sequence[int]) -> Iterator[Editor]:
    if chosen := _spread(subject, tensor, keep):
        yield from _keeping_channels(subject, chosen)


def _keeping_channels(subject: Subject, chosen: Mapping[int, Sequence[int]]) -> Iterator[Editor]:
    graph, editor = subject.graph, Editor(subject)
    for node in graph.nodes:
        if node.source in chosen or node.result in chosen:
            sources, results = (chosen.get(t, range(graph.tensors[t].channels)) for t in (node.source, node.result))
            channels, op = graph.tensors[node.source].channels, node.op
            smaller = (
                _select_conv(op, channels, sources, results)
                if isinstance(op, Conv)
                else on_fewer_channels(op, channels, [sources] * len(node.sources), graph.scalars, {})
            )
            if smaller is None:
                return
            editor.set_op(node.result, smaller)
    for tensor, kept in chosen.items():
        editor.keep_channels(tensor, kept)
    yield editor


def _fewer_channels(graph: Graph, tensors: Collection[int]) -> Iterator[Sequence[int]]:
    """For tensors of one channel count. Where a conv groups them, whole groups go, or the same places in each."""
    channels = graph.tensors[next(iter(tensors))].channels
    convs = [node.op for node in graph.nodes if node.source in tensors or node.result in tensors]
    groupings = {conv.groups for conv in convs if isinstance(conv, Conv)} - {1}
    for groups in sorted(groupings):
        size = channels // groups
        yield from (range(run.start * size, run.stop * size) for run in subranges(groups))
        yield from ([group * size + at for group in range(groups) for at in run] for run in subranges(size))
    if not groupings:
        yield from subranges(channels)
        for dropped in range(1, channels - 1) if channels <= _MOST_DROPPED_ALONE else ():
            yield [at for at in range(channels) if at != dropped]


def crop_channels(subject: Subject) -> Iterator[Editor]:
    graph = subject.graph
    convs = [node.result for node in reversed(graph.nodes) if isinstance(node.op, Conv)]
    # Every other tensor has its source's channels.
    for tensor in [*convs, *[entry.tensor for entry in graph.inputs]]:
        for keep in _fewer_channels(graph, [tensor]):
            yield from select_channels(subject, tensor, keep)


@rewrite("conv[groups>1]")
def join_the_groups(subject: Subject, node: Node) -> Iterator[Editor]:
    """Groups tie the channels in to the channels out, and a failure may need only one of the two counts."""
    conv, graph = node.op, subject.graph
    assert isinstance(conv, Conv)
    if not any(node.result in other.sources for other in graph.nodes):
        editor = Editor(subject)
        first_filters = array_of(conv.weights).reshape(conv.groups, -1, conv.terms())[:, 0]
        weights, block = values_of(first_filters), conv.requant.selecting([0])
        editor.set_op(node.result, replace(conv, groups=1, out_channels=1, weights=weights, requant=block))
        editor.set_channels(node.result, 1)
        yield editor
    editor = Editor(subject)
    if node.source in editor.inputs and [other for other in graph.nodes if node.source in other.sources] == [node]:
        editor.set_op(node.result, replace(conv, groups=1))
        editor.keep_channels(node.source, range(graph.tensors[node.source].channels // conv.groups))
        yield editor


def crop_equal_tensors(subject: Subject) -> Iterator[Editor]:
    """Tensors with as many channels keep as many, since a failure may need them to share a buffer or a layout."""
    counts = [spec.channels for spec in subject.graph.tensors]
    if len(subject.graph.nodes) < 2 or max(counts) == 1:
        return
    yield from _keeping_channels(subject, {tensor: [0] for tensor in range(len(counts))})
    for count in sorted({count for count in counts if counts.count(count) > 1}, reverse=True):
        tensors = [tensor for tensor, its in enumerate(counts) if its == count]
        for keep in _fewer_channels(subject.graph, tensors):
            yield from _keeping_channels(subject, dict.fromkeys(tensors, keep))


def _without_some(idle: Sequence[int], count: int) -> Iterator[list[int]]:
    """What is left of `range(count)` once idle places go. Those at an end are for the plain crops."""
    inner = [at for at in idle if 0 < at < count - 1]
    for cut in descent(2 * len(inner)):
        for dropped in set(inner[:cut]), set(inner[-cut:]):
            yield [at for at in range(count) if at not in dropped]


def drop_idle_slices(subject: Subject) -> Iterator[Editor]:
    """Channels, and an input's rows and columns, that hold only zeros, wherever they lie."""
    values, graph = subject.computed(), subject.graph
    if not values or len(values) > 1:
        return
    convs = [node.result for node in graph.nodes if isinstance(node.op, Conv)]
    for tensor in [*convs, *[entry.tensor for entry in graph.inputs]]:
        array = values[0][tensor]
        for axis in (0, 1, 2) if subject.is_input(tensor) else (0,):
            idle = np.flatnonzero(~np.moveaxis(array, axis, 0).any(axis=(1, 2))).tolist()
            for kept in _without_some(idle, array.shape[axis]):
                if axis == 0:
                    yield from select_channels(subject, tensor, kept)
                else:
                    editor = Editor(subject)
                    editor.feeds[0][tensor] = cropped(editor.feeds[0][tensor], axis, kept)
                    yield editor


def keep_the_wrong_channel(subject: Subject) -> Iterator[Editor]:
    if found := subject.wrong_element():
        yield from select_channels(subject, found[0], [found[1][0]])


def _at_one_position(subject: Subject, node: Node, values: dict[int, Array], row: int, column: int) -> Iterator[Editor]:
    editor = Editor(subject)
    for source in node.sources:
        array, span = values[source], subject.interval(source)
        if span is None or array.shape[1:] != values[node.result].shape[1:]:
            return
        kept = from_array(array[:, row : row + 1, column : column + 1])
        editor.make_input(source, TensorSpec(len(array), required(span)), [kept])
    yield editor


@rewrite("*[output=yes]")
def keep_the_wrong_position(subject: Subject, node: Node) -> Iterator[Editor]:
    """Leaves only the window that the wrong element reads, with its padding turned into zeros."""
    found, values, span = subject.wrong_element(), subject.computed(), subject.interval(node.source)
    if not found or found[0] != node.result or not values or len(values) > 1 or span is None:
        return
    editor, source, op = Editor(subject), values[0][node.source], node.op
    if not isinstance(op, Conv):
        yield from _at_one_position(subject, node, values[0], *found[1][1:])
        return
    whole = replace(op, groups=1, out_channels=1)
    data = [0 if tap is None else int(source[tap]) for tap in whole.taps(source.shape, 0, *found[1][1:])]
    spec = TensorSpec(len(source), required(op.seen_span(span)))
    editor.make_input(node.source, spec, [Tensor((len(source), *op.kernel), tuple(data))])
    for stride in (1, 1), op.stride:
        editor.set_op(node.result, replace(op, stride=stride, pad=(0, 0)))
        yield editor


def _with(pair: Span, axis: int, value: int) -> Span:
    return (pair[0], value) if axis else (value, pair[1])


def _shorten_input(editor: Editor, tensor: int, axis: int, before: int, after: int) -> bool:
    """Cuts the input and its declared extent at both ends of one axis."""
    if tensor not in editor.inputs:
        return False
    for feed in editor.feeds:
        if tensor not in feed or len(feed[tensor].shape) != 3 or feed[tensor].shape[1 + axis] <= before + after:
            return False
        feed[tensor] = cropped(feed[tensor], 1 + axis, range(before, feed[tensor].shape[1 + axis] - after))
    declared = editor.inputs[tensor].max_h, editor.inputs[tensor].max_w
    if declared[axis]:
        editor.inputs[tensor] = Input(tensor, *_with(declared, axis, max(declared[axis] - before - after, 1)))
    return True


def _with_taps(conv: Conv, axis: int, run: range) -> Conv:
    weights = np.take(array_of(conv.weights).reshape(-1, *conv.kernel), run, 1 + axis)
    return replace(conv, weights=values_of(weights), kernel=_with(conv.kernel, axis, len(run)))


@rewrite("conv[kernel>1]")
def crop_the_kernel(subject: Subject, node: Node) -> Iterator[Editor]:
    conv = node.op
    assert isinstance(conv, Conv)
    for axis, length in enumerate(conv.kernel):
        for run in subranges(length):
            smaller = _with_taps(conv, axis, run)
            for with_input in True, False:
                editor = Editor(subject)
                editor.set_op(node.result, smaller)
                if not with_input or _shorten_input(editor, node.source, axis, run.start, length - run.stop):
                    yield editor
            # A window that reaches into the padding keeps its place only if the padding goes with it.
            cuts = conv.pad[axis], max(run.start, length - run.stop), (length - len(run)) // 2
            for pad in sorted({max(conv.pad[axis] - cut, 0) for cut in cuts} - {conv.pad[axis]}):
                editor = Editor(subject)
                editor.set_op(node.result, replace(smaller, pad=_with(conv.pad, axis, pad)))
                yield editor


def crop_equal_kernels(subject: Subject) -> Iterator[Editor]:
    """Convs with one kernel size keep one, whatever their weights."""
    convs = [(node.result, node.op) for node in subject.graph.nodes if isinstance(node.op, Conv)]
    kernels = [conv.kernel for _, conv in convs]
    for kernel, axis in product(sorted({kernel for kernel in kernels if kernels.count(kernel) > 1}), (0, 1)):
        for run in subranges(kernel[axis]):
            editor = Editor(subject)
            for result, conv in convs:
                if conv.kernel == kernel:
                    pad = max(conv.pad[axis] - (kernel[axis] - len(run)) // 2, 0)
                    editor.set_op(result, replace(_with_taps(conv, axis, run), pad=_with(conv.pad, axis, pad)))
            yield editor


@rewrite("conv[kernel>1]")
def lower_equal_sizes(subject: Subject, node: Node) -> Iterator[Editor]:
    """A kernel may have to stay square, or as large as its stride."""
    conv = node.op
    assert isinstance(conv, Conv)
    sizes = [*conv.kernel, *conv.stride, *conv.pad]
    for size in sorted({size for size in conv.kernel if size > 2 and sizes.count(size) > 1}):
        for less, is_from_the_end in product(sorted({2, size - 1}), (False, True)):
            stride, pad = ([less if one == size else one for one in pair] for pair in (conv.stride, conv.pad))
            smaller, editor = replace(conv, stride=tuple(stride), pad=tuple(pad)), Editor(subject)
            before, after = (0, size - less) if is_from_the_end else (size - less, 0)
            for axis in [axis for axis in (0, 1) if conv.kernel[axis] == size]:
                smaller = _with_taps(smaller, axis, range(before, size - after))
                _shorten_input(editor, node.source, axis, before, after)
            editor.set_op(node.result, smaller)
            yield editor


@rewrite("conv[kernel>1]")
def pad_in_place_of_the_input(subject: Subject, node: Node) -> Iterator[Editor]:
    """Where the kernel must stay large, most of the values under it may not matter."""
    conv, values = node.op, subject.computed()
    assert isinstance(conv, Conv)
    if not values:
        return
    for axis in 0, 1:
        for cut in descent(min(values[0][node.source].shape[1 + axis] - 1, conv.kernel[axis] - 1)):
            editor = Editor(subject)
            editor.set_op(node.result, replace(conv, pad=_with(conv.pad, axis, conv.pad[axis] + cut)))
            if _shorten_input(editor, node.source, axis, cut, cut):
                yield editor


@rewrite("conv")
def reduce_stride_and_padding(subject: Subject, node: Node) -> Iterator[Editor]:
    conv = node.op
    assert isinstance(conv, Conv)
    options = [replace(conv, stride=(1, 1), pad=(0, 0)), replace(conv, stride=(1, 1)), replace(conv, pad=(0, 0))]
    for axis in 0, 1:
        stride, pad = conv.stride[axis], conv.pad[axis]
        options += [
            replace(conv, stride=_with(conv.stride, axis, less)) for less in (1, 2, *_lower(stride)) if less < stride
        ]
        options += [replace(conv, pad=_with(conv.pad, axis, less)) for less in (0, 1, *_lower(pad)) if less < pad]
    for option in options:
        editor = Editor(subject)
        editor.set_op(node.result, option)
        yield editor


def _lower(value: int) -> list[int]:
    """A few smaller values; stepping down by one from 2^31 would never end."""
    return [value - cut for cut in descent(value)] if value < 64 else [1 << value.bit_length() - 1, value >> 1]
