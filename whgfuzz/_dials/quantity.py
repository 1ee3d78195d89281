"""What a quantity is."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, TypeAlias

from msgspec import Struct

from whgfuzz_oracle.integers import I64, Span

from .spot import Spot
from .view import View

Value: TypeAlias = int | str
Turn: TypeAlias = Callable[[Spot, Any], Iterable[Spot]]
YES, NO, NONE = "yes", "no", "none"
# It starts the name of a quantity of the node that feeds this one.
FEEDER = "feeder."


class Kind(Enum):
    # A count, whose remainders matter too.
    SIZE = "size"
    NUMBER = "number"
    # One of a few `options`, which have no order.
    CHOICE = "choice"


class Quantity(Struct, frozen=True):
    """`measure` gives None where there is no such thing. `turn` gives ways to set it, the gentlest first.

    A way may miss the wanted value or move other quantities, so whoever needs to know measures again.
    """

    name: str
    kind: Kind
    # What it is a part of, in words.
    theme: str
    measure: Callable[[View], Value | None]
    turn: Turn
    span: Span = I64
    options: tuple[Value, ...] = ()
    # It follows from others, which are turned in its place until a question is about it.
    is_derived: bool = False
    # It goes by the weights or the inputs, so drawing those again would undo a turn.
    is_of_values: bool = False
    # Only a case at some limit has it, and no turn brings another case there.
    is_of_a_limit: bool = False


def without_its_block(name: str) -> str:
    """`second.shift` plays the part of `shift`."""
    return (FEEDER if name.startswith(FEEDER) else "") + name.rpartition(".")[2]


def yes_if(holds: object) -> str:
    return YES if holds else NO


def flag(name: str, theme: str, holds: Callable[[View], object], turn: Turn, **options: bool) -> Quantity:
    """`holds` gives None where there is no such thing."""

    def measure(view: View) -> str | None:
        return None if (found := holds(view)) is None else yes_if(found)

    return Quantity(name, Kind.CHOICE, theme, measure, turn, options=(NO, YES), **options)  # type: ignore[arg-type]
