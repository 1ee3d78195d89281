"""The folder of a campaign.

fuzz.json                        how often each seed has been used here
pending/HASH.ndjson              a failure that has been met and not yet shrunk
findings/NAME.jsonl              a repro, in the corpus format
findings/NAME/finding.json       all that is known of it
findings/NAME/report.txt         the same for people
findings/NAME/unshrunk.ndjson    the case as it was met; the suffix keeps it out of a run of the folder
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.vector import Vector, case_in, content_hash
from .._files.atomic import write_atomically
from .._files.documents import FORMAT_VERSION, read_document, write_document
from .._files.vectors import read_vectors, write_vectors
from .findings import Finding, report_text

_STATE = "fuzz.json"


class _State(Struct):
    format_version: int = FORMAT_VERSION
    runs_by_seed: dict[str, int] = {}


def is_campaign(folder: Path) -> bool:
    return (folder / _STATE).is_file() or (folder / "findings").is_dir()


class Store:
    def __init__(self, folder: Path, limits: Limits) -> None:
        self.folder, self._limits = folder, limits
        self.findings: dict[str, Finding] = {}
        for path in sorted((folder / "findings").glob("*/finding.json")):
            finding = read_document(path, Finding)
            if finding.name != path.parent.name or not re.fullmatch(r"[\w.-]+", finding.name):
                raise InputError(f"{path}: the finding's name must be that of its folder")
            # Deleting NAME.jsonl is how a user drops a finding.
            if self.repro_path(finding.name).exists():
                self.findings[finding.name] = finding

    def repro_path(self, name: str) -> Path:
        return self.folder / "findings" / f"{name}.jsonl"

    def names_taken(self) -> list[str]:
        return [path.stem for path in (self.folder / "findings").glob("*.jsonl")]

    def repro(self, name: str) -> list[Vector]:
        return list(read_vectors(self.repro_path(name), limits=self._limits))

    def unshrunk(self, name: str) -> list[Vector]:
        path = self.folder / "findings" / name / "unshrunk.ndjson"
        return list(read_vectors(path, limits=self._limits)) if path.exists() else []

    def runs_by_seed(self) -> dict[str, int]:
        return read_document(self.folder / _STATE, _State).runs_by_seed if (self.folder / _STATE).exists() else {}

    def record_runs(self, runs_by_seed: dict[str, int]) -> None:
        write_document(self.folder / _STATE, _State(runs_by_seed=runs_by_seed))

    def save(self, finding: Finding, vectors: Sequence[Vector], unshrunk: Sequence[Vector]) -> None:
        """The repro comes last, since it is what makes a finding exist."""
        name = finding.name
        named = [replace(vector, id=f"{name}/finding/{index}") for index, vector in enumerate(vectors)]
        finding.exhibit.vector["id"] = named[-1].id
        if finding.exhibit.actual:
            finding.exhibit.actual["id"] = named[-1].id
        if unshrunk:
            write_vectors(self.folder / "findings" / name / "unshrunk.ndjson", unshrunk)
        self.update(finding)
        write_vectors(self.repro_path(name), named)

    def remove(self, name: str) -> None:
        del self.findings[name]
        self.repro_path(name).unlink()
        shutil.rmtree(self.folder / "findings" / name)

    def keep_earlier_repro(self, name: str) -> None:
        """A repro that has been fixed is still a regression test."""
        write_vectors(
            self.folder / "findings" / name / f"earlier-{self.findings[name].hash[:8]}.ndjson", self.repro(name)
        )

    def update(self, finding: Finding) -> None:
        self.findings[finding.name] = finding
        details = self.folder / "findings" / finding.name
        write_document(details / "finding.json", finding)
        write_atomically(details / "report.txt", report_text(finding, self.repro_path(finding.name)).encode())

    def pending_files(self) -> list[Path]:
        return sorted((self.folder / "pending").glob("*.ndjson"))

    def add_pending(self, vector: Vector) -> Path:
        path = self.folder / "pending" / f"{content_hash(case_in(vector))}.ndjson"
        write_vectors(path, [vector])
        return path

    def drop_pending(self, paths: Iterable[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)
        if (pending := self.folder / "pending").is_dir() and not any(pending.iterdir()):
            pending.rmdir()
