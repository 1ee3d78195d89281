"""The order of the experiments that find a trigger."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice

from whgfuzz_oracle.integers import I32, hull, signed
from whgfuzz_strategies.choices import shuffled
from whgfuzz_strategies.numbers import I8, I16, inside

from ..._dials.fields import NONE
from ..._dials.quantity import Kind, Quantity, Value
from ..._dials.table import FEEDER, quantity_named
from ..._dials.values import redrawn
from ..._files.triggers import Condition
from .lab import PLAIN_VALUES, Lab, Step
from .probes import between, far_numbers, first_sizes, further_sizes
from .variants import Variant, values_outside

_DENSE_TRIES = 6
_WALKS, _STEPS_OF_A_WALK, _CHECKS = 3, 6, 12
_BASES, _TRIES_TO_TELL_APART, _MOST_ROUNDS = 10, 3, 40
_GROWTH, _GROWN = {"out_height": (3, 4), "out_width": (4, 3), "channels": (1, 2)}, 4
_CHALLENGES = 4
_VALUE_SPANS = (-2, 2), (0, 15), I8, (0, 255), (-999, 999), I16, signed(24), I32


class Study:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._envelope, self._c = lab, lab.envelope, lab.c
        self._base = lab.repro
        self._turned: dict[Step, bool | None] = {}
        self._harmless: list[Step] = []
        self._one_size_apart: dict[str, Variant] = {}
        self._told_apart: Counter[Step] = Counter()
        self._edges_tried: set[Step] = set()
        self._challenged: Counter[str] = Counter()
        self._upheld: set[Condition] = set()
        self.failed = self.tried = 0

    def run(self) -> None:
        """Raises OutOfBudget."""
        self._try_other_values()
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
        for _ in range(_WALKS):
            self._walk()
        if not self._lab.is_dense:
            self._scatter_values()
        self._settle()
        self._check()
        if self.failed < self.tried:
            self._settle()
            self._check()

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

    def _grow(self) -> None:
        """In a case of one element, many a change hides the bug by chance."""
        for name, steps in _GROWTH.items():
            quantity, size = self._envelope.quantities.get(name), self._base[name]
            for more in steps if quantity and isinstance(size, int) and size < _GROWN else ():
                assert quantity and isinstance(size, int)
                ways = islice(self._lab.ways(self._base, Step(quantity, size + more)), 3)
                if grown := next(filter(self._lab.outcome, ways), None):
                    self._lab.add_failing(grown)
                    self._base = grown
                    break
        if self._lab.is_dense:
            for variant in self._lab.variants.of(redrawn(self._base.view.spot(), self._c)):
                if self._lab.outcome(variant) and self._lab.add_failing(variant):
                    self._base = variant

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
                self._one_size_apart.setdefault(quantity.name, self._lab.failing[-1])
        return fails

    def _bisect(self, quantity: Quantity, failing: int, passing: int) -> None:
        while abs(failing - passing) > 1:
            if (fails := self._turn(quantity, middle := between(failing, passing))) is None:
                return
            failing, passing = (middle, passing) if fails else (failing, middle)

    def _sweep(self, quantity: Quantity) -> None:
        seen = self._envelope.seen.get(quantity.name, set())
        numbers = [value for value in seen if isinstance(value, int)]
        if quantity.options:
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
            if is_open and fails is not None:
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
        steps = [step for step in self._harmless if step.quantity.theme not in ("the operator", "the checks")]
        sizes = [step for step in steps if step.quantity.kind is Kind.SIZE and step.value in range(9)] or steps
        for number in range(_STEPS_OF_A_WALK if steps else 0):
            step = self._c.pick(steps if number % 2 else sizes)
            if self._applies(step, base) and lab.take(step, lab.ways(base, step)):
                base = lab.failing[-1]

    def _applies(self, step: Step, base: Variant) -> bool:
        return quantity_named(step.quantity.name, base.view) is step.quantity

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

    def _settle(self) -> None:
        for _ in range(_MOST_ROUNDS):
            chosen = self._envelope.fewest()
            if not (self._tell_explanations_apart(chosen) or self._challenge(chosen) or self._find_an_edge(chosen)):
                return

    def _bases(self, step: Step) -> list[Variant]:
        """The latest differ most from the repro. Those with one other size part a source's extent from its result's."""
        failing = [base for base in self._lab.failing if self._applies(step, base)]
        one_size_apart = [base for base in self._one_size_apart.values() if self._applies(step, base)]
        return [*failing[-_BASES:], *one_size_apart, *shuffled(self._c, failing[:-_BASES])[:_BASES]]

    def _distance(self, step: Step) -> int:
        """From the nearest value that has failed."""
        seen = [value for value in self._envelope.seen.get(step.quantity.name, ()) if isinstance(value, int)]
        return min([abs(value - step.value) for value in seen], default=0) if isinstance(step.value, int) else 0

    def _tell_explanations_apart(self, chosen: Mapping[Condition, set[int]]) -> bool:
        """Repeats a step that passed, on bases where it breaks only some of the conditions that could explain it."""
        lab, asked = self._lab, False
        # Of the steps of one quantity that one condition explains, the one nearest to the repro.
        steps: dict[tuple[Condition, str], Step] = {}
        for step, numbers in sorted(lab.passing_after.items(), key=lambda item: self._distance(item[0])):
            for condition in self._envelope.explanations(numbers) if numbers else ():
                if condition in chosen:
                    steps.setdefault((condition, step.quantity.name), step)
        for step in dict.fromkeys(steps.values()):
            while self._told_apart[step] < _TRIES_TO_TELL_APART:
                self._told_apart[step] += 1
                rivals = self._envelope.explanations(lab.passing_after[step])
                if len(rivals) < 2 or not (ways := self._ways_that_split(step, rivals, chosen)):
                    self._told_apart[step] = _TRIES_TO_TELL_APART
                    break
                lab.take(step, ways)
                asked = True
        return asked

    def _ways_that_split(self, step: Step, rivals: Sequence[Condition], chosen: Iterable[Condition]) -> list[Variant]:
        others = [one for one in chosen if one not in rivals]

        def broken(variant: Variant) -> int:
            count = len([one for one in rivals if not variant.meets([one])])
            return count if count and variant.meets(others) else len(rivals)

        best, fewest = None, len(rivals)
        for base in self._bases(step):
            for variant in islice(self._lab.ways(base, step), 2):
                if (count := broken(variant)) < fewest:
                    best, fewest = base, count
            if fewest == 1:
                break
        ways = islice(self._lab.ways(best, step), 6) if best else ()
        return [variant for variant in ways if broken(variant) <= fewest]

    def _challenge(self, chosen: Collection[Condition]) -> bool:
        """A condition may only be what it takes for the bug to show. Then some larger case fails without it."""
        lab = self._lab
        for condition in [one for one in chosen if one not in self._upheld and self._challenged[one.quantity] < 4]:
            quantity, others = (
                self._envelope.quantities[condition.quantity],
                [one for one in chosen if one != condition],
            )
            self._challenged[quantity.name] += 1
            self._upheld.add(condition)
            bases = [base for base in lab.failing if quantity_named(quantity.name, base.view) is quantity]
            richest = sorted(bases, key=self._richness, reverse=True)[: 2 * _CHALLENGES]
            tries = 0
            for base in shuffled(self._c, richest):
                for value in shuffled(self._c, values_outside(condition, quantity, base[quantity.name])[:2])[:1]:
                    step = Step(quantity, value)
                    ways = (
                        way
                        for way in islice(lab.ways(base, step), 4)
                        if way.meets(others) and not way.meets([condition])
                    )
                    if (fails := lab.take(step, islice(ways, 2))) is True:
                        return True
                    tries += 0 if fails is None else 1
                if tries == _CHALLENGES:
                    break
            if tries:
                return True
        return False

    def _richness(self, variant: Variant) -> int:
        """In how many sizes it differs from the repro."""
        sizes = [name for name, one in self._envelope.quantities.items() if one.kind is Kind.SIZE]
        return len([name for name in sizes if variant[name] != self._lab.repro[name]])

    def _find_an_edge(self, chosen: Mapping[Condition, set[int]]) -> bool:
        """Closes the gap between a bound and the nearest passing case, or tries the other side of any condition."""
        for condition, numbers in chosen.items():
            quantity, bound = self._envelope.quantities[condition.quantity], edge_of(condition)
            nearest = nearest_passing(condition, [self._envelope.passing[at] for at in numbers])
            if bound is None or nearest is None or abs(bound - nearest) < 2 or quantity.span[1] > 1 << 128:
                continue
            step, others = Step(quantity, between(bound, nearest)), [one for one in chosen if one != condition]
            if step in self._edges_tried:
                continue
            self._edges_tried.add(step)
            for base in (
                [self._base, self._lab.repro, *self._bases(step)[:_BASES]] if self._applies(step, self._base) else ()
            ):
                ways = [way for way in islice(self._lab.ways(base, step), 4) if way[quantity.name] == step.value]
                if ways := [way for way in ways if way.meets(others)]:
                    self._lab.take(step, ways)
                    return True
        return False

    def _check(self) -> None:
        """Counts how many new cases within the conditions fail, each with one try."""
        lab, conditions = self._lab, list(self._envelope.fewest())
        self.failed = self.tried = 0
        for _ in range(4 * _CHECKS if self._harmless else 0):
            step, base = self._c.pick(self._harmless), self._c.pick(lab.failing)
            if self.tried == _CHECKS:
                return
            if not self._applies(step, base) or step.quantity.theme in ("the operator", "the checks"):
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


def edge_of(condition: Condition) -> int | None:
    return condition.most if condition.least is None else condition.least


def nearest_passing(condition: Condition, passing: Iterable[Variant]) -> int | None:
    values = [
        value for one in passing if isinstance(value := one[condition.quantity], int) and not condition.holds(value)
    ]
    return (min if condition.least is None else max)(values, default=None)
