"""manifest.json and index.jsonl, the two files beside a corpus's vectors."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES

from .._core.errors import InputError
from .._files.documents import read_document
from .._files.vectors import INDEX
from .spec_record import VERSION_WITH_A_SPEC, SpecRecord

MANIFEST = "manifest.json"


def stems_for(spec: SpecRecord | None) -> tuple[str, ...]:
    """Those of a corpus's vector files, in the order of its index."""
    return *([one.name for one in spec.operators] if spec else OPERATOR_NAMES), "multi", "load"


def file_of(stem: str) -> str:
    return f"graphs/{stem}.jsonl"


class StoredFile(Struct, omit_defaults=True):
    sha256: str
    vectors: int
    grades: dict[str, int] = {}


class Manifest(Struct, kw_only=True, omit_defaults=True):
    """`shard` is (I, N) in one shard of a corpus."""

    format_version: int
    tool_version: str
    spec: SpecRecord | None = None
    # How many vectors have an expectation that only one implementation gave.
    computed_once: int = 0
    seed: int | None
    options: dict[str, Any]
    shard: tuple[int, int] | None = None
    files: dict[str, StoredFile]
    families: dict[str, str]


class IndexRow(Struct, kw_only=True, omit_defaults=True, gc=False):
    """`batch`, in a shard alone, is the vector's place among all the shards."""

    format_version: int
    id: str
    hash: str
    rules: tuple[str, ...]
    reason: str | None = None
    computed_once: bool = False
    batch: int | None = None


def read_manifest(folder: Path) -> Manifest:
    manifest = read_document(folder / MANIFEST, Manifest, VERSION_WITH_A_SPEC)
    for name in manifest.files:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{folder / MANIFEST}: it lists {name}, which is outside the corpus")
    return manifest


def is_corpus(folder: Path) -> bool:
    """Another tool's manifest.json does not make a corpus."""
    path = folder / MANIFEST
    if not path.is_file():
        return False
    return (folder / INDEX).exists() or b"tool_version" in path.read_bytes().replace(b"\0", b"")


def corpus_of(file: Path) -> Path | None:
    """The corpus in whose graphs/ folder the file lies."""
    folder = file.absolute().parent
    return folder.parent if folder.name == "graphs" and is_corpus(folder.parent) else None


def file_hash(path: Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_intact(folder: Path, manifest: Manifest, name: str) -> bool:
    path = folder / name
    return name in manifest.files and path.is_file() and file_hash(path) == manifest.files[name].sha256
