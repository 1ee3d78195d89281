"""`whgfuzz verify`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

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
from .._core.vector import answer_in, case_in, family_in, vector_line
from .._files.lines import read_lines
from .._files.manifest import OWN_FILES, is_corpus, is_intact, read_manifest
from .._files.vectors import INDEX, parse_line, read_vectors, vector_files, vector_lines

_CHUNK_BYTES = 1 << 18


class Verified(Struct):
    """One stretch of a file. An `error` ended it early, after the differences listed."""

    vectors: int = 0
    filtered: int = 0
    differences: list[str] = []
    on_open_rules: int = 0
    error: str | None = None


def _verify_line(report: Verified, path: Path, number: int, line: bytes, scope: Scope, limits: Limits) -> None:
    vector = parse_line(path, number, line)
    in_scope = scope.has_family(family_in(vector.id)) and scope.has_profile(vector.profiles)
    if not in_scope or (scope.ops and not scope.has_operators(outline(vector.graph).operators)):
        report.filtered += 1
        return
    try:
        solution = agree(case_in(vector), limits)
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
    if rules := open_rules(solution):
        text += f"\n    possibly another reading of the open rule{'s' * (len(rules) > 1)} {', '.join(rules)}"
        report.on_open_rules += 1
    report.differences.append(text)


def _verify_chunk(path: Path, lines: list[tuple[int, bytes]], scope: Scope, limits: Limits) -> Verified:
    report = Verified()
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


def _canonical_hash(path: Path, name: str, limits: Limits) -> str:
    """The hash that the file had as written, if it was only saved another way since."""
    digest = hashlib.sha256()
    if name == INDEX:
        lines = (line + b"\n" for _, line in read_lines(path))
    else:
        lines = (vector_line(vector) for vector in read_vectors(path, limits=limits))
    for line in lines:
        digest.update(line)
    return digest.hexdigest()


def manifest_differences(paths: Sequence[Path], limits: Limits) -> Iterator[str]:
    """Lines that were removed, added or moved leave every vector right, so only the hashes show them."""
    for folder in filter(is_corpus, paths):
        manifest = read_manifest(folder)
        for name in OWN_FILES:
            if name in manifest.files and not is_intact(folder, manifest, name):
                path = next(filter(Path.is_file, (folder / name, folder / f"{name}.gz")), None)
                if path is None:
                    yield f"{folder / name}: listed in the manifest, but missing"
                elif _canonical_hash(path, name, limits) != manifest.files[name].sha256:
                    yield f"{path}: its content does not match the hash in the manifest"
