"""The executor for a Dask cluster. Tasks carry all that they need, so no disk is shared."""

from __future__ import annotations

import asyncio
import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from . import cluster_worker
from .errors import InputError
from .executors import Executor

T = TypeVar("T")

_CONNECT_SECONDS = 10
# Long enough for a nanny or an autoscaler to bring a worker back.
_PATIENCE_WITHOUT_WORKERS = 60
_SAME_EVERYWHERE = "use the same versions of Python, dask and distributed on every machine"


def _entry_point() -> Callable[[bytes | None], Any]:
    """A nested function is pickled whole and not by name, so it runs even on a worker that lacks our modules.

    It unpickles the task only once it knows that the worker has the same code. With no task, it only checks that.
    """
    module, ours = cluster_worker.__name__, cluster_worker.build()

    def same_code() -> Any:
        from importlib import import_module

        try:
            version = import_module("whgfuzz").__version__
        except Exception as error:
            raise ImportError(f"cannot import whgfuzz ({error}); install it there") from None
        try:
            worker = import_module(module)
            theirs = worker.build()
        except ModuleNotFoundError as error:
            if not (error.name or "").startswith("whgfuzz."):
                raise
            theirs = f"{version} (other source)"
        if theirs != ours:
            raise ImportError(f"has whgfuzz {theirs}, and this is {ours}; install the same release on every machine")
        return worker

    def whgfuzz_task(task: bytes | None) -> Any:
        from distributed import get_worker

        try:
            worker = same_code()
            return None if task is None else worker.run_task(task)
        except ImportError as error:
            where = "" if task is None else f"the Dask worker {get_worker().address}: "
            raise ImportError(f"{where}{error}") from None

    return whgfuzz_task


def _versions_in(report: Mapping[str, Any]) -> dict[str, str]:
    """Those that decide whether one side can read what the other has pickled."""
    packages = report.get("packages", {})
    python = ".".join(str(packages.get("python")).split(".")[:2])
    return {"Python": python, "dask": str(packages.get("dask")), "distributed": str(packages.get("distributed"))}


@contextmanager
def _dask_kept_quiet() -> Iterator[None]:
    """Dask warns, and logs tracebacks, about what is reported here in one line."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mismatched versions")
            yield
    finally:
        logger.setLevel(level)


class ClusterExecutor(Executor):
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: install whgfuzz with its `dask` extra") from None
        self._dask: Any = distributed
        self._address = address
        self._entry_point = _entry_point()
        self._checked: set[str] = set()
        with ExitStack() as stack:
            stack.enter_context(_dask_kept_quiet())
            self._client = self._connect()
            stack.callback(self._client.close)
            with self._losing_the_scheduler():
                self._look_at_workers()
            self._stack = stack.pop_all()

    async def _ask_scheduler_for_versions(self) -> Any:
        security = self._dask.Security().get_connection_args("client")
        async with self._dask.rpc(self._address, connection_args=security, timeout=_CONNECT_SECONDS) as scheduler:
            return await asyncio.wait_for(scheduler.versions(), 2 * _CONNECT_SECONDS)

    def _connect(self) -> Any:
        try:
            # Before there is a client, since one can wait for ever on a scheduler of another version.
            report = asyncio.run(self._ask_scheduler_for_versions())
            self._check_versions(f"the Dask scheduler at {self._address}", report)
            return self._dask.Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except InputError:
            raise
        except (OSError, ValueError) as error:
            cause = str(error) or "it does not answer"
            raise InputError(f"cannot reach the Dask scheduler at {self._address}: {cause}") from None
        except Exception as error:
            message = f"cannot talk to the Dask scheduler at {self._address} ({error!r}); {_SAME_EVERYWHERE}"
            raise InputError(message) from None

    @contextmanager
    def _losing_the_scheduler(self) -> Iterator[None]:
        try:
            yield
        except (CancelledError, OSError) as error:
            raise InputError(f"lost the Dask scheduler at {self._address}: {error}") from None

    def _check_versions(self, where: str, report: Mapping[str, Any]) -> None:
        theirs, ours = _versions_in(report), _versions_in(self._dask.versions.get_versions())
        differences = [
            f"{name} {theirs[name]} where this has {own}" for name, own in ours.items() if theirs[name] != own
        ]
        if differences:
            raise InputError(f"{where} has {', and '.join(differences)}; {_SAME_EVERYWHERE}")

    def _look_at_workers(self) -> int:
        """Checks those that are new, and returns how many threads there are."""
        threads: dict[str, int] = self._client.nthreads()
        if new := sorted(threads.keys() - self._checked):
            for worker, report in sorted(self._client.get_versions()["workers"].items()):
                self._check_versions(f"the Dask worker {worker}", report)
            for worker, outcome in self._client.run(self._entry_point, None, workers=new, on_error="return").items():
                # Any other error is from a worker that has just gone, and Dask runs its tasks elsewhere.
                if isinstance(outcome, ImportError):
                    raise InputError(f"the Dask worker {worker}: {outcome}")
            self._checked.update(new)
        self.ahead = 4 * max(sum(threads.values()), 1)
        return sum(threads.values())

    def start(self, function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        future = self._client.submit(self._entry_point, pickle.dumps((function, arguments)), pure=False)
        return lambda: self._wait(future)

    def _wait(self, future: Any) -> Any:
        seen_workers = time.monotonic()
        with self._losing_the_scheduler():
            while time.monotonic() - seen_workers <= _PATIENCE_WITHOUT_WORKERS:
                try:
                    return future.result(timeout=2)
                except TimeoutError:
                    if self._look_at_workers():
                        seen_workers = time.monotonic()
                except ImportError as error:
                    raise InputError(str(error)) from None
                except self._dask.KilledWorker:
                    self._look_at_workers()
                    message = "one task outlived several Dask workers, killed perhaps for lack of memory"
                    raise InputError(message) from None
                except (CancelledError, OSError):
                    raise
                except Exception:
                    # A worker that joined late with other versions can fail in any way.
                    self._look_at_workers()
                    raise
        raise InputError(f"the cluster at {self._address} has had no worker for a minute")

    def __exit__(self, *details: object) -> None:
        self._stack.close()
