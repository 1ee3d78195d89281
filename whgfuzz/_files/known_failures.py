"""The list of failures that a user accepts for now, keyed by content hash since ids are only line numbers."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from .._core.errors import InputError
from .documents import FORMAT_VERSION, read_document, write_document


class KnownFailure(Struct, omit_defaults=True):
    """`id` is a vector's id, or with `finding` a finding's name. `note` is the user's own, and survives an update."""

    id: str = ""
    outcome: str = ""
    note: str = ""
    finding: bool = False


class _KnownFailures(Struct):
    format_version: int
    failures: dict[str, KnownFailure]


def read_known_failures(path: Path | None, *, updating: bool) -> dict[str, KnownFailure]:
    if path is None:
        if updating:
            raise InputError("--update-known-failures needs --known-failures FILE")
        return {}
    if not path.exists():
        if updating:
            return {}
        raise InputError(f"{path}: no such file; add --update-known-failures to write it")
    return read_document(path, _KnownFailures).failures


def write_known_failures(path: Path, failures: dict[str, KnownFailure], earlier: dict[str, KnownFailure]) -> None:
    noted = {
        digest: replace(failure, note=earlier.get(digest, failure).note) for digest, failure in sorted(failures.items())
    }
    write_document(path, _KnownFailures(FORMAT_VERSION, noted))
