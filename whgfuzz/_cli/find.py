from __future__ import annotations

import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import click

from whgfuzz_oracle.codec import parse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.values import Limits
from whgfuzz_strategies.patterns import pattern
from whgfuzz_strategies.quantities import EXTENTS, Facts

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.text import printable
from .._core.vector import Vector
from .._files.entries import entries_in_scope
from .._files.vectors import write_vectors
from . import options
from .exits import DIFFERENCES


@click.command("find", cls=options.GuardedCommand)
@click.argument("text", metavar="PATTERN")
@options.paths_argument
@click.option("-o", "--output", type=options.OUTPUT_FILE, help="Also write the selected vectors to this file.")
@options.scope_options
@options.limit_options
def command(text: str, paths: tuple[Path, ...], output: Path | None, scope: Scope, limits: Limits) -> None:
    """List the vectors whose graph matches PATTERN. Exits 1 when there is none.

    \b
    A pattern is a chain of operators, each feeding the next, with optional conditions:
      'conv -> conv'
      'conv[groups>1, kernel=1] -> *'
      '*[check=require] -> *'
    """
    try:
        wanted = pattern(text, scope.spec)
    except ValueError as error:
        raise InputError(f"in the pattern: {error}") from None

    needs_decodes = any(one.field in EXTENTS for step in wanted.steps for one in step.conditions)

    def selected(listing: IO[str]) -> Iterator[Vector]:
        for entry in entries_in_scope(paths, scope, limits):
            try:
                graph = parse(bytes.fromhex(entry.graph_hex), scope.spec)
                match = next(wanted.matches(Facts(graph, entry.vector().decodes if needs_decodes else ())), None)
            except Refusal:
                continue
            if match:
                print(f"{printable(entry.id)}\tnode {' -> '.join(map(str, match))}", file=listing)
                yield entry.vector()

    # With a file to write, the listing waits for it, since its reader may leave early, as `head` does.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        vectors = selected(spool if output else sys.stdout)
        first = next(vectors, None)
        if first is None:
            click.echo("No vector matches.", err=True)
            sys.exit(DIFFERENCES)
        if output:
            write_vectors(output, chain([first], vectors))
        deque(vectors, maxlen=0)
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)
        sys.stdout.flush()
