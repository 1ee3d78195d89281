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
from .._score.distill import Distilled, distill
from .._score.score import faults_in, obligations_in
from .._score.survey import SurveyCounts
from . import options, targets
from .effort import effort_option


def _say_what_was_given_up(distilled: Distilled, dropped: int) -> None:
    if reach := distilled.reach:
        taken = f"{plural(reach.edges, 'edge')} and {plural(reach.paths, 'path')}"
        say(f"Kept {len(reach.needed):,} for the target, which the input takes through {taken}")
        if reach.problem:
            say(f"Feedback that is not of the protocol's form was ignored: {reach.problem}")
        if reach.failures:
            say(f"The target fails {plural(reach.failures, 'vector')} of the input; `whgfuzz run` lists them")
    lost = f"Given up: {plural(dropped, 'vector')}"
    if variety := distilled.variety:
        say(f"Kept {len(variety.added):,} for variety")
        lost += (
            f", and {variety.traits - variety.kept:,} of the input's {variety.traits:,} features and pairs of features"
        )
    if dropped > 0:
        say(lost)
        say("The score counts only mistakes that we know of, so the subset can miss a bug that the input exposes.")


@click.command("distill", cls=targets.OptionalTargetCommand)
@options.paths_argument
@options.output_folder_option
@click.option(
    "--most",
    type=options.NATURAL,
    default=400,
    show_default=True,
    metavar="N",
    help="Add varied vectors up to this many in all. 0 gives the smallest cover.",
)
@effort_option
@targets.running_options
@options.scope_options
@options.jobs_option
@options.limit_options
def command(
    paths: tuple[Path, ...],
    output: Path,
    target: tuple[str, ...],
    most: int,
    effort: float,
    running: targets.Running,
    scope: Scope,
    jobs: int,
    limits: Limits,
) -> None:
    """Write a small subset of the vectors that meets the same obligations and exposes the same faults.

    With a target, it also keeps the vectors that its feedback needs.
    """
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
            most=most,
            target=running.launch(target, limits) if target else None,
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
    _say_what_was_given_up(distilled, tally.vectors - subset.report.vectors)
    for fault in subset.report.faults:
        if fault.exposed_by is not None and fault.name not in subset.faults:
            say(f"The subset also exposes {fault.name}, because its vectors have new neighbours")
