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

from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import Spec

from ..._core.differences import WRONG_REFUSAL
from ..._core.outcomes import NO_REPLY
from ..._dials.products import value_in
from ..._dials.wiring import OPERATOR
from ..._files.triggers import Condition, Trigger
from ..._targets.crashes import same_crash
from ..intervals import AT_LOAD, SCALING
from .likeness import SLIP, Values, is_of_any, likeness, points_for_the_sizes, repro_of
from .needs import is_a_marked_need, is_a_need, nearly_holds, only_shows
from .symptoms import points_for_symptoms

_FOR_AN_EDGE, _MOST_EDGES = 1.8, 5
# Most bugs of several nodes have some of these conditions, and most fast paths want some choice left as it is.
_FOR_A_COMMON_EDGE, _OF_THE_WIRING = 0.5, ("readers", "nodes", "output", "input", "check", "unread_result")
# The same quantity is bounded on the same side, but elsewhere.
_FOR_A_SIDE, _MOST_SIDES = 0.9, 3
_FOR_A_LESSER_NEED, _AGAINST_A_MARKED_NEED, _MOST_NEEDS = 0.3, 0.8, 2
_OTHER_END = {"min": "max", "max": "min"}
_FOR_THE_SLIP, _AGAINST_THE_SLIP = 0.55, 0.15
# To hide one bug in another's finding is worse than to report one twice.
_AGAINST_ANY_TWO, _AGAINST_TWO_OF_SEVERAL_NODES = 0.7, 0.8
_FOR_A_MISSING_CHECK, _FOR_RARE_VALUES, _FOR_KEPT_STATE = 9, 1.2, 3.5
# One slip in the bounds shows at load, as whichever limit a bound then crosses.
_FOR_TWO_AT_LOAD, _FOR_ONE_LIMIT, _FOR_A_WRONG_INTERVAL = 0.8, 5, 6
_FAR = 1 << 8
_NEARLY_ALWAYS, _USUAL_VALUE, _FEW_MISSES = 90, 8, 3


def _side(condition: Condition) -> object:
    """A large value is one need, whether it is measured at a list's top, at its bottom or in bits."""
    if is_a_need(condition):
        return re.sub("_(min|max|bits|bytes)$", "", condition.quantity)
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
    # Two bugs share a limit now and then, but hardly the one odd value at which they strike.
    odd_values = [one for one in edges if one.least == one.most and (one.least or 0) > _USUAL_VALUE]
    return (
        _FOR_AN_EDGE * min(len(edges) - common + len(odd_values), _MOST_EDGES)
        + _FOR_A_COMMON_EDGE * common
        + _FOR_A_SIDE * min(len(sides), _MOST_SIDES)
    )


def _points_for_the_slips(mine: Values, its: Values) -> float:
    if SLIP not in mine or SLIP not in its:
        return 0
    return _FOR_THE_SLIP if mine[SLIP] == its[SLIP] else -_AGAINST_THE_SLIP


def _is_met(need: Condition, values: Values) -> bool:
    """A value that is too large for its type may be so at either end."""
    stem, _, end = need.quantity.rpartition("_")
    other_end = values.get(f"{stem}_{_OTHER_END.get(end)}")
    is_met_in_a_mirror = isinstance(other_end, int) and abs(other_end) >= _FAR and nearly_holds(need, ~other_end)
    return is_met_in_a_mirror or nearly_holds(need, value_in(values, need.quantity))


def _points_for_needs(trigger: Trigger, values: Values) -> float:
    """For the lesser needs that another repro has, and against the marked ones that it lacks if they always held."""
    needs = [one for one in trigger.conditions if not one.quantity.endswith(OPERATOR) and is_a_need(one)]
    met = [one for one in needs if _is_met(one, values) and not (is_a_marked_need(one) or only_shows(one))]
    missed = [one for one in needs if is_a_marked_need(one) and not _is_met(one, values)]
    against = _AGAINST_A_MARKED_NEED if trigger.complete and trigger.failed == trigger.tried > 0 else 0
    return _FOR_A_LESSER_NEED * min(len(met), _MOST_NEEDS) - against * min(len(missed), _MOST_NEEDS)


def _far_edges(trigger: Trigger) -> set[int]:
    edges = (edge for one in trigger.conditions if is_a_need(one) for edge in (one.least, one.most))
    return {edge for edge in edges if edge is not None and abs(edge) >= _FAR}


def _points_at_load(one: Trigger, other: Trigger) -> float:
    """A limit that is off by one is met by a weight, a table or a bound alike."""
    if one.outcome not in AT_LOAD or other.outcome not in AT_LOAD:
        return 0
    if {one.wrong_interval, other.wrong_interval} == {Conv.name, SCALING}:
        # A slip in joining the channels' intervals may show only once they are scaled.
        return _FOR_A_WRONG_INTERVAL / 2 + max(-points_for_the_sizes(repro_of(one), repro_of(other)), 0)
    if None not in (one.wrong_interval, other.wrong_interval) and one.wrong_interval != other.wrong_interval:
        return -_FOR_TWO_AT_LOAD
    is_one_verdict = (one.outcome, one.expects) == (other.outcome, other.expects)
    return _FOR_TWO_AT_LOAD + (_FOR_ONE_LIMIT if is_one_verdict and _far_edges(one) & _far_edges(other) else 0)


def _misses(trigger: Trigger, other: Trigger) -> list[Condition]:
    """The other's conditions that this one's repro does not meet."""
    values = trigger.repro_values()
    return [one for one in other.conditions if not one.holds(value_in(values, one.quantity))]


def _round_wrongly_on_rare_values(*both: Trigger) -> bool:
    """At least one trigger is inexact, and its repro is not far outside the other, if that is exact."""
    are_rare = all(not one.on_any_values and one.symptoms.get("off_by_one", 0) >= _NEARLY_ALWAYS for one in both)
    exact = [one for one in both if one.complete and one.failed == one.tried]
    is_far = any(len(_misses(one, other)) > _FEW_MISSES for one in both for other in exact if other.tried)
    return are_rare and len(exact) < 2 and not is_far


def _refutes_a_limit(trigger: Trigger, other: Trigger) -> bool:
    """Its repro misses only an upper limit of the other's, and yet it passed within that limit."""
    missed = _misses(trigger, other)
    return len(missed) == 1 and any(
        one.quantity == missed[0].quantity and one.least is not None and missed[0].holds(one.passes)
        for one in trigger.conditions
    )


def _points_for_chance(one: Trigger, other: Trigger) -> float:
    """Unlike sizes are forgiven where shrinking and edges seem to have stopped by chance."""
    forgiven = max(-points_for_the_sizes(repro_of(one), repro_of(other)), 0)
    if _refutes_a_limit(one, other) or _refutes_a_limit(other, one):
        return forgiven + _FOR_AN_EDGE
    return forgiven if _round_wrongly_on_rare_values(one, other) else 0


def _need_rare_values_in_one_operator(one: Trigger, other: Trigger) -> bool:
    operators = repro_of(one).operators
    return bool(operators) and operators == repro_of(other).operators and not (one.on_any_values or other.on_any_values)


def _keep_state_in_one_operator(*both: Trigger) -> bool:
    """Whatever a node wrongly keeps from one decode to the next shows on any shape that happens to differ."""
    kinds = {(one.outcome, repro_of(one).values.get(OPERATOR)) for one in both}
    return len(kinds) == 1 and all(repro_of(one).largest("decodes") > 1 for one in both)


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
    if one.wrong_interval and one.wrong_interval == other.wrong_interval:
        return _FOR_A_WRONG_INTERVAL
    mine, its = repro_of(one), repro_of(other)
    return (
        likeness(mine, its, spec, is_of_any_operator=is_of_any(one, OPERATOR) or is_of_any(other, OPERATOR))
        + _points_for_shared(_telling(one), _telling(other))
        + (_FOR_AN_EDGE if expect_one_refusal else 0)
        + _points_for_the_slips(mine.values, its.values)
        + points_for_symptoms(one.symptoms, other.symptoms)
        + _points_at_load(one, other)
        + _points_for_chance(one, other)
        + (_FOR_RARE_VALUES if _need_rare_values_in_one_operator(one, other) else 0)
        + (_FOR_KEPT_STATE if _keep_state_in_one_operator(one, other) else 0)
        + _points_for_needs(one, its.values)
        + _points_for_needs(other, mine.values)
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
