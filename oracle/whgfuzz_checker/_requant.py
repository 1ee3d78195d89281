"""The requantisation block that conv and rq share."""

from collections.abc import Iterable
from itertools import cycle, islice

from ._integers import ROUNDING_MODES, Interval, divide, fits
from ._reader import Reader, need

_NONE, _PER_TENSOR, _PER_CHANNEL = 0, 1, 2
_PRE, _POST = 1, 2


class Requant:
    def __init__(self, payload: Reader, channels: int) -> None:
        self.mode, bias_kind, multiplier_kind, shift_kind, multiplier_width, bias_width = payload.take(6)
        payload.zeros(2)
        need(self.mode in ROUNDING_MODES)
        need(bias_kind in (_NONE, _PRE, _POST))
        need(multiplier_kind in (_NONE, _PER_TENSOR, _PER_CHANNEL))
        need(shift_kind in (_PER_TENSOR, _PER_CHANNEL))
        need(multiplier_width in ((4, 8) if multiplier_kind else (0,)))
        need(bias_width in ((4, 8) if bias_kind else (0,)))

        counts = {_PER_TENSOR: 1, _PER_CHANNEL: channels}
        multipliers = payload.signed(counts[multiplier_kind], multiplier_width) if multiplier_kind else (1,)
        shifts = payload.take(counts[shift_kind])
        biases = payload.signed(channels, bias_width) if bias_kind else (0,)
        need(max(shifts) <= 127)
        self._parameters_fit_acc32 = fits(32, multipliers + biases) and max(shifts) <= 63

        pre = biases if bias_kind == _PRE else (0,)
        post = biases if bias_kind == _POST else (0,)
        divisors = [1 << shift for shift in shifts]
        # One setting stands for all channels unless the payload lists them: an rq may claim 2^32 - 1.
        distinct = max(len(multipliers), len(shifts), len(biases))
        self.settings = list(islice(zip(cycle(pre), cycle(multipliers), cycle(divisors), cycle(post)), distinct))

    def bound(self, accumulators: Iterable[Interval]) -> tuple[Interval, bool]:
        stages: list[int] = []
        results: list[int] = []
        for ends, (pre, multiplier, divisor, post) in zip(accumulators, cycle(self.settings)):
            for acc in ends:
                q = divide((acc + pre) * multiplier, divisor, self.mode)
                stages += acc, acc + pre, q
                results.append(q + post)
        need(fits(64, stages + results))
        return (min(results), max(results)), self._parameters_fit_acc32 and fits(32, stages)

    def run(self, planes: Iterable[Iterable[int]]) -> list[int]:
        return [
            divide((acc + pre) * multiplier, divisor, self.mode) + post
            for plane, (pre, multiplier, divisor, post) in zip(planes, cycle(self.settings))
            for acc in plane
        ]
