"""One running target: its pipes, its log, and the end of every process that it starts."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum

from .._core.cancellation import interrupt_on_cancel, stop_if_cancelled
from .._core.environment import users_environment
from .._core.errors import InputError
from .._core.logs import last_words
from .._core.text import printable

# A stack that overflowed is reported in up to a thousand frames, after the line that says what happened.
LOG_BYTES, _DYING_LOG_BYTES = 16 << 10, 256 << 10
_CHUNK = 1 << 18
# How often to look whether the target has exited while a child of its own keeps the pipes open.
_TICK_SECONDS = 0.05
# A tick that takes this much longer than it should means that whgfuzz was stopped, and perhaps the target too.
_STOPPED_SECONDS = 0.25
_MARK = "WHGFUZZ_TARGET"
# Outlives whgfuzz if that is killed, sees its pipe close, and ends the target's group.
_WATCHDOG = 'read -r line; kill -s KILL -- "-$0"'


class Countdown:
    """A time limit that stands still while the process is stopped. It must be asked once a tick."""

    def __init__(self, seconds: float) -> None:
        self._left, self._asked = seconds, time.monotonic()

    def left(self) -> float:
        now = time.monotonic()
        self._left -= min(now - self._asked, _TICK_SECONDS + _STOPPED_SECONDS)
        self._asked = now
        return self._left


class Silence(Enum):
    """Why no line came."""

    EXITED = "exited"
    TIMED_OUT = "timed out"
    TOO_LONG = "too long"


def _cannot_start(command: Sequence[str], error: OSError) -> InputError:
    name = command[0]
    cause = error.strerror or str(error)
    if isinstance(error, FileNotFoundError):
        cause = "command not found"
        if os.path.exists(name):
            cause = f"command not found; write ./{name}" if os.sep not in name else "its #! interpreter was not found"
        elif " " in name:
            cause += "; give the command and its arguments as separate words after --"
    elif isinstance(error, PermissionError):
        cause = "it is not executable; name its interpreter before it, or chmod +x it"
    return InputError(f"cannot start {printable(name)}: {cause}")


def _marked_processes(mark: bytes) -> list[int]:
    """Descendants that left the process group still carry the mark in their environment."""
    found = []
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        if name.isdigit():
            with suppress(OSError), open(f"/proc/{name}/environ", "rb", buffering=0) as environment:
                if mark in environment.readall():
                    found.append(int(name))
    return found


def _widen(*pipes: int) -> None:
    """A layer then passes in a few writes, with as few switches between processes."""
    import fcntl

    for pipe in pipes if sys.platform == "linux" else ():
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _CHUNK)


class Process:
    def __init__(self, command: Sequence[str], most_line_bytes: int) -> None:
        if sys.platform == "win32":
            raise InputError("running a target needs a POSIX system; on Windows, use WSL")
        stop_if_cancelled()
        self._mark = os.urandom(8).hex()
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        try:
            self._child = subprocess.Popen(
                command,
                0,
                None,
                pipe,
                pipe,
                pipe,
                start_new_session=True,
                env={**users_environment(), _MARK: self._mark},
            )
        except OSError as error:
            raise _cannot_start(command, error) from None
        watch = ["/bin/sh", "-c", _WATCHDOG, str(self._child.pid)]
        self._watchdog = subprocess.Popen(watch, 0, None, pipe, nothing, nothing, start_new_session=True)
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._stdin = self._child.stdin
        self._input, self._output, self._errors = (
            stream.fileno() for stream in (self._stdin, self._child.stdout, self._child.stderr)
        )
        self._poll = select.poll()
        for descriptor in self._input, self._output, self._errors:
            os.set_blocking(descriptor, False)
        _widen(self._input, self._output)
        self._open = {self._output, self._errors}
        for descriptor in self._open:
            self._poll.register(descriptor, select.POLLIN)
        self._most_line_bytes = most_line_bytes
        self._unsent = bytearray()
        self._written = 0
        self._close_when_sent = False
        self._lines: deque[bytes] = deque()
        self._log = bytearray()
        self._ended = False
        self.partial = bytearray()
        interrupt_on_cancel(self)

    @property
    def log(self) -> bytes:
        """The end of standard error. Once the process has exited, it goes back to the start of a longer report."""
        if len(self._log) > LOG_BYTES and self.status is not None:
            lines = bytes(self._log).splitlines(keepends=True)
            words = last_words([line.decode(errors="replace").rstrip("\r\n") for line in lines])
            if words and words.is_a_report and len(report := b"".join(lines[words.at :])) > LOG_BYTES:
                return report
        return bytes(self._log[-LOG_BYTES:])

    @property
    def status(self) -> int | None:
        return self._child.poll()

    @property
    def closed_output(self) -> bool:
        return self._output not in self._open

    @property
    def unsent_bytes(self) -> int:
        return len(self._unsent)

    @property
    def has_begun_reading(self) -> bool:
        """True also where that cannot be told."""
        import fcntl
        import termios

        if self._stdin.closed:
            return True
        try:
            unread = int.from_bytes(fcntl.ioctl(self._input, termios.FIONREAD, bytes(4)), sys.byteorder)
        except OSError:
            return True
        return unread < self._written

    def send(self, data: bytes) -> None:
        """Queues the data. It is written while a reply is awaited, so a target that never reads blocks nothing."""
        if not self._stdin.closed:
            self._unsent += data

    def end_input(self) -> None:
        self._close_when_sent = True

    def _write(self) -> None:
        try:
            if self._unsent:
                count = os.write(self._input, self._unsent)
                self._written += count
                del self._unsent[:count]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
            self._close_when_sent = True
        if self._close_when_sent and not self._unsent:
            self._stdin.close()

    def _read(self, descriptor: int) -> None:
        chunk = os.read(descriptor, _CHUNK)
        if not chunk:
            self._poll.unregister(descriptor)
            self._open.remove(descriptor)
        elif descriptor == self._errors:
            self._log += chunk
            del self._log[:-_DYING_LOG_BYTES]
        else:
            *whole, rest = chunk.split(b"\n")
            if whole:
                whole[0] = bytes(self.partial) + whole[0]
                self.partial.clear()
                self._lines += whole
            self.partial += rest

    def _pump(self, seconds: float) -> bool:
        """Moves what can be moved, waiting at most `seconds`. True if standard output had anything."""
        self._write()
        waiting_to_write = bool(self._unsent)
        if waiting_to_write:
            self._poll.register(self._input, select.POLLOUT)
        ready = [descriptor for descriptor, _ in self._poll.poll(max(seconds, 0) * 1000)]
        if waiting_to_write:
            self._poll.unregister(self._input)
        for descriptor in ready:
            if descriptor in self._open:
                self._read(descriptor)
        return self._output in ready

    def receive(self, seconds: float, linger: float = 0) -> bytes | Silence:
        """With `linger`, replies gather for that long first, since waking for each takes time from the target."""
        if self._lines:
            return self._lines.popleft()
        if linger:
            self._write()
            time.sleep(0 if self._unsent else linger)
        countdown = Countdown(seconds)
        exited = False
        while True:
            tick = 0 if exited else 0.002 if self.closed_output else _TICK_SECONDS
            heard = self._pump(min(countdown.left(), tick))
            if self._lines:
                return self._lines.popleft()
            if len(self.partial) > self._most_line_bytes:
                return Silence.TOO_LONG
            # One more look after the exit, for a reply written just before it.
            if exited and not heard:
                return Silence.EXITED
            exited = self.status is not None
            if not exited and countdown.left() <= 0:
                return Silence.TIMED_OUT

    def wait_for_exit(self, seconds: float) -> int | None:
        """Closes the input, and discards the output. None if the process is still running after that long."""
        self._unsent.clear()
        self._stdin.close()
        countdown = Countdown(seconds)
        while self.status is None and countdown.left() > 0:
            self._pump(0.002)
            self._lines.clear()
            self.partial.clear()
        return self.status

    def end(self) -> None:
        if self._ended:
            return
        self._ended = True
        self._stdin.close()
        with suppress(OSError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.kill()
        self._child.wait()
        for _ in range(20):
            strays = _marked_processes(f"{_MARK}={self._mark}".encode())
            if not strays:
                break
            for pid in strays:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
        self._watchdog.kill()
        self._watchdog.wait()
        with suppress(BlockingIOError):
            for _ in range(64):
                if self._errors in self._open:
                    self._read(self._errors)
        for stream in self._child.stdout, self._child.stderr, self._watchdog.stdin:
            if stream:
                stream.close()

    def interrupt(self) -> None:
        """Safe to call from another thread: the thread that waits for a reply then sees an exit."""
        if not self._ended:
            with suppress(OSError):
                os.killpg(self._child.pid, signal.SIGKILL)
