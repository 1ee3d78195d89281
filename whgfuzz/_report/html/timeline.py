"""The charts of findings and of edges over time, each a staircase."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, floor, log10

from msgspec import Struct

from ..._files.findings import Finding

_WIDTH, _RIGHT, _TOP, _STEP = 1100, 1070, 10, 26
_EDGES_HEIGHT = 180
_MOST_NAMED, _MOST_MARKS = 20, 400
_NAME_CHARACTERS, _CHARACTER_WIDTH = 50, 7.3


class Mark(Struct):
    x: float
    y: float
    finding: Finding
    carried: bool


class Timeline(Struct, kw_only=True):
    """When there are too many marks to name, `levels` labels the vertical axis with counts."""

    width: int = _WIDTH
    right: int = _RIGHT
    name_characters: int = _NAME_CHARACTERS
    left: int
    bottom: float
    line: str
    marks: list[Mark]
    ticks: list[tuple[float, str]]
    levels: list[tuple[float, str]]
    carried: int


def _round_steps(end: float, least: float) -> list[float]:
    """From 0 to `end` or just past it, in at most eight steps of a round size."""
    unit = 10.0 ** floor(log10(max(end / 8, least)))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 8 >= end)
    return [step * index for index in range(max(ceil(end / step), 1) + 1)]


def timeline_of(findings: Sequence[Finding], seconds: float) -> Timeline:
    ordered = sorted(findings, key=lambda finding: finding.found_after_seconds)
    named = len(ordered) <= _MOST_NAMED
    longest = min(max(len(finding.name) for finding in ordered), _NAME_CHARACTERS) if named else 6
    left = 20 + ceil(_CHARACTER_WIDTH * longest)
    step = _STEP if named else 260 / len(ordered)
    bottom = _TOP + step * len(ordered) + 6
    end = max(seconds, ordered[-1].found_after_seconds)
    times = _round_steps(end, 0.01)

    def x_of(time: float) -> float:
        return round(left + (_RIGHT - left) * time / times[-1], 1)

    def y_of(count: float) -> float:
        return round(bottom - step * count, 1)

    stride = ceil(len(ordered) / _MOST_MARKS)
    marks = [
        Mark(x_of(finding.found_after_seconds), y_of(count), finding, not finding.found_after_seconds)
        for count, finding in enumerate(ordered, 1)
        if (len(ordered) - count) % stride == 0
    ]
    counts = [] if named else [count for count in _round_steps(len(ordered), 1) if count <= len(ordered)]
    return Timeline(
        left=left,
        bottom=round(bottom, 1),
        line=f"M{left} {y_of(0)}" + "".join(f"H{mark.x}V{mark.y}" for mark in marks) + f"H{x_of(end)}",
        marks=marks,
        ticks=[(x_of(time), f"{time:,g} s") for time in times],
        levels=[(y_of(count), f"{count:,g}") for count in counts],
        carried=sum(not finding.found_after_seconds for finding in ordered),
    )


def edges_over_time(points: Sequence[tuple[float, int]], seconds: float) -> Timeline:
    times, counts = _round_steps(max(seconds, points[-1][0]), 0.01), _round_steps(points[-1][1], 1)
    left, bottom = 20 + ceil(_CHARACTER_WIDTH * 7), _TOP + _EDGES_HEIGHT

    def x_of(time: float) -> float:
        return round(left + (_RIGHT - left) * time / times[-1], 1)

    def y_of(count: float) -> float:
        return round(bottom - _EDGES_HEIGHT * count / counts[-1], 1)

    steps = "".join(f"H{x_of(time)}V{y_of(count)}" for time, count in points)
    return Timeline(
        left=left,
        bottom=bottom,
        line=f"M{left} {bottom}{steps}H{x_of(max(seconds, points[-1][0]))}",
        marks=[],
        ticks=[(x_of(time), f"{time:,g} s") for time in times],
        levels=[(y_of(count), f"{count:,g}") for count in counts],
        carried=0,
    )
