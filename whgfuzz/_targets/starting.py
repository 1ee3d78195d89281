"""Telling a target that is slow to start from one that hangs on its first request."""

from collections.abc import Sequence
from contextlib import ExitStack

from whgfuzz_oracle.values import Case

from .._core.vector import request_line
from .process import Countdown, Process, Silence

_STEP_SECONDS = 0.05
_EMPTY_REQUEST = request_line("whgfuzz/start/0", Case(b""))


def wait_out_a_start(process: Process, command: Sequence[str], seconds: float, limit: float) -> bytes | Silence:
    """Waits up to `seconds` more for a first reply, and then `limit`, for as long as the target may be starting.

    One that has not read its input is starting. One that has may sit behind ssh, or import on first use, so a second
    process is sent an empty graph: once that one has answered or ended, the first has had time enough.
    """
    countdown = Countdown(seconds)
    line: bytes | Silence = Silence.TIMED_OUT
    if not process.has_begun_reading:
        while line is Silence.TIMED_OUT and not process.has_begun_reading and countdown.left() > 0:
            line = process.receive(_STEP_SECONDS)
        if line is not Silence.TIMED_OUT or not process.has_begun_reading:
            return line
        countdown = Countdown(countdown.left() - limit)
        line = process.receive(limit)
    if line is not Silence.TIMED_OUT or process.partial or process.closed_output:
        return line
    with ExitStack() as stack:
        twin = Process(command, len(_EMPTY_REQUEST) << 10)
        stack.callback(twin.end)
        twin.send(_EMPTY_REQUEST)
        twin.end_input()
        while line is Silence.TIMED_OUT and countdown.left() > 0:
            if twin.receive(0) is not Silence.TIMED_OUT or twin.status is not None:
                return process.receive(0)
            line = process.receive(_STEP_SECONDS)
    return line
