"""Writing a file so that it is either whole or absent."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .._core.errors import InputError


@contextmanager
def writing_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError as error:
        raise InputError(f"{path}: cannot write: {error.filename} is not a folder") from None
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from None


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    with writing_errors(path):
        if path.exists() and not path.is_file() and not path.is_dir():
            # A pipe or a device such as /dev/stdout must not be replaced by a file.
            with open(path, "wb") as stream:
                yield stream
            return
        final = path.resolve()
        final.parent.mkdir(parents=True, exist_ok=True)
        temporary = final.with_name(f".{final.name[:100]}.{os.getpid()}.partial")
        try:
            with open(temporary, "wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(final)
        finally:
            with suppress(OSError):
                temporary.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    with atomic_writer(path) as stream:
        stream.write(data)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a second whgfuzz from writing to the folder at the same time."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another whgfuzz is writing to this folder") from None
        except OSError:
            # Some network file systems have no locks.
            pass
        yield
    finally:
        os.close(descriptor)
