"""What a pattern can ask about a node."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from math import prod

from whgfuzz_oracle.arrays import hull_of
from whgfuzz_oracle.bounds import Bounds, analyse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.field_types import Block, Width
from whgfuzz_oracle.graph import Graph, Node
from whgfuzz_oracle.integers import Shape, Span, hull, signed_bits
from whgfuzz_oracle.model import check_before_bounds
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.stages import Stages
from whgfuzz_oracle.values import Decode

WORDS = {"check": ("none", "clamp", "require"), "bias": ("none", "pre", "post"), "output": ("yes", "no")}
PAIRS = {name: (f"{name}_h", f"{name}_w") for name in ("kernel", "stride", "pad")}
EXTENTS = {"in_height": 1, "in_width": 2, "out_height": 1, "out_width": 2}
_OF_ANY_NODE = (
    "channels", "out_channels", "in_channels", "readers", "sources", "nodes", "source_min", "source_max", "result_min",
    "result_max", "source_bits", *EXTENTS,
)  # fmt: skip
_OF_A_BLOCK = "rounding", "shift", "multiplier", "acc_bits"
_OF_CONV = (
    "groups", "group_in_channels", "group_out_channels", "terms", "weights", "weight_min", "weight_max", "weight_bits",
    *PAIRS, *chain.from_iterable(PAIRS.values()),
)  # fmt: skip


@cache
def fields_of(kind: type[Operator]) -> tuple[str, ...]:
    """Those that this operator has, words among them."""
    names = ["check", "output", *_OF_ANY_NODE]
    for name, type_ in kind.fields():
        if isinstance(type_, Block):
            names += "bias", *_OF_A_BLOCK
        elif name and not isinstance(type_, Width):
            names.append(name)
    return tuple(dict.fromkeys([*names, *_OF_CONV] if kind is Conv else names))


class Facts:
    """A graph with its decodes. Its bounds and shapes are worked out if a condition asks for them."""

    def __init__(self, graph: Graph, decodes: Sequence[Decode] = (), bounds: Bounds | None = None) -> None:
        self.graph, self._decodes, self._bounds = graph, decodes, bounds

    @cached_property
    def bounds(self) -> Bounds | None:
        if self._bounds is None:
            with suppress(Refusal):
                check_before_bounds(self.graph)
                return analyse(self.graph)
        return self._bounds

    @cached_property
    def _runs(self) -> list[list[Shape]]:
        runs = []
        for decode in self._decodes if self.bounds else ():
            with suppress(Refusal):
                runs.append(decode_shapes(self.graph, [tensor.shape for tensor in decode.inputs]))
        return runs

    def words(self, node: Node, field: str) -> Sequence[str]:
        if field == "check":
            check = self.graph.tensors[node.result].check
            return [check.name if check else "none"]
        if field == "output":
            return ["yes" if node.result in self.graph.outputs else "no"]
        return ["pre" if block.pre else "post" if block.post else "none" for block in node.op.blocks().values()]

    def numbers(self, node: Node, field: str) -> Sequence[int]:
        """Empty when the operator has no such field. One that a spec's operator declares comes before ours."""
        op = node.op
        if field not in fields_of(type(op)):
            return ()
        if isinstance(op, Conv) and field in _OF_CONV:
            return _of_conv(op, field)
        if field in op.__struct_fields__ and isinstance(value := getattr(op, field), int | tuple):
            return value if isinstance(value, tuple) else (value,)
        return self._of_blocks(node, field) if field in _OF_A_BLOCK else self._of_any_node(node, field)

    def _of_blocks(self, node: Node, field: str) -> Sequence[int]:
        if field == "acc_bits":
            index = self.graph.nodes.index(node)
            stages = self.bounds.stages[index] if self.bounds and index < len(self.bounds.stages) else Stages()
            sums = [span for name, span in stages.items() if name.rpartition(".")[2] in ("acc", "partial")]
            return [signed_bits(list(chain(*sums)))] if sums else []
        numbers: list[int] = []
        for block in node.op.blocks().values():
            numbers += {"rounding": [block.rounding], "shift": block.shifts, "multiplier": block.multipliers or [1]}[
                field
            ]
        return numbers

    def _of_any_node(self, node: Node, field: str) -> Sequence[int]:
        graph = self.graph
        tensors = node.sources if field.startswith(("in_", "source_")) else (node.result,)
        if field in EXTENTS:
            return [shapes[tensor][EXTENTS[field]] for shapes in self._runs for tensor in tensors]
        if field.endswith(("_min", "_max", "_bits")):
            intervals = self.bounds.intervals if self.bounds else {}
            return [_of_a_range(intervals[tensor], field) for tensor in tensors if tensor in intervals]
        if field.endswith("channels"):
            return [graph.tensors[tensor].channels for tensor in tensors]
        if field == "readers":
            return [len([other for other in graph.nodes if node.result in other.sources])]
        return {"sources": [len(node.sources)], "nodes": [len(graph.nodes)]}.get(field, ())


def storage_bits(span: Span) -> int:
    """The width of the narrowest type that holds the range, signed or not."""
    return signed_bits(span) if span[0] < 0 else max(span[1].bit_length(), 1)


def _of_a_range(span: Span, field: str) -> int:
    return storage_bits(span) if field.endswith("_bits") else span[1] if field.endswith("_max") else span[0]


def _of_conv(conv: Conv, field: str) -> Sequence[int]:
    name, _, axis = field.partition("_")
    if name in PAIRS:
        pair = getattr(conv, name)
        return [pair["hw".index(axis)]] if axis else list(pair)
    if field == "weights":
        return conv.weights
    if name == "weight":
        return [_of_a_range(hull(hull_of(conv.weights)), field)] if conv.weights else []
    sizes = {
        "groups": conv.groups,
        "terms": conv.terms(),
        "group_in_channels": conv.terms() // prod(conv.kernel),
        "group_out_channels": conv.out_channels // conv.groups,
    }
    return [sizes[field]]
