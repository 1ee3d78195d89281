"""New layers with the target's peculiar constants in them.

A compiler often joins a kernel's conditions into one test, which then reports its constant on any graph and gives no
edge until all of them hold. So each constant is also tried in many unrelated layers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.integers import U32_MAX
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Case, Limits
from whgfuzz_strategies.choices import Choices, shuffled
from whgfuzz_strategies.layered.graphs import layer_case
from whgfuzz_strategies.layered.steering import Unmeetable
from whgfuzz_strategies.space import Space

from ..._dials.quantity import Quantity
from ..._dials.spot import Spot
from ..._dials.table import own_quantities, quantity_named
from ..._dials.view import View, views_of
from .mutants import can_hold, is_peculiar, readings

_MOST_WORK, _OF_ONE_LAYER = 1 << 21, 3
# Chance comes by smaller constants, and most wider ones are an allocator's limits.
_LEAST, _MOST_USUAL, _FOR_A_USUAL = 65, U32_MAX, 24
# How often a constant goes to each place that can hold it. An integer that the operator declares counts as 8.
_PLACES = {
    "in_channels": 8, "channels": 3, "group_in_channels": 1, "groups": 1, "terms": 1, "in_width": 1, "out_width": 1,
    "in_height": 1, "shift": 1, "multiplier_max": 2, "result_max": 4, "result_min": 1, "source_max": 1, "source_min": 1,
    "weight_max": 1, "bias_max": 1, "input_max": 1,
}  # fmt: skip
# A constant this wide is most often a multiplier.
_WIDE, _FOR_A_WIDE_MULTIPLIER = 1 << 14, 16


def _places(view: View, constant: int) -> list[Quantity]:
    weights = dict.fromkeys(view.op.__struct_fields__, 8) | _PLACES
    if abs(constant) > _WIDE:
        weights["multiplier_max"] = _FOR_A_WIDE_MULTIPLIER
    fitting = [one for one in own_quantities(view) if not one.options and can_hold(one, constant)]
    return [one for one in fitting for _ in range(weights.get(one.name, 0))]


def _reaching_past(c: Choices, view: View, spot: Spot, end: int) -> Spot:
    """A clamp shows only if some results pass it."""
    lower, width = quantity_named("result_min", view), quantity_named("y_bits", view)
    assert lower and width
    if end > 0:
        spot = next(iter(lower.turn(spot, c.pick((0, 0, -end, -end - 1)))), spot)
    ways = list(islice(width.turn(spot, min(end.bit_length() + c.integer(2, 3), 64)), 4))
    return c.pick(ways) if ways else spot


def _seasoned(c: Choices, view: View, constant: int) -> Iterator[Spot]:
    if not (places := _places(view, constant)):
        return
    quantity = c.pick(places)
    # A multiplier's second way keeps the size of the results.
    for spot in shuffled(c, list(islice(quantity.turn(view.spot(), constant), 2)))[:1]:
        yield _reaching_past(c, view, spot, constant) if quantity.name.startswith("result_") else spot


def seasoned_layers(c: Choices, count: int, constants: Sequence[int], limits: Limits, space: Space) -> Iterator[Case]:
    peculiar = [one for constant in constants for one in readings(constant) if abs(one) >= _LEAST and is_peculiar(one)]
    pool = [one for one in peculiar for _ in range(_FOR_A_USUAL if 0 < one <= _MOST_USUAL else 1)]
    space = replace(space, work=min(space.work, _MOST_WORK), max_nodes=1)
    for _ in range(count // _OF_ONE_LAYER if pool else 0):
        ops = space.ops if space.aim or c.chance(0.6) else (c.pick(space.ops),)
        try:
            views = views_of(solve(layer_case(c, replace(space, ops=ops)), limits, space.spec))
        except (Unmeetable, LimitExceeded):
            continue
        spots = (spot for _ in range(_OF_ONE_LAYER) for view in views[-1:] for spot in _seasoned(c, view, c.pick(pool)))
        yield from filter(None, map(Spot.case, spots))
