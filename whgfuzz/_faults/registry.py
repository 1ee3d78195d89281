"""The catalogue, and the decorator that fills it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from .runtime import Runtime

_Class = TypeVar("_Class", bound=type[Runtime])


class Fault(Struct, frozen=True):
    """One way to get WHG1 wrong."""

    name: str
    kind: str
    sentence: str  # reads after "behaves like: "
    ops: frozenset[str]  # only a graph with one of these is affected; empty when any graph may be
    needs_history: bool  # shows only after earlier requests to the same process


CATALOGUE: dict[str, Fault] = {}
CLASSES: dict[str, type[Runtime]] = {}

SCALING = "conv", "rq"
DECAYING = "sigmoid", "elu"


class Kind:
    """`@Kind(kind)(name, sentence, *ops)` enters a subclass of Runtime in the catalogue."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __call__(self, name: str, sentence: str, *ops: str, needs_history: bool = False) -> Callable[[_Class], _Class]:
        def register(cls: _Class) -> _Class:
            if name in CATALOGUE:
                raise ValueError(f"two faults are named {name!r}")
            CATALOGUE[name] = Fault(name, self.kind, sentence, frozenset(ops), needs_history)
            CLASSES[name] = cls
            return cls

        return register
