"""What runs on a Dask worker. Other releases import this module and call `build`, so both must keep their names."""

from __future__ import annotations

import multiprocessing
import os
import pickle
from functools import cache
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .._version import __version__
from .cancellation import Cancelled, cancellable
from .environment import keep_from_targets

_PACKAGES = "whgfuzz", "whgfuzz_checker", "whgfuzz_oracle", "whgfuzz_strategies"
# The nanny sets this one whatever the user chose, and has it in no configuration.
_HASH_SEED = {"PYTHONHASHSEED": "6640"}
_DASKS_OWN = "DASK_PARENT", "__DASK_PARENT_PID", "DASK_INTERNAL_INHERIT_CONFIG"


@cache
def build() -> str:
    """The version and a hash of the source, since two checkouts can share a version and differ in their vectors."""
    digest = sha256()
    for package in _PACKAGES:
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)
        root = Path(spec.origin).parent
        for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
            digest.update(name.encode() + b"\0" + (root / name).read_bytes().replace(b"\r\n", b"\n"))
    return f"{__version__} (source {digest.hexdigest()[:12]})"


def _nannys_defaults() -> dict[str, str]:
    """Only Dask's own values. One from the user's Dask configuration is the user's."""
    config = import_module("dask.config")
    defaults = config.get("distributed.nanny.pre-spawn-environ", {}, config=config.merge(*config.defaults))
    return {name: str(value) for name, value in defaults.items()} | _HASH_SEED


def _nannys_first_environment() -> dict[str, str]:
    """The nanny changes its own environment too, but the system remembers the one that it started with."""
    psutil, nanny = import_module("psutil"), multiprocessing.parent_process()
    try:
        return dict(psutil.Process(nanny.pid).environ()) if nanny else {}
    except (psutil.Error, OSError):
        return {}


@cache
def _hide_dasks_variables(has_nanny: bool) -> None:
    for name in _DASKS_OWN:
        keep_from_targets(name)
    if has_nanny:
        users = _nannys_first_environment()
        for name, value in _nannys_defaults().items():
            if os.environ.get(name) == value:
                keep_from_targets(name, users.get(name))


def run_task(task: bytes) -> Any:
    worker = import_module("distributed").get_worker()
    _hide_dasks_variables(has_nanny=bool(worker.nanny))
    # The scheduler cancels a client's tasks when the client goes, however it goes.
    state = worker.state.tasks[worker.get_current_task()]
    function, arguments = pickle.loads(task)
    try:
        with cancellable(lambda: bool(state.state == "cancelled")):
            return function(*arguments)
    except Cancelled:
        return None
