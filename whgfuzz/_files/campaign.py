"""The folder of a campaign.

fuzz.json                        how often each seed has been used here, and with which spec
kept.json                        what the search goes on from
pending/HASH.ndjson              a failure that has been met and not yet shrunk
pending/HASH.json                the requests that came before it
unreproduced/                    pending failures that a later run could not reproduce
findings/NAME.jsonl              a repro, in the corpus format
findings/NAME/finding.json       all that is known of it
findings/NAME/report.txt         the same for people
findings/NAME/twin.ndjson        the nearest case that passes
findings/NAME/unshrunk.ndjson    the case as it was met; the suffix keeps it out of a run of the folder
findings/NAME/earlier-*.ndjson   other repros of the group
"""

from __future__ import annotations

import itertools
import re
import shutil
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.vector import Vector, case_in, content_hash
from . import fields
from .atomic import write_atomically
from .documents import FORMAT_VERSION, read_document, write_document
from .findings import TWIN, Finding, arguments_in, command_for, finding_for, read_finding, report_text
from .kept import KEPT
from .spec_record import VERSION_WITH_A_SPEC, SpecRecord, version_for
from .vectors import read_vectors, vector_files_under, write_vectors

STATE = "fuzz.json"
CAMPAIGN_ENTRIES = STATE, KEPT, "findings", "pending", "unreproduced"
CAMPAIGN_FILES = STATE, KEPT, "finding.json", "report.txt"


class _State(Struct, omit_defaults=True):
    format_version: int
    runs_by_seed: dict[str, int] = {}
    spec: SpecRecord | None = None


class _Earlier(Struct):
    format_version: int
    requests: list[str]


def is_campaign(folder: Path) -> bool:
    return (folder / STATE).is_file() or (folder / "findings").is_dir()


def _state_of(folder: Path) -> _State:
    exists = (folder / STATE).exists()
    return read_document(folder / STATE, _State, VERSION_WITH_A_SPEC) if exists else _State(FORMAT_VERSION)


def spec_of_campaign(folder: Path) -> SpecRecord | None:
    return _state_of(folder).spec


def _unused(name: str, taken: Container[str]) -> str:
    candidates = chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


class Store:
    """Each vector file under findings/ is a finding, and deleting the file is how a user drops one."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        self.folder, self._limits = folder, limits
        self.spec = spec_of_campaign(folder)
        self.findings: dict[str, Finding] = {}
        self._paths: dict[str, Path] = {}
        # What follows the repro's path in the command that repeats a finding, if this run knows it.
        self.arguments: Sequence[str] | None = None
        for path in vector_files_under(folder / "findings") if (folder / "findings").is_dir() else ():
            self._load(path)

    def _load(self, path: Path) -> None:
        name = self.unused_name(path.name[: path.name.lower().rindex(".jsonl")])
        self._paths[name] = path
        bare, details = finding_for(name, self.repro(name)), self._details(name) / "finding.json"
        stored = read_finding(details) if details.exists() else None
        # After an edit, or a kill between two writes, the details may be those of another repro.
        self.findings[name] = replace(stored, name=name) if stored and stored.hash == bare.hash else bare

    def _details(self, name: str) -> Path:
        return self.folder / "findings" / name

    def unused_name(self, wanted: str) -> str:
        return _unused(re.sub(r"[^\w-]+", "-", wanted)[:100] or "finding", self._paths)

    def repro_path(self, name: str) -> Path:
        return self._paths.get(name) or self.folder / "findings" / f"{name}.jsonl"

    def repro(self, name: str) -> list[Vector]:
        return list(read_vectors(self.repro_path(name), limits=self._limits))

    def unshrunk(self, name: str) -> list[Vector]:
        path = self._details(name) / "unshrunk.ndjson"
        return list(read_vectors(path, limits=self._limits)) if path.exists() else []

    def other_repro_files(self, name: str) -> list[Path]:
        return sorted(self._details(name).glob("earlier-*.ndjson"))

    def other_repros(self, name: str) -> list[list[Vector]]:
        return [list(read_vectors(path, limits=self._limits)) for path in self.other_repro_files(name)]

    def runs_by_seed(self) -> dict[str, int]:
        return _state_of(self.folder).runs_by_seed

    def record_runs(self, runs_by_seed: dict[str, int]) -> None:
        write_document(self.folder / STATE, _State(version_for(self.spec), runs_by_seed, self.spec))

    def count_a_run(self, seed: int) -> int:
        """Which run with this seed this one is."""
        runs = Counter(self.runs_by_seed())
        runs[str(seed)] += 1
        self.record_runs(dict(runs))
        return runs[str(seed)]

    def save(self, finding: Finding, vectors: Sequence[Vector], unshrunk: Sequence[Vector]) -> None:
        """The repro comes last, since it is what makes a finding exist."""
        name = finding.name
        named = [replace(vector, id=f"{name}/finding/{index}") for index, vector in enumerate(vectors)]
        finding.exhibit.vector["id"] = named[-1].id
        if finding.exhibit.actual:
            finding.exhibit.actual["id"] = named[-1].id
        if unshrunk:
            write_vectors(self._details(name) / "unshrunk.ndjson", unshrunk)
        self._paths[name] = self.repro_path(name)
        self.update(finding)
        write_vectors(self.repro_path(name), named)

    def remove(self, name: str) -> None:
        self.repro_path(name).unlink()
        del self.findings[name], self._paths[name]
        shutil.rmtree(self._details(name))

    def fold_into(self, kept: str, name: str) -> None:
        """Removes a finding, and keeps all its repros beside another's."""
        for repro in self.repro(name), *self.other_repros(name):
            self.keep_other_repro(kept, repro)
        self.remove(name)

    def keep_other_repro(self, name: str, repro: Sequence[Vector]) -> None:
        """A repro that gives way to another of its group is still a regression test."""
        write_vectors(self._details(name) / f"earlier-{content_hash(case_in(repro[-1]))[:8]}.ndjson", repro)

    def update(self, finding: Finding) -> None:
        self.findings[finding.name] = finding
        path, details = self.repro_path(finding.name), self._details(finding.name)
        finding.command = command_for(path, self.arguments or arguments_in(finding.command))
        if finding.twin:
            write_atomically(details / TWIN, msgspec.json.encode(finding.twin.vector) + b"\n")
        else:
            (details / TWIN).unlink(missing_ok=True)
        write_document(details / "finding.json", finding)
        write_atomically(details / "report.txt", report_text(finding, path).encode())

    def pending_files(self) -> list[Path]:
        return sorted((self.folder / "pending").glob("*.ndjson"))

    def pending(self, path: Path) -> tuple[Vector, list[bytes]]:
        """The vector that failed, and the request lines that its process had seen before."""
        *_, vector = read_vectors(path, limits=self._limits)
        history = path.with_suffix(".json")
        requests = read_document(history, _Earlier).requests if history.exists() else []
        for request in requests:
            try:
                fields.case(fields.parse_object(request.encode()))
            except fields.FieldError as error:
                raise InputError(f"{history}: in a request: {error}") from None
        return vector, [request.encode() + b"\n" for request in requests]

    def add_pending(self, vector: Vector, earlier: Sequence[bytes]) -> Path:
        path = self.folder / "pending" / f"{content_hash(case_in(vector))}.ndjson"
        if path.exists():
            return path
        if earlier:
            requests = [request.rstrip().decode() for request in earlier]
            write_document(path.with_suffix(".json"), _Earlier(FORMAT_VERSION, requests))
        write_vectors(path, [vector])
        return path

    def drop_pending(self, path: Path | None) -> None:
        if path is not None:
            path.unlink(missing_ok=True)
            path.with_suffix(".json").unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()

    def shelve_pending(self, path: Path) -> Path:
        shelf = self.folder / "unreproduced"
        for file in filter(Path.exists, (path.with_suffix(".json"), path)):
            write_atomically(shelf / file.name, file.read_bytes())
        self.drop_pending(path)
        return shelf / path.name
