"""Refusals, and a cursor that refuses to read past the end of its bytes."""

import struct
from typing import Any

_SIGNED_FORMATS = {1: "b", 2: "h", 4: "i", 8: "q"}


class Refused(Exception):
    """A load gave `model_mismatch`, or a decode gave `geometry_mismatch` or `field_range`."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


def need(condition: bool, code: str = "model_mismatch") -> None:
    if not condition:
        raise Refused(code)


class Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def take(self, size: int) -> bytes:
        start = self._position
        self._position += size
        need(self._position <= len(self._data))
        return self._data[start : self._position]

    def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def signed(self, count: int, width: int) -> tuple[int, ...]:
        # Bytes first: until they are known to exist, the count may be too large even for struct.
        raw = self.take(count * width)
        return struct.unpack(f"<{count}{_SIGNED_FORMATS[width]}", raw)

    def zeros(self, size: int) -> None:
        need(not any(self.take(size)))

    def finish(self) -> None:
        need(not self._data[self._position :])
