"""The example dialect (docs/dialect.md) as a target: one JSON request a line in, one JSON reply a line out.

A model wrote this from the dialect's description, without sight of the spec file, so that the two check each other.
It needs only the standard library, and all its arithmetic is on exact integers.
"""

import json
import struct
import sys
from collections.abc import Iterable, Sequence
from math import isqrt, prod
from operator import mul
from typing import Any, NamedTuple

Json = dict[str, Any]
Span = tuple[int, int]
Shape = tuple[int, ...]
Planes = list[list[int]]  # one row-major list for each channel

NO_CHECK, CLAMP, REQUIRE = range(3)
FLOOR, HALF_UP, HALF_EVEN = range(3)
I64 = (-(2**63), 2**63 - 1)
# A few bytes of graph can ask for gigabytes, so a request is skipped if its nodes would make more values than this.
MAX_VALUES = 2**22


class Refusal(Exception):
    """Its argument is the refusal code."""


def need(condition: bool, code: str = "model_mismatch") -> None:
    if not condition:
        raise Refusal(code)


def fits(bits: int, values: Iterable[int]) -> bool:
    limit = 1 << (bits - 1)
    return all(-limit <= v < limit for v in values)


def hull(values: Sequence[int]) -> Span:
    return min(values), max(values)


def rounded(value: int, shift: int, mode: int) -> int:
    if mode == FLOOR or shift == 0:
        return value >> shift
    half = 1 << (shift - 1)
    q = (value + half) >> shift
    if mode == HALF_EVEN and (q << shift) - value == half:
        return q - q % 2
    return q


def exp2(a: int, frac: int) -> int:
    a = (a * 47274) >> 15
    k = a >> frac
    r = ((a - (k << frac)) << 16) >> frac
    return 0 if k > 32 else (2**32 - 43024 * r + ((10256 * r * r) >> 16)) >> k


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        need(size <= len(self.data) - self.at)
        self.at += size
        return self.data[self.at - size : self.at]

    def fields(self, layout: str) -> tuple[int, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def signed(self, count: int, width: int) -> list[int]:
        data = self.take(count * width)
        return [int.from_bytes(data[i : i + width], "little", signed=True) for i in range(0, len(data), width)]

    def expect(self, constant: bytes) -> None:
        need(self.take(len(constant)) == constant)

    def finish(self) -> None:
        need(self.at == len(self.data))


class Block:
    """A requantisation block. A parameter that all channels share is kept once, as there may be 2^32 - 1 of them."""

    def __init__(self, payload: Reader, channels: int) -> None:
        self.mode, bias_kind, multiplier_kind, shift_kind, multiplier_bytes, bias_bytes = payload.fields("6B")
        payload.expect(bytes(2))
        need(self.mode <= 2 and bias_kind <= 2 and multiplier_kind <= 2 and shift_kind in (1, 2))
        need(multiplier_bytes in ((4, 8) if multiplier_kind else (0,)))
        need(bias_bytes in ((4, 8) if bias_kind else (0,)))
        count = {1: 1, 2: channels}
        self.multipliers = payload.signed(count[multiplier_kind], multiplier_bytes) if multiplier_kind else [1]
        self.shifts = list(payload.take(count[shift_kind]))
        self.pre = payload.signed(channels, bias_bytes) if bias_kind == 1 else [0]
        self.post = payload.signed(channels, bias_bytes) if bias_kind == 2 else [0]
        need(max(self.shifts) <= 127)
        self.acc32 = max(self.shifts) <= 63 and fits(32, self.multipliers + self.pre + self.post)

    def parameters(self, channel: int) -> list[int]:
        return [p[channel % len(p)] for p in (self.pre, self.multipliers, self.shifts, self.post)]

    def bounds(self, accumulators: list[Span]) -> Span:
        """The result's hull, from one span for each channel or one for all."""
        ends: list[int] = []
        for c in range(max(len(p) for p in (accumulators, self.pre, self.multipliers, self.shifts, self.post))):
            pre, multiplier, shift, post = self.parameters(c)
            for acc in accumulators[c % len(accumulators)]:
                q = rounded((acc + pre) * multiplier, shift, self.mode)
                need(fits(64, (acc, acc + pre, q, q + post)))
                self.acc32 &= fits(32, (acc, acc + pre, q))
                ends.append(q + post)
        return hull(ends)

    def run(self, planes: Planes) -> Planes:
        result = []
        for c, plane in enumerate(planes):
            pre, multiplier, shift, post = self.parameters(c)
            result.append([rounded((acc + pre) * multiplier, shift, self.mode) + post for acc in plane])
        return result


class Tensor(NamedTuple):
    height: int
    width: int
    planes: Planes


class Op:
    """The defaults are those of a pointwise operator with one source."""

    arity = 1
    acc32 = True  # the operator's own keys; settled once bounds() has run

    def __init__(self, payload: Reader, source_channels: list[int], channels: int, scalars: int) -> None:
        self.source_channels, self.channels, self.scalar_count = source_channels, channels, scalars
        self.parse(payload)
        payload.finish()
        need(self.channels_agree())

    def parse(self, payload: Reader) -> None:
        raise NotImplementedError

    def channels_agree(self) -> bool:
        return all(c == self.channels for c in self.source_channels)

    def extent(self, axis: int, sizes: list[int]) -> int:
        """The result's size along one axis, or 0 if the sources' sizes do not fit."""
        return sizes[0] if len(set(sizes)) == 1 else 0

    def bounds(self, spans: list[Span]) -> Span:
        raise NotImplementedError

    def value(self, x: int) -> int:
        raise NotImplementedError

    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        return [[self.value(x) for x in plane] for plane in sources[0].planes]


class Conv(Op):
    def parse(self, payload: Reader) -> None:
        (channels,) = payload.fields("I")
        self.kernel, self.stride, self.pad = (payload.fields("II") for _ in range(3))
        self.groups, width = payload.fields("II")
        need(channels == self.channels and min(*self.kernel, *self.stride, self.groups) >= 1 and width in (1, 2, 4, 8))
        need(self.channels_agree())
        self.block = Block(payload, channels)
        taps = self.source_channels[0] // self.groups * prod(self.kernel)
        self.filters = [payload.signed(taps, width) for _ in range(channels)]

    def channels_agree(self) -> bool:
        return self.source_channels[0] % self.groups == 0 and self.channels % self.groups == 0

    def starts(self, axis: int, size: int) -> range:
        """Where each window begins, counted from the unpadded input's first element."""
        return range(-self.pad[axis], size + self.pad[axis] - self.kernel[axis] + 1, self.stride[axis])

    def extent(self, axis: int, sizes: list[int]) -> int:
        slack = sizes[0] + 2 * self.pad[axis] - self.kernel[axis]
        return slack // self.stride[axis] + 1 if slack >= 0 else 0

    def bounds(self, spans: list[Span]) -> Span:
        lo, hi = hull([*spans[0], 0]) if any(self.pad) else spans[0]
        accumulators = []
        for weights in self.filters:
            plus, minus = sum(w for w in weights if w > 0), sum(w for w in weights if w < 0)
            accumulators.append((plus * lo + minus * hi, plus * hi + minus * lo))
        span = self.block.bounds(accumulators)
        self.acc32 = self.block.acc32 and all(fits(32, weights) for weights in self.filters)
        return span

    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        height, width, planes = sources[0]
        # Padding can be far too large to build, so every padded position reads one extra zero, at index -1.
        planes = [[*plane, 0] for plane in planes]
        ins, outs = len(planes) // self.groups, self.channels // self.groups
        sums: Planes = [[] for _ in self.filters]
        for top in self.starts(0, height):
            for left in self.starts(1, width):
                window = [
                    i * width + j if 0 <= i < height and 0 <= j < width else -1
                    for i in range(top, top + self.kernel[0])
                    for j in range(left, left + self.kernel[1])
                ]
                for g in range(self.groups):
                    patch = [plane[at] for plane in planes[g * ins : (g + 1) * ins] for at in window]
                    for c in range(g * outs, (g + 1) * outs):
                        sums[c].append(sum(map(mul, self.filters[c], patch)))
        return self.block.run(sums)


class Add(Op):
    arity = 2

    def parse(self, payload: Reader) -> None:
        self.blocks = [Block(payload, self.channels) for _ in range(2)]

    def bounds(self, spans: list[Span]) -> Span:
        a, b = (block.bounds([span]) for block, span in zip(self.blocks, spans))
        self.acc32 = all(block.acc32 for block in self.blocks)
        return a[0] + b[0], a[1] + b[1]

    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        a, b = (block.run(source.planes) for block, source in zip(self.blocks, sources))
        return [[x + y for x, y in zip(p, q)] for p, q in zip(a, b)]


class Rq(Op):
    def parse(self, payload: Reader) -> None:
        need(payload.fields("I") == (self.channels,))
        self.block = Block(payload, self.channels)

    def bounds(self, spans: list[Span]) -> Span:
        span = self.block.bounds(spans)
        self.acc32 = self.block.acc32
        return span

    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        return self.block.run(sources[0].planes)


class Sigmoid(Op):
    def parse(self, payload: Reader) -> None:
        self.in_frac, self.out_frac, self.mode, reserved = payload.fields("4B")
        need(self.in_frac <= 62 and self.out_frac <= 30 and self.mode <= 2 and reserved == 0)

    def bounds(self, spans: list[Span]) -> Span:
        return 0, 1 << self.out_frac

    def value(self, x: int) -> int:
        u = rounded(2**64 // (2**32 + exp2(abs(x), self.in_frac)), 32 - self.out_frac, self.mode)
        return u if x >= 0 else (1 << self.out_frac) - u


class Shuffle(Op):
    def parse(self, payload: Reader) -> None:
        (self.r,) = payload.fields("I")
        need(1 <= self.r <= 8)

    def channels_agree(self) -> bool:
        return self.source_channels[0] == self.channels * self.r**2

    def extent(self, axis: int, sizes: list[int]) -> int:
        return sizes[0] * self.r

    def bounds(self, spans: list[Span]) -> Span:
        return spans[0]

    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        (height, width, x), r = sources[0], self.r
        return [
            [
                x[c * r * r + i % r * r + j % r][i // r * width + j // r]
                for i in range(height * r)
                for j in range(width * r)
            ]
            for c in range(self.channels)
        ]


class Elu(Op):
    def parse(self, payload: Reader) -> None:
        (self.frac,) = payload.fields("B")
        payload.expect(bytes(3))
        need(self.frac <= 32)

    def bounds(self, spans: list[Span]) -> Span:
        return hull([self.value(x) for x in spans[0]])

    def value(self, x: int) -> int:
        return x if x >= 0 else rounded(exp2(-x, self.frac) - 2**32, 32 - self.frac, HALF_UP)


class Lut16(Op):
    def parse(self, payload: Reader) -> None:
        self.table = payload.signed(257, 2)

    def bounds(self, spans: list[Span]) -> Span:
        need(-32768 <= spans[0][0] <= spans[0][1] <= 32768)
        return hull(self.table)

    def value(self, x: int) -> int:
        i, f = divmod(x + 32768, 256)
        if f == 0:
            return self.table[i]
        return self.table[i] + rounded((self.table[i + 1] - self.table[i]) * f, 8, HALF_UP)


class L2norm(Op):
    def parse(self, payload: Reader) -> None:
        self.eps, self.out_frac, self.groups = payload.fields("QHH")
        need(self.eps >= 1 and self.out_frac <= 30 and self.groups >= 1 and self.channels % self.groups == 0)
        self.acc32 = self.eps < 2**31

    def bounds(self, spans: list[Span]) -> Span:
        need(self.eps + self.channels // self.groups * max(x * x for x in spans[0]) < 2**127)
        return -(1 << self.out_frac), 1 << self.out_frac

    def norm(self, column: Sequence[int]) -> int:
        return isqrt((self.eps + sum(x * x for x in column)) << 32)

    def quotient(self, x: int, norm: int) -> int:
        return (x << (self.out_frac + 16)) // norm

    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        size = self.channels // self.groups
        result: Planes = []
        for first in range(0, self.channels, size):
            group = sources[0].planes[first : first + size]
            norms = [self.norm(column) for column in zip(*group)]
            result += [list(map(self.quotient, plane, norms)) for plane in group]
        return result


class Gain(Op):
    def parse(self, payload: Reader) -> None:
        self.index, self.shift, self.least, self.most = payload.fields("HHii")
        need(self.index < self.scalar_count and self.shift <= 63 and self.least <= self.most)

    def scale(self, x: int, s: int) -> int:
        return rounded(x * s, self.shift, HALF_EVEN)

    def bounds(self, spans: list[Span]) -> Span:
        return hull([self.scale(x, s) for x in spans[0] for s in (self.least, self.most)])

    def run(self, sources: list[Tensor], scalars: list[int]) -> Planes:
        s = scalars[self.index]
        need(self.least <= s <= self.most, "field_range")
        return [[self.scale(x, s) for x in plane] for plane in sources[0].planes]


class Record:
    """A tensor's record: its channels and its check."""

    def __init__(self, reader: Reader) -> None:
        self.channels, kind, self.check, reserved, self.lo, self.hi = reader.fields("IBBHqq")
        need(self.channels >= 1 and kind == 0x80 and reserved == 0 and self.check <= REQUIRE and self.lo <= self.hi)
        need(self.check != NO_CHECK or self.lo == self.hi == 0)

    def clamp(self, x: int) -> int:
        return min(max(x, self.lo), self.hi)

    def bounds(self, span: Span) -> Span:
        if self.check == REQUIRE:
            need(span[0] <= self.hi and self.lo <= span[1])
        # Once the two are known to meet, clamping the ends gives their intersection.
        return span if self.check == NO_CHECK else (self.clamp(span[0]), self.clamp(span[1]))

    def run(self, planes: Planes) -> Planes:
        if self.check == REQUIRE:
            need(all(self.lo <= min(plane) and max(plane) <= self.hi for plane in planes), "field_range")
        return [list(map(self.clamp, plane)) for plane in planes] if self.check == CLAMP else planes


class Node(NamedTuple):
    op: Op
    sources: tuple[int, ...]
    result: int


class Graph:
    """Every load step fails with the same code, so each rule is tested where its facts are first at hand."""

    ops: tuple[type[Op], ...] = (Conv, Add, Rq, Sigmoid, Shuffle, Elu, Lut16, L2norm, Gain)  # numbered from 1

    def __init__(self, data: bytes) -> None:
        reader = Reader(data)
        reader.expect(b"WHG1\1\1\0\0")
        tensors, nodes, inputs, outputs, self.scalar_count, self.max_elements = reader.fields("IIHHIQ")
        need(min(nodes, inputs, outputs) >= 1 and self.scalar_count <= 16 and 1 <= self.max_elements <= 2**26)
        self.inputs: dict[int, Shape] = {}  # declared height and width, 0 where undeclared
        for _ in range(inputs):
            tensor, max_h, max_w = reader.fields("III")
            reader.expect(bytes(20))
            need(tensor < tensors and tensor not in self.inputs)
            self.inputs[tensor] = max_h, max_w
        self.outputs = reader.fields(f"{outputs}I")
        need(max(self.outputs) < tensors and len(set(self.outputs)) == outputs)
        self.records = [Record(reader) for _ in range(tensors)]
        self.nodes = [self.read_node(reader) for _ in range(nodes)]
        reader.finish()
        self.check_wiring()
        self.check_extents()
        self.check_bounds()

    def read_node(self, reader: Reader) -> Node:
        code, arity = reader.fields("BB")
        reader.expect(b"\1\0")
        need(1 <= code <= len(self.ops) and arity == self.ops[code - 1].arity)
        sources = reader.fields(f"{arity}I")
        result, size = reader.fields("II")
        need(max(*sources, result) < len(self.records))
        channels = [self.records[t].channels for t in sources]
        op = self.ops[code - 1](Reader(reader.take(size)), channels, self.records[result].channels, self.scalar_count)
        return Node(op, sources, result)

    def check_wiring(self) -> None:
        defined = set(self.inputs)
        for _, sources, result in self.nodes:
            need(defined.issuperset(sources) and result not in defined)
            defined.add(result)
        need(len(defined) == len(self.records))

    def check_extents(self) -> None:
        for axis in range(2):
            known = {tensor: declared[axis] for tensor, declared in self.inputs.items() if declared[axis]}
            for op, sources, result in self.nodes:
                if all(t in known for t in sources):
                    known[result] = op.extent(axis, [known[t] for t in sources])
                    need(known[result] > 0)

    def check_bounds(self) -> None:
        spans = {tensor: self.records[tensor].bounds(I64) for tensor in self.inputs}
        self.acc32 = all(fits(32, span) for span in spans.values())
        for op, sources, result in self.nodes:
            span, record = op.bounds([spans[t] for t in sources]), self.records[result]
            need(fits(64, span))
            spans[result] = record.bounds(span)
            self.acc32 &= op.acc32 and record.check != REQUIRE and fits(32, span + spans[result])

    def shapes(self, given: list[Shape], scalars: list[int]) -> dict[int, Shape]:
        code = "geometry_mismatch"
        need(len(given) == len(self.inputs) and len(scalars) == self.scalar_count, code)
        shapes = dict(zip(self.inputs, given))
        for tensor, shape in shapes.items():
            need(len(shape) == 3 and shape[0] == self.records[tensor].channels and min(shape) >= 1, code)
            need(all(most == 0 or size <= most for size, most in zip(shape[1:], self.inputs[tensor])), code)
        for op, sources, result in self.nodes:
            extents = [op.extent(axis, [shapes[t][1 + axis] for t in sources]) for axis in range(2)]
            need(all(extents), code)
            shapes[result] = (op.channels, *extents)
        need(all(prod(shape) <= self.max_elements for shape in shapes.values()), code)
        return shapes

    def decode(self, inputs: list[Json], scalars: list[int]) -> list[Json]:
        shapes = self.shapes([tuple(map(int, given["shape"])) for given in inputs], scalars)
        values: dict[int, Tensor] = {}

        def produce(tensor: int, planes: Planes) -> None:
            values[tensor] = Tensor(shapes[tensor][1], shapes[tensor][2], self.records[tensor].run(planes))

        for tensor, given in zip(self.inputs, inputs):
            data, area = list(map(int, given["data"])), prod(shapes[tensor][1:])
            produce(tensor, [data[i : i + area] for i in range(0, len(data), area)])
        if sum(prod(shapes[node.result]) for node in self.nodes) > MAX_VALUES:
            raise MemoryError(f"a decode would make more than {MAX_VALUES} values")
        for op, sources, result in self.nodes:
            produce(result, op.run([values[t] for t in sources], scalars))
        return [
            {"data": [str(x) for plane in values[t].planes for x in plane], "shape": list(map(str, shapes[t]))}
            for t in self.outputs
        ]


def reply(request: Json, load: type[Graph] = Graph) -> Json:
    try:
        graph = load(bytes.fromhex(request["graph"]))
    except Refusal as refusal:
        # docs/format.md gives a refused graph both profiles.
        return {"id": request["id"], "load": str(refusal), "profiles": ["acc32", "acc64"], "decodes": []}
    profiles = ["acc32", "acc64"] if graph.acc32 else ["acc64"]
    decodes: list[Json] = []
    for decode in request["decodes"]:
        try:
            decodes.append({"outputs": graph.decode(decode["inputs"], list(map(int, decode["scalars"])))})
        except Refusal as refusal:
            decodes.append({"refuse": str(refusal)})
        except MemoryError as error:
            print(f"{request['id']}: {error}", file=sys.stderr)
            return {"id": request["id"], "load": "unsupported", "profiles": profiles, "decodes": []}
    return {"id": request["id"], "load": "ok", "profiles": profiles, "decodes": decodes}


def main(load: type[Graph] = Graph) -> None:
    for line in sys.stdin:
        if line.strip():
            print(json.dumps(reply(json.loads(line), load), separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
