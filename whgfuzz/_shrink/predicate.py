"""An interestingness test in place of a target: a command that exits 0 on a file that is still interesting."""

from __future__ import annotations

import time
from pathlib import Path

from .._core.outcomes import PASSED, Verdict
from .._core.vector import vector_line
from .._targets.process import Process, Silence
from .._targets.target import Launch
from .._targets.trials import Trial

INTERESTING = "interesting"


def ask_predicate(launch: Launch, file: Path, name: str, trial: Trial) -> Verdict:
    """The file's path replaces each `{}` in the command, or else follows it."""
    file.write_bytes(vector_line(trial.vector(name)))
    command = [str(file) if word == "{}" else word for word in launch.command]
    process = Process(command if "{}" in launch.command else [*command, str(file)], launch.line_bytes)
    try:
        process.end_input()
        deadline = time.monotonic() + launch.timeout
        # What the test prints is of no interest, but has to be read.
        while (heard := process.receive(deadline - time.monotonic())) is not Silence.EXITED:
            if isinstance(heard, Silence) or time.monotonic() > deadline:
                return PASSED
        return Verdict(INTERESTING, "the test exits 0") if process.status == 0 else PASSED
    finally:
        process.end()
