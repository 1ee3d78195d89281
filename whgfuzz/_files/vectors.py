"""Vector files, and the folders that hold them."""

from __future__ import annotations

import gzip
import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from whgfuzz_oracle.values import DEFAULT_LIMITS, Limits

from .._core.errors import InputError
from .._core.vector import Vector, vector_line
from . import fields
from .atomic import atomic_writer
from .lines import read_lines

INDEX = "index.jsonl"


def _is_index(path: Path) -> bool:
    return path.name.removesuffix(".gz") == INDEX and b'"graph"' not in next(read_lines(path), (0, b""))[1]


def walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under `root` that is not hidden, with its files. Links are followed, to each folder once."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    seen = set()
    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(one for one in folders if not one.startswith("."))
        yield folder, [folder / one for one in files if not one.startswith(".")]


def is_vector_name(path: Path) -> bool:
    return path.name.lower().endswith((".jsonl", ".jsonl.gz"))


def vector_files_under(folder: Path) -> list[Path]:
    files = [file for _, in_folder in walk(folder) for file in in_folder]
    for file in files:
        if not file.suffix and not file.exists():
            raise InputError(f"{file}: this link leads nowhere, and may stand for a folder of vectors")
    return sorted(file for file in files if is_vector_name(file) and not _is_index(file))


def vector_files(paths: Iterable[Path]) -> list[Path]:
    """Each named file, and the .jsonl and .jsonl.gz files anywhere under each named folder."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = vector_files_under(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: the folder holds no .jsonl or .jsonl.gz file")
        files += found
    return list(dict.fromkeys(files))


def vector_lines(path: Path, limits: Limits = DEFAULT_LIMITS) -> Iterator[tuple[int, bytes]]:
    empty = True
    for numbered in read_lines(path, limits.line_bytes):
        empty = False
        yield numbered
    if empty:
        raise InputError(f"{path}:1: the file is empty; it holds no vector")


def parse_line(path: Path, number: int, line: bytes) -> Vector:
    try:
        return fields.vector(line)
    except fields.FieldError as error:
        spread = "not valid JSON" in str(error) and (line in (b"{", b"[") or b"\r" in line)
        hint = "; each vector must be one whole line, ended by LF or CRLF" if spread else ""
        raise InputError(f"{path}:{number}: {error}{hint}") from None


def parse_vector(line: str | bytes) -> Vector:
    """The vector on one line of a vector file. Raises InputError with the cause."""
    try:
        return fields.vector(line.encode(errors="replace") if isinstance(line, str) else line)
    except fields.FieldError as error:
        raise InputError(str(error)) from None


def read_vectors(path: str | os.PathLike[str], *, limits: Limits = DEFAULT_LIMITS) -> Iterator[Vector]:
    """Streams the vectors of a file or a folder. Raises InputError with the file, line and cause."""
    for file in vector_files([Path(path)]):
        for number, line in vector_lines(file, limits):
            yield parse_line(file, number, line)


def write_vectors(path: str | os.PathLike[str], vectors: Iterable[Vector]) -> None:
    """Writes a vector file in upstream's form, atomically. A name that ends in .gz is compressed."""
    file = Path(path)
    with (
        atomic_writer(file) as raw,
        gzip.GzipFile("", "wb", fileobj=raw, mtime=0) if file.suffix == ".gz" else nullcontext(raw) as stream,
    ):
        number = 0
        for number, vector in enumerate(vectors, 1):
            if len(vector.decodes) != len(vector.expected):
                raise InputError(f"{file}:{number}: the vector needs one expected result for each decode")
            line = vector_line(vector)
            # What could not be read back is not written.
            parse_line(file, number, line)
            stream.write(line)
        if not number:
            raise InputError(f"{file}: a vector file needs at least one vector")
