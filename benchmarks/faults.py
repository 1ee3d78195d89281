"""Fuzzes `whgfuzz serve --fault NAME` for each catalogued fault, and prints how soon and how small it was found.

A repro is compared with the smallest case known with the same operators: the witness in devkit/fault_witnesses.py.
Where the witness has other operators, it is compared with a lower bound, which a failing case may not be able to reach.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

import click

from devkit.fault_witnesses import WITNESSES
from whgfuzz._core.vector import size_of
from whgfuzz._faults import CATALOGUE
from whgfuzz_oracle.layout import outline

WHGFUZZ = [sys.executable, "-m", "whgfuzz"]


def fuzz(folder: Path, faults: list[str], *options: object) -> list[dict]:
    words = ["fuzz", "-o", folder, "--json", folder / "report.json", *options]
    subprocess.run(
        [*WHGFUZZ, *map(str, words), "--", *WHGFUZZ, "serve", "--fault", ",".join(faults)], stdout=subprocess.DEVNULL
    )
    return json.loads((folder / "report.json").read_text())["findings"]


def _least_possible(vector: dict) -> int:
    """The size of a chain of these operators with the smallest payloads and one input value."""
    payloads = {"conv": 46, "rq": 9, "lut16": 8, "sigmoid": 4, "elu": 8, "l2norm": 16}
    names = set(outline(bytes.fromhex(vector["graph"])).operators) & payloads.keys()
    return sum(payloads[name] for name in names) + 40 * max(len(names) - 1, 0) + bool(vector["decodes"])


def one_by_one(names: list[str], seed: int, work: Path) -> None:
    click.echo("| fault | seconds | size | smallest known | target calls |\n|---|---|---|---|---|")
    seconds, calls, within = [], [], 0
    for name in names:
        findings = fuzz(work / name, [name], "--seed", seed, "--time", 20, "--max-findings", 1)
        if not findings:
            click.echo(f"| {name} | not found | | | |")
            continue
        (found,), witness = findings, WITNESSES[name][-1]
        graphs = bytes.fromhex(found["exhibit"]["vector"]["graph"]), witness.graph
        operators = [set(outline(graph).operators) for graph in graphs]
        known = size_of(witness) if operators[0] == operators[1] else _least_possible(found["exhibit"]["vector"])
        seconds.append(found["found_after_seconds"])
        calls.append(found["target_calls"])
        within += found["size"] <= 1.5 * known
        known = known if operators[0] == operators[1] else f"at least {known}"
        click.echo(f"| {name} | {seconds[-1]:.1f} | {found['size']} | {known} | {calls[-1]} |")
    click.echo(
        f"\nfound and shrunk within 20 s: {sum(value <= 20 for value in seconds)} of {len(names)} "
        f"(median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s); within 1.5 times the smallest known: "
        f"{within}; median target calls: {statistics.median(calls):.0f}"
    )


def five_at_once(rounds: int, seed: int, work: Path) -> None:
    random = Random(seed)
    kinds = sorted({fault.kind for fault in CATALOGUE.values()})
    for number in range(rounds):
        usable = [fault for fault in CATALOGUE.values() if not fault.needs_history]
        faults = [random.choice([f.name for f in usable if f.kind == kind]) for kind in random.sample(kinds, 5)]
        folder = work / str(number)
        findings = fuzz(folder, faults, "--seed", seed, "--time", 20)
        replay = [*WHGFUZZ, "run", str(folder / "findings"), "--", *WHGFUZZ, "serve", "--fault"]
        missed = [name for name in faults if subprocess.run([*replay, name], capture_output=True).returncode != 1]
        click.echo(
            f"{len(findings)} findings cover {5 - len(missed)} of {', '.join(faults)}; missed: {missed or 'none'}"
        )


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CATALOGUE)), metavar="[FAULT]...")
@click.option("--seed", default=0)
@click.option("--five", default=0, metavar="N", help="Instead, plant five faults of different kinds at once, N times.")
def main(names: tuple[str, ...], seed: int, five: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        if five:
            five_at_once(five, seed, Path(work))
        else:
            one_by_one(list(names or CATALOGUE), seed, Path(work))


if __name__ == "__main__":
    main()
