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


def vector_files(paths: Iterable[Path]) -> list[Path]:
    """Each named file, and the .jsonl and .jsonl.gz files anywhere under each named folder."""
    files = []
    for path in paths:
        if not path.is_dir():
            if not path.exists():
                raise InputError(f"{path}: no such file or folder")
            files.append(path)
            continue
        found = [
            file
            for file in sorted(path.rglob("*"))
            if file.name.lower().endswith((".jsonl", ".jsonl.gz"))
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
            and not file.is_dir()
            and not _is_index(file)
        ]
        if not found:
            raise InputError(f"{path}: the folder holds no .jsonl or .jsonl.gz file")
        files += found
    return list(dict.fromkeys(files))


def protect_inputs(paths: Iterable[Path], outputs: Iterable[Path | None]) -> None:
    inputs = {file.resolve() for file in vector_files(paths)}
    for output in outputs:
        if output and output.resolve() in inputs:
            raise InputError(f"{output}: this is also an input, and its vectors would be lost")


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
        hint = "; each vector must be one whole line, ended by LF or CRLF" * spread
        raise InputError(f"{path}:{number}: {error}{hint}") from None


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
