"""The environment that whgfuzz sets for itself, and keeps from its targets."""

from __future__ import annotations

import os

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_set_by_us: set[str] = set()


def limit_blas_threads() -> None:
    """One job is one core: BLAS threads would only compete with the other jobs and with the target."""
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        _set_by_us.add(_BLAS_THREADS)


def users_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _set_by_us}
