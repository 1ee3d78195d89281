"""Stored vectors, ready to send. Files that still match their manifest are used without being parsed again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.values import OK, Case, Limits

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
)
from .._files import fields
from .._files.vectors import INDEX, parse_line, vector_files, vector_lines
from .manifest import IndexRow, Manifest, is_corpus, is_intact, read_manifest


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

    @property
    def family(self) -> str:
        return family_in(self.id)

    def vector(self) -> Vector:
        return self.stored if isinstance(self.stored, Vector) else fields.vector(self.stored)

    def operators(self) -> tuple[str, ...]:
        return outline(bytes.fromhex(self.graph_hex)).operators

    def passes_filters(self, scope: Scope) -> bool:
        """Every filter but the profile, which a run treats apart."""
        return (
            scope.has_family(self.family)
            and scope.has_rules(self.rules)
            and (not scope.ops or scope.has_operators(self.operators()))
        )


def entry_of(vector: Vector, rules: tuple[str, ...]) -> Entry:
    graph_hex = vector.graph.hex()
    head = request_head(graph_hex.encode(), argument_texts(case_in(vector)))
    request, results = head + json_string(vector.id) + b"}\n", b"[%b]" % b",".join(map(result_json, vector.expected))
    profiles = vector.profiles or None
    return Entry(vector.id, hash_of_head(head), rules, graph_hex, vector.load, profiles, request, results, vector)


def rules_of(case: Case, limits: Limits) -> tuple[str, ...]:
    from whgfuzz_oracle.errors import LimitExceeded
    from whgfuzz_oracle.leaning import open_rules
    from whgfuzz_oracle.solve import solve

    try:
        return open_rules(solve(case, limits))
    except LimitExceeded:
        # The stored expectation needs no computing, so the vector can still be run.
        return tuple(dict.fromkeys((*open_rules(solve(Case(case.graph))), "size")))


class _RawDecode(Struct, gc=False):
    expect: Raw
    inputs: Raw
    scalars: Raw


class _RawVector(Struct, gc=False):
    decodes: list[_RawDecode]
    graph: str
    load: str
    profiles: tuple[str, ...]


_decode_raw = msgspec.json.Decoder(_RawVector).decode
_decode_row = msgspec.json.Decoder(IndexRow).decode


def indexed_lines(folder: Path, stem: str) -> Iterator[tuple[bytes, IndexRow]]:
    """Each line of an intact vector file, with its row of an intact index."""
    marker = b'"id":"%b/' % stem.encode()
    with open(folder / "graphs" / f"{stem}.jsonl", "rb", 1 << 16) as vectors, open(folder / INDEX, "rb") as index:
        yield from zip(vectors, (_decode_row(row) for row in index if marker in row))


def _indexed_entries(folder: Path, stem: str) -> Iterator[Entry]:
    for line, row in indexed_lines(folder, stem):
        raw = _decode_raw(line)
        arguments = [b'"inputs":%b,"scalars":%b' % (decode.inputs, decode.scalars) for decode in raw.decodes]
        request = request_head(raw.graph.encode(), arguments) + json_string(row.id) + b"}\n"
        results = b"[%b]" % b",".join([decode.expect for decode in raw.decodes]) if raw.load == OK else b"[]"
        yield Entry(row.id, row.hash, row.rules, raw.graph, raw.load, raw.profiles, request, results, line)


def read_entries(paths: Iterable[Path], limits: Limits) -> Iterator[Entry]:
    manifests: dict[Path, Manifest | None] = {}
    position = 0
    for file in vector_files(paths):
        folder = file.absolute().parent.parent
        if folder not in manifests:
            found = read_manifest(folder) if file.absolute().parent.name == "graphs" and is_corpus(folder) else None
            manifests[folder] = found if found and is_intact(folder, found, INDEX) else None
        manifest = manifests[folder]
        if manifest and file.absolute().parent.name == "graphs" and is_intact(folder, manifest, f"graphs/{file.name}"):
            entries = _indexed_entries(folder, file.stem)
        else:
            vectors = (parse_line(file, number, line) for number, line in vector_lines(file, limits))
            entries = (entry_of(vector, rules_of(case_in(vector), limits)) for vector in vectors)
        for entry in entries:
            entry.position = position = position + 1
            yield entry


def entries_in_scope(paths: Iterable[Path], scope: Scope, limits: Limits) -> Iterator[Entry]:
    for entry in read_entries(paths, limits):
        if entry.passes_filters(scope) and scope.has_profile(entry.profiles):
            yield entry
