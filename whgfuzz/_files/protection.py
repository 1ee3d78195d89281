"""Keeping a command from writing over what it reads, or over a part of a corpus or a campaign."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from .._core.errors import InputError
from .atomic import is_stream
from .campaign import CAMPAIGN_ENTRIES, CAMPAIGN_FILES, STATE
from .manifest import MANIFEST, corpus_of, is_corpus, read_manifest
from .vectors import INDEX, is_vector_name, vector_files_under


def _identity(path: Path) -> object:
    """The same for every name of one file, whether or not the file exists yet."""
    try:
        status = path.stat()
    except OSError:
        return Path(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _files_read(inputs: Iterable[Path]) -> set[object]:
    files: list[Path] = []
    for path in inputs:
        files += vector_files_under(path) if path.is_dir() else [path]
    return set(map(_identity, files))


def _belongs_to_a_corpus(file: Path) -> bool:
    if file.name in (MANIFEST, INDEX):
        return is_corpus(file.parent)
    corpus = corpus_of(file)
    return corpus is not None and f"graphs/{file.name}" in read_manifest(corpus).files


def _belongs_to_a_campaign(file: Path, output_folder: Path | None) -> bool:
    for folder in file.parents[:3]:
        is_ours = (folder / STATE).is_file() or (output_folder is not None and folder == output_folder.resolve())
        if is_ours and file.relative_to(folder).parts[0] in CAMPAIGN_ENTRIES:
            return is_vector_name(file) or file.suffix == ".ndjson" or file.name in CAMPAIGN_FILES
    return False


def protect(inputs: Iterable[Path], outputs: Iterable[Path], output_folder: Path | None = None) -> None:
    """Raises InputError before anything is written."""
    files = [output for output in outputs if not is_stream(output)]
    read = _files_read(inputs) if files else set()
    written = set()
    for file in files:
        real = Path(os.path.realpath(file))
        if _identity(file) in read:
            raise InputError(f"{file}: this is also an input, which would be lost; choose another name")
        if _identity(file) in written:
            raise InputError(f"{file}: named for two purposes, so one would overwrite the other")
        if _belongs_to_a_corpus(real):
            raise InputError(f"{file}: this is part of a corpus, which would be damaged; choose another name")
        if _belongs_to_a_campaign(real, output_folder):
            raise InputError(f"{file}: this is part of a folder of findings; choose another name")
        written.add(_identity(file))


def protect_from_a_corpus(inputs: Iterable[Path], folder: Path) -> None:
    """Raises InputError if a corpus written to `folder` would replace one of the inputs."""
    replaced = [folder / name for name in read_manifest(folder).files] if is_corpus(folder) else []
    for path in inputs:
        if _identity(path) == _identity(folder) or not _files_read([path]).isdisjoint(map(_identity, replaced)):
            raise InputError(f"{folder}: writing here would overwrite the input {path}; choose another folder")
