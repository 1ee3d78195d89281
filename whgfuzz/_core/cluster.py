"""The executor for a Dask cluster. Tasks carry all that they need, so no disk is shared."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from .._version import __version__
from .errors import InputError
from .executors import Executor

T = TypeVar("T")

_CONNECT_SECONDS = 10
# Long enough for a nanny or an autoscaler to bring a worker back.
_PATIENCE_WITHOUT_WORKERS = 60


def _same_release(version: str, function: Callable[..., T], *arguments: Any) -> T:
    if version != __version__:
        raise InputError(f"a worker has whgfuzz {__version__} and this is {version}; a seed differs between releases")
    return function(*arguments)


class ClusterExecutor(Executor):
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: install whgfuzz with its `dask` extra") from None
        self._dask: Any = distributed
        self._address = address
        try:
            self._client = self._dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from None
        self._count_threads()

    def _count_threads(self) -> int:
        threads: int = sum(self._client.nthreads().values())
        self.ahead = 4 * max(threads, 1)
        return threads

    def start(self, function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        future = self._client.submit(_same_release, __version__, function, *arguments, pure=False)
        return lambda: self._wait(future)

    def _wait(self, future: Any) -> Any:
        seen_workers = time.monotonic()
        try:
            while True:
                try:
                    return future.result(timeout=2)
                except TimeoutError:
                    if self._count_threads():
                        seen_workers = time.monotonic()
                if time.monotonic() - seen_workers > _PATIENCE_WITHOUT_WORKERS:
                    raise InputError(f"the cluster at {self._address} has had no worker for a minute")
        except self._dask.KilledWorker:
            raise InputError("one task outlived several Dask workers, killed perhaps for lack of memory") from None
        except (CancelledError, OSError) as error:
            raise InputError(f"lost the Dask scheduler at {self._address}: {error}") from None

    def __exit__(self, *details: object) -> None:
        self._client.close()
