"""An input that is read as a fixed-point number. A slip in a curve lies at some number of whole units."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from whgfuzz_oracle.integers import hull, magnitude

from .lists import scaled
from .quantity import Kind, Quantity
from .spot import Spot
from .values import FED
from .view import View

# The names of a field that counts the input's fractional bits.
_POINTS = "in_frac", "frac"
_MOST_WHOLE = 1 << 63


def _whole(point: str, view: View) -> int | None:
    ends = FED.read(view)
    return magnitude(hull(ends)) >> max(int(getattr(view.op, point)), 0) if ends else None


def _turn_whole(point: str, spot: Spot, whole: int) -> Iterator[Spot]:
    values = FED.held(spot)
    if values and (largest := magnitude(hull(values))):
        wanted = whole << max(getattr(spot.op, point), 0)
        yield from FED.write(spot, [value * wanted // largest for value in values])


def _turn_point(point: Quantity, spot: Spot, bits: int) -> Iterator[Spot]:
    """First with the input scaled to match, so that it stands for the same numbers."""
    alone = list(point.turn(spot, bits))
    for moved in alone[:1]:
        if values := FED.held(moved):
            yield from FED.write(moved, scaled(values, bits - getattr(spot.op, point.name)))
    yield from alone


def fixed_point_quantities(fields: Mapping[str, Quantity]) -> Iterator[Quantity]:
    """The first takes the place of the field's own."""
    point = next((fields[name] for name in _POINTS if name in fields), None)
    if point is None or point.kind is not Kind.NUMBER:
        return
    yield replace(point, turn=partial(_turn_point, point))
    measure, turn = partial(_whole, point.name), partial(_turn_whole, point.name)
    yield Quantity("input_whole", Kind.NUMBER, FED.theme, measure, turn, (0, _MOST_WHOLE), is_of_values=True)
