"""Choosing where tasks run."""

from __future__ import annotations

import gc

from .executors import Executor, ProcessExecutor


def open_executor(jobs: int = 1, scheduler: str | None = None) -> Executor:
    if scheduler is not None:
        from .cluster import ClusterExecutor

        return ClusterExecutor(scheduler)
    return ProcessExecutor(jobs) if jobs > 1 else Executor()


def collect_garbage_seldom() -> None:
    """Vectors are made by the million and hold no cycles, so most of the collector's passes find nothing."""
    gc.set_threshold(50_000, 20, 100)
