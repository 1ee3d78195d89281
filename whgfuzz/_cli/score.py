from __future__ import annotations

import sys
from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.workers import open_executor
from .._files.documents import write_document
from .._files.integrity import check_corpora
from .._files.score_report import ScoreReport
from .._report.score import say_missing, say_rejections, say_totals
from .._report.terminal import live_status, say
from .._score.score import score
from . import options
from .effort import effort_option
from .exits import DIFFERENCES


def _percent(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 100:
        raise click.BadParameter("give a number from 0 to 100")
    return value


def _reasons_to_fail(report: ScoreReport, fail_under: float) -> list[str]:
    reasons = []
    shares = (len(report.unmet), len(report.obligations)), (len(report.unexposed), len(report.faults))
    if any(100 * (total - missing) < fail_under * total for missing, total in shares):
        is_partial = report.untried_obligations or report.untried_faults
        reasons.append(f"The score{' within the work budget' if is_partial else ''} is under {fail_under:g}%.")
    if report.rejected:
        reasons.append("A corpus with wrong expectations does not pass --fail-under.")
    return reasons


@click.command("score", cls=options.GuardedCommand)
@options.paths_argument
@click.option(
    "--fail-under",
    type=float,
    metavar="PERCENT",
    callback=_percent,
    help="Exit 1 if either percentage is lower, or a stored expectation is wrong.",
)
@effort_option
@options.json_option
@options.html_option
@options.scope_options
@options.jobs_option
@options.limit_options
def command(
    paths: tuple[Path, ...],
    fail_under: float | None,
    effort: float,
    json_file: Path | None,
    html_file: Path | None,
    scope: Scope,
    jobs: int,
    limits: Limits,
) -> None:
    """Rate vector files or folders by the obligations that they meet and the faults that they expose."""
    check_corpora(paths, limits)
    with open_executor(jobs) as executor, live_status() as status:
        report = score(paths, scope, limits, executor, status, effort=effort)
    if not report.vectors and not report.rejected:
        raise InputError("no vector passes these filters")
    if json_file:
        write_document(json_file, report)
    if html_file:
        from .._report.html import write_html

        write_html(html_file, report)
    say_missing(report)
    say_rejections(report.rejections, report.rejected)
    say_totals(report)
    if fail_under is not None and (reasons := _reasons_to_fail(report, fail_under)):
        for reason in reasons:
            say(reason)
        sys.exit(DIFFERENCES)
