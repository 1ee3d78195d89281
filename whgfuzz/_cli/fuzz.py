from __future__ import annotations

import secrets
import shutil
import sys
from collections.abc import Mapping
from math import inf
from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.tally import Tally
from .._core.text import printable
from .._core.workers import open_executor
from .._files.atomic import locked, writing_errors
from .._files.campaign import Store, is_campaign
from .._files.findings import FAILING
from .._files.known_failures import KnownFailure, read_known_failures, write_known_failures
from .._files.spec_record import record_of
from .._fuzz.acceptance import known_after
from .._fuzz.campaign import Budget, Campaign
from .._fuzz.conclusion import conclude, now_passing
from .._fuzz.guidance.guide import Guide
from .._fuzz.seeds import read_seeds
from .._generate.append import Destination, confirmed_row
from .._generate.batches import Recipe, check_aim, chosen_families
from .._report.appending import say_appended
from .._report.campaign import Narrator, closing_line, list_findings, write_junit
from .._report.summary import open_rules_note, summarise
from .._report.terminal import live_status, say
from .._targets.bench import DEFAULT_SHRINK_SECONDS, Setup
from .._targets.verdicts import Judge
from . import options, targets
from .exits import DIFFERENCES, INTERRUPTED

_DEFAULT_SECONDS = 45


def _check_replayable(folder: Path, setup: Setup, known: Mapping[str, KnownFailure]) -> None:
    """A replay of nothing starts no target, so a mistyped name would pass."""
    if not (is_campaign(folder) or any(entry.repro for entry in known.values())):
        raise InputError(f"{folder}: nothing to replay: this is not a folder that `fuzz` has written")
    program = setup.launch.command[0]
    if setup.lasting and shutil.which(program) is None:
        raise InputError(f"cannot start {printable(program)}: command not found, or not executable")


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
@options.append_option("Afterwards, add the repros of all findings that belong in it to this vector file or corpus.")
@click.option("--blind", is_flag=True, help="Do not let the target's feedback guide the search.")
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
    append: Path | None,
    blind: bool,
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
    check_aim(Recipe(scope=scope, limits=limits))
    destination = Destination(append, scope.spec, limits) if append else None
    setup = Setup(
        launch=running.launch(target, limits),
        judge=Judge(scope, running.any_refusal, profiles_last=True),
        limits=limits,
        reference=running.reference(reference, limits),
        shrink_seconds=shrink_time,
        lasting=scheduler is None,
    )
    known = read_known_failures(reporting.known_failures, updating=reporting.update_known_failures)
    if count == 0:
        _check_replayable(output, setup, known)
    tally = Tally()
    seeds = read_seeds(corpus, limits, scope.spec, tally, with_reference=reference is not None) if count != 0 else []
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
        store.spec = record_of(scope.spec)
        store.arguments = running.arguments_to_repeat(target, scope)
        turn = store.count_a_run(seed)
        say(f"seed {seed}" + (f", run {turn} with it in this folder, so on new ground" if turn > 1 else ""))
        recipe = Recipe(seed=seed if turn == 1 else f"{seed}/{turn}", scope=scope, engine=engine, limits=limits)
        with live_status() as status:
            guide = Guide(output, recipe.seed, is_followed=not blind)
            campaign = Campaign(setup, store, executor, Narrator(status), known, tally, guide)
            try:
                campaign.replay_stored()
                campaign.search(recipe, seeds, shard, budget)
            except KeyboardInterrupt:
                interrupted = True
                executor.abort()
        for finding in list(store.findings.values()):
            store.update(finding)
        if reporting.update_known_failures and reporting.known_failures and not (campaign.gave_up or interrupted):
            earlier, known = known, known_after(known, store, now_passing(campaign, known))
            write_known_failures(reporting.known_failures, known, earlier)
        report = conclude(campaign, seed, known, strict=reporting.strict_known_failures, interrupted=interrupted)
    failing = [finding for finding in report.findings if finding.status == FAILING]
    if not campaign.gave_up and (note := open_rules_note(report, failing)):
        report.notes.append(note)
    reporting.write(report, scope.spec)
    if reporting.junit_file:
        write_junit(reporting.junit_file, report)
    list_findings(report, store, campaign.filing.found_now if reporting.update_known_failures else ())
    summarise(report, tables=False)
    say(closing_line(report, output))
    if destination:
        repros = [vector for name in store.findings for vector in store.repro(name)]
        rows = [confirmed_row(vector, "finding", scope.spec, limits) for vector in repros]
        say_appended(destination, destination.append(filter(None, rows)), foreign=rows.count(None))
    if interrupted and not (store.pending_files() or any(finding.is_open for finding in report.findings)):
        sys.exit(INTERRUPTED)
    if not report.ok:
        sys.exit(DIFFERENCES)
