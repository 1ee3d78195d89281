"""An integer that notes what an operator's arithmetic does with it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

_WIDTHS = 31, 53, 63, 127


class Route:
    """The outcome of each comparison, and the widest value met. Two inputs with different routes lie across an edge."""

    def __init__(self) -> None:
        self.outcomes: list[bool] = []
        self.bits = 0

    def key(self) -> tuple[int, ...]:
        return bisect_left(_WIDTHS, self.bits), *self.outcomes


class Watched(int):
    route: Route

    __hash__ = int.__hash__

    def __bool__(self) -> bool:
        return self != 0


def watched(value: Any, route: Route) -> Any:
    if type(value) is tuple:
        return tuple([watched(part, route) for part in value])
    if type(value) is not int:
        return value
    route.bits = max(route.bits, value.bit_length())
    result = Watched(value)
    result.route = route
    return result


def _arithmetic(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: watched(method(self, *others), self.route)


def _comparison(method: Callable[..., Any]) -> Callable[..., Any]:
    def compare(self: Watched, other: object) -> Any:
        outcome = method(self, other)
        self.route.outcomes.append(outcome is True)
        return outcome

    return compare


_BINARY = "add", "sub", "mul", "floordiv", "mod", "divmod", "pow", "lshift", "rshift", "and", "or", "xor"
for _name in (*_BINARY, *[f"r{name}" for name in _BINARY], "neg", "pos", "abs", "invert"):
    setattr(Watched, f"__{_name}__", _arithmetic(getattr(int, f"__{_name}__")))
for _name in "lt", "le", "gt", "ge", "eq", "ne":
    setattr(Watched, f"__{_name}__", _comparison(getattr(int, f"__{_name}__")))
