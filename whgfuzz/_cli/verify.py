from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.executors import Executor
from .._core.scope import Scope
from .._core.text import plural
from .._core.workers import open_executor
from .._files.integrity import manifest_differences
from .._generate.verify import RepeatedIds, verify_vectors
from .._report.terminal import live_status, say
from . import options
from .exits import DIFFERENCES


def say_differences(paths: Sequence[Path], scope: Scope, limits: Limits, executor: Executor) -> int:
    """Gives how many there are."""
    vectors = filtered = differences = on_open_rules = 0
    repeated = RepeatedIds()
    corpus_differences = list(manifest_differences(paths, limits))
    with live_status() as status:
        for report in verify_vectors(paths, scope, limits, executor):
            for text in report.differences:
                say(text)
            if report.error:
                raise InputError(report.error)
            repeated.add(report)
            vectors += report.vectors
            filtered += report.filtered
            differences += len(report.differences)
            on_open_rules += report.on_open_rules
            status(f"{plural(vectors, 'vector')} verified")
    if not vectors:
        raise InputError("no vector passes these filters")
    for text in (*repeated.notes(), *corpus_differences):
        say(text)
    differences += len(corpus_differences)
    notes = f", {on_open_rules:,} of them on open rules" if on_open_rules else ""
    notes += f"; {filtered:,} left out by the filters" if filtered else ""
    say(f"{plural(vectors, 'vector')} verified, {plural(differences, 'difference')}{notes}")
    return differences


@click.command("verify")
@options.paths_argument
@options.scope_options
@options.jobs_option
@options.limit_options
def command(paths: tuple[Path, ...], scope: Scope, jobs: int, limits: Limits) -> None:
    """Recompute vector files or folders with the oracle and the checker, and list each difference."""
    with open_executor(jobs) as executor:
        differences = say_differences(paths, scope, limits, executor)
    if differences:
        sys.exit(DIFFERENCES)
