"""Input shapes that a graph accepts."""

from collections.abc import Iterator, Sequence
from itertools import product

from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.integers import Shape
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.shapes import carry_extents, decode_shapes

from .choices import Choices

# How far from a wanted extent the search looks, and how many extents it tries in all.
_REACH, _MOST_TRIES = 70, 600


def _near(wanted: int, declared: int) -> Iterator[int]:
    for distance in range(_REACH):
        for extent in dict.fromkeys((wanted + distance, wanted - distance)):
            if 1 <= extent <= (declared or extent):
                yield extent


def fitting_shapes(graph: Graph, wanted: Sequence[Shape]) -> list[Shape] | None:
    """Shapes near the wanted ones at which every node has a result. Extents are settled one at a time."""
    if not carry_extents(graph, [shape[1:] for shape in wanted])[1]:
        return list(wanted)
    extents = [[0, 0] for _ in wanted]
    places = [(index, axis) for axis in (0, 1) for index in range(len(wanted))]
    tries = iter(range(_MOST_TRIES))

    def settle(at: int) -> bool:
        if at == len(places):
            return True
        index, axis = places[at]
        entry = graph.inputs[index]
        for extent, _ in zip(_near(wanted[index][1 + axis], (entry.max_h, entry.max_w)[axis]), tries):
            extents[index][axis] = extent
            if not carry_extents(graph, extents)[1] and settle(at + 1):
                return True
        extents[index][axis] = 0
        return False

    if len(places) > _MOST_TRIES or not settle(0):
        return None
    return [(shape[0], height, width) for shape, (height, width) in zip(wanted, extents)]


def smallest_shapes(graph: Graph) -> list[Shape]:
    """The smallest shape of each input that every kernel fits, or the nearest that the other nodes accept too."""
    needed = [[1, 1] for _ in graph.tensors]
    for node in reversed(graph.nodes):
        for axis, source in product((0, 1), node.sources):
            least = needed[node.result][axis]
            if isinstance(node.op, Conv):
                slack, stride = node.op.slack(axis, 0)
                least = (least - 1) * stride - slack
            needed[source][axis] = max(needed[source][axis], least)
    shapes, declared = [], []
    for entry in graph.inputs:
        channels, (height, width) = graph.tensors[entry.tensor].channels, needed[entry.tensor]
        # Past a node that grows its source, less is needed than was reckoned.
        shapes.append((channels, min(height, entry.max_h or height), min(width, entry.max_w or width)))
        declared.append((channels, entry.max_h or height, entry.max_w or width))
    return fitting_shapes(graph, shapes) or fitting_shapes(graph, declared) or shapes


def fits(graph: Graph, shapes: Sequence[Shape]) -> bool:
    try:
        decode_shapes(graph, shapes)
    except Refusal:
        return False
    return True


def random_shapes(c: Choices, graph: Graph, most_extra: int = 4) -> list[Shape]:
    smallest = smallest_shapes(graph)

    def grown(least: int, declared: int) -> int:
        return least + c.integer(0, min(most_extra, declared - least) if declared else most_extra)

    shapes = [
        (channels, grown(height, entry.max_h), grown(width, entry.max_w))
        for entry, (channels, height, width) in zip(graph.inputs, smallest)
    ]
    shapes = fitting_shapes(graph, shapes) or shapes
    return shapes if fits(graph, shapes) else smallest
