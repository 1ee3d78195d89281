"""The order of the experiments that find a trigger."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, islice

from whgfuzz_oracle.integers import I32, hull, signed
from whgfuzz_strategies.numbers import I8, I16, inside

from ..._dials.lists import ZERO_RUN
from ..._dials.overlap import MORE, OVERLAP
from ..._dials.peers import beside_its_feeder
from ..._dials.quantity import FEEDER, NONE, YES, Kind, Quantity, Value, without_its_block
from ..._dials.sizes import MOST_WINDOW
from ..._dials.values import SOURCE_RANGE, moved, redrawn
from ..._dials.wiring import seen_plainly
from ..._files.triggers import Condition, is_a_power_of_two
from .lab import PLAIN_VALUES, Lab, Step
from .needs import BY_CHANNEL
from .probes import between, far_numbers, first_sizes, further_sizes, may_become_a_shift, other_powers
from .settling import Settling
from .trading import traded
from .variants import Variant

_DENSE_TRIES, _LONG = 6, 64
_WALKS, _STEPS_OF_A_WALK, _CHECKS = 3, 6, 12
# How far a range is moved, in doublings of its width.
_MOVES = 1, 12
_GROWTH, _GROWN = {"out_height": (3, 4), "out_width": (4, 3), "channels": (1, 2)}, 4
# After one of these, a later step could hide the bug, or miss it.
_NOT_STACKED = "the operator", "the checks", "the decodes"
_VALUE_SPANS = (-2, 2), (0, 15), I8, (0, 255), (-999, 999), I16, signed(24), I32


class Study:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._envelope, self._c = lab, lab.envelope, lab.c
        self._base = lab.repro
        self._turned: dict[Step, bool | None] = {}
        self._harmless: list[Step] = []
        self._one_size_apart: dict[str, Variant] = {}
        self.failed = self.tried = 0

    def run(self) -> None:
        """Raises OutOfBudget."""
        self._unchain()
        self._move_to_a_failing(self._lab.variants.of(seen_plainly(self._base.view.spot())))
        self._spread_the_scales()
        self._try_other_values()
        self._look_for_a_product()
        if not self._lab.is_strict:
            self._grow()
        turned = [one for one in self._envelope.quantities.values() if not one.is_derived]
        # A shrunk case needs what it has, so these tell most. That counts when the budget is short.
        for quantity in turned:
            if (
                quantity.kind is Kind.SIZE
                and isinstance(size := self._lab.repro[quantity.name], int)
                and size > quantity.span[0]
            ):
                self._turn(quantity, size - 1)
        # These change so much that they may meet another bug, which only the results so far can tell.
        for quantity in sorted(turned, key=lambda one: one.theme in ("the wiring", "the operator")):
            self._sweep(quantity)
            self._sweep_powers(quantity)
        for quantity in self._envelope.quantities.values():
            if quantity.is_derived and quantity.kind is Kind.SIZE:
                self._sweep_derived(quantity)
        self._open_the_check()
        for _ in range(_WALKS):
            self._walk()
        if not self._lab.is_dense:
            self._scatter_values()
        settling = Settling(self._lab, self._base, self._one_size_apart)
        settling.run()
        self._check()
        if self.failed < self.tried:
            settling.run()
            self._check()

    def _move_to_a_failing(self, variants: Iterable[Variant]) -> bool:
        """The first that fails becomes the base, unless it is another bug's."""
        failing = next(filter(self._lab.outcome, variants), None)
        if failing is None or not self._lab.add_failing(failing):
            return False
        self._base = failing
        return True

    def _unchain(self) -> None:
        """Shrinking may chain two nodes that need only be in one graph."""
        self._move_to_a_failing(self._lab.variants.of(beside_its_feeder(self._base.view.spot())))

    def _spread_the_scales(self) -> None:
        """Shrinking leaves one odd channel. A case with fewer channels would lose it, and pass for that reason."""
        for name, quantity in self._envelope.quantities.items():
            if without_its_block(name) in BY_CHANNEL and self._base[name] == YES:
                step = Step(quantity, YES)
                self._move_to_a_failing(islice(self._lab.ways(self._base, step), 2))

    def _try_other_values(self) -> None:
        """A shrunk case is mostly zeros, in which a grown one would often hide the bug."""
        lab, spot = self._lab, self._base.view.spot()
        for span in PLAIN_VALUES, None:
            spots = (one for _ in range(_DENSE_TRIES) for one in redrawn(spot, self._c, at_least=span))
            variants = {variant.trial.case: variant for variant in lab.variants.of(spots)}
            failing = [variant for variant in variants.values() if lab.outcome(variant)]
            if len(failing) >= _DENSE_TRIES - 1:
                for variant in failing:
                    lab.add_failing(variant)
                self._base, lab.is_dense = failing[0], True
                return

    def _look_for_a_product(self) -> None:
        if found := traded(self._lab, self._base):
            self._envelope.add_quantity(found.quantity)
            for variant in found.failing:
                self._lab.add_failing(variant)
            for variant in found.passing:
                self._envelope.add_passing(variant)

    def _grow(self) -> None:
        """In a case of one element, many a change hides the bug by chance."""
        for name, steps in _GROWTH.items():
            quantity, size = self._envelope.quantities.get(name), self._base[name]
            for more in steps if quantity and isinstance(size, int) and size < _GROWN else ():
                assert quantity and isinstance(size, int)
                if self._move_to_a_failing(islice(self._lab.ways(self._base, Step(quantity, size + more)), 3)):
                    break
        if self._lab.is_dense:
            self._move_to_a_failing(self._lab.variants.of(redrawn(self._base.view.spot(), self._c)))

    def _turn(self, quantity: Quantity, value: Value) -> bool | None:
        step = Step(quantity, value)
        if step in self._turned:
            return self._turned[step]
        fails = self._lab.take(step, self._lab.ways(self._base, step), is_near=True)
        if fails is None and quantity.kind is Kind.SIZE:
            # The grown case may be too costly at this size.
            fails = self._lab.take(step, self._lab.ways(self._lab.repro, step))
        self._turned[step] = fails
        if fails:
            self._harmless.append(step)
            if quantity.kind is Kind.SIZE:
                self._one_size_apart.setdefault(quantity.name, self._lab.latest)
        return fails

    def _bisect(self, quantity: Quantity, failing: int, passing: int) -> None:
        """A value that tells nothing, as a weight of 0 does, ends the range too."""
        while abs(failing - passing) > 1:
            middle = between(failing, passing)
            failing, passing = (middle, passing) if self._turn(quantity, middle) else (failing, middle)

    def _sweep(self, quantity: Quantity) -> None:
        seen = self._envelope.seen.get(quantity.name, set())
        numbers = self._envelope.numbers(quantity.name)
        if quantity.name.endswith(ZERO_RUN):
            if numbers and self._turn(quantity, 0) is False:
                self._bisect(quantity, min(numbers), 0)
        elif quantity.name.endswith(SOURCE_RANGE):
            if numbers:
                self._sweep_range(quantity, max(numbers))
        elif quantity.options:
            for option in [option for option in quantity.options if seen and option not in seen]:
                self._turn(quantity, option)
        elif numbers:
            least, most = hull(numbers)
            if quantity.name.removeprefix(FEEDER).startswith("result_") and self._has_no_check(quantity):
                return
            # The ends of a list go outward, and inward only as far as 0. Beyond that lies the other end's matter.
            if least > 1 or not quantity.name.endswith("_max"):
                self._sweep_one_way(quantity, least, -1)
            if quantity.kind is Kind.SIZE:
                self._sweep_sizes(quantity, most)
            elif most < 0 or not quantity.name.endswith("_min"):
                self._sweep_one_way(quantity, most, 1)

    def _sweep_powers(self, quantity: Quantity) -> None:
        """If a power of two fails and the next number does not, the other powers may fail too, or its multiples."""
        seen = self._envelope.numbers(quantity.name)
        if not (seen and may_become_a_shift(quantity) and all(map(is_a_power_of_two, seen))):
            return
        passed = [step.value for step, fails in self._turned.items() if step.quantity is quantity and fails is False]
        largest = max(seen, key=abs)
        if not any(isinstance(value, int) and abs(value) > abs(largest) for value in passed):
            return
        near, far = other_powers(quantity, largest)
        if True in [self._turn(quantity, power) for power in near]:
            for value in *far, *inside([3 * largest], quantity.span):
                self._turn(quantity, value)

    def _sweep_range(self, quantity: Quantity, width: int) -> None:
        """If a wide range passes, the narrow one is moved, to tell its width from its ends."""
        self._sweep_one_way(quantity, width, 1)
        lab, least = self._lab, self._base["source_min"]
        passes = any(step.quantity is quantity and fails is False for step, fails in self._turned.items())
        if passes and quantity.name == SOURCE_RANGE and isinstance(least, int):
            widest = max(self._envelope.numbers(SOURCE_RANGE))
            for by in (sign * (widest + 1 << bits) for bits in _MOVES for sign in (1, -1)):
                ways = lab.variants.of(moved(self._base.view.spot(), by))
                lab.take(Step(self._envelope.quantities["source_min"], least + by), ways)

    def _sweep_derived(self, quantity: Quantity) -> None:
        """The other turns may have left it where it was, as a wide pad does a result's extent."""
        sizes = self._envelope.numbers(quantity.name)
        if not sizes:
            return
        least, most = hull(sizes)
        lower = least - 1
        while lower >= quantity.span[0] and self._fails_at_most(Step(quantity, lower)) and lower:
            lower //= 2
        if most < _LONG and quantity.span[1] > MOST_WINDOW:
            self._sweep_sizes(quantity, most)

    def _fails_at_most(self, step: Step) -> bool | None:
        assert isinstance(step.value, int)
        lab, low_enough = self._lab, Condition(step.quantity.name, most=step.value)
        bases = (base for base in (lab.repro, self._base, *lab.failing) if step.applies_to(base))
        ways = (way for base in bases for way in islice(lab.ways(base, step), 1) if way.meets([low_enough]))
        return lab.take(step, islice(ways, 3))

    def _open_the_check(self) -> None:
        """A shrunk case's interval is often one point, which no check can admit more of. A varied case's is not."""
        lab = self._lab
        if lab.repro[OVERLAP] not in (None, MORE):
            step = Step(self._envelope.quantities[OVERLAP], MORE)
            bases = (base for base in lab.failing if step.applies_to(base))
            lab.take(step, (way for base in bases for way in islice(lab.ways(base, step), 1) if way[OVERLAP] == MORE))

    def _has_no_check(self, quantity: Quantity) -> bool:
        return self._base[FEEDER + "check" if quantity.name.startswith(FEEDER) else "check"] == NONE

    def _sweep_one_way(self, quantity: Quantity, edge: int, direction: int) -> None:
        if not quantity.span[0] <= edge + direction <= quantity.span[1]:
            return
        far = far_numbers(quantity, edge, direction)
        is_open = self._turn(quantity, edge + direction) is not False
        for value in far if is_open else [*inside([edge + 2 * direction], quantity.span), *far[-1:]]:
            fails = self._turn(quantity, value)
            if is_open and fails is False:
                self._bisect(quantity, edge + direction, value)
            # A bug that needs a large value may take one of either sign.
            if is_open and fails is not None and not (fails and value == -edge and abs(edge) > I16[1]):
                return

    def _sweep_sizes(self, quantity: Quantity, size: int) -> None:
        base = self._lab.repro[quantity.name]
        size = base if isinstance(base, int) else size
        results = {value: self._turn(quantity, value) for value in first_sizes(quantity, size)}
        if False not in results.values():
            return
        results |= {
            value: self._turn(quantity, value) for value in further_sizes(quantity, size) if value not in results
        }
        largest = max([size, *[value for value, fails in results.items() if fails]])
        if (least := min(value for value, fails in results.items() if fails is False)) > largest:
            self._bisect(quantity, largest, least)

    def _walk(self) -> None:
        """Steps that were harmless alone, one upon another. The cases on the way are the bases of later questions."""
        base, lab = self._base, self._lab
        steps = [step for step in self._harmless if step.quantity.theme not in _NOT_STACKED]
        sizes = [step for step in steps if step.quantity.kind is Kind.SIZE and step.value in range(9)] or steps
        for number in range(_STEPS_OF_A_WALK if steps else 0):
            step = self._c.pick(steps if number % 2 else sizes)
            if step.applies_to(base) and lab.take(step, lab.ways(base, step)):
                base = lab.latest

    def _scatter_values(self) -> None:
        """Many values at once, of each size, to find failures far from the repro's own."""
        lab, spot = self._lab, self._base.view.spot()
        wider = self._envelope.quantities.get("in_width")
        for span in _VALUE_SPANS if wider else ():
            assert wider is not None
            grown = next(iter(wider.turn(spot, 24)), spot) if len(self._envelope.seen.get(wider.name, ())) > 3 else spot
            for variant in lab.variants.of(redrawn(grown, self._c, at_least=span)):
                if lab.outcome(variant):
                    lab.add_failing(variant)

    def _check(self) -> None:
        """Counts how many new cases within the conditions fail, each with one try."""
        lab, conditions = self._lab, list(self._envelope.fewest())
        self.failed = self.tried = 0
        for _ in range(4 * _CHECKS if self._harmless else 0):
            step, base = self._c.pick(self._harmless), self._c.pick(lab.failing)
            if self.tried == _CHECKS:
                return
            if not step.applies_to(base) or step.quantity.theme in _NOT_STACKED:
                continue
            spots = (
                one
                for way in islice(step.quantity.turn(base.view.spot(), step.value), 1)
                for one in redrawn(way, self._c)
            )
            for variant in lab.variants.of(spots):
                if variant.meets(conditions) and (fails := lab.outcome(variant)) is not None:
                    self.tried += 1
                    self.failed += 1 if fails else 0
                    lab.take(step, chain([variant], lab.ways(base, step)))
