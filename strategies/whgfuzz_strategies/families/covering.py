"""Few rows that hold every combination of any two or three factors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any


def covering(strength: int, *factors: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Rows in which any `strength` factors take all of their values together.

    Each row is a polynomial over a prime field, and each factor reads it at another point. Any `strength` readings
    fix the polynomial, so each set of them occurs once. The last factor reads the point at infinity.
    """
    least = max(len(factors) - 1, *map(len, factors))
    order = next(prime for prime in (2, 3, 5, 7, 11, 13) if prime >= least)
    for terms in product(range(order), repeat=strength):
        levels = [sum(term * at**power for power, term in enumerate(terms)) % order for at in range(len(factors) - 1)]
        yield tuple([factor[level % len(factor)] for factor, level in zip(factors, [*levels, terms[-1]])])
