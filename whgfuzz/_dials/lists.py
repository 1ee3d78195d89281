"""Quantities of a list of numbers: its ends, its width, and whether they differ."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from whgfuzz_oracle.integers import I64, Span, clip, signed, signed_bits

from .quantity import NO, Kind, Quantity, flag
from .spot import Spot
from .view import View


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
    if values := numbers.held(spot):
        yield from numbers.write(spot, _with_end(values, pick, wanted))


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


def list_quantities(name: str, numbers: Numbers, *, can_differ: bool = True) -> Iterator[Quantity]:
    def of(summary: Callable[[Sequence[int]], Any]) -> Callable[[View], Any]:
        return lambda view: summary(values) if (values := numbers.read(view)) else None

    number = partial(Quantity, kind=Kind.NUMBER, theme=numbers.theme, is_of_values=numbers.is_of_values)
    for pick in max, min:
        turn = partial(_turn_end, numbers, pick)
        yield number(f"{name}_{pick.__name__}", measure=of(pick), turn=turn, span=numbers.span)
    turn = partial(_turn_bits, numbers)
    yield number(f"{name}_bits", measure=of(signed_bits), turn=turn, span=(2, 64), is_derived=True)
    if can_differ:
        differ = of(lambda values: min(values) != max(values))
        yield flag(f"{name}_varies", numbers.theme, differ, partial(_turn_differ, numbers), is_of_values=True)
