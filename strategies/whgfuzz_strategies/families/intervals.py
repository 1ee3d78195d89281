"""The ends of intervals: attained by inputs, and pinned by a require that just misses them."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from whgfuzz_oracle.graph import Check, Clamp, Require
from whgfuzz_oracle.integers import I32, I64, Span, clip
from whgfuzz_oracle.ops import Conv, Lut16, Requant
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices
from ..draft import Draft
from ..equivalences import identity
from ..inputs import align, patterned
from ..numbers import I8, I16, U8, U16, fill, nonzero
from ..rewriting import with_check
from ..space import PLAIN
from .family import Family
from .parts import ALL, ELEMENTWISE, ROUNDINGS, SCALING, case_of, plain_draft, small_op

BOUND = Family("bound", "Catches code that overflows only on the inputs that attain an interval's ends.")
INTERVAL = Family(
    "interval",
    "Catches a computed interval that is off by as little as one, through a require that just meets or misses it.",
    load_file=True,
)

_RANGES = (I8, U8, I16, U16, I32, (-5, 9), (-(1 << 40), 1 << 40))


@BOUND.over(["conv"], _RANGES, ROUNDINGS, (False, True))
def conv_ends(c: Choices, name: str, span: Span, rounding: int, windowed: bool) -> Case:
    shape = (2, 3, 3) if windowed else (3, 1, 2)
    draft = plain_draft(c, name, span=span, shape=shape, bits=32 if span[1] < 1 << 16 and c.chance(0.7) else 64)
    conv = draft.random_op(name, 0)
    assert isinstance(conv, Conv)
    conv = replace(conv, requant=replace(conv.requant, rounding=rounding))
    draft.add(conv, 0)
    decodes = []
    channel = c.integer(0, conv.out_channels - 1)
    for upward in False, True:
        data = fill(c, shape[0] * shape[1] * shape[2], span, "ends")
        align(data, shape, span, conv, channel, upward)
        decodes.append(one_input(shape, data))
    return case_of(draft.builder.finish(), *decodes)


@BOUND.over(ELEMENTWISE, _RANGES)
def elementwise_ends(c: Choices, name: str, span: Span) -> Case:
    draft = plain_draft(c, name, span=span, shape=(2, 1, 3), bits=32 if span[1] < 1 << 16 else 64)
    draft.add(small_op(draft, name, inner=False), 0)
    graph = draft.builder.finish()
    return case_of(graph, *[patterned(c, graph, draft.input_shapes, kind) for kind in ("minimum", "maximum", "ends")])


def pinned(draft: Draft) -> Iterator[Case]:
    """Four graphs that differ only in a require on the last tensor: at each end of its interval, and one past it."""
    graph, last = draft.builder.finish(), len(draft.spans) - 1
    lo, hi = draft.spans[last]
    for start, end in (hi, hi + 99), (hi + 1, hi + 99), (lo - 99, lo), (lo - 99, lo - 1):
        yield case_of(with_check(graph, last, Require(clip(start, I64), clip(end, I64))))


_SIGNED_SOURCES = ((-100, 90), (0, 90), (1, 90), (-90, 0), (-90, -1), (-1, 1), (0, 0))


@INTERVAL.over(("elu", "l2norm"), _SIGNED_SOURCES)
@INTERVAL.over(("rq", "sigmoid"), ((-100, 90), (30, 90), (-90, -30)))
def source_signs(c: Choices, name: str, span: Span) -> Iterator[Case]:
    draft = plain_draft(c, name, span=span)
    draft.add(small_op(draft, name), 0)
    return pinned(draft)


@INTERVAL.over(["lut16"], ((0, 4), (4, 0), (2, 3)), (I16, (-3, 3)))
def table_extremes(c: Choices, name: str, places: Span, span: Span) -> Iterator[Case]:
    table = c.integers(5, -999, 999)
    table[places[0]], table[places[1]] = -1000, c.pick((1000, 70000))
    draft = plain_draft(c, name, span=span)
    draft.add(Lut16(table=tuple(table), step=14), 0)
    return pinned(draft)


@INTERVAL.over(["conv"], ((0, 0), (1, 0), (0, 1)), ((-100, 90), (30, 90), (-90, -30)), (1, 2))
@INTERVAL.over(["conv"], [(2, 2)], [(30, 90)], [1])
def padding_and_signs(c: Choices, name: str, pad: Span, span: Span, groups: int) -> Iterator[Case]:
    draft = plain_draft(c, name, span=span)
    # Each filter has weights of both signs, so each end takes something from both ends of the source.
    sizes = nonzero(c, 8 // groups, (1, 127))
    weights = tuple([-size if index % 2 else size for index, size in enumerate(sizes)])
    draft.add(Conv(weights=weights, out_channels=2, kernel=c.pick(((1, 2), (2, 1))), pad=pad, groups=groups), 0)
    return pinned(draft)


@INTERVAL.over(SCALING, ROUNDINGS, ("pre", "post"), (1, -1))
def rounded_ends(c: Choices, name: str, rounding: int, bias: str, sign: int) -> Iterator[Case]:
    """Both ends are ties, and each comes from another channel, which is not always the first."""
    draft = plain_draft(c, name, span=(-4 * c.integer(2, 9) + 2, 4 * c.integer(2, 9) + 2), shape=(3, 1, 1))
    biases = c.pick(((0, 400, -400), (400, 0, -400), (-400, 400, 0)))
    requant = Requant(multiplier=(3 * sign, 5 * sign, 7 * sign), shift=2, rounding=rounding)
    draft.add(identity(name, 3, replace(requant, **{bias: biases})), 0)
    return pinned(draft)


def _inner_checks(lo: int, hi: int) -> list[Check | None]:
    third = (hi - lo) // 3
    return [
        None,
        Clamp(lo + third, hi - third), Clamp(lo - 9, hi + 9), Clamp(hi + 5, hi + 9), Clamp(lo - 9, lo - 5),
        Require(lo + third, hi + 9), Require(lo - 9, hi - third),
    ]  # fmt: skip


@INTERVAL.over(SCALING, range(7))
@INTERVAL.over(ELEMENTWISE[1:], (0, 2, 5))
def after_a_check(c: Choices, name: str, which: int) -> Iterator[Case]:
    draft = plain_draft(c, name)
    op = small_op(draft, name)
    inner = draft.add(op, 0, _inner_checks(*draft.result_span(op, 0))[which])
    draft.add(identity(name if name in SCALING else "rq", draft.shapes[inner][0]), inner)
    return pinned(draft)


@INTERVAL.over(ALL, (I16, (-(1 << 40) - 1, (1 << 54) + 1)))
def random_node(c: Choices, name: str, span: Span) -> Iterator[Case]:
    draft = plain_draft(c, name, span=span, bits=64)
    draft.add(small_op(draft, name, inner=False), 0)
    return pinned(draft)


@INTERVAL.over(SCALING, (None, Clamp(-100, 90), Clamp(*I64)))
def input_without_a_require(c: Choices, name: str, check: Check | None) -> Iterator[Case]:
    """Halving leaves room past both ends, and the top of i64 rounds unlike its neighbour."""
    draft = Draft(c, PLAIN, limit_bits=64)
    draft.add(identity(name, 1, Requant(shift=1, rounding=1)), draft.add_input((1, 1, 1), check))
    return pinned(draft)
