"""Every simple form of a node in each situation that a graph compiler looks for. Chance seldom pairs the two."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array, to_array
from whgfuzz_oracle.graph import Clamp, Graph, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64, Span, hull
from whgfuzz_oracle.model import load_parsed
from whgfuzz_oracle.ops import Conv, Operator, Requant, Rq
from whgfuzz_oracle.values import Case, Decode, Tensor

from ..choices import Choices
from ..draft import Draft
from ..equivalences import identity
from ..numbers import I8
from ..rewriting import with_check
from ..space import PLAIN
from .family import Family
from .forms import CHANNELS, FORM_COUNTS, FORMS, HEIGHT, WIDTH, Form, chains_on_one_input, frame, span_for
from .intervals import pinned
from .parts import ALL, ROUNDINGS, case_of, one_node, values_at, variants

PEEPHOLES = Family(
    "peephole",
    "Catches a rewrite of simple nodes that merges, drops or moves what it must not.",
    default=False,
    is_searched=True,
)

_MOST_CHAINS = 8
_TWISTS = "unsigned", "never positive", "clamp between"


def _side_by_side(c: Choices, span: Span, chains: Sequence[Sequence[Form]]) -> Case:
    return case_of(chains_on_one_input(chains, Require(*span)), Decode((frame(c, span),)))


def _interval_of(op: Operator, source: Span) -> Span:
    return load_parsed(one_node(op, CHANNELS, source)).bounds.intervals[1]


def _clamped(c: Choices, form: Form, span: Span) -> Form:
    """At odd values well inside its interval."""
    lo, hi = _interval_of(form.op, span)
    cuts = [(hi - lo) // c.integer(3, 7) for _ in range(2)]
    return Form(form.op, Clamp(*hull((lo + cuts[0] | 1, hi - cuts[1] | 1))))


def one_after_another(c: Choices, first: str, second: str, start: int, step: int, is_twisted: bool) -> Case:
    """The chains of one graph start with unlike nodes, since a runtime would merge equal ones and then fuse nothing."""
    firsts, seconds, span = FORMS[first](c)[start : start + _MOST_CHAINS], FORMS[second](c), span_for(c, first, second)
    twist = c.pick(_TWISTS) if is_twisted else ""
    if twist == "clamp between":
        firsts = [_clamped(c, form, span) for form in firsts]
    chains = [(form, seconds[(at + step) % len(seconds)]) for at, form in enumerate(firsts, start)]
    return _side_by_side(c, {"unsigned": (0, 2 * span[1] + 1), "never positive": (span[0], 0)}.get(twist, span), chains)


def _other_blocks(block: Requant) -> Iterator[Requant]:
    yield from (replace(block, rounding=rounding) for rounding in ROUNDINGS if rounding != block.rounding)
    yield replace(block, shift=(block.shifts[0], block.shifts[-1] + 1))
    yield replace(block, multiplier=(1 if block.multiplier is None else block.multipliers[0], 9))
    yield replace(block, pre=block.post, post=block.pre)
    yield replace(block, pre=None, post=(block.post[0] if block.post else 0, 1))


def _near_copies(op: Operator) -> Iterator[Operator]:
    if not isinstance(op, Conv | Rq):
        yield from variants(op)
        return
    yield from (replace(op, requant=block) for block in _other_blocks(op.requant))
    if isinstance(op, Conv):
        yield replace(op, weights=(*op.weights[:-1], op.weights[-1] ^ 1))
        yield replace(op, stride=(op.stride[0], op.stride[1] + 1))
        yield replace(op, pad=(op.pad[0], op.pad[1] + 1))


def beside_near_copies(c: Choices, name: str, index: int) -> Iterator[Case]:
    """A copy has one number changed, or only its check. Either of the two may come first."""
    form = FORMS[name](c)[index]
    copies = [Form(op, form.check) for op in _near_copies(form.op) if op != form.op]
    clamped = Form(form.op, None if form.check else Clamp(3, 4))
    clamps = [Form(form.op, Clamp(*span)) for span in ((0, 3), (0, 99), (-99, 99))]
    for forms in [form, *copies, clamped], [clamped, form], clamps, clamps[::-1]:
        yield _side_by_side(c, span_for(c, name), [[one] for one in forms])


def with_close_clamps(c: Choices, name: str, index: int) -> Iterator[Case]:
    """Each cuts one value from an end of the interval, which the inputs do their best to attain."""
    op, span = FORMS[name](c)[index].op, (-1 << 15, 1 << 15) if name == "lut16" else I8
    knots = [span[0] + (span[1] - span[0]) * at // 8 for at in range(9)]
    rows = [*knots, *span, *span[::-1], 0, 0, span[0]], [*knots, *span[::-1], *span, *span, 0]
    decode = Decode((Tensor((CHANNELS, HEIGHT, WIDTH), (*rows[0], *rows[1])),))
    lo, hi = _interval_of(op, span)
    for clamp in Clamp(lo, max(hi - 1, lo)), Clamp(min(lo + 1, hi), hi):
        yield case_of(one_node(op, CHANNELS, span, clamp), decode)


def with_its_sources_check(c: Choices, name: str, index: int) -> Iterator[Case]:
    """A check that is made twice may seem to be made once too often."""
    op = FORMS[name](c)[index].op
    for kind, span in product((Clamp, Require), ((-9, 9), I8, (0, 99))):
        yield case_of(one_node(op, CHANNELS, kind(*span), kind(*span)), Decode((frame(c, span),)))


def with_a_dead_channel(c: Choices, name: str, cause: str, dead: int, limit: Span) -> Iterator[Case]:
    """Its values hardly matter, but its accumulator and its bias still count towards the limits."""

    def in_channels(usual: int, of_the_dead: int) -> tuple[int, ...]:
        return tuple([of_the_dead if at == dead else usual for at in range(3)])

    block = {"multiplier": Requant(multiplier=in_channels(3, 0)), "shift": Requant(shift=in_channels(1, 63))}
    weights = in_channels(5, 0 if cause == "weights" else 1)
    plain = Conv(weights=weights, out_channels=3, requant=block.get(cause, Requant(multiplier=2)))
    for op in (
        replace(plain, weights=in_channels(5, limit[1] // 99)),
        replace(plain, requant=replace(plain.requant, pre=in_channels(1, limit[1] - 9))),
        replace(plain, requant=replace(plain.requant, post=in_channels(1, 9999))),
    ):
        draft = Draft(c, PLAIN, limit_bits=64)
        draft.add(op, draft.add_input((1, 1, 1), Require(*I8)))
        yield case_of(draft.finish())
    yield from pinned(draft)


def _ignoring(c: Choices) -> list[list[Form]]:
    """Chains that need nothing from the last channel's odd rows and columns."""
    first_only, both = Conv(weights=(3, 0, -2, 0), out_channels=2), Conv(weights=(3, 5, -2, 7), out_channels=2)
    return [
        [Form(replace(both, stride=(2, 2)))],
        [Form(replace(identity("conv", CHANNELS), stride=c.pick(((1, 2), (2, 1)))))],
        [Form(first_only)],
        [Form(replace(both, weights=(0, 0, 0, 0), requant=Requant(post=(1, 2))))],
        [Form(Rq(Requant(multiplier=(3, 0))))],
        [Form(Rq(Requant(shift=40, rounding=1)))],
        [Form(Rq(Requant()), Clamp(7, 7))],
    ]


def _leaning_on_the_last_channel(c: Choices, name: str) -> Operator:
    """A stray value there shows most in the result's last channel."""
    return Conv(weights=(3, 1, -2, 7), out_channels=2) if name == "conv" else FORMS[name](c)[2].op


def _with_one_stray(c: Choices, graph: Graph, tensor: int, span: Span) -> tuple[Graph, Decode, Decode] | None:
    """A require on the tensor, a frame that meets it, and one that misses it only where `_ignoring` does not look."""
    for _ in range(40):
        good = np.full((CHANNELS, 9, WIDTH), c.integer(*span) // 4) + to_array(frame(c, (-1, 1), 9))
        bad = good.copy()
        bad[-1, 1, 1] = c.pick((*span, c.integer(*span)))
        decodes = Decode((from_array(good),)), Decode((from_array(bad),))
        usual, strayed = (np.array(values_at(graph, one, tensor)).reshape(CHANNELS, -1) for one in decodes)
        lo, hi = hull([*usual.ravel().tolist(), *strayed[0].tolist()])
        if strayed.min() < lo or strayed.max() > hi:
            return with_check(graph, tensor, Require(*((lo, I64[1]) if strayed.min() < lo else (I64[0], hi)))), *decodes
    return None


def behind_a_require(c: Choices, name: str, reader: int) -> Iterator[Case]:
    """Work that no output needs can still refuse the decode. A reader below 0 stands for so many unread nodes."""
    builder, span = GraphBuilder(), span_for(c, name)
    source = builder.input(CHANNELS, check=Require(*span))
    fed = builder.node(identity(name if name == "conv" else "rq", CHANNELS), source) if reader == -2 else source
    guarded = result = builder.node(_leaning_on_the_last_channel(c, name), fed)
    for form in _ignoring(c)[reader] if reader >= 0 else [FORMS[name](c)[0]]:
        result = form.added(builder, result if reader >= 0 else source)
    if found := _with_one_stray(c, builder.finish(result), guarded, span):
        graph, good, bad = found
        yield case_of(graph, bad, good, bad, bad)


for _first, _second in product(ALL, ALL):
    _starts = range(0, FORM_COUNTS[_first], _MOST_CHAINS)
    PEEPHOLES.over([_first], [_second], _starts, range(FORM_COUNTS[_second]), (False, True))(one_after_another)
for _name, _builder in product(ALL, (beside_near_copies, with_close_clamps, with_its_sources_check)):
    PEEPHOLES.over([_name], range(FORM_COUNTS[_name]))(_builder)
PEEPHOLES.over(["conv"], ("multiplier", "shift", "weights"), range(3), (I32, I64))(with_a_dead_channel)
PEEPHOLES.over(ALL, range(-2, 7))(behind_a_require)
