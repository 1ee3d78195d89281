"""Tensors as tables of numbers, cut down to a window when they are large."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress, count, islice
from math import prod
from operator import ne

from msgspec import Struct

from whgfuzz_oracle.values import Tensor

from ..._core.differences import position_of

_MOST_ROWS, _MOST_COLUMNS, _ROW_CHARACTERS = 10, 10, 48
_MOST_DIGITS, _MOST_AXES, _MOST_MISMATCHES = 24, 8, 6


class Cell(Struct):
    text: str
    differs: bool


class Grid(Struct, kw_only=True):
    """A row for each channel and height. A tensor that is not of rank 3, or does not fill its shape, is flat."""

    shape: str
    size: int
    corner: str
    columns: range
    rows: list[tuple[str, list[Cell]]]

    @property
    def shown(self) -> int:
        return sum(len(cells) for _, cells in self.rows)


class Mismatch(Struct):
    position: str
    expected: str
    actual: str
    excess: str


class Comparison(Struct, kw_only=True):
    """A side is None when it has no such output. With equal shapes, `focus` is the first element that differs."""

    expected: Grid | None
    actual: Grid | None
    wrong_shape: bool = False
    differing: int = 0
    focus: int = 0
    mismatches: list[Mismatch] = []


def number_text(value: int) -> str:
    # Python declines to print an integer of thousands of digits.
    if value.bit_length() > 10_000:
        return f"{'-' if value < 0 else ''}({value.bit_length():,} bits)"
    text = str(value)
    return text if len(text) <= _MOST_DIGITS else f"{text[:8]}\u2026({len(text.lstrip('-'))} digits)"


def _shape_text(shape: tuple[int, ...]) -> str:
    more = [f"\u2026 {len(shape):,} axes"] * (len(shape) > _MOST_AXES)
    return f"[{', '.join([*map(number_text, shape[:_MOST_AXES]), *more])}]"


def _is_regular(tensor: Tensor) -> bool:
    return len(tensor.shape) == 3 and min(tensor.shape) > 0 and prod(tensor.shape) == len(tensor.data)


def _around(centre: int, most: int, extent: int) -> range:
    start = max(min(centre - most // 2, extent - most), 0)
    return range(start, min(start + most, extent))


def grid_of(tensor: Tensor, other: Tensor | None = None, focus: int = 0) -> Grid:
    """`other` has the same shape, and the window lies around the element `focus`; both give the same window."""
    data, regular = tensor.data, _is_regular(tensor)
    others = other.data if other else data
    nearby = _around(focus, _MOST_ROWS * _MOST_COLUMNS, len(data))
    digits = max((len(number_text(values[at])) for values in (data, others) for at in nearby), default=1)
    fitting = max(min(_ROW_CHARACTERS // (digits + 2), _MOST_COLUMNS), 2)
    width = tensor.shape[2] if regular else min(fitting, len(data) or 1)
    columns = _around(focus % width, fitting, width)
    rows = []
    for row in _around(focus // width, _MOST_ROWS, -(-len(data) // width)):
        label = "{}, {}".format(*divmod(row, tensor.shape[1])) if regular else str(row * width)
        places = [at for column in columns if (at := row * width + column) < len(data)]
        rows.append((label, [Cell(number_text(data[at]), data[at] != others[at]) for at in places]))
    corner = "c, y \\ x" if regular else "index +"
    return Grid(shape=_shape_text(tensor.shape), size=len(data), corner=corner, columns=columns, rows=rows)


def _differing(expected: Tensor, actual: Tensor) -> Iterator[int]:
    return compress(count(), map(ne, expected.data, actual.data))


def _mismatch(expected: Tensor, actual: Tensor, at: int) -> Mismatch:
    want, have = expected.data[at], actual.data[at]
    position = position_of(at, expected.shape) if _is_regular(expected) else at
    return Mismatch(
        str(position), number_text(want), number_text(have), ("+" if have > want else "") + number_text(have - want)
    )


def compare(expected: Tensor | None, actual: Tensor | None) -> Comparison:
    if expected is None or actual is None:
        return Comparison(expected=grid_of(expected) if expected else None, actual=grid_of(actual) if actual else None)
    if expected.shape != actual.shape or len(expected.data) != len(actual.data):
        return Comparison(expected=grid_of(expected), actual=grid_of(actual), wrong_shape=True)
    first = list(islice(_differing(expected, actual), _MOST_MISMATCHES))
    focus = first[0] if first else 0
    return Comparison(
        expected=grid_of(expected, actual, focus),
        actual=grid_of(actual, expected, focus),
        differing=sum(map(ne, expected.data, actual.data)),
        focus=focus,
        mismatches=[_mismatch(expected, actual, at) for at in first],
    )
