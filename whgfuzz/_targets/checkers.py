"""An outside checker: any target, asked for its answer to each case before the oracle's is relied on."""

import atexit
import os
import shlex
import threading
from collections.abc import Sequence
from uuid import uuid4

from msgspec import Struct, field

from whgfuzz_oracle.values import Answer, Case

from .._core.errors import InputError
from .._core.outcomes import CRASH, PROTOCOL, UNSUPPORTED, CheckerFailed
from .._files.findings import log_lines, log_text
from .target import Launch, Target
from .truth import answer_from

# A checker is written to be plain, and may be slow.
_TIMEOUT = 60.0
_MOST_RUNNING = 4


class Checker(Struct, frozen=True):
    """Each process that asks starts its own. `run` keeps a cluster's worker from using that of an earlier command."""

    command: tuple[str, ...]
    run: str = field(default_factory=lambda: uuid4().hex)

    def answer(self, case: Case) -> Answer | None:
        """None for a case that it does not support. Raises CheckerFailed, or InputError if it answers nothing."""
        with _lock:
            target = _target_for(self)
            verdict = answer_from(target, case)
            if verdict.outcome in (CRASH, PROTOCOL):
                # Its process may have been ended from outside since the last request.
                verdict = answer_from(target, case)
            if verdict.actual is None and (on_nothing := answer_from(target, Case(b""))).actual is None:
                cause = "\n".join([on_nothing.detail, *log_lines(log_text(on_nothing.log))])
                raise InputError(f"the checker {target.launch.text} gives no valid reply: {cause}")
        if verdict.actual is None:
            raise CheckerFailed(verdict)
        return None if verdict.actual.load == UNSUPPORTED else verdict.actual


def checker_from(command: str | Sequence[str | os.PathLike[str]]) -> Checker:
    """Raises ValueError."""
    words = shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command]
    if not words:
        raise ValueError("a checker needs a command")
    return Checker(tuple(words))


_lock = threading.Lock()
_running: dict[Checker, Target] = {}


def _target_for(checker: Checker) -> Target:
    if checker not in _running:
        if len(_running) >= _MOST_RUNNING:
            _running.pop(next(iter(_running))).stop()
        _running[checker] = Target(Launch(checker.command, _TIMEOUT))
    return _running[checker]


@atexit.register
def stop_checkers() -> None:
    while _running:
        _, target = _running.popitem()
        target.stop()


if hasattr(os, "register_at_fork"):
    # A forked worker must not talk to its parent's checker.
    os.register_at_fork(after_in_child=_running.clear)
