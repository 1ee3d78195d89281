"""What may follow a graph or a decode, so that whatever the first leaves behind shows in the second."""

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.field_types import ArrayOf, Integer, Width
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.values import Decode, Tensor

from .choices import Choices
from .extents import fits, random_shapes
from .inputs import patterned, varied_decode, with_stray


def _near_copies(op: Operator) -> Iterator[Operator]:
    for name, type_ in op.fields():
        if isinstance(type_, ArrayOf):
            entries = getattr(op, name)
            # A cache may be keyed by an array's length and ends.
            inner = range(1, len(entries) - 1) or range(len(entries))
            yield replace(op, **{name: tuple([x - x // 4 - 1 if at in inner else x for at, x in enumerate(entries)])})
        elif isinstance(type_, Integer) and not isinstance(type_, Width):
            yield replace(op, **{name: getattr(op, name) ^ 1})
    for name, block in op.blocks().items():
        shifts = tuple([shift + 1 for shift in block.shifts])
        yield replace(op, **{name: replace(block, shift=shifts if isinstance(block.shift, tuple) else shifts[0])})


def lookalike(c: Choices, graph: Graph) -> Graph:
    """The same sizes and wiring, with one parameter changed. It may not load."""
    nodes, at = list(graph.nodes), c.integer(0, len(graph.nodes) - 1)
    nodes[at] = replace(nodes[at], op=c.pick(list(_near_copies(nodes[at].op)) or [nodes[at].op]))
    return replace(graph, nodes=tuple(nodes))


def next_decode(c: Choices, graph: Graph, earlier: Decode) -> Decode:
    """Of the same shapes, of those turned on their side, or of any others that fit."""
    same = [(channels, height, width) for channels, height, width in (tensor.shape for tensor in earlier.inputs)]
    turned = [(channels, width, height) for channels, height, width in same]
    shapes = c.pick((same, same, turned if fits(graph, turned) else same, *[random_shapes(c, graph)] * 2))
    return patterned(c, graph, shapes, "sparse") if c.chance(0.15) else varied_decode(c, graph, shapes)


def refused_decode(c: Choices, graph: Graph, good: Decode) -> Decode:
    """With a value outside its input's check, which a clamp lets through, or with a channel too many."""
    if c.chance(0.5):
        return with_stray(c, graph, good)
    *others, last = good.inputs
    channels, height, width = last.shape
    return Decode(
        (*others, Tensor((channels + 1, height, width), last.data + last.data[: height * width])), good.scalars
    )
