"""The user's own vectors, as starting points for mutation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Case, Limits

from .._core.errors import InputError
from .._core.vector import answer_in, case_in
from .._files.graphs import read_raw_graph
from .._files.vectors import parse_line, vector_files, vector_lines
from .jobs import Seed


def read_seeds(paths: Sequence[Path], limits: Limits, *, with_reference: bool) -> tuple[list[Seed], int]:
    """The seeds, and how many vectors are left out because only a reference could say what they should give."""
    seeds = []
    for file in vector_files(paths):
        if (raw := read_raw_graph(file, limits)) is not None:
            seeds.append(Seed(Case(raw), solve(Case(raw)).model is not None))
            continue
        for number, line in vector_lines(file, limits):
            vector = parse_line(file, number, line)
            try:
                seeds.append(Seed(case_in(vector), solve(case_in(vector), limits).answer == answer_in(vector)))
            except LimitExceeded as error:
                raise InputError(f"{file}:{number}: {error}") from None
    usable = [seed for seed in seeds if seed.understood or with_reference]
    if paths and not usable:
        raise InputError(
            "whgfuzz cannot reproduce any vector of --corpus; give --reference to take expectations from it"
        )
    return usable, len(seeds) - len(usable)
