"""A checked vector, rendered and waiting for its line number."""

from __future__ import annotations

from msgspec import Struct

from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.solve import Solution

from .._core.vector import line_around_id
from .._files.corpus import Row


class Graded(Struct):
    """A case on which oracle and checker agree, with its family and the open rules that it leans on."""

    family: str
    solution: Solution
    rules: tuple[str, ...]


def row_of(graded: Graded, *, load_file: bool = False) -> Row:
    """With `load_file`, a refused graph goes to load.jsonl; one that does not parse always does."""
    solution = graded.solution
    operators, refusal = operators_of(solution), solution.first_refusal
    stem = operators[0] if len(operators) == 1 else "multi"
    if solution.load_refusal and (load_file or "malformed" in graded.rules):
        stem = "load"
    head, tail, digest = line_around_id(solution.case, solution.answer)
    return Row(stem, graded.family, head, tail, digest, graded.rules, str(refusal) if refusal else None)
