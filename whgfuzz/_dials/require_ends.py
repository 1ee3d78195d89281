"""Whether a value lies on the very end of a require, anywhere in the graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from whgfuzz_oracle.graph import Clamp, Require

from .quantity import NO, Quantity, flag
from .spot import Spot
from .view import View, view_at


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


def require_end_quantities() -> Iterator[Quantity]:
    for end, name in enumerate(("at_require_min", "at_require_max")):
        yield flag(name, "the checks", partial(_touched, end), partial(_turn, end), is_derived=True, is_of_values=True)
