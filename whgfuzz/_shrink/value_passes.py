"""Passes that move values and ranges toward 0."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from whgfuzz_oracle.graph import Require
from whgfuzz_oracle.integers import clip, hull, magnitude, signed
from whgfuzz_strategies.rewriting import Editor

from .slots import slots_of
from .subject import Subject, descent


def nearer_zero(value: int) -> list[int]:
    """Smaller or rounder values, the boldest first."""
    size, sign = abs(value), -1 if value < 0 else 1
    bits = size.bit_length()
    if size < 128:
        sizes = [size - cut for cut in descent(size)]
    else:
        sizes = [size >> cut for cut in descent(bits)] + [size >> bits - top << bits - top for top in (1, 4)]
        # The low bits may be what matters.
        sizes += [size >> cut & ~15 | size & 15 for cut in descent(bits)] + [size & (1 << low) - 1 for low in (16, 31)]
    options = [0, 1, sign, *[sign * smaller for smaller in sizes], size]
    return [option for option in dict.fromkeys(options) if (abs(option), option < 0) < (size, value < 0)]


def _whole_changes(values: Sequence[int]) -> Iterator[Sequence[int]]:
    """Each is given up on at once, so these cost few calls."""
    yield [0] * len(values)
    yield [1] * len(values)
    bits = magnitude(hull(values)).bit_length()
    for width in 8, 16, 32:
        if bits >= width:
            yield [value >> bits - width + 1 for value in values]
            yield [clip(value, signed(width)) for value in values]


def tighten_ranges(subject: Subject) -> Iterator[Editor]:
    for index, entry in enumerate(subject.graph.inputs):
        values = [
            value for decode in subject.decodes for tensor in decode.inputs[index : index + 1] for value in tensor.data
        ]
        for span in hull([*values, 0]), hull(values or [0]):
            editor = Editor(subject)
            editor.set_check(entry.tensor, Require(*span))
            yield editor


def clip_inputs_with_their_range(subject: Subject) -> Iterator[Editor]:
    """A value may have to stay at an end of its range."""
    for entry in subject.graph.inputs:
        if (check := subject.graph.tensors[entry.tensor].check) is None:
            continue
        for most in [most for most in (1, 3, 15, 127) if most < magnitude(check.span)]:
            span, editor = (clip(check.lo, (-most, most)), clip(check.hi, (-most, most))), Editor(subject)
            editor.set_check(entry.tensor, replace(check, lo=span[0], hi=span[1]))
            for feed in [feed for feed in editor.feeds if entry.tensor in feed]:
                values = feed[entry.tensor]
                feed[entry.tensor] = replace(values, data=tuple([clip(value, span) for value in values.data]))
            yield editor


def flatten_lists(subject: Subject) -> Iterator[Editor]:
    for slot in slots_of(subject):
        if slot.name not in ("range", "declared"):
            yield from map(slot.put, _whole_changes(slot.values))
