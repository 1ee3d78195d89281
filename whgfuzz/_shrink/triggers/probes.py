"""Which values of a quantity are worth a question to the target."""

from __future__ import annotations

from collections.abc import Iterable

from whgfuzz_strategies.numbers import inside

from ..._dials.quantity import Quantity
from ..._dials.sizes import MOST_WINDOW


def _next_multiple(value: int, of: int) -> int:
    return value - value % of + of


def _inside(quantity: Quantity, values: Iterable[int]) -> list[int]:
    return inside(list(values), quantity.span)


def first_sizes(quantity: Quantity, size: int) -> list[int]:
    """If all of these fail too, the size has no upper edge nearby, and no tile divides it."""
    if quantity.span[1] <= MOST_WINDOW:
        return _inside(quantity, (size + 1, size + 2, size + 4))
    whole = _next_multiple(size, 64)
    return _inside(quantity, (size + 1, whole, 2 * whole + 3, max(whole, 1024) + 5))


def further_sizes(quantity: Quantity, size: int) -> list[int]:
    """They tell a lone value from a remainder, and one tile from another."""
    if quantity.span[1] <= MOST_WINDOW:
        return _inside(quantity, (size + 3, 2 * size))
    steps = [size + step for step in (2, 3, 4, 8, 16, 32)]
    return _inside(
        quantity, (*steps, 2 * size, *[_next_multiple(size + tile, 2 * tile) - tile for tile in (4, 8, 16, 32)])
    )


def far_numbers(quantity: Quantity, edge: int, direction: int) -> list[int]:
    """The farthest first. Not every one will give a graph that loads."""
    lo, hi = quantity.span
    if direction * edge < 0 and abs(edge) > 1:
        return _inside(quantity, (-edge, direction, -direction, edge // 2))
    end = hi if direction > 0 else lo
    options = [direction * (abs(edge) + 1 << bits) + direction for bits in (36, 18, 9, 2)]
    return [value for value in (*_inside(quantity, options), end, (edge + end) // 2) if direction * (value - edge) > 1]


def between(failing: int, passing: int) -> int:
    """Edges mostly lie at powers of two, so those are tried first."""
    lo, hi = sorted((failing, passing))
    powers = [sign << bits for bits in range(2, max(-lo, hi).bit_length() + 1) for sign in (-1, 1)]
    round_values = sorted(value for value in (*powers, 0) if lo < value < hi)
    if round_values:
        return round_values[len(round_values) // 2]
    beside = [value for value, end in ((hi - 1, hi), (lo + 1, lo)) if abs(end).bit_count() == 1]
    return beside[0] if beside else (lo + hi) // 2
