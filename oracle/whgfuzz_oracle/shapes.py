"""Extents through a graph: the declared ones at load (step 7), the real ones at decode."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from .authoring import Unmet
from .errors import Refusal
from .graph import Graph
from .integers import Shape
from .operators import Operator, keeps_its_shape
from .ops.conv import Conv

AXES = ("height", "width")


class Misfit(Struct, frozen=True, gc=False):
    """A conv's kernel passes its padded input by `shortfall`. Any other operator gives a `reason`."""

    node: int
    axis: int
    shortfall: int = 1
    stride: int = 1
    reason: str = ""

    def __str__(self) -> str:
        if self.reason:
            return f"node {self.node}, along the {AXES[self.axis]}: {self.reason}"
        return f"node {self.node}: the kernel's {AXES[self.axis]} passes the padded input's by {self.shortfall}"


def _extent_or_misfit(op: Operator, index: int, axis: int, extents: Sequence[int]) -> int | Misfit:
    if isinstance(op, Conv):
        slack, stride = op.slack(axis, extents[0])
        return Misfit(index, axis, -slack, stride) if slack < 0 else slack // stride + 1
    try:
        extent = op.count_from("result_extent", axis, *extents)
    except Unmet as unmet:
        return Misfit(index, axis, reason=unmet.reason)
    return extent if extent > 0 else Misfit(index, axis, reason="its source is too small")


def carry_extents(graph: Graph, extents: Sequence[Sequence[int]]) -> tuple[list[list[int]], list[Misfit]]:
    """Each tensor's [height, width] from each input's, where 0 is unknown, and every kernel that does not fit.

    A misfit gives one output, as it does in code that divides toward zero, so that later misfits show too.
    """
    carried = [[0, 0]] * len(graph.tensors)
    for entry, pair in zip(graph.inputs, extents):
        carried[entry.tensor] = list(pair)
    misfits = []
    for index, node in enumerate(graph.nodes):
        if not node.other_sources and keeps_its_shape(type(node.op)):
            carried[node.result] = carried[node.source]
            continue
        result = carried[node.result] = [0, 0]
        for axis, origin in enumerate(node.op.axes):
            if all(given := [carried[source][origin] for source in node.sources]):
                extent = _extent_or_misfit(node.op, index, axis, given)
                if isinstance(extent, Misfit):
                    misfits.append(extent)
                result[axis] = 1 if isinstance(extent, Misfit) else extent
    return carried, misfits


def declared_misfits(graph: Graph) -> list[Misfit]:
    declared = [(entry.max_h, entry.max_w) for entry in graph.inputs]
    return carry_extents(graph, declared)[1] if any(map(any, declared)) else []


def check_arguments(graph: Graph, shapes: Sequence[Sequence[int]], scalars: Sequence[int]) -> None:
    if len(scalars) != graph.scalars:
        counts = f"the graph has {graph.scalars} scalars and the decode gives {len(scalars)}"
        raise Refusal("scalars", counts if graph.scalars else "scalars is not empty")
    if len(shapes) != len(graph.inputs):
        raise Refusal("input-count", f"the graph has {len(graph.inputs)} inputs and the decode gives {len(shapes)}")
    for index, (entry, shape) in enumerate(zip(graph.inputs, shapes)):
        if len(shape) != 3:
            raise Refusal("rank", f"input {index} has rank {len(shape)}, not 3")
        if shape[0] != (channels := graph.tensors[entry.tensor].channels):
            raise Refusal("channels", f"input {index} has {shape[0]} channels, not {channels}")
        for axis, extent, most in zip(AXES, shape[1:], (entry.max_h, entry.max_w)):
            if not extent:
                raise Refusal("zero-extent", f"input {index} has a {axis} of 0")
            if 0 < most < extent:
                raise Refusal("above-declared", f"input {index} has a {axis} of {extent}, above the declared {most}")


def decode_shapes(graph: Graph, shapes: Sequence[Sequence[int]], scalars: Sequence[int] | None = None) -> list[Shape]:
    """Every tensor's shape, by id. Raises Refusal for a geometry_mismatch. With no `scalars`, any will do."""
    check_arguments(graph, shapes, range(graph.scalars) if scalars is None else scalars)
    extents, misfits = carry_extents(graph, [shape[1:] for shape in shapes])
    if misfits:
        raise Refusal("misfit", str(misfits[0]))
    result = [(tensor.channels, height, width) for tensor, (height, width) in zip(graph.tensors, extents)]
    for index, (channels, height, width) in enumerate(result):
        if (size := channels * height * width) > graph.max_elements:
            raise Refusal("max-elements", f"tensor {index} would have {size} elements, above {graph.max_elements}")
    return result
