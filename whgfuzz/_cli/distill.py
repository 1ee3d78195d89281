from __future__ import annotations

from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.text import plural
from .._core.workers import open_executor
from .._files.integrity import check_corpora
from .._files.protection import protect_from_a_corpus
from .._report.score import say_rejections, say_shares, say_untried
from .._report.terminal import corpus_summary, live_status, say
from .._score.distill import distill
from .._score.score import faults_in, obligations_in
from .._score.survey import SurveyCounts
from . import options
from .effort import effort_option


@click.command("distill")
@options.paths_argument
@options.output_folder_option
@effort_option
@options.scope_options
@options.jobs_option
@options.limit_options
def command(paths: tuple[Path, ...], output: Path, effort: float, scope: Scope, jobs: int, limits: Limits) -> None:
    """Write a small subset of the vectors that meets the same obligations and exposes the same faults."""
    protect_from_a_corpus(paths, output)
    check_corpora(paths, limits)
    tally = SurveyCounts()
    with open_executor(jobs) as executor, live_status() as status:
        distilled = distill(
            paths,
            output,
            scope,
            limits,
            executor,
            obligations=obligations_in(scope),
            faults=faults_in(scope),
            seed=None,
            options={"distill": True, **scope.filters()},
            tally=tally,
            status=status,
            effort=effort,
        )
    say_rejections(tally.rejections, tally.rejected)
    subset, obligations, faults = distilled.subset, distilled.untried_obligations, distilled.untried_faults
    say_untried(obligations, faults, "all of the input", "no vector was kept for them")
    if subset is None:
        if obligations or faults:
            raise InputError("the work budget found no vector to keep, so nothing was written")
        counted = tally.vectors or tally.rejected
        why = "no vector meets an obligation or exposes a fault" if counted else "no vector passes these filters"
        raise InputError(f"{why}, so nothing was written")
    corpus_summary(output, subset.manifest)
    say(f"Kept {subset.report.vectors:,} of {plural(tally.vectors, 'vector')}")
    say_shares(subset.report)
    for fault in subset.report.faults:
        if fault.exposed_by is not None and fault.name not in subset.faults:
            say(f"The subset also exposes {fault.name}, because its vectors have new neighbours")
