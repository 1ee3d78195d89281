"""A target over time: requests in, verdicts out, and a new process after each crash, hang or protocol error."""

from __future__ import annotations

import shlex
import signal
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TypeAlias

from msgspec import Struct

from whgfuzz_oracle.values import DEFAULT_LIMITS

from .._core.outcomes import CRASH, HANG, PASS, PROTOCOL, Verdict
from .._core.text import printable
from .._files.entries import Entry
from .._files.fields import FieldError
from .crashes import is_death
from .feedback import Feedback, feedback_in
from .process import Process, Silence
from .starting import wait_out_a_start
from .verdicts import WrongId

Judging: TypeAlias = Callable[[Entry, bytes], Verdict]

DEFAULT_TIMEOUT, DEFAULT_START_TIMEOUT = 5.0, 60.0
# Added to the time limit of a first reply. Past that, whgfuzz looks whether the target is still starting.
_FIRST_START_SECONDS = 2.0
# A large vector gets a few times what its work should take, but no more than this many time limits.
_MARGIN, _MOST_TIME_LIMITS = 4, 12
# Plain Python's pace, which is assumed until the target has done this much work.
_ASSUMED_SECONDS, _ASSUMED_WORK = 0.02, 100_000
# A target that has once outlived its input for the whole time limit gets only this long afterwards.
_LINGERER_SECONDS = 0.2
# Requests sent ahead of their replies cover about this long, so a fast target never waits and a slow one gets one.
_AHEAD_SECONDS, _MOST_AHEAD = 0.01, 64
_HISTORY_REQUESTS, _HISTORY_BYTES = 4096, 16 << 20


class Launch(Struct, frozen=True):
    """How to run a target."""

    command: tuple[str, ...]
    timeout: float = DEFAULT_TIMEOUT
    one_shot: bool = False
    line_bytes: int = DEFAULT_LIMITS.line_bytes
    start_timeout: float = DEFAULT_START_TIMEOUT

    @property
    def text(self) -> str:
        return printable(shlex.join(self.command))


def _exit_in_words(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return "was killed by " + next((known.name for known in signal.Signals if known == -status), f"signal {-status}")


class Spent(Struct):
    """How long a target took over some requests."""

    requests: int = 0
    work: int = 0
    seconds: float = 0

    def add(self, other: Spent) -> None:
        self.requests += other.requests
        self.work += other.work
        self.seconds += other.seconds


class _Habits(Struct):
    """What has been learnt of a command, and holds for each of its processes."""

    start_seconds: float | None = None
    lingers: bool = False
    # Until a start has been waited for in full, a silent process may be starting still.
    may_start_slowly: bool = True
    # Over the vectors that it has passed.
    seconds: float = _ASSUMED_SECONDS
    work: int = _ASSUMED_WORK


_habits: defaultdict[tuple[str, ...], _Habits] = defaultdict(_Habits)


class Target(AbstractContextManager["Target"]):
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.timeout = launch.timeout
        self.calls = self.starts = 0
        self.seconds_per_reply = _AHEAD_SECONDS
        # What its first reply took, and the others that passed.
        self.first_seconds = 0.0
        self.spent = Spent()
        # The latest requests that the present process, or the one that just failed, has answered.
        self.history: deque[bytes] = deque()
        self._history_bytes = 0
        # The line behind the latest verdict, if there was one.
        self.reply = b""
        self._process: Process | None = None
        self._replies = 0
        self._habits = _habits[launch.command]
        self._has_replied = False

    def __exit__(self, *details: object) -> None:
        if details[0] is None:
            self.finish()
        self.stop()

    def stop(self) -> None:
        """The next request goes to a fresh process."""
        process, self._process = self._process, None
        if process:
            process.end()

    def finish(self) -> Verdict | None:
        """Ends the input and lets the target exit by itself. Gives a crash if it dies in doing so."""
        process = self._process
        if process is None:
            return None
        try:
            status = process.wait_for_exit(_LINGERER_SECONDS if self._habits.lingers else self.launch.timeout)
        finally:
            self.stop()
        if status is None:
            self._habits.lingers = True
        elif is_death(status, process.log):
            return Verdict(CRASH, f"the target {_exit_in_words(status)} after its last reply", log=process.log)
        return None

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
        self.reply = b""
        if self.launch.one_shot:
            process.end_input()
        habits, work = self._habits, waiting[0].work
        for_its_size = _MARGIN * work * habits.seconds / habits.work
        seconds = limit = self.timeout + min(for_its_size, _MOST_TIME_LIMITS * self.launch.timeout)
        if not self._replies:
            seconds += _FIRST_START_SECONDS if habits.start_seconds is None else 2 * habits.start_seconds
        began = time.monotonic()
        line = process.receive(seconds, min(self.seconds_per_reply * (len(waiting) // 4), _AHEAD_SECONDS))
        if line is Silence.TIMED_OUT and habits.start_seconds is None and habits.may_start_slowly:
            line = wait_out_a_start(process, self.launch.command, self.launch.start_timeout - seconds + limit, limit)
            if line is Silence.TIMED_OUT and time.monotonic() - began >= self.launch.start_timeout:
                habits.may_start_slowly = False
        if line is Silence.EXITED and process.status == 0 and process.partial.rstrip().endswith(b"}"):
            line = bytes(process.partial)
            self.stop()
        if isinstance(line, Silence):
            return self._end_with(process, self._silence(process, line, limit))
        try:
            verdict = judge(waiting[0], line)
        except FieldError as error:
            if isinstance(error, WrongId) and any(error.found == later.id for later in list(waiting)[1:]):
                return self._end_with(process, Verdict(HANG, "no reply: the target went on to a later request"))
            return self._end_with(process, Verdict(PROTOCOL, f"bad reply: {error}"))
        took, self.reply = time.monotonic() - began, line
        if self._replies:
            self.seconds_per_reply += (max(took, 1e-6) - self.seconds_per_reply) / 8
        elif habits.start_seconds is None or took < habits.start_seconds:
            habits.start_seconds = took
        if not self._has_replied:
            self.first_seconds = took
        elif verdict.outcome == PASS and (self._replies or self.launch.one_shot):
            self.spent.add(Spent(1, work, took))
            habits.seconds, habits.work = habits.seconds + took, habits.work + work
        self._replies += 1
        self._has_replied = True
        if self.launch.one_shot and (death := self.finish()):
            return death
        if verdict.failed:
            verdict.log, verdict.paths = process.log, (feedback_in(line) or Feedback()).paths
        return verdict

    def _end_with(self, process: Process, verdict: Verdict) -> Verdict:
        self.stop()
        verdict.log = process.log
        return verdict

    def _silence(self, process: Process, silence: Silence, limit: float) -> Verdict:
        if silence is Silence.TOO_LONG:
            return Verdict(PROTOCOL, f"bad reply: a line of more than {self.launch.line_bytes} bytes")
        if silence is Silence.EXITED:
            detail = f"the target {_exit_in_words(process.status or 0)} before it replied"
            if process.status == 0 and self._replies == 1:
                detail += "; if it answers one request and exits, use --one-shot"
            return Verdict(CRASH, detail)
        detail = f"no reply within {self.timeout:g} s"
        if limit > 2 * self.timeout:
            detail += ", nor in the further time that so large a vector gets"
        if process.closed_output:
            detail += "; the target closed its standard output"
        elif process.partial:
            detail += "; it wrote part of a line, so end each reply with a newline and flush it"
        elif process.unsent_bytes or not process.has_begun_reading:
            detail += "; the target is not reading its standard input"
        elif not self._has_replied and not self.launch.one_shot:
            process.end_input()
            if isinstance(process.receive(0.5), bytes):
                detail += "; one came when its input was closed, so read line by line and flush after each reply"
        return Verdict(HANG, detail)
