"""Quantities of a list of numbers: its ends, its width, its zeros, and whether they differ."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.integers import I64, Span, clip, signed, signed_bits

from .quantity import NO, Kind, Quantity, flag
from .spot import MOST_VALUES, Spot
from .view import View

ZERO_RUN = "_zero_run"


class Numbers(Struct, frozen=True):
    """Some numbers of a node. `read` gives None where there are none, and `write` the ways to put others there."""

    theme: str
    read: Callable[[View], Sequence[int] | None]
    held: Callable[[Spot], Sequence[int] | None]
    write: Callable[[Spot, list[int]], Iterable[Spot]]
    span: Span = I64
    is_of_values: bool = True


def scaled(values: Sequence[int], bits: int) -> list[int]:
    """Times 2^bits. No value becomes 0 on the way down, since a 0 would hide most bugs."""
    if bits >= 0:
        return [value << bits for value in values]
    return [value >> -bits or min(value, 1) for value in values]


def _with_end(values: Sequence[int], pick: Callable[..., int], wanted: int) -> list[int]:
    """Those at this end move to the wanted value, and any that would pass it stop there."""
    end, hold = pick(values), min if pick is max else max
    return [wanted if value == end else hold(value, wanted) for value in values]


def _turn_end(numbers: Numbers, pick: Callable[..., int], spot: Spot, wanted: int) -> Iterator[Spot]:
    """If that makes unequal values equal, which hides many bugs, the next way moves all of the list.

    To the other sign, only every other value goes at first, since a bug may need just one of the old sign.
    """
    if not (values := numbers.held(spot)):
        return
    crosses_zero = pick(wanted, 0) == wanted and pick(*values, 0) not in values
    if crosses_zero and len(values) > 1:
        yield from islice(numbers.write(spot, [wanted if at % 2 else value for at, value in enumerate(values)]), 1)
    yield from numbers.write(spot, moved := _with_end(values, pick, wanted))
    if len(set(moved)) < len(set(values)):
        by = wanted - pick(values)
        yield from numbers.write(spot, [value + by for value in values])


def _turn_bits(numbers: Numbers, spot: Spot, bits: int) -> Iterator[Spot]:
    if values := numbers.held(spot):
        room = signed(bits)
        yield from numbers.write(spot, [clip(one, room) for one in scaled(values, bits - signed_bits(values))])


def _turn_differ(numbers: Numbers, spot: Spot, word: str) -> Iterator[Spot]:
    values = numbers.held(spot)
    if values and len(values) > 1:
        largest = max(values, key=abs)
        other = largest - 1 if largest > 1 else largest + 1 if largest != -1 else -2
        yield from numbers.write(spot, [largest if word == NO or at % 3 == 0 else other for at in range(len(values))])


def _longest_zero_run(values: Sequence[int] | Array | None) -> int | None:
    """None without a zero, so that having none is never taken for a condition."""
    if values is None or 0 not in values:
        return None
    others = np.flatnonzero(np.asarray(values) != 0)
    return int(np.diff(others, prepend=-1, append=len(values)).max()) - 1


def _turn_zero_run(numbers: Numbers, spot: Spot, most: int) -> Iterator[Spot]:
    """Only down. A run is broken by 1, or else by the largest value, which is sure to be within the range."""
    values = numbers.held(spot)
    if not values or (_longest_zero_run(values) or 0) <= most:
        return
    for filler in dict.fromkeys((1, max(values, key=abs) or -1)):
        broken, run = list(values), 0
        for at, value in enumerate(values):
            run = 0 if value else run + 1
            if run > most:
                broken[at], run = filler, 0
        yield from numbers.write(spot, broken)


def zero_run_quantity(name: str, numbers: Numbers, whole: Callable[[View], Sequence[int] | Array | None]) -> Quantity:
    """Code that skips zeros can skip too much, and a shrunk case is mostly zeros."""
    turn = partial(_turn_zero_run, numbers)
    return Quantity(
        name + ZERO_RUN,
        Kind.NUMBER,
        numbers.theme,
        lambda view: _longest_zero_run(whole(view)),
        turn,
        span=(0, MOST_VALUES),
        is_of_values=True,
    )


def list_quantities(name: str, numbers: Numbers) -> Iterator[Quantity]:
    def of(summary: Callable[[Sequence[int]], Any]) -> Callable[[View], Any]:
        return lambda view: summary(values) if (values := numbers.read(view)) else None

    # It comes first, since making the values equal also moves an end, which would then seem to be the cause.
    differ = of(lambda values: min(values) != max(values))
    yield flag(f"{name}_varies", numbers.theme, differ, partial(_turn_differ, numbers), is_of_values=True)
    number = partial(Quantity, kind=Kind.NUMBER, theme=numbers.theme, is_of_values=numbers.is_of_values)
    for pick in max, min:
        turn = partial(_turn_end, numbers, pick)
        yield number(f"{name}_{pick.__name__}", measure=of(pick), turn=turn, span=numbers.span)
    turn = partial(_turn_bits, numbers)
    yield number(f"{name}_bits", measure=of(signed_bits), turn=turn, span=(2, 64), is_derived=True)
