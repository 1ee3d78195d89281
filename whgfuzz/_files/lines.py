"""The lines of a text file, however it was saved."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from whgfuzz_oracle.values import DEFAULT_LIMITS

from .._core.errors import InputError

_HOW_TO_RAISE = " (--max-line-bytes raises it)"
GZIP_MAGIC = b"\x1f\x8b"


def utf16_codec(start: bytes) -> str | None:
    if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    # Our files start with ASCII, so without a mark the zero byte gives the order away.
    if len(start) > 1 and (start[0] == 0) != (start[1] == 0):
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return None


def read_lines(path: Path, most_bytes: int = DEFAULT_LIMITS.line_bytes) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number, as UTF-8 and without surrounding space."""
    number = 0
    try:
        with ExitStack() as stack:
            binary: Any = stack.enter_context(open(path, "rb"))
            if binary.peek(2)[:2] == GZIP_MAGIC:
                binary = stack.enter_context(gzip.GzipFile(fileobj=binary))
            codec = utf16_codec(binary.peek(2))
            stream: IO[Any] = stack.enter_context(io.TextIOWrapper(binary, codec, newline="\n")) if codec else binary
            while raw := stream.readline(most_bytes + 3):
                number += 1
                line = raw.encode() if codec else raw
                if len(line) > most_bytes and len(line.removesuffix(b"\n").removesuffix(b"\r")) > most_bytes:
                    raise InputError(
                        f"{path}:{number}: the line is past the limit of {most_bytes} bytes{_HOW_TO_RAISE}"
                    )
                # Files joined with `cat` carry a mark at each joint.
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}:{number + 1}: the gzip data is damaged or cut short ({error})") from None
    except UnicodeError as error:
        raise InputError(f"{path}:{number + 1}: the UTF-16 text is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def read_text(path: Path) -> bytes:
    """A small file as UTF-8, with each line still at its number."""
    parts: list[bytes] = []
    previous = 1
    for number, line in read_lines(path):
        parts += b"\n" * (number - previous), line
        previous = number
    return b"".join(parts)
