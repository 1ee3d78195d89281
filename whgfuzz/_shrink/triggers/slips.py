"""In what way a failure's first wrong value is wrong."""

from __future__ import annotations

from whgfuzz_oracle.values import Answer, Tensor

from ..._core.outcomes import Verdict

# An error is slight if the right value is this many times as large.
_SLIGHT = 128


def _right_and_wrong(expected: Answer, verdict: Verdict) -> tuple[int, int] | None:
    at, actual = verdict.difference, verdict.actual
    if not (at and actual) or at.decode is None or at.output is None or at.element is None:
        return None
    want, have = (answer.results[at.decode][at.output] for answer in (expected, actual))
    assert isinstance(want, Tensor) and isinstance(have, Tensor)
    return want.data[at.element], have.data[at.element]


def wrong_by(expected: Answer, verdict: Verdict) -> int:
    """0 unless a value is wrong."""
    right, wrong = _right_and_wrong(expected, verdict) or (0, 0)
    return min(abs(right - wrong), 1 << 64)


def has_wrapped(difference: int) -> bool:
    return difference > 0 and difference % 256 == 0


def is_slight(right: int, wrong: int) -> bool:
    return _SLIGHT * abs(right - wrong) <= abs(right)


def slip_of(expected: Answer, verdict: Verdict) -> str | None:
    """The shrunk forms of one bug mostly slip in the same way. None unless a value is wrong."""
    if (values := _right_and_wrong(expected, verdict)) is None:
        return None
    right, wrong = values
    if has_wrapped(abs(right - wrong)):
        return "wrapped"
    if wrong == -right:
        return "negated"
    if is_slight(right, wrong):
        return "slight"
    return "smaller" if abs(wrong) < abs(right) else "larger"
