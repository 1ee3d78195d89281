"""Several cases side by side in one graph, so that one example carries the boundaries of all of them."""

from collections.abc import Sequence
from itertools import cycle

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import MAX_ELEMENTS, Graph, Input, Node, TensorSpec, node_of
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import Case, Decode

# Each of the first part's decodes runs all the other parts again.
_MOST_DECODES, _MOST_OF_A_RIDER = 6, 3


def can_carry(solution: Solution) -> bool:
    """Whether other parts beside it would be computed, and would leave its own refusals as they are."""
    graph, refusals = solution.graph, solution.decode_refusals
    is_computed = None in refusals and len(refusals) <= _MOST_DECODES
    return graph is not None and graph.max_elements == MAX_ELEMENTS and is_computed


def can_ride(solution: Solution) -> bool:
    """Whether it loses nothing as a later part."""
    return can_carry(solution) and len(solution.decode_refusals) == 1


def _computed(solution: Solution) -> list[Decode]:
    return [decode for decode, refusal in zip(solution.case.decodes, solution.decode_refusals) if refusal is None]


def side_by_side(first: Solution, riders: Sequence[Solution]) -> Case:
    """Only the first part keeps its refused decodes. Scalars belong to the whole graph, so one part may have any."""
    inputs: list[Input] = []
    outputs: list[int] = []
    tensors: list[TensorSpec] = []
    nodes: list[Node] = []
    decodes, scalars = list(first.case.decodes), 0
    wanted = min(max([len(_computed(rider)) for rider in riders], default=0), _MOST_OF_A_RIDER)
    decodes += _computed(first)[:1] * (wanted - len(_computed(first)))
    for part in first, *riders:
        graph, start = part.graph, len(tensors)
        assert graph is not None
        if graph.scalars and scalars:
            continue
        scalars += graph.scalars
        inputs += [replace(entry, tensor=entry.tensor + start) for entry in graph.inputs]
        outputs += [tensor + start for tensor in graph.outputs]
        tensors += graph.tensors
        nodes += [node_of(node.op, [at + start for at in node.sources], node.result + start) for node in graph.nodes]
        if part is not first:
            pairs = zip(decodes, cycle(_computed(part)))
            decodes = [Decode(one.inputs + added.inputs, one.scalars + added.scalars) for one, added in pairs]
    whole = Graph(tuple(inputs), tuple(outputs), tuple(tensors), tuple(nodes), scalars=scalars)
    return Case(encode(whole, first.spec), tuple(decodes))
