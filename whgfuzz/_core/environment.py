"""The environment that whgfuzz or Dask sets for itself, and that is kept from targets."""

from __future__ import annotations

import os

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
# What the user had before, or None for a variable that was unset.
_users_values: dict[str, str | None] = {}


def keep_from_targets(name: str, users_value: str | None = None) -> None:
    _users_values[name] = users_value


def limit_blas_threads() -> None:
    """One job is one core: BLAS threads would only compete with the other jobs and with the target."""
    if _BLAS_THREADS not in os.environ:
        os.environ[_BLAS_THREADS] = "1"
        keep_from_targets(_BLAS_THREADS)


def users_environment() -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **_users_values}.items() if value is not None}
