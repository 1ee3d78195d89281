"""Running tasks here, in worker processes or on a Dask cluster, behind one interface."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

from .errors import InputError

T = TypeVar("T")


class Executor(AbstractContextManager["Executor"]):
    """This one runs each task in the caller, when its result is asked for."""

    # How many tasks to keep started at once.
    ahead = 1

    def start(self, function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        """Returns a function that waits for the result."""
        return partial(function, *arguments)

    def map(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Results in order. Tasks are taken only as they are needed, so memory stays flat."""
        started: deque[Callable[[], T]] = deque()
        for arguments in tasks:
            started.append(self.start(function, *arguments))
            while len(started) >= self.ahead:
                yield started.popleft()()
        while started:
            yield started.popleft()()

    def on_each_worker(self, function: Callable[[], T]) -> list[T]:
        """Runs the function once in each process that keeps state between tasks, after the tasks started so far."""
        return [function()]

    def abort(self) -> None:
        """Ends the tasks that are still running."""

    def __exit__(self, *details: object) -> None:
        pass


_all_workers: Any = None


def _together(function: Callable[[], T]) -> T:
    # No worker can take a second of these tasks while it waits here.
    _all_workers.wait()
    return function()


def _prepare_worker(barrier: Any) -> None:
    import multiprocessing

    global _all_workers
    _all_workers = barrier

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    # Ctrl-C is for the parent to handle, and a parent that is killed takes its workers with it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()


class ProcessExecutor(Executor):
    def __init__(self, jobs: int) -> None:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        self.ahead = 4 * jobs
        # A fork shares the imports already made. It comes now, before there are targets' pipes to inherit.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        others = set(multiprocessing.active_children())
        self._pool = ProcessPoolExecutor(jobs, context, _prepare_worker, (context.Barrier(jobs),))
        self._jobs = jobs
        self._pool.submit(int).result()
        self._workers = set(multiprocessing.active_children()) - others

    def start(self, function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        # Python's pool can wait for ever on a worker that was killed in the middle of a reply.
        future = self._guarded(lambda: self._pool.submit(function, *arguments))

        def wait() -> T:
            from concurrent.futures import wait as wait_for

            while not wait_for([future], timeout=1).done:
                if not all(worker.is_alive() for worker in self._workers):
                    raise _WORKER_DIED
            return self._guarded(future.result)

        return wait

    def on_each_worker(self, function: Callable[[], T]) -> list[T]:
        waits = [self.start(_together, function) for _ in range(self._jobs)]
        return [wait() for wait in waits]

    @staticmethod
    def _guarded(action: Callable[[], T]) -> T:
        from concurrent.futures import BrokenExecutor

        try:
            return action()
        except BrokenExecutor:
            raise _WORKER_DIED from None

    def abort(self) -> None:
        workers, self._workers = self._workers, set()
        for worker in workers:
            worker.kill()
        if workers:
            # With this end closed too, the pool's own thread stops waiting for the rest of a reply.
            self._pool._result_queue._writer.close()  # type: ignore[attr-defined]

    def __exit__(self, *details: object) -> None:
        if details[0] is not None:
            self.abort()
        self._pool.shutdown(cancel_futures=True)


_WORKER_DIED = InputError("a worker process died, killed perhaps for lack of memory; no partial file was kept")
