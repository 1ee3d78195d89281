"""A starting point: replace `load` with calls into your own runtime.

It computes a graph of one 1x1 conv, with 8-bit weights and a shift that rounds down, whose input requires a range
within i32. It declines every other graph.
"""

import struct
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import whgfuzz

Array = NDArray[np.int64]
MAX_ELEMENTS, MAX_CHANNELS = 1 << 26, 1 << 16


class Cursor:
    def __init__(self, graph: bytes) -> None:
        self.rest = graph

    def take(self, layout: str) -> tuple[int, ...]:
        fields = struct.Struct(f"<{layout}")
        support_only(len(self.rest) >= fields.size)
        taken, self.rest = self.rest[: fields.size], self.rest[fields.size :]
        return fields.unpack(taken)

    def expect(self, layout: str, *values: int) -> None:
        support_only(self.take(layout) == values)


def support_only(holds: bool) -> None:
    if not holds:
        raise NotImplementedError


def load(graph: bytes) -> Callable[[list[Array], list[int]], list[Array]]:
    if not graph.startswith(b"WHG1"):
        raise whgfuzz.Refuse("model_mismatch")
    cursor = Cursor(graph.removeprefix(b"WHG1"))
    cursor.expect("3I 2H I Q", 0x101, 2, 1, 1, 1, 0, MAX_ELEMENTS)  # two tensors, and one node, input and output
    cursor.expect("4Q I", 0, 0, 0, 0, 1)  # the input is tensor 0 and declares no extents; the output is tensor 1

    (in_channels,) = cursor.take("I")
    cursor.expect("I", 0x280)  # a require
    lo, hi, out_channels = cursor.take("2q I")
    cursor.expect("I 2q", 0x80, 0, 0)  # no check

    cursor.expect("3I", 0x10101, 0, 1)  # a conv from tensor 0 to tensor 1
    (payload_bytes,) = cursor.take("I")
    support_only(payload_bytes == len(cursor.rest))
    cursor.expect("7I", out_channels, 1, 1, 1, 1, 0, 0)  # then kernel, stride and pad
    cursor.expect("2I", 1, 1)  # groups, and bytes in a weight
    cursor.expect("4B I", 0, 0, 0, 1, 0)  # floor, no bias, no multiplier, one shift
    (shift,) = cursor.take("B")

    # Within these limits no sum can leave i64, so there are no bounds to work out.
    support_only(1 <= in_channels <= MAX_CHANNELS and out_channels >= 1)
    support_only(-(2**31) <= lo <= hi < 2**31 and shift <= 63)
    support_only(len(cursor.rest) == out_channels * in_channels)
    weights = np.frombuffer(cursor.rest, np.int8).astype(np.int64).reshape(out_channels, in_channels)

    def decode(inputs: list[Array], scalars: list[int]) -> list[Array]:
        if len(inputs) != 1 or scalars:
            raise whgfuzz.Refuse("geometry_mismatch")
        (x,) = inputs
        if x.ndim != 3 or len(x) != in_channels or x.size == 0:
            raise whgfuzz.Refuse("geometry_mismatch")
        if max(in_channels, out_channels) * x[0].size > MAX_ELEMENTS:
            raise whgfuzz.Refuse("geometry_mismatch")
        if x.min() < lo or x.max() > hi:
            raise whgfuzz.Refuse("field_range")

        whgfuzz.mark_path("one-channel" if in_channels == 1 else "many-channels")
        return [np.tensordot(weights, x, 1) >> shift]

    return decode
