"""How much of a result's interval at load its check admits. Loaders slip where the two barely meet, or do not."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from whgfuzz_oracle.integers import I64, within

from .quantity import NO, Kind, Quantity, flag
from .spot import Spot
from .values import CHECKING
from .view import View, view_at

OVERLAP, TOUCHING = "check_overlap", ("check_at_bottom", "check_at_top")
_NONE, _ONE, MORE = "no value", "one value", "more values"


def _measure(view: View) -> str | None:
    check, span = view.graph.tensors[view.node.result].check, view.stages.get("y")
    if check is None or span is None:
        return None
    shared = min(span[1], check.hi) - max(span[0], check.lo) + 1
    return _NONE if shared < 1 else _ONE if shared == 1 else MORE


def _turn(spot: Spot, word: str) -> Iterator[Spot]:
    view, check = view_at(spot), spot.graph.tensors[spot.node.result].check
    if view is None or check is None or "y" not in view.stages:
        return
    lo, hi = view.stages["y"]
    options = {_NONE: [(hi + 1, hi + 1), (lo - 1, lo - 1)], _ONE: [(hi, hi), (lo, lo)], MORE: [(lo, hi)]}
    for span in options[word]:
        if within(span, I64):
            yield from spot.with_check(spot.node.result, replace(check, lo=span[0], hi=span[1]))


def _touches(end: int, view: View) -> bool | None:
    """None if it does not, so that this is never taken for a condition."""
    check, span = view.graph.tensors[view.node.result].check, view.stages.get("y")
    return (check.span[1 - end] == span[end] or None) if check and span else None


def _turn_touching(end: int, spot: Spot, word: str) -> Iterator[Spot]:
    """Only away from it. A check on an interval of one value touches both its ends, and then leaves just one."""
    if word == NO and (check := spot.graph.tensors[spot.node.result].check):
        wider = replace(check, lo=check.lo - 1) if end else replace(check, hi=check.hi + 1)
        yield from spot.with_check(spot.node.result, wider) if within(wider.span, I64) else ()


def overlap_quantities() -> Iterator[Quantity]:
    yield Quantity(OVERLAP, Kind.CHOICE, CHECKING, _measure, _turn, options=(_NONE, _ONE, MORE), is_derived=True)
    for end, name in enumerate(TOUCHING):
        yield flag(name, CHECKING, partial(_touches, end), partial(_turn_touching, end), is_of_a_limit=True)
