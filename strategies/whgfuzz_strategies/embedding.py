"""A case inside a larger graph. Code often treats a first input, an inner tensor and an output in different ways."""

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode, parse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Graph, Input, Node, Require, TensorSpec, node_of
from whgfuzz_oracle.model import check_before_bounds
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Tensor

from .choices import Choices, shuffled
from .equivalences import passing_on
from .numbers import I8
from .rewriting import renumbered

_MOVES = "later input", "feeder", "reader", "ids"


def _with_copies(graph: Graph, tensors: list[int], spec: Spec) -> tuple[Graph, list[Node]]:
    """The nodes that give the copies are not yet in the graph."""
    specs, nodes = list(graph.tensors), []
    for tensor in tensors:
        if op := passing_on(spec, specs[tensor].channels):
            nodes.append(Node(op, tensor, len(specs)))
            specs.append(TensorSpec(specs[tensor].channels))
    return replace(graph, tensors=tuple(specs)), nodes


def _behind_feeders(graph: Graph, spec: Spec) -> Graph:
    graph, feeders = _with_copies(graph, [entry.tensor for entry in graph.inputs], spec)
    copies = {node.source: node.result for node in feeders}
    nodes = [node_of(node.op, [copies.get(one, one) for one in node.sources], node.result) for node in graph.nodes]
    return replace(graph, nodes=(*feeders, *nodes))


def _before_readers(graph: Graph, spec: Spec) -> Graph:
    graph, readers = _with_copies(graph, list(graph.outputs), spec)
    outputs = tuple([node.result for node in readers]) or graph.outputs
    return replace(graph, nodes=(*graph.nodes, *readers), outputs=outputs)


def _after_another_input(graph: Graph) -> Graph:
    tensor = len(graph.tensors)
    tensors = *graph.tensors, TensorSpec(1, Require(*I8))
    return replace(graph, inputs=(Input(tensor), *graph.inputs), outputs=(*graph.outputs, tensor), tensors=tensors)


def embedded(c: Choices, case: Case, spec: Spec) -> Case:
    """One that is refused before its bounds are worked out stays as it is."""
    try:
        check_before_bounds(graph := parse(case.graph, spec))
    except Refusal:
        return case
    moves, decodes = {c.pick(_MOVES), c.pick(_MOVES)}, case.decodes
    if "feeder" in moves:
        graph = _behind_feeders(graph, spec)
    if "reader" in moves:
        graph = _before_readers(graph, spec)
    if "later input" in moves:
        graph, first = _after_another_input(graph), Tensor((1, 1, 1), (c.integer(*I8),))
        decodes = tuple([replace(decode, inputs=(first, *decode.inputs)) for decode in decodes])
    if "ids" in moves:
        graph = renumbered(graph, shuffled(c, range(len(graph.tensors))))
    return Case(encode(graph, spec), decodes)
