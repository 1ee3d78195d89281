"""Which obligations a vector meets, as a step of a search."""

from __future__ import annotations

from collections.abc import Collection

from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Limits

from .._core.vector import case_in
from .obligations import OBLIGATIONS, examine
from .own_obligations import own_obligations_met
from .search import Charge, Tried
from .spool import Spooled
from .work import Allowance

# An obligation that is hidden in a large graph must leave the budget to the others.
_PARTS_OF_THE_BUDGET = 64


def try_obligations(
    limits: Limits, budget: int, spooled: Spooled, wanted: Collection[str], allowance: Allowance
) -> Tried:
    case = spooled.built_in_case()
    if case is None:
        wanted = [name for name in wanted if name not in OBLIGATIONS]
        if not wanted:
            return Tried(spooled.place)
        if not allowance.pay(spooled.work.total):
            return Tried(spooled.place, untried=wanted)
        met = set(own_obligations_met(solve(case_in(spooled.vector()), limits, spooled.spec)))
        return Tried(spooled.place, sorted(met.intersection(wanted)), [], [Charge(wanted, spooled.work.total)])
    solution = solve(case, limits)
    evidence = examine(solution, wanted, spooled.work, allowance, budget // _PARTS_OF_THE_BUDGET)
    return Tried(spooled.place, sorted(evidence.met), sorted(evidence.untried - evidence.met), evidence.charges)
