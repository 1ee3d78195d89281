"""Rewrites: a pattern, a callback that edits each match, then pruning and reordering."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from graphlib import TopologicalSorter
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.arrays import cropped
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Check, Graph, Input, Node, TensorSpec, node_of
from whgfuzz_oracle.integers import I64, hull, within
from whgfuzz_oracle.ops import Operator
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Decode, Tensor

from .patterns import Match, Pattern, pattern
from .quantities import Facts


def renumbered(graph: Graph, order: Sequence[int]) -> Graph:
    """The same graph with only the tensors in `order`, whose ids become their places in it."""
    new = {old: index for index, old in enumerate(order)}
    return replace(
        graph,
        inputs=tuple([replace(entry, tensor=new[entry.tensor]) for entry in graph.inputs]),
        outputs=tuple([new[tensor] for tensor in graph.outputs]),
        tensors=tuple([graph.tensors[old] for old in order]),
        nodes=tuple([node_of(node.op, [new[at] for at in node.sources], new[node.result]) for node in graph.nodes]),
    )


def with_check(graph: Graph, tensor: int, check: Check | None) -> Graph:
    tensors = list(graph.tensors)
    tensors[tensor] = replace(tensors[tensor], check=check)
    return replace(graph, tensors=tuple(tensors))


class Program(Struct, frozen=True):
    """A well-wired graph with its decodes."""

    graph: Graph
    decodes: tuple[Decode, ...]

    def case(self, spec: Spec) -> Case | None:
        """None if a number is too wide for its field, or an input's for i64."""
        lists = [numbers for one in self.decodes for numbers in (one.scalars, *[given.data for given in one.inputs])]
        if not all(within(hull(numbers), I64) for numbers in lists if numbers):
            return None
        try:
            return Case(encode(self.graph, spec), self.decodes)
        except ValueError:
            return None


class Editor:
    """A program opened for change. Nodes are keyed by their result, and each input's data by its tensor."""

    def __init__(self, program: Program) -> None:
        graph = self.graph = program.graph
        self.decodes = program.decodes
        self.tensors = list(graph.tensors)
        self.nodes = {node.result: node for node in graph.nodes}
        self.inputs = {entry.tensor: entry for entry in graph.inputs}
        self.outputs = list(graph.outputs)
        self.feeds = [dict(zip(self.inputs, decode.inputs)) for decode in program.decodes]
        # Tensors that nothing needed before the edit. They stay, since their checks still apply.
        self.spare = set(range(len(graph.tensors))).difference(graph.outputs, *[node.sources for node in graph.nodes])

    def set_op(self, result: int, op: Operator) -> None:
        self.nodes[result] = replace(self.nodes[result], op=op)

    def set_source(self, result: int, source: int) -> None:
        self.nodes[result] = replace(self.nodes[result], source=source)

    def set_node(self, result: int, op: Operator, sources: Sequence[int]) -> None:
        self.nodes[result] = node_of(op, sources, result)

    def set_check(self, tensor: int, check: Check | None) -> None:
        self.tensors[tensor] = TensorSpec(self.tensors[tensor].channels, check)

    def set_channels(self, tensor: int, channels: int) -> None:
        self.tensors[tensor] = TensorSpec(channels, self.tensors[tensor].check)

    def keep_channels(self, tensor: int, keep: Sequence[int]) -> None:
        """In the tensor's record and in its data. Its nodes are the caller's to change."""
        for feed in self.feeds:
            if tensor in feed and feed[tensor].shape[:1] == (self.tensors[tensor].channels,):
                feed[tensor] = cropped(feed[tensor], 0, keep)
        self.set_channels(tensor, len(keep))

    def add_node(self, op: Operator, source: int, check: Check | None = None) -> int:
        result = len(self.tensors)
        self.tensors.append(TensorSpec(op.result_channels(self.tensors[source].channels), check))
        self.nodes[result] = Node(op, source, result)
        return result

    def make_input(self, tensor: int, spec: TensorSpec, values: Sequence[Tensor]) -> None:
        """Feeds a tensor directly, one value for each decode, in place of whatever computed it."""
        self.nodes.pop(tensor, None)
        self.inputs[tensor] = Input(tensor)
        self.tensors[tensor] = spec
        for feed, value in zip(self.feeds, values):
            feed[tensor] = value

    def redirect(self, old: int, new: int) -> None:
        """Whatever read `old`, other than the node that gives `new`, now reads `new`."""
        for result, node in self.nodes.items():
            if result != new:
                self.set_node(result, node.op, [new if source == old else source for source in node.sources])
        self.outputs = list(dict.fromkeys(new if tensor == old else tensor for tensor in self.outputs))

    def finish(self) -> Program:
        """Drops what is no longer needed, puts each node after its sources, and closes the gaps in the ids."""
        needed: set[int] = set()
        pending = [*self.outputs, *self.spare]
        while pending:
            if (tensor := pending.pop()) not in needed:
                needed.add(tensor)
                pending += self.nodes[tensor].sources if tensor in self.nodes else ()
        results = [result for result in self.nodes if result in needed]
        places = {result: place for place, result in enumerate(results)}
        if any(places.get(source, -1) > places[result] for result in results for source in self.nodes[result].sources):
            sorter = TopologicalSorter({result: self.nodes[result].sources for result in results})
            results = [result for result in sorter.static_order() if result in places]
        inputs = [tensor for tensor in self.inputs if tensor in needed]
        graph = Graph(
            tuple([self.inputs[tensor] for tensor in inputs]),
            tuple(self.outputs),
            tuple(self.tensors),
            tuple([self.nodes[result] for result in results]),
            self.graph.max_elements,
            self.graph.scalars,
        )
        decodes = [
            # A decode with too many inputs keeps the extra ones.
            Decode((*[feed[t] for t in inputs if t in feed], *decode.inputs[len(self.graph.inputs) :]), decode.scalars)
            for decode, feed in zip(self.decodes, self.feeds)
        ]
        return Program(renumbered(graph, sorted(needed)), tuple(decodes))


# Called with the program and the matched nodes; yields one editor for each replacement that it offers.
Replacement: TypeAlias = Callable[..., Iterator[Editor]]


class Rewritten(Struct, frozen=True):
    """`trace` says which rewrite matched which nodes."""

    program: Program
    trace: str


class Rewrite(Struct, frozen=True):
    name: str
    pattern: Pattern
    replacement: Replacement

    def at(self, program: Program, match: Match) -> Iterator[Rewritten]:
        trace = f"{self.name}: {self.pattern.text} at node {', '.join(map(str, match))}"
        for editor in self.replacement(program, *[program.graph.nodes[index] for index in match]):
            yield Rewritten(editor.finish(), trace)

    def __call__(self, program: Program) -> Iterator[Rewritten]:
        for match in self.pattern.matches(Facts(program.graph, program.decodes)):
            yield from self.at(program, match)


def rewrite(text: str) -> Callable[[Replacement], Rewrite]:
    return lambda replacement: Rewrite(replacement.__name__.replace("_", " "), pattern(text), replacement)
