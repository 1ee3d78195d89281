"""Whether two measured triggers are of one bug.

Each form of a bug has its own ways of showing, but all meet the same edges. Two bugs seldom share one. The points were
fitted to the triggers of about 80 planted bugs.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from statistics import mean

from whgfuzz_oracle.spec import Spec

from ..._core.outcomes import NO_REPLY
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger
from ..._targets.crashes import same_crash
from .likeness import Values, is_of_any, likeness, repro_of
from .needs import is_a_marked_need, nearly_holds, only_shows

_FOR_AN_EDGE, _MOST_EDGES = 1.35, 5
# The same quantity is bounded on the same side, but elsewhere.
_FOR_A_SIDE, _MOST_SIDES = 0.8, 3
_AGAINST_A_MARKED_NEED, _MOST_NEEDS = 0.85, 2
_AGAINST_THE_WIRING = 0.9


def _edge(condition: Condition) -> object:
    return condition.quantity, condition.least, condition.most, condition.one_of, condition.modulus


def _side(condition: Condition) -> object:
    return condition.quantity, condition.least is None, condition.most is None, bool(condition.modulus)


def _points_for_shared(one: Trigger, other: Trigger) -> float:
    mine, its = (
        [it for it in trigger.conditions if not (it.quantity.endswith(OPERATOR) or only_shows(it))]
        for trigger in (one, other)
    )
    edges, sides = (len(set(map(key, mine)) & set(map(key, its))) for key in (_edge, _side))
    return _FOR_AN_EDGE * min(edges, _MOST_EDGES) + _FOR_A_SIDE * min(max(sides - edges, 0), _MOST_SIDES)


def _points_against(trigger: Trigger, values: Values) -> float:
    """For the marked needs that another repro lacks, if the trigger always held."""
    if not (trigger.complete and trigger.failed == trigger.tried > 0):
        return 0
    needs = [one for one in trigger.conditions if is_a_marked_need(one) and not one.quantity.endswith(OPERATOR)]
    missed = [one for one in needs if not nearly_holds(one, values.get(one.quantity))]
    return _AGAINST_A_MARKED_NEED * min(len(missed), _MOST_NEEDS)


def _points(one: Trigger, other: Trigger, spec: Spec) -> float:
    if not (one.conditions and other.conditions):
        return -inf
    if {one.outcome, other.outcome} & set(NO_REPLY) and not (
        one.outcome == other.outcome and same_crash(one.crash_signature, other.crash_signature)
    ):
        return -inf
    mine, its = repro_of(one), repro_of(other)
    points = likeness(mine, its, spec, is_of_any_operator=is_of_any(one, OPERATOR) or is_of_any(other, OPERATOR))
    points += _points_for_shared(one, other) - _points_against(one, its.values) - _points_against(other, mine.values)
    return points - (_AGAINST_THE_WIRING if mine.is_of_the_wiring and its.is_of_the_wiring else 0)


def agreement(some: Sequence[Trigger], others: Sequence[Trigger], spec: Spec) -> float:
    """Above 0 if two findings' triggers are of one bug. The best pair counts for half, and all pairs for the rest."""
    points = [it for one in some for other in others if (it := _points(one, other, spec)) > -inf]
    return (max(points) + mean(points)) / 2 if points else -inf
