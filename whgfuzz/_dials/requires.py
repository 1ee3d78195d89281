"""Values that lie on the very end of a require or past it, anywhere in the graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from whgfuzz_oracle.arrays import Array, from_array, to_array
from whgfuzz_oracle.graph import Clamp, Require
from whgfuzz_oracle.integers import I64, within

from .quantity import NO, Kind, Quantity, flag
from .spot import MOST_VALUES, Spot
from .values import CHECKING
from .view import View, view_at

PLACES = "values_before_the_refused", "values_after_the_refused"


def _touched(end: int, view: View) -> dict[int, Require] | None:
    if (values := view.run.values) is None:
        return None
    requires = {at: spec.check for at, spec in enumerate(view.graph.tensors) if isinstance(spec.check, Require)}
    return {
        tensor: check
        for tensor, check in requires.items()
        if int(values[tensor].max() if end else values[tensor].min()) == check.span[end]
    }


def _turn(end: int, spot: Spot, word: str) -> Iterator[Spot]:
    """Only away from it. A clamp leaves every value and interval as it is."""
    view = view_at(spot) if word == NO else None
    if view and (touched := _touched(end, view)):
        editor = spot.edit()
        for tensor, check in touched.items():
            editor.set_check(tensor, Clamp(*check.span))
        yield from spot.after(editor)


class _Refused(NamedTuple):
    """The first tensor that a require refuses, with its values in one row."""

    tensor: int
    check: Require
    values: Array

    @property
    def place(self) -> int:
        return int(np.argmax((self.values < self.check.lo) | (self.values > self.check.hi)))

    def excess(self, end: int) -> int:
        return max(int(self.values.max()) - self.check.hi if end else self.check.lo - int(self.values.min()), 0)


def _before_the_checks(view: View) -> Iterator[tuple[int, Array | None]]:
    graph, decode = view.graph, view.run.decode
    for entry, given in zip(graph.inputs, decode.inputs if decode else ()):
        yield entry.tensor, to_array(given)
    for index, node in enumerate(graph.nodes):
        if isinstance(graph.tensors[node.result].check, Require):
            yield node.result, View(view.run, index).unchecked


def _refused(view: View) -> _Refused | None:
    for tensor, values in _before_the_checks(view) if view.run.solution.first_refusal else ():
        check = view.graph.tensors[tensor].check
        if isinstance(check, Require) and values is not None:
            refused = _Refused(tensor, check, values.ravel())
            if refused.excess(0) or refused.excess(1):
                return refused
    return None


def _excess(end: int, view: View) -> int | None:
    """None for no excess, so that having none is never taken for a condition."""
    return (refused.excess(end) or None) if (refused := _refused(view)) else None


def _turn_excess(end: int, spot: Spot, excess: int) -> Iterator[Spot]:
    """The require moves. With an excess of 0, its other end takes over, so that the refusal stays."""
    if not ((view := view_at(spot)) and (refused := _refused(view))):
        return
    end, excess = (end, excess) if excess else (1 - end, refused.excess(end))
    least, most = int(refused.values.min()), int(refused.values.max())
    lo, hi = (min(least, most - excess), most - excess) if end else (least + excess, max(most, least + excess))
    if within((lo, hi), I64):
        yield from spot.with_check(refused.tensor, Require(lo, hi))


def _place(is_from_the_end: bool, view: View) -> int | None:
    if (refused := _refused(view)) is None:
        return None
    return len(refused.values) - 1 - refused.place if is_from_the_end else refused.place


def _turn_place(is_from_the_end: bool, spot: Spot, place: int) -> Iterator[Spot]:
    """The last decode's inputs are rolled, which moves a refused result too if its nodes go element by element."""
    view = view_at(spot)
    if view is None or (now := _place(is_from_the_end, view)) is None:
        return
    editor, by = spot.edit(), now - place if is_from_the_end else place - now
    editor.feeds[-1] = {tensor: from_array(np.roll(to_array(one), by)) for tensor, one in editor.feeds[-1].items()}
    yield from spot.after(editor)


def require_quantities() -> Iterator[Quantity]:
    for end, name in enumerate(("at_require_min", "at_require_max")):
        yield flag(name, CHECKING, partial(_touched, end), partial(_turn, end), is_derived=True, is_of_values=True)
    number = partial(Quantity, kind=Kind.NUMBER, theme=CHECKING, is_of_values=True, is_of_a_limit=True)
    for end, name in enumerate(("below_require_by", "above_require_by")):
        yield number(name, measure=partial(_excess, end), turn=partial(_turn_excess, end), span=(0, I64[1]))
    for name, is_from_the_end in zip(PLACES, (False, True)):
        measure, turn = partial(_place, is_from_the_end), partial(_turn_place, is_from_the_end)
        yield number(name, measure=measure, turn=turn, span=(0, MOST_VALUES))
