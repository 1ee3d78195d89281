"""Measures where the shrinker ends, in this process, from drawn layers and tangles that fail.

The bugs are those of devkit/optimised_faults.py, or with --dialect of devkit/dialect_faults.py.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator, Mapping
from itertools import cycle

import click

from devkit import dialect_faults, optimised_faults
from devkit.in_process import Test, asking_dialect, asking_optimised, dialect_scope, nonzero_values, shrunk, trial_of
from whgfuzz._core.scope import EVERYTHING, Scope
from whgfuzz._core.trial import Trial
from whgfuzz._core.vector import size_of
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families import RANDOM, RANDOM_LAYERS, TANGLES
from whgfuzz_strategies.space import Space


def failing_starts(
    tests: Mapping[str, Test], scope: Scope, seed: int, each: int, draws: int, work: int
) -> Iterator[tuple[str, Trial]]:
    wanted, space = dict.fromkeys(tests, each), Space(spec=scope.spec, ops=tuple(scope.spec.names), work=work)
    for index, family in zip(range(draws), cycle((TANGLES, RANDOM_LAYERS, TANGLES, RANDOM))):
        trial = trial_of(family.build(SeededChoices(seed, index), space), scope)
        for name in [name for name, left in wanted.items() if left] if trial else ():
            if tests[name](trial).failed:
                wanted[name] -= 1
                yield name, trial


@click.command(help=__doc__)
@click.option("--dialect", is_flag=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--each", default=3, show_default=True, help="Starts for each bug.")
@click.option("--draws", default=3000, show_default=True, help="Cases in which to look for them.")
def main(dialect: bool, seed: int, each: int, draws: int) -> None:
    faults = dialect_faults.FAULTS if dialect else optimised_faults.FAULTS
    scope, asking = (dialect_scope(), asking_dialect) if dialect else (EVERYTHING, asking_optimised)
    tests, ratios, calls, nonzero = {name: asking(name) for name in faults}, [], [], []
    click.echo("| fault | start | end | smallest known | nonzero values | calls | processor s |\n" + "|---" * 7 + "|")
    for name, start in failing_starts(tests, scope, seed, each, draws, 1 << (11 if dialect else 19)):
        began, done = time.process_time(), shrunk(start, tests[name], scope)
        size, smallest = size_of(done.best.case), faults[name].smallest_size
        ratios.append(size / smallest)
        calls.append(done.calls)
        nonzero.append(nonzero_values(done.best))
        row = name, size_of(start.case), size, smallest, nonzero[-1], done.calls, f"{time.process_time() - began:.1f}"
        click.echo(f"| {' | '.join(map(str, row))} |")
    within = [f"{sum(ratio <= most for ratio in ratios)} within {most} times" for most in (1, 1.25, 1.5)]
    click.echo(f"\nof {len(ratios)} repros, against the smallest known: {', '.join(within)}")
    click.echo(f"median calls {statistics.median(calls)}; at most {max(nonzero)} nonzero values")


if __name__ == "__main__":
    main()
