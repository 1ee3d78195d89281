"""Decodes that follow one another as frames do, and so invite a cache."""

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import Array, from_array, to_array
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.integers import Span, clip
from whgfuzz_oracle.values import Decode

from ..choices import Choices
from ..extents import fits
from ..inputs import input_span

_CHANGES = "same", "same", "turned", "turned", "slid", "slid", "one value", "blank", "blank part", "swapped", "cropped"


def _changed(c: Choices, change: str, frame: Array, span: Span) -> Array:
    channels, height, width = frame.shape
    axis, rest = c.pick((2, 2, 1)), clip(0, span)
    place = tuple([c.pick((size - 1, c.integer(0, size - 1))) for size in frame.shape])
    if change == "turned":
        return frame.reshape(channels, width, height)
    if change == "slid":
        return np.roll(frame, -1, axis)
    if change == "swapped":
        return np.flip(frame, c.integer(0, 2))
    if change == "cropped":
        return np.take(frame, range(max(frame.shape[axis] - 1, 1)), axis)
    frame = frame.copy()
    if change == "one value":
        frame[place] = c.integer(*span)
    elif change == "blank":
        frame[...] = rest
    elif change == "blank part":
        frame[:, place[1] :, place[2] :] = rest
    return frame


def _next_frame(c: Choices, graph: Graph, earlier: Decode) -> Decode:
    change = c.pick(_CHANGES)
    frames = [_changed(c, change, to_array(one), input_span(graph, at)) for at, one in enumerate(earlier.inputs)]
    if not fits(graph, [(len(frame), frame.shape[1], frame.shape[2]) for frame in frames]):
        return earlier
    return replace(earlier, inputs=tuple(map(from_array, frames)))


def stream_from(c: Choices, graph: Graph, first: Decode) -> tuple[Decode, ...]:
    """The first may be refused, so it also comes again, and after one that may not be."""
    second = _next_frame(c, graph, first)
    return c.pick((
        (first, second), (first, second), (first, second), (second, first, first), (first, second, first),
        (first, second, _next_frame(c, graph, second)),
    ))  # fmt: skip
