"""The cases that a corpus must exercise. Each module lists some, and has a `find` that sees which a vector meets."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from functools import cache
from importlib import import_module

from msgspec import Struct

from whgfuzz_oracle.solve import Solution

from ..work import Allowance, Work, work_of
from .evidence import Evidence
from .registry import GRAPH, OBLIGATIONS, Obligation

__all__ = ["GRAPH", "OBLIGATIONS", "Obligation", "examine", "obligations_met"]


class _Finder(Struct):
    find: Callable[[Evidence], None]
    names: frozenset[str]


def _finder_in(module: str) -> _Finder:
    """Importing a module lists its obligations, so it must come after the modules that it imports."""
    earlier = set(OBLIGATIONS)
    find = import_module(f"{__name__}.{module}").find
    return _Finder(find, frozenset(OBLIGATIONS.keys() - earlier))


_WITHOUT_VALUES = [_finder_in(module) for module in ("malformed", "limits", "intervals", "shapes")]
_IN_VALUES = [
    _finder_in(module)
    for module in (
        "checks", "rounding", "requant", "convolution", "sizes", "tables", "exponentials", "norms", "extremes",
        "wiring", "state",
    )
]  # fmt: skip


def examine(solution: Solution, wanted: Collection[str], work: Work, allowance: Allowance, most_each: int) -> Evidence:
    """Looks for the names in `wanted`. No one of them may spend more than `most_each` on its tries."""
    evidence = Evidence(solution, wanted, work, allowance, most_each)
    for finder in _WITHOUT_VALUES:
        if not finder.names.isdisjoint(wanted):
            finder.find(evidence)
    if solution.model is None or not work.elements:
        return evidence
    possible = _possible_with(frozenset(node.op.name for node in solution.model.graph.nodes))
    for finder, names in zip(_IN_VALUES, possible):
        if not names.isdisjoint(wanted) and evidence.pay_for_scan(names):
            finder.find(evidence)
    return evidence


@cache
def _possible_with(operators: frozenset[str]) -> list[frozenset[str]]:
    """For each finder in values, the obligations that a graph of these operators can meet."""
    return [frozenset(name for name in finder.names if OBLIGATIONS[name].needs <= operators) for finder in _IN_VALUES]


def obligations_met(solution: Solution, wanted: Collection[str] = OBLIGATIONS) -> set[str]:
    """The names in `wanted` that the case meets, at any cost. Asking for fewer saves work and changes no answer."""
    return examine(solution, wanted, work_of(solution), Allowance(sys.maxsize), sys.maxsize).met
