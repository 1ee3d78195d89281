"""JSON files of this project's own design. Each carries a `format_version`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TypeVar

import msgspec

from .._core.errors import InputError
from .atomic import write_atomically
from .lines import read_text

T = TypeVar("T")

FORMAT_VERSION = 1


class _Versioned(msgspec.Struct):
    format_version: int


def check_version(path: Path, version: int) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: format_version is {version}, and this release reads {FORMAT_VERSION}; upgrade whgfuzz"
        )


def read_document(path: Path, kind: type[T]) -> T:
    text = read_text(path)
    if not text:
        raise InputError(f"{path}:1: the file is empty")
    try:
        check_version(path, msgspec.json.decode(text, type=_Versioned).format_version)
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        offset = re.search(r"\(byte (\d+)\)", str(error))
        line = text.count(b"\n", 0, int(offset[1]) if offset else len(text) * ("truncated" in str(error))) + 1
        raise InputError(f"{path}:{line}: {error}") from None


def document_bytes(document: object) -> bytes:
    try:
        compact = msgspec.json.encode(document)
    except UnicodeEncodeError:
        # A path need not be UTF-8.
        import json

        compact = json.dumps(msgspec.to_builtins(document), ensure_ascii=False).encode(errors="replace")
    return msgspec.json.format(compact, indent=2) + b"\n"


def write_document(path: Path, document: object) -> None:
    write_atomically(path, document_bytes(document))
