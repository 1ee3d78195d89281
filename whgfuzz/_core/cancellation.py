"""Ending the targets of a task that nobody waits for any more. A task is a thread, so it cannot be killed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol
from weakref import WeakSet

_TICK_SECONDS = 0.1


class Cancelled(Exception):
    """Ends a cancelled task when it would start a target."""


class Interruptible(Protocol):
    def interrupt(self) -> None: ...


class _Watch:
    def __init__(self, is_cancelled: Callable[[], bool]) -> None:
        self.is_cancelled = is_cancelled
        self.finished = threading.Event()
        self._lock = threading.Lock()
        self._processes: WeakSet[Interruptible] = WeakSet()

    def add(self, process: Interruptible) -> None:
        with self._lock:
            self._processes.add(process)

    def run(self) -> None:
        # It keeps looking, since a target may have been starting just as the task was cancelled.
        while not self.finished.wait(_TICK_SECONDS):
            if self.is_cancelled():
                with self._lock:
                    for process in self._processes:
                        process.interrupt()


_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)


@contextmanager
def cancellable(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Covers the targets that this thread starts."""
    watch = _Watch(is_cancelled)
    threading.Thread(target=watch.run, daemon=True).start()
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)
        watch.finished.set()


def stop_if_cancelled() -> None:
    if (watch := _watch.get()) and watch.is_cancelled():
        raise Cancelled


def interrupt_on_cancel(process: Interruptible) -> None:
    if watch := _watch.get():
        watch.add(process)
