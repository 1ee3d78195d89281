"""examples/dialect_checker.py with one planted bug: `python -m devkit.dialect_faults NAME`, or `--list` for the names.

A model planted these bugs without sight of the generator. Each has a witness, the smallest request that the model
could construct to expose it; `--check` confirms that every witness does.
"""

import argparse
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from examples import dialect_checker as checker
from examples.dialect_checker import (
    CLAMP,
    FLOOR,
    HALF_EVEN,
    HALF_UP,
    NO_CHECK,
    REQUIRE,
    Add,
    Block,
    Elu,
    Gain,
    Graph,
    Json,
    L2norm,
    Lut16,
    Op,
    Planes,
    Reader,
    Rq,
    Shape,
    Shuffle,
    Sigmoid,
    Span,
    Tensor,
    exp2,
    fits,
    hull,
    need,
    rounded,
)

Witness = tuple[bytes, list[Json]]  # graph bytes, and decodes as a request holds them
Part = TypeVar("Part", bound=type[Op] | type[Graph])

CONV, ADD, RQ, SIGMOID, SHUFFLE, ELU, LUT16, L2NORM, GAIN = range(1, 10)
FRAME = 132  # the bytes of a graph of one input, one node and one output, less the payload


@dataclass(frozen=True)
class Fault:
    sentence: str
    witness: Callable[[], Witness]
    load: type[Graph]

    @property
    def smallest_size(self) -> int:
        data, decodes = self.witness()
        return max(len(data) - FRAME, 0) + sum(len(t["data"]) for d in decodes for t in d["inputs"])

    def request(self) -> Json:
        data, decodes = self.witness()
        return {"id": "witness", "graph": data.hex(), "decodes": decodes}

    def reply(self, request: Json) -> Json:
        return checker.reply(request, self.load)


FAULTS: dict[str, Fault] = {}


def plant(name: str, sentence: str, witness: Callable[[], Witness]) -> Callable[[Part], Part]:
    """Register a subclass of Graph, or of one operator, as a fault."""

    def register(part: Part) -> Part:
        ops = tuple(part if issubclass(part, op) else op for op in Graph.ops)
        load = part if issubclass(part, Graph) else type(part.__name__, (Graph,), {"ops": ops})
        FAULTS[name] = Fault(sentence, witness, load)
        return part

    return register


def wrap(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


# Builders for witnesses


def record(channels: int = 1, check: int = NO_CHECK, lo: int = 0, hi: int = 0) -> bytes:
    return struct.pack("<IBBHqq", channels, 0x80, check, 0, lo, hi)


def within(lo: int, hi: int, channels: int = 1) -> bytes:
    return record(channels, REQUIRE, lo, hi)


PLAIN, I8 = record(), within(-128, 127)


def block(mode: int = FLOOR, shift: int = 0, multiplier: int | None = None, post: int | None = None) -> bytes:
    """A block for one channel."""
    m, b = (b"" if v is None else struct.pack("<i", v) for v in (multiplier, post))
    return bytes([mode, 2 if b else 0, 1 if m else 0, 1, len(m), len(b), 0, 0]) + m + bytes([shift]) + b


def node(op: int, payload: bytes, sources: Sequence[int], result: int) -> bytes:
    return struct.pack(f"<4B{len(sources) + 2}I", op, len(sources), 1, 0, *sources, result, len(payload)) + payload


def graph(
    records: Sequence[bytes],
    nodes: Sequence[bytes],
    declared: Sequence[Span] = ((0, 0),),
    output: int | None = None,
    scalars: int = 0,
) -> bytes:
    """The first tensors are the inputs, one for each entry of `declared`. The last is the default output."""
    header = b"WHG1\1\1\0\0" + struct.pack("<IIHHIQ", len(records), len(nodes), len(declared), 1, scalars, 2**26)
    inputs = [struct.pack("<III20x", tensor, *extents) for tensor, extents in enumerate(declared)]
    outputs = struct.pack("<I", len(records) - 1 if output is None else output)
    return b"".join([header, *inputs, outputs, *records, *nodes])


def single(op: int, payload: bytes, source: bytes = PLAIN, result: bytes = PLAIN, scalars: int = 0) -> bytes:
    """One node, whose every source is the one input."""
    return graph([source, result], [node(op, payload, [0] * Graph.ops[op - 1].arity, 1)], scalars=scalars)


def tensor(data: Sequence[int], shape: Shape | None = None) -> Json:
    return {"data": list(map(str, data)), "shape": list(map(str, shape or (len(data), 1, 1)))}


def decode(*inputs: Json, scalars: Sequence[int] = ()) -> Json:
    return {"inputs": list(inputs), "scalars": list(map(str, scalars))}


def at(*values: int, scalars: Sequence[int] = ()) -> list[Json]:
    """One decode of one position, with a value for each channel."""
    return [decode(tensor(values), scalars=scalars)]


def u32(value: int) -> bytes:
    return struct.pack("<I", value)


def sigmoid(in_frac: int, out_frac: int, mode: int) -> bytes:
    return bytes([in_frac, out_frac, mode, 0])


def lut16(entries: dict[int, int]) -> bytes:
    return struct.pack("<257h", *(entries.get(i, 0) for i in range(257)))


def l2norm(eps: int = 1, out_frac: int = 0, groups: int = 1) -> bytes:
    return struct.pack("<QHH", eps, out_frac, groups)


def gain(least: int, most: int, shift: int = 0) -> bytes:
    return struct.pack("<HHii", 0, shift, least, most)


# add


@plant(
    "add_shared_mode",
    "add rounds its second source in the first block's mode.",
    lambda: (single(ADD, block() + block(HALF_UP, 1), I8), at(1)),
)
class AddSharedMode(Add):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        self.blocks[1].mode = self.blocks[0].mode
        return super().run(sources, scalars)


@plant(
    "add_rounds_once",
    "Where add's blocks have the same mode and the same single shift, it sums the products and rounds once.",
    lambda: (single(ADD, block(shift=1) * 2, I8), at(1)),
)
class AddRoundsOnce(Add):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        a, b = self.blocks
        if a.mode != b.mode or a.shifts != b.shifts or len(a.shifts) > 1:
            return super().run(sources, scalars)
        result = []
        for c, (xs, ys) in enumerate(zip(sources[0].planes, sources[1].planes)):
            (pre_a, mul_a, shift, post_a), (pre_b, mul_b, _, post_b) = a.parameters(c), b.parameters(c)
            sums = [(x + pre_a) * mul_a + (y + pre_b) * mul_b for x, y in zip(xs, ys)]
            result.append([rounded(v, shift, a.mode) + post_a + post_b for v in sums])
        return result


@plant(
    "add_doubles",
    "An add of a tensor to itself with equal multipliers, shifts and modes doubles block A, losing B's bias.",
    lambda: (single(ADD, block() + block(post=1), I8), at(0)),
)
class AddDoubles(Add):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        a, b = self.blocks
        if sources[0] is sources[1] and (a.multipliers, a.shifts, a.mode) == (b.multipliers, b.shifts, b.mode):
            return [[2 * y for y in plane] for plane in a.run(sources[0].planes)]
        return super().run(sources, scalars)


@plant(
    "add_sum_wraps_at_load",
    "The ends of add's interval are summed in 64 bits, so a sum that can leave i64 is not refused.",
    lambda: (single(ADD, block() * 2), []),
)
class AddSumWrapsAtLoad(Add):
    def bounds(self, spans: list[Span]) -> Span:
        return hull([wrap(end, 64) for end in super().bounds(spans)])


# rq


@plant(
    "rq_channels_unread",
    "rq's channel field is not compared with the result's.",
    lambda: (single(RQ, u32(2) + block()), []),
)
class RqChannelsUnread(Rq):
    def parse(self, payload: Reader) -> None:
        payload.take(4)
        self.block = Block(payload, self.channels)


@plant(
    "rq_unit_scale",
    "An rq whose multiplier is 2^shift in every channel becomes a copy, though it has a post bias.",
    lambda: (single(RQ, u32(1) + block(post=1), I8), at(0)),
)
class RqUnitScale(Rq):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        parameters = map(self.block.parameters, range(self.channels))
        if all(pre == 0 and multiplier == 1 << shift for pre, multiplier, shift, _ in parameters):
            return [list(plane) for plane in sources[0].planes]
        return super().run(sources, scalars)


# sigmoid


def logistic(op: Sigmoid, x: int, power: int) -> int:
    u = rounded(2**64 // (2**32 + power), 32 - op.out_frac, op.mode)
    return u if x >= 0 else (1 << op.out_frac) - u


@plant(
    "sigmoid_reflects_first",
    "sigmoid reflects a negative input's quotient before it rounds, not after.",
    lambda: (single(SIGMOID, sigmoid(0, 0, FLOOR)), at(-1)),
)
class SigmoidReflectsFirst(Sigmoid):
    def value(self, x: int) -> int:
        quotient = 2**64 // (2**32 + exp2(abs(x), self.in_frac))
        return rounded(quotient if x >= 0 else 2**32 - quotient, 32 - self.out_frac, self.mode)


@plant(
    "sigmoid_product_wraps",
    "sigmoid multiplies |x| by 47274 in an unsigned 64-bit word.",
    lambda: (single(SIGMOID, sigmoid(62, 30, FLOOR)), at(2**62)),
)
class SigmoidProductWraps(Sigmoid):
    def value(self, x: int) -> int:
        a = (abs(x) * 47274 % 2**64) >> 15
        k, r = divmod((a << 16) >> self.in_frac, 2**16)
        return logistic(self, x, 0 if k > 32 else (2**32 - 43024 * r + ((10256 * r * r) >> 16)) >> k)


@plant(
    "sigmoid_cuts_off_early",
    "sigmoid's exp2 gives 0 from k = 32 on, not from 33, which matters only where r is 0.",
    lambda: (single(SIGMOID, sigmoid(1, 0, FLOOR)), at(45)),
)
class SigmoidCutsOffEarly(Sigmoid):
    def value(self, x: int) -> int:
        k = (abs(x) * 47274) >> (15 + self.in_frac)
        return logistic(self, x, 0 if k >= 32 else exp2(abs(x), self.in_frac))


# shuffle


@plant(
    "shuffle_depth_first",
    "shuffle takes source channels in DepthToSpace's default order, with the result's channel varying fastest.",
    lambda: (single(SHUFFLE, u32(2), record(8), record(2)), at(0, 1, 0, 0, 0, 0, 0, 0)),
)
class ShuffleDepthFirst(Shuffle):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        planes = [plane for c in range(self.channels) for plane in sources[0].planes[c :: self.channels]]
        return super().run([sources[0]._replace(planes=planes)], scalars)


@plant(
    "shuffle_tail",
    "For r = 2 and rows of 8 or more, shuffle goes 8 source columns at a time and leaves the rest of a row 0.",
    lambda: (single(SHUFFLE, u32(2), record(4)), [decode(tensor([0] * 35 + [1], (4, 1, 9)))]),
)
class ShuffleTail(Shuffle):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        planes, width = super().run(sources, scalars), sources[0].width
        if self.r != 2 or width < 8:
            return planes
        return [[y if i % (2 * width) < width // 8 * 16 else 0 for i, y in enumerate(plane)] for plane in planes]


# elu


@plant("elu_ties_away", "elu rounds a tie away from zero.", lambda: (single(ELU, bytes([0, 0, 0, 0])), at(-1)))
class EluTiesAway(Elu):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        return [
            [x if x >= 0 else -rounded(2**32 - exp2(-x, self.frac), 32 - self.frac, HALF_UP) for x in plane]
            for plane in sources[0].planes
        ]


@plant(
    "elu_loose_interval",
    "elu's interval starts at its asymptote, -2^frac, whenever the source can be negative.",
    lambda: (single(ELU, bytes([32, 0, 0, 0]), I8), []),
)
class EluLooseInterval(Elu):
    def bounds(self, spans: list[Span]) -> Span:
        lo, hi = super().bounds(spans)
        return -(1 << self.frac) if spans[0][0] < 0 else lo, hi


# lut16


@plant(
    "lut16_slope_wraps",
    "lut16 holds the difference of two entries in an i16.",
    lambda: (single(LUT16, lut16({128: -32768}), I8), at(1)),
)
class Lut16SlopeWraps(Lut16):
    def value(self, x: int) -> int:
        i, f = divmod(x + 32768, 256)
        if f == 0:
            return self.table[i]
        return self.table[i] + rounded(wrap(self.table[i + 1] - self.table[i], 16) * f, 8, HALF_UP)


@plant(
    "lut16_domain_is_i16",
    "lut16 takes its domain for i16, so it refuses an interval that ends at +32768.",
    lambda: (single(LUT16, lut16({}), within(0, 32768)), []),
)
class Lut16DomainIsI16(Lut16):
    def bounds(self, spans: list[Span]) -> Span:
        need(fits(16, spans[0]))
        return hull(self.table)


@plant(
    "lut16_interval_misses_last",
    "lut16's interval comes from the first 256 of its 257 entries.",
    lambda: (single(LUT16, lut16({256: 1}), I8, within(1, 1)), []),
)
class Lut16IntervalMissesLast(Lut16):
    def bounds(self, spans: list[Span]) -> Span:
        super().bounds(spans)
        return hull(self.table[:256])


# l2norm


@plant("l2norm_truncates", "l2norm's division rounds toward zero.", lambda: (single(L2NORM, l2norm(), I8), at(-1)))
class L2normTruncates(L2norm):
    def quotient(self, x: int, norm: int) -> int:
        return super().quotient(x, norm) if x >= 0 else -super().quotient(-x, norm)


@plant(
    "l2norm_double_root",
    "l2norm takes its square root in double precision and does not correct it.",
    lambda: (single(L2NORM, l2norm()), at(2**55 - 1)),
)
class L2normDoubleRoot(L2norm):
    def norm(self, column: Sequence[int]) -> int:
        return int(math.sqrt((self.eps + sum(x * x for x in column)) << 32))


@plant(
    "l2norm_limit_ignores_groups",
    "l2norm's limit at load counts the squares of all channels, not of one group.",
    lambda: (single(L2NORM, l2norm(groups=2), record(2), record(2)), []),
)
class L2normLimitIgnoresGroups(L2norm):
    def bounds(self, spans: list[Span]) -> Span:
        need(self.eps + self.channels * max(x * x for x in spans[0]) < 2**127)
        return super().bounds(spans)


# gain and scalars


@plant(
    "gain_product_wraps",
    "At decode, gain forms x * s in 64 bits.",
    lambda: (single(GAIN, gain(2, 2, shift=1), scalars=1), at(2**62, scalars=[2])),
)
class GainProductWraps(Gain):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        s = scalars[self.index]
        need(self.least <= s <= self.most, "field_range")
        return [[rounded(wrap(x * s, 64), self.shift, HALF_EVEN) for x in plane] for plane in sources[0].planes]


@plant(
    "gain_two_corners",
    "gain's interval comes from lo * least and hi * most alone.",
    lambda: (single(GAIN, gain(-1, 0), within(0, 1), within(-1, -1), scalars=1), []),
)
class GainTwoCorners(Gain):
    def bounds(self, spans: list[Span]) -> Span:
        return hull([self.scale(spans[0][0], self.least), self.scale(spans[0][1], self.most)])


@plant(
    "gain_narrows_scalar",
    "gain narrows its scalar to i32 before it tests the range.",
    lambda: (single(GAIN, gain(0, 0), scalars=1), at(0, scalars=[2**32])),
)
class GainNarrowsScalar(Gain):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        return super().run(sources, [wrap(s, 32) for s in scalars])


@plant(
    "gain_remembers_refused_scalar",
    "gain tests its scalar only when it changes, and remembers a refused one too.",
    lambda: (single(GAIN, gain(0, 0), scalars=1), at(0, scalars=[1]) * 2),
)
class GainRemembersRefusedScalar(Gain):
    last: int | None = None

    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        s = scalars[self.index]
        if s != self.last:
            self.last = s
            need(self.least <= s <= self.most, "field_range")
        return [[self.scale(x, s) for x in plane] for plane in sources[0].planes]


@plant(
    "scalars_surplus",
    "A graph that has scalars accepts a decode with too many.",
    lambda: (single(SHUFFLE, u32(1), scalars=1), at(0, scalars=[0, 0])),
)
class ScalarsSurplus(Graph):
    def shapes(self, given: list[Shape], scalars: list[int]) -> dict[int, Shape]:
        return super().shapes(given, scalars[: self.scalar_count] if self.scalar_count else scalars)


@plant(
    "scalars_sixteen", "A graph with exactly 16 scalars is refused.", lambda: (single(SHUFFLE, u32(1), scalars=16), [])
)
class ScalarsSixteen(Graph):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        need(self.scalar_count < 16)


# Nodes with two sources


class AddInPlace(Add):
    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        result = super().run(sources, scalars)
        sources[0].planes[:] = result
        return result


@plant(
    "sources_overwritten",
    "An add that is its first source's last reader works in place, even if that source is a graph output.",
    lambda: (graph([I8, PLAIN], [node(ADD, block() * 2, [0, 0], 1)], output=0), at(1)),
)
class SourcesOverwritten(Graph):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        last_reader = {t: op for op, sources, _ in self.nodes for t in sources}
        for op, sources, _ in self.nodes:
            if isinstance(op, Add) and last_reader[sources[0]] is op:
                op.__class__ = AddInPlace


class AddOfFirstShape(Add):
    def extent(self, axis: int, sizes: list[int]) -> int:
        return sizes[0]


@plant(
    "sources_compared_by_count",
    "At decode, add compares its sources' element counts, not their shapes.",
    lambda: (
        graph([I8, I8, PLAIN], [node(ADD, block() * 2, [0, 1], 2)], declared=[(0, 0), (0, 0)]),
        [decode(tensor([0, 0], (1, 1, 2)), tensor([0, 0], (1, 2, 1)))],
    ),
)
class SourcesComparedByCount(Graph):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        for op, _, _ in self.nodes:
            if isinstance(op, Add):
                op.__class__ = AddOfFirstShape

    def shapes(self, given: list[Shape], scalars: list[int]) -> dict[int, Shape]:
        shapes = super().shapes(given, scalars)
        for _, sources, _ in self.nodes:
            need(len({math.prod(shapes[t]) for t in sources}) == 1, "geometry_mismatch")
        return shapes


# Declared extents


@plant(
    "extents_from_one_source",
    "At load, an axis is carried through an add where only one source has it declared.",
    lambda: (
        graph(
            [I8, I8, PLAIN, PLAIN],
            [
                node(ADD, block() * 2, [0, 1], 2),
                node(CONV, struct.pack("<9I", 1, 2, 1, 1, 1, 0, 0, 1, 1) + block() + bytes(2), [2], 3),
            ],
            declared=[(1, 0), (0, 0)],
        ),
        [],
    ),
)
class ExtentsFromOneSource(Graph):
    def check_extents(self) -> None:
        for axis in range(2):
            known = {t: declared[axis] for t, declared in self.inputs.items() if declared[axis]}
            for op, sources, result in self.nodes:
                if sizes := [known[t] for t in sources if t in known]:
                    known[result] = op.extent(axis, sizes)
                    need(known[result] > 0)


@plant(
    "extents_skip_shuffle",
    "At load, declared extents pass through a shuffle without growing.",
    lambda: (
        graph(
            [within(0, 0, channels=4), PLAIN, PLAIN],
            [
                node(SHUFFLE, u32(2), [0], 1),
                node(CONV, struct.pack("<9I", 1, 2, 1, 1, 1, 0, 0, 1, 1) + block() + bytes(2), [1], 2),
            ],
            declared=[(1, 0)],
        ),
        [],
    ),
)
class ExtentsSkipShuffle(Graph):
    def check_extents(self) -> None:
        for axis in range(2):
            known = {t: declared[axis] for t, declared in self.inputs.items() if declared[axis]}
            for op, sources, result in self.nodes:
                if all(t in known for t in sources):
                    sizes = [known[t] for t in sources]
                    known[result] = sizes[0] if isinstance(op, Shuffle) else op.extent(axis, sizes)
                    need(known[result] > 0)


# acc32


@plant(
    "acc32_first_block_only",
    "Only add's first block is held to the acc32 keys.",
    lambda: (single(ADD, block() + block(shift=64), I8), []),
)
class Acc32FirstBlockOnly(Add):
    def bounds(self, spans: list[Span]) -> Span:
        span = super().bounds(spans)
        self.acc32 = self.blocks[0].acc32
        return span


@plant(
    "acc32_eps_unsigned",
    "The acc32 key takes any eps that fits a u32.",
    lambda: (single(L2NORM, l2norm(eps=2**31), I8), []),
)
class Acc32EpsUnsigned(L2norm):
    def parse(self, payload: Reader) -> None:
        super().parse(payload)
        self.acc32 = self.eps < 2**32


@plant(
    "acc32_gain_after_clamp",
    "A gain's result is held to i32 only after its clamp.",
    lambda: (single(GAIN, gain(2, 2), within(0, 2**30), record(1, CLAMP, 0, 1), scalars=1), []),
)
class Acc32GainAfterClamp(Graph):
    def check_bounds(self) -> None:
        spans = {t: self.records[t].bounds(checker.I64) for t in self.inputs}
        self.acc32 = all(fits(32, span) for span in spans.values())
        for op, sources, result in self.nodes:
            span = op.bounds([spans[t] for t in sources])
            need(fits(64, span))
            spans[result] = self.records[result].bounds(span)
            self.acc32 &= op.acc32 and self.records[result].check != REQUIRE and fits(32, spans[result])
            self.acc32 &= isinstance(op, Gain) or fits(32, span)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m devkit.dialect_faults", description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("name", nargs="?", choices=FAULTS, metavar="NAME", help="serve requests with this bug")
    choice.add_argument("--list", action="store_true", help="print the names")
    choice.add_argument("--check", action="store_true", help="confirm that each witness exposes its bug")
    arguments = parser.parse_args()
    if arguments.list:
        print("\n".join(FAULTS))
    elif arguments.check:
        hidden = [name for name, f in FAULTS.items() if f.reply(f.request()) == checker.reply(f.request())]
        if hidden:
            raise SystemExit(f"the witness does not expose: {', '.join(hidden)}")
        print(f"each of {len(FAULTS)} witnesses exposes its bug")
    else:
        checker.main(FAULTS[arguments.name].load)


if __name__ == "__main__":
    main()
