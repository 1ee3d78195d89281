"""Ways to cut a case down, each set by a few knobs that Hypothesis can lower.

A knob at its top value cuts nothing, and a lower one cuts more. The tops depend only on the uncut case, so each knob
keeps its meaning whatever the others do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, starmap
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import cropped, from_array
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Node, TensorSpec
from whgfuzz_oracle.integers import clip, hull, magnitude
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Tensor
from whgfuzz_strategies.extents import smallest_shapes
from whgfuzz_strategies.rewriting import Editor, Program

from .._shrink.crop_passes import select_channels
from .._shrink.fold_passes import drop_parameters, fold_parameters_into_the_input
from .._shrink.node_passes import rebuild_smaller
from .._shrink.subject import Candidate, Pass, Subject, required
from .._shrink.table_passes import coarsen_the_table

# None for a knob at its top.
Knobs: TypeAlias = tuple[int | None, ...]
_WHOLE = None, None
# Beside the window on the nodes, each of this many knobs deletes every so-manyth node.
_NODE_KNOBS = 9


class Cut(NamedTuple):
    """`tops` has one number for each knob. `apply` gives the cut case, if there is one."""

    tops: Callable[[Program], Sequence[int]]
    apply: Callable[[Subject, Knobs], Iterator[Candidate]]


def case_of(candidate: Candidate, spec: Spec) -> Case | None:
    if isinstance(candidate, Case):
        return candidate
    program = candidate.finish() if isinstance(candidate, Editor) else candidate.program
    try:
        return Case(encode(program.graph, spec), program.decodes)
    except ValueError:
        return None


def _window(count: int, knobs: Knobs) -> range:
    """The first few, and of those the last few. Hypothesis finds each end by bisection."""
    first, last = (count if knob is None else knob + 1 for knob in knobs)
    return range(count)[:first][-last:]


def _window_tops(*counts: int) -> list[int]:
    return [max(count - 1, 0) for count in counts for _ in range(2)]


def _decodes(subject: Subject, knobs: Knobs) -> Iterator[Case]:
    kept = _window(len(subject.decodes), knobs)
    yield Case(subject.solution.case.graph, subject.decodes[kept.start : kept.stop])


def _idle_inputs(program: Program) -> set[int]:
    graph = program.graph
    return {entry.tensor for entry in graph.inputs}.difference(*[node.sources for node in graph.nodes])


def _node_tops(program: Program) -> list[int]:
    count = len(program.graph.nodes)
    single = [1 if 2 < count > index else 0 for index in range(_NODE_KNOBS)]
    return [*_window_tops(count), min(len(_idle_inputs(program)), 1), *single]


def with_nodes(subject: Subject, kept: Sequence[Node], *, with_idle_inputs: bool) -> Editor | None:
    """Whatever a kept node read from a deleted one becomes an input with the same values."""
    graph, editor = subject.graph, Editor(subject)
    results, read = {node.result for node in kept}, {source for node in kept for source in node.sources}
    for tensor in sorted(read - results - editor.inputs.keys()):
        values, span = subject.computed(), subject.interval(tensor)
        if values is None or span is None:
            return None
        spec = TensorSpec(graph.tensors[tensor].channels, required(span))
        editor.make_input(tensor, spec, [from_array(one[tensor]) for one in values])
    staying = results | read | (_idle_inputs(subject) if with_idle_inputs else set())
    editor.spare &= staying
    ends = sorted(results - read - editor.spare)
    editor.outputs = list(dict.fromkeys([tensor for tensor in (*graph.outputs, *ends) if tensor in staying]))
    editor.outputs = editor.outputs or sorted(results)[-1:]
    return editor


def _nodes(subject: Subject, knobs: Knobs) -> Iterator[Editor]:
    nodes, (idle, *single) = subject.graph.nodes, knobs[2:]
    window = _window(len(nodes), knobs[:2])
    kept = [at for at in window if single[at % _NODE_KNOBS] is None] or window[:1]
    if editor := with_nodes(subject, [nodes[at] for at in kept], with_idle_inputs=idle is None):
        yield editor


def _convs(program: Program) -> list[Conv]:
    return [node.op for node in program.graph.nodes if isinstance(node.op, Conv)]


def _channel_tops(program: Program) -> list[int]:
    return _window_tops(max(tensor.channels for tensor in program.graph.tensors))


def _conv_tops(count: Callable[[Conv], int]) -> Callable[[Program], list[int]]:
    return lambda program: _window_tops(max(map(count, _convs(program)), default=1))


def _channels(subject: Subject, of_results: bool, groups: Knobs, places: Knobs) -> Iterator[Editor]:
    """At every node that allows it, so that the knobs do the same to a node when another is deleted."""
    for index in range(len(subject.graph.nodes)):
        node = subject.graph.nodes[index]
        tensor, count = node.result if of_results else node.source, node.op.groups if isinstance(node.op, Conv) else 1
        size = subject.graph.tensors[tensor].channels // count
        if size > 1 << 16 or (of_results and not isinstance(node.op, Conv)):
            continue
        keep = [group * size + at for group in _window(count, groups) for at in _window(size, places)]
        for editor in select_channels(subject, tensor, keep) if len(keep) < size * count else ():
            program = editor.finish()
            subject = Subject(program.graph, program.decodes, subject.solution, None)
    yield Editor(subject)


def _groups(subject: Subject, knobs: Knobs) -> Iterator[Editor]:
    return _channels(subject, True, knobs, _WHOLE)


def _filters(subject: Subject, knobs: Knobs) -> Iterator[Editor]:
    return _channels(subject, True, _WHOLE, knobs)


def _source_channels(subject: Subject, knobs: Knobs) -> Iterator[Editor]:
    return _channels(subject, False, _WHOLE, knobs)


def _kernel_tops(program: Program) -> list[int]:
    return _window_tops(*[max((conv.kernel[axis] for conv in _convs(program)), default=1) for axis in (0, 1)])


def _kernels(subject: Subject, knobs: Knobs) -> Iterator[Editor]:
    editor = Editor(subject)
    for node in subject.graph.nodes:
        if isinstance(conv := node.op, Conv):
            rows, columns = _window(conv.kernel[0], knobs[:2]), _window(conv.kernel[1], knobs[2:])
            weights = np.array(conv.weights, np.int64).reshape(-1, *conv.kernel)[:, rows][:, :, columns]
            kernel = len(rows), len(columns)
            editor.set_op(node.result, replace(conv, weights=tuple(weights.ravel().tolist()), kernel=kernel))
    yield editor


def _tensors(program: Program) -> list[Tensor]:
    return [tensor for decode in program.decodes for tensor in decode.inputs if len(tensor.shape) == 3 and tensor.data]


def _with_each_input(subject: Subject, change: Callable[[int, Tensor], Tensor]) -> Case:
    def changed(index: int, tensor: Tensor) -> Tensor:
        return change(index, tensor) if len(tensor.shape) == 3 and tensor.data else tensor

    decodes = [replace(one, inputs=tuple(starmap(changed, enumerate(one.inputs)))) for one in subject.decodes]
    return Case(subject.solution.case.graph, tuple(decodes))


def _extents(axis: int) -> Cut:
    def tops(program: Program) -> list[int]:
        return _window_tops(max((tensor.shape[axis] for tensor in _tensors(program)), default=1))

    def apply(subject: Subject, knobs: Knobs) -> Iterator[Case]:
        least = [shape[axis] for shape in smallest_shapes(subject.graph)] if subject.decodes else []

        def crop(index: int, tensor: Tensor) -> Tensor:
            """Each input keeps what its kernels need."""
            kept = _window(tensor.shape[axis], knobs)
            needed = min(least[index] if index < len(least) else 1, tensor.shape[axis])
            stop = max(kept.stop, needed)
            return cropped(tensor, axis, range(min(kept.start, stop - needed), stop))

        yield _with_each_input(subject, crop)

    return Cut(tops, apply)


def _one_offer_of(offers: Pass, top: int) -> Cut:
    """The knob chooses among the first offers of one of the structural shrinker's passes."""

    def apply(subject: Subject, knobs: Knobs) -> Iterator[Candidate]:
        return islice(offers(subject), knobs[0], None) if len(subject.graph.nodes) == 1 else iter(())

    return Cut(lambda _: [top], apply)


def _value_tops(program: Program) -> list[int]:
    return [max((magnitude(hull(tensor.data)).bit_length() for tensor in _tensors(program)), default=0)]


def _values(subject: Subject, knobs: Knobs) -> Iterator[Case]:
    most = (1 << (knobs[0] or 0)) - 1
    yield _with_each_input(subject, lambda _, one: Tensor(one.shape, tuple([clip(x, (-most, most)) for x in one.data])))


CUTS = (
    Cut(lambda program: _window_tops(len(program.decodes)), _decodes),
    Cut(_node_tops, _nodes),
    Cut(_conv_tops(lambda conv: conv.groups), _groups),
    Cut(_conv_tops(lambda conv: conv.out_channels // conv.groups), _filters),
    Cut(_channel_tops, _source_channels),
    Cut(_kernel_tops, _kernels),
    _extents(1),
    _extents(2),
    _one_offer_of(rebuild_smaller, 2),
    _one_offer_of(coarsen_the_table, 3),
    _one_offer_of(drop_parameters, 3),
    _one_offer_of(fold_parameters_into_the_input, 2),
    _one_offer_of(drop_parameters, 3),
    Cut(_value_tops, _values),
)
MOST_KNOBS = 25 + _NODE_KNOBS
