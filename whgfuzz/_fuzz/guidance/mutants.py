"""Variations on a kept vector: a few quantities of one node turned, often to the target's own constants."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, product

from msgspec import Struct

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.integers import I32, U32_MAX, clip, signed
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Case, Limits
from whgfuzz_strategies.choices import Choices, shuffled
from whgfuzz_strategies.layered.tensors import PATTERNS
from whgfuzz_strategies.numbers import around, long_size
from whgfuzz_strategies.space import Space

from ..._dials.quantity import Kind, Quantity, Value
from ..._dials.sizes import MOST_WINDOW
from ..._dials.spot import Spot
from ..._dials.table import own_quantities
from ..._dials.values import redrawn
from ..._dials.view import View, view_at, views_of
from ..mutation import has_modest_pads, mutated
from .trimming import alone

MUTANTS_OF_A_PARENT, _SWEPT_AT_ONCE = 32, 20
_MOST_SWEPT, _MOST_SWEPT_IN_A_WINDOW = 64, 9
_MOST_WITH_CONSTANTS, _MOST_NODES = 160, 6
_MOST_OF_A_SIZE = 1100
# Of those that follow from others, the ones that code is likely to test.
_TESTED = "group_", "out_", "terms", "kernel", "stride", "pad", "source_bits", "weight_bits", "multiplier_bits"
_LEFT_TO_OTHERS = "terms", "out_pixels", "out_elements", "source_bits", "weight_bits", "multiplier_bits"
_SELDOM = "the wiring", "the operator", "the decodes", "the declared sizes", "the profile", "the storage"


class Parent(Struct, frozen=True):
    """`constants` are those that the target first compared with on this case. It has been picked `turn` times."""

    case: Case
    turn: int = 0
    constants: Sequence[int] = ()


def readings(constant: int) -> list[int]:
    """A comparison does not say whether it was signed."""
    negatives = [constant - (1 << bits) for bits in (8, 16, 32, 64) if constant.bit_length() == bits]
    return [constant, *negatives]


@lru_cache(maxsize=1 << 14)
def is_peculiar(constant: int) -> bool:
    """Chance and the boundary families come by the others anyway."""
    return all(abs(one) > 16 and min(abs(near).bit_count() for near in around(one)) > 1 for one in readings(constant))


def can_hold(quantity: Quantity, value: int) -> bool:
    most = _MOST_OF_A_SIZE if quantity.kind is Kind.SIZE else quantity.span[1]
    return value in quantity.options or (
        not quantity.options and quantity.span[0] <= value <= min(most, quantity.span[1])
    )


def _weight(quantity: Quantity) -> int:
    if quantity.is_of_a_limit:
        return 0
    if quantity.is_derived:
        return 2 if quantity.name.startswith(_TESTED) else 0
    if quantity.theme in _SELDOM or quantity.name.endswith("_varies"):
        return 1
    return 6 if quantity.kind is Kind.SIZE or quantity.name in ("shift", "rounding") else 3


class Mutator:
    def __init__(self, c: Choices, constants: Sequence[int]) -> None:
        self._c = c
        self._constants = sorted({one for constant in constants for one in readings(constant)})
        self._peculiar = [one for one in self._constants if is_peculiar(one)]

    def _constant_for(self, quantity: Quantity) -> int | None:
        c, (least, most) = self._c, quantity.span
        if quantity.kind is Kind.SIZE or c.chance(0.8):
            # Most wider ones are an allocator's limits.
            least, most = max(least, I32[0]), min(most, _MOST_OF_A_SIZE if quantity.kind is Kind.SIZE else U32_MAX)
        pool = self._peculiar if c.chance(0.4) else self._constants
        fitting = pool[bisect_left(pool, least) : bisect_right(pool, most)]
        return c.pick(fitting) + c.pick((0, 0, 0, 0, 1, -1)) if fitting else None

    def _value_for(self, quantity: Quantity, now: Value | None) -> Value:
        c = self._c
        if quantity.options:
            return c.pick([option for option in quantity.options if option != now] or quantity.options)
        now, is_a_window = (
            now if isinstance(now, int) else 1,
            quantity.kind is Kind.SIZE and quantity.span[1] == MOST_WINDOW,
        )
        if c.chance(0.2 if is_a_window else 0.5) and (constant := self._constant_for(quantity)) is not None:
            value = constant
        elif is_a_window or c.chance(0.25):
            value = c.integer(quantity.span[0] if is_a_window else 1, 7 if c.chance(0.8) else 16)
        elif quantity.kind is Kind.SIZE or quantity.span[1] < 256:
            value = c.pick((now + 1, now - 1, 2 * now, c.integer(1, 64), c.integer(1, 64), long_size(c, 256)))
        else:
            value = c.pick(
                (now + 1, now - 1, -now, 2 * now, now // 2, 1 << c.integer(0, 31), c.pick(signed(c.integer(2, 64))))
            )
        return clip(value, quantity.span)

    def _turned(self, spot: Spot, quantity: Quantity, value: Value) -> Spot | None:
        ways = list(islice(quantity.turn(spot, value), self._c.pick((1, 2, 2, 3))))
        return ways[-1] if ways else None

    def varied(self, view: View) -> Iterator[Spot]:
        """Endless. Mostly one quantity changes, so that whatever else brought the parent this far still holds."""
        c, start = self._c, view.spot()
        pool = [one for one in own_quantities(view) for _ in range(_weight(one))]
        while True:
            spot, keeps_values = start, c.chance(0.5)
            for _ in range(c.pick((1, 1, 1, 2, 2, 3))):
                quantity = c.pick(pool)
                now = None if quantity.is_of_values else quantity.measure(view)
                spot = self._turned(spot, quantity, self._value_for(quantity, now)) or spot
                keeps_values = keeps_values or quantity.is_of_values
                # The other quantities were those of this operator.
                if type(spot.op) is not type(start.op):
                    break
            if not keeps_values or spot is start:
                spot = next(redrawn(spot, c, c.pick(PATTERNS)), spot)
            yield spot

    def with_constants(self, views: Sequence[View], constants: Sequence[int]) -> Iterator[Spot]:
        """Each in each quantity that can hold it, the peculiar ones first and their neighbours last."""
        c = self._c
        places = [(view.spot(), one) for view in views for one in own_quantities(view) if _weight(one) > 1]
        values = sorted(shuffled(c, [one for constant in constants for one in readings(constant)]), key=is_peculiar)
        for step, value in product((0, 1, -1), reversed(values)):
            for spot, quantity in shuffled(c, places):
                if can_hold(quantity, value + step) and (turned := self._turned(spot, quantity, value + step)):
                    yield turned


def _sweep(views: Sequence[View]) -> Iterator[tuple[View, Quantity, Value]]:
    """Every small value of every size and mode, the smallest first. Chance is slow to come by one exact value."""
    places = [(view, one) for view in views for one in own_quantities(view) if one.theme not in _SELDOM]
    for view, quantity in places:
        yield from ((view, quantity, option) for option in quantity.options if not quantity.is_derived)
    counted = [(view, one) for view, one in places if _weight(one) and (one.kind is Kind.SIZE or one.span[1] < 256)]
    for value in range(_MOST_SWEPT + 1):
        for view, quantity in counted:
            if quantity.name not in _LEFT_TO_OTHERS and can_hold(quantity, value) and not quantity.options:
                yield from (
                    [(view, quantity, value)]
                    if value <= _MOST_SWEPT_IN_A_WINDOW or quantity.span[1] != MOST_WINDOW
                    else []
                )


def _swept(views: Sequence[View], turn: int) -> Iterator[Spot]:
    for view, quantity, value in islice(_sweep(views), turn * _SWEPT_AT_ONCE, (turn + 1) * _SWEPT_AT_ONCE):
        # The ways differ in what else they keep, such as the source's extents or the result's.
        yield from islice(quantity.turn(view.spot(), value), 2 if quantity.kind is Kind.SIZE else 1)


def _bare(views: Sequence[View]) -> Sequence[View]:
    """Each node alone. The others may refuse a changed result, or hide a wrong one."""
    is_crowded = len(views) > 1 or any(view.run.solution.first_refusal for view in views)
    spots = (spot for view in views[:_MOST_NODES] for spot in alone(view)) if is_crowded else ()
    return list(filter(None, map(view_at, spots))) or views


def mutants_of(
    c: Choices, parents: Sequence[Parent], constants: Sequence[int], limits: Limits, space: Space
) -> Iterator[Case]:
    mutator = Mutator(c, constants)
    for parent in parents:
        try:
            views = views_of(solve(parent.case, limits, space.spec))
        except LimitExceeded:
            continue
        bare = _bare(views)
        spots = [
            spot
            for some in ([bare, views] if bare is not views else [views])
            for spot in islice(mutator.with_constants(some, parent.constants), _MOST_WITH_CONSTANTS)
        ]
        swept = list(_swept(bare, parent.turn))
        spots += swept
        for _ in range(3 if swept else MUTANTS_OF_A_PARENT // 4):
            if views:
                spots += islice(mutator.varied(c.pick(c.pick((views, bare)))), 3)
            case = mutated(c, parent.case, c.pick(parents).case, limits, space)
            if has_modest_pads(case, parent.case, space.spec):
                yield case
        yield from filter(None, map(Spot.case, spots))
