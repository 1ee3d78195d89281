"""The five operators that keep their source's shape."""

from math import isqrt

from ._integers import ROUNDING_MODES, TIES_UP, Interval, clamp, divide, fits
from ._operator import Operator, Shape, split
from ._reader import Reader, need
from ._requant import Requant

_ONE = 1 << 30
_LOG2_E = 1549082005


def _decay(magnitude: int, in_frac: int) -> int:
    halvings, fraction = divmod(magnitude * _LOG2_E >> in_frac, _ONE)
    power = 7356204
    for coefficient in (-57204805, 257158261, -744180572, _ONE):
        power = coefficient + power * fraction // _ONE
    # The power is at most 2^30, so the format's cut-off after 30 halvings needs no branch.
    return power >> halvings


class Rq(Operator):
    def __init__(self, payload: Reader, source_channels: int, result_channels: int) -> None:
        need(source_channels == result_channels)
        self._requant = Requant(payload, result_channels)

    def bound(self, lo: int, hi: int) -> tuple[Interval, bool]:
        return self._requant.bound((lo, hi) for _ in self._requant.settings)

    def run(self, values: list[int], source: Shape, result: Shape) -> list[int]:
        return self._requant.run(split(values, source[0]))


class Lut16(Operator):
    def __init__(self, payload: Reader, source_channels: int, result_channels: int) -> None:
        need(source_channels == result_channels)
        step, self._mode, entry_width = payload.take(3)
        payload.zeros(1)
        need(step <= 16 and self._mode in ROUNDING_MODES and entry_width in (2, 4))
        self._spacing = 1 << step
        self._table = payload.signed(65536 // self._spacing + 1, entry_width)

    def bound(self, lo: int, hi: int) -> tuple[Interval, bool]:
        return (min(self._table), max(self._table)), True

    def run(self, values: list[int], source: Shape, result: Shape) -> list[int]:
        return [self._look_up(x) for x in clamp(values, -32768, 32768)]

    def _look_up(self, x: int) -> int:
        index, offset = divmod(x + 32768, self._spacing)
        entry = self._table[index]
        if offset == 0:
            return entry
        return entry + divide((self._table[index + 1] - entry) * offset, self._spacing, self._mode)


class Sigmoid(Operator):
    def __init__(self, payload: Reader, source_channels: int, result_channels: int) -> None:
        need(source_channels == result_channels)
        self._in_frac, out_frac = payload.take(2)
        payload.zeros(2)
        need(self._in_frac <= 62 and out_frac <= 30)
        self._scale = 1 << out_frac

    def bound(self, lo: int, hi: int) -> tuple[Interval, bool]:
        return (0, self._scale), True

    def run(self, values: list[int], source: Shape, result: Shape) -> list[int]:
        return [self._upper_half(x) if x >= 0 else self._scale - self._upper_half(-x) for x in values]

    def _upper_half(self, magnitude: int) -> int:
        denominator = _ONE + _decay(magnitude, self._in_frac)
        return (self._scale * _ONE + denominator // 2) // denominator


class Elu(Operator):
    def __init__(self, payload: Reader, source_channels: int, result_channels: int) -> None:
        need(source_channels == result_channels)
        (self._in_frac,) = payload.take(1)
        payload.zeros(3)
        (self._alpha,) = payload.fields("<I")
        need(self._in_frac <= 62)

    def bound(self, lo: int, hi: int) -> tuple[Interval, bool]:
        return (-self._alpha if lo < 0 else lo, max(hi, 0)), fits(32, [self._alpha])

    def run(self, values: list[int], source: Shape, result: Shape) -> list[int]:
        return [
            x if x >= 0 else -divide(self._alpha * (_ONE - _decay(-x, self._in_frac)), _ONE, TIES_UP) for x in values
        ]


class L2Norm(Operator):
    def __init__(self, payload: Reader, source_channels: int, result_channels: int) -> None:
        need(source_channels == result_channels)
        (out_frac,) = payload.take(1)
        payload.zeros(7)
        (self._eps,) = payload.fields("<Q")
        need(out_frac <= 62)
        self._scale = 1 << out_frac
        self._channels = source_channels

    def bound(self, lo: int, hi: int) -> tuple[Interval, bool]:
        squares = self._eps + self._channels * max(lo * lo, hi * hi)
        need(fits(128, [squares]))
        interval = -self._scale if lo < 0 else 0, self._scale if hi > 0 else 0
        return interval, fits(32, [self._eps]) and fits(64, [squares])

    def run(self, values: list[int], source: Shape, result: Shape) -> list[int]:
        planes = split(values, self._channels)
        norms = [isqrt(self._eps + sum(x * x for x in position)) for position in zip(*planes)]
        return [self._normalise(x, norm) for plane in planes for x, norm in zip(plane, norms)]

    def _normalise(self, x: int, norm: int) -> int:
        if norm == 0:
            return 0
        magnitude = divide(abs(x) * self._scale, norm, TIES_UP)
        return -magnitude if x < 0 else magnitude
