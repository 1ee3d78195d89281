"""What an operator's arithmetic may call."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from math import isqrt
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import integers
from .integers import FLOOR, TIES_EVEN, TIES_UP, Span
from .stages import RESULT, Limit, being_bounded
from .values import FIELD_RANGE, GEOMETRY_MISMATCH

T = TypeVar("T")

# Stands for the missing end of a limit that has only one.
_FAR = 1 << 4096


class Unmet(Exception):
    def __init__(self, reason: str, code: str) -> None:
        super().__init__(reason, code)
        self.reason, self.code = reason, code


def need(condition: object, reason: str, *, code: str = FIELD_RANGE) -> None:
    """Refuses the load or the decode unless the condition holds. `code` counts only in `at` and `evaluate`."""
    if not condition:
        if code not in (FIELD_RANGE, GEOMETRY_MISMATCH):
            raise ValueError(f"a decode is refused with {FIELD_RANGE} or {GEOMETRY_MISMATCH}, not {code!r}")
        raise Unmet(reason, code)


def exact_span(span: Any) -> Span:
    if not isinstance(span, tuple | list) or len(span) != 2:
        raise TypeError(f"an interval is a pair (lo, hi), not {span!r}")
    lo, hi = span
    if not (isinstance(lo, int) and isinstance(hi, int)):
        raise TypeError(f"an interval's ends must be Python's own integers, which are exact, not {lo!r} and {hi!r}")
    if lo > hi:
        raise ValueError(f"the interval [{lo}, {hi}] has its ends crossed")
    return int(lo), int(hi)


def _between(least: int | None, most: int | None) -> Span | None:
    if least is None and most is None:
        return None
    return -_FAR if least is None else operator.index(least), _FAR if most is None else operator.index(most)


def is_real_end(end: int) -> bool:
    return abs(end) != _FAR


def stage(
    name: str,
    span: Sequence[int],
    *,
    least: int | None = None,
    most: int | None = None,
    acc32_least: int | None = None,
    acc32_most: int | None = None,
) -> Span:
    """Names an interval, in `bounds`. Past `least` or `most` the load is refused, and past the others acc32 is lost."""
    if name == RESULT:
        raise ValueError(f"{RESULT!r} names the result, which bounds() returns")
    checked = exact_span(span)
    _, stages = being_bounded()
    stages.note(name, checked, Limit(_between(least, most), _between(acc32_least, acc32_most)))
    return checked


class Division(NamedTuple):
    """One use of a rounding helper. The divisor is positive."""

    dividend: int
    divisor: int
    mode: int

    @property
    def is_tie(self) -> bool:
        return 2 * (self.dividend % self.divisor) == self.divisor


_DIVISIONS: ContextVar[list[Division] | None] = ContextVar("divisions", default=None)
_RADICANDS: ContextVar[list[int] | None] = ContextVar("radicands", default=None)


@contextmanager
def _watching(record: ContextVar[list[T] | None]) -> Iterator[list[T]]:
    seen: list[T] = []
    token = record.set(seen)
    try:
        yield seen
    finally:
        record.reset(token)


def watching_divisions() -> AbstractContextManager[list[Division]]:
    return _watching(_DIVISIONS)


def watching_roots() -> AbstractContextManager[list[int]]:
    """Gives what each was taken of."""
    return _watching(_RADICANDS)


def floor_root(value: int) -> int:
    if (radicands := _RADICANDS.get()) is not None:
        radicands.append(value)
    return isqrt(value)


def _check_rounded(value: object, by: object, mode: int) -> None:
    if not (isinstance(value, int) and isinstance(by, int)):
        raise TypeError(f"only Python's own integers are rounded exactly, not {value!r} and {by!r}")
    if mode not in (FLOOR, TIES_UP, TIES_EVEN):
        raise ValueError(f"the rounding mode is 0 (floor), 1 (ties up) or 2 (ties to even), not {mode!r}")


def round_shift(value: Any, shift: Any, mode: int) -> Any:
    """value / 2^shift, rounded. Takes integers, or arrays of them."""
    if isinstance(value, np.ndarray) or isinstance(shift, np.ndarray):
        return np.frompyfunc(round_shift, 3, 1)(value, shift, mode)
    _check_rounded(value, shift, mode)
    if (divisions := _DIVISIONS.get()) is not None:
        divisions.append(Division(value, 1 << shift, mode))
    return integers.round_shift(value, shift, mode)


def round_divide(value: Any, divisor: Any, mode: int) -> Any:
    """value / divisor, rounded. Takes integers, or arrays of them."""
    if isinstance(value, np.ndarray) or isinstance(divisor, np.ndarray):
        return np.frompyfunc(round_divide, 3, 1)(value, divisor, mode)
    _check_rounded(value, divisor, mode)
    if divisor < 0:
        value, divisor = -value, -divisor
    quotient, remainder = divmod(value, divisor)
    if (divisions := _DIVISIONS.get()) is not None:
        divisions.append(Division(value, divisor, mode))
    if mode == FLOOR or 2 * remainder < divisor:
        return quotient
    stays_even = mode == TIES_EVEN and 2 * remainder == divisor and quotient % 2 == 0
    return quotient if stays_even else quotient + 1


def exact(values: Any, *shape: int) -> NDArray[Any]:
    """An array of Python's own integers, on which nothing wraps. With a shape, it is reshaped or filled."""
    array = np.array(values, dtype=object)
    if not shape:
        return array
    return array.reshape(shape) if array.ndim else np.full(shape, values, dtype=object)


def padded(array: NDArray[Any], height: int, width: int, value: int = 0) -> NDArray[Any]:
    """With this many rows of the value above and below, and columns on each side. np.pad would add NumPy's integers."""
    channels, rows, columns = array.shape
    result = exact(value, channels, rows + 2 * height, columns + 2 * width)
    result[:, height : height + rows, width : width + columns] = array
    return result
