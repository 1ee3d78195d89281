"""By how much an input is larger than it was declared to be, in each axis."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array, resized, to_array
from whgfuzz_oracle.graph import Input
from whgfuzz_oracle.shapes import AXES
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.rewriting import Program

from .quantity import Kind, Quantity
from .spot import Spot
from .view import View

DECLARED = "the declared sizes"
_MOST_EXCESS = 64


def _excesses(entry: Input, given: Tensor) -> list[int]:
    if len(given.shape) != 3:
        return [0, 0]
    return [max(extent - most, 0) if most else 0 for extent, most in zip(given.shape[1:], (entry.max_h, entry.max_w))]


def _too_large(program: Program) -> Iterator[tuple[int, Input, Tensor]]:
    """Each with the number of its decode."""
    for number, decode in enumerate(program.decodes):
        yield from ((number, *pair) for pair in zip(program.graph.inputs, decode.inputs) if any(_excesses(*pair)))


def _measure(axis: int, view: View) -> int | None:
    """None for no excess, so that having none is never taken for a condition."""
    return next((_excesses(entry, given)[axis] for _, entry, given in _too_large(view.spot().program)), 0) or None


def _turn(axis: int, spot: Spot, excess: int) -> Iterator[Spot]:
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


def excess_quantities() -> Iterator[Quantity]:
    for axis, name in enumerate(AXES):
        measure, turn = partial(_measure, axis), partial(_turn, axis)
        yield Quantity(f"{name}_past_declared", Kind.NUMBER, DECLARED, measure, turn, span=(0, _MOST_EXCESS))
