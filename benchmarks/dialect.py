"""Measures the example dialect against the bugs planted in devkit/dialect_faults.py, and its rate of generation.

The planted implementation is the only judge here, so the spec's own checker is left out to save time.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from devkit.dialect_faults import FAULTS

WHGFUZZ = [sys.executable, "-m", "whgfuzz"]
SPEC = ["--spec", str(Path(__file__).parents[1] / "examples" / "dialect.py"), "--no-checker"]


def whgfuzz(*words: object, fault: str | None = None) -> int:
    target = ["--", sys.executable, "-m", "devkit.dialect_faults", fault] if fault else []
    return subprocess.run([*WHGFUZZ, *map(str, words), *target], capture_output=True).returncode


def rate(folder: Path, *options: object) -> float:
    began = time.perf_counter()
    assert whgfuzz("generate", "-o", folder, *options) == 0
    seconds = time.perf_counter() - began
    return json.loads((folder / "manifest.json").read_text())["files"]["index.jsonl"]["vectors"] / seconds


def failures_in(corpus: Path, fault: str) -> int:
    report = corpus.with_name("run.json")
    whgfuzz("run", corpus, "--json", report, "--jobs", 2, fault=fault)
    return len(json.loads(report.read_text())["failures"])


def first_finding(folder: Path, fault: str, seed: int) -> dict | None:
    report = folder.with_suffix(".json")
    whgfuzz("fuzz", "-o", folder, *SPEC, "--seed", seed, "--max-findings", 1, "--json", report, fault=fault)
    return next(iter(json.loads(report.read_text())["findings"]), None)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(FAULTS)), metavar="[FAULT]...")
@click.option("--seed", default=0)
def main(names: tuple[str, ...], seed: int) -> None:
    faults, exposed, small = list(names or FAULTS), 0, 0
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        ratio = rate(work / "corpus", *SPEC, "--seed", seed) / rate(work / "built-in")
        click.echo("| fault | failing vectors | found after, s | size | smallest known |\n|---|---|---|---|---|")
        for name in faults:
            failures, found = failures_in(work / "corpus", name), first_finding(work / name, name, seed)
            seconds, size = (found["found_after_seconds"], found["size"]) if found else ("not found", "")
            click.echo(f"| {name} | {failures} | {seconds} | {size} | {FAULTS[name].smallest_size} |")
            if failures:
                exposed += 1
            if found and found["size"] <= 1.5 * FAULTS[name].smallest_size:
                small += 1
    click.echo(f"\nof {len(faults)}: exposed by the corpus {exposed}; found and within 1.5 times the smallest {small}")
    click.echo(f"rate of generation, against the built-in operators: {ratio:.2f}")


if __name__ == "__main__":
    main()
