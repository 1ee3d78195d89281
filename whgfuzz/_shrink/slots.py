"""Every number in a program, as lists that can be read and replaced."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.field_types import Block, Width, Zeros
from whgfuzz_oracle.graph import Input, Node
from whgfuzz_oracle.integers import hull, within
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.requant import BLOCK_PARAMETERS
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.fitting import fitted
from whgfuzz_strategies.rewriting import Editor, Program


class Slot(Struct, frozen=True):
    name: str
    values: tuple[int, ...]
    put: Callable[[Sequence[int]], Editor]


def _as_tuple(value: Any) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,)


def _like(old: Any, values: Sequence[int]) -> Any:
    return tuple(values) if isinstance(old, tuple) else values[0]


def with_fields_changed(program: Program, node: Node, changes: Mapping[str, Any]) -> Editor:
    """The node's other fields are repaired to suit. If they cannot be, nothing changes."""
    editor, op, graph = Editor(program), node.op, program.graph
    channels = [graph.tensors[source].channels for source in node.sources]
    changed = replace(op, **changes) if isinstance(op, Conv) else fitted(op, channels, graph.scalars, changes)
    if changed is not None:
        editor.set_op(node.result, changed)
        editor.set_channels(node.result, changed.count_from("result_channels", *channels))
    return editor


def _put_field(program: Program, node: Node, name: str, values: Sequence[int]) -> Editor:
    return with_fields_changed(program, node, {name: _like(getattr(node.op, name), values)})


def _put_parameter(program: Program, node: Node, name: str, parameter: str, values: Sequence[int]) -> Editor:
    editor, block = Editor(program), getattr(node.op, name)
    changed = replace(block, **{parameter: _like(getattr(block, parameter), values)})
    editor.set_op(node.result, replace(node.op, **{name: changed}))
    return editor


def _put_scalars(program: Program, decode: int, values: Sequence[int]) -> Editor:
    decodes = list(program.decodes)
    decodes[decode] = replace(decodes[decode], scalars=tuple(values))
    return Editor(Program(program.graph, tuple(decodes)))


def _slots_in(program: Program, node: Node) -> Iterator[Slot]:
    for name, type_ in node.op.fields():
        if isinstance(type_, Block):
            for parameter in BLOCK_PARAMETERS:
                if (value := getattr(getattr(node.op, name), parameter)) is not None:
                    yield Slot(parameter, _as_tuple(value), partial(_put_parameter, program, node, name, parameter))
        elif not isinstance(type_, Width | Zeros) and (values := _as_tuple(getattr(node.op, name))):
            yield Slot("field", values, partial(_put_field, program, node, name))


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
        yield from _slots_in(program, node)
    for index, decode in enumerate(program.decodes):
        if decode.scalars and graph.scalars:
            yield Slot("scalars", decode.scalars, partial(_put_scalars, program, index))
        for entry, tensor in zip(graph.inputs, decode.inputs):
            if tensor.data:
                yield Slot("input", tensor.data, partial(_put_input, program, index, entry.tensor))
    for index, spec in enumerate(graph.tensors):
        if spec.check:
            yield Slot("range", spec.check.span, partial(_put_range, program, index))
    for entry in graph.inputs:
        if entry.max_h or entry.max_w:
            yield Slot("declared", (entry.max_h, entry.max_w), partial(_put_declared, program, entry.tensor))
