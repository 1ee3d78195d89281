"""Adding vectors to a user's file, or to a corpus, and leaving what is there as it is."""

from __future__ import annotations

import codecs
import gzip
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec import Struct

from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.rules import grade_of
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.trial import Trial
from .._core.vector import Vector, answer_in, case_in, content_hash, json_string
from .._files.atomic import atomic_writer, locked
from .._files.corpus import Row, write_corpus
from .._files.identity import check_identity
from .._files.lines import GZIP_MAGIC, read_lines, utf16_codec
from .._files.manifest import corpus_of, file_of, is_corpus, is_intact, read_manifest, stems_for
from .._files.protection import protect
from .._files.spec_record import record_of
from .._files.staging import finish_interrupted_move
from .._files.vectors import parse_line
from .generate import sentences_for
from .merge import stored_rows
from .rows import row_of

_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,18}$")


class Appended(Struct):
    """`grades` counts the vectors that were added, and the other numbers those that were not."""

    grades: Counter[str]
    computed_once: int = 0
    present: int = 0
    elsewhere: int = 0


class Destination:
    """A vector file, or a corpus that whgfuzz wrote. Raises InputError at once if nothing can be added to it.

    `stem` is the one kind of vector that belongs in it, if there is one: an operator, `multi` or `load`.
    """

    def __init__(self, path: Path, spec: Spec, limits: Limits) -> None:
        self.path, self._spec, self._limits = path, spec, limits
        self._corpus = path if path.is_dir() else corpus_of(path)
        self._stems = stems_for(record_of(spec))
        if self._corpus:
            self._check_corpus(self._corpus)
        elif not path.is_file():
            raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file; it may be empty'}")
        else:
            protect([], [path])
        self.stem = None if path.is_dir() else self._stem_of_the_file()

    def _check_corpus(self, folder: Path) -> None:
        finish_interrupted_move(folder)
        if not is_corpus(folder):
            raise InputError(f"{folder}: whgfuzz did not write this folder, so name one of its files")
        check_identity([folder], self._spec)
        manifest = read_manifest(folder)
        if manifest.shard:
            raise InputError(f"{folder}: this is a shard; merge the shards first")
        if manifest.spec != record_of(self._spec):
            raise InputError(
                f"{folder}: made with {manifest.spec or 'the built-in operators'}, and so must be all of it"
            )
        if not self.path.is_dir() and f"graphs/{self.path.name}" not in map(file_of, self._stems):
            raise InputError(f"{self.path}: a corpus has no file of this name")
        for name in manifest.files:
            if not is_intact(folder, manifest, name):
                raise InputError(f"{folder / name}: missing, or changed since it was written")

    def _vectors(self) -> Iterator[Vector]:
        for number, line in read_lines(self.path, self._limits.line_bytes) if self.path.exists() else ():
            yield parse_line(self.path, number, line)

    def _stem_of_the_file(self) -> str | None:
        """By its name, or else by how all of its ids start."""
        named, starts = self.path.name.partition(".")[0], {vector.id.partition("/")[0] for vector in self._vectors()}
        return next((stem for stem in self._stems if stem == named), None) or next(
            (stem for stem in self._stems if starts == {stem}), None
        )

    def _new(self, rows: Iterable[Row], hashes: set[str], counts: Appended) -> Iterator[Row]:
        for row in rows:
            if self.stem not in (None, row.stem):
                counts.elsewhere += 1
            elif row.hash in hashes:
                counts.present += 1
            else:
                hashes.add(row.hash)
                counts.grades[grade_of(row.rules)] += 1
                counts.computed_once += row.computed_once
                yield row

    def append(self, rows: Iterable[Row]) -> Appended:
        """Atomic. With nothing to add, nothing is written."""
        counts = Appended(Counter())
        if self._corpus:
            self._append_to_corpus(self._corpus, rows, counts)
        else:
            with locked(self.path.resolve().parent):
                self._append_to_file(rows, counts)
        return counts

    def _append_to_file(self, rows: Iterable[Row], counts: Appended) -> None:
        hashes, following = set[str](), 0
        for count, vector in enumerate(self._vectors(), 1):
            hashes.add(content_hash(case_in(vector)))
            number = _NUMBER.search(vector.id)
            following = max(following, count, int(number[0]) + 1 if number else 0)
        new = self._new(rows, hashes, counts)
        if first := next(new, None):
            numbered = enumerate(chain([first], new), following)
            _add_lines(
                self.path, (row.head + json_string(f"{row.stem}/{row.family}/{n}") + row.tail for n, row in numbered)
            )

    def _append_to_corpus(self, folder: Path, rows: Iterable[Row], counts: Appended) -> None:
        manifest = read_manifest(folder)
        stems = [stem for stem in self._stems if file_of(stem) in manifest.files]
        new = self._new(rows, {row.hash for stem in stems for row in stored_rows(folder, stem)}, counts)
        if (first := next(new, None)) is None:
            return

        def all_rows() -> Iterator[Row]:
            if read_manifest(folder) != manifest:
                raise InputError(f"{folder}: another whgfuzz has written to this folder meanwhile")
            yield from chain(*[stored_rows(folder, stem) for stem in stems], [first], new)

        write_corpus(
            folder,
            all_rows(),
            seed=manifest.seed,
            options=manifest.options | {"appended": True},
            sentences=sentences_for(self._spec) | manifest.families,
            spec=manifest.spec,
        )


def _add_lines(path: Path, lines: Iterable[bytes]) -> None:
    """In the file's own encoding, compression and line ending."""
    with open(path, "rb") as old:
        start = old.read(2)
    is_compressed = start == GZIP_MAGIC or (not start and path.suffix == ".gz")
    with gzip.open(path) if is_compressed else open(path, "rb") as content:
        start = last = content.read(2)
        has_crlf = False
        for piece in iter(partial(content.read, 1 << 20), b""):
            has_crlf = has_crlf or b"\r" in piece
            last = (last + piece)[-4:]
    codec = "utf-16-be" if start == codecs.BOM_UTF16_BE else utf16_codec(start) or "utf-8"
    codec = "utf-16-le" if codec == "utf-16" else codec
    ending = "\r\n" if has_crlf else "\n"
    is_ended = last in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) or last.endswith(
        "\n".encode(codec)
    )
    with atomic_writer(path) as raw, open(path, "rb") as old:
        os.chmod(raw.name, os.stat(path).st_mode)
        shutil.copyfileobj(old, raw)
        # Readers take gzip members one after another for one stream.
        with gzip.GzipFile("", "wb", fileobj=raw, mtime=0) if is_compressed else nullcontext(raw) as stream:
            stream.write(b"" if is_ended else ending.encode(codec))
            for line in lines:
                stream.write(line.decode().replace("\n", ending).encode(codec))


def rows_of_corpus(folder: Path) -> Iterator[Row]:
    manifest = read_manifest(folder)
    for stem in stems_for(manifest.spec):
        if file_of(stem) in manifest.files:
            yield from stored_rows(folder, stem)


def confirmed_row(vector: Vector, family: str, spec: Spec, limits: Limits) -> Row | None:
    """None if the vector expects something else than whgfuzz computes."""
    solution = solve(case_in(vector), limits, spec)
    is_ours = solution.answer == answer_in(vector)
    return row_of(Trial(solution, solution.answer, open_rules(solution), family)) if is_ours else None
