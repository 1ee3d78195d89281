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
    format_version: object


def check_version(path: Path, version: object, newest: int = FORMAT_VERSION, line: int = 1) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"{path}:{line}: format_version must be a number such as 1, without quotes, not {version!r}")
    if version > newest:
        raise InputError(f"{path}: format_version is {version}, and this release reads up to {newest}; upgrade whgfuzz")


def read_document(path: Path, kind: type[T], newest: int = FORMAT_VERSION) -> T:
    text = read_text(path)
    if not text:
        raise InputError(f"{path}:1: the file is empty")
    try:
        version = msgspec.json.decode(text, type=_Versioned).format_version
        check_version(path, version, newest, line_holding(text, "format_version"))
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}:{_line_of_error(text, str(error))}: {error}") from None


def line_holding(text: bytes, key: str) -> int:
    return text.count(b"\n", 0, max(text.find(key.encode()), 0)) + 1


def _line_of_error(text: bytes, message: str) -> int:
    if offset := re.search(r"\(byte (\d+)\)", message):
        return text.count(b"\n", 0, int(offset[1])) + 1
    if "truncated" in message:
        return text.count(b"\n") + 1
    key = re.search(r"\.(\w+)[^.]*`$", message)
    return line_holding(text, f'"{key[1]}"') if key else 1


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
