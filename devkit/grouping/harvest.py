"""Fuzzes each bug of a set once, several at a time, and adds the triggers that it gives to the samples."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from copy import deepcopy
from io import StringIO
from pathlib import Path
from random import Random
from unittest.mock import patch

import click

from devkit.bug_sets import NAMES, BugSet, bug_set
from whgfuzz._cli import main as whgfuzz
from whgfuzz._core.outcomes import NO_REPLY
from whgfuzz._fuzz.investigate import Investigated, investigate
from whgfuzz._fuzz.replay import trial_of
from whgfuzz._targets.bench import Bench, Setup

from .samples import Sample, read_samples, write_samples

_MOST_FORMS = 7


def _measured_in_a_run(
    planted: BugSet, bugs: Sequence[str], seed: int, seconds: float
) -> list[tuple[Setup, Investigated]]:
    """Crashes are left out, since their logs tell them apart."""
    measured = []

    def noting(setup: Setup, *arguments) -> Investigated:
        result = investigate(setup, *arguments)
        trigger = result.finding and result.finding.trigger
        if trigger and trigger.measured_at and trigger.outcome not in NO_REPLY:
            measured.append((setup, deepcopy(result)))
        return result

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, WHG_BUGS=",".join(bugs)),
        patch("whgfuzz._fuzz.triage.investigate", noting),
        redirect_stdout(StringIO()),
        suppress(SystemExit),
    ):
        options = "-o", folder, "--seed", seed, "--time", seconds, "--jobs", 1, *planted.options
        whgfuzz(["fuzz", *map(str, options), "--", *planted.target])
    return measured


def samples_of_a_run(example: str, planted: BugSet, bugs: Sequence[str], seed: int, seconds: float) -> Iterator[Sample]:
    """A trigger is a bug's if its repro fails with that bug alone, and with no other alone."""
    measured = _measured_in_a_run(planted, bugs, seed, seconds)
    owners: list[list[str]] = [[] for _ in measured]
    for bug in bugs if measured else ():
        with patch.dict(os.environ, WHG_BUGS=bug), Bench(measured[0][0]) as bench:
            for found, (_, result) in zip(owners, measured):
                found += [bug] if bench.ask(trial_of(bench, result.vectors[-1])).failed else []
    for bug in bugs:
        triggers = [result.finding.trigger for found, (_, result) in zip(owners, measured) if found == [bug]]
        if forms := list({(one.outcome, one.measured_at): one for one in triggers}.values()):
            yield Sample(example, bug, forms[:_MOST_FORMS])


@click.command(help=__doc__)
@click.argument("example", type=click.Choice(NAMES))
@click.option("--seed", default=0, show_default=True)
@click.option("--time", "seconds", default=20.0, show_default=True)
def main(example: str, seed: int, seconds: float) -> None:
    planted = bug_set(example, Path(f"build/{example}-faults").resolve())
    bugs = Random(seed).sample(planted.bugs, len(planted.bugs))
    for start in range(0, len(bugs), planted.most_at_once):
        some = bugs[start : start + planted.most_at_once]
        samples = list(samples_of_a_run(example, planted, some, seed + start, seconds))
        write_samples([*read_samples(), *samples])
        click.echo(", ".join(f"{sample.bug}: {len(sample.triggers)}" for sample in samples))


if __name__ == "__main__":
    main()
