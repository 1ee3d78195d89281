"""Wrong implementations of WHG1, for measuring what a corpus catches and for naming what a target does.

`runtime` is a correct implementation that shares no logic with the oracle. A fault is a subclass that overrides one
of its methods, and lives in the module named after its kind.
"""

from __future__ import annotations

from collections.abc import Sequence

from . import arithmetic, bounds, fusion, geometry, kernel, parsing, state  # noqa: F401  (they fill the catalogue)
from .containment import assemble
from .crashes import Crash, Hang
from .registry import CATALOGUE, Fault
from .runtime import Runtime

__all__ = ["CATALOGUE", "Crash", "Fault", "Hang", "Runtime", "plant"]


def plant(names: Sequence[str]) -> Runtime:
    """A fresh runtime with all of these faults. Where two override the same step, the earlier name acts first."""
    for name in names:
        if name not in CATALOGUE:
            raise ValueError(f"unknown fault {name!r}")
    return assemble(list(dict.fromkeys(names))) if names else Runtime()
