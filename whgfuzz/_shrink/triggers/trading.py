"""The experiment that finds a limit on a product of sizes: less of one size is made up for by more of another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, product
from math import prod
from typing import NamedTuple

from ..._dials.products import product_of
from ..._dials.quantity import Quantity
from .lab import Lab, Step
from .variants import Variant

# Each is one factor, under the names that it may go by. Where the results fit several, the first is taken.
_OF_A_CONV = (
    ("groups",), ("group_in_channels",), ("group_out_channels",), ("kernel_h",), ("kernel_w",),
    ("in_height", "out_height"), ("in_width", "out_width"),
)  # fmt: skip
_OF_ANOTHER = ("in_channels",), ("in_height", "out_height"), ("in_width", "out_width")
_UNDER_A_KERNEL = {"kernel_h": "in_height", "kernel_w": "in_width"}
# These products are quantities already.
_NAMED = (
    {"groups", "group_in_channels"},
    {"groups", "group_out_channels"},
    {"kernel_h", "kernel_w"},
    {"group_in_channels", "kernel_h", "kernel_w"},
    {"out_height", "out_width"},
    {"in_channels", "out_height", "out_width"},
    {"groups", "group_out_channels", "out_height", "out_width"},
)
# With another factor 4 times as large, half of the largest gives twice the product, and an eighth gives half of it.
# The margin is for an offset, which is only about a product.
_RAISED, _ENOUGH, _TOO_LITTLE = 4, 2, 8
_LEAST_PIVOT, _LEAST_PRODUCT = 6, 24


class Traded(NamedTuple):
    quantity: Quantity
    failing: list[Variant]
    passing: list[Variant]


def _size(variant: Variant, name: str) -> int:
    return size if isinstance(size := variant[name], int) else 0


class _Trading:
    def __init__(self, lab: Lab, base: Variant) -> None:
        self._lab, self._base, self._quantities = lab, base, lab.envelope.quantities
        factors = _OF_A_CONV if "terms" in self._quantities else _OF_ANOTHER
        self._factors = [names for names in factors if all(name in self._quantities for name in names)]
        self._failing: list[Variant] = []
        self._passing: list[Variant] = []

    def _with(self, base: Variant, name: str, size: int) -> Iterator[Variant]:
        quantity = self._quantities[name]
        is_allowed = size <= max(quantity.span[1], _size(base, name))
        ways = self._lab.ways(base, Step(quantity, size)) if is_allowed else iter(())
        return (way for way in islice(ways, 4) if way[name] == size)

    def _results(self, base: Variant, name: str, size: int) -> tuple[Variant | None, Variant | None]:
        """A way that fails, or else one that passes."""
        outcomes = {}
        for way in self._with(base, name, size):
            outcomes[self._lab.outcome(way)] = way
            if True in outcomes:
                return way, None
        return None, outcomes.get(False)

    def _raised(self, name: str) -> Iterator[Variant]:
        """A larger kernel takes a larger source, or else padding. Either could be what the bug goes by."""
        for raised in islice(self._with(self._base, name, _RAISED * _size(self._base, name)), 1):
            yield raised
            if (extent := _UNDER_A_KERNEL.get(name)) and raised[extent] != self._base[extent]:
                yield from islice(self._with(raised, extent, _size(self._base, extent)), 1)

    def _trade(self, pivot: str, other: str) -> None:
        size = _size(self._base, pivot)
        for raised in self._raised(other):
            failing, passing = self._results(raised, pivot, -(-size // _ENOUGH))
            if failing:
                # If it fails with any size at all, the other factor needs no help, or has a bug of its own.
                _, passing = self._results(raised, pivot, max(size // _TOO_LITTLE, 1))
                self._failing += [failing] if passing else []
            self._passing += [passing] if passing else []

    def _misfits(self, names: Sequence[str]) -> int:
        """The passing cases whose product is as large as a failing one's."""
        least = min(prod(_size(one, name) for name in names) for one in (self._base, *self._failing))
        return len([one for one in self._passing if prod(_size(one, name) for name in names) >= least])

    def _best_fit(self, pivot: str) -> Sequence[str]:
        choices = product(*[names if pivot in names else ("", *names) for names in self._factors])
        options = [names for choice in choices if len(names := list(filter(None, choice))) > 1]
        return min(options, key=lambda names: (self._misfits(names), set(names) not in _NAMED, len(names)))

    def run(self) -> Traded | None:
        largest = (max(names, key=partial(_size, self._base)) for names in self._factors)
        sizes = {name: _size(self._base, name) for name in largest}
        if max(sizes.values(), default=0) < _LEAST_PIVOT or prod(sizes.values()) < _LEAST_PRODUCT:
            return None
        pivot = max(sizes, key=sizes.__getitem__)
        _, halved = self._results(self._base, pivot, -(-sizes[pivot] // _ENOUGH))
        if halved is None:
            return None
        self._passing.append(halved)
        for other in sizes:
            if other != pivot:
                self._trade(pivot, other)
        if not self._failing or set(names := self._best_fit(pivot)) in _NAMED:
            return None
        return Traded(product_of(tuple([self._quantities[name] for name in names])), self._failing, self._passing)


def traded(lab: Lab, base: Variant) -> Traded | None:
    """The product that the bug goes by, if it has no name yet, with the cases that show it."""
    return _Trading(lab, base).run()
