"""Regularities in a node's arrays, for which code takes a shortcut."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

from whgfuzz_oracle.field_types import ArrayOf
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv

from .fields import entries_of
from .lists import Numbers
from .quantity import NO, Quantity, flag
from .spot import Spot
from .view import View

Rows = Sequence[Sequence[int]]
# Any shorter list is regular by chance.
_LEAST_ENTRIES = 4


def _has_a_zero_filter(filters: Rows) -> bool:
    return len(filters) > 1 and not all(map(any, filters))


def _has_a_cancelling_filter(filters: Rows) -> bool:
    return any(any(one) and not sum(one) for one in filters)


def _has_equal_filters(filters: Rows) -> bool:
    return len(filters[0]) > 1 and len(set(map(tuple, filters))) < len(filters)


def _rises(rows: Rows) -> bool:
    (entries,) = rows
    return len(entries) >= _LEAST_ENTRIES and entries[0] < entries[-1] and all(a <= b for a, b in pairwise(entries))


def _is_odd(rows: Rows) -> bool:
    (entries,) = rows
    return len(entries) >= _LEAST_ENTRIES and any(entries) and all(a == -b for a, b in zip(entries, entries[::-1]))


_OF_FILTERS = {
    "zero_filter": _has_a_zero_filter,
    "cancelling_filter": _has_a_cancelling_filter,
    "equal_filters": _has_equal_filters,
}
_OF_A_TABLE = {"_rises": _rises, "_is_odd": _is_odd}
REGULARITIES = *_OF_FILTERS, *_OF_A_TABLE


def _rows_of(op: Operator, field: str) -> Rows:
    return op.filters() if isinstance(op, Conv) else [getattr(op, field)]


def _measure(field: str, holds: Callable[[Rows], bool], view: View) -> bool | None:
    """None without it, so that its lack is never taken for a condition."""
    return (bool(getattr(view.op, field)) and holds(_rows_of(view.op, field))) or None


def _spoil(field: str, numbers: Numbers, spot: Spot, word: str) -> Iterator[Spot]:
    """Only away from it, by one entry of each row."""
    rows = [list(row) for row in _rows_of(spot.op, field)]
    for step in (1, -1) if word == NO and all(rows) else ():
        spoilt = [[max(row) + 1 + at if step > 0 else min(row) - 1 - at, *row[1:]] for at, row in enumerate(rows)]
        yield from numbers.write(spot, [entry for row in spoilt for entry in row])


def regularity_quantities(kind: type[Operator]) -> Iterator[Quantity]:
    for field, type_ in kind.fields():
        if isinstance(type_, ArrayOf):
            numbers = entries_of(field, type_)
            tests = _OF_FILTERS if kind is Conv else {field + name: test for name, test in _OF_A_TABLE.items()}
            for name, holds in tests.items():
                turn = partial(_spoil, field, numbers)
                yield flag(
                    name, numbers.theme, partial(_measure, field, holds), turn, is_derived=True, is_of_values=True
                )
