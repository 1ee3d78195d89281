"""Shapes: kernels, strides and padding, and the decodes and graphs that they rule out."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import GraphBuilder, Require
from whgfuzz_oracle.integers import U32_MAX, Span
from whgfuzz_oracle.values import Case, Decode, one_input

from ..choices import Choices
from ..inputs import with_value
from .family import Family
from .parts import ALL, along, case_of, noise, one_node, plain_draft, plain_graph, small_op, window, with_declared

GEOMETRY = Family("geometry", "Catches swapped axes, a wrong output extent, and a bad shape that is not refused.")
# Not in the default corpus: an implementation that builds the padded input may stop here with a resource error.
HUGE_PAD = Family(
    "huge_pad",
    "Catches a window's position computed in 32 bits, with padding far too large to hold in memory.",
    default=False,
)

_SMALL = (-9, 9)


# Kernel, stride, pad and input extent along one axis.
_AXES = (
    (1, 1, 0, 1), (1, 2, 0, 4), (1, 3, 0, 7), (1, 1, 2, 1), (1, 2, 1, 3), (1, 3, 2, 1), (2, 1, 0, 2), (2, 3, 0, 7),
    (2, 2, 2, 3), (2, 3, 1, 5), (3, 1, 1, 1), (3, 2, 0, 6), (3, 2, 1, 4), (3, 2, 1, 5), (4, 3, 2, 2), (4, 1, 1, 2),
    (5, 1, 2, 1), (5, 2, 2, 2), (5, 3, 0, 8), (2, 1, 4, 2), (7, 2, 3, 3), (2, 9, 1, 9),
)  # fmt: skip


@GEOMETRY.over(["conv"], _AXES, (0, 1))
def axes_differ(c: Choices, name: str, first: tuple[int, ...], axis: int) -> Case:
    other = c.pick([option for option in _AXES[:16] if option[1:3] != first[1:3]])
    kernel, stride, pad, extent = (along(axis, mine, its) for mine, its in zip(first, other))
    channels = c.integer(1, 2)
    return case_of(one_node(window(c, kernel, stride, pad, channels), channels, _SMALL), noise(c, (channels, *extent)))


@GEOMETRY.over(["conv"], (0, 1, 2), ((3, 1, 0), (5, 1, 1), (4, 2, 0), (5, 3, 0), (5, 2, 1), (2, 3, 0)))
def kernel_just_too_large(c: Choices, name: str, axis: int, geometry: tuple[int, int, int]) -> Iterator[Case]:
    """Axis 2 is both."""
    kernel, stride, pad = geometry

    def pair(value: int, other: int) -> Span:
        return (value, value) if axis == 2 else along(axis, value, other)

    graph = one_node(window(c, pair(kernel, 2), pair(stride, 1), pair(pad, 0)), 1, _SMALL)
    for shortfall in sorted({1, stride}):
        if (extent := kernel - 2 * pad - shortfall) > 0:
            yield case_of(graph, noise(c, (1, *pair(extent, 3))), noise(c, (1, *pair(kernel - 2 * pad, 3))))


@GEOMETRY.over(ALL)
def wrong_arguments(c: Choices, name: str) -> Iterator[Case]:
    draft, graph = plain_graph(c, name, shape=(2, 2, 2))
    good = draft.decode(graph)
    ranks = [noise(c, shape) for shape in ((2, 4), (1, 2, 2, 2), (2, 2, 2, 1), (2,), ())]
    channels = [noise(c, shape) for shape in ((1, 2, 2), (3, 2, 2), (4, 2, 2), (1, 4, 2), (0, 2, 2))]
    empty = [one_input(shape, []) for shape in ((2, 0, 2), (2, 2, 0), (2, 0, 0))]
    counts = [Decode(()), Decode(good.inputs * 2)]
    scalars = [Decode(good.inputs, (0,)), Decode(good.inputs, (7, -1))]
    for bad in ranks, channels, empty, counts, scalars:
        yield case_of(graph, *bad, good)
    stray = with_value(noise(c, (3, 2, 2)), 0, 0, 1 << 20)
    yield case_of(graph, stray, Decode(with_value(good, 0, 0, 1 << 20).inputs, (1,)))


@GEOMETRY.over(["conv"], (0, 1))
def empty_but_padded(c: Choices, name: str, axis: int) -> Case:
    graph = one_node(window(c, (1, 1), pad=(1, 1)), 1, _SMALL)
    return case_of(graph, one_input((1, *along(axis, 0, 2)), []), one_input((1, *along(axis, 0, 1 << 32)), []))


@GEOMETRY.over(ALL, ((3, 4), (4, 3), (3, 0), (0, 3)))
def declared_maximum(c: Choices, name: str, declared: Span) -> Case:
    _, graph = plain_graph(c, name, shape=(1, 1, 1))
    height, width = (extent or 5 for extent in declared)
    shapes = ((height, width), (height + 1, 1), (1, width + 1), (1, 1))
    return case_of(with_declared(graph, *declared), *[noise(c, (1, *shape)) for shape in shapes])


@GEOMETRY.over(["conv"], (256, 257, 65536, 65537, 1 << 31, U32_MAX), (0, 1))
def large_fields(c: Choices, name: str, size: int, axis: int) -> Iterator[Case]:
    """Each of these fields is an unsigned 32-bit number, and sums of them pass 32 bits."""
    decode = noise(c, (1, 3, 3))
    yield case_of(one_node(window(c, (2, 2)), 1, _SMALL, declared=along(axis, size, 5)), decode)
    yield case_of(one_node(window(c, (2, 2), pad=(1, 1)), 1, _SMALL, declared=(size, size)), decode)
    yield case_of(one_node(window(c, (2, 2), stride=along(axis, size, 1)), 1, _SMALL), decode)
    if size < 1 << 31:
        # The middle output reads the input, and the outer two only padding.
        wide = window(c, (2, 2), stride=along(axis, size, 1), pad=along(axis, size, 0))
        yield case_of(one_node(wide, 1, _SMALL), decode)
    else:
        padded = window(c, along(axis, 5, 1), pad=along(axis, size, 0))
        yield case_of(one_node(padded, 1, _SMALL, declared=(3, 3)), decode)
        yield case_of(one_node(window(c, (1, 1), pad=along(axis, size, 0)), 1, _SMALL), decode)


@GEOMETRY.over(["conv"], ((4096, 4096), (32767, 32768), ((1 << 31) - 1, (1 << 31) - 1)))
def result_past_max_elements(c: Choices, name: str, pad: Span) -> Case:
    """With a 2 x 2 input, the last two sizes are 0 or small once they are cut to 32 or 64 bits."""
    conv = window(c, (1, 1 + 2 * (pad[0] != pad[1])), pad=pad)
    return case_of(one_node(conv, 1, _SMALL), noise(c, (1, 2, 2)))


@GEOMETRY.over(ALL, (1, 12))
def max_elements(c: Choices, name: str, most: int) -> Iterator[Case]:
    channels = min(most, 2)
    draft = plain_draft(c, name, shape=(channels, 1, 1))
    draft.add(window(c, (1, 1), channels=channels) if name == "conv" else small_op(draft, name), 0)
    graph = replace(draft.builder.finish(), max_elements=most)
    decodes = [noise(c, (channels, 1, most // channels + extra)) for extra in (0, 1)]
    yield case_of(graph, *decodes)
    # Not tested at load, whatever is declared.
    yield case_of(with_declared(graph, 9, 9), decodes[0])


@GEOMETRY.over(["conv"], ("input", "inner", "result", "unneeded"))
def which_tensor_is_too_large(c: Choices, name: str, which: str) -> Iterator[Case]:
    builder = GraphBuilder()
    source = builder.input(1, check=Require(*_SMALL))
    grown, shrunk = window(c, (1, 1), pad=(1, 0)), window(c, (2, 2))
    ops = {"input": [shrunk], "inner": [grown, shrunk], "result": [grown], "unneeded": [grown]}[which]
    last = source
    for op in ops:
        last = builder.node(op, last)
    output = builder.node(shrunk, source) if which == "unneeded" else last
    largest = 6 if which == "input" else 12
    for most in largest - 1, largest:
        yield case_of(builder.finish(output, max_elements=most), noise(c, (1, 2, 3)))


@HUGE_PAD.over(["conv"])
def windows_far_outside(c: Choices, name: str) -> Case:
    """Of 3 x 3 outputs only the middle one reads the input, but modulo 2^32 the earlier windows start inside it too."""
    conv = window(c, (1, 1), stride=(U32_MAX, U32_MAX), pad=(U32_MAX, U32_MAX))
    return case_of(one_node(conv, 1, _SMALL), noise(c, (1, 2, 2), (1, 9)))
