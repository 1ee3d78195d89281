"""`whgfuzz verify`."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec import Struct

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.values import Limits

from .._core.agreement import agree
from .._core.differences import against_stored, first_difference
from .._core.errors import InputError
from .._core.executors import Executor
from .._core.readings import other_readings
from .._core.scope import Scope
from .._core.text import plural, printable
from .._core.vector import answer_in, case_in, family_in, vector_of
from .._files.vectors import parse_line, vector_files, vector_lines

_CHUNK_BYTES = 1 << 18


class Verified(Struct):
    """One stretch of a file. An `error` ended it early, after the differences listed."""

    vectors: int = 0
    filtered: int = 0
    differences: list[str] = []
    on_open_rules: int = 0
    error: str | None = None
    # For finding repeated ids: the file, and the checksum of each id with its line number.
    path: Path | None = None
    ids: list[tuple[int, int]] = []


def _verify_line(report: Verified, path: Path, number: int, line: bytes, scope: Scope, limits: Limits) -> None:
    vector = parse_line(path, number, line)
    report.ids.append((int.from_bytes(sha256(vector.id.encode(errors="replace")).digest()[:8]), number))
    in_scope = scope.has_family(family_in(vector.id)) and scope.has_profile(vector.profiles)
    in_scope = in_scope and not scope.outside_the_aim(case_in(vector))
    if not in_scope or (scope.ops and not scope.has_operators(outline(vector.graph, scope.spec).operators)):
        report.filtered += 1
        return
    try:
        solution = agree(case_in(vector), limits, scope.spec)
    except LimitExceeded as error:
        raise InputError(f"{path}:{number}: {error}") from None
    if scope.banned_rules and not scope.has_rules(open_rules(solution)):
        report.filtered += 1
        return
    report.vectors += 1
    if solution.answer == answer_in(vector):
        return
    difference = first_difference(solution.answer, answer_in(vector))
    detail = difference.detail if difference else "profiles: expected both for a refused graph, got one"
    detail = against_stored(detail)
    text = f"{path}:{number}: {printable(vector.id)}: {detail}"
    if solution.load_refusal:
        text += f" ({solution.load_refusal})"
    if rules := other_readings(
        open_rules(solution), vector_of(vector.id, solution.case, solution.answer), answer_in(vector)
    ):
        noun = "rule" if len(rules) == 1 else "rules"
        text += f"\n    possibly another reading of the open {noun} {', '.join(rules)}"
        report.on_open_rules += 1
    report.differences.append(text)


def _verify_chunk(path: Path, lines: list[tuple[int, bytes]], scope: Scope, limits: Limits) -> Verified:
    report = Verified(path=path)
    try:
        for number, line in lines:
            _verify_line(report, path, number, line, scope, limits)
    except InputError as error:
        report.error = str(error)
    return report


def _chunks(files: Sequence[Path], limits: Limits) -> Iterator[tuple[Path, list[tuple[int, bytes]]]]:
    for path in files:
        chunk, size = [], 0
        for numbered in vector_lines(path, limits):
            chunk.append(numbered)
            size += len(numbered[1])
            if size >= _CHUNK_BYTES:
                yield path, chunk
                chunk, size = [], 0
        yield path, chunk


def verify_vectors(paths: Sequence[Path], scope: Scope, limits: Limits, executor: Executor) -> Iterator[Verified]:
    tasks = ((path, chunk, scope, limits) for path, chunk in _chunks(vector_files(paths), limits))
    return executor.map(_verify_chunk, tasks)


class RepeatedIds:
    """Any id is valid, but `show`, `shrink --id` and test reports tell the vectors of a file apart by theirs."""

    def __init__(self) -> None:
        self._ids: dict[Path | None, array[int]] = {}

    def add(self, report: Verified) -> None:
        self._ids.setdefault(report.path, array("Q")).extend(chain.from_iterable(report.ids))

    def notes(self) -> Iterator[str]:
        for path, pairs in self._ids.items():
            checksums, lines = np.frombuffer(pairs, np.uint64).reshape(-1, 2).T
            _, firsts, groups = np.unique(checksums, return_index=True, return_inverse=True)
            repeats = np.flatnonzero(firsts[groups] != np.arange(len(checksums)))
            if len(repeats):
                line, earlier = lines[repeats[0]], lines[firsts[groups[repeats[0]]]]
                count = plural(len(repeats), "such line")
                yield f"{path}:{line}: a duplicate of the id on line {earlier}; {count} in all"
