"""One node of a program, and edits after which the rest of the program is repaired."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.arrays import Array, array_of, resized, values_of
from whgfuzz_oracle.graph import Check, Graph, Node
from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.fitting import fitted
from whgfuzz_strategies.rewriting import Editor, Program

# A turn that would need a larger tensor is not made.
MOST_VALUES = 1 << 20


def depth_of(conv: Conv) -> int:
    return conv.terms() // prod(conv.kernel)


def is_depthwise(conv: Conv) -> bool:
    return conv.groups > 1 and depth_of(conv) == 1


def resized_with_values(array: Array, shape: Sequence[int], *, zeros_from: int | None = None) -> Array:
    """A shrunk case is mostly zeros. So an axis is cut at its start, if a cut at its end would leave nothing else."""
    for axis, size in enumerate(shape):
        if size < array.shape[axis] and not np.take(array, range(size), axis).any():
            array = np.take(array, range(-size, 0), axis)
    return resized(array, shape, zeros_from=zeros_from)


class Spot(Struct, frozen=True):
    """With `keeps_sums`, a filter or another operator's input grows by zeros, so that its results are still there."""

    program: Program
    index: int
    spec: Spec
    keeps_sums: bool = False

    @property
    def graph(self) -> Graph:
        return self.program.graph

    @property
    def node(self) -> Node:
        return self.program.graph.nodes[self.index]

    @property
    def op(self) -> Operator:
        return self.node.op

    @property
    def source_channels(self) -> list[int]:
        return [self.graph.tensors[source].channels for source in self.node.sources]

    def edit(self) -> Editor:
        return Editor(self.program)

    def case(self) -> Case | None:
        return self.program.case(self.spec)

    def after(self, editor: Editor) -> Iterator[Spot]:
        """The same node in the edited program. Nothing if that cannot be repaired, or no longer has the node."""
        result = self.node.result
        if not all(self._repair(editor, node) for node in list(editor.nodes.values())):
            return
        program, op = editor.finish(), editor.nodes[result].op
        for index, node in enumerate(program.graph.nodes):
            if node.op is op:
                yield replace(self, program=program, index=index)
                return

    def with_op(self, op: Operator | None) -> Iterator[Spot]:
        if op is not None:
            editor = self.edit()
            editor.set_op(self.node.result, op)
            yield from self.after(editor)

    def with_fields(self, **changes: Any) -> Iterator[Spot]:
        if isinstance(self.op, Conv):
            return self.with_op(replace(self.op, **changes))
        return self.with_op(fitted(self.op, self.source_channels, self.graph.scalars, changes))

    def with_check(self, tensor: int, check: Check | None) -> Iterator[Spot]:
        editor = self.edit()
        editor.set_check(tensor, check)
        return self.after(editor)

    def reshaped(self, conv: Conv, groups: int, depth: int, filters: int, kernel: Span) -> Conv | None:
        """`depth` and `filters` are one group's channels in and out."""
        channels = groups * filters
        if channels * depth * prod(kernel) > MOST_VALUES:
            return None
        weights = array_of(conv.weights).reshape(conv.out_channels, -1, *conv.kernel)
        weights = resized_with_values(weights, (channels, depth, *kernel), zeros_from=1 if self.keeps_sums else None)
        block = conv.requant.selecting([channel % conv.out_channels for channel in range(channels)])
        return replace(
            conv, weights=values_of(weights), out_channels=channels, groups=groups, kernel=kernel, requant=block
        )

    def _conv_on(self, conv: Conv, channels: int) -> Conv | None:
        if channels == conv.groups * depth_of(conv):
            return conv
        if is_depthwise(conv):
            return self.reshaped(conv, channels, 1, conv.out_channels // conv.groups, conv.kernel)
        groups = gcd(conv.groups, channels)
        return self.reshaped(conv, groups, channels // groups, conv.out_channels // groups, conv.kernel)

    def _repair(self, editor: Editor, node: Node) -> bool:
        channels = [editor.tensors[source].channels for source in node.sources]
        before = next((old for old in self.graph.nodes if old.op is node.op), None)
        op: Operator | None = node.op
        if isinstance(op, Conv):
            op = self._conv_on(op, channels[0])
        elif before is None or channels != [self.graph.tensors[source].channels for source in before.sources]:
            op = fitted(node.op, channels, self.graph.scalars, {})
        else:
            return True
        if op is None:
            return False
        editor.set_op(node.result, op)
        editor.set_channels(node.result, op.count_from("result_channels", *channels))
        return True
