"""How much of a result's interval at load its check admits. Loaders slip where the two barely meet, or do not."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.integers import I64, within

from .quantity import Kind, Quantity
from .spot import Spot
from .view import View, view_at

OVERLAP = "check_overlap"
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


def overlap_quantity() -> Quantity:
    return Quantity(OVERLAP, Kind.CHOICE, "the checks", _measure, _turn, options=(_NONE, _ONE, MORE), is_derived=True)
