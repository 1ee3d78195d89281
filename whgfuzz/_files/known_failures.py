"""The list of failures that a user accepts for now, keyed by content hash since ids are only line numbers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .._core.errors import InputError
from .._core.recurrence import Recurrence
from .._core.vector import Vector, case_in, content_hash, vector_line
from . import fields
from .documents import FORMAT_VERSION, line_holding, read_document, write_document
from .findings import Finding
from .lines import read_text
from .triggers import Trigger

# Version 2 added a finding's repro and triggers.
_VERSION = 2


class KnownFailure(Struct, omit_defaults=True):
    """`id` is a vector's id, or with `finding` a finding's name. `note` is the user's own, and survives an update.

    The fields after `finding` are those of the finding, but a vector's crash has its signature too.
    A vector's wrong profile has `also`: the outcome of its decodes, which the profile comes before.
    Without a `repro`, an entry covers its own hash alone.
    """

    id: str = ""
    outcome: str = ""
    note: str = ""
    also: str = ""
    finding: bool = False
    detail: str = ""
    needs: tuple[str, ...] = ()
    behaves_like: dict[str, str] = {}
    trigger: Trigger | None = None
    other_triggers: list[Trigger] = []
    crash_signature: str = ""
    recurrence: Recurrence = Recurrence()
    repro: list[dict[str, Any]] = []

    def vectors(self) -> list[Vector]:
        return [fields.vector_from(members) for members in self.repro]


class _KnownFailures(Struct):
    format_version: int
    failures: dict[str, KnownFailure]


def entry_for(finding: Finding, repro: Sequence[Vector]) -> KnownFailure:
    return KnownFailure(
        id=finding.name,
        outcome=finding.outcome,
        finding=True,
        detail="" if finding.reply_varies else finding.detail,
        needs=finding.needs,
        behaves_like=finding.behaves_like,
        trigger=finding.trigger,
        other_triggers=finding.other_triggers,
        crash_signature=finding.crash_signature,
        recurrence=finding.recurrence,
        repro=[msgspec.json.decode(vector_line(vector)) for vector in repro],
    )


def read_known_failures(path: Path | None, *, updating: bool) -> dict[str, KnownFailure]:
    if path is None:
        if updating:
            raise InputError("--update-known-failures needs --known-failures FILE")
        return {}
    if not path.exists():
        if updating:
            return {}
        raise InputError(f"{path}: no such file; add --update-known-failures to write it")
    failures = read_document(path, _KnownFailures, _VERSION).failures
    for digest, failure in failures.items():
        try:
            vectors = failure.vectors()
            if vectors and content_hash(case_in(vectors[-1])) != digest:
                raise fields.FieldError("it does not have this content hash")
        except fields.FieldError as error:
            raise InputError(f"{path}:{line_holding(read_text(path), digest)}: in the repro: {error}") from None
    return failures


def write_known_failures(path: Path, failures: dict[str, KnownFailure], earlier: dict[str, KnownFailure]) -> None:
    noted = {
        digest: replace(failure, note=earlier.get(digest, failure).note) for digest, failure in sorted(failures.items())
    }
    version = _VERSION if any(failure.repro for failure in failures.values()) else FORMAT_VERSION
    write_document(path, _KnownFailures(version, noted))
