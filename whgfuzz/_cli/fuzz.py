from __future__ import annotations

import secrets
import sys
from math import inf
from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.scope import Scope
from .._core.text import plural
from .._core.workers import open_executor
from .._files.atomic import locked, writing_errors
from .._files.campaign import Store
from .._files.findings import FAILING, FIXED, FLAKY
from .._files.known_failures import KnownFailure, read_known_failures, write_known_failures
from .._fuzz.campaign import Budget, Campaign
from .._fuzz.seeds import read_seeds
from .._generate.batches import Recipe, chosen_families
from .._report.campaign import Narrator, campaign_report, closing_line, list_findings, open_findings, write_junit
from .._report.summary import summarise
from .._report.terminal import live_status, say
from .._targets.bench import DEFAULT_SHRINK_SECONDS, Setup
from .._targets.verdicts import Judge
from . import options, targets
from .exits import DIFFERENCES, INTERRUPTED

_DEFAULT_SECONDS = 45


def _known_after(known: dict[str, KnownFailure], store: Store) -> dict[str, KnownFailure]:
    fixed = {name for found in store.findings.values() if found.status == FIXED for name in (found.name, found.hash)}
    kept = {digest: entry for digest, entry in known.items() if fixed.isdisjoint((digest, entry.id))}
    failing = [found for found in store.findings.values() if found.status in (FAILING, FLAKY)]
    return kept | {found.hash: KnownFailure(found.name, found.outcome, finding=True) for found in failing}


@click.command("fuzz", cls=targets.TargetCommand)
@options.output_folder_option
@click.option("--seed", type=int, help="Printed at the start.  [default: random]")
@click.option(
    "--time",
    "seconds",
    type=options.Seconds(),
    metavar="SECONDS",
    help=f"How long to search.  [default: {_DEFAULT_SECONDS}, unless --count is given]",
)
@click.option("--count", type=options.NATURAL, metavar="N", help="Stop after this many vectors; 0 only replays.")
@click.option("--max-findings", type=options.POSITIVE, metavar="N", help="Stop after this many new findings.")
@click.option(
    "--shrink-time",
    type=options.Seconds(),
    default=DEFAULT_SHRINK_SECONDS,
    metavar="SECONDS",
    help=f"The most time for shrinking one finding.  [default: {DEFAULT_SHRINK_SECONDS:g}]",
)
@click.option("--corpus", multiple=True, type=options.PATH, help="Also mutate these vectors or raw graphs.")
@targets.reference_option
@targets.running_options
@options.scope_options
@options.engine_option
@options.jobs_option
@options.shard_option
@options.scheduler_option
@targets.reporting_options
@options.limit_options
def command(
    output: Path,
    target: tuple[str, ...],
    seed: int | None,
    seconds: float | None,
    count: int | None,
    max_findings: int | None,
    shrink_time: float,
    corpus: tuple[Path, ...],
    reference: str | None,
    running: targets.Running,
    scope: Scope,
    engine: str,
    jobs: int,
    shard: tuple[int, int] | None,
    scheduler: str | None,
    reporting: targets.Reporting,
    limits: Limits,
) -> None:
    """Search for the target's bugs, and keep one shrunk repro of each in DIR/findings."""
    chosen_families(scope)
    scope.space()
    setup = Setup(
        launch=running.launch(target, limits),
        judge=Judge(scope, running.any_refusal),
        limits=limits,
        reference=running.reference(reference, limits),
        shrink_seconds=shrink_time,
        lasting=scheduler is None,
    )
    reporting.prepare(corpus)
    known = read_known_failures(reporting.known_failures, updating=reporting.update_known_failures)
    seeds, left_out = read_seeds(corpus, limits, with_reference=reference is not None)
    budget = Budget(
        seconds or (_DEFAULT_SECONDS if count is None else inf),
        inf if count is None else count,
        max_findings or 1 << 30,
    )
    seed = secrets.randbelow(1 << 32) if seed is None else seed
    with writing_errors(output):
        output.mkdir(parents=True, exist_ok=True)
    interrupted = False
    with open_executor(jobs, scheduler) as executor, locked(output):
        store = Store(output, limits)
        runs = store.runs_by_seed()
        turn = runs[str(seed)] = runs.get(str(seed), 0) + 1
        say(f"seed {seed}" + (f", run {turn} with it in this folder, so on new ground" if turn > 1 else ""))
        if left_out:
            say(f"{plural(left_out, 'vector')} of --corpus left out: whgfuzz reads them differently; see --reference")
        store.record_runs(runs)
        recipe = Recipe(seed=seed if turn == 1 else f"{seed}/{turn}", scope=scope, engine=engine, limits=limits)
        with live_status() as status:
            narrator = Narrator(setup, store, status)
            campaign = narrator.campaign = Campaign(setup, store, executor, narrator, known.keys())
            try:
                campaign.replay_stored()
                campaign.search(recipe, seeds, shard, budget)
            except KeyboardInterrupt:
                interrupted = True
                executor.abort()
        for finding in list(store.findings.values()):
            store.update(finding)
    if reporting.update_known_failures and reporting.known_failures and not campaign.gave_up:
        earlier, known = known, _known_after(known, store)
        write_known_failures(reporting.known_failures, known, earlier)
    report = campaign_report(campaign, setup, store, seed, known)
    if count == 0:
        report.ok = not (report.now_passing or open_findings(report))
    if interrupted:
        report.notes.append("Interrupted; a rerun on this folder goes on from here.")
    reporting.write(report)
    if reporting.junit_file:
        write_junit(reporting.junit_file, report)
    list_findings(report, store)
    summarise(report, tables=False)
    say(closing_line(report, output))
    if interrupted and not open_findings(report):
        sys.exit(INTERRUPTED)
    if not report.ok:
        sys.exit(DIFFERENCES)
