"""Several processes of one target working through the same entries."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress

from .._core.outcomes import Verdict
from .._files.entries import Entry
from .target import Judging, Launch, Target

_GATHER_SECONDS = 0.05
# The entry is None for a process that died after its last reply.
_Judged = tuple[Entry | None, Verdict]


def judged_by_one_process(target: Target, entries: Iterable[Entry], judge: Judging) -> Generator[_Judged, None, None]:
    yield from target.stream(entries, judge)
    if death := target.finish():
        yield None, death


class _Shared:
    """An iterator that threads take turns at, and that can be ended early."""

    def __init__(self, entries: Iterator[Entry]) -> None:
        self._entries, self._lock = entries, threading.Lock()
        self.ended = False

    def __iter__(self) -> _Shared:
        return self

    def __next__(self) -> Entry:
        with self._lock:
            if self.ended:
                raise StopIteration
            return next(self._entries)


def judged_entries(
    launch: Launch, entries: Iterator[Entry], judge: Judging, jobs: int
) -> Generator[_Judged, None, None]:
    """In order with one job, and as they finish with more. Threads suffice, since they mostly wait."""
    if jobs == 1:
        with Target(launch) as target:
            yield from judged_by_one_process(target, entries, judge)
        return
    shared = _Shared(entries)
    results: queue.Queue[list[_Judged] | BaseException | None] = queue.Queue(2 * jobs)
    targets = [Target(launch) for _ in range(jobs)]

    def work(target: Target) -> None:
        # Handing verdicts over one at a time would cost a switch of threads for each.
        gathered: list[_Judged] = []
        handed_over, error = time.monotonic(), None
        try:
            with target, closing(judged_by_one_process(target, shared, judge)) as stream:
                for judged in stream:
                    if shared.ended:
                        break
                    gathered.append(judged)
                    if time.monotonic() - handed_over > _GATHER_SECONDS:
                        results.put(gathered)
                        gathered, handed_over = [], time.monotonic()
        except BaseException as raised:
            error = raised
        results.put(gathered)
        results.put(error)

    def finish(thread: threading.Thread, target: Target) -> None:
        shared.ended = True
        while thread.is_alive():
            target.interrupt()
            with suppress(queue.Empty):
                results.get(timeout=0.01)

    with ExitStack() as stack:
        for target in targets:
            thread = threading.Thread(target=work, args=[target], daemon=True)
            thread.start()
            stack.callback(finish, thread, target)
        for _ in targets:
            while (item := results.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield from item
