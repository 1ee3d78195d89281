"""A node's intermediate quantities at load: the span of each, and its limits."""

from contextvars import ContextVar
from typing import Any, NamedTuple, Self

from .integers import I32, I64, Span


class Limit(NamedTuple):
    """What a stage must lie within for the graph to load, and for it to fit acc32. None sets no limit."""

    load: Span | None = None
    acc32: Span | None = None


RESULT = "y"
MACHINE_WORD = Limit(I64, I32)


class Source(tuple[int, int]):
    """A source's interval, as the pair (lo, hi), and its number of channels."""

    channels: int

    def __new__(cls, span: Span, channels: int) -> Self:
        source = super().__new__(cls, span)
        source.channels = channels
        return source

    @property
    def lo(self) -> int:
        return self[0]

    @property
    def hi(self) -> int:
        return self[1]

    @property
    def magnitude(self) -> int:
        return max(-self[0], self[1])


class Stages(dict[str, Span]):
    """Each span is the hull over the channels. The result is always there, unless the node has an `unmet` need."""

    limits: dict[str, Limit]
    unmet: str | None = None

    def note(self, name: str, span: Span, limit: Limit | None = None) -> None:
        earlier = self.get(name, span)
        self[name] = min(earlier[0], span[0]), max(earlier[1], span[1])
        if limit:
            self.limits[name] = limit


# The operator whose `bounds` is running, and what it has declared so far.
BOUNDING: ContextVar[tuple[Any, Stages]] = ContextVar("bounding")


def being_bounded() -> tuple[Any, Stages]:
    if (found := BOUNDING.get(None)) is None:
        raise TypeError("this can only be called while an operator's bounds() runs")
    return found
