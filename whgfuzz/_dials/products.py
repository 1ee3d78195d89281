"""A product of sizes as one quantity. A buffer overflows, or an offset wraps, where such a product passes a limit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache, partial
from math import prod

from .quantity import Kind, Quantity, Value
from .spot import MOST_VALUES, Spot
from .view import View, view_at

# It joins the names of sizes into that of their product.
TIMES = "*"


def value_in(values: Mapping[str, Value | None], name: str) -> Value | None:
    """Any product can be worked out from a case's recorded quantities."""
    if TIMES not in name:
        return values.get(name)
    sizes = [size for factor in name.split(TIMES) if isinstance(size := values.get(factor), int)]
    return prod(sizes) if len(sizes) > name.count(TIMES) else None


def _measure(factors: tuple[Quantity, ...], view: View) -> int | None:
    sizes = [size for factor in factors if isinstance(size := factor.measure(view), int)]
    return prod(sizes) if len(sizes) == len(factors) else None


def _turn(factors: tuple[Quantity, ...], spot: Spot, wanted: int) -> Iterator[Spot]:
    """One factor moves, the largest first, to give the wanted product or the nearest below it."""
    view = view_at(spot)
    if view is None or not (product := _measure(factors, view)):
        return
    sizes = {factor: size for factor in factors if isinstance(size := factor.measure(view), int)}
    for factor in sorted(sizes, key=sizes.__getitem__, reverse=True):
        size = wanted * sizes[factor] // product
        if size != sizes[factor] and factor.span[0] <= size <= max(factor.span[1], sizes[factor]):
            yield from factor.turn(spot, size)


@cache
def product_of(factors: tuple[Quantity, ...]) -> Quantity:
    name = TIMES.join(factor.name for factor in factors)
    measure, turn = partial(_measure, factors), partial(_turn, factors)
    return Quantity(name, Kind.SIZE, "a product", measure, turn, span=(1, MOST_VALUES), is_derived=True)
