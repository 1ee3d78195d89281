"""Picking one graph or vector out of a file."""

from __future__ import annotations

import re
from pathlib import Path

from whgfuzz_oracle.layout import MAGIC
from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.text import printable
from .._core.vector import Vector, case_in, content_hash
from .lines import read_text
from .vectors import read_vectors


def read_raw_graph(path: Path, limits: Limits) -> bytes | None:
    """The graph in a file of raw bytes or of hex digits; None for a folder or what may be a vector file."""
    if not path.is_file():
        return None
    with open(path, "rb") as stream:
        start = stream.read(256)
    text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").strip()
    is_hex = re.fullmatch(rb"[0-9a-fA-F\s]{8,}", text) is not None
    if not (is_hex or start.startswith(MAGIC) or path.suffix in (".whg", ".whg1", ".bin")):
        return None
    if path.stat().st_size > limits.line_bytes:
        raise InputError(
            f"{path}: the graph is past the limit of {limits.line_bytes} bytes (--max-line-bytes raises it)"
        )
    if not is_hex:
        return path.read_bytes()
    try:
        return bytes.fromhex("".join(read_text(path).decode().split()))
    except ValueError:
        raise InputError(f"{path}: a graph in hex needs an even number of hex digits and nothing else") from None


def find_vector(path: Path, name: str, limits: Limits) -> Vector:
    """`name` is an id, the number that ends one, or a content hash."""
    by_number: list[Vector] = []
    is_hash = re.fullmatch(r"[0-9a-f]{32}", name)
    for vector in read_vectors(path, limits=limits):
        if vector.id == name or (is_hash and content_hash(case_in(vector)) == name):
            return vector
        if vector.id.endswith("/" + name) and len(by_number) < 2:
            by_number.append(vector)
    if len(by_number) > 1:
        both = " and ".join(printable(vector.id) for vector in by_number)
        raise InputError(f"{path}: {name} could be {both}; give the whole id")
    if not by_number:
        raise InputError(f"{path}: no vector has the id {printable(name)}")
    return by_number[0]
