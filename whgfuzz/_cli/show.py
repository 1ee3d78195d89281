from __future__ import annotations

from itertools import islice
from pathlib import Path

import click

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.leaning import open_rules, operators_of
from whgfuzz_oracle.values import Case, Limits

from .._core.agreement import agree
from .._core.differences import first_difference
from .._core.errors import InputError
from .._core.explain import arithmetic, describe
from .._core.scope import Scope
from .._core.text import printable
from .._core.vector import Vector, answer_in, case_in, content_hash
from .._files.graphs import find_vector, read_raw_graph
from .._files.vectors import read_vectors
from .._report.terminal import say
from . import options


def _element(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(int(part) for part in text.strip("[]").split(","))
    except ValueError:
        raise click.BadParameter("write it as CHANNEL,ROW,COLUMN or as one index") from None


def _pick(path: Path, name: str | None, limits: Limits) -> Vector:
    if name is not None:
        return find_vector(path, name, limits)
    first, *more = islice(read_vectors(path, limits=limits), 2)
    if more:
        say(f"{path} holds several vectors. This is the first; give an ID to see another.")
    return first


@click.command("show")
@click.argument("path", type=options.PATH)
@click.argument("name", metavar="[ID]", required=False)
@click.option("--element", metavar="C,H,W", callback=_element, help="The element to work out.  [default: 0,0,0]")
@click.option("--decode", type=options.NATURAL, metavar="N", help="The decode that holds it.")
@click.option("--output", type=options.NATURAL, metavar="N", help="The output that holds it.")
@options.config_option
@options.limit_options
def command(
    path: Path,
    name: str | None,
    element: tuple[int, ...] | None,
    decode: int | None,
    output: int | None,
    scope: Scope,
    limits: Limits,
) -> None:
    """Explain a vector, or a graph in a file of raw bytes or hex.

    ID is a vector's id, the number that ends it, or its content hash.
    """
    raw = read_raw_graph(path, limits)
    vector = _pick(path, name, limits) if raw is None else None
    try:
        solution = agree(case_in(vector) if vector else Case(raw or b""), limits, scope.spec)
    except LimitExceeded as error:
        raise InputError(f"{path}: {error}") from None
    if vector:
        say(f"id: {printable(vector.id)}, content hash {content_hash(case_in(vector))}")
    say("\n".join(describe(solution)))
    computed = [at for at, result in enumerate(solution.answer.results) if not isinstance(result, str)]
    if computed or (element, decode, output) != (None, None, None):
        chosen = next(iter(computed), 0) if decode is None else decode
        say("\n".join(arithmetic(solution, chosen, output or 0, element or (0,))))
    if vector and (difference := first_difference(solution.answer, answer_in(vector))):
        say(f"The stored expectation differs from the one above: {difference.detail.replace(', got', ', stored')}")
    in_scope = scope.has_operators(operators_of(solution)) and scope.has_profile(solution.answer.profiles)
    if not (in_scope and scope.has_rules(open_rules(solution))) or scope.outside_the_aim(solution.case):
        say("The config file leaves this vector out.")
