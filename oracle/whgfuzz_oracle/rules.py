"""The open rules: readings of the format that upstream's vectors do not pin."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .built_in import OPERATOR_NAMES

ATTESTED, INFERRED, PROVISIONAL = GRADES = ("attested", "inferred", "provisional")

# The rule and the grade of a vector with anything of a spec's own: the user's truth, and no reading of ours.
OWN = "spec"
RANKED_GRADES = (*GRADES, OWN)

RULES: dict[str, str] = {
    "container": PROVISIONAL,
    **{f"op-{name}": PROVISIONAL for name in OPERATOR_NAMES if name != "conv"},
    "malformed": PROVISIONAL,
    "size": INFERRED,
    "weight-width": INFERRED,
    "unchecked-input": INFERRED,
    "input-check": INFERRED,
    "kernel-fit": INFERRED,
    "wide-shift": INFERRED,
    "pad-interval": INFERRED,
    "stage-limits": INFERRED,
    "acc32-keys": INFERRED,
    "extent": INFERRED,
    "refusal-order": INFERRED,
}

# The largest sizes in upstream's vectors. Passing any of them leans on `size`.
ATTESTED_CHANNELS, ATTESTED_KERNEL, ATTESTED_STRIDE, ATTESTED_PAD = 12, 5, 3, 2
ATTESTED_EXTENT, ATTESTED_DECLARED = 8, 10


def grade_of(rules: Collection[str]) -> str:
    if OWN in rules:
        return OWN
    grades = {RULES[rule] for rule in rules}
    return PROVISIONAL if PROVISIONAL in grades else INFERRED if grades else ATTESTED


def excusing(rules: Sequence[str]) -> Sequence[str]:
    """The rules of which another reading could explain a failure."""
    return () if OWN in rules else rules


def rules_weaker_than(grade: str) -> frozenset[str]:
    return frozenset(rule for rule, its in RULES.items() if GRADES.index(its) > GRADES.index(grade))
