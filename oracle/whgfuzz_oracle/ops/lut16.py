"""lut16: a table over [-32768, 32768] with linear interpolation. Provisional."""

from __future__ import annotations

import struct
from typing import ClassVar, Self

from ..integers import FLOOR, ROUNDING_NAMES, Span, clip, hull, narrowest, round_shift, signed_bits
from ..wire import Payload, pack_signed
from .base import Array, Operator, Stages, map_elements, preview

_HEAD = struct.Struct("<4B")
DOMAIN = (-32768, 32768)


def table_length(step: int) -> int:
    return (65536 >> step) + 1


class Lut16(Operator, frozen=True, kw_only=True):
    """`table` has (65536 >> step) + 1 entries. An `entry_bytes` of None stores them as narrowly as they allow."""

    code: ClassVar[int] = 3
    name: ClassVar[str] = "lut16"

    table: tuple[int, ...]
    step: int
    rounding: int = FLOOR
    entry_bytes: int | None = None

    @classmethod
    def parse(cls, payload: Payload, source_channels: int, result_channels: int) -> Self:
        step, rounding, width, zero = payload.fields(_HEAD)
        payload.expect("step", step, range(17))
        payload.expect("rounding", rounding, (0, 1, 2))
        payload.expect("entry-bytes", width, (2, 4))
        payload.expect_zero(zero)
        table = payload.rest(table_length(step), width, "entries")
        padded = width == 4 and signed_bits(table) <= 16
        return cls(table=table, step=step, rounding=rounding, entry_bytes=4 if padded else None)

    def encode(self) -> bytes:
        width = self.entry_bytes or narrowest(self.table, (2, 4))
        return _HEAD.pack(self.step, self.rounding, width, 0) + pack_signed(self.table, width)

    def bounds(self, source: Span, source_channels: int) -> Stages:
        return {"y": hull(self.table)}

    def locate(self, x: int) -> tuple[int, int]:
        """The segment that holds x, and how far into it x lies."""
        return divmod(clip(x, DOMAIN) + 32768, 1 << self.step)

    def at(self, x: int) -> int:
        index, fraction = self.locate(x)
        start = self.table[index]
        if not fraction:
            return start
        return start + round_shift((self.table[index + 1] - start) * fraction, self.step, self.rounding)

    def evaluate(self, source: Array, span: Span, stages: Stages) -> Array:
        return map_elements(self.at, source)

    def describe(self) -> list[str]:
        stored = f", stored in {self.entry_bytes} bytes" if self.entry_bytes else ""
        return [f"step {self.step}, rounding {ROUNDING_NAMES[self.rounding]}", f"table {preview(self.table)}{stored}"]

    def explain(self, source: Array, channel: int, row: int, column: int) -> list[str]:
        x = int(source[channel, row, column])
        index, fraction = self.locate(x)
        start = self.table[index]
        rise = f" + round(({self.table[index + 1]} - {start}) * {fraction}, {self.step})" if fraction else ""
        return [f"x = {x}, so i = {index} and f = {fraction}", f"y = {start}{rise} = {self.at(x)}"]
