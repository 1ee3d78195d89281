"""Reading a dead target's standard error: what its runtime said, and where in the user's code."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_LONGEST_LINE = 600
_MESSAGE_LINES, _SHOWN_FRAMES = 2, 3

_PYTHON = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)+(?P<message>.+)", re.MULTILINE)
_THROWN = re.compile(
    r'^(?:Exception in thread ".*?" |Caused by: |Uncaught )?(?P<message>[\w.$]*(?:Error|Exception)\b.*)'
    r"(?=(?:\n(?![\w.$]*(?:Error|Exception)\b|Exception in|Caused by).*){0,20}?\n\s+at .*(?::\d+\)?|\))(?: \{)?$)",
    re.MULTILINE,
)
_NATIVE = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^.*(?:ERROR|WARNING): (?P<message>\w+Sanitizer: (?:attempting )?[\w-]+)",
        r"^(?P<file>\S+?):(?P<line>\d+)(?::\d+)?: runtime error: (?P<message>.*)",
        r"^(?:\S+: )?(?P<file>\S+):(?P<line>\d+): (?P<function>.*?): (?P<message>Assertion .* failed)",
        r"^terminate called after throwing an instance of (?P<message>.*(?:\n +what\(\):.*)?)",
        r"^thread '.*' (?:\(\d+\) )?panicked at (?P<file>.+?):(?P<line>\d+):\d+:\n(?P<message>.*)",
        r"^Fatal Python error: (?P<message>.*)",
    )
]
# A report that only passes on the one before it.
_SEQUEL = re.compile(r"panic in a (function that cannot unwind|destructor during cleanup)|^Aborted$")
_CAUSED = "The above exception was the direct cause of the following exception:\n\n"

_FRAME = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # Sanitizers, with and without debugging information.
        r" +#\d+ (?:0x\w+ )?(?:in )?(?P<function>.*) (?P<file>[^ :]+):(?P<line>\d+)(?::\d+)?(?: \(.*\))?$",
        r" +#\d+ (?:0x\w+ )?(?:in )?(?P<function>.*?) ?\((?P<file>[^()]+)\+(?P<line>0x\w+)\)",
        # Rust, whose place is on the next line, and missing from a release build.
        r" +\d+: +(?:0x\w+ - )?(?P<function>.+?)(?:::h\w{16})?$(?:\n +at (?P<file>.+?):(?P<line>\d+)(?::\d+)?$)?",
        r' +File "(?P<file>.+)", line (?P<line>\d+),? in (?P<function>.+)',
        # Node and Java.
        r"\s{1,4}at (?P<function>.+?) ?\((?P<file>.+?):(?P<line>\d+)(?::\d+)?\)",
        r" {4}at (?P<file>\S+?):(?P<line>\d+):\d+",
    )
]
_LIBRARY_FILE = re.compile(
    r"^(/usr/(local/)?(include|lib)|/lib|/rustc/|library/|node:|<|\.\.?/(sysdeps|csu|nptl|stdlib|assert|malloc)/)"
    r"|libsanitizer|compiler-rt|/lib(c|m|[atl]san|ubsan|stdc\+\+|c\+\+)[.-]|/c\+\+/|/rustlib/|\.cargo/registry"
    r"|/lib/python\d|-packages/|node_modules/"
)
_LIBRARY_FUNCTION = re.compile(
    r"^[<&]*(dyn )?(std|core|alloc|__rustc|__gnu_cxx)(\[\w+\])?::|^(javax?|jdk|sun|kotlin|scala)\."
    r"|^(__(interceptor|[amtl]san|ubsan|sanitizer|libc|GI|rust)_|(rust_begin_unwind|_start|<unknown>)$)"
)
_TELLING = re.compile(
    r"error|panic|assert|exception|fault|abort|fatal|signal|overflow|corrupt|free\(\)|smashing", re.IGNORECASE
)
_PLACE = re.compile(r"(?<![\w./-])(?P<file>[\w./-]+\.[A-Za-z]{1,4}):(?P<line>\d+)")


class Frame(NamedTuple):
    """A part that the log does not give is empty. `at` is the frame's line in the log."""

    function: str
    file: str
    line: str
    at: int

    @property
    def is_the_users(self) -> bool:
        return not is_library(self.file, self.function)


class LastWords(NamedTuple):
    """`frames` are the user's, innermost first. `at` is the log's line at which all this starts."""

    message: str
    frames: list[Frame]
    at: int
    # A runtime that we know wrote it. Otherwise it is a late line that sounds like an error, or the very last.
    is_a_report: bool = False


def is_library(file: str, function: str = "") -> bool:
    return bool(_LIBRARY_FILE.search(file) or _LIBRARY_FUNCTION.search(function))


def is_telling(text: str) -> bool:
    return _TELLING.search(text) is not None


def _frame_from(found: re.Match[str], at: int) -> Frame:
    parts = found.groupdict()
    return Frame(parts.get("function") or "", parts.get("file") or "", parts.get("line") or "", at)


def _first_stack(lines: Sequence[str], start: int) -> Iterator[Frame]:
    """A later stack tells where memory was allocated, or what another thread was doing."""
    has_begun = False
    for at in range(start, len(lines)):
        text = "\n".join(lines[at : at + 2])
        if found := next(filter(None, (pattern.match(text) for pattern in _FRAME)), None):
            has_begun = True
            yield _frame_from(found, at)
        elif has_begun and not lines[at].startswith((" ", "\t")):
            return


def _last_report(text: str, *, thrown: bool) -> re.Match[str] | None:
    patterns = [*_NATIVE, _PYTHON, _THROWN] if thrown else _NATIVE
    reports = sorted((found for pattern in patterns for found in pattern.finditer(text)), key=re.Match.start)
    firsts = [
        found
        for found in reports
        if not _SEQUEL.search(found["message"]) and not text.endswith(_CAUSED, 0, found.start())
    ]
    return next(reversed(firsts or reports), None)


def _from_report(found: re.Match[str], lines: Sequence[str]) -> LastWords:
    at = found.string.count("\n", 0, found.start())
    frames = [frame for frame in _first_stack(lines, at + 1) if frame.is_the_users]
    if found.re is _PYTHON:
        frames.reverse()
    if "file" in found.re.groupindex and (own := _frame_from(found, at)).is_the_users:
        # A stack mostly starts with the same place, and adds the function's name.
        is_repeated = bool(frames) and frames[0].line in ("", own.line)
        frames = [own._replace(function=frames[0].function, at=frames[0].at), *frames[1:]] if is_repeated else [own]
    # Python names a cause first, and then the exceptions that were raised from it.
    chain = _PYTHON.finditer(found.string, found.start()) if found.re is _PYTHON else [found]
    message = "; ".join(" ".join(one["message"].split()) for one in chain)
    return LastWords(message, frames, at, is_a_report=True)


def _from_plain_lines(lines: Sequence[str]) -> LastWords | None:
    written = [at for at, line in enumerate(lines) if line.strip()]
    if not written:
        return None
    for start in [at for at in written if not lines[at][0].isspace() and is_telling(lines[at])][-1:]:
        places = [_frame_from(found, at) for at in written if at >= start for found in _PLACE.finditer(lines[at])]
        # An error further back is likely that of an earlier request, unless a stack follows it.
        if start in written[-2:] or any(place.at in written[-2:] for place in places):
            return LastWords(lines[start].strip(), [place for place in places if place.is_the_users], start)
    return LastWords(lines[written[-1]].strip(), [], written[-1])


def last_words(lines: Sequence[str], *, thrown: bool = True) -> LastWords | None:
    """None for an empty log. Without `thrown`, the exceptions of Python, Node and Java are passed over."""
    half = _LONGEST_LINE // 2
    lines = [line if len(line) <= _LONGEST_LINE else line[:half] + line[-half:] for line in lines]
    found = _last_report("\n".join(lines), thrown=thrown)
    return _from_report(found, lines) if found else _from_plain_lines(lines)


def excerpt(lines: Sequence[str], most: int) -> list[str]:
    """The last lines, unless that would cut a report's message or the user's frames. `...` stands for a gap."""
    words = last_words(lines) if len(lines) > most else None
    if words is None or not words.is_a_report or words.at >= len(lines) - most:
        return list(lines[-most:])
    needed = {at for at in range(words.at, words.at + _MESSAGE_LINES) if at < len(lines)}
    if lines[words.at].startswith("Traceback"):
        needed = {words.at, next(at for at in range(words.at + 1, len(lines)) if not lines[at].startswith(" "))}
    for frame in words.frames[:_SHOWN_FRAMES]:
        has_two_lines = bool(frame.file) and frame.file.rpartition("/")[2] not in lines[frame.at]
        if len(needed) + 2 < most:
            needed.update(range(frame.at, min(frame.at + (2 if has_two_lines else 1), len(lines))))
    # A short excerpt has no room for a library's frames. A long one has more of the report, and the log's end.
    room = max(most - 3 * len(needed), 0)
    spare = [*range(words.at, words.at + room - room // 4), *range(len(lines) - room // 4, len(lines))]
    shown, following = [], words.at
    for at in sorted({*needed, *spare}):
        if at > following:
            shown.append("  ...")
        shown.append(lines[at])
        following = at + 1
    return shown
