"""Which branches of examples/c/whg1.c does a corpus take?

    python benchmarks/c_coverage.py generated

Needs gcc and gcov 9 or later. The harness's own branches, which handle bad requests, are not counted.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import whgfuzz

SOURCE = Path(__file__).resolve().parent.parent / "examples" / "c" / "whg1.c"


class Coverage(NamedTuple):
    """`missed` has the source line of each branch that was never taken."""

    branches: int
    missed: list[str]


def branch_coverage(paths: Iterable[Path]) -> Coverage:
    with tempfile.TemporaryDirectory(prefix="whgfuzz-") as name:
        folder = Path(name)
        # A vector's line is also a request, once it is in the plain form.
        requests = folder / "requests.jsonl"
        whgfuzz.write_vectors(requests, (vector for path in paths for vector in whgfuzz.read_vectors(path)))
        subprocess.run(["gcc", "-O0", "--coverage", "-c", SOURCE], cwd=folder, check=True)
        subprocess.run(["gcc", "--coverage", "whg1.o", "-o", "whg1"], cwd=folder, check=True)
        with requests.open("rb") as stream:
            subprocess.run([folder / "whg1"], cwd=folder, stdin=stream, stdout=subprocess.DEVNULL, check=True)
        report = subprocess.check_output(
            ["gcov", "--branch-probabilities", "--json-format", "-t", "whg1.o"], cwd=folder
        )
    (measured,) = (file for file in json.loads(report)["files"] if Path(file["file"]).name == SOURCE.name)
    counts = [(line["line_number"], branch["count"]) for line in measured["lines"] for branch in line["branches"]]
    text = SOURCE.read_text().splitlines()
    missed = [f"{SOURCE.name}:{number}: {text[number - 1].strip()}" for number, count in counts if count == 0]
    return Coverage(len(counts), missed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="vector files or corpus folders")
    parser.add_argument("--fail-under", type=float, default=0, metavar="PERCENT")
    options = parser.parse_args()
    branches, missed = branch_coverage(options.paths)
    for line in missed:
        print(f"missed {line}")
    taken = branches - len(missed)
    print(f"took {taken} of {branches} branches ({taken / branches:.2%})")
    return int(100 * taken < options.fail_under * branches)


if __name__ == "__main__":
    sys.exit(main())
