"""The one reading of a corpus: it filters, and confirms each expectation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.values import Limits

from .._core.agreement import agree
from .._core.differences import against_stored, first_difference
from .._core.errors import InputError
from .._core.executors import Executor
from .._core.scope import Scope
from .._core.text import printable
from .._core.vector import answer_in, case_in, family_in
from .._files.vectors import parse_line, vector_files, vector_lines
from .work import Work, work_of

T = TypeVar("T")

# About a tenth of a second of work: long beside the cost of scheduling it.
_CHUNK_BYTES = 1 << 17
# `verify` lists them all.
_MOST_REJECTIONS = 20


class Confirmed(Struct, gc=False):
    """A vector whose stored expectations both oracle and checker give."""

    id: str
    line: bytes
    rules: tuple[str, ...]
    work: Work


class Rejected(Struct, gc=False):
    """A vector whose stored expectations are wrong."""

    description: str


class SurveyCounts(Struct):
    """How many vectors of each sort a survey has given."""

    vectors: int = 0
    filtered: int = 0
    rejected: int = 0
    rejections: list[str] = []

    def confirmed(self, results: Iterable[Confirmed | Rejected | None]) -> Iterator[Confirmed]:
        for result in results:
            if result is None:
                self.filtered += 1
            elif isinstance(result, Rejected):
                self.rejected += 1
                if self.rejected <= _MOST_REJECTIONS:
                    self.rejections.append(result.description)
            else:
                self.vectors += 1
                yield result


def chunks(items: Iterable[T], bytes_in: Callable[[T], int]) -> Iterator[list[T]]:
    chunk, size = [], 0
    for item in items:
        chunk.append(item)
        size += bytes_in(item)
        if size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _examine(path: Path, number: int, line: bytes, scope: Scope, limits: Limits) -> Confirmed | Rejected | None:
    vector = parse_line(path, number, line)
    in_scope = scope.has_family(family_in(vector.id)) and scope.has_profile(vector.profiles)
    in_scope = in_scope and not scope.outside_the_aim(case_in(vector))
    if not in_scope or (scope.ops and not scope.has_operators(outline(vector.graph, scope.spec).operators)):
        return None
    try:
        solution = agree(case_in(vector), limits, scope.spec)
    except LimitExceeded as error:
        raise InputError(f"{path}:{number}: {error}") from None
    rules = open_rules(solution)
    if not scope.has_rules(rules):
        return None
    if solution.answer != answer_in(vector):
        difference = first_difference(solution.answer, answer_in(vector))
        detail = difference.detail if difference else "profiles: expected both for a refused graph, got one"
        detail = against_stored(detail)
        return Rejected(printable(f"{path}:{number}: {printable(vector.id, most=200)}: {detail}"))
    return Confirmed(vector.id, line, rules, work_of(solution))


def _examine_chunk(
    path: Path, lines: list[tuple[int, bytes]], scope: Scope, limits: Limits
) -> list[Confirmed | Rejected | None]:
    return [_examine(path, number, line, scope, limits) for number, line in lines]


def _bytes_in(numbered: tuple[int, bytes]) -> int:
    _, line = numbered
    return len(line)


def survey(
    paths: Sequence[Path], scope: Scope, limits: Limits, executor: Executor
) -> Iterator[Confirmed | Rejected | None]:
    """Each vector in file order, or None for one that the filters leave out."""
    tasks = (
        (path, chunk, scope, limits)
        for path in vector_files(paths)
        for chunk in chunks(vector_lines(path, limits), _bytes_in)
    )
    for results in executor.map(_examine_chunk, tasks):
        yield from results
