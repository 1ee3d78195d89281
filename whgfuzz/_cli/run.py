from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.outcomes import PASS, Verdict
from .._core.scope import Scope
from .._core.text import plural
from .._files.entries import Entry
from .._files.integrity import check_corpora
from .._files.known_failures import read_known_failures, write_known_failures
from .._report.summary import list_failures, open_rules_note, summarise
from .._report.terminal import live_status
from .._targets.run import Run
from .._targets.verdicts import Judge
from . import options, targets
from .exits import DIFFERENCES


def _update_known_failures(run: Run, path: Path) -> None:
    accepted = run.accept_failures()
    write_known_failures(path, accepted, run.known)
    run.report.notes.append(f"Wrote {plural(len(accepted), 'known failure')} to {path}")
    if run.report.stale:
        run.report.notes.append(f"Dropped {plural(len(run.report.stale), 'stale one')}.")


@click.command("run", cls=targets.TargetCommand)
@options.paths_argument
@targets.running_options
@options.scope_options
@options.jobs_option
@options.shard_option
@targets.reporting_options
@options.limit_options
def command(
    paths: tuple[Path, ...],
    target: tuple[str, ...],
    running: targets.Running,
    scope: Scope,
    jobs: int,
    shard: tuple[int, int] | None,
    reporting: targets.Reporting,
    limits: Limits,
) -> None:
    """Compare the target with the expectations stored in vector files or folders."""
    check_corpora(paths, limits)
    updating, strict = reporting.update_known_failures, reporting.strict_known_failures
    known = read_known_failures(reporting.known_failures, updating=updating)
    run = Run(running.launch(target, limits), Judge(scope, running.any_refusal), known)
    report = run.report
    with ExitStack() as stack:
        listeners: list[Callable[[Entry, Verdict], None]] = []
        junit = None
        if reporting.junit_file:
            from .._report.junit import JUnit, add_vector

            junit = stack.enter_context(JUnit(reporting.junit_file, "whgfuzz run"))
            listeners.append(partial(add_vector, junit, known, updating, strict))
        if sys.stderr.isatty():
            status = stack.enter_context(live_status())
            listeners.append(lambda entry, _: status(f"vector {entry.position:,}, {len(report.failures):,} failed"))
        run.execute(paths, limits, jobs, shard, listeners)
        if not run.selected:
            raise InputError("no vector passes these filters")
        if updating and reporting.known_failures and run.complete:
            _update_known_failures(run, reporting.known_failures)
        elif report.now_passing or report.stale:
            report.notes.append("To bring the list of known failures up to date, add --update-known-failures.")
        run.decide(strict=strict)
        if junit:
            junit.write(report)
    unexpected = [failure for failure in report.failures if not failure.known]
    if PASS in report.outcomes and (note := open_rules_note(report, unexpected)):
        report.notes.append(note)
    reporting.write(report, scope.spec)
    list_failures(unexpected)
    summarise(report)
    if not report.ok:
        sys.exit(DIFFERENCES)
