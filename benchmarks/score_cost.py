"""The time and memory of `score` as ratios to those of `verify`. Name rows to measure only those."""

from __future__ import annotations

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

import whgfuzz
from whgfuzz import Conv, Decode, GraphBuilder, Lut16, Requant, Require, Rq, Tensor

WHGFUZZ = [sys.executable, "-m", "whgfuzz"]
# Linux starts a child's peak memory at that of its parent, so a small process stands between.
_MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_PEAK_UNITS_PER_MB = 1 << 20 if sys.platform == "darwin" else 1 << 10


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(*words: object) -> Cost:
    seconds, peak = subprocess.check_output([sys.executable, "-c", _MEASURE, *WHGFUZZ, *map(str, words)]).split()
    return Cost(float(seconds), int(peak) / _PEAK_UNITS_PER_MB)


def generated(*options: str) -> Callable[[Path], Path]:
    def write(folder: Path) -> Path:
        subprocess.run([*WHGFUZZ, "generate", "-o", folder / "corpus", *options], check=True, stdout=subprocess.DEVNULL)
        return folder / "corpus"

    return write


def noise(count: int, seed: int = 0) -> tuple[int, ...]:
    return tuple(random.Random(seed).choices(range(-128, 128), k=count))


def chain(*ops: Conv | Rq | Lut16, shape: tuple[int, int, int], decodes: int = 1) -> Callable[[Path], Path]:
    def write(folder: Path) -> Path:
        channels, height, width = shape
        builder = GraphBuilder()
        tensor = builder.input(channels, check=Require(-128, 127))
        for op in ops:
            tensor = builder.node(op, tensor)
        inputs = [Decode((Tensor(shape, noise(channels * height * width, seed)),)) for seed in range(decodes)]
        whgfuzz.write_vectors(folder / "one.jsonl", [whgfuzz.make_vector(builder.finish(tensor), *inputs)])
        return folder / "one.jsonl"

    return write


def hidden_padding(rows: int, columns: int) -> tuple[Conv, Conv]:
    """The second conv keeps nine values of the first, so the vector stays small."""
    return Conv(weights=(3,), pad=(rows, columns)), Conv(weights=(1,), stride=(rows, columns))


CORPORA = {
    "default corpus": generated(),
    "random, 20,000 vectors": generated("--family", "random", "--count", "20000"),
    "family large": generated("--family", "large"),
    "conv of 370,000 weights": chain(
        Conv(weights=noise(160 * 256 * 9), out_channels=160, kernel=(3, 3), pad=(1, 1)), shape=(256, 9, 11)
    ),
    "table of 65,537 entries": chain(Lut16(table=tuple(range(65537)), step=0), shape=(1, 8, 8)),
    "5,000 decodes of 20 nodes": chain(*[Rq(Requant(multiplier=3, shift=1))] * 20, shape=(1, 2, 2), decodes=5000),
    "200 decodes, pad 100": chain(*hidden_padding(100, 100), shape=(1, 2, 2), decodes=200),
    "pad 700": chain(*hidden_padding(700, 700), shape=(1, 2, 2)),
    "pad 4,000 by 30": chain(*hidden_padding(4000, 30), shape=(1, 2, 2)),
    "pad 4,000, strided": chain(Conv(weights=(3,), pad=(4000, 4000), stride=(4000, 4000)), shape=(1, 2, 2)),
    "pad 4,000": chain(*hidden_padding(4000, 4000), shape=(1, 2, 2)),
}


def undecided(results: list[dict[str, object]]) -> int:
    return len([result for result in results if result["untried_on"]])


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(CORPORA)))
def main(names: tuple[str, ...]) -> None:
    print("| corpus | `verify` | `score` | time ratio | memory ratio | undecided obligations, faults |")
    print("|---|---|---|---|---|---|")
    for name in names or CORPORA:
        with tempfile.TemporaryDirectory() as folder:
            corpus, report_file = CORPORA[name](Path(folder)), Path(folder, "score.json")
            verify, score = cost_of("verify", corpus), cost_of("score", corpus, "--json", report_file)
            report = json.loads(report_file.read_text())
        cells = (
            name,
            *(f"{cost.seconds:.1f} s, {cost.megabytes:,.0f} MB" for cost in (verify, score)),
            f"{score.seconds / verify.seconds:.1f}",
            f"{score.megabytes / verify.megabytes:.1f}",
            f"{undecided(report['obligations'])}, {undecided(report['faults'])}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
