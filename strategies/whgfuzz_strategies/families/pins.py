"""What a loader works out, pinned from both sides: intervals and declared extents. No decode shows a slip in them."""

from collections.abc import Iterator
from itertools import product
from math import isqrt

from msgspec.structs import replace

from whgfuzz_oracle.graph import GraphBuilder, Require
from whgfuzz_oracle.integers import I64, Span
from whgfuzz_oracle.ops import Conv, L2Norm, Lut16, Operator, Requant, Rq
from whgfuzz_oracle.ops.lut16 import table_length
from whgfuzz_oracle.requant import BLOCK_PARAMETERS
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..draft import Draft
from ..equivalences import identity
from ..numbers import I8, I16, nonzero
from ..space import PLAIN
from .family import Family
from .forms import CHANNELS, FORM_COUNTS, FORMS
from .intervals import pinned
from .parts import ALL, SCALING, alike_but_one, along, case_of, one_node, window

PINS = Family(
    "pin",
    "Catches a shortcut in the intervals or the extents that a loader works out.",
    load_file=True,
    default=False,
    is_searched=True,
)

_SOURCES = (30, 90), (-90, -30), (0, 90), (-90, 0), (-9, 99), (-99, 9), (7, 7), I16


def _pinned(c: Choices, span: Span, channels: int, *ops: Operator) -> Iterator[Case]:
    """All read the input, and the last is pinned."""
    draft = Draft(c, PLAIN, limit_bits=64)
    source = draft.add_input((channels, 9, 9), Require(*span))
    for op in ops:
        draft.add(op, source)
    return pinned(draft)


def each_form(c: Choices, name: str, index: int) -> Iterator[Case]:
    for span in _SOURCES:
        yield from _pinned(c, span, CHANNELS, FORMS[name](c)[index].op)


def after_another_reader(c: Choices, name: str, index: int) -> Iterator[Case]:
    """The first may change its source's interval, or leave its own to be taken for the second's."""
    first = FORMS[name](c)[index].op
    for second in Rq(), FORMS[name](c)[index].op:
        yield from _pinned(c, c.pick(_SOURCES[:2]), CHANNELS, first, second)


for _name, _builder in product(ALL, (each_form, after_another_reader)):
    PINS.over([_name], range(FORM_COUNTS[_name]))(_builder)


@PINS.over(["conv"], ((1, 1), (2, 2), (3, 3), (1, 3), (5, 1)), (1, 2, 3), ((0, 0), (1, 1), (0, 1), (2, 0)))
def each_window(c: Choices, name: str, kernel: Span, stride: int, pad: Span) -> Iterator[Case]:
    return _pinned(c, c.pick(_SOURCES[:2]), 1, window(c, kernel, (stride, stride), pad))


@PINS.over(SCALING, (2, 5, 9), BLOCK_PARAMETERS, (False, True))
@PINS.over(["conv"], (2, 5, 9), ["weights"], [False])
def each_channel_decides(c: Choices, name: str, channels: int, field: str, is_varied: bool) -> Iterator[Case]:
    """If the multipliers are varied, the channel that decides is often not the one with the largest."""
    for widest in range(channels) if channels < 9 else (4, 7, 8):
        block = Requant(multiplier=tuple(range(20, 20 + channels)) if is_varied else 3, shift=2, rounding=widest % 3)
        if field != "weights":
            block = replace(block, **{field: alike_but_one(c, field, channels, widest)})
        op = identity(name, channels, block)
        if name == "conv":
            shared, lasts = nonzero(c, 2, I8), alike_but_one(c, "multiplier", channels, widest)
            weights = [one for last in lasts for one in (*shared, last if field == "weights" else 3)]
            op = Conv(weights=tuple(weights), out_channels=channels, kernel=(1, 3), requant=block)
        yield from _pinned(c, c.pick((I8, *_SOURCES[:2])), 1 if name == "conv" else channels, op)


@PINS.over(["l2norm"], (*range(2, 10), 13, 17))
def squares_at_the_profiles_edge(c: Choices, name: str, channels: int) -> Iterator[Case]:
    """The widest source whose squares fit i64, and one wider."""
    most = isqrt(I64[1] // channels)
    return (case_of(one_node(L2Norm(out_frac=7), channels, (-reach, reach))) for reach in (most, most + 1))


@PINS.over(["lut16"], (8, 11), (*range(9), 15, 16, -2, -1), (1000, 1 << 20))
def each_entry_decides(c: Choices, name: str, step: int, place: int, most: int) -> Iterator[Case]:
    table = c.integers(table_length(step), 1 - most, most - 1)
    table[place], table[place - 1] = most, -most
    return _pinned(c, c.pick((I16, I8)), 1, Lut16(table=tuple(table), step=step))


@PINS.over(["conv"], range(1, 6), (1, 2, 3), (0, 1, 2), (0, 1))
def extents_after_each_window(c: Choices, name: str, kernel: int, stride: int, pad: int, axis: int) -> Iterator[Case]:
    """The next kernel just fits the declared extent, or just does not. One on the undeclared axis always loads."""
    declared = kernel + c.integer(0, 4)
    extent = (declared + 2 * pad - kernel) // stride + 1
    first = window(c, along(axis, kernel, 1), along(axis, stride, 1), along(axis, pad, 0))
    for length in extent, extent + 1:
        builder, other = GraphBuilder(), c.pick((0, 0, 20))
        max_h, max_w = along(axis, declared, other)
        inner = builder.node(first, builder.input(1, check=Require(*I8), max_h=max_h, max_w=max_w))
        builder.node(window(c, along(axis, length, c.pick((1, 14)))), inner)
        yield case_of(builder.finish())
