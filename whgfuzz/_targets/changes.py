"""Whether a vector that is a known failure now fails in another way."""

from .._core.outcomes import CRASH, Verdict
from .._files.known_failures import KnownFailure
from .crashes import crash_signature, same_crash_in_any_build


def has_changed(listed: KnownFailure, verdict: Verdict) -> bool:
    if listed.outcome == verdict.outcome == CRASH and listed.crash_signature:
        return not same_crash_in_any_build(listed.crash_signature, crash_signature(verdict))
    return listed.outcome not in ("", verdict.outcome, verdict.difference.also if verdict.difference else "")


def change_in_words(old: str, new: str) -> str:
    """They are outcomes."""
    return f"to another {new}" if old == new else f"from {old} to {new}"
