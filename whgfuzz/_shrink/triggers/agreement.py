"""Whether two measured triggers are of one bug.

Each form of a bug has its own ways of showing, but all meet the same edges. Two bugs seldom share one. The points were
fitted to the triggers of about 150 planted bugs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence, Set
from math import inf
from statistics import mean

from msgspec.structs import replace

from whgfuzz_oracle.spec import Spec

from ..._core.differences import WRONG_LOAD, WRONG_PROFILE, WRONG_REFUSAL
from ..._core.outcomes import NO_REPLY
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger
from ..._targets.crashes import same_crash
from .likeness import SLIP, Values, is_of_any, likeness, points_for_the_sizes, repro_of
from .needs import is_a_marked_need, is_a_need, nearly_holds, only_shows
from .symptoms import points_for_symptoms

_FOR_AN_EDGE, _MOST_EDGES = 1.8, 5
# Most bugs of several nodes have some of these conditions, and most fast paths want some choice left as it is.
_FOR_A_COMMON_EDGE, _OF_THE_WIRING = 0.5, ("readers", "nodes", "output", "input", "check", "unread_result")
# The same quantity is bounded on the same side, but elsewhere.
_FOR_A_SIDE, _MOST_SIDES = 0.9, 3
_AGAINST_A_MARKED_NEED, _MOST_NEEDS = 0.8, 2
_FOR_THE_SLIP, _AGAINST_THE_SLIP = 0.55, 0.15
# To hide one bug in another's finding is worse than to report one twice.
_AGAINST_ANY_TWO, _AGAINST_TWO_OF_SEVERAL_NODES = 0.7, 0.8
_FOR_A_MISSING_CHECK = 9
# One slip in the bounds shows at load, as whichever limit a bound then crosses.
_AT_LOAD, _FOR_TWO_AT_LOAD, _FOR_ROUNDED_BOUNDS, _FOR_ONE_LIMIT = {WRONG_LOAD, WRONG_PROFILE}, 0.8, 2.2, 5
_FAR, _FAR_SHIFT = 1 << 8, 63
_NEARLY_ALWAYS = 90


def _side(condition: Condition) -> object:
    """A large value is one need, whether it is measured at a list's top, at its bottom or in bits."""
    if is_a_need(condition):
        return re.sub("_(min|max|bits)$", "", condition.quantity)
    return condition.quantity, condition.least is None, condition.most is None, bool(condition.modulus)


def _telling(trigger: Trigger) -> set[Condition]:
    telling = (one for one in trigger.conditions if not (one.quantity.endswith(OPERATOR) or only_shows(one)))
    # Unless a conv parts them, these are all one quantity.
    repro = repro_of(trigger)
    alias = "group_out_channels" if repro.largest("terms") else "in_channels"
    names = {alias: "channels"} if repro.largest(alias) == repro.largest("channels") else {}
    return {replace(one, quantity=names.get(one.quantity, one.quantity), passes=None) for one in telling}


def _is_common(edge: Condition) -> bool:
    return edge.quantity.endswith(_OF_THE_WIRING) or (bool(edge.one_of) and not (edge.modulus or is_a_need(edge)))


def _points_for_shared(mine: Set[Condition], its: Set[Condition]) -> float:
    edges, sides = mine & its, set(map(_side, mine - its)) & set(map(_side, its - mine))
    common = len(list(filter(_is_common, edges)))
    return (
        _FOR_AN_EDGE * min(len(edges) - common, _MOST_EDGES)
        + _FOR_A_COMMON_EDGE * common
        + _FOR_A_SIDE * min(len(sides), _MOST_SIDES)
    )


def _points_for_the_slips(mine: Values, its: Values) -> float:
    if SLIP not in mine or SLIP not in its:
        return 0
    return _FOR_THE_SLIP if mine[SLIP] == its[SLIP] else -_AGAINST_THE_SLIP


def _points_against(trigger: Trigger, values: Values) -> float:
    """For the marked needs that another repro lacks, if the trigger always held."""
    if not (trigger.complete and trigger.failed == trigger.tried > 0):
        return 0
    needs = [one for one in trigger.conditions if is_a_marked_need(one) and not one.quantity.endswith(OPERATOR)]
    missed = [one for one in needs if not nearly_holds(one, values.get(one.quantity))]
    return _AGAINST_A_MARKED_NEED * min(len(missed), _MOST_NEEDS)


def _far_edges(trigger: Trigger) -> set[int]:
    edges = (edge for one in trigger.conditions if is_a_need(one) for edge in (one.least, one.most))
    return {edge for edge in edges if edge is not None and abs(edge) >= _FAR}


def _round_their_bounds(*both: Trigger) -> bool:
    """They go wrong at load, and need some shift but no special one."""
    return all(one.outcome in _AT_LOAD and 0 < repro_of(one).largest("shift") < _FAR_SHIFT for one in both)


def _points_at_load(one: Trigger, other: Trigger) -> float:
    """A limit that is off by one is met by a weight, a table or a bound alike."""
    if not {one.outcome, other.outcome} <= _AT_LOAD:
        return 0
    is_one_verdict = (one.outcome, one.expects) == (other.outcome, other.expects)
    return (
        _FOR_TWO_AT_LOAD
        + (_FOR_ROUNDED_BOUNDS if _round_their_bounds(one, other) else 0)
        + (_FOR_ONE_LIMIT if is_one_verdict and _far_edges(one) & _far_edges(other) else 0)
    )


def _round_wrongly_on_rare_values(*both: Trigger) -> bool:
    are_rare = all(not one.on_any_values and one.symptoms.get("off_by_one", 0) >= _NEARLY_ALWAYS for one in both)
    return are_rare and not all(one.complete and one.failed == one.tried for one in both)


def _refutes_a_limit(trigger: Trigger, other: Trigger) -> bool:
    """Its repro misses only an upper limit of the other's, and yet it passed within that limit."""
    values = trigger.repro_values()
    missed = [one for one in other.conditions if not one.holds(values.get(one.quantity))]
    return len(missed) == 1 and any(
        one.quantity == missed[0].quantity and one.least is not None and missed[0].holds(one.passes)
        for one in trigger.conditions
    )


def _points_for_chance(one: Trigger, other: Trigger) -> float:
    """Unlike sizes are forgiven where shrinking and edges seem to have stopped by chance."""
    forgiven = max(-points_for_the_sizes(repro_of(one), repro_of(other)), 0)
    if _refutes_a_limit(one, other) or _refutes_a_limit(other, one):
        return forgiven + _FOR_AN_EDGE
    return forgiven if _round_wrongly_on_rare_values(one, other) or _round_their_bounds(one, other) else 0


def _is_a_missing_check(trigger: Trigger) -> bool:
    """The target never gives this refusal, so whatever else it does with such a case follows from that."""
    return trigger.outcome == WRONG_REFUSAL and len(trigger.conditions) == 1


def _points(one: Trigger, other: Trigger, spec: Spec) -> float:
    if not (one.conditions and other.conditions):
        return -inf
    expect_one_refusal = any(set(one.expects) & set(other.expects))
    if {one.outcome, other.outcome} & set(NO_REPLY):
        if expect_one_refusal and (_is_a_missing_check(one) or _is_a_missing_check(other)):
            return _FOR_A_MISSING_CHECK
        if one.outcome != other.outcome or not same_crash(one.crash_signature, other.crash_signature):
            return -inf
    mine, its = repro_of(one), repro_of(other)
    return (
        likeness(mine, its, spec, is_of_any_operator=is_of_any(one, OPERATOR) or is_of_any(other, OPERATOR))
        + _points_for_shared(_telling(one), _telling(other))
        + (_FOR_AN_EDGE if expect_one_refusal else 0)
        + _points_for_the_slips(mine.values, its.values)
        + points_for_symptoms(one.symptoms, other.symptoms)
        + _points_at_load(one, other)
        + _points_for_chance(one, other)
        - _points_against(one, its.values)
        - _points_against(other, mine.values)
        - _AGAINST_ANY_TWO
        - (_AGAINST_TWO_OF_SEVERAL_NODES if min(mine.largest("nodes"), its.largest("nodes")) > 1 else 0)
    )


def agreement(some: Sequence[Trigger], others: Sequence[Trigger], spec: Spec) -> float:
    """Above 0 if two findings' triggers are of one bug.

    A lone trigger may be like only one of a bug's forms, so its best match counts for half. Among several on each side,
    some pair would match by chance.
    """
    points = [it for one in some for other in others if (it := _points(one, other, spec)) > -inf]
    if not points:
        return -inf
    return (max(points) + mean(points)) / 2 if min(len(some), len(others)) == 1 else mean(points)
