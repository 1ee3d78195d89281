"""The twin of probe.c."""

import textwrap

import numpy as np

import whgfuzz

MAGIC, UNUSED = 1518500250, 424242


class Cases:
    SECOND = np.int64(900001)


def load(graph):
    word = int.from_bytes(graph[:4], "little", signed=True)
    for _ in graph[4:]:
        pass
    if word == MAGIC:
        whgfuzz.mark_path("magic")
        whgfuzz.mark_path('"\\\né')
        whgfuzz.mark_path("magic")
    if word == -77:
        whgfuzz.mark_path("bad \ud800")
    elif word in (70001, 70002) or word == Cases.SECOND:
        word = 0
    return decode


def decode(inputs, scalars):
    # These take other branches for other inputs, but not in the user's code.
    textwrap.fill(np.array2string(inputs[0]))
    raise whgfuzz.Refuse("field_range")


def accumulate(x, weights, stride, pad, groups):
    if x.max() == MAGIC:
        whgfuzz.mark_path("magic")
    return x.astype(np.int64) * weights.item()


if __name__ == "__main__":
    whgfuzz.serve_conv(accumulate, feedback=True)
