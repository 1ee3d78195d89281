"""Each rounding mode on and beside the place where it turns, in each sign. Rounding the other way must show."""

from __future__ import annotations

from whgfuzz_oracle.integers import FLOOR, TIES_EVEN, TIES_UP, round_shift
from whgfuzz_oracle.ops import Conv, Lut16, Rq

from .evidence import Evidence
from .registry import SCALING, SIGNS, oblige

_GROUPS = "round-floor", "round-up", "round-even"
_MODES = "floor", "ties-up", "ties-to-even"
_BESIDE = {"under-tie": "just under a tie", "over-tie": "just over a tie"}
_PLACES = {
    FLOOR: {"tie": "on a tie", "whole": "on a whole number", "under-whole": "just under a whole number"},
    TIES_UP: {"tie": "on a tie", **_BESIDE},
    TIES_EVEN: {"tie-down": "on a tie that goes down", "tie-up": "on a tie that goes up", **_BESIDE},
}
_SHIFT_CLASSES = "1-31", "32-63", "64-127"
# "Just" is within one unit, or within 2^-16 of the quotient's unit, whichever is more.
_NEAR_BITS = 16

for _mode, _places in _PLACES.items():
    for _sign in SIGNS:
        _what = f"{_MODES[_mode]} rounding meets a {_sign} product"
        for _place, _words in _places.items():
            oblige("lut16", _GROUPS[_mode], f"{_sign}-{_place}", f"{_what} {_words}")
            for _operator in SCALING:
                for _shifts in _SHIFT_CLASSES:
                    _sentence = f"{_what} {_words}, with a shift of {_shifts.replace('-', ' to ')}"
                    oblige(_operator, _GROUPS[_mode], f"{_sign}-{_place}-shift-{_shifts}", _sentence)
        for _operator in SCALING:
            oblige(_operator, _GROUPS[_mode], f"{_sign}-shift-0", f"{_what} that is odd, with a shift of 0")


def _place_of(product: int, shift: int, mode: int) -> str | None:
    unit = 1 << shift
    rest, half, near = product & unit - 1, unit >> 1, unit >> _NEAR_BITS or 1
    if rest == half:
        return "tie" if mode != TIES_EVEN else "tie-up" if product >> shift & 1 else "tie-down"
    if mode == FLOOR:
        return "whole" if not rest else "under-whole" if unit - rest <= near else None
    if rest and abs(rest - half) <= near:
        return "under-tie" if rest < half else "over-tie"
    return None


def _other_way(product: int, shift: int, mode: int) -> int:
    """What rounding the other way adds to the result. A whole number can only be mistaken for the one below."""
    is_whole = not product & (1 << shift) - 1
    return -1 if is_whole or round_shift(product, shift, mode) > product >> shift else 1


def find(evidence: Evidence) -> None:
    for trace, node, op in evidence.runs(Conv, Rq):
        assert isinstance(op, Conv | Rq)
        mode, accumulators = op.requant.rounding, trace.accumulators[node.result]
        prefix, rows = f"{op.name}/{_GROUPS[mode]}", accumulators.reshape(len(accumulators), -1).tolist()
        for channel, (row, (pre, multiplier, shift, _)) in enumerate(zip(rows, op.requant.by_channel(len(rows)))):
            shifts = _SHIFT_CLASSES[min(shift // 32, 2)]
            for index, acc in enumerate(row, channel * len(row)):
                product = (acc + pre) * multiplier
                if not shift:
                    if product & 1:
                        name = f"{prefix}/{SIGNS[product > 0]}-shift-0"
                        evidence.claim(name, trace.shows_off_by_one, node.result, index)
                elif product and (place := _place_of(product, shift, mode)):
                    name = f"{prefix}/{SIGNS[product > 0]}-{place}-shift-{shifts}"
                    if evidence.wants(name):
                        wrong = trace.produced[node.result].item(index) + _other_way(product, shift, mode)
                        evidence.claim(name, trace.shows, node.result, index, wrong)
    for trace, node, lut in evidence.runs(Lut16):
        for index, x in enumerate(trace.values[node.source].ravel().tolist()):
            segment, fraction = lut.locate(x)
            product = fraction and (lut.table[segment + 1] - lut.table[segment]) * fraction
            if product and (place := _place_of(product, lut.step, lut.rounding)):
                name = f"lut16/{_GROUPS[lut.rounding]}/{SIGNS[product > 0]}-{place}"
                wrong = lut.at(x) + _other_way(product, lut.step, lut.rounding)
                evidence.claim(name, trace.shows, node.result, index, wrong)
