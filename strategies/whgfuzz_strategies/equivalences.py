"""Rewrites that change a graph and keep its outputs, as an optimising runtime might."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.ops import Conv, Operator, Requant, Rq
from whgfuzz_oracle.spec import Spec

from .rewriting import Editor, Program, rewrite

# The operators that can pass their source on.
IDENTITIES = "conv", "rq"


def identity(name: str, channels: int, requant: Requant = Requant()) -> Operator:  # noqa: B008 - immutable
    """A conv or an rq whose accumulator is its source."""
    if name == "rq":
        return Rq(requant)
    return Conv(weights=(1,) * channels, out_channels=channels, groups=channels, requant=requant)


def passing_on(spec: Spec, channels: int) -> Operator | None:
    """The shortest node that leaves its source as it is, if the spec has one."""
    names = [name for name in IDENTITIES if name in spec.built_in_names]
    return identity(names[-1], channels) if names else None


@rewrite("conv")
def split_requantisation(program: Program, node: Node) -> Iterator[Editor]:
    assert isinstance(node.op, Conv)
    editor = Editor(program)
    editor.set_source(node.result, editor.add_node(replace(node.op, requant=Requant()), node.source))
    editor.set_op(node.result, Rq(node.op.requant))
    yield editor


@rewrite("conv[check=none, readers=1, output=no] -> rq")
def fuse_requantisation(program: Program, first: Node, second: Node) -> Iterator[Editor]:
    assert isinstance(first.op, Conv) and isinstance(second.op, Rq)
    if first.op.requant == Requant():
        editor = Editor(program)
        editor.set_source(second.result, first.source)
        editor.set_op(second.result, replace(first.op, requant=second.op.requant))
        yield editor


@rewrite("*[readers>0, output=yes]")
def duplicate_node(program: Program, node: Node) -> Iterator[Editor]:
    editor = Editor(program)
    copy = editor.add_node(node.op, node.source, editor.tensors[node.result].check)
    editor.outputs[editor.outputs.index(node.result)] = copy
    yield editor


@rewrite("*")
def insert_identity(program: Program, node: Node) -> Iterator[Editor]:
    for name in IDENTITIES:
        editor = Editor(program)
        scaled = Requant(multiplier=1 << 14, shift=14, rounding=1) if name == "rq" else Requant()
        copy = editor.add_node(identity(name, editor.tensors[node.source].channels, scaled), node.source)
        editor.set_source(node.result, copy)
        yield editor


@rewrite("conv[groups>1]")
def make_dense(program: Program, node: Node) -> Iterator[Editor]:
    conv = node.op
    assert isinstance(conv, Conv)
    zeros, per_group = (0,) * conv.terms(), conv.out_channels // conv.groups
    weights = [
        weight
        for channel, own in enumerate(conv.filters())
        for group in range(conv.groups)
        for weight in (own if group == channel // per_group else zeros)
    ]
    editor = Editor(program)
    editor.set_op(node.result, replace(conv, weights=tuple(weights), groups=1))
    yield editor
