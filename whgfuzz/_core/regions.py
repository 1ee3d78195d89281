"""Where in a tensor the wrong elements lie, in words."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, product
from math import prod

from whgfuzz_oracle.values import Result, Tensor

from .outcomes import Verdict

_AXES = "channel", "row", "column"
_MOST_RUNS = 4


def _runs(indices: Sequence[int]) -> list[range]:
    starts = [at for at in range(len(indices)) if at == 0 or indices[at] != indices[at - 1] + 1]
    return [range(indices[start], indices[stop - 1] + 1) for start, stop in pairwise([*starts, len(indices)])]


def _listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]


def _along(indices: Sequence[int], extent: int, noun: str) -> str:
    """For sorted indices that are not the whole axis."""
    first, last = indices[0], indices[-1]
    if len(indices) == 1:
        return f"the last {noun}" if first == extent - 1 else f"{noun} {first}"
    step = indices[1] - first
    if step > 1 and len(indices) > 2 and list(indices) == list(range(first, extent, step)):
        if step == 2 and first < 2:
            return f"the {'odd' if first else 'even'} {noun}s"
        return f"{noun}s {first}, {first + step} and so on to {last}"
    runs = _runs(indices)
    if len(runs) > _MOST_RUNS:
        return f"{len(indices):,} of the {noun}s from {first} to {last}"
    parts = [part for run in runs for part in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))]
    return f"{noun}s {_listed(parts)}"


def _box(axes: Sequence[Sequence[int]], shape: Sequence[int]) -> str:
    parts = [
        _along(indices, extent, noun) for indices, extent, noun in zip(axes, shape, _AXES) if len(indices) < extent
    ]
    return " of ".join(reversed(parts))


def _on_the_border(wrong: Sequence[int], channels: Sequence[int], shape: Sequence[int]) -> str:
    _, height, width = shape
    cells = product(range(height), range(width))
    border = {row * width + column for row, column in cells if row in (0, height - 1) or column in (0, width - 1)}
    if min(height, width) < 3 or not all(at % (height * width) in border for at in wrong):
        return ""
    place = "the border" + (f" of {_along(channels, shape[0], 'channel')}" if len(channels) < shape[0] else "")
    return place if len(wrong) == len(border) * len(channels) else f"{len(wrong):,} elements, all on {place}"


def region_of(wrong: Sequence[int], shape: Sequence[int]) -> str:
    """`wrong` has sorted indices into the data of a tensor of that shape."""
    channels, height, width = shape
    size, plane = channels * height * width, height * width
    if len(wrong) == size:
        return "every element"
    axes = [sorted({at // step % extent for at in wrong}) for step, extent in zip((plane, width, 1), shape)]
    box = _box(axes, shape)
    if len(wrong) == prod(map(len, axes)):
        return box
    if wrong[0] == size - len(wrong):
        return f"the last {len(wrong):,} elements, in row-major order"
    pixels = sorted({at % plane for at in wrong})
    if len(wrong) == len(pixels) * len(axes[0]) and pixels[0] == plane - len(pixels):
        which = _along(axes[0], channels, "channel") if len(axes[0]) < channels else "each channel"
        return f"the last {len(pixels):,} elements of {which}"
    scattered = f"{len(wrong):,} elements, " + (f"all within {box}" if box else "spread over the whole tensor")
    return _on_the_border(wrong, axes[0], shape) or scattered


def wrong_region(expected: Tensor, actual: Tensor) -> str:
    """Empty unless the two have one shape, of several elements, and differ."""
    if expected.shape != actual.shape or len(expected.shape) != 3 or not 1 < len(actual.data) == prod(expected.shape):
        return ""
    wrong = [at for at, (one, other) in enumerate(zip(expected.data, actual.data)) if one != other]
    return f"{region_of(wrong, expected.shape)}, in a tensor of {' x '.join(map(str, expected.shape))}" if wrong else ""


def wrong_elements(expected: Sequence[Result], verdict: Verdict) -> str:
    """Of the output that has the first wrong value, if that is the difference."""
    found, actual = verdict.difference, verdict.actual
    if actual is None or found is None or found.decode is None or found.output is None:
        return ""
    want, have = expected[found.decode], actual.results[found.decode]
    assert not isinstance(want, str) and not isinstance(have, str)
    return wrong_region(want[found.output], have[found.output])
