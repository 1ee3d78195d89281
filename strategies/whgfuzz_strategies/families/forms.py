"""The simple forms of each operator that a graph compiler has rules for. Each keeps its source's two channels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.arrays import values_of
from whgfuzz_oracle.graph import Check, Clamp, Graph, GraphBuilder
from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Operator, Requant, Rq, Sigmoid
from whgfuzz_oracle.ops.lut16 import DOMAIN
from whgfuzz_oracle.values import Tensor

from ..choices import Choices, SeededChoices
from ..equivalences import identity
from ..numbers import I8, I16, nonzero
from ..special.palette import Palette
from .parts import ROUNDINGS, window

CHANNELS, HEIGHT, WIDTH = 2, 2, 8


class Form(NamedTuple):
    op: Operator
    check: Clamp | None = None

    def added(self, builder: GraphBuilder, source: int) -> int:
        return builder.node(self.op, source, check=self.check)


def _scalings(c: Choices) -> list[Form]:
    odd, offsets = c.pick((3, 5, 7)), tuple(nonzero(c, CHANNELS, (-99, 99)))
    blocks = [
        *[Requant(multiplier=factor) for factor in (-1, c.pick((2, 4, 8)), odd, -odd, (odd, -2), (2, odd))],
        *[Requant(shift=c.integer(1, 2), rounding=rounding) for rounding in ROUNDINGS],
        Requant(shift=8, rounding=1),
        Requant(multiplier=odd, shift=2, rounding=c.integer(1, 2)),
        Requant(multiplier=-1, shift=c.integer(1, 2)),
        Requant(multiplier=(odd, -odd - 2), shift=(2, 3), rounding=2, post=(offsets[0] | 1, offsets[1] | 1)),
        Requant(pre=offsets),
        Requant(post=offsets[:1] * CHANNELS),
        Requant(),
    ]
    low, high = -c.integer(9, 40), c.integer(9, 40)
    clamps = Clamp(0, I16[1]), Clamp(low, high), Clamp(high + 40, 120), Clamp(-120, low - 40)
    # Its results lie on a table's knots, but for a bias or a clamp.
    aligned = Requant(multiplier=1 << 13)
    return [
        *[Form(Rq(block)) for block in blocks],
        *[Form(Rq(Requant()), clamp) for clamp in clamps],
        Form(Rq(replace(aligned, post=offsets))),
        Form(Rq(aligned), Clamp(333 * low, 333 * high)),
    ]


def _convs(c: Choices) -> list[Form]:
    def dense(kernel: int = 1, stride: int = 1) -> Conv:
        return window(c, (kernel, kernel), (stride, stride), (kernel // 2, kernel // 2), CHANNELS)

    offsets, passing = tuple(nonzero(c, CHANNELS, (-999, 999))), identity("conv", CHANNELS)
    depthwise = Conv(weights=tuple(nonzero(c, 6, (-9, 9))), out_channels=2, groups=2, kernel=(1, 3), pad=(0, 1))
    odd = c.pick((3, 5, 7))
    usual = Requant(multiplier=c.integer(65, 127), shift=14, rounding=c.pick(ROUNDINGS), pre=offsets)
    return [
        Form(replace(dense(), weights=tuple(nonzero(c, CHANNELS**2, (-400, 400))))),
        Form(dense(), Clamp(0, I16[1])),
        Form(replace(dense(), requant=Requant(shift=c.integer(1, 2)))),
        Form(replace(dense(), requant=Requant(multiplier=3, shift=2, rounding=1))),
        Form(replace(dense(), requant=Requant(shift=2, rounding=2, post=(offsets[0] | 1, offsets[1])))),
        Form(replace(dense(), requant=Requant(post=offsets))),
        Form(replace(dense(3), requant=usual), Clamp(c.pick((0, I8[0])), I8[1])),
        Form(dense(3, 2)),
        Form(replace(dense(), weights=tuple(nonzero(c, 8, I8)), kernel=(1, 2))),
        Form(depthwise),
        Form(replace(dense(), weights=tuple(c.integers(CHANNELS**2, 1, 9)))),
        Form(replace(dense(), weights=tuple(c.integers(CHANNELS**2, 1, 9)), requant=Requant(multiplier=-odd, shift=1))),
        Form(dense(1, 2)),
        Form(replace(passing, stride=(1, 3))),
        Form(replace(passing, pad=(0, 1))),
        Form(replace(dense(), weights=(0, 1, 1, 0))),
        # One more column of padding leaves its extents as they are.
        Form(dense(3, 5)),
    ]


def _tables(c: Choices) -> list[Form]:
    knots, rounding = range(DOMAIN[0], DOMAIN[1] + 1, 1 << 13), c.pick(ROUNDINGS)
    rising = sorted(c.integers(len(knots), *I16))
    tables = knots, [max(knot, 0) // 3 for knot in knots], rising, c.integers(len(knots), *I16)
    return [Form(Lut16(step=13, table=tuple(table), rounding=rounding)) for table in tables]


def _sigmoids(c: Choices) -> list[Form]:
    fracs = (0, c.pick((12, 15))), (c.integer(3, 5), 7), (c.integer(7, 10), 8), (c.integer(8, 10), 15), (0, 30), (7, 15)
    return [Form(Sigmoid(in_frac=in_frac, out_frac=out_frac)) for in_frac, out_frac in fracs]


def _elus(c: Choices) -> list[Form]:
    forms = (0, c.integer(999, 9999)), (5, 1 << 5), (c.integer(6, 10), c.integer(99, 9999)), (4, 0), (7, 100)
    return [Form(Elu(in_frac=in_frac, alpha=alpha)) for in_frac, alpha in forms]


def _norms(c: Choices) -> list[Form]:
    return [Form(L2Norm(out_frac=out_frac, eps=eps)) for out_frac, eps in ((7, 0), (15, 0), (15, c.integer(1, 99)))]


FORMS = {"conv": _convs, "rq": _scalings, "lut16": _tables, "sigmoid": _sigmoids, "elu": _elus, "l2norm": _norms}
FORM_COUNTS = {name: len(forms(SeededChoices())) for name, forms in FORMS.items()}


def span_for(c: Choices, *names: str) -> Span:
    """Bytes, unless a table is to read the values much as they are. Some then lie outside its domain."""
    is_wide = names[0] == "lut16" or names == ("rq", "lut16")
    return c.pick((I16, (-1 << 16, 1 << 16))) if is_wide else I8


def frame(c: Choices, span: Span, height: int = HEIGHT) -> Tensor:
    values = Palette(c, at_corners=False).values(CHANNELS, height * WIDTH, span)
    return Tensor((CHANNELS, height, WIDTH), values_of(values))


def chains_on_one_input(chains: Iterable[Sequence[Form]], check: Check) -> Graph:
    builder, results = GraphBuilder(), []
    source = builder.input(CHANNELS, check=check)
    for chain in chains:
        results.append(source)
        for form in chain:
            results[-1] = form.added(builder, results[-1])
    return builder.finish(*results)
