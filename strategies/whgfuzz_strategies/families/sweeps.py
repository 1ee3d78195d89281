"""A grid of each operator's usual parameters, on values of every size. A shortcut is wrong in a narrow band."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.graph import Require
from whgfuzz_oracle.integers import I32, I64, U32_MAX, Shape, Span, clip, magnitude, signed
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Sigmoid
from whgfuzz_oracle.ops.lut16 import DOMAIN, table_length
from whgfuzz_oracle.requant import BLOCK_PARAMETERS
from whgfuzz_oracle.values import Case, one_input

from ..choices import Choices, shuffled
from ..equivalences import identity
from ..numbers import I8, I16, MACHINE_RANGES, U8, around, either_sign, fill, inside, nonzero, of_bits
from .family import Family
from .forms import CHANNELS, FORMS
from .parts import ALL, ROUNDINGS, SCALING, alike_but_one, case_of, side_by_side

SWEEPS = Family(
    "sweep",
    "Catches a cheaper formula that is exact for all but a band of parameters and values.",
    default=False,
    is_searched=True,
)

_ROW = 16
_KINDS = "tensor", "channel"


def _side_by_side(ops: Sequence[Operator], span: Span, shape: Shape, data: Sequence[int]) -> Case:
    return case_of(side_by_side(ops, shape[0], Require(*span)), one_input(shape, data))


def _on_one_input(ops: Sequence[Operator], span: Span, *channels: Sequence[int]) -> Case:
    """Each channel's values are repeated to fill whole rows."""
    height = -(-len(channels[0]) // _ROW)
    data = [values[at % len(values)] for values in channels for at in range(height * _ROW)]
    return _side_by_side(ops, span, (len(channels), height, _ROW), data)


def _of_every_width(c: Choices, span: Span) -> list[int]:
    widths = range(1, magnitude(span).bit_length() + 1)
    return inside([*span, *[sign * of_bits(c, bits) for bits in widths for sign in (1, -1, 1, -1)]], span)


def _arguments(c: Choices, in_frac: int) -> tuple[Span, list[int]]:
    """Each quarter of a unit until all is flat, and ever smaller ones towards 0. The range is the usual type's."""
    span = I8 if in_frac < 3 else I16 if in_frac <= 12 else I32
    quarters = [-((at << in_frac) + c.integer(0, (1 << in_frac) - 1) >> 2) for at in range(96)]
    small = [-of_bits(c, bits) for bits in range(1, in_frac + 1) for _ in range(6)]
    saturated = [either_sign(c, c.integer(span[1] * 3 // 4, span[1])) for _ in range(2 * _ROW)]
    values = inside([*quarters, *small, *[-value for value in quarters[::3] + small[::3]], *span], span)
    return span, saturated + shuffled(c, values)


_IN_FRACS = 0, 2, 4, 5, 6, 7, 8, 10, 11, 12, 14, 15, 16, 20, 24


@SWEEPS.over(["sigmoid"], _IN_FRACS)
def sigmoids(c: Choices, name: str, in_frac: int) -> Case:
    span, values = _arguments(c, in_frac)
    ops = [Sigmoid(in_frac=in_frac, out_frac=bits) for bits in (0, 1, 2, 7, 8, 10, 12, 14, 15, 16, 18, 20, 23, 24, 30)]
    return _on_one_input(ops, span, values)


@SWEEPS.over(["elu"], _IN_FRACS)
def elus(c: Choices, name: str, in_frac: int) -> Case:
    span, values = _arguments(c, in_frac)
    alphas = [1 << in_frac, 1 << 8, 1 << 15, 1 << 16, 1 << 24, *[of_bits(c, bits) for bits in (7, 8, 15, 16, 24, 31)]]
    alphas += [1, 2, 3, (2 * c.integer(1, 9) + 1) << c.pick((8, 16)), 3 << 16, (1 << in_frac) - 1]
    return _on_one_input([Elu(in_frac=in_frac, alpha=alpha) for alpha in dict.fromkeys(alphas)], span, values)


_UNITS = (
    (-1, 1),
    (-2, 2),
    (-4, 4),
    (-8, 8),
    (-16, 16),
    (-1, 0),
    (0, 1),
    (-8, -4),
    (-16, -8),
    (-24, -16),
    (4, 8),
    (8, 24),
)


@SWEEPS.over(("sigmoid", "elu"), (4, 8, 12, 16), _UNITS)
def within_whole_units(c: Choices, name: str, in_frac: int, units: Span) -> Case:
    """A proved range may seem to need no reduction, or to be all flat."""
    span = units[0] << in_frac, units[1] << in_frac
    ops = [
        Sigmoid(in_frac=in_frac, out_frac=bits) if name == "sigmoid" else Elu(in_frac=in_frac, alpha=1 << bits)
        for bits in (8, in_frac + 1, 15, 30)
    ]
    return _on_one_input(ops, span, [*span, *c.integers(2 * _ROW - 2, *span)])


@SWEEPS.over(ALL[2:], range(9, 42))
def sources_of_each_width(c: Choices, name: str, bits: int) -> Case:
    """A narrow path is taken up to some width, and may overflow just below it."""
    span = c.pick((signed(bits + 1), (-1 << bits, 1 << bits)))
    ops = [form.op for form in shuffled(c, FORMS[name](c))[:2]]
    if name in ("sigmoid", "elu"):
        ops += [replace(ops[0], in_frac=bits - whole) for whole in (0, 2, 4)]
    return _on_one_input(ops, span, *[[*span, *c.integers(_ROW - 2, *span)] for _ in range(CHANNELS)])


@SWEEPS.over(["l2norm"], (*MACHINE_RANGES, (0, U32_MAX), signed(12)), (1, 2, 4, 16), (0, 1, 99, I32[1], U32_MAX))
def norms(c: Choices, name: str, span: Span, channels: int, eps: int) -> Case:
    """In a pixel all channels are alike, or one or two count, or they are drawn."""
    pixels = [
        [value] * min(count, channels) + [0] * (channels - count) for value in (*span, 1) for count in (1, 2, channels)
    ]
    pixels += [[value >> shift for value in c.integers(channels, *span)] for shift in (0, 0, 0, 2, 4, 6, 12)]
    ops = [L2Norm(out_frac=bits, eps=eps) for bits in (0, 7, 8, 14, 15, 16, 23, 24, 30, 31, 32, 47)]
    return _on_one_input(ops, span, *zip(*pixels))


@SWEEPS.over(SCALING, ROUNDINGS, (16, 32, 48, 60))
def quotients_of_every_width(c: Choices, name: str, rounding: int, bits: int) -> Case:
    scales = [*product((None, 3, -5), (1, 2, bits // 4, bits // 2))]
    # The multiplier's trailing zeros cancel part of the shift, all of it, or more.
    scales += [(3 << zeros, 8) for zeros in (5, 8, 9)]
    # Only a sign is left.
    scales += product((3, -5, 0), (63, 64, 127))
    ops = [identity(name, 1, Requant(multiplier=one, shift=shift, rounding=rounding)) for one, shift in scales]
    return _on_one_input(ops, signed(bits), _of_every_width(c, signed(bits)))


@SWEEPS.over(SCALING, ROUNDINGS, (7, 15, 31))
def corners_of_a_type(c: Choices, name: str, rounding: int, bits: int) -> Case:
    """As a multiply instruction of that type would meet them, with the shifts that it has built in."""
    span = signed(bits + 1)
    scales = product((*span, span[0] + 1, span[1] + 1, 2 * span[1] + 1), (bits - 1, bits, bits + 1))
    ops = [identity(name, 1, Requant(multiplier=one, shift=shift, rounding=rounding)) for one, shift in scales]
    return _on_one_input(ops, span, inside(around(*span, 0, span[0] // 2, span[1] // 2 + 1), span))


@SWEEPS.over(SCALING, ROUNDINGS, (7, 15, 31), ("pre", "post"))
def biases_at_the_corners(c: Choices, name: str, rounding: int, bits: int, bias: str) -> Case:
    """Moved to the other side of the multiplier or the shift, a bias needs more bits."""
    span = signed(bits + 1)
    blocks = [
        replace(Requant(multiplier=one, shift=shift, rounding=rounding), **{bias: (offset,)})
        for one, shift, offset in product(span, (bits, bits + 1), span)
    ]
    return _on_one_input([identity(name, 1, block) for block in blocks], span, inside(around(*span, 0), span))


@SWEEPS.over(SCALING, (8, 16, 32, 48), (8, 16, 32, 48, 63), ("pre", "post"))
def operands_of_mixed_widths(c: Choices, name: str, source_bits: int, multiplier_bits: int, bias: str) -> Case:
    """A path that is chosen by two widths forgets the third. Each shift leaves a result of about 30 bits."""
    span, ops = signed(source_bits), []
    for bias_bits, sign in product((7, 15, 31, 40, 60), (1, -1)):
        product_bits = max(source_bits, bias_bits if bias == "pre" else 0) + multiplier_bits
        multiplier = either_sign(c, of_bits(c, multiplier_bits - 1))
        block = Requant(multiplier=multiplier, shift=max(product_bits - 30, 1), rounding=c.pick(ROUNDINGS))
        ops.append(identity(name, 1, replace(block, **{bias: (sign * of_bits(c, bias_bits),)})))
    return _on_one_input(ops, span, [*span, *c.integers(_ROW - 2, *span)])


def _at_their_extremes(c: Choices, name: str) -> list[Operator]:
    extremes: dict[str, list[Operator]] = {
        "sigmoid": [Sigmoid(in_frac=in_frac, out_frac=bits) for in_frac, bits in product((0, 4, 62), (0, 1, 30))],
        "elu": [Elu(in_frac=in_frac, alpha=alpha) for in_frac, alpha in product((0, 4, 62), (1, 2, I32[1]))],
        "l2norm": [L2Norm(out_frac=bits, eps=eps) for bits, eps in product((0, 1, 30), (0, 1, I32[1]))],
    }
    return extremes.get(name, []) + [form.op for form in FORMS[name](c)]


_NARROW_SOURCES = (
    (0, 0), (1, 1), (-1, -1), (77, 77), (0, 1), (-1, 0), (-1, 1), (0, 3), (0, 15), (-8, 7), (-99, 0), (0, 99), (1, 99),
    (-99, -1), (100, 300), (-300, -100), (-1, 254), (0, 256), (-129, 127), (-128, 128), (32000, 33000),
    (-33000, -32000),
)  # fmt: skip


@SWEEPS.over(ALL, _NARROW_SOURCES)
def on_a_narrow_source(c: Choices, name: str, span: Span) -> Case:
    """A source of one sign, of one value or of a few invites a constant, a small table or one branch alone."""
    values = [*inside(around(*span, 0), span), *c.integers(3 * _ROW, *span)][: 3 * _ROW]
    return _on_one_input(_at_their_extremes(c, name), span, values, shuffled(c, values))


@SWEEPS.over(SCALING, (3, 5, 9, 12, 17, 33, 65), BLOCK_PARAMETERS)
def one_odd_channel(c: Choices, name: str, channels: int, field: str) -> Case:
    """A test for uniform numbers may look at one vector of them, or at the ends."""
    places = dict.fromkeys((0, 1, channels // 2, channels - 2, channels - 1))
    block = Requant(multiplier=5, shift=2, rounding=c.pick(ROUNDINGS))
    ops = [identity(name, channels, replace(block, **{field: alike_but_one(c, field, channels, at)})) for at in places]
    return _side_by_side(ops, I8, (channels, 1, 4), nonzero(c, 4 * channels, I8))


def _block_with_ties(c: Choices, channels: int, shift: int, multipliers: str | None, shifts: str) -> Requant:
    """An odd multiplier times a power of two leaves a shift of 2 or 3 to round."""
    amounts = [shift + (at % 2 if shifts == "channel" else 0) for at in range(channels)]
    factors = [2 * c.integer(1, 3) + 1 << shift - 2 for _ in range(channels)]
    return Requant(
        multiplier={None: None, "tensor": factors[0], "channel": tuple(factors)}[multipliers],
        shift=tuple(amounts) if shifts == "channel" else shift,
    )


@SWEEPS.over(SCALING, ROUNDINGS, (None, "pre", "post"), (I8, U8))
def ties_in_a_layer(c: Choices, name: str, rounding: int, bias: str | None, span: Span) -> Case:
    """Each layout of a block, at the shifts that exporters write, on enough channels and values for a vector loop."""
    channels, ops = c.pick((8, 16)), []
    layouts = [(None, 2), *product(_KINDS, (c.integer(8, 14), c.integer(15, 16), c.integer(24, 30)))]
    for (multipliers, shift), shifts in product(layouts, _KINDS):
        block = replace(_block_with_ties(c, channels, shift, multipliers, shifts), rounding=rounding)
        op = identity(name, channels, replace(block, **({bias: tuple(c.integers(channels, *I8))} if bias else {})))
        if isinstance(op, Conv):
            op = replace(op, groups=1, weights=tuple(nonzero(c, channels**2, I8)))
        ops.append(op)
    return _on_one_input(ops, span, *[c.integers(_ROW, *span) for _ in range(channels)])


def _tables(c: Choices, count: int, span: Span) -> Iterator[list[int]]:
    lo, hi = span
    slope, edge = (hi - lo) // count - 1 | 1, c.integer(1, count - 1)
    rising = sorted(c.integers(count, lo // 2, hi // 2))
    yield rising
    # These two agree with it at the start, and at the end.
    yield [*rising[: count * 3 // 4], *[hi] * (count - count * 3 // 4)]
    yield [lo if at == 1 else entry for at, entry in enumerate(rising)]
    climbing = [lo // 2 + slope // 4 * at + c.integer(0, slope // 8) for at in range(count)]
    yield from ([*climbing[:-1], climbing[-3]], [climbing[2], *climbing[1:]], [*climbing[:0:-1], climbing[2]])
    line = [lo + slope * at for at in range(count)]
    yield from (line, [*line[:-1], line[-1] - 9 * slope // 10], [line[0] + slope // 2, *line[1:]])
    yield [c.pick((0, 1 << c.integer(0, 13))) for _ in range(count)]
    yield [lo + at if at < edge else hi - count + at for at in range(count)]
    yield [hi - at if at < edge else lo + count - at for at in range(count)]


@SWEEPS.over(["lut16"], range(7, 15), ROUNDINGS, (I16, I32))
def tables(c: Choices, name: str, step: int, rounding: int, span: Span) -> Case:
    """The values lie halfway along the steepest segments and along some others, and anywhere."""
    count, ops, segments = table_length(step), [], []
    for table in _tables(c, count, span):
        ops.append(Lut16(step=step, rounding=rounding, table=tuple(table)))
        segments.append(max(range(count - 1), key=lambda at: abs(table[at + 1] - table[at])))
    segments += [0, 1, count - 2, *c.integers(7, 0, count - 2)]
    values = [DOMAIN[0] + (at << step) + (1 << step - 1) for at in segments]
    return _on_one_input(ops, I16, [*values, *[clip(value + c.integer(-63, 63), I16) for value in values]])


@SWEEPS.over(["lut16"], range(1, 7))
def long_tables(c: Choices, name: str, step: int) -> Case:
    table, values = tuple(c.integers(table_length(step), *I16)), c.integers(4 * _ROW, *DOMAIN)
    ties = [(value >> step << step) + (1 << step - 1) for value in values]
    ops = [Lut16(step=step, rounding=rounding, table=table) for rounding in ROUNDINGS]
    return _on_one_input(ops, I16, [*inside(around(*DOMAIN), I16), *values, *inside(ties, I16)])


# The channels of a source, and the kernel and the pad of a layer on it.
_LAYERS = (
    (1, (1, 7), (0, 3)), (1, (3, 3), (1, 1)), (8, (1, 1), (0, 0)), (8, (3, 3), (1, 1)), (67, (1, 1), (0, 0)),
    (64, (1, 1), (0, 0)),
    (32, (3, 3), (0, 0)), (1, (1, 2), (0, 0)), (2, (2, 2), (1, 1)), (3, (1, 3), (0, 1)), (1, (1, 5), (0, 2)),
)  # fmt: skip
_WEIGHT_SPANS = (
    (-1, 1),
    (-2, 1),
    (-8, 8),
    I8,
    U8,
    signed(12),
    signed(13),
    I16,
    signed(26),
    I32,
    (0, U32_MAX),
    signed(40),
)


def _filters(c: Choices, terms: int, span: Span) -> list[int]:
    """At either end of the range, at both, drawn, negated, mirrored, of sixteen values, and powers of two."""
    drawn, few = nonzero(c, terms, span), nonzero(c, 16, span)
    drawn[c.integer(0, terms - 1)] = span[0]
    powers = inside([sign << bits for bits in range(64) for sign in (1, -1)], span)
    filters = (
        [span[1]] * terms, [span[0]] * terms, [span[end] for end in c.integers(terms, 0, 1)], drawn,
        # The least weight of a type is its own negation there.
        [weight if weight == span[0] else clip(-weight, span) for weight in drawn],
        [drawn[min(at, terms - 1 - at)] for at in range(terms)], [few[at % 16] for at in range(terms)],
        [c.pick(powers) for _ in range(terms - 1)] + [max(powers)],
    )  # fmt: skip
    return [weight for one in filters for weight in one]


@SWEEPS.over(["conv"], _LAYERS, ((0, 1), (0, 15), (-1, 1), I8, U8, I16, (0, (1 << 24) - 1)))
def weights_of_each_type(c: Choices, name: str, layer: tuple[int, Span, Span], span: Span) -> Case:
    """The first columns are all at the top of the range and the next at the bottom, so that sums grow all they can."""
    channels, kernel, pad = layer
    terms, height, width = channels * prod(kernel), kernel[0], 2 * kernel[1] + 4
    convs = [
        Conv(weights=tuple(_filters(c, terms, weights)), out_channels=8, kernel=kernel, pad=pad)
        for weights in _WEIGHT_SPANS
        if terms * magnitude(weights) * magnitude(span) <= I64[1]
    ]
    rest = partial(fill, c, 4, span, c.pick(("ends", "uniform")))
    rows = [[*[span[1]] * kernel[1], *[span[0]] * kernel[1], *rest()] for _ in range(channels * height)]
    return _side_by_side(convs, span, (channels, height, width), [value for row in rows for value in row])
