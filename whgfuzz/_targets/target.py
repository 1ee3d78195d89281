"""A target over time: requests in, verdicts out, and a new process after each crash, hang or protocol error."""

from __future__ import annotations

import shlex
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TypeAlias

from msgspec import Struct

from whgfuzz_oracle.values import DEFAULT_LIMITS

from .._core.outcomes import CRASH, HANG, PROTOCOL, Verdict
from .._core.text import printable
from .._files.entries import Entry
from .._files.fields import FieldError
from .process import Process, Silence
from .verdicts import WrongId

Judging: TypeAlias = Callable[[Entry, bytes], Verdict]

DEFAULT_TIMEOUT = 5.0
# Added to the time limit of a first reply, until a start has been timed.
_FIRST_START_SECONDS = 2.0
_EXIT_SECONDS = 1.0
# Requests sent ahead of their replies cover about this long, so a fast target never waits and a slow one gets one.
_AHEAD_SECONDS, _MOST_AHEAD = 0.01, 64
_HISTORY_REQUESTS, _HISTORY_BYTES = 4096, 16 << 20
# A target that has never given a valid reply is given up after this many tries or this long.
_HOPELESS_TRIES, _HOPELESS_SECONDS = 50, 8.0


class Launch(Struct, frozen=True):
    """How to run a target."""

    command: tuple[str, ...]
    timeout: float = DEFAULT_TIMEOUT
    one_shot: bool = False
    line_bytes: int = DEFAULT_LIMITS.line_bytes

    @property
    def text(self) -> str:
        return printable(shlex.join(self.command))


def _exit_in_words(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return "was killed by " + next((known.name for known in signal.Signals if known == -status), f"signal {-status}")


class Target(AbstractContextManager["Target"]):
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.timeout = launch.timeout
        self.calls = self.starts = 0
        self.seconds_per_reply = _AHEAD_SECONDS
        # The latest requests that the present process, or the one that just failed, has answered.
        self.history: deque[bytes] = deque()
        self._history_bytes = 0
        self._process: Process | None = None
        self._replies = 0
        self._start_seconds: float | None = None
        self._has_replied = False
        self._holds_back_replies = False
        self._created = time.monotonic()

    def __exit__(self, *details: object) -> None:
        self.stop(0 if details[0] else _EXIT_SECONDS)

    @property
    def is_hopeless(self) -> bool:
        if self._has_replied:
            return False
        waited = time.monotonic() - self._created > _HOPELESS_SECONDS
        return self.calls >= _HOPELESS_TRIES or (waited and (self.calls >= 3 or self._holds_back_replies))

    def stop(self, grace: float = 0) -> None:
        """The next request goes to a fresh process."""
        process, self._process = self._process, None
        if process:
            process.end(grace)

    def interrupt(self) -> None:
        if process := self._process:
            process.interrupt()

    def _start(self) -> Process:
        self._process = Process(self.launch.command, self.launch.line_bytes)
        self.starts += 1
        self._replies = self._history_bytes = 0
        self.history.clear()
        return self._process

    def _room_ahead(self) -> int:
        if self.launch.one_shot or self._process is None:
            return 1
        return max(min(int(_AHEAD_SECONDS / self.seconds_per_reply), self._replies, _MOST_AHEAD), 1)

    def ask(self, entry: Entry, judge: Judging) -> Verdict:
        ((_, verdict),) = self.stream([entry], judge)
        return verdict

    def stream(self, entries: Iterable[Entry], judge: Judging) -> Iterator[tuple[Entry, Verdict]]:
        """Verdicts in order. While one is being handled, `history` holds the requests that came before it."""
        source = iter(entries)
        waiting: deque[Entry] = deque()
        sent = 0
        try:
            while True:
                room = self._room_ahead()
                # Topping up by halves lets one write carry many requests.
                while len(waiting) <= room // 2 or (sent < len(waiting) < room):
                    if (entry := next(source, None)) is None:
                        break
                    waiting.append(entry)
                    if len(entry.request) > 1 << 16:
                        break
                if not waiting:
                    return
                process = self._process or self._start()
                while sent < min(len(waiting), room):
                    process.send(waiting[sent].request)
                    sent += 1
                verdict = self._await(process, waiting, judge)
                entry = waiting.popleft()
                sent = sent - 1 if self._process else 0
                yield entry, verdict
                self._remember(entry.request)
        finally:
            # Replies that are still on their way would be taken for those of the next stream.
            if sent:
                self.stop()

    def _remember(self, request: bytes) -> None:
        self.history.append(request)
        self._history_bytes += len(request)
        while len(self.history) > _HISTORY_REQUESTS or self._history_bytes > _HISTORY_BYTES:
            self._history_bytes -= len(self.history.popleft())

    def _await(self, process: Process, waiting: deque[Entry], judge: Judging) -> Verdict:
        self.calls += 1
        if self.launch.one_shot:
            process.end_input()
        seconds = self.timeout
        if not self._replies:
            seconds += _FIRST_START_SECONDS if self._start_seconds is None else 2 * self._start_seconds
        began = time.monotonic()
        line = process.receive(seconds, min(self.seconds_per_reply * (len(waiting) // 4), _AHEAD_SECONDS))
        if line is Silence.EXITED and process.status == 0 and process.partial.rstrip().endswith(b"}"):
            line = bytes(process.partial)
            self.stop()
        if isinstance(line, Silence):
            return self._end_with(process, self._silence(process, line))
        try:
            verdict = judge(waiting[0], line)
        except FieldError as error:
            if isinstance(error, WrongId) and any(error.found == later.id for later in list(waiting)[1:]):
                return self._end_with(process, Verdict(HANG, "no reply: the target went on to a later request"))
            return self._end_with(process, Verdict(PROTOCOL, f"bad reply: {error}"))
        took = time.monotonic() - began
        if self._replies:
            self.seconds_per_reply += (max(took, 1e-6) - self.seconds_per_reply) / 8
        elif self._start_seconds is None or took < self._start_seconds:
            self._start_seconds = took
        self._replies += 1
        self._has_replied = True
        if self.launch.one_shot:
            self.stop(_EXIT_SECONDS)
        if verdict.failed:
            verdict.log = process.log
        return verdict

    def _end_with(self, process: Process, verdict: Verdict) -> Verdict:
        self.stop()
        verdict.log = process.log
        return verdict

    def _silence(self, process: Process, silence: Silence) -> Verdict:
        if silence is Silence.TOO_LONG:
            return Verdict(PROTOCOL, f"bad reply: a line of more than {self.launch.line_bytes} bytes")
        if silence is Silence.EXITED:
            detail = f"the target {_exit_in_words(process.status or 0)} before it replied"
            if process.status == 0 and self._replies == 1:
                detail += "; if it answers one request and exits, use --one-shot"
            return Verdict(CRASH, detail)
        detail = f"no reply within {self.timeout:g} s"
        if process.closed_output:
            detail += "; the target closed its standard output"
        elif process.partial:
            detail += "; it wrote part of a line, so end each reply with a newline and flush it"
        elif process.unsent_bytes:
            detail += "; the target is not reading its standard input"
        elif not self._has_replied and not self.launch.one_shot:
            process.end_input()
            if isinstance(process.receive(0.5), bytes):
                self._holds_back_replies = True
                detail += "; one came when its input was closed, so read line by line and flush after each reply"
        return Verdict(HANG, detail)
