from __future__ import annotations

from itertools import islice
from pathlib import Path

import click

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.leaning import open_rules, operators_of
from whgfuzz_oracle.values import Case, Limits

from .._core.agreement import agree
from .._core.differences import Difference, first_difference
from .._core.errors import InputError
from .._core.explain import arithmetic, describe, inner_lines
from .._core.scope import Scope
from .._core.text import plural, printable
from .._core.vector import Vector, answer_in, case_in, content_hash
from .._files.findings import Finding, read_finding
from .._files.graphs import find_vector, read_raw_graph
from .._files.vectors import read_vectors
from .._report.terminal import say
from .._targets.verdicts import answers_in
from . import options


def _element(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(int(part) for part in text.strip("[]").split(","))
    except ValueError:
        raise click.BadParameter("write it as CHANNEL,ROW,COLUMN or as one index") from None


def _finding_beside(path: Path) -> Finding | None:
    details = path.with_suffix("") / "finding.json" if path.is_file() else None
    return read_finding(details) if details and details.is_file() else None


def _what_the_target_did(finding: Finding | None, vector: Vector | None) -> Difference | None:
    """Says so, if the finding is of this vector."""
    if finding is None or vector is None or finding.hash != content_hash(case_in(vector)):
        return None
    say("\n".join(printable(line) for line in (f"the finding: {finding.detail}", *finding.whereabouts)))
    actual = answers_in(finding.exhibit)[1]
    return first_difference(answer_in(vector), actual, profiles_last=True) if actual else None


def _pick(path: Path, name: str | None, limits: Limits, finding: Finding | None) -> Vector:
    if name is not None:
        return find_vector(path, name, limits)
    if finding:
        *earlier, last = read_vectors(path, limits=limits)
        if earlier:
            say(f"This is the vector that fails, after {plural(len(earlier), 'earlier request')}.")
        return last
    first, *more = islice(read_vectors(path, limits=limits), 2)
    if more:
        say(f"{path} holds several vectors. This is the first; give an ID to see another.")
    return first


@click.command("show")
@click.argument("path", type=options.PATH)
@click.argument("name", metavar="[ID]", required=False)
@click.option(
    "--element",
    metavar="C,H,W",
    callback=_element,
    help="The element to work out.  [default: a finding's wrong one, or 0,0,0]",
)
@click.option("--decode", type=options.NATURAL, metavar="N", help="The decode that holds it.")
@click.option("--output", type=options.NATURAL, metavar="N", help="The output that holds it.")
@click.option("--tensor", type=options.NATURAL, metavar="N", help="The tensor that holds it, in place of an output.")
@options.config_option
@options.limit_options
def command(
    path: Path,
    name: str | None,
    element: tuple[int, ...] | None,
    decode: int | None,
    output: int | None,
    tensor: int | None,
    scope: Scope,
    limits: Limits,
) -> None:
    """Explain a vector, or a graph in a file of raw bytes or hex.

    ID is a vector's id, the number that ends it, or its content hash.
    """
    if output is not None and tensor is not None:
        raise click.UsageError("give --output or --tensor, not both")
    raw, finding = read_raw_graph(path, limits), _finding_beside(path)
    vector = _pick(path, name, limits, finding) if raw is None else None
    try:
        solution = agree(case_in(vector) if vector else Case(raw or b""), limits, scope.spec)
    except LimitExceeded as error:
        raise InputError(f"{path}: {error}") from None
    if vector:
        say(f"id: {printable(vector.id)}, content hash {content_hash(case_in(vector))}")
    say("\n".join(describe(solution)))
    computed = [at for at, result in enumerate(solution.answer.results) if not isinstance(result, str)]
    wrong = _what_the_target_did(finding, vector)
    if wrong and wrong.decode in computed and decode in (None, wrong.decode):
        decode = wrong.decode
        is_ours = vector is not None and first_difference(solution.answer, answer_in(vector)) is None
        if is_ours and tensor is None and output in (None, wrong.output):
            output, element = wrong.output, element or (wrong.element or 0,)
    if computed or (element, decode, output, tensor) != (None, None, None, None):
        chosen = next(iter(computed), 0) if decode is None else decode
        steps = arithmetic(solution, chosen, output or 0, element or (0,), tensor)
        say("\n".join([*inner_lines(solution, chosen, limits), *steps]))
    if vector and (difference := first_difference(solution.answer, answer_in(vector))):
        say(f"The stored expectation differs from the one above: {difference.detail.replace(', got', ', stored')}")
    in_scope = scope.has_operators(operators_of(solution)) and scope.has_profile(solution.answer.profiles)
    if not (in_scope and scope.has_rules(open_rules(solution))) or scope.outside_the_aim(solution.case):
        say("The config file leaves this vector out.")
