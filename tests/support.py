"""Paths and helpers for the tests."""

import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
GENERATED = ROOT / "generated"
WHGFUZZ = [sys.executable, "-m", "whgfuzz"]


def serving(name):
    """The command of a target from targets/implementations.py."""
    return [*WHGFUZZ, "serve", f"{ROOT / 'tests/targets/implementations.py'}:{name}"]


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("the condition never came true")


def is_running(pid):
    """A zombie has ended; only its parent has not asked yet."""
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
