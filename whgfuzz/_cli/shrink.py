from __future__ import annotations

import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import click

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.explain import describe
from .._core.outcomes import HANG, Verdict
from .._core.scope import Scope
from .._core.text import plural, printable
from .._core.vector import family_in
from .._files.graphs import find_vector
from .._files.vectors import read_vectors
from .._report.terminal import live_status, say
from .._shrink.diagnosis import Witnesses
from .._shrink.engine import Shrinker
from .._shrink.predicate import ask_predicate
from .._shrink.session import Saver, first_failing
from .._targets.bench import Bench, Setup
from .._targets.trials import Trial, size_of
from .._targets.verdicts import Judge
from . import options, targets
from .exits import INTERRUPTED


@click.command("shrink", cls=targets.TargetCommand)
@click.argument("path", type=options.PATH)
@click.option("--id", "name", metavar="ID", help="The vector to shrink.  [default: the first that fails]")
@click.option("-o", "--output", required=True, type=options.FILE, help="Always holds the best case so far.")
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
    if (
        output.exists()
        and output.resolve() == path.resolve()
        and len(list(islice(read_vectors(path, limits=limits), 2))) > 1
    ):
        raise InputError(f"{output}: this is also the input, and its other vectors would be lost")
    vectors = [find_vector(path, name, limits)] if name else read_vectors(path, limits=limits)
    launch, judge = running.launch(target, limits), Judge(scope, running.any_refusal)
    setup = Setup(launch=launch, judge=judge, limits=limits, reference=running.reference(reference, limits))
    interrupted = False
    with ExitStack() as stack:
        bench, status = stack.enter_context(Bench(setup)), stack.enter_context(live_status())
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="whgfuzz-"))) / "candidate.jsonl"

        def test(trial: Trial, label: str) -> Verdict:
            return ask_predicate(launch, scratch, label, trial) if predicate else bench.ask(trial, label)

        vector, start, verdict = first_failing(
            bench, path, (v for v in vectors if scope.has_family(family_in(v.id))), test
        )
        began = time.monotonic()

        def fails_when_fresh(trial: Trial) -> bool:
            return predicate or bench.ask_fresh(trial, name=vector.id).outcome == verdict.outcome

        if not fails_when_fresh(start):
            raise InputError(
                f"{printable(vector.id)} fails only by chance or after earlier requests; `fuzz` handles those"
            )
        reply_seconds = 0 if verdict.outcome == HANG else time.monotonic() - began
        # One process for all the calls is fast. If its result does not hold up, each call gets a process of its own.
        for fresh in False, True:
            shrinker = Shrinker(
                start,
                verdict,
                lambda trial: test(trial, vector.id),
                bench.truth,
                scope,
                limits,
                seconds + began - time.monotonic(),
            )
            saver, witnesses = Saver(bench, shrinker, output, vector.id), Witnesses(start, verdict)
            saver.keep(vector)

            def progressed(shrinker: Shrinker = shrinker, saver: Saver = saver) -> None:
                saver.save_if_cheap()
                status(f"size {size_of(shrinker.best.case):,} after {plural(shrinker.calls, 'call')}")

            shrinker.on_progress, shrinker.on_verdict = progressed, witnesses.add
            if fresh:
                shrinker.test = lambda trial: bench.ask_fresh(trial, name=vector.id)
            try:
                with bench.impatient(launch.timeout if fresh else reply_seconds):
                    shrinker.run()
            except KeyboardInterrupt:
                interrupted = True
            saver.save()
            if interrupted or fresh or fails_when_fresh(shrinker.best):
                break
    best = shrinker.best
    say("\n".join([*(shrinker.trace if trace else ()), *describe(best.solution)]))
    say(f"{shrinker.verdict.outcome}: {shrinker.verdict.detail}")
    if not (predicate or interrupted) and (faults := witnesses.diagnose(best, shrinker.verdict)):
        say(f"behaves like: {'; or: '.join(faults.values())}")
    ending = "" if shrinker.finished else "; interrupted" if interrupted else "; stopped at the time limit"
    sizes = f"size {size_of(start.case):,} to {size_of(best.case):,}"
    say(f"Shrunk {printable(vector.id)} from {sizes} in {plural(shrinker.calls, 'call')}{ending}. Wrote {output}")
    if interrupted:
        sys.exit(INTERRUPTED)
