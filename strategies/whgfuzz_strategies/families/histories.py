"""Long runs of decodes on one graph, for a runtime that plans, caches or specialises as it goes."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array, to_array
from whgfuzz_oracle.graph import Check, Clamp, Graph, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64, Span, hull
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.values import Case, Decode, Tensor

from ..choices import Choices, shuffled
from ..inputs import with_value
from ..numbers import I8, I16, U8, nonzero
from ..rewriting import with_check
from .family import Family
from .forms import CHANNELS, FORM_COUNTS, FORMS, Form, chains_on_one_input, frame, span_for
from .parts import ALL, ROUNDINGS, case_of, noise, one_node, values_at, window, with_declared

HISTORIES = Family(
    "history",
    "Catches a plan, a cache or a guess that outlasts the decodes which it was made for.",
    default=False,
    is_searched=True,
)

_WIDE = -1 << 20, 1 << 20
_WARMING_DECODES = 17


def _some_forms(c: Choices, name: str) -> list[Form]:
    """Convs that are padded on both axes are always among them, since they keep the most."""
    padded = [Form(window(c, (3, 3), (stride, stride), (1, 1), CHANNELS)) for stride in (1, 2) if name == "conv"]
    return padded + shuffled(c, FORMS[name](c))[:2]


def _graph(c: Choices, name: str, check: Check) -> Graph:
    return chains_on_one_input([[form] for form in _some_forms(c, name)], check)


@HISTORIES.over(ALL, ((0, 0), (0, 127), I8, U8, I16), ("above", "below", "stray", "clamped"))
def after_quiet_frames(c: Choices, name: str, quiet: Span, surprise: str) -> Case:
    """A runtime may come to trust a range that it has only seen."""
    graph = _graph(c, name, (Clamp if surprise == "clamped" else Require)(*_WIDE))
    frames = [noise(c, (CHANNELS, 2, 4), quiet) for _ in range(c.pick((4, _WARMING_DECODES)))]
    near = {"above": quiet[1] + c.integer(1, 999), "below": quiet[0] - c.integer(1, 999)}
    loud = with_value(frames[0], 0, c.pick((2, 4, 10, 15)), near.get(surprise, c.pick(_WIDE) * 2))
    return case_of(graph, *frames, loud, frames[1])


@HISTORIES.over(ALL, (0, 1))
def when_hot(c: Choices, name: str, half: int) -> Case:
    """A node may be compiled anew once it has run often enough."""
    span, forms = span_for(c, name), FORMS[name](c)[half::2]
    if name == "lut16":
        forms = [Form(replace(form.op, rounding=rounding)) for form in forms for rounding in ROUNDINGS]
    graph = chains_on_one_input([[form] for form in forms], Require(*span))
    return case_of(graph, *[Decode((frame(c, span),)) for _ in range(_WARMING_DECODES + 3)])


def _with_holes(c: Choices, decode: Decode) -> Decode:
    """Whole positions are 0, where a shortcut may write nothing."""
    values = to_array(decode.inputs[0]).copy()
    values[:, :, c.integer(0, 1) :: 2] = 0
    return Decode((from_array(values),))


def after_a_refused_result(c: Choices, name: str, index: int) -> Iterator[Case]:
    """The refused values are still in the node's buffer when the next frame comes."""
    op, span = FORMS[name](c)[index].op, span_for(c, name)
    graph, loud = one_node(op, CHANNELS, span), Decode((frame(c, span),))
    blank = noise(c, loud.inputs[0].shape, (0, 0))
    alike = Decode((from_array(to_array(blank.inputs[0]) + c.integer(1, 9)),))
    quiet = _with_holes(c, alike), blank, alike
    lo, hi = hull([value for one in quiet for value in values_at(graph, one, 1)])
    yield case_of(with_check(graph, 1, Require(lo, hi)), *[one for after in quiet for one in (loud, after)])
    yield case_of(graph, loud, _with_holes(c, loud), loud, blank)


for _name in ALL:
    HISTORIES.over([_name], range(FORM_COUNTS[_name]))(after_a_refused_result)


def _frames_of(c: Choices, name: str, extents: Sequence[Span]) -> list[Decode]:
    return [noise(c, (CHANNELS, *extent), I16 if name == "lut16" else I8) for extent in extents]


@HISTORIES.over(ALL, (False, True))
@HISTORIES.over(["conv"] * 3, (False, True))
def each_shape_after_each(c: Choices, name: str, is_declared: bool) -> Case:
    """There and back. They differ by one row or one column, or have one area."""
    height, width = c.integer(4, 6), c.pick((8, 9, 12))
    extents = (height, width), (height + 1, width), (height, width + 1), (width, height), (height, 2 * width), (1, 2)
    graph = with_declared(_graph(c, name, Require(*I16)), *((width, 2 * width) if is_declared else (0, 0)))
    walk = [extent for one, other in combinations(extents, 2) for extent in (one, other, one, other, other)]
    return case_of(graph, *_frames_of(c, name, [extents[0], *walk]))


@HISTORIES.over(ALL, (3, 4, 5, 9, 17))
def back_to_an_evicted_shape(c: Choices, name: str, count: int) -> Case:
    extents = shuffled(c, list(product(range(1, 6), range(2, 8))))[:count]
    return case_of(_graph(c, name, Require(*I16)), *_frames_of(c, name, [*extents, *extents[:2], extents[-1]]))


def _frames_after(first: Tensor) -> list[Tensor]:
    """A memo may be keyed by a frame's area, by its start or by its sum."""
    values = to_array(first)
    last_changed, other_channel = values.copy(), values.copy()
    last_changed[-1, -1, -1] = ~values[-1, -1, -1] // 2
    other_channel[-1] = values[0]
    turned = values.reshape(CHANNELS, first.shape[2], first.shape[1])
    frames = values, last_changed, other_channel, np.flip(other_channel, 2), turned, values * 0, values
    return [first, *map(from_array, frames)]


@HISTORIES.over(ALL, (1, 2))
def like_frames(c: Choices, name: str, inputs: int) -> Case:
    """Any input but the first stays as it is."""
    builder, span = GraphBuilder(), span_for(c, name)
    sources, forms = [builder.input(CHANNELS, check=Require(*span)) for _ in range(inputs)], FORMS[name](c)
    results = [c.pick(forms).added(builder, source) for source in (*sources, sources[0])]
    others = [frame(c, span) for _ in sources[1:]]
    return case_of(builder.finish(*results), *[Decode((one, *others)) for one in _frames_after(frame(c, span, 9))])


def _misshapen(c: Choices) -> Iterator[Decode]:
    """Beside a sound 2 x 4 x 6, under maxima of 5 x 8, a kernel 2 high, and room for 105 elements."""
    past_a_maximum, misfits = [(2, 6, 4), (2, 2, 12), (2, 6, 6), (2, 4, 9)], [(2, 1, 6), (2, 5, 8), (2, 0, 6)]
    for shape in *past_a_maximum, (1, 4, 6), (4, 2, 6), *misfits, (2, 24):
        yield noise(c, shape)
    yield replace(noise(c, (2, 4, 6)), scalars=(1,))


@HISTORIES.over(ALL, ("inner", "last"))
@HISTORIES.over(["conv"], ("inner", "last"))
def each_refusal_twice(c: Choices, name: str, guarded: str) -> Iterator[Case]:
    """A refusal may be forgotten, or remembered too long. Where values and shape are both wrong, the shape decides."""
    builder, groups = GraphBuilder(), c.pick((1, 2))
    op = c.pick([form.op for form in FORMS[name](c) if not isinstance(form.op, Conv) or form.op.kernel == (1, 1)][:3])
    inner = builder.node(op, builder.input(CHANNELS, check=Require(*I16), max_h=5, max_w=8))
    widening = Conv(weights=tuple(nonzero(c, 16 // groups, (-9, 9))), out_channels=4, groups=groups, kernel=(2, 1))
    last = builder.node(widening, inner)
    graph, tensor = replace(builder.finish(last), max_elements=105), inner if guarded == "inner" else last
    frames = [noise(c, (2, 4, 6), span) for span in ((-9, 9), (-9, 9), I8, I16, (0, 1), (-1, 0))]
    spans = {one: hull(values_at(graph, one, tensor)) for one in frames}
    sound = min(frames[:2], key=lambda one: spans[one][1])
    graph = with_check(graph, tensor, Require(I64[0], spans[sound][1]))
    too_high = max(frames, key=lambda one: spans[one][1])
    for bad in too_high, with_value(sound, 0, c.integer(0, 47), I32[1]), *_misshapen(c):
        yield case_of(graph, sound, bad, bad, sound, too_high, bad)
        if bad.inputs[0].data and len(bad.inputs[0].shape) == 3:
            loud = Decode((replace(bad.inputs[0], data=(too_high.inputs[0].data * 2)[: len(bad.inputs[0].data)]),))
            yield case_of(graph, with_value(bad, 0, 0, I32[0]), loud, sound)
