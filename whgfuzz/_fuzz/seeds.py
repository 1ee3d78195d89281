"""The user's own vectors and graphs, as starting points for mutation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path

from whgfuzz_oracle.errors import LimitExceeded, Refusal
from whgfuzz_oracle.layout import INPUT, TENSOR, outline
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Decode, Limits, Tensor
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.given_graph import random_decodes_case
from whgfuzz_strategies.numbers import I8

from .._core.errors import InputError
from .._core.outcomes import SKIP
from .._core.tally import Tally, omitted_in_words
from .._core.vector import answer_in, case_in
from .._files.graphs import read_raw_graph
from .._files.integrity import check_corpora
from .._files.vectors import parse_line, vector_files, vector_lines
from .jobs import Seed

# With no knowledge of a graph's kernels, one of these extents is likely to fit.
_BLIND_EXTENTS = 1, 4, 9, 16
_MOST_BLIND_VALUES = 1 << 20


def _decodes_by_its_records(data: bytes, spec: Spec) -> tuple[Decode, ...]:
    """Inputs for a graph that we cannot load, as far as its input and tensor records say what they must be."""
    records, c = outline(data, spec), SeededChoices(0)
    decodes: list[Decode] = []
    for extent in _BLIND_EXTENTS if records.inputs else ():
        tensors = []
        for offset in records.inputs:
            tensor, max_h, max_w, _ = INPUT.unpack_from(data, offset)
            if tensor >= len(records.tensors):
                return ()
            channels, _, check, _, lo, hi = TENSOR.unpack_from(data, records.tensors[tensor])
            shape = channels, min(extent, max_h or extent), min(extent, max_w or extent)
            if prod(shape) * len(records.inputs) > _MOST_BLIND_VALUES:
                return tuple(decodes)
            span = (lo, hi) if check and lo <= hi else I8
            tensors.append(Tensor(shape, tuple(c.integers(prod(shape), *span))))
        decodes.append(Decode(tuple(tensors)))
    return tuple(decodes)


def _seed_of_graph(file: Path, data: bytes, limits: Limits, spec: Spec) -> Seed:
    if solve(Case(data), spec=spec).model is None:
        return Seed(str(file), Case(data, _decodes_by_its_records(data, spec)), understood=False)
    try:
        return Seed(str(file), random_decodes_case(SeededChoices(0), data, limits, spec)[0], understood=True)
    except (Refusal, LimitExceeded) as error:
        raise InputError(f"{file}: no decode can run on this graph: {error}") from None


def _seeds_in(file: Path, limits: Limits, spec: Spec) -> Iterator[Seed]:
    if (raw := read_raw_graph(file, limits)) is not None:
        yield _seed_of_graph(file, raw, limits, spec)
        return
    for number, line in vector_lines(file, limits):
        vector = parse_line(file, number, line)
        try:
            yield Seed(vector.id, case_in(vector), solve(case_in(vector), limits, spec).answer == answer_in(vector))
        except LimitExceeded as error:
            raise InputError(f"{file}:{number}: {error}") from None


def read_seeds(paths: Sequence[Path], limits: Limits, spec: Spec, tally: Tally, *, with_reference: bool) -> list[Seed]:
    """Counts in the tally those for which only a reference could say what they should give."""
    check_corpora(paths, limits)
    usable = []
    for file in vector_files(paths):
        for seed in _seeds_in(file, limits, spec):
            if seed.understood or with_reference:
                usable.append(seed)
            else:
                tally.asked += 1
                tally.leave_out("of --corpus, which whgfuzz reads differently; see --reference", seed.name)
    if paths and not usable:
        raise InputError(
            "whgfuzz cannot reproduce any vector of --corpus; give --reference to take expectations from it"
        )
    return usable


class OwnVectors:
    """Follows the user's own vectors through a campaign."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._tally = Tally()

    def take(self, tally: Tally) -> None:
        self._tally.update(tally)
        if self._tally.asked == self._count and self._tally.outcomes <= {SKIP}:
            lines = list(omitted_in_words("Left out", self._tally.left_out))
            if self._tally.judged:
                lines.append(f"The target skips {self._tally.judged:,}.")
            raise InputError("\n".join(["no vector of --corpus could be used", *lines]))

    def settle(self, tally: Tally) -> None:
        reason = "of --corpus, not reached within --time or --count"
        for _ in range(self._count - self._tally.asked):
            tally.asked += 1
            if self._tally.outcomes <= {SKIP}:
                tally.fail_to_judge(reason)
            else:
                tally.leave_out(reason)
