"""Writing a corpus folder: staged out of sight, then moved into place."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from whgfuzz_oracle.rules import GRADES, grade_of

from .._core.errors import InputError
from .._files.atomic import locked, writing_errors
from .._files.documents import FORMAT_VERSION, write_document
from .._files.vectors import INDEX
from .._version import __version__
from .atomic import signals_held
from .manifest import MANIFEST, IndexRow, Manifest, StoredFile, file_hash, file_of, is_intact, stems_for
from .spec_record import SpecRecord, version_for
from .staging import STAGING, earlier_manifest, finish_or_drop_staged


class Row(Struct, array_like=True, gc=False):
    """A vector's line before and after its id, and what the index says of it."""

    stem: str
    family: str
    head: bytes
    tail: bytes
    hash: str
    rules: tuple[str, ...]
    reason: str | None
    computed_once: bool = False
    batch: int | None = None


class _Part:
    """One vector file in the making, and its stretch of the index."""

    def __init__(self, vectors: BinaryIO, index: BinaryIO) -> None:
        self.vectors, self.index = vectors, index
        self.digest = hashlib.sha256()
        self.count = self.computed_once = 0
        self.rule_sets: Counter[tuple[str, ...]] = Counter()

    def add(self, row: Row) -> None:
        name = f"{row.stem}/{row.family}/{self.count}"
        line = row.head + msgspec.json.encode(name) + row.tail
        self.vectors.write(line)
        self.digest.update(line)
        entry = IndexRow(
            format_version=FORMAT_VERSION,
            id=name,
            hash=row.hash,
            rules=row.rules,
            reason=row.reason,
            computed_once=row.computed_once,
            batch=row.batch,
        )
        self.index.write(msgspec.json.encode(entry) + b"\n")
        self.count += 1
        if row.computed_once:
            self.computed_once += 1
        self.rule_sets[row.rules] += 1

    def stored(self) -> StoredFile:
        grades = dict.fromkeys(GRADES, 0)
        for rules, count in self.rule_sets.items():
            grade = grade_of(rules)
            grades[grade] = grades.get(grade, 0) + count
        return StoredFile(self.digest.hexdigest(), self.count, grades)


def write_corpus(
    folder: Path,
    rows: Iterable[Row],
    *,
    seed: int | None,
    options: dict[str, Any],
    sentences: Mapping[str, str],
    spec: SpecRecord | None,
    shard: tuple[int, int] | None = None,
    tool_version: str = __version__,
) -> Manifest:
    """Replaces the corpus in `folder`. Until the last row is written, the earlier one is untouched."""
    created = not folder.exists()
    with writing_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with writing_errors(folder), locked(folder):
            finish_or_drop_staged(folder)
            _check_ownership(folder, [INDEX])
            staging = Path(tempfile.mkdtemp(prefix=STAGING, dir=folder))
            try:
                files, families, computed_once = _stage(folder, staging, rows, stems_for(spec))
                if not files[INDEX].vectors and shard is None:
                    raise InputError("no vector passes these filters, so nothing was written")
                manifest = Manifest(
                    format_version=version_for(spec),
                    tool_version=tool_version,
                    spec=spec,
                    computed_once=computed_once,
                    seed=seed,
                    options=options,
                    shard=shard,
                    files=files,
                    families={name: sentences.get(name, "") for name in sorted(families)},
                )
                _check_ownership(folder, files)
                # From here on the staged corpus is whole, and the move can be finished by a later run.
                write_document(staging / MANIFEST, manifest)
            finally:
                with signals_held():
                    finish_or_drop_staged(folder)
            return manifest
    finally:
        if created:
            with suppress(OSError):
                folder.rmdir()


def _stage(
    folder: Path, staging: Path, rows: Iterable[Row], stems: Sequence[str]
) -> tuple[dict[str, StoredFile], set[str], int]:
    """Gives the files, the families, and how many vectors were computed once."""
    (staging / "graphs").mkdir()
    parts: dict[str, _Part] = {}
    families = set()
    with ExitStack() as stack:
        for row in rows:
            if row.stem not in parts:
                _check_ownership(folder, [file_of(row.stem)])
                vectors = stack.enter_context(open(staging / file_of(row.stem), "wb"))
                parts[row.stem] = _Part(vectors, stack.enter_context(open(staging / row.stem, "w+b")))
            parts[row.stem].add(row)
            families.add(row.family)
        ordered = {stem: parts[stem] for stem in stems if stem in parts}
        index = stack.enter_context(open(staging / INDEX, "wb"))
        for part in ordered.values():
            part.index.seek(0)
            shutil.copyfileobj(part.index, index)
        for stream in index, *[part.vectors for part in ordered.values()]:
            stream.flush()
            os.fsync(stream.fileno())
    files = {file_of(stem): part.stored() for stem, part in ordered.items()}
    files[INDEX] = StoredFile(file_hash(staging / INDEX), sum(part.count for part in parts.values()))
    return files, families, sum(part.computed_once for part in parts.values())


def _check_ownership(folder: Path, names: Iterable[str]) -> None:
    earlier = earlier_manifest(folder)
    if os.path.lexists(folder / "graphs") and not (folder / "graphs").is_dir():
        raise InputError(f"{folder / 'graphs'}: not a folder; move it or choose another folder")
    for name in names:
        if os.path.lexists(folder / name) and not (earlier and is_intact(folder, earlier, name)):
            why = (
                "was changed after whgfuzz wrote it"
                if earlier and name in earlier.files
                else "was not written by whgfuzz"
            )
            raise InputError(f"{folder / name}: this file {why}; move it or choose another folder")
