"""Confirmed vectors, kept on disk for the later passes. The input may be a pipe, which can be read only once."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from struct import Struct as Layout
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import astuple

from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.translation import as_built_in
from whgfuzz_oracle.values import Case

from .._core.vector import Vector
from .._files import fields
from .work import Work

# A prime, so that it does not keep step with a family that cycles through its cases.
_STRIDE = 13
# A vector of this much work waits until the lighter ones have had their share of the budget.
HEAVY = 1 << 20
# Before each line: its length, and the fields of its Work.
_HEAD = Layout("<5Q")


class Spooled(Struct, frozen=True, gc=False):
    place: int
    line: bytes
    work: Work
    spec: Spec = BUILT_IN

    def vector(self) -> Vector:
        return fields.vector(self.line)

    def built_in_case(self) -> Case | None:
        """Under the built-in op numbers, unless it has something of the spec's own."""
        vector = self.vector()
        graph = as_built_in(vector.graph, self.spec)
        return None if graph is None else Case(graph, vector.decodes)


class Spool:
    """A vector's place is its offset, so places sort in file order."""

    def __init__(self, stream: BinaryIO, spec: Spec) -> None:
        self._stream, self._spec = stream, spec
        self._end = 0
        self._heavy: dict[int, int] = {}
        self.vector_bytes = 0

    def add(self, line: bytes, work: Work) -> int:
        """Every line is added before any is read."""
        place, line = self._end, line.rstrip()
        self._end += self._stream.write(_HEAD.pack(len(line), *astuple(work))) + self._stream.write(line)
        self.vector_bytes += len(line)
        if work.total >= HEAVY:
            self._heavy[place] = work.total
        return place

    def _head(self, place: int) -> tuple[int, Work]:
        self._stream.seek(place)
        length, *counts = _HEAD.unpack(self._stream.read(_HEAD.size))
        return length, Work(*counts)

    def read(self, place: int) -> Spooled:
        length, work = self._head(place)
        return Spooled(place, self._stream.read(length), work, self._spec)

    def vector(self, place: int) -> Vector:
        return self.read(place).vector()

    def work(self, place: int) -> int:
        _, work = self._head(place)
        return work.total

    def at(self, places: Iterable[int]) -> Iterator[Spooled]:
        return map(self.read, places)

    def places(self) -> Iterator[int]:
        place = 0
        while place < self._end:
            length, _ = self._head(place)
            yield place
            place += _HEAD.size + length

    def interleaved(self) -> Iterator[int]:
        """Every place once. Neighbours are alike, so a search that takes them far apart ends sooner."""
        for start in range(_STRIDE):
            yield from (place for index, place in enumerate(self.places()) if index % _STRIDE == start)

    def heavy_last(self, places: Iterable[int]) -> Iterator[int]:
        """The light ones among `places`, and then every heavy vector, from the least work to the most."""
        yield from (place for place in places if place not in self._heavy)
        yield from sorted(self._heavy, key=self._heavy.__getitem__)


@contextmanager
def open_spool(spec: Spec = BUILT_IN) -> Iterator[Spool]:
    with tempfile.TemporaryFile() as stream:
        yield Spool(stream, spec)
