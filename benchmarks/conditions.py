"""Measures the share of random faults from devkit/conditions.py that a corpus or a fuzz run reaches.

A model wrote this without sight of the generator. Reaching a fault means running a node that it would strike, with a
path to an output. Whether the wrong value would show there is not measured.
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from devkit.conditions import Reach, draw_faults, vector_files

EXAMPLE = Path(__file__).parents[1] / "examples" / "c"
CONDITION_COUNTS = 3, 4, 5, 6


def fuzzed(seconds: float, seed: int | None) -> Reach:
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        subprocess.run(["make", "-s", "-C", EXAMPLE, f"BUILD={work}", work / "whg1"], check=True)
        # Each process of the target gets its own file, so that a restart cannot splice two lines.
        target = ["sh", "-c", 'tee "$0/requests.$$" | "$0/whg1"', work]
        options = ["-o", work / "fuzzed", "--time", seconds, *([] if seed is None else ["--seed", seed])]
        core = max(os.sched_getaffinity(0))
        run = subprocess.run(
            [sys.executable, "-m", "whgfuzz", "fuzz", *map(str, options), "--", *map(str, target)],
            capture_output=True,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, {core}),
        )
        if run.returncode:
            raise click.ClickException(f"fuzz exited with {run.returncode}:\n{run.stdout}{run.stderr}")
        return Reach(work.glob("requests.*"))


@click.command(help=__doc__)
@click.option("--seed", type=int, help="For the faults.  [default: random]")
@click.option("--faults", "count", type=click.IntRange(1), default=500, show_default=True, help="For each k.")
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), help="Measure this file or folder.")
@click.option("--fuzz", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Measure a run on one core.")
@click.option("--fuzz-seed", type=int, help="For that run.  [default: random]")
@click.option("--misses", type=click.IntRange(0), default=0, help="Print this many missed faults of each stream.")
def main(
    seed: int | None, count: int, corpus: Path | None, fuzz: float | None, fuzz_seed: int | None, misses: int
) -> None:
    if not corpus and not fuzz:
        raise click.UsageError("give --corpus, --fuzz or both")
    seed = random.randrange(2**32) if seed is None else seed
    click.echo(f"seed {seed}, {count} faults for each k\n")
    faults = [draw_faults(seed, k, count) for k in CONDITION_COUNTS]
    streams = {}
    if corpus:
        streams["corpus"] = Reach(vector_files(corpus))
    if fuzz:
        streams[f"fuzz, {fuzz:g} s"] = fuzzed(fuzz, fuzz_seed)
    click.echo(f"| stream | cases | {' | '.join(f'k = {k}' for k in CONDITION_COUNTS)} |")
    click.echo("|---" * (2 + len(CONDITION_COUNTS)) + "|")
    missed = {}
    for name, reach in streams.items():
        by_k = [[fault for fault in group if fault not in reach] for group in faults]
        missed[name] = [fault for group in by_k for fault in group]
        click.echo(f"| {name} | {reach.cases} | {' | '.join(f'{1 - len(group) / count:.1%}' for group in by_k)} |")
    for name, reach in streams.items():
        if reach.unreadable:
            click.echo(f"\n{name}: {reach.unreadable} lines could not be read")
        if shown := random.Random(seed).sample(missed[name], min(misses, len(missed[name]))):
            click.echo(f"\nmissed by {name}:")
            for fault in sorted(shown, key=lambda fault: len(fault.conditions)):
                click.echo(f"- {fault}")


if __name__ == "__main__":
    main()
