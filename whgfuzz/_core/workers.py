"""Choosing where tasks run."""

from __future__ import annotations

from .executors import Executor, ProcessExecutor


def open_executor(jobs: int = 1, scheduler: str | None = None) -> Executor:
    if scheduler is not None:
        from .cluster import ClusterExecutor

        return ClusterExecutor(scheduler)
    return ProcessExecutor(jobs) if jobs > 1 else Executor()
