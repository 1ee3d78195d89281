"""kept.json: the requests that a campaign keeps for what they reached in the target, and marks of those it has sent.

It holds no edge numbers, which change with each build, and no expectations, which are computed when they are needed.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from math import isqrt
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from whgfuzz_oracle.values import Case

from .._core.errors import InputError
from .._core.vector import request_line
from . import fields
from .documents import FORMAT_VERSION, line_holding, read_document, write_document
from .lines import read_text

KEPT = "kept.json"
MOST_VECTORS, MOST_BYTES, MOST_MARKS = 4000, 15_000_000, 30_000


class KeptRequest(Struct, frozen=True):
    """`rarity` is how many vectors it took to reach what this one does."""

    request: str
    rarity: int = 1

    def worth(self) -> float:
        return self.rarity / isqrt(len(self.request))

    def case(self) -> Case:
        return fields.case(fields.parse_object(self.request.encode()))


class KeptFile(Struct):
    format_version: int = FORMAT_VERSION
    vectors: list[KeptRequest] = []
    # Eight hex digits for each vector of a boundary family that has been sent.
    sent: Annotated[str, Meta(pattern="^[0-9a-f]*$")] = ""

    def marks(self) -> list[int]:
        return [int(self.sent[at : at + 8], 16) for at in range(0, len(self.sent), 8)]


def request_text(case: Case) -> str:
    return request_line("kept", case).decode().rstrip()


def read_kept(folder: Path) -> KeptFile:
    path = folder / KEPT
    kept = read_document(path, KeptFile) if path.exists() else KeptFile()
    for number, vector in enumerate(kept.vectors, 1):
        try:
            vector.case()
        except fields.FieldError as error:
            line = line_holding(read_text(path), vector.request.replace('"', '\\"'))
            advice = "delete the file, and the search starts afresh"
            raise InputError(f"{path}:{line}: in request {number}: {error}; {advice}") from None
    return kept


def write_kept(folder: Path, vectors: Iterable[KeptRequest], marks: Iterable[int]) -> None:
    """`vectors` come with the most valuable first, and those past the limits are dropped."""
    kept, room = dict[str, KeptRequest](), MOST_BYTES
    for vector in vectors:
        size = len(vector.request) + vector.request.count('"') + 64
        if len(kept) < MOST_VECTORS and size <= room and vector.request not in kept:
            kept[vector.request] = vector
            room -= size
    sent = "".join([f"{mark:08x}" for mark in islice(dict.fromkeys(marks), MOST_MARKS)])
    if kept or sent:
        write_document(folder / KEPT, KeptFile(FORMAT_VERSION, list(kept.values()), sent))
