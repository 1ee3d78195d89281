"""Which values of a quantity are worth a question to the target."""

from __future__ import annotations

from collections.abc import Iterable

from whgfuzz_strategies.numbers import inside

from ..._dials.quantity import Kind, Quantity
from ..._dials.sizes import MOST_WINDOW
from ..._files.triggers import is_a_power_of_two

_MOST_BITS = 255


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
    """They tell a lone value from a remainder, one tile from another, and any tile from a power of two."""
    if quantity.span[1] <= MOST_WINDOW:
        return _inside(quantity, (size + 3, 2 * size))
    steps = [size + step for step in (2, 3, 4, 8, 16, 32)]
    odd_tiles = [_next_multiple(size + tile, 2 * tile) - tile for tile in (4, 8, 16, 32)]
    return _inside(quantity, (*steps, 2 * size, *odd_tiles, 3 * _next_multiple(size, 64)))


def far_numbers(quantity: Quantity, edge: int, direction: int) -> list[int]:
    """The farthest first. Not every one will give a graph that loads."""
    lo, hi = quantity.span
    if direction * edge < 0 and abs(edge) > 1:
        return _inside(quantity, (-edge, direction, -direction, edge // 2))
    end = hi if direction > 0 else lo
    options = [direction * (abs(edge) + 1 << bits) + direction for bits in (36, 18, 9, 2)]
    return [value for value in (*_inside(quantity, options), end, (edge + end) // 2) if direction * (value - edge) > 1]


def may_become_a_shift(quantity: Quantity) -> bool:
    """A size past a window's, or a number that is set directly and is too wide to be a count of bits."""
    if quantity.kind is Kind.SIZE:
        return quantity.span[1] > MOST_WINDOW
    return quantity.kind is Kind.NUMBER and quantity.span[1] > _MOST_BITS and not quantity.is_derived


def other_powers(quantity: Quantity, power: int) -> tuple[list[int], list[int]]:
    """Those near a power of two, and those far from it."""
    near = power * 2, power * 4, power * 8, power // 2
    far = (power << 9, power << 18, power << 36, power // abs(power), -power) if quantity.kind is Kind.NUMBER else ()
    return _inside(quantity, near), _inside(quantity, far)


def between(failing: int, passing: int) -> int:
    """Edges mostly lie at powers of two, so those are tried first."""
    lo, hi = sorted((failing, passing))
    powers = [sign << bits for bits in range(2, max(-lo, hi).bit_length() + 1) for sign in (-1, 1)]
    round_values = sorted(value for value in (*powers, 0) if lo < value < hi)
    if round_values:
        return round_values[len(round_values) // 2]
    beside = [value for value, end in ((hi - 1, hi), (lo + 1, lo)) if is_a_power_of_two(end)]
    return beside[0] if beside else (lo + hi) // 2
