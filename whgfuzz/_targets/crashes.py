"""Telling one crash from another: by how the target ended, its message, and the innermost frames of the user's code.

A signature is text, since findings and known failures store it:

    ended: status 101
    message: index out of bounds: the len is N but the index is N
    in: rt::read_row (conv.rs:40)
    in: rt::conv (conv.rs:12)
"""

from __future__ import annotations

import re
import signal
from collections import Counter
from typing import NamedTuple

from .._core.logs import Frame, LastWords, is_library, is_telling, last_words
from .._core.outcomes import CRASH, Verdict
from .._core.text import printable

# The default statuses of LeakSanitizer, ThreadSanitizer, MemorySanitizer and a Rust panic.
_SANITIZER_EXITS = 23, 66, 77, 101
_SANITIZER_REPORT = re.compile(rb"Sanitizer|runtime error:|ERROR SUMMARY: [1-9]")
# A shell reports a signal as 128 and its number.
_SHELL_SIGNALS = range(129, 128 + 65)
# These strike without warning, so whatever the target itself wrote last is about something else.
_SUDDEN = "SIGSEGV", "SIGFPE", "SIGBUS", "SIGILL", "SIGKILL"
# The innermost frame may be a helper that many bugs die in. A third would split one bug by its callers.
_FRAMES = 2
_ENDING = re.compile(r"the target (?:was killed by (SIG\w+|signal \d+)|exited with status (\d+))")
_RECURSION = re.compile(r"stack.?overflow|RecursionError|call stack size", re.IGNORECASE)
# Addresses, hashes, process ids and the values in a message all change from one crash to the next.
_VARYING = re.compile(r"0x[0-9a-fA-F]+|\b[0-9a-f]{8,}\b|\b\w+/[\w-]+/\d+\b|(?<![A-Za-z_\d])-?\d+")
_LIST = re.compile(r"N(?:\.N|,? N|,N)*(?:,(?=\)))?")
_QUOTED = re.compile(r"""'.*'|".*"|`.*`""")
_OF_THE_BUILD = re.compile(r"\[[0-9a-f]{16}\]|\(.*")
_STORED_FRAME = re.compile(r"in: (.*?) ?\(([^()]*?)(?::(\w+))?\)")
_EARLY_PLACE = re.compile(r'([^\s"(]*?([\w-]+\.[A-Za-z]{1,4}))(?::|", line )N')


class _Place(NamedTuple):
    function: str
    file: str
    line: str

    def __str__(self) -> str:
        return f"{self.function} ({self.file}{':' if self.line else ''}{self.line})".strip()

    def may_be(self, other: _Place) -> bool:
        """What only one of two logs gives cannot tell them apart."""
        return all(mine == its or not mine or not its for mine, its in zip(self, other))


class _Crash(NamedTuple):
    ending: str
    message: str
    places: list[_Place]


def _ending(detail: str) -> str:
    found = _ENDING.search(detail)
    if found is None:
        return detail.partition(";")[0]
    ending = found[1] or f"status {found[2]}"
    if found[2] and int(found[2]) in _SHELL_SIGNALS:
        ending = next((known.name for known in signal.Signals if known == int(found[2]) - 128), ending)
    return f"{ending}, after the last reply" if "after its last reply" in detail else ending


def _general(message: str) -> str:
    return _LIST.sub("N", _VARYING.sub("N", message))


def _place_of(frame: Frame) -> _Place:
    return _Place(_OF_THE_BUILD.sub("", frame.function), re.sub(r".*/|[()]", "", frame.file), frame.line)


def _places(words: LastWords) -> list[_Place]:
    places = list(map(_place_of, words.frames))
    if places and _RECURSION.search(words.message):
        # The stack may run out anywhere in the cycle.
        counts = Counter(place._replace(line="") for place in places)
        return [min(place for place, count in counts.items() if 2 * count > max(counts.values()))]
    # One caller may reach a bug from several of its lines.
    return [*places[:1], *[place._replace(line="") for place in places[1:_FRAMES]]]


def crash_signature(verdict: Verdict) -> str:
    """Empty for any other outcome."""
    if verdict.outcome != CRASH:
        return ""
    ending = _ending(verdict.detail)
    is_sudden = ending.startswith(_SUDDEN)
    words = last_words(printable(verdict.log.replace(b"\r\n", b"\n"), lines=True).splitlines(), thrown=not is_sudden)
    lines = [f"ended: {ending}"]
    if words and (words.is_a_report or not is_sudden):
        lines += [f"message: {_general(words.message)[:300]}", *[f"in: {place}" for place in _places(words)]]
    return "\n".join(lines)


def _read(signature: str) -> _Crash | None:
    """None for a signature in the form of the early releases."""
    first, *rest = signature.split("\n")
    if not first.startswith("ended: "):
        return None
    frames = filter(None, map(_STORED_FRAME.fullmatch, rest[1:]))
    message = rest[0].removeprefix("message: ") if rest else ""
    return _Crash(first.removeprefix("ended: "), message, [_Place(*found.groups("")) for found in frames])


def _are_alike(one: _Crash, other: _Crash) -> bool:
    if one.ending != other.ending or bool(one.places) != bool(other.places):
        return False
    if not all(mine.may_be(its) for mine, its in zip(one.places, other.places)):
        return False
    if one.places and one.places[0].line.isdigit():
        # On one line of code, what a message quotes is data.
        return _QUOTED.sub("", one.message) == _QUOTED.sub("", other.message)
    return one.message == other.message


def _overlap(line: str, message: str) -> bool:
    line = line.removeprefix("terminate called after throwing an instance of ")
    return message[:80] in line or line[:80] in message


def _names(text: str, place: _Place) -> bool:
    return _VARYING.sub("N", place.function) in text or "panicked at" in text


def _fits_an_early_signature(crash: _Crash, early: str) -> bool:
    """Those held the ending and a few lines of the log. They match unless what they do hold says otherwise."""
    heading, _, text = early.partition("\n")
    if not early:
        return not crash.message
    if _ending(heading) != crash.ending:
        return False
    files = {name for path, name in _EARLY_PLACE.findall(text) if not is_library(path)}
    if files and crash.places and files.isdisjoint(_VARYING.sub("N", place.file) for place in crash.places):
        return False
    lines = [" ".join(line.split()) for line in _LIST.sub("N", text).split("\n")]
    if any(_overlap(line, crash.message) for line in lines):
        return True
    # The lines were the last that sounded like errors, which in a long report are not its message.
    has_frames = any(re.match(r"#N |N: |at ", line) for line in lines) and "Sanitizer: " not in text
    return has_frames and (not files or not crash.places or _names(text, crash.places[0]))


def same_crash(one: str, other: str) -> bool:
    first, second = _read(one), _read(other)
    if first and second:
        return _are_alike(first, second)
    if first or second:
        return _fits_an_early_signature(first, other) if first else same_crash(other, one)
    return one == other


def same_crash_in_any_build(one: str, other: str) -> bool:
    """An edit elsewhere in the file moves a crash to another line."""
    return same_crash(*[re.sub(r":\w+\)$", ":N)", signature, flags=re.MULTILINE) for signature in (one, other)])


def names_a_place(signature: str) -> bool:
    """Whether it is enough to tell a bug by. A signal alone is not, nor what may be the target's usual chatter."""
    crash = _read(signature)
    return crash is not None and (bool(crash.places) or is_telling(crash.message) or "what():" in crash.message)


def names_a_caller(signature: str) -> bool:
    """Without one, the message or the place may be those of a helper that reports any error."""
    crash = _read(signature)
    return crash is not None and len(crash.places) > 1


def is_death(status: int, log: bytes) -> bool:
    """Whether an exit after the last reply is a failure. Many correct programs exit 1 when their input ends."""
    by_signal = status < 0 or status in _SHELL_SIGNALS
    return by_signal or status in _SANITIZER_EXITS or (status != 0 and _SANITIZER_REPORT.search(log) is not None)
