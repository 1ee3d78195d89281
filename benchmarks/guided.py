"""Measures blind and guided search: on bugs that a model planted in examples/rust, or on nested conditions."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import inf
from pathlib import Path
from random import Random
from statistics import median

import click

from devkit.gated import command_for
from devkit.rust_faults import FAULTS, build
from whgfuzz._files.report import failed_in


def seconds_to_find(target: Sequence[object], seed: int, seconds: float, *options: str, bugs: str = "") -> float:
    """Infinite if it is not found."""
    with tempfile.TemporaryDirectory() as temporary:
        report = Path(temporary) / "report.json"
        arguments = "-o", report.with_name("fuzzed"), "--seed", seed, "--time", seconds, "--json", report, *options
        command = sys.executable, "-m", "whgfuzz", "fuzz", *arguments, "--max-findings", 1, "--shrink-time", 0.01
        run = subprocess.run(
            [*map(str, command), "--", *map(str, target)],
            capture_output=True,
            text=True,
            env=os.environ | {"WHG_BUGS": bugs},
        )
        result = json.loads(report.read_text()) if report.exists() else {"findings": [], "outcomes": {}}
    if result["findings"]:
        return result["findings"][0]["found_after_seconds"]
    if failed_in(result["outcomes"]):
        # It came too late to be shrunk.
        return result["seconds"]
    # A run that broke must not be taken for a miss.
    if run.returncode:
        raise click.ClickException(f"fuzz exited with {run.returncode}:\n{run.stdout}{run.stderr}")
    return inf


def in_words(times: Sequence[float]) -> str:
    middle = median(times)
    return f"{sum(time < inf for time in times)} of {len(times)}, " + (f"{middle:.1f} s" if middle < inf else "-")


@click.group(help=__doc__)
def main() -> None:
    pass


def nested_conditions(random: Random) -> list[list[object]]:
    """Six equalities on one conv, which chance all but never meets together."""
    choices = {
        "kernel_h": range(2, 6),
        "kernel_w": range(2, 8),
        "stride_h": range(2, 5),
        "stride_w": range(2, 5),
        "pad_h": range(1, 4),
        "pad_w": range(1, 4),
        "groups": range(2, 7),
        "group_in_channels": range(3, 40),
        "group_out_channels": range(3, 40),
        "shift": range(3, 40),
        "rounding": range(3),
        "out_width": range(3, 30),
    }
    return [[name, "=", random.choice(choices[name])] for name in random.sample(list(choices), 6)]


@main.command()
@click.option("--seed", default=0, show_default=True)
@click.option("--faults", default=10, show_default=True)
@click.option("--time", "seconds", default=60.0, show_default=True)
@click.option("--constants/--no-constants", default=True, help="Whether the target reports what it compares with.")
@click.option("--blind", is_flag=True)
def nested(seed: int, faults: int, seconds: float, constants: bool, blind: bool) -> None:
    """Faults behind six nested conditions, in a Python target that gives an edge for each step."""
    random, times = Random(seed), []
    for number in range(faults):
        when = nested_conditions(random)
        target = command_for({"op": "conv", "when": when}, edges=0, constants=constants)
        times.append(seconds_to_find(target, number, seconds, *(["--blind"] if blind else [])))
        click.echo(f"{times[-1]:6.1f} s  {', '.join(f'{name} = {value}' for name, _, value in when)}")
    click.echo(f"found, and median time: {in_words(times)}")


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(FAULTS)), metavar="[FAULT]...")
@click.option("--seeds", default=5, show_default=True)
@click.option(
    "--time", "seconds", default=15.0, show_default=True, help="For blind search. Guided search gets twice that."
)
@click.option("--build", "folder", type=click.Path(path_type=Path), default="build/rust-faults", show_default=True)
@click.option("--only", type=click.Choice(["blind", "guided"]))
def rust(names: tuple[str, ...], seeds: int, seconds: float, folder: Path, only: str | None) -> None:
    """Each bug alone: blind search on the plain build, and guided search on the build with feedback."""
    builds, faults = build(folder.resolve()), names or list(FAULTS)
    searches = {"blind": (builds.plain, "--blind"), "guided": (builds.feedback,)}
    searches = {only: searches[only]} if only else searches
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for seed, name, (search, (program, *options)) in product(range(seeds), faults, searches.items()):
        limit = 2 * seconds if search == "guided" else seconds
        times[name, search].append(seconds_to_find([program], seed, limit, *options, bugs=name))
        click.echo(f"seed {seed}, {name}, {search}: {times[name, search][-1]} s", err=True)
    rows = {name: [name] for name in faults} | {"all": faults}
    for name in faults:
        rows[f"all {FAULTS[name].difficulty}"] = [*rows.get(f"all {FAULTS[name].difficulty}", ()), name]
    click.echo(f"| runs that found it, median | {' | '.join(searches)} |\n|---{'|---' * len(searches)}|")
    for heading, some in rows.items():
        cells = [in_words([time for name in some for time in times[name, search]]) for search in searches]
        click.echo(f"| {heading} | {' | '.join(cells)} |")
    if not only:
        found = [name for name in faults if median(times[name, "blind"]) < inf]
        ratios = sorted(median(times[name, "guided"]) / median(times[name, "blind"]) for name in found)
        click.echo(f"\nguided over blind, for the {len(found)} that most blind runs find:")
        click.echo(", ".join(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
