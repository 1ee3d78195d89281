"""The cases that a corpus must exercise. Each module lists some, and has a `find` that sees which a vector meets."""

from __future__ import annotations

from collections.abc import Container

from whgfuzz_oracle.solve import Solution

from . import malformed, limits, intervals, shapes, checks, rounding, requant, convolution, sizes  # isort: skip
from . import tables, exponentials, norms, extremes, wiring, state  # isort: skip
from .evidence import Evidence
from .registry import GRAPH, OBLIGATIONS, Obligation

__all__ = ["GRAPH", "OBLIGATIONS", "Obligation", "obligations_met"]

_MODULES = (
    malformed, limits, intervals, shapes, checks, rounding, requant, convolution, sizes, tables, exponentials, norms,
    extremes, wiring, state,
)  # fmt: skip


def obligations_met(solution: Solution, wanted: Container[str] = OBLIGATIONS) -> set[str]:
    """The names in `wanted` that the case meets. Asking for fewer saves work and changes no answer."""
    evidence = Evidence(solution, wanted)
    for module in _MODULES:
        module.find(evidence)
    return evidence.met
