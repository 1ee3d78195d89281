"""The plans that each of a spec's operators gets."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple, TypeAlias

from ...families.family import Builder, Plan
from ..sample import Own

# The values of one argument, or a function that gives them for an operator.
Axis: TypeAlias = Iterable[Any] | Callable[[Own], Iterable[Any]]


class _Template(NamedTuple):
    family: str
    builder: Builder
    axes: tuple[Axis, ...]


_TEMPLATES: list[_Template] = []


def for_each_operator(family: str, *axes: Axis) -> Callable[[Builder], Builder]:
    """The builder takes the choices, the operator, and a value from each axis."""

    def register(builder: Builder) -> Builder:
        _TEMPLATES.append(_Template(family, builder, axes))
        return builder

    return register


def plans_for(own: Own) -> Iterator[tuple[str, Plan]]:
    for family, builder, axes in _TEMPLATES:
        for arguments in product(*[axis(own) if callable(axis) else axis for axis in axes]):
            yield family, Plan(builder, (own, *arguments), operators=frozenset({own.name}))


def each_source(own: Own) -> range:
    return range(min(own.source_counts[0], 3))


def each_operator(own: Own) -> tuple[str, ...]:
    return own.spec.names


def each_place(own: Own) -> list[tuple[int, int]]:
    """A number of sources, and one of those sources."""
    counts = sorted({*own.source_counts[:3], *own.source_counts[-1:]})
    return [(count, source) for count in counts if count <= 32 for source in sorted({*range(min(count, 4)), count - 1})]
