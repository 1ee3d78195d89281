"""When two findings are of one bug, and what a finding is called."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import combinations

import msgspec

from whgfuzz_oracle.rules import RANKED_GRADES
from whgfuzz_oracle.spec import Spec

from .._dials.products import value_in
from .._dials.quantity import Value
from .._dials.wiring import OPERATOR
from .._files.findings import Finding
from .._files.triggers import Trigger
from .._shrink.triggers.agreement import LEAST_TO_MERGE, agreement
from .._shrink.triggers.meeting import stage_of
from .._shrink.triggers.needs import modes_needed
from .._targets.crashes import names_a_caller, names_a_place, same_crash

EARLIER_REQUESTS, CHANCE, ANY_REQUEST = "earlier requests", "chance", "any request"


def _operators(trigger: Trigger) -> set[Value]:
    return {name for one in trigger.conditions if one.quantity == OPERATOR for name in one.one_of}


def _covers(trigger: Trigger, other: Trigger) -> bool:
    """The other's repro meets its conditions."""
    values = other.repro_values()
    return all(one.holds(value_in(values, one.quantity)) for one in trigger.conditions)


def _have_like_paths(one: Trigger, other: Trigger) -> bool:
    return set(one.paths) <= set(other.paths) or set(other.paths) <= set(one.paths)


def _fail_alike(one: Trigger, other: Trigger) -> bool:
    is_same_stage = stage_of(one.outcome) == stage_of(other.outcome)
    return is_same_stage and not set(one.expects).isdisjoint(other.expects) and _have_like_paths(one, other)


def _are_one(one: Trigger, other: Trigger) -> bool:
    return _fail_alike(one, other) and _covers(one, other) and _covers(other, one)


def is_covered(trigger: Trigger, others: Iterable[Trigger]) -> bool:
    return any(
        _fail_alike(other, trigger) and _covers(other, trigger) and set(other.paths) <= set(trigger.paths)
        for other in others
    )


def _modes_needed(finding: Finding) -> set[str]:
    """Empty unless each of its triggers needs one."""
    needed = [modes_needed(trigger.conditions) for trigger in finding.triggers]
    return set().union(*needed) if all(needed) else set()


def _are_in_other_kernels(one: Finding, other: Finding) -> bool:
    mine, its = _modes_needed(one), _modes_needed(other)
    return bool(mine and its) and mine.isdisjoint(its)


def same_bug(one: Finding, other: Finding) -> bool:
    if one.crash_signature and other.crash_signature:
        if not same_crash(one.crash_signature, other.crash_signature):
            return False
        if names_a_place(one.crash_signature):
            return names_a_caller(one.crash_signature) or not _are_in_other_kernels(one, other)
    if one.trigger and other.trigger:
        return any(_are_one(mine, its) for mine in one.triggers for its in other.triggers)
    return one.outcome == other.outcome and (one.hash == other.hash or set(one.needs) == set(other.needs))


def closest_two(findings: Sequence[Finding], spec: Spec) -> tuple[Finding, Finding] | None:
    """Of those that seem to be of one bug: a looser test than `same_bug`, for the findings of one run."""
    pairs = list(combinations(findings, 2))
    points = [agreement(one.triggers, other.triggers, spec) for one, other in pairs]
    return pairs[points.index(max(points))] if max(points, default=0) > LEAST_TO_MERGE else None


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
