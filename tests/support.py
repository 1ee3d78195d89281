"""Paths and helpers for the tests."""

import json
import sys
import time
from pathlib import Path

import psutil
import pytest

import whgfuzz

ROOT = Path(__file__).parent.parent
GENERATED = ROOT / "generated"
DIALECT, LAYERS = ROOT / "examples/dialect.py", ROOT / "tests/specs/layers.py"
DIALECT_CHECKER = [sys.executable, ROOT / "examples/dialect_checker.py"]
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


def planted(*faults):
    return ["--", *WHGFUZZ, "serve", *(["--fault", ",".join(faults)] if faults else [])]


def findings_in(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("findings/*/finding.json"))]


def scripted(**script):
    """`--` and the command of targets/scripted.py."""
    return ["--", sys.executable, ROOT / "tests/targets/scripted.py", json.dumps(script)]


def doubling(count, family="own"):
    """Vectors of one conv that doubles its input, with the ids conv/FAMILY/0 and so on."""
    builder = whgfuzz.GraphBuilder()
    builder.node(whgfuzz.Conv(weights=(2,)), builder.input(1, check=whgfuzz.Require(0, 999)))
    return [whgfuzz.make_vector(builder.finish(), [[[[at]]]], id=f"conv/{family}/{at}") for at in range(count)]
