"""When two findings are of one bug, and what a finding is called."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from whgfuzz_oracle.rules import RANKED_GRADES

from .._core.outcomes import NO_REPLY
from .._dials.quantity import Value
from .._dials.wiring import OPERATOR
from .._files.findings import Finding
from .._files.triggers import Trigger
from .._shrink.triggers.likeness import Values, have_one_structure, is_a_marked_need, is_a_need, nearly_holds
from .._shrink.triggers.meeting import stage_of
from .._targets.crashes import names_a_place, same_crash

EARLIER_REQUESTS, CHANCE, ANY_REQUEST = "earlier requests", "chance", "any request"


# Two bugs seldom begin at the same size, if it is larger than this.
_LARGE = 16
_SMALL, _SIZES = 6, ("channels", "_height", "_width", "kernel")


def _operators(trigger: Trigger) -> set[Value]:
    return {name for one in trigger.conditions if one.quantity == OPERATOR for name in one.one_of}


def _covers(trigger: Trigger, other: Trigger) -> bool:
    """The other's repro meets its conditions."""
    values = other.repro_values()
    return all(one.holds(values.get(one.quantity)) for one in trigger.conditions)


def _have_like_paths(one: Trigger, other: Trigger) -> bool:
    return set(one.paths) <= set(other.paths) or set(other.paths) <= set(one.paths)


def _fail_alike(one: Trigger, other: Trigger) -> bool:
    is_same_stage = stage_of(one.outcome) == stage_of(other.outcome)
    return is_same_stage and not set(one.expects).isdisjoint(other.expects) and _have_like_paths(one, other)


def _are_one(one: Trigger, other: Trigger) -> bool:
    return _fail_alike(one, other) and _covers(one, other) and _covers(other, one)


def _is_about_wiring(values: Values) -> bool:
    """More than two nodes are needed, or two and nothing large of either."""
    sizes = [value for name, value in values.items() if name.endswith(_SIZES) and isinstance(value, int)]
    return values.get("nodes") not in (None, 1) and (values["nodes"] != 2 or max(sizes, default=0) <= _SMALL)


def is_of_the_wiring(trigger: Trigger) -> bool:
    """A slip in planning memory shows through whichever operators stand there, and no trigger holds all its forms."""
    own = trigger.repro_values()
    return _is_about_wiring(own) and (len(_operators(trigger)) > 2 or own["nodes"] != 2 or own.get("outputs") != 1)


def _mostly_agree(one: Trigger, other: Trigger) -> bool:
    """They begin at the same large size, or differ only in which of two ways into a kernel they took."""
    mine, its = ({replace(condition, passes=None) for condition in each.conditions} for each in (one, other))
    edges = [
        both
        for both in mine & its
        if (both.least or 0) > _LARGE and both.quantity.endswith((*_SIZES, "terms", "pixels"))
    ]
    needs = [
        {need for need in each if is_a_marked_need(need) and not need.quantity.endswith(("_bits", "_min", "_max"))}
        for each in (mine, its)
    ]
    if edges and needs[0] == needs[1] and _operators(one) & _operators(other):
        return True
    return _fail_alike(one, other) and len(mine & its) >= max(4, 2 * len(mine ^ its))


def shares_its_needs(trigger: Trigger, values: Values, *, fails_alike: bool) -> bool:
    """`values` are those of a shrunk case, which needs what it has.

    It may fail at another stage: a misread field shows in a value here, and in a load or a profile there.
    """
    own, marked = trigger.repro_values(), list(filter(is_a_marked_need, trigger.conditions))
    if fails_alike and is_of_the_wiring(trigger) and _is_about_wiring(values):
        return all(own.get(name) == values.get(name) for name in ("equal_nodes", "unread_result"))
    if values.get(OPERATOR) not in _operators(trigger):
        return False
    residues = [one for one in trigger.conditions if one.modulus and one.holds(values.get(one.quantity))]
    tails = [
        one for one in residues if own.get(one.quantity) not in (0, 1, 2) and values[one.quantity] not in (0, 1, 2)
    ]
    is_marked = len(marked) + len(tails[:1]) > 1 or any(
        (need.least or 0) > _LARGE or (need.most or 0) < -_LARGE for need in marked
    )
    if is_marked and all(nearly_holds(need, values.get(need.quantity)) for need in marked):
        return True
    needs = [need for need in trigger.conditions if is_a_need(need) and need.quantity in values]
    if not (needs and all(need.holds(values[need.quantity]) for need in needs)):
        return False
    return not fails_alike or have_one_structure(own, values)


def may_be_one(one: Finding, other: Finding) -> bool:
    """A looser test than `same_bug`, for two findings of one run. The report shows the triggers of both."""
    if one.outcome in NO_REPLY or other.outcome in NO_REPLY:
        return False
    pairs = [(mine, its) for mine in one.triggers for its in other.triggers]
    if any(_mostly_agree(*pair) for pair in pairs):
        return True
    pairs += [(its, mine) for mine, its in pairs]
    return any(
        shares_its_needs(
            mine,
            its.repro_values(),
            fails_alike=stage_of(mine.outcome) == stage_of(its.outcome) and mine.expects == its.expects,
        )
        for mine, its in pairs
    )


def is_covered(trigger: Trigger, others: Iterable[Trigger]) -> bool:
    return any(
        _fail_alike(other, trigger) and _covers(other, trigger) and set(other.paths) <= set(trigger.paths)
        for other in others
    )


def same_bug(one: Finding, other: Finding) -> bool:
    if one.crash_signature and other.crash_signature:
        if not same_crash(one.crash_signature, other.crash_signature):
            return False
        if names_a_place(one.crash_signature):
            return True
    if one.trigger and other.trigger:
        return any(_are_one(mine, its) for mine in one.triggers for its in other.triggers)
    return one.outcome == other.outcome and (one.hash == other.hash or set(one.needs) == set(other.needs))


def group_for(finding: Finding, others: Iterable[Finding]) -> Finding | None:
    return next((other for other in others if same_bug(finding, other)), None)


def name_for(finding: Finding, operators: Sequence[str]) -> str:
    """Made only of our own words and a hash, so that nothing a target wrote reaches a file name."""
    trigger, signature = finding.trigger, finding.crash_signature
    if names_a_place(signature):
        return f"{finding.outcome}-{sha256(signature.encode()).hexdigest()[:6]}"
    basis = [trigger.expects, trigger.conditions] if trigger else finding.needs
    words = list(map(str, sorted(_operators(trigger)))) if trigger else operators
    digest = sha256(signature.encode() + msgspec.json.encode(basis)).hexdigest()[:6]
    return "-".join([finding.outcome, *(words if len(words) < 3 else []), digest])


def repro_rank(grade: str, size: int) -> tuple[int, int]:
    """A stronger grade comes before a smaller size: an attested repro cannot be put down to another reading."""
    return RANKED_GRADES.index(grade), size
