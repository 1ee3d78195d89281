"""Counts the planted C bugs that one search meets. It records the search once, and replays it for each bug."""

from __future__ import annotations

import os
import subprocess
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

import click

from benchmarks.triggers import fuzz
from devkit.bug_sets import NAMES, bug_set


def replies(target: Sequence[str], requests: Path, bug: str) -> Iterator[int]:
    """A checksum of each."""
    with requests.open("rb") as lines:
        streams = {"stdin": lines, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(target, env=os.environ | {"WHG_BUGS": bug}, **streams) as process:
            try:
                yield from map(zlib.crc32, process.stdout or ())
            finally:
                process.kill()


@click.command(help=__doc__)
@click.argument("example", type=click.Choice([name for name in NAMES if name.partition("-")[0] == "c"]))
@click.option("--seed", default=0, show_default=True)
@click.option("--time", "seconds", default=45.0, show_default=True)
def main(example: str, seed: int, seconds: float) -> None:
    target, bugs, *_ = bug_set(example, Path(f"build/{example}-faults").resolve())
    with tempfile.TemporaryDirectory() as temporary:
        requests = Path(temporary, "requests")
        recording = "sh", "-c", 'tee -a "$0" | "$@"', requests, *target
        fuzz(Path(temporary, "out"), recording, "--seed", seed, "--time", seconds, "--jobs", 1)
        right, missed = list(replies(target, requests, "")), []
        for bug in bugs:
            with closing(replies(target, requests, bug)) as found:
                if all(one == other for one, other in zip_longest(right, found)):
                    missed.append(bug)
    click.echo(f"{len(right):,} vectors meet {len(bugs) - len(missed)} of {len(bugs)}; missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
