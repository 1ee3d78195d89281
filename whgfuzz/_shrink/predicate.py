"""An interestingness test in place of a target: a command that exits 0 on a file that is still interesting."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .._core.outcomes import PASSED, Verdict
from .._core.trial import Trial
from .._core.vector import vector_line
from .._targets.bench import SHRINKING, Bench, Setup
from .._targets.process import Process

INTERESTING = "interesting"


class PredicateBench(Bench):
    """The path of `file` replaces each `{}` in the command, or else follows it."""

    def __init__(self, setup: Setup, file: Path) -> None:
        super().__init__(setup)
        self._file = file
        self.timeouts = 0

    def ask(self, trial: Trial, name: str = SHRINKING) -> Verdict:
        launch = self.setup.launch
        self._file.write_bytes(vector_line(trial.vector(name)))
        command = [str(self._file) if word == "{}" else word for word in launch.command]
        process = Process(command if "{}" in launch.command else [*command, str(self._file)], launch.line_bytes)
        try:
            status = process.wait_for_exit(launch.timeout)
        finally:
            process.end()
        if status is None:
            self.timeouts += 1
        return Verdict(INTERESTING, "the test exits 0") if status == 0 else PASSED

    def ask_fresh(self, trial: Trial, earlier: Sequence[bytes] = (), name: str = SHRINKING) -> Verdict:
        return self.ask(trial, name)
