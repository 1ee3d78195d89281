"""A graph's inner tensors: making them outputs, and what that showed of a failure."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Graph, Node
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import Case

# The header counts outputs in 16 bits.
_MOST_OUTPUTS = (1 << 16) - 1


class WrongNode(Struct, frozen=True, kw_only=True):
    """The earliest node whose result was seen to be wrong, and `detail` on how.

    `hidden_by` has inner tensors each of which makes the failure vanish by being an output. `vanishes` says that all
    of them together do. If the tensor is `overwritten`, it is right without the nodes that it does not come from, and
    `node` is the first of those with which it is wrong.
    """

    node: int
    operator: str
    tensor: int
    detail: str
    vanishes: bool = False
    hidden_by: tuple[int, ...] = ()
    overwritten: bool = False

    @property
    def lies_between_nodes(self) -> bool:
        return self.vanishes or self.overwritten

    @property
    def lines(self) -> list[str]:
        if self.overwritten:
            return [
                f"first wrong tensor: t{self.tensor}: {self.detail}",
                f"it is right until node {self.node} ({self.operator}) is added, "
                "so look at memory planning and at what nodes share",
            ]
        where = f"t{self.tensor}, from node {self.node} ({self.operator}): {self.detail}"
        if not self.vanishes:
            return [f"first wrong tensor: {where}"]
        outputs = " or ".join(f"t{tensor}" for tensor in self.hidden_by) or "every inner tensor"
        return [
            f"first tensor seen wrong: {where}",
            f"it vanishes when {outputs} is an output too, so look at fusion and memory planning",
        ]


def whereabouts(elements: str, unshrunk_elements: str, node: WrongNode | None) -> list[str]:
    """The lines of a report that say where a failure lies."""
    lines = [f"wrong: {elements}"] if elements else []
    if unshrunk_elements not in ("", elements):
        lines.append(f"wrong before shrinking: {unshrunk_elements}")
    return lines + (node.lines if node else [])


def inner_tensors(graph: Graph) -> list[int]:
    """The results that are no outputs, in the order of their nodes, as far as there is room for more outputs."""
    outputs = set(graph.outputs)
    return [node.result for node in graph.nodes if node.result not in outputs][: _MOST_OUTPUTS - len(graph.outputs)]


def unread_results(graph: Graph) -> list[int]:
    """Those that are no outputs either."""
    needed = set(graph.outputs).union(*[node.sources for node in graph.nodes])
    return [node.result for node in graph.nodes if node.result not in needed]


def nodes_behind(graph: Graph, tensor: int) -> list[Node]:
    """Those that the tensor comes from, in their order."""
    needed = {tensor}
    for node in reversed(graph.nodes):
        if node.result in needed:
            needed.update(node.sources)
    return [node for node in graph.nodes if node.result in needed]


def with_more_outputs(solution: Solution, tensors: Iterable[int]) -> Case:
    graph = solution.graph
    assert graph is not None
    return Case(encode(replace(graph, outputs=(*graph.outputs, *tensors)), solution.spec), solution.case.decodes)
