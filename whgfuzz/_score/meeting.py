"""Which obligations a vector meets, as a step of a search."""

from __future__ import annotations

from collections.abc import Collection

from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Limits

from .._core.vector import case_in
from .obligations import examine
from .search import Tried
from .spool import Spooled
from .work import Allowance

# An obligation that is hidden in a large graph must leave the budget to the others.
_PARTS_OF_THE_BUDGET = 64


def try_obligations(
    limits: Limits, budget: int, spooled: Spooled, wanted: Collection[str], allowance: Allowance
) -> Tried:
    solution = solve(case_in(spooled.vector()), limits)
    evidence = examine(solution, wanted, spooled.work, allowance, budget // _PARTS_OF_THE_BUDGET)
    return Tried(spooled.place, sorted(evidence.met), sorted(evidence.untried - evidence.met), evidence.charges)
