"""Confirmed vectors, kept on disk for the later passes. The input may be a pipe, which can be read only once."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import BinaryIO

from .._core.vector import Vector
from .._files import fields

# A prime, so that it does not keep step with a family that cycles through its cases.
_STRIDE = 13


class Spool:
    """A vector's place is its offset, so places sort in file order."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._end = 0

    def add(self, line: bytes) -> int:
        """Every line is added before any is read."""
        place = self._end
        self._end += self._stream.write(line.rstrip() + b"\n")
        return place

    def line(self, place: int) -> bytes:
        self._stream.seek(place)
        return self._stream.readline()

    def vector(self, place: int) -> Vector:
        return fields.vector(self.line(place))

    def at(self, places: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        return ((place, self.line(place)) for place in places)

    def vectors(self) -> Iterator[tuple[int, Vector]]:
        return ((place, fields.vector(line)) for place, line in self)

    def interleaved(self) -> Iterator[tuple[int, bytes]]:
        """Every line once. Neighbours are alike, so a search that takes them far apart ends sooner."""
        for start in range(_STRIDE):
            yield from islice(self, start, None, _STRIDE)

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        place = 0
        while place < self._end:
            line = self.line(place)
            yield place, line
            place += len(line)


@contextmanager
def open_spool() -> Iterator[Spool]:
    with tempfile.TemporaryFile() as stream:
        yield Spool(stream)
