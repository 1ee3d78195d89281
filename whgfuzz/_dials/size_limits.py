"""Tensors that reach a limit which the graph declares: an input's extents, or max_elements."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array, resized, to_array
from whgfuzz_oracle.graph import Input, Require, TensorSpec
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.shapes import AXES, carry_extents
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.rewriting import Program

from .quantity import Kind, Quantity
from .spot import MOST_VALUES, Spot
from .view import View

DECLARED = "the declared sizes"
_MOST_EXCESS = 64
_AN_INPUT, _A_RESULT, _BOTH = "an input", "a result", "both"


def _excesses(entry: Input, given: Tensor) -> list[int]:
    if len(given.shape) != 3:
        return [0, 0]
    return [max(extent - most, 0) if most else 0 for extent, most in zip(given.shape[1:], (entry.max_h, entry.max_w))]


def _too_large(program: Program) -> Iterator[tuple[int, Input, Tensor]]:
    """Each with the number of its decode."""
    for number, decode in enumerate(program.decodes):
        yield from ((number, *pair) for pair in zip(program.graph.inputs, decode.inputs) if any(_excesses(*pair)))


def _excess(axis: int, view: View) -> int | None:
    """None for no excess, so that having none is never taken for a condition."""
    return next((_excesses(entry, given)[axis] for _, entry, given in _too_large(view.spot().program)), 0) or None


def _turn_excess(axis: int, spot: Spot, excess: int) -> Iterator[Spot]:
    """The other axis is then within its limit. With an excess of 0, it takes over, so that the refusal stays."""
    for number, entry, given in _too_large(spot.program):
        past, excess = (axis, excess) if excess else (1 - axis, max(_excesses(entry, given)))
        shape, limits = list(given.shape), list(given.shape[1:])
        shape[1 + past] += excess
        editor = spot.edit()
        editor.inputs[entry.tensor] = replace(entry, max_h=limits[0], max_w=limits[1])
        editor.feeds[number][entry.tensor] = from_array(resized(to_array(given), shape))
        yield from spot.after(editor)
        return


def _sizes(program: Program) -> dict[int, int]:
    """Of each tensor, in the last decode. Empty unless it has all their shapes."""
    graph, shapes = program.graph, [one.shape for decode in program.decodes[-1:] for one in decode.inputs]
    if [len(shape) for shape in shapes] != [3] * len(graph.inputs):
        return {}
    extents, misfits = carry_extents(graph, [shape[1:] for shape in shapes])
    return {} if misfits else {at: spec.channels * prod(extents[at]) for at, spec in enumerate(graph.tensors)}


def _reached_by(view: View) -> str | None:
    """The tensors that are past the limit, or else those that are at it."""
    inputs, sizes = {entry.tensor for entry in view.graph.inputs}, _sizes(view.spot().program)
    limit = view.graph.max_elements + (max(sizes.values(), default=0) > view.graph.max_elements)
    kinds = {_AN_INPUT if tensor in inputs else _A_RESULT for tensor, size in sizes.items() if size >= limit}
    return _BOTH if len(kinds) > 1 else next(iter(kinds), None)


def _turn_reached_by(spot: Spot, word: str) -> Iterator[Spot]:
    """A new tensor lies as far past the limit as the largest did, and the old ones are within it."""
    sizes, editor = _sizes(spot.program), spot.edit()
    if not sizes or Conv.name not in spot.spec.built_in_names:
        return
    largest = max(sizes, key=sizes.__getitem__)
    excess, channels = sizes[largest] - spot.graph.max_elements, editor.tensors[largest].channels
    if excess < 0 or (size := 2 * sizes[largest]) > MOST_VALUES:
        return
    if word != _AN_INPUT:
        copying = Conv(weights=(1, 1) * channels, out_channels=2 * channels, groups=channels)
        editor.outputs.append(editor.add_node(copying, largest))
    if word != _A_RESULT:
        editor.spare.add(added := len(editor.tensors))
        editor.tensors.append(spec := TensorSpec(1, Require(0, 0)))
        editor.make_input(added, spec, [Tensor((1, 1, size), (0,) * size)] * len(editor.feeds))
    editor.graph = replace(editor.graph, max_elements=size - excess)
    yield from spot.after(editor)


def size_limit_quantities() -> Iterator[Quantity]:
    quantity, kinds = partial(Quantity, theme=DECLARED, is_of_a_limit=True), (_AN_INPUT, _A_RESULT, _BOTH)
    yield quantity("max_elements_reached_by", Kind.CHOICE, measure=_reached_by, turn=_turn_reached_by, options=kinds)
    for axis, name in enumerate(AXES):
        measure, turn = partial(_excess, axis), partial(_turn_excess, axis)
        yield quantity(f"{name}_past_declared", Kind.NUMBER, measure=measure, turn=turn, span=(0, _MOST_EXCESS))
