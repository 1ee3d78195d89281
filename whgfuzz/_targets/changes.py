"""Whether a vector that is a known failure now fails in another way."""

from .._core.differences import WRONG_PROFILE
from .._core.outcomes import CRASH, PASS, Verdict
from .._files.known_failures import KnownFailure
from .crashes import crash_signature, same_crash_in_any_build


def _behind_the_profile(verdict: Verdict) -> str:
    return (verdict.difference.also or PASS) if verdict.difference and verdict.outcome == WRONG_PROFILE else ""


def vector_entry(name: str, verdict: Verdict) -> KnownFailure:
    return KnownFailure(
        name, verdict.outcome, also=_behind_the_profile(verdict), crash_signature=crash_signature(verdict)
    )


def has_changed(listed: KnownFailure, verdict: Verdict) -> bool:
    if listed.outcome == verdict.outcome == CRASH and listed.crash_signature:
        return not same_crash_in_any_build(listed.crash_signature, crash_signature(verdict))
    if listed.outcome == verdict.outcome and listed.also:
        return listed.also != _behind_the_profile(verdict)
    return listed.outcome not in ("", verdict.outcome, verdict.difference.also if verdict.difference else "")


def change_in_words(old: str, new: str) -> str:
    """They are outcomes."""
    if old == new == WRONG_PROFILE:
        return "in its decodes"
    return f"to another {new}" if old == new else f"from {old} to {new}"
