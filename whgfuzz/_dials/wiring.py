"""A node's operator and its place in the graph, and what the graph and its decodes have besides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations, cycle, islice, pairwise
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array
from whgfuzz_oracle.bounds import analyse
from whgfuzz_oracle.graph import MAX_ELEMENTS, Graph, Input, Node, Require, TensorSpec
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Decode, Tensor
from whgfuzz_strategies.builders import BUILDERS
from whgfuzz_strategies.builders.base import Site
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.equivalences import IDENTITIES, identity, passing_on
from whgfuzz_strategies.own.sample import Own
from whgfuzz_strategies.own.search import Wish, find_sample
from whgfuzz_strategies.rewriting import Program, renumbered
from whgfuzz_strategies.space import PLAIN

from .._core.inner import unread_results
from .quantity import NO, YES, Kind, Quantity, Turn, flag
from .size_limits import DECLARED
from .spot import Spot
from .view import View, source_as_input, view_at

_WIRING, _DECODES = "the wiring", "the decodes"
OPERATOR, HAS_FEEDER = "operator", "has_feeder"
_MOST_ADDED = 8


def _stand_ins(spot: Spot, name: str) -> Iterator[Operator]:
    channels, span = spot.source_channels[0], analyse(spot.graph).intervals.get(spot.node.source)
    c = SeededChoices(0)
    if span is None:
        return
    if name in spot.spec.own_names:
        own = Own(spot.spec, name)
        wish = Wish(spans=[span], channels=channels, scalars=spot.graph.scalars, calm=True, attempts=12)
        if sample := find_sample(c, own, replace(wish, sources=own.source_counts[0])):
            yield sample.op
    elif name in IDENTITIES:
        block = next(iter(spot.op.blocks().values()), Requant())
        yield identity(name, channels, block.selecting([at % block.distinct_channels() for at in range(channels)]))
    elif BUILDERS[name].can_read(site := Site(PLAIN, span, (channels, 1, 1), 64, 16)):
        yield from (BUILDERS[name].build(c, site) for _ in range(2))


def _turn_operator(spot: Spot, name: str) -> Iterator[Spot]:
    counts = Own(spot.spec, name).source_counts if name in spot.spec.own_names else [1]
    for op in _stand_ins(spot, name):
        editor = spot.edit()
        editor.set_node(spot.node.result, op, list(islice(cycle(spot.node.sources), counts[0])))
        yield from spot.after(editor)
    view = view_at(spot) if name in IDENTITIES and len(spot.program.decodes) == 1 else None
    if (
        view
        and (sums := view.sums) is not None
        and not view.feeder
        and len(_readers(spot.graph, spot.node.source)) == 1
    ):
        # The block stays, and is fed with what it got before.
        editor, (block,) = spot.edit(), spot.op.blocks().values()
        editor.make_input(spot.node.source, TensorSpec(len(sums), Require(*view.stages["acc"])), [from_array(sums)])
        editor.set_op(spot.node.result, identity(name, len(sums), block))
        yield from spot.after(editor)


def _readers(graph: Graph, tensor: int) -> list[Node]:
    return [node for node in graph.nodes if tensor in node.sources]


def _without(spot: Spot, nodes: Iterable[Node]) -> Iterator[Spot]:
    """Whatever read one of them reads its source."""
    editor = spot.edit()
    for node in nodes:
        editor.redirect(node.result, editor.nodes[node.result].source)
        editor.spare.discard(node.result)
    if spot.node.result not in editor.outputs:
        editor.spare.add(spot.node.result)
    editor.outputs = [tensor for tensor in editor.outputs if tensor in editor.nodes or tensor in spot.graph.outputs]
    editor.outputs = editor.outputs or [spot.node.result]
    return spot.after(editor)


def _with_readers(spot: Spot, tensor: int, count: int, *, are_outputs: bool = True) -> Iterator[Spot]:
    editor = spot.edit()
    for _ in range(min(count, _MOST_ADDED)):
        if (op := passing_on(spot.spec, editor.tensors[tensor].channels)) is None:
            return
        result = editor.add_node(op, tensor)
        (editor.outputs.append if are_outputs else editor.spare.add)(result)
    yield from spot.after(editor)


def _turn_readers(side: str, spot: Spot, count: int) -> Iterator[Spot]:
    tensor = getattr(spot.node, side)
    readers = _readers(spot.graph, tensor)
    if count > len(readers):
        yield from _with_readers(spot, tensor, count - len(readers))
        return
    others = [node for node in readers if node is not spot.node]
    for dropped in islice(combinations(others, len(readers) - count), 2):
        editor = spot.edit()
        gone = {node.result for node in dropped}
        for node in spot.graph.nodes:
            if not gone.isdisjoint(node.sources):
                gone.add(node.result)
        editor.outputs = [tensor for tensor in editor.outputs if tensor not in gone] or [spot.node.result]
        editor.spare = {*editor.spare - gone, spot.node.result}
        yield from spot.after(editor)


def _turn_nodes(spot: Spot, count: int) -> Iterator[Spot]:
    nodes = spot.graph.nodes
    if count > len(nodes):
        yield from _with_readers(spot, spot.graph.inputs[0].tensor, count - len(nodes))
        return
    others = [node for node in nodes if node is not spot.node]
    for dropped in islice(combinations(others, len(nodes) - count), 3):
        yield from _without(spot, dropped)


def _turn_feeder(spot: Spot, word: str) -> Iterator[Spot]:
    """The node's source keeps its values. A new one has the old one's other readers, and is an output if that was."""
    editor, source = spot.edit(), spot.node.source
    if word == YES:
        if op := passing_on(spot.spec, spot.source_channels[0]):
            editor.redirect(source, editor.add_node(op, source))
            yield from spot.after(editor)
        return
    if fed := source_as_input(spot):
        editor.make_input(source, *fed)
        yield from spot.after(editor)
    yield from _without(spot, [node for node in spot.graph.nodes if node.result == source])


def _turn_output(side: str, spot: Spot, word: str) -> Iterator[Spot]:
    editor, tensor = spot.edit(), getattr(spot.node, side)
    editor.outputs = (
        [*editor.outputs, tensor] if word == YES else [other for other in editor.outputs if other != tensor]
    )
    if word == NO and not _readers(spot.graph, tensor):
        if (op := passing_on(spot.spec, editor.tensors[tensor].channels)) is None:
            return
        editor.outputs.append(editor.add_node(op, tensor))
    editor.outputs = editor.outputs or [spot.node.result]
    yield from spot.after(editor)


def seen_plainly(spot: Spot) -> Iterator[Spot]:
    """If the node leads nowhere, the others pass on what they read, and so hide none of the harm that it does."""
    if spot.node.result not in unread_results(spot.graph):
        return
    editor = spot.edit()
    for node in spot.graph.nodes:
        if node is not spot.node and (op := passing_on(spot.spec, editor.tensors[node.source].channels)):
            editor.set_node(node.result, op, [node.source])
    yield from spot.after(editor)


def _turn_unread(spot: Spot, word: str) -> Iterator[Spot]:
    if word == YES:
        return _with_readers(spot, spot.node.source, 1, are_outputs=False)
    editor = spot.edit()
    editor.outputs += unread_results(spot.graph)
    return spot.after(editor)


def _repeated(graph: Graph) -> list[Node]:
    """The nodes that compute what another does."""
    counts = Counter((node.op, node.sources) for node in graph.nodes)
    return [node for node in graph.nodes if counts[node.op, node.sources] > 1]


def _turn_repeated(spot: Spot, word: str) -> Iterator[Spot]:
    editor = spot.edit()
    for node in _repeated(spot.graph)[1:] if word == NO else ():
        if op := passing_on(spot.spec, editor.tensors[node.source].channels):
            editor.set_source(node.result, editor.add_node(op, node.source))
    return spot.after(editor)


def _usual_order(graph: Graph) -> list[int]:
    return [*[entry.tensor for entry in graph.inputs], *[node.result for node in graph.nodes]]


def _turn_ids(spot: Spot, word: str) -> Iterator[Spot]:
    order = _usual_order(spot.graph)
    graph = renumbered(spot.graph, order if word == YES else order[::-1])
    yield replace(spot, program=Program(graph, spot.program.decodes))


def _turn_output_order(spot: Spot, word: str) -> Iterator[Spot]:
    graph = replace(spot.graph, outputs=tuple(sorted(spot.graph.outputs, reverse=word == NO)))
    yield replace(spot, program=Program(graph, spot.program.decodes))


def _turn_outputs(spot: Spot, count: int) -> Iterator[Spot]:
    outputs = spot.graph.outputs
    if count > len(outputs):
        yield from _with_readers(spot, spot.node.source, count - len(outputs))
    for kept in islice(combinations(outputs, count), 3):
        editor = spot.edit()
        editor.outputs = list(kept)
        yield from spot.after(editor)


def _turn_inputs(spot: Spot, count: int) -> Iterator[Spot]:
    editor, first = spot.edit(), spot.graph.inputs[0].tensor
    if any(first not in feed for feed in editor.feeds):
        return
    for _ in range(min(count - len(editor.inputs), _MOST_ADDED)):
        editor.tensors.append(editor.tensors[first])
        editor.make_input(len(editor.tensors) - 1, editor.tensors[first], [feed[first] for feed in editor.feeds])
        editor.spare.add(len(editor.tensors) - 1)
    for entry in spot.graph.inputs[count:]:
        editor.redirect(entry.tensor, first)
        editor.spare.discard(entry.tensor)
    yield from spot.after(editor)


def _turn_decodes(spot: Spot, count: int) -> Iterator[Spot]:
    old = spot.program.decodes
    options = [old[-count:], old[:count]] if count < len(old) else [(old * count)[-count:]]
    return (replace(spot, program=Program(spot.graph, decodes)) for decodes in options)


def _turn_same_decodes(spot: Spot, word: str) -> Iterator[Spot]:
    old = spot.program.decodes
    if word == NO and old:
        yield replace(spot, program=Program(spot.graph, old[-1:] * len(old)))


def _has_a_reshaped_decode(view: View) -> bool:
    shapes = [[one.shape for one in decode.inputs] for decode in view.run.solution.case.decodes]
    return any(one != other and [*map(prod, one)] == [*map(prod, other)] for one, other in pairwise(shapes))


def _turn_reshaped_decode(spot: Spot, word: str) -> Iterator[Spot]:
    """The last decode comes after itself with the axes swapped, or in one row or column."""
    decodes = spot.program.decodes
    if word == NO:
        yield from _turn_same_decodes(spot, NO)
    elif decodes and all(len(one.shape) == 3 for one in decodes[-1].inputs):
        for place in range(3):
            inputs = []
            for (channels, height, width), data in ((one.shape, one.data) for one in decodes[-1].inputs):
                extents = (width, height), (1, height * width), (height * width, 1)
                inputs.append(Tensor((channels, *extents[place]), data))
            before = replace(decodes[-1], inputs=tuple(inputs))
            yield replace(spot, program=Program(spot.graph, (*decodes[:-2], before, decodes[-1])))


def _turn_declared(spot: Spot, word: str) -> Iterator[Spot]:
    editor = spot.edit()
    for tensor in editor.inputs:
        shapes = [feed[tensor].shape for feed in editor.feeds if tensor in feed and len(feed[tensor].shape) == 3]
        height, width = (max([shape[axis] for shape in shapes], default=0) if word == YES else 0 for axis in (1, 2))
        editor.inputs[tensor] = Input(tensor, height, width)
    return spot.after(editor)


def _turn_max_elements(spot: Spot, word: str) -> Iterator[Spot]:
    graph = replace(spot.graph, max_elements=MAX_ELEMENTS // 2 if word == YES else MAX_ELEMENTS)
    yield replace(spot, program=Program(graph, spot.program.decodes))


def _turn_acc32(spot: Spot, word: str) -> Iterator[Spot]:
    """A require on a result keeps a graph out of acc32, and changes no value."""
    if word == NO and spot.graph.tensors[spot.node.result].check is None:
        yield from spot.with_check(spot.node.result, Require(*I64))


def _fits_acc32(view: View) -> bool | None:
    model = view.run.solution.model
    return not model.bounds.acc32_misses if model else None


def _count(name: str, measure: Callable[[View], int], turn: Turn, least: int = 1, theme: str = _WIRING) -> Quantity:
    return Quantity(name, Kind.NUMBER, theme, measure, turn, span=(least, _MOST_ADDED))


def place_quantities(spec: Spec) -> Iterator[Quantity]:
    """Of one node."""
    readers = partial(_turn_readers, "result")
    yield _count("readers", lambda view: len(_readers(view.graph, view.node.result)), readers, 0)
    readers = partial(_turn_readers, "source")
    yield _count("source_readers", lambda view: len(_readers(view.graph, view.node.source)), readers)
    yield flag("output", _WIRING, lambda view: view.node.result in view.graph.outputs, partial(_turn_output, "result"))
    turn = partial(_turn_output, "source")
    yield flag("source_output", _WIRING, lambda view: view.node.source in view.graph.outputs, turn)
    yield flag(HAS_FEEDER, _WIRING, lambda view: view.feeder is not None, _turn_feeder)
    yield Quantity(OPERATOR, Kind.CHOICE, "the operator", lambda view: view.op.name, _turn_operator, options=spec.names)


def graph_quantities() -> Iterator[Quantity]:
    """The same from whichever node they are seen."""

    def decodes(view: View) -> tuple[Decode, ...]:
        return view.run.solution.case.decodes

    def has_usual_ids(view: View) -> bool:
        return _usual_order(view.graph) == list(range(len(view.graph.tensors)))

    def is_sorted(view: View) -> bool:
        return list(view.graph.outputs) == sorted(view.graph.outputs)

    def shapes_differ(view: View) -> bool:
        return len({tuple([one.shape for one in decode.inputs]) for decode in decodes(view)}) > 1

    yield _count("decodes", lambda view: len(decodes(view)), _turn_decodes, theme=_DECODES)
    yield flag("shapes_change", _DECODES, shapes_differ, _turn_same_decodes, is_derived=True)
    yield flag("reshaped_decode", _DECODES, _has_a_reshaped_decode, _turn_reshaped_decode, is_derived=True)
    yield flag(
        "declared", DECLARED, lambda view: any(one.max_h or one.max_w for one in view.graph.inputs), _turn_declared
    )
    yield flag("max_elements", DECLARED, lambda view: view.graph.max_elements != MAX_ELEMENTS, _turn_max_elements)
    yield flag("acc32", "the profile", _fits_acc32, _turn_acc32)
    yield flag("unread_result", _WIRING, lambda view: unread_results(view.graph), _turn_unread)
    yield flag("equal_nodes", _WIRING, lambda view: bool(_repeated(view.graph)), _turn_repeated, is_derived=True)
    yield _count("nodes", lambda view: len(view.graph.nodes), _turn_nodes)
    yield _count("inputs", lambda view: len(view.graph.inputs), _turn_inputs)
    yield _count("outputs", lambda view: len(view.graph.outputs), _turn_outputs)
    yield flag("ids_in_order", _WIRING, has_usual_ids, _turn_ids)
    yield flag("outputs_in_order", _WIRING, is_sorted, _turn_output_order)
