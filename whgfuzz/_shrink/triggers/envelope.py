"""From failing and passing cases to conditions.

The envelope holds the tightest conditions that every failing case meets. A passing case is explained by each of them
that it does not meet, and a trigger is a few of them that explain all that can be.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from math import gcd

from ..._dials.lists import ZERO_RUN
from ..._dials.overlap import TOUCHING
from ..._dials.products import TIMES
from ..._dials.quantity import Kind, Quantity, Value
from ..._dials.regularities import REGULARITIES
from ..._dials.requires import PLACES
from ..._dials.values import SOURCE_RANGE
from ..._dials.wiring import HAS_FEEDER, OPERATOR
from ..._files.triggers import Condition, is_a_power_of_two
from .probes import may_become_a_shift
from .variants import Variant

_MODULI = 2, 4, 8, 16, 32, 64, 3
_BYTE = 256
# Other quantities move with these, and would seem to explain what these do: those of an input, a size or a range.
_PREFERRED = HAS_FEEDER, *PLACES, *TOUCHING, *REGULARITIES, "_above_check", "_below_check", "_reached_by"


def _residues(name: str, values: Collection[int]) -> Iterator[Condition]:
    """One remainder, or any but 0. Each needs several values behind it."""
    for modulus in _MODULI if len(values) > 1 else ():
        rests = {value % modulus for value in values}
        if len(rests) == 1:
            yield Condition(name, one_of=(min(rests),), modulus=modulus)
        elif 0 not in rests and modulus != 3:
            yield Condition(name, one_of=tuple(range(1, modulus)), modulus=modulus)


def _powers(quantity: Quantity, values: Collection[int]) -> Iterator[Condition]:
    """A shortcut for powers of two goes wrong at them or at the rest, and a narrow type takes a round value for 0."""
    if len(values) > 1 and may_become_a_shift(quantity):
        common = gcd(*values)
        if quantity.kind is Kind.NUMBER and all(values) and (step := common & -common) >= _BYTE:
            yield Condition(quantity.name, one_of=(0,), modulus=step)
        if all(map(is_a_power_of_two, values)):
            yield Condition(quantity.name, power_of_two=True)
        elif quantity.kind is Kind.SIZE and not any(map(is_a_power_of_two, values)):
            yield Condition(quantity.name, power_of_two=False)


def _tightest(quantity: Quantity, values: Collection[Value]) -> list[Condition]:
    name = quantity.name
    if quantity.kind is Kind.CHOICE:
        options = tuple([option for option in quantity.options if option in values])
        return [Condition(name, one_of=options)] if options != quantity.options or name.endswith(OPERATOR) else []
    numbers = [value for value in values if isinstance(value, int)]
    if name.endswith(ZERO_RUN) or TIMES in name:
        # Too many zeros hide any bug, and a product was chosen for its lower limit.
        return [Condition(name, least=min(numbers))]
    if name.endswith(SOURCE_RANGE):
        # So does too narrow a range.
        return [Condition(name, most=max(numbers))]
    ends = [Condition(name, least=min(numbers)), Condition(name, most=max(numbers))]
    return [*ends, *_residues(name, numbers if quantity.kind is Kind.SIZE else ()), *_powers(quantity, numbers)]


class Envelope:
    def __init__(self, quantities: Sequence[Quantity], first: Variant) -> None:
        self.quantities = {one.name: one for one in quantities if first[one.name] is not None}
        ranked = sorted(self.quantities.values(), key=lambda one: (not one.name.endswith(_PREFERRED), one.is_derived))
        self._ranks = {one.name: rank for rank, one in enumerate(ranked)}
        self.seen: dict[str, set[Value]] = {name: set() for name in self.quantities}
        # Those that have had several values in failing cases.
        self.varied: set[str] = set()
        self._conditions: dict[str, list[Condition]] = {}
        self.passing: list[Variant] = []
        self._explained: dict[Condition, set[int]] = {}
        self._failing: list[Variant] = []
        self.add_failing(first)

    def numbers(self, name: str) -> list[int]:
        """Those that a quantity has had in failing cases."""
        return [value for value in self.seen.get(name, ()) if isinstance(value, int)]

    def add_quantity(self, quantity: Quantity) -> None:
        """One that every failing case has. It is the last to be chosen."""
        name = quantity.name
        self.quantities[name], self._ranks[name] = quantity, len(self._ranks)
        self.seen[name] = {value for failing in self._failing if (value := failing[name]) is not None}
        self._conditions[name] = _tightest(quantity, self.seen[name])
        self._explained |= {one: self._explained_by(one) for one in self._conditions[name]}

    def _widened(self, failing: Variant) -> dict[str, list[Condition]]:
        """A quantity that one failing case lacks cannot matter."""
        changed = {}
        for name, values in self.seen.items():
            if (value := failing[name]) not in values:
                changed[name] = [] if value is None else _tightest(self.quantities[name], {*values, value})
        return changed

    def add_failing(self, failing: Variant) -> None:
        self._failing.append(failing)
        for name, conditions in self._widened(failing).items():
            self._conditions[name] = conditions
            if (value := failing[name]) is None:
                del self.seen[name]
            else:
                self.varied.update([name] if self.seen[name] else [])
                self.seen[name].add(value)
        self._explained = {one: self._explained_by(one) for some in self._conditions.values() for one in some}

    def _explained_by(self, condition: Condition) -> set[int]:
        if condition in self._explained:
            return self._explained[condition]
        return {at for at, passing in enumerate(self.passing) if not condition.holds(passing[condition.quantity])}

    def add_passing(self, passing: Variant) -> int:
        """Its number."""
        for condition, explained in self._explained.items():
            if not condition.holds(passing[condition.quantity]):
                explained.add(len(self.passing))
        self.passing.append(passing)
        return len(self.passing) - 1

    def explanations(self, numbers: Collection[int]) -> list[Condition]:
        """The conditions that each explain all of these passing cases."""
        return [condition for condition, explained in self._explained.items() if explained.issuperset(numbers)]

    def explained(self) -> set[int]:
        return set().union(*self._explained.values())

    def left_unexplained_by(self, failing: Variant) -> set[int]:
        """The passing cases that would lose their last explanation."""
        conditions = self._conditions | self._widened(failing)
        return self.explained().difference(*[self._explained_by(one) for some in conditions.values() for one in some])

    def _rank(self, condition: Condition) -> tuple[bool, bool, int, int]:
        return (
            condition.power_of_two is not None,
            bool(condition.modulus),
            self._ranks[condition.quantity],
            condition.modulus,
        )

    def fewest(self) -> dict[Condition, set[int]]:
        """Conditions that explain what the operator does not, each with the passing cases that it alone explains."""
        by_operator = [explained for one, explained in self._explained.items() if one.quantity.endswith(OPERATOR)]
        chosen, left = list[Condition](), self.explained().difference(*by_operator)
        while left:
            best = min(self._explained, key=lambda one: (-len(self._explained[one] & left), self._rank(one)))
            chosen.append(best)
            left -= self._explained[best]

        def alone(condition: Condition) -> set[int]:
            return self._explained[condition].difference(
                *[self._explained[one] for one in chosen if one != condition], *by_operator
            )

        for condition in sorted(chosen, key=self._rank, reverse=True):
            own = alone(condition)
            chosen.remove(condition)
            # The plainest that will do, now that the others are there.
            chosen += [min(self.explanations(own), key=self._rank)] if own else []
        order = list(self.quantities)
        chosen.sort(key=lambda one: (order.index(one.quantity), not one.is_of_the_digits, one.least is None))
        return {one: alone(one) for one in chosen}


def edge_of(condition: Condition) -> int | None:
    return condition.most if condition.least is None else condition.least


def nearest_passing(condition: Condition, passing: Iterable[Variant]) -> int | None:
    values = [
        value for one in passing if isinstance(value := one[condition.quantity], int) and not condition.holds(value)
    ]
    return (min if condition.least is None else max)(values, default=None)
