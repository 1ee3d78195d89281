"""Telling one crash from another by its log."""

from __future__ import annotations

import re

from .._core.outcomes import Verdict
from .._core.text import printable

_SIMILAR = 88
# The default statuses of LeakSanitizer, ThreadSanitizer, MemorySanitizer and a Rust panic.
_SANITIZER_EXITS = 23, 66, 77, 101
_SANITIZER_REPORT = re.compile(rb"Sanitizer|runtime error:|ERROR SUMMARY: [1-9]")
_TELLING = re.compile(r"error|panic|assert|exception|fault|abort|fatal|signal|summary|overflow", re.IGNORECASE)
_FRAME = re.compile(r'^\s*(#[0-2] |[0-2]: |File ")')
_PLACE = re.compile(r'([\w-]+\.[A-Za-z]{1,4})(?::|", line )(\d+)')
# Addresses, hashes, process ids and the values in a message all change from one crash to the next.
_VARYING = re.compile(r"0x[0-9a-fA-F]+|\b[0-9a-f]{8,}\b|\b\w+/\w+/\d+\b|(?<![A-Za-z_\d])-?\d+")


def crash_signature(verdict: Verdict) -> str:
    """How the target ended, the places that its log names, and the log's telling lines. Empty without a log."""
    lines = [line for line in printable(verdict.log, lines=True).splitlines() if line.strip()]
    if "Traceback (most recent call last):" in lines:
        chosen = [line for line in lines if _FRAME.match(line)][-1:] + lines[-1:]
    else:
        telling = [at for at, line in enumerate(lines) if _TELLING.search(line)]
        frames = [line for line in lines[telling[0] :] if _FRAME.match(line)][:2] if telling else []
        # A Rust panic gives its message on the line after its place.
        after = [lines[at + 1] for at in telling[-1:] if "panicked" in lines[at] and at + 1 < len(lines)]
        chosen = [lines[at] for at in telling[-2:]] + after + frames or lines[-1:]
    if not chosen:
        return ""
    text = "\n".join(line[:300] for line in chosen)
    places = " ".join(sorted({f"{name}:{line}" for name, line in _PLACE.findall(text)}))
    return f"{verdict.detail.partition(';')[0]} at [{places}]\n{_VARYING.sub('N', text)}"


def same_crash(one: str, other: str) -> bool:
    from rapidfuzz.fuzz import ratio

    (one_place, _, one_text), (other_place, _, other_text) = one.partition("\n"), other.partition("\n")
    return one_place == other_place and ratio(one_text, other_text) >= _SIMILAR


def names_a_place(signature: str) -> bool:
    """Without a place, a log may be no more than the target's usual chatter."""
    return bool(signature) and (" at []\n" not in signature or bool(_TELLING.search(signature.partition("\n")[2])))


def is_death(status: int, log: bytes) -> bool:
    """Whether an exit after the last reply is a failure. Many correct programs exit 1 when their input ends."""
    # A shell reports a signal as 128 and its number.
    by_signal = status < 0 or 128 < status <= 128 + 64
    return by_signal or status in _SANITIZER_EXITS or (status != 0 and _SANITIZER_REPORT.search(log) is not None)


def same_crash_in_any_build(one: str, other: str) -> bool:
    """An edit elsewhere in the file moves a crash to another line."""
    return same_crash(re.sub(r":\d+", "", one), re.sub(r":\d+", "", other))
