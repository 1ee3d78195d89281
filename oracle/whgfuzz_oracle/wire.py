"""Reading and writing the fields of a node's payload."""

from __future__ import annotations

import struct
from collections.abc import Container, Sequence

import numpy as np

from .arrays import SMALL, Backed, hull_of, values_of
from .errors import Refusal
from .integers import signed_bits

_SIGNED_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}


def pack_signed(values: Sequence[int], width: int) -> bytes:
    if width not in _SIGNED_CODES:
        raise ValueError(f"values cannot be stored in {width} bytes each")
    if isinstance(values, Backed) and signed_bits(hull_of(values)) <= 8 * width:
        return values.array.astype(f"<i{width}").tobytes()
    return struct.pack(f"<{len(values)}{_SIGNED_CODES[width]}", *values)


class Payload:
    """A cursor that refuses to read past the end, before anything is allocated."""

    __slots__ = ("_data", "_offset", "node")

    def __init__(self, data: bytes, node: int) -> None:
        self._data = data
        self._offset = 0
        self.node = node

    def _advance(self, size: int) -> int:
        start = self._offset
        self._offset += size
        if self._offset > len(self._data):
            raise self.refusal("payload-short", f"the payload has {len(self._data)} bytes, too few for its fields")
        return start

    def fields(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack_from(self._data, self._advance(layout.size))

    def array(self, count: int, size: int, code: str) -> tuple[int, ...]:
        start = self._advance(count * size)
        if count >= SMALL and code != "Q":
            return values_of(np.frombuffer(self._data, f"<{code}", count, start))
        return struct.unpack_from(f"<{count}{code}", self._data, start)

    def signed(self, count: int, width: int) -> tuple[int, ...]:
        return self.array(count, width, _SIGNED_CODES[width])

    def expect_rest(self, count: int, width: int, name: str) -> None:
        """These values must fill the rest of the payload."""
        if (left := len(self._data) - self._offset) != count * width:
            condition = "payload-short" if left < count * width else "payload-long"
            raise self.refusal(condition, f"{count} {name} need {count * width} bytes, and the payload has {left} left")

    def octets(self, count: int) -> tuple[int, ...]:
        start = self._advance(count)
        return tuple(self._data[start : self._offset])

    def expect(self, condition: str, value: int, allowed: Container[int]) -> None:
        if value not in allowed:
            raise self.refusal(condition, f"{value} is not a valid value for {condition.replace('-', ' ')}")

    def expect_zero(self, *reserved: int) -> None:
        if any(reserved):
            raise self.refusal("payload-reserved", "a reserved byte of the payload is not 0")

    def finish(self) -> None:
        if self._offset != len(self._data):
            raise self.refusal("payload-long", f"the payload has {len(self._data)} bytes and uses {self._offset}")

    def refusal(self, condition: str, reason: str) -> Refusal:
        return Refusal(condition, f"node {self.node}: {reason}", step=4)
