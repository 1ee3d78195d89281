"""Whether a corpus is what its manifest says. Lost lines leave every other vector right, so only this shows them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path

import msgspec

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.text import plural
from .._core.vector import vector_line
from .lines import read_lines
from .manifest import MANIFEST, IndexRow, StoredFile, is_corpus, read_manifest
from .staging import finish_interrupted_move
from .vectors import INDEX, parse_line, walk


def corpora_in(paths: Iterable[Path]) -> list[Path]:
    """The corpora in or under the named folders. A file that is named by itself is taken as it is."""
    folders = []
    for path in filter(Path.is_dir, paths):
        if path.resolve().name == "graphs":
            folders.append(path.resolve().parent)
        folders += [folder for folder, _ in walk(path)]
    for folder in folders:
        finish_interrupted_move(folder)
    return list({folder.resolve(): folder for folder in folders if is_corpus(folder)}.values())


def _index_lines(path: Path) -> Iterator[bytes]:
    for _, line in read_lines(path):
        try:
            yield msgspec.json.encode(msgspec.json.decode(line, type=IndexRow)) + b"\n"
        except (msgspec.DecodeError, UnicodeDecodeError):
            yield line


def _lines_as_written(path: Path, name: str, limits: Limits) -> Iterator[bytes]:
    """What the file held when it was written, if it was only saved another way since."""
    if name == INDEX:
        return _index_lines(path)
    return (vector_line(parse_line(path, number, line)) for number, line in read_lines(path, limits.line_bytes))


def _hash_and_count(pieces: Iterable[bytes]) -> tuple[str, int]:
    digest, lines = sha256(), 0
    for piece in pieces:
        digest.update(piece)
        lines += piece.count(b"\n")
    return digest.hexdigest(), lines


def _file_difference(folder: Path, name: str, stored: StoredFile, limits: Limits) -> str | None:
    path = next(filter(Path.is_file, (folder / name, folder / f"{name}.gz")), None)
    if path is None:
        return f"{folder / name}: listed in the manifest, but missing"
    with open(path, "rb") as stream:
        if _hash_and_count(iter(partial(stream.read, 1 << 20), b"")) == (stored.sha256, stored.vectors):
            return None
    digest, count = _hash_and_count(_lines_as_written(path, name, limits))
    counts = f"it has {plural(count, 'line')}, and the manifest says {stored.vectors:,}"
    if digest != stored.sha256:
        difference = f"{path}: its content does not match the hash in the manifest"
        return difference if count == stored.vectors else f"{difference}; {counts}"
    return None if count == stored.vectors else f"{path}: {counts}"


def manifest_differences(paths: Iterable[Path], limits: Limits) -> Iterator[str]:
    for folder in corpora_in(paths):
        files = read_manifest(folder).files
        for name, stored in files.items():
            if difference := _file_difference(folder, name, stored, limits):
                yield difference
        total = sum(stored.vectors for name, stored in files.items() if name != INDEX)
        if INDEX in files and files[INDEX].vectors != total:
            yield f"{folder / MANIFEST}: its files have {total:,} vectors, and its index has {files[INDEX].vectors:,}"


def check_corpora(paths: Iterable[Path], limits: Limits) -> None:
    if differences := list(manifest_differences(paths, limits)):
        advice = "The corpus is not what its manifest says. To take its files as they are, name them one by one."
        raise InputError("\n".join([*differences, advice]))
