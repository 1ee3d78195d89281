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
from .._report.score import say_missing, say_rejections, say_totals
from .._report.terminal import live_status, say
from .._score.score import score
from . import options
from .exits import DIFFERENCES


def _percent(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 100:
        raise click.BadParameter("give a number from 0 to 100")
    return value


@click.command("score", cls=options.GuardedCommand)
@options.paths_argument
@click.option(
    "--fail-under", type=float, metavar="PERCENT", callback=_percent, help="Exit 1 if either percentage is lower."
)
@options.json_option
@options.html_option
@options.scope_options
@options.jobs_option
@options.limit_options
def command(
    paths: tuple[Path, ...],
    fail_under: float | None,
    json_file: Path | None,
    html_file: Path | None,
    scope: Scope,
    jobs: int,
    limits: Limits,
) -> None:
    """Rate vector files or folders by the obligations that they meet and the faults that they expose."""
    check_corpora(paths, limits)
    with open_executor(jobs) as executor, live_status() as status:
        report = score(paths, scope, limits, executor, status)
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
    shares = (len(report.unmet), len(report.obligations)), (len(report.unexposed), len(report.faults))
    if fail_under is not None and any(100 * (total - missing) < fail_under * total for missing, total in shares):
        say(f"The score is under {fail_under:g}%.")
        sys.exit(DIFFERENCES)
