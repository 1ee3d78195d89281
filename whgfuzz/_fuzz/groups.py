"""When two failures are taken for the same bug, and what such a group is called."""

from __future__ import annotations

import re
from collections.abc import Iterable
from hashlib import sha256

from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.rules import RANKED_GRADES

from .._core.differences import WRONG_LOAD, WRONG_PROFILE
from .._files.findings import Finding
from .._targets.crashes import names_a_place, same_crash

EARLIER_REQUESTS, CHANCE, ANY_REQUEST = "earlier requests", "chance", "any request"
_SINGLE_WORDS = frozenset({CHANCE, "groups", "padding", "max_elements", "scalars"})
# Ways to reach a value rather than causes: one bug keeps one of these here and another there.
_INCIDENTAL = frozenset({"a multiplier", "a bias", "a shift", "several channels", "rounding floor"})
_INCIDENTAL_AT_LOAD = frozenset({"rounding ties up", "rounding ties to even", "a product past 64 bits", "a require"})
_WIRING = frozenset({"several nodes", "several inputs", "several outputs", "several decodes"})
# So many bugs need these that sharing them says little.
_COMMON = frozenset({"conv", "a dot product", "a value past 32 bits", "a refusal for bounds"})
# What one shrink of a bug often ends with and another does not.
_STICKY = frozenset(
    {
        "conv",
        "a dot product",
        "padding",
        "many channels",
        "a long axis",
        "a value past 32 bits",
        "a shift of 32 or more",
        "a require",
    }
)


def operators_in(needs: Iterable[str]) -> frozenset[str]:
    """An operator is needed by its bare name, and all else is put in several words."""
    return frozenset(need for need in needs if " " not in need and need not in _SINGLE_WORDS)


def _place_in_names(name: str) -> tuple[int, str]:
    return OPERATOR_NAMES.index(name) if name in OPERATOR_NAMES else len(OPERATOR_NAMES), name


class Traits(Struct, frozen=True):
    outcome: str
    needs: frozenset[str]
    crash_signature: str = ""
    faults: frozenset[str] = frozenset()


def traits_of(finding: Finding) -> list[Traits]:
    """One for each distinct shrunk member of the group."""
    faults = frozenset(finding.behaves_like)
    return [
        Traits(finding.outcome, frozenset(needs), finding.crash_signature, faults)
        for needs in (finding.needs, *finding.other_needs)
    ]


def _same_needs(outcome: str, one: frozenset[str], other: frozenset[str]) -> bool:
    ignored = _INCIDENTAL | _INCIDENTAL_AT_LOAD if outcome in (WRONG_LOAD, WRONG_PROFILE) else _INCIDENTAL
    one, other = one - ignored, other - ignored
    if one & other & _WIRING:
        # A mistake in the wiring shows through whichever operators stand there.
        one, other = one - operators_in(one), other - operators_in(other)
    is_nested = (one < other or other < one) and one ^ other <= _STICKY
    return one == other or (is_nested and bool(one & other - _COMMON - operators_in(one)))


def same_bug(one: Traits, other: Traits) -> bool:
    if names_a_place(one.crash_signature) and names_a_place(other.crash_signature):
        return same_crash(one.crash_signature, other.crash_signature)
    if one.crash_signature and other.crash_signature and not same_crash(one.crash_signature, other.crash_signature):
        return False
    if one.faults and other.faults:
        return bool(one.faults & other.faults)
    return one.outcome == other.outcome and _same_needs(one.outcome, one.needs, other.needs)


def group_for(traits: Traits, findings: Iterable[Finding]) -> Finding | None:
    return next((found for found in findings if any(same_bug(traits, known) for known in traits_of(found))), None)


def name_for(traits: Traits) -> str:
    """Made only of our own words and a hash, so that nothing a target wrote reaches a file name."""
    located = names_a_place(traits.crash_signature)
    basis = traits.crash_signature if located else traits.crash_signature + " ".join(sorted(traits.needs - _INCIDENTAL))
    words = sorted(operators_in(traits.needs), key=_place_in_names)[:2]
    words = words or [
        re.sub(r"^an? |[^a-z0-9]+", "-", need).strip("-") for need in sorted(traits.needs - _INCIDENTAL)[-1:]
    ]
    return "-".join([traits.outcome, *([] if located else words), sha256(basis.encode()).hexdigest()[:6]])


def repro_rank(grade: str, size: int) -> tuple[int, int]:
    """A stronger grade comes before a smaller size: an attested repro cannot be put down to another reading."""
    return RANKED_GRADES.index(grade), size
