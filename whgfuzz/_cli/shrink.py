from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.text import printable
from .._files.graphs import find_vector
from .._files.vectors import read_vectors
from .._report.reduction import say_reduction
from .._report.terminal import live_status
from .._shrink.predicate import PredicateBench
from .._shrink.session import SavedReduction
from .._targets.bench import Bench, Setup
from .._targets.verdicts import Judge
from . import options, targets
from .exits import INTERRUPTED


@click.command("shrink", cls=targets.TargetCommand)
@click.argument("path", type=options.PATH)
@click.option("--id", "name", metavar="ID", help="The vector to shrink.  [default: the first that fails]")
@click.option("-o", "--output", required=True, type=options.OUTPUT_FILE, help="Always holds the best case so far.")
@click.option(
    "--time", "seconds", type=options.Seconds(), default=300, metavar="SECONDS", help="The time limit.  [default: 300]"
)
@click.option(
    "--predicate", is_flag=True, help="COMMAND is a test that exits 0 while the file it is given is interesting."
)
@click.option("--trace", is_flag=True, help="List each step that was taken.")
@targets.reference_option
@targets.running_options
@options.scope_options
@options.limit_options
def command(
    path: Path,
    target: tuple[str, ...],
    name: str | None,
    output: Path,
    seconds: float,
    predicate: bool,
    trace: bool,
    reference: str | None,
    running: targets.Running,
    scope: Scope,
    limits: Limits,
) -> None:
    """Reduce a vector that the target fails to a minimal one that it fails in the same way."""
    vectors = [find_vector(path, name, limits)] if name else read_vectors(path, limits=limits)
    launch, judge = running.launch(target, limits), Judge(scope, running.any_refusal, profiles_last=True)
    setup = Setup(launch=launch, judge=judge, limits=limits, reference=running.reference(reference, limits))
    interrupted = False
    with tempfile.TemporaryDirectory(prefix="whgfuzz-") as scratch, live_status() as status:
        bench = PredicateBench(setup, Path(scratch) / "candidate.jsonl") if predicate else Bench(setup)
        with bench:
            reduction = SavedReduction(bench, path, vectors, seconds, output)
            reduction.status = status
            try:
                reduction.save()
                recurred = reduction.run()
            except KeyboardInterrupt:
                interrupted = recurred = True
            reduction.save()
            twin = reduction.save_twin()
    if not recurred:
        seen = f"it failed on {reduction.recurrence}"
        raise InputError(f"{printable(reduction.name)} fails too seldom to be shrunk: {seen}. {output} holds it")
    say_reduction(reduction, output, twin, trace=trace, interrupted=interrupted)
    if interrupted:
        sys.exit(INTERRUPTED)
