"""Every number in a program, as lists that can be read and replaced."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.graph import Input, Node
from whgfuzz_oracle.integers import hull, within
from whgfuzz_oracle.ops import Conv, Rq
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.rewriting import Editor, Program

_OWN_FIELDS = ("weights", "table", "in_frac", "out_frac", "alpha", "eps")
_BLOCK_FIELDS = ("multiplier", "shift", "pre", "post")


class Slot(Struct, frozen=True):
    name: str
    values: tuple[int, ...]
    put: Callable[[Sequence[int]], Editor]


def _as_tuple(value: Any) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,)


def _put_field(program: Program, node: Node, name: str, values: Sequence[int]) -> Editor:
    op, editor = node.op, Editor(program)
    holder = op.requant if isinstance(op, Conv | Rq) and name in _BLOCK_FIELDS else op
    changed: Any = replace(holder, **{name: tuple(values) if isinstance(getattr(holder, name), tuple) else values[0]})
    editor.set_op(node.result, changed if holder is op else replace(op, requant=changed))
    return editor


def _put_input(program: Program, decode: int, tensor: int, values: Sequence[int]) -> Editor:
    """The range grows to hold the new values if it held the old ones."""
    editor, check = Editor(program), program.graph.tensors[tensor].check
    old = editor.feeds[decode][tensor]
    editor.feeds[decode][tensor] = Tensor(old.shape, tuple(values))
    if check and within(hull(old.data), check.span):
        lo, hi = hull([*values, *check.span])
        editor.set_check(tensor, replace(check, lo=lo, hi=hi))
    return editor


def _put_range(program: Program, tensor: int, values: Sequence[int]) -> Editor:
    editor, check = Editor(program), program.graph.tensors[tensor].check
    assert check is not None
    editor.set_check(tensor, replace(check, lo=min(values), hi=max(values)))
    return editor


def _put_declared(program: Program, tensor: int, values: Sequence[int]) -> Editor:
    editor = Editor(program)
    editor.inputs[tensor] = Input(tensor, *values)
    return editor


def slots_of(program: Program) -> Iterator[Slot]:
    graph = program.graph
    for node in graph.nodes:
        holders = [(node.op, _OWN_FIELDS), (getattr(node.op, "requant", None), _BLOCK_FIELDS)]
        for holder, names in holders:
            for name in names:
                if (value := getattr(holder, name, None)) is not None:
                    yield Slot(name, _as_tuple(value), partial(_put_field, program, node, name))
    for index, decode in enumerate(program.decodes):
        for entry, tensor in zip(graph.inputs, decode.inputs):
            if tensor.data:
                yield Slot("input", tensor.data, partial(_put_input, program, index, entry.tensor))
    for index, spec in enumerate(graph.tensors):
        if spec.check:
            yield Slot("range", spec.check.span, partial(_put_range, program, index))
    for entry in graph.inputs:
        if entry.max_h or entry.max_w:
            yield Slot("declared", (entry.max_h, entry.max_w), partial(_put_declared, program, entry.tensor))
