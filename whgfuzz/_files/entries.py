"""Stored vectors, ready to send. Files that still match their manifest are used without being parsed again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.rules import OWN
from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.translation import as_built_in
from whgfuzz_oracle.values import ELEMENT_WORK, OK, Case, Limits

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.vector import (
    Vector,
    argument_texts,
    case_in,
    family_in,
    hash_of_head,
    json_string,
    request_head,
    result_json,
    vector_of,
)
from .._files import fields
from .._files.vectors import INDEX, parse_line, vector_files, vector_lines
from .identity import numbering_of
from .manifest import IndexRow, Manifest, corpus_of, file_of, is_intact, read_manifest

if TYPE_CHECKING:
    from .._core.trial import Trial


class Entry(Struct, gc=False):
    """A vector in the forms that a run needs. `results` is the `decodes` list of a correct reply, as JSON."""

    id: str
    hash: str
    rules: tuple[str, ...]
    graph_hex: str
    load: str
    profiles: tuple[str, ...] | None
    request: bytes
    results: bytes
    stored: bytes | Vector
    position: int = 0
    spec: Spec = BUILT_IN
    known_work: int = 0

    @property
    def family(self) -> str:
        return family_in(self.id)

    def vector(self) -> Vector:
        return self.stored if isinstance(self.stored, Vector) else fields.vector(self.stored)

    def operators(self) -> tuple[str, ...]:
        return outline(bytes.fromhex(self.graph_hex), self.spec).operators

    def left_out_by(self, scope: Scope) -> str | None:
        """The reason, if a filter other than the profile leaves it out. A run treats the profile apart."""
        if not scope.has_family(self.family):
            return "of other families"
        if scope.ops and not scope.has_operators(self.operators()):
            return "with other operators"
        if not scope.has_rules(self.rules):
            return "on open rules that are skipped"
        return scope.outside_the_aim(case_in(self.vector())) if scope.has_aim else None

    @property
    def work(self) -> int:
        """About what it costs a target, in multiply-adds. Without `known_work`, it is guessed from the bytes."""
        as_bytes = ELEMENT_WORK * (len(self.request) + len(self.results)) // 6
        return self.known_work or as_bytes + len(self.graph_hex) * len(self.results) // 1024

    @property
    def gives_outputs(self) -> bool:
        return b'"outputs"' in self.results


# Grading computes a vector's tensors, and a few bytes of padding can ask for gigabytes of them.
_FREE_ELEMENTS, _ELEMENTS_FOR_A_BYTE = 1 << 20, 8


def entry_of(vector: Vector, rules: tuple[str, ...]) -> Entry:
    graph_hex = vector.graph.hex()
    head = request_head(graph_hex.encode(), argument_texts(case_in(vector)))
    request, results = head + json_string(vector.id) + b"}\n", b"[%b]" % b",".join(map(result_json, vector.expected))
    profiles = vector.profiles or None
    return Entry(vector.id, hash_of_head(head), rules, graph_hex, vector.load, profiles, request, results, vector)


def entry_to_try(trial: Trial, name: str) -> Entry:
    """For judging a reply only: the expectation need not have been confirmed. It has no hash."""
    solution, expected, graph_hex = trial.solution, trial.expected, trial.case.graph.hex()
    request = request_head(graph_hex.encode(), argument_texts(trial.case)) + json_string(name) + b"}\n"
    results, vector = b"[%b]" % b",".join(map(result_json, expected.results)), vector_of(name, trial.case, expected)
    work = solution.multiply_adds + ELEMENT_WORK * (solution.elements + len(graph_hex) // 4)
    return Entry(
        name,
        "",
        trial.rules,
        graph_hex,
        expected.load,
        expected.profiles or None,
        request,
        results,
        vector,
        0,
        solution.spec,
        work,
    )


def rules_of(case: Case, limits: Limits, most_elements: int, spec: Spec) -> tuple[str, ...]:
    from whgfuzz_oracle.errors import LimitExceeded
    from whgfuzz_oracle.leaning import open_rules
    from whgfuzz_oracle.solve import solve

    if not spec.has_code:
        if (graph := as_built_in(case.graph, spec)) is None:
            return (OWN,)
        case, spec = Case(graph, case.decodes), BUILT_IN
    try:
        return open_rules(solve(case, replace(limits, elements=min(limits.elements, most_elements)), spec))
    except LimitExceeded:
        # The stored expectation needs no computing, so the vector can still be run.
        return tuple(dict.fromkeys((*open_rules(solve(Case(case.graph), spec=spec)), "size")))


class _RawDecode(Struct, gc=False):
    expect: Raw
    inputs: Raw
    scalars: Raw


class _RawVector(Struct, gc=False):
    decodes: list[_RawDecode]
    graph: str
    id: str
    load: str
    profiles: tuple[str, ...]


_decode_raw = msgspec.json.Decoder(_RawVector).decode
_decode_row = msgspec.json.Decoder(IndexRow).decode


def _index_rows(folder: Path, stem: str) -> Iterator[IndexRow]:
    marker = b'"id":"%b/' % stem.encode()
    with open(folder / INDEX, "rb") as index:
        for number, row in enumerate(index, 1):
            try:
                if marker in row:
                    yield _decode_row(row)
            except msgspec.DecodeError as error:
                raise InputError(f"{folder / INDEX}:{number}: {error}") from None


def indexed_lines(folder: Path, stem: str) -> Iterator[tuple[bytes, IndexRow]]:
    """Each line of an intact vector file, with its row of an intact index."""
    path = folder / file_of(stem)
    with open(path, "rb", 1 << 16) as vectors:
        for number, (line, row) in enumerate(zip_longest(vectors, _index_rows(folder, stem)), 1):
            if line is None or row is None:
                raise InputError(f"{path}:{number}: the file and the corpus's index list different vectors")
            yield line, row


def _parsed_entry(file: Path, number: int, line: bytes, limits: Limits, spec: Spec) -> Entry:
    vector = parse_line(file, number, line)
    return entry_of(vector, rules_of(case_in(vector), limits, _FREE_ELEMENTS + _ELEMENTS_FOR_A_BYTE * len(line), spec))


def _entry_as_indexed(line: bytes, row: IndexRow) -> Entry | None:
    """None unless the line is the one that the row was written for."""
    try:
        raw = _decode_raw(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    arguments = [b'"inputs":%b,"scalars":%b' % (decode.inputs, decode.scalars) for decode in raw.decodes]
    head = request_head(raw.graph.encode(), arguments)
    if raw.id != row.id or hash_of_head(head) != row.hash:
        return None
    request = head + json_string(row.id) + b"}\n"
    results = b"[%b]" % b",".join([decode.expect for decode in raw.decodes]) if raw.load == OK else b"[]"
    return Entry(row.id, row.hash, row.rules, raw.graph, raw.load, raw.profiles, request, results, line)


def _entries_of(file: Path, indexed_in: Path | None, limits: Limits, spec: Spec) -> Iterator[Entry]:
    """Every line gives an entry. The index only saves work, on the lines that it still describes."""
    rows = _index_rows(indexed_in, file.stem) if indexed_in else iter(())
    for number, line in vector_lines(file, limits):
        row = next(rows, None)
        entry = _entry_as_indexed(line, row) if row else None
        yield entry or _parsed_entry(file, number, line, limits, spec)


def read_entries(paths: Iterable[Path], limits: Limits, given: Spec = BUILT_IN) -> Iterator[Entry]:
    @cache
    def trusted_manifest(folder: Path) -> Manifest | None:
        manifest = read_manifest(folder)
        return manifest if is_intact(folder, manifest, INDEX) else None

    position = 0
    for file in vector_files(paths):
        corpus = corpus_of(file)
        manifest = trusted_manifest(corpus) if corpus else None
        is_indexed = corpus and manifest and is_intact(corpus, manifest, f"graphs/{file.name}")
        spec = numbering_of(file, given)
        for entry in _entries_of(file, corpus if is_indexed else None, limits, spec):
            entry.spec = spec
            entry.position = position = position + 1
            yield entry


def entries_in_scope(paths: Iterable[Path], scope: Scope, limits: Limits) -> Iterator[Entry]:
    for entry in read_entries(paths, limits, scope.spec):
        if not entry.left_out_by(scope) and scope.has_profile(entry.profiles):
            yield entry
