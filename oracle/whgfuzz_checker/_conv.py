"""Convolution, with a whole output plane held in one Python integer.

A plane v is the integer sum(v[i] * 2^(64 * i)), so one multiplication applies a weight at every position. The packing
is linear: partial sums may spill between lanes, and still cancel, because loading proved that complete sums fit i64.
"""

import sys
from array import array
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from ._integers import Interval, fits
from ._operator import Axis, Operator, Shape, split
from ._reader import Reader, need
from ._requant import Requant


class _Overlap(NamedTuple):
    """The outputs along one axis that a kernel offset feeds from the input, not from padding, as flat indices."""

    length: int
    write: int
    write_step: int
    read: int
    read_step: int


def _overlaps(axis: Axis, extent: int, out_extent: int, pitch: int, out_pitch: int) -> Iterator[_Overlap]:
    for origin in range(-axis.pad, axis.kernel - axis.pad):
        first = max(0, -(origin // axis.stride))
        stop = min(out_extent, -((origin - extent) // axis.stride))
        read = origin + first * axis.stride
        yield _Overlap(stop - first, first * out_pitch, out_pitch, read * pitch, axis.stride * pitch)


def _copies(tap: Iterable[_Overlap]) -> list[tuple[slice, slice]]:
    # Slices run along the longer axis, so that a tall plane costs no more than a wide one.
    across, along = sorted(tap)
    write, read = across.write + along.write, across.read + along.read
    length, _, write_step, _, read_step = along
    copies = []
    for _ in range(across.length):
        target = slice(write, write + length * write_step, write_step)
        copies.append((target, slice(read, read + length * read_step, read_step)))
        write += across.write_step
        read += across.read_step
    return copies


class Conv(Operator):
    def __init__(self, payload: Reader, source_channels: int, result_channels: int) -> None:
        channels, kernel_h, kernel_w, stride_h, stride_w, pad_h, pad_w, groups, weight_width = payload.fields("<9I")
        need(channels == result_channels)
        need(0 not in (kernel_h, kernel_w, stride_h, stride_w, groups))
        need(source_channels % groups == 0 and channels % groups == 0)
        need(weight_width in (1, 2, 4, 8))
        self.rows = Axis(kernel_h, stride_h, pad_h)
        self.columns = Axis(kernel_w, stride_w, pad_w)
        self._group_inputs: int = source_channels // groups
        self._group_outputs: int = channels // groups
        self._requant = Requant(payload, channels)
        weights = payload.signed(channels * self._group_inputs * kernel_h * kernel_w, weight_width)
        self._weights_fit_acc32 = fits(32, weights)
        self._filters = split(list(weights), channels)

    def bound(self, lo: int, hi: int) -> tuple[Interval, bool]:
        if self.rows.pad or self.columns.pad:
            lo, hi = min(lo, 0), max(hi, 0)
        accumulators = []
        for weights in self._filters:
            # Twice the midpoint, and twice the distance from it to either end.
            centre, spread = sum(weights) * (lo + hi), sum(map(abs, weights)) * (hi - lo)
            accumulators.append(((centre - spread) // 2, (centre + spread) // 2))
        interval, fits_acc32 = self._requant.bound(accumulators)
        return interval, fits_acc32 and self._weights_fit_acc32

    def run(self, values: list[int], source: Shape, result: Shape) -> list[int]:
        channels, height, width = source
        _, out_height, out_width = result
        planes = [array("q", plane) for plane in split(values, channels)]
        plane_bytes = 8 * out_height * out_width
        # With each lane's sign bit flipped, two's complement reads as the value plus 2^63.
        sign_bits = int.from_bytes(array("Q", [1 << 63]) * (out_height * out_width), sys.byteorder)
        totals = [0] * len(self._filters)
        kernel_area = self.rows.kernel * self.columns.kernel

        row_overlaps = _overlaps(self.rows, height, out_height, width, out_width)
        column_overlaps = _overlaps(self.columns, width, out_width, 1, 1)
        for tap, copies in enumerate(map(_copies, product(row_overlaps, column_overlaps))):
            lanes = array("q", bytes(plane_bytes))
            for channel, plane in enumerate(planes):
                for target, origin in copies:
                    lanes[target] = plane[origin]
                packed = (int.from_bytes(lanes, sys.byteorder) ^ sign_bits) - sign_bits
                group, member = divmod(channel, self._group_inputs)
                index = member * kernel_area + tap
                for output in range(group * self._group_outputs, (group + 1) * self._group_outputs):
                    totals[output] += self._filters[output][index] * packed

        return self._requant.run(
            array("q", ((total + sign_bits) ^ sign_bits).to_bytes(plane_bytes, sys.byteorder)) for total in totals
        )
