from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import click

from whgfuzz_oracle.codec import parse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.values import Limits
from whgfuzz_strategies.patterns import pattern

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.text import printable
from .._core.vector import Vector
from .._files.entries import entries_in_scope
from .._files.vectors import protect_inputs, write_vectors
from .._report.terminal import say
from . import options
from .exits import DIFFERENCES


@click.command("find")
@click.argument("text", metavar="PATTERN")
@options.paths_argument
@click.option("-o", "--output", type=options.FILE, help="Also write the selected vectors to this file.")
@options.scope_options
@options.limit_options
def command(text: str, paths: tuple[Path, ...], output: Path | None, scope: Scope, limits: Limits) -> None:
    """List the vectors whose graph matches PATTERN. Exits 1 when there is none.

    \b
    A pattern is a chain of operators, each feeding the next, with optional conditions:
      'conv -> rq'
      'conv[groups>1, kernel=1] -> sigmoid|elu'
      '*[check=require] -> *'
    """
    try:
        wanted = pattern(text)
    except ValueError as error:
        raise InputError(f"in the pattern: {error}") from None
    protect_inputs(paths, [output])

    def selected() -> Iterator[Vector]:
        for entry in entries_in_scope(paths, scope, limits):
            try:
                match = next(wanted.matches(parse(bytes.fromhex(entry.graph_hex))), None)
            except Refusal:
                continue
            if match:
                say(f"{printable(entry.id)}\tnode {' -> '.join(map(str, match))}")
                yield entry.vector()

    vectors = selected()
    first = next(vectors, None)
    if first is None:
        click.echo("No vector matches.", err=True)
        sys.exit(DIFFERENCES)
    if output:
        write_vectors(output, chain([first], vectors))
    for _ in vectors:
        pass
