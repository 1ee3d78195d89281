"""A checked vector, rendered and waiting for its line number."""

from __future__ import annotations

from whgfuzz_oracle.leaning import operators_of

from .._core.trial import Trial
from .._core.vector import line_around_id
from .._files.corpus import Row


def row_of(trial: Trial, *, load_file: bool = False) -> Row:
    """With `load_file`, a refused graph goes to load.jsonl; one that does not parse always does."""
    solution = trial.confirm().solution
    operators, refusal = operators_of(solution), solution.first_refusal
    stem = operators[0] if len(operators) == 1 else "multi"
    if solution.load_refusal and (load_file or "malformed" in trial.rules):
        stem = "load"
    head, tail, digest = line_around_id(solution.case, solution.answer)
    return Row(
        stem, trial.family, head, tail, digest, trial.rules, str(refusal) if refusal else None, trial.computed_once
    )
