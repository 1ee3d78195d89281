from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from whgfuzz_oracle.rules import grade_of
from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.outcomes import PASS, SKIP, Verdict
from .._core.scope import Scope
from .._core.text import plural
from .._files.entries import Entry
from .._files.findings import log_text
from .._files.known_failures import read_known_failures, write_known_failures
from .._files.manifest import missing_files
from .._report.summary import list_failures, open_rules_note, summarise
from .._report.terminal import live_status
from .._targets.run import Run
from .._targets.verdicts import Judge
from . import options, targets
from .exits import DIFFERENCES

if TYPE_CHECKING:
    from .._report.junit import JUnit


def _add_to_junit(junit: JUnit, run: Run, updating: bool, entry: Entry, verdict: Verdict) -> None:
    known = entry.hash in run.known or (updating and verdict.failed)
    if verdict.outcome == PASS:
        result = ("failure", "known-failure", "a known failure now passes") if known and not updating else ()
        junit.add(entry.family, entry.id, *result)
    elif verdict.outcome == SKIP or known:
        junit.add(
            entry.family, entry.id, "skipped", verdict.outcome, "known failure: " * verdict.failed + verdict.detail
        )
    else:
        text = (
            f"grade: {grade_of(entry.rules)}\nopen rules: {', '.join(entry.rules) or 'none'}\n{log_text(verdict.log)}"
        )
        junit.add(entry.family, entry.id, "failure", verdict.outcome, verdict.detail, text)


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
    reporting.prepare(paths)
    updating = reporting.update_known_failures
    known = read_known_failures(reporting.known_failures, updating=updating)
    run = Run(running.launch(target, limits), Judge(scope, running.any_refusal), known)
    with ExitStack() as stack:
        listeners: list[Callable[[Entry, Verdict], None]] = []
        junit = None
        if reporting.junit_file:
            from .._report.junit import JUnit

            junit = stack.enter_context(JUnit(reporting.junit_file, "whgfuzz run"))
            listeners.append(partial(_add_to_junit, junit, run, updating))
        if sys.stderr.isatty():
            status = stack.enter_context(live_status())
            listeners.append(lambda entry, _: status(f"vector {entry.position:,}, {len(run.report.failures):,} failed"))
        report = run.execute(paths, limits, jobs, shard, listeners)
        if not run.stored:
            raise InputError("no vector passes these filters")
        if junit:
            junit.write(report.seconds)
    unexpected = [failure for failure in report.failures if not failure.known]
    report.ok = not (unexpected or report.now_passing)
    if updating and reporting.known_failures and run.complete:
        write_known_failures(reporting.known_failures, run.known_after(), known)
        report.notes.append(f"Wrote {plural(len(run.known_after()), 'known failure')} to {reporting.known_failures}")
        report.notes += [f"Dropped {plural(len(report.stale), 'stale one')}."] * bool(report.stale)
        report.ok = True
    elif report.now_passing or report.stale:
        report.notes.append("To bring the list of known failures up to date, add --update-known-failures.")
    report.notes += [f"{file}: listed in the manifest, but missing" for file in missing_files(paths)]
    if PASS not in report.outcomes and report.vectors:
        report.ok = False
        report.notes.append("Nothing passed.")
    elif note := open_rules_note(report, unexpected):
        report.notes.append(note)
    reporting.write(report)
    list_failures(unexpected)
    summarise(report)
    if not report.ok:
        sys.exit(DIFFERENCES)
