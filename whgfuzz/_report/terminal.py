"""Tables, progress and status lines. Text is never read as markup, since much of it comes from targets."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import click

from whgfuzz_oracle.rules import GRADES, RANKED_GRADES

from .._core.text import plural, printable
from .._files.manifest import Manifest
from .._files.vectors import INDEX

T = TypeVar("T")


def say(text: str = "") -> None:
    click.echo(printable(text, lines=True), file=sys.stdout)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that never wrap, so that logs stay easy to search. Numbers are set to the right."""
    body = list(rows)
    numeric = [any(isinstance(row[at], int) for row in body) for at in range(len(header))]
    cells = [
        header,
        *[[f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in body],
    ]
    widths = [max(len(row[at]) for row in cells) for at in range(len(header))]
    for row in cells:
        padded = [cell.rjust(width) if right else cell.ljust(width) for cell, width, right in zip(row, widths, numeric)]
        say("  ".join(padded).rstrip())


def progress(items: Sequence[T], description: str) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, console=Console(stderr=True), transient=True)


@contextmanager
def live_status() -> Iterator[Callable[[str], None]]:
    """One line on a terminal that each call replaces; nothing elsewhere."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True, soft_wrap=True)
    with Live(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as live:
        yield lambda text: live.update(Text(printable(text), style="cyan", no_wrap=True))


def corpus_summary(folder: Path, manifest: Manifest) -> None:
    files = {name: stored for name, stored in manifest.files.items() if name != INDEX}
    grades = RANKED_GRADES if manifest.spec else GRADES
    rows = [
        [name, stored.vectors, *[stored.grades.get(grade, 0) for grade in grades]] for name, stored in files.items()
    ]
    totals = [sum(stored.grades.get(grade, 0) for stored in files.values()) for grade in grades]
    table(["file", "vectors", *grades], [*rows, ["total", sum(totals), *totals]])
    say(f"Wrote {plural(sum(totals), 'vector')} to {folder}" + (f", with {manifest.spec}" if manifest.spec else ""))
    if manifest.computed_once:
        say(
            f"{manifest.computed_once:,} of them were computed once, by the spec alone, and are marked so: "
            "no checker gave their results and their profiles."
        )
