import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import WHGFUZZ

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def upstream():
    path = os.environ.get("WHGFUZZ_UPSTREAM")
    if not path:
        pytest.skip("WHGFUZZ_UPSTREAM is not set; it names upstream's conv.jsonl, which this project does not ship")
    return Path(path)


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in an empty folder. `code` is the exit code that it must give."""

    def run(*arguments, code=0, **options):
        command = [*WHGFUZZ, *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        done = subprocess.run(command, cwd=tmp_path, text=True, timeout=300, **options)
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, (done.stdout or "")[-3000:] + done.stderr[-3000:]
        return done

    return run
