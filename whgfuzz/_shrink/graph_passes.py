"""Passes that remove outputs, nodes and inputs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, permutations
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array
from whgfuzz_oracle.graph import MAX_ELEMENTS, Input, Node, TensorSpec
from whgfuzz_oracle.shapes import carry_extents
from whgfuzz_oracle.values import Decode, Tensor
from whgfuzz_strategies.extents import smallest_shapes
from whgfuzz_strategies.fitting import fitted
from whgfuzz_strategies.rewriting import Editor, Program, renumbered, rewrite

from .subject import Subject, required, subranges


def _keeping(subject: Subject, *outputs: int) -> Editor:
    editor = Editor(subject)
    editor.outputs, editor.spare = list(outputs), set()
    return editor


def prune_to_the_failing_output(subject: Subject) -> Iterator[Editor]:
    found, outputs = subject.difference, subject.graph.outputs
    if found and found.output is not None and found.output < len(outputs):
        yield _keeping(subject, outputs[found.output])
    yield _keeping(subject, *outputs)


def drop_outputs(subject: Subject) -> Iterator[Editor]:
    outputs = subject.graph.outputs
    runs = [[outputs[at] for at in run] for run in subranges(len(outputs))]
    if 2 < len(outputs) <= 12:
        runs += [[tensor for tensor in outputs if tensor != dropped] for dropped in outputs]
    for kept in runs:
        editor = Editor(subject)
        editor.outputs = kept
        yield editor
        # The node that no longer gives an output may still have to run.
        editor = Editor(subject)
        editor.outputs, editor.spare = kept, editor.spare | set(outputs) - set(kept)
        yield editor


def drop_unneeded(subject: Subject) -> Iterator[Editor]:
    for tensor in sorted(Editor(subject).spare)[:16]:
        editor = Editor(subject)
        editor.spare.remove(tensor)
        yield editor
        # The nodes before it may still have to run.
        if tensor in editor.nodes and (before := editor.nodes.keys() & editor.nodes[tensor].sources):
            editor = Editor(subject)
            editor.spare = editor.spare - {tensor} | before
            yield editor


def _feed(subject: Subject, editor: Editor, tensor: int) -> bool:
    """Makes the tensor an input that holds what the graph computed for it."""
    values, span = subject.computed(), subject.interval(tensor)
    if values is None or span is None:
        return False
    if not subject.is_input(tensor):
        spec = TensorSpec(subject.graph.tensors[tensor].channels, required(span))
        editor.make_input(tensor, spec, [from_array(one[tensor]) for one in values])
    return True


@rewrite("*")
def isolate_a_node(subject: Subject, node: Node) -> Iterator[Editor]:
    editor = _keeping(subject, node.result)
    if len(subject.graph.nodes) > 1 and all(_feed(subject, editor, source) for source in node.sources):
        yield editor


@rewrite("* -> *")
def isolate_a_pair(subject: Subject, first: Node, second: Node) -> Iterator[Editor]:
    editor = _keeping(subject, second.result)
    sources = [source for source in (*first.sources, *second.sources) if source != first.result]
    if len(subject.graph.nodes) > 2 and all(_feed(subject, editor, source) for source in sources):
        yield editor


@rewrite("*[readers>0]")
def replace_a_prefix_by_its_tensor(subject: Subject, node: Node) -> Iterator[Editor]:
    editor = Editor(subject)
    if _feed(subject, editor, node.result):
        yield editor


@rewrite("*")
def end_at_a_node(subject: Subject, node: Node) -> Iterator[Editor]:
    yield _keeping(subject, node.result)


@rewrite("*")
def splice_out_a_node(subject: Subject, node: Node) -> Iterator[Editor]:
    tensors = subject.graph.tensors
    for source in node.sources:
        if len(subject.graph.nodes) > 1 and tensors[source].channels == tensors[node.result].channels:
            editor = Editor(subject)
            editor.redirect(node.result, source)
            editor.spare.discard(node.result)
            yield editor
            if tensors[node.result].check and not tensors[source].check:
                editor.set_check(source, tensors[node.result].check)
                yield editor


@rewrite("* -> *")
def read_past_a_node(subject: Subject, first: Node, second: Node) -> Iterator[Editor]:
    """The first stays for its other readers, where splicing it out would change them all."""
    tensors = subject.graph.tensors
    for source in dict.fromkeys(first.sources):
        if tensors[source].channels == tensors[first.result].channels:
            editor = Editor(subject)
            editor.set_node(second.result, second.op, [source if at == first.result else at for at in second.sources])
            yield editor


def merge_inputs(subject: Subject) -> Iterator[Editor]:
    inputs, tensors = [entry.tensor for entry in subject.graph.inputs[:6]], subject.graph.tensors
    for kept, dropped in permutations(inputs, 2):
        if tensors[kept].channels == tensors[dropped].channels:
            editor = Editor(subject)
            editor.redirect(dropped, kept)
            editor.spare.discard(dropped)
            yield editor


def chain_two_branches(subject: Subject) -> Iterator[Editor]:
    """A node reads the result before it in place of an input, which keeps the order in which they run."""
    tensors = subject.graph.tensors
    for first, second in pairwise(subject.graph.nodes):
        if subject.is_input(second.source) and tensors[second.source].channels == tensors[first.result].channels:
            editor = Editor(subject)
            editor.set_source(second.result, first.result)
            yield editor


@rewrite("*")
def repeat_a_source(subject: Subject, node: Node) -> Iterator[Editor]:
    """One tensor in every place. If its own values no longer fail there, the ends of its range may."""
    for source in dict.fromkeys(node.sources) if len(set(node.sources)) > 1 else ():
        channels = [subject.graph.tensors[source].channels] * len(node.sources)
        if (op := fitted(node.op, channels, subject.graph.scalars, {})) is None:
            continue
        editor = Editor(subject)
        editor.set_node(node.result, op, [source] * len(node.sources))
        editor.set_channels(node.result, op.count_from("result_channels", *channels))
        yield editor
        for value in (*(subject.interval(source) or ()), 1, -1) if subject.is_input(source) else ():
            for feed in editor.feeds:
                if source in feed:
                    feed[source] = replace(feed[source], data=(value,) * len(feed[source].data))
            yield editor


@rewrite("*")
def drop_a_source(subject: Subject, node: Node) -> Iterator[Editor]:
    counts = subject.solution.spec.by_name[node.op.name].sources
    for run in subranges(len(node.sources)):
        sources = node.sources[run.start : run.stop]
        channels = [subject.graph.tensors[source].channels for source in sources]
        if len(run) in counts and (op := fitted(node.op, channels, subject.graph.scalars, {})):
            editor = Editor(subject)
            editor.set_node(node.result, op, sources)
            editor.set_channels(node.result, op.count_from("result_channels", *channels))
            yield editor


def put_ids_in_order(subject: Subject) -> Iterator[Editor]:
    graph = subject.graph
    order = [entry.tensor for entry in graph.inputs] + [node.result for node in graph.nodes]
    yield Editor(Program(renumbered(graph, order), subject.decodes))


def lower_max_elements(subject: Subject) -> Iterator[Editor]:
    """The limit and the inputs move together, since a failure at the limit needs them to stay as far apart."""
    graph = subject.graph
    if graph.max_elements == MAX_ELEMENTS or len(subject.decodes) != 1:
        return
    shapes = smallest_shapes(graph)
    for extra in 0, 1:
        grown = [(channels, height, width + extra) for channels, height, width in shapes]
        if sum(map(prod, grown)) > sum(len(tensor.data) for tensor in subject.decodes[0].inputs):
            return
        decode = Decode(tuple([Tensor(shape, (0,) * prod(shape)) for shape in grown]), subject.decodes[0].scalars)
        extents = carry_extents(graph, [shape[1:] for shape in grown])[0]
        largest = max(spec.channels * prod(pair) for spec, pair in zip(graph.tensors, extents))
        for most in largest, largest - 1:
            yield Editor(Program(replace(graph, max_elements=most), (decode,)))


def drop_checks_and_declarations(subject: Subject) -> Iterator[Editor]:
    graph = subject.graph
    for tensor, spec in enumerate(graph.tensors):
        if spec.check:
            editor = Editor(subject)
            # An input keeps a range, since an unchecked one leans on an open rule.
            editor.set_check(tensor, required(spec.check.span) if subject.is_input(tensor) else None)
            yield editor
    for entry in graph.inputs:
        for changed in Input(entry.tensor), replace(entry, max_h=0), replace(entry, max_w=0):
            editor = Editor(subject)
            editor.inputs[entry.tensor] = changed
            yield editor
    editor = Editor(subject)
    editor.graph = replace(graph, max_elements=MAX_ELEMENTS)
    yield editor
