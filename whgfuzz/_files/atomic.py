"""Writing a file so that it is either whole or absent."""

from __future__ import annotations

import os
import signal
import sys
import threading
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


def _open_descriptor(path: Path) -> int | None:
    """The descriptor behind a name such as /dev/stdout or /dev/fd/3, or behind the file that our output goes to."""
    if path.name.isdigit() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    for descriptor in 1, 2:
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
    return None


def is_stream(path: Path) -> bool:
    """A pipe, a device or an open log, which is written where it stands and never replaced."""
    is_special = path.exists() and not path.is_file() and not path.is_dir()
    return is_special or _open_descriptor(path) is not None


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    with writing_errors(path):
        if is_stream(path):
            descriptor = _open_descriptor(path)
            sys.stdout.flush()
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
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


@contextmanager
def signals_held() -> Iterator[None]:
    """Puts off the signals that would end the process. A mask would cover only the calling thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handlers = {number: signal.signal(number, lambda number, frame: received.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)
