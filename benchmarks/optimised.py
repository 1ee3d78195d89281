"""Measures a corpus and `fuzz` against the bugs planted in devkit/optimised_faults.py.

A model wrote this without sight of the generator.
"""

from __future__ import annotations

import gzip
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from devkit.conditions import vector_files
from devkit.optimised_faults import FAULTS, Json, Runtime, Step
from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.model import LoadedGraph, load


class Traced(Runtime):
    """The runtime with no bug. It keeps what each node reads, so that most bugs are ruled out without a run."""

    def trace(self, decode: Json) -> Json:
        self.sources: list[Array] = []
        return self.decode(decode)

    def kernel(self, step: Step, x: Array) -> None:
        self.sources.append(x)


def rewrites(runtime: Runtime) -> list[object]:
    return [runtime.outputs, *[(step.op, step.source, step.check, runtime.last_use(step)) for step in runtime.steps]]


def exposed_by(model: LoadedGraph, decodes: Sequence[Json], names: Sequence[str]) -> set[str]:
    right, exposed = Traced(model), set()
    runtimes = {name: FAULTS[name].runtime(model) for name in names}
    plain = rewrites(right)
    rewritten = {name for name, runtime in runtimes.items() if rewrites(runtime) != plain}
    for decode in decodes:
        expected = right.trace(decode)
        for name, runtime in runtimes.items():
            if name in exposed:
                continue
            strikes = name in rewritten or any(
                runtime.kernel(step, x) is not None for step, x in zip(runtime.steps, right.sources)
            )
            if strikes and runtime.decode(decode) != expected:
                exposed.add(name)
    return exposed


def exposures(corpus: Path, names: Sequence[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for file in vector_files(corpus):
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as lines:
            for vector in map(msgspec.json.decode, lines):
                if vector["decodes"]:
                    counts.update(exposed_by(load(bytes.fromhex(vector["graph"])), vector["decodes"], names))
    return counts


def first_finding(name: str, seed: int, seconds: float) -> Json | None:
    with tempfile.TemporaryDirectory() as temporary:
        report = Path(temporary) / "report.json"
        options = "-o", report.with_name("fuzzed"), "--seed", seed, "--time", seconds, "--max-findings", 1
        target = sys.executable, "-m", "devkit.optimised_faults", name
        command = sys.executable, "-m", "whgfuzz", "fuzz", *options, "--json", report, "--", *target
        run = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        findings = json.loads(report.read_text())["findings"] if report.exists() else []
        # A run that broke must not be taken for a miss.
        if run.returncode and not findings:
            raise click.ClickException(f"fuzz exited with {run.returncode} on {name}:\n{run.stdout}{run.stderr}")
        return next(iter(findings), None)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(FAULTS)), metavar="[FAULT]...")
@click.option("--corpus", type=click.Path(exists=True, path_type=Path), help="Count the vectors that expose each bug.")
@click.option("--fuzz/--no-fuzz", default=True, help="Search for each bug.  [default: fuzz]")
@click.option("--seed", default=0, show_default=True, help="For fuzz.")
@click.option("--time", "seconds", default=45.0, show_default=True, help="Seconds of search for each bug.")
def main(names: tuple[str, ...], corpus: Path | None, fuzz: bool, seed: int, seconds: float) -> None:
    if not corpus and not fuzz:
        raise click.UsageError("--no-fuzz leaves nothing to measure without --corpus")
    faults = list(dict.fromkeys(names or FAULTS))
    counts, found, small = exposures(corpus, faults) if corpus else Counter(), 0, 0
    click.echo("| fault | failing vectors | found after, s | size | smallest known |\n|---|---|---|---|---|")
    for name in faults:
        after, size, smallest = "not found" if fuzz else "", "", FAULTS[name].smallest_size
        if fuzz and (finding := first_finding(name, seed, seconds)):
            after, size = finding["found_after_seconds"], finding["size"]
            found += 1
            if finding["size"] <= 1.5 * smallest:
                small += 1
        click.echo(f"| {name} | {counts[name] if corpus else ''} | {after} | {size} | {smallest} |")
    totals = [f"exposed by the corpus {len(counts)}"] if corpus else []
    if fuzz:
        totals += [f"found {found}", f"within 1.5 times the smallest {small}"]
    click.echo(f"\nof {len(faults)}: {'; '.join(totals)}")


if __name__ == "__main__":
    main()
