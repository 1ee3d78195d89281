"""Faults that strike one node when several conditions all hold, drawn from the layers of real networks.

A model wrote this without sight of the generator. Each seed gives new faults, so there is no list to tune to.
A fault's conditions all hold for the layer that it was drawn from, so none is a contradiction. The operator is
part of every fault, and is not counted among its conditions.
"""

from __future__ import annotations

import gzip
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

import msgspec
import numpy as np

from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Clamp, Graph, GraphBuilder, Require
from whgfuzz_oracle.integers import Shape, Span
from whgfuzz_oracle.model import load
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.ops.elu import Elu
from whgfuzz_oracle.ops.l2norm import L2Norm
from whgfuzz_oracle.ops.lut16 import Lut16
from whgfuzz_oracle.ops.rq import Rq
from whgfuzz_oracle.ops.sigmoid import Sigmoid
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.shapes import decode_shapes

Facts = dict[str, Any]  # the value of each quantity at one node
Pair = tuple[int, int]

I8, U8, I16, I32 = (-128, 127), (0, 255), (-(2**15), 2**15 - 1), (-(2**31), 2**31 - 1)
ROUNDINGS = "floor", "ties up", "ties even"


# The vocabulary


@dataclass(frozen=True, eq=False)
class Condition:
    quantity: str
    words: str
    holds: Callable[[Any], bool]

    def __str__(self) -> str:
        return f"{self.quantity} {self.words}"


Test = tuple[str, Callable[[Any], bool]]


def equals(*values: object) -> list[Test]:
    def words(value: object) -> str:
        return " x ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    return [(f"is {words(value)}", partial(operator.eq, value)) for value in values]


def at_least(*limits: int) -> list[Test]:
    return [(f"is at least {limit}", partial(operator.le, limit)) for limit in limits]


def residues(*tiles: int) -> list[Test]:
    """A tail counts only after a whole tile, since smaller work goes to the plain loop."""

    def of_tile(tile: int) -> list[Test]:
        return [
            (f"is a multiple of {tile}", lambda n: n % tile == 0),
            (f"leaves a tail after tiles of {tile}", lambda n: n > tile and n % tile != 0),
        ]

    return [test for tile in tiles for test in of_tile(tile)]


def includes(*names: str) -> list[Test]:
    def of_name(name: str) -> Test:
        return f"include {name}", lambda members: name in members

    return [of_name(name) for name in names]


CHANNELS = [*equals(1, 3), *at_least(8, 16, 32, 64, 128, 256), *residues(4, 8, 16, 32)]
GROUP_CHANNELS = [*equals(2, 4, 8, 16, 32), *at_least(4, 8, 16, 32), *residues(4, 8, 16)]
EXTENT = [*equals(1), *at_least(4, 8, 16, 32, 64), *residues(2, 4, 8, 16)]
KINDS = "conv", "pointwise conv", "depthwise conv", "rq", "activation", "lut16", "sigmoid", "elu", "l2norm"
TESTS: dict[str, list[Test]] = {
    "operator": equals("conv", "rq", "lut16", "sigmoid", "elu", "l2norm"),
    "kernel": [
        *equals((1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (7, 7), (9, 9), (1, 3), (1, 5), (1, 7), (3, 1), (7, 1)),
        ("is one row", lambda kernel: kernel[0] == 1 < kernel[1]),
        ("is 3 wide", lambda kernel: kernel[1] == 3),
        ("is at least 5 wide", lambda kernel: kernel[1] >= 5),
        ("has an even width", lambda kernel: kernel[1] % 2 == 0),
    ],
    "stride": [*equals((1, 1), (2, 2), (1, 2), (4, 4), (1, 4)), ("skips columns", lambda stride: stride[1] > 1)],
    "padding": equals("none", "half the kernel", "less than half the kernel"),
    "grouping": equals("dense", "depthwise", "depthwise with a multiplier", "grouped"),
    "channels in": CHANNELS,
    "channels out": CHANNELS,
    "channel ratio": equals("equal", "widening", "narrowing"),
    "channels in a group's source": GROUP_CHANNELS,
    "channels in a group's result": GROUP_CHANNELS,
    "dot length": [*at_least(16, 32, 64, 128, 256, 512, 1024), *residues(2, 4, 8, 16, 64)],
    "input height": EXTENT,
    "input width": EXTENT,
    "output height": EXTENT,
    "output width": EXTENT,
    "output pixels": [*at_least(16, 64, 256, 1024), *residues(4, 8, 16, 64)],
    "source types": includes("i8", "u8", "8-bit", "16-bit", "32-bit", "unsigned"),
    "weight type": equals("4-bit", "8-bit", "16-bit"),
    "multiplier": equals("absent", "per tensor", "per channel"),
    "multiplier type": equals("16-bit", "32-bit"),
    "shift": equals("per tensor", "per channel"),
    "largest shift": [*equals(0), ("is from 1 to 31", lambda shift: 0 < shift < 32), *at_least(32)],
    "rounding": equals(*ROUNDINGS),
    "bias": equals("absent", "pre", "post"),
    "check": equals("none", "a require", "a clamp from 0", "a signed clamp"),
    "result types": includes("i8", "u8", "8-bit", "16-bit", "32-bit"),
    "table size": [*at_least(33, 257), *equals(257, 513)],
    "input fraction": [("is from 1 to 7 bits", lambda bits: 0 < bits < 8), *at_least(8)],
    "output fraction": equals(7, 8, 15),
    "feeder's kinds": includes("input", *KINDS),
    "source's readers": [*equals(1), *at_least(2)],
    "readers' kinds": includes(*KINDS),
    "readers": [*equals(0, 1), *at_least(2)],
    "result": equals("an output", "inner"),
}
CONDITIONS = [Condition(quantity, *test) for quantity, tests in TESTS.items() for test in tests]


@cache
def holding(quantity: str, value: object) -> tuple[int, ...]:
    """Indices into CONDITIONS."""
    return tuple(at for at, one in enumerate(CONDITIONS) if one.quantity == quantity and one.holds(value))


@cache
def mask_of(quantity: str, value: object) -> int:
    return sum(1 << at for at in holding(quantity, value))


# The facts of a node


def fits(span: Span, limit: Span) -> bool:
    return limit[0] <= span[0] and span[1] <= limit[1]


def types_of(span: Span) -> tuple[str, ...]:
    """The narrowest storage, as a dispatcher would choose it."""
    sign = ("unsigned",) if span[0] >= 0 else ()
    if fits(span, I8):
        return "i8", "8-bit", *sign
    if fits(span, U8):
        return "u8", "8-bit", *sign
    if fits(span, I16) or fits(span, (0, 2**16 - 1)):
        return "16-bit", *sign
    return "32-bit" if fits(span, I32) else "64-bit", *sign


def width_of(values: Sequence[int], widths: Sequence[int]) -> str:
    bits = max(max(values), ~min(values)).bit_length() + 1
    return f"{next(width for width in widths if bits <= width)}-bit"


def grouping_of(op: Conv, channels: int) -> str:
    if op.groups == 1:
        return "dense"
    if op.groups < channels:
        return "grouped"
    return "depthwise" if op.out_channels == channels else "depthwise with a multiplier"


def padding_of(op: Conv) -> str:
    half = op.kernel[0] // 2, op.kernel[1] // 2
    if op.pad == (0, 0):
        return "none"
    if op.pad == half:
        return "half the kernel"
    return "less than half the kernel" if op.pad[0] <= half[0] and op.pad[1] <= half[1] else "more"


def kinds_of(op: Operator, channels: int) -> frozenset[str]:
    kinds = {op.name}
    if isinstance(op, Conv):
        if op.kernel == (1, 1):
            kinds.add("pointwise conv")
        if grouping_of(op, channels) == "depthwise":
            kinds.add("depthwise conv")
    elif isinstance(op, Lut16 | Sigmoid | Elu):
        kinds.add("activation")
    return frozenset(kinds)


def requant_facts(block: Requant) -> Facts:
    def style(parameter: object) -> str:
        return "absent" if parameter is None else "per channel" if isinstance(parameter, tuple) else "per tensor"

    facts = {
        "multiplier": style(block.multiplier),
        "shift": style(block.shift),
        "largest shift": max(block.shifts),
        "rounding": ROUNDINGS[block.rounding],
        "bias": "pre" if block.pre else "post" if block.post else "absent",
    }
    if block.multipliers:
        facts["multiplier type"] = width_of(block.multipliers, (16, 32, 64))
    return facts


def conv_facts(op: Conv, channels: int) -> Facts:
    ratio = "equal" if op.out_channels == channels else "widening" if op.out_channels > channels else "narrowing"
    facts = {
        "kernel": op.kernel,
        "stride": op.stride,
        "padding": padding_of(op),
        "grouping": grouping_of(op, channels),
        "channels out": op.out_channels,
        "channel ratio": ratio,
        "dot length": channels // op.groups * op.kernel[0] * op.kernel[1],
        "weight type": width_of(op.weights, (4, 8, 16, 32, 64)),
    }
    # In a dense conv these would repeat the channel counts.
    if op.groups > 1:
        facts["channels in a group's source"] = channels // op.groups
        facts["channels in a group's result"] = op.out_channels // op.groups
    return facts | requant_facts(op.requant)


def operator_facts(op: Operator, channels: int) -> Facts:
    if isinstance(op, Conv):
        return conv_facts(op, channels)
    if isinstance(op, Rq):
        return requant_facts(op.requant)
    if isinstance(op, Lut16):
        return {"table size": (1 << 16 - op.step) + 1, "rounding": ROUNDINGS[op.rounding]}
    fields = {"input fraction": "in_frac", "output fraction": "out_frac"}
    return {quantity: getattr(op, field) for quantity, field in fields.items() if hasattr(op, field)}


def fixed_facts(graph: Graph, intervals: Mapping[int, Span]) -> dict[int, Facts]:
    """What no decode changes, by index, for each node whose result is an output or leads to one."""
    kinds = {node.result: kinds_of(node.op, graph.tensors[node.source].channels) for node in graph.nodes}
    readers = defaultdict(list)
    for node in graph.nodes:
        readers[node.source].append(kinds[node.result])
    live, found = set(graph.outputs), {}
    for index, node in reversed(list(enumerate(graph.nodes))):
        if node.result not in live:
            continue
        live.add(node.source)
        channels, check = graph.tensors[node.source].channels, graph.tensors[node.result].check
        if isinstance(check, Clamp):
            checked = "a clamp from 0" if check.lo == 0 else "a signed clamp" if check.lo < 0 else "another clamp"
        else:
            checked = "a require" if check else "none"
        found[index] = operator_facts(node.op, channels) | {
            "operator": node.op.name,
            "channels in": channels,
            "source types": types_of(intervals[node.source]),
            "result types": types_of(intervals[node.result]),
            "check": checked,
            "feeder's kinds": kinds.get(node.source, frozenset({"input"})),
            "source's readers": len(readers[node.source]),
            "readers' kinds": frozenset().union(*readers[node.result]),
            "readers": len(readers[node.result]),
            "result": "an output" if node.result in graph.outputs else "inner",
        }
    return found


def extent_facts(graph: Graph, index: int, shapes: Sequence[Shape]) -> Facts:
    node = graph.nodes[index]
    _, height, width = shapes[node.result]
    facts = {"output height": height, "output width": width, "output pixels": height * width}
    if isinstance(node.op, Conv):
        _, facts["input height"], facts["input width"] = shapes[node.source]
    return facts


# Pieces of real networks


class Network:
    """One quantisation scheme, and a graph built under it. Weights and tables hold only their two ends."""

    def __init__(self, random: Random) -> None:
        self.random, self.builder = random, GraphBuilder()
        self.channels: dict[int, int] = {}
        self.intervals: dict[int, Span] = {}
        self.shape: Shape = 1, 1, 1
        self.span = self.pick(I8, I8, I8, U8, U8, I16, I16)
        self.weights = self.pick((-127, 127), (-127, 127), I8, I16 if self.span == I16 else I8, (-8, 7))
        self.scaling = self.pick("per channel", "per channel", "per tensor", "shared shift", "shift only")
        self.multiplier_bits = self.pick(31, 31, 15)
        self.rounding = self.pick(0, 1, 1, 2, 2)
        self.bias = self.pick("pre", "pre", "pre", "post", "absent")
        self.activation = self.pick("relu", "relu", "relu", "lut16", "elu")
        self.apart = random.random() < 0.15  # some exporters leave requantisation as its own node

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def start(self, channels: int, extents: Pair | None = None) -> int:
        sizes = 7, 8, 10, 13, 14, 16, 19, 20, 28, 32, 38, 40, 56, 64, 75
        height = self.pick(*sizes)
        self.shape = channels, *(extents or (height, self.pick(height, height, self.pick(*sizes))))
        tensor = self.builder.input(channels, check=Require(*self.span))
        self.channels[tensor], self.intervals[tensor] = channels, self.span
        return tensor

    def add(self, op: Operator, source: int, span: Span, check: type[Clamp | Require] | None = None) -> int:
        tensor = self.builder.node(op, source, check=check(*span) if check else None)
        self.channels[tensor], self.intervals[tensor] = op.result_channels(self.channels[source]), span
        return tensor

    def block(self, channels: int, bias: str) -> Requant:
        multiplier, shift = 3 << self.multiplier_bits - 2, self.random.randint(3, 11)
        if self.scaling != "shift only":
            shift += self.multiplier_bits - 4
        multipliers = {"shift only": None, "per tensor": multiplier}
        return Requant(
            multiplier=multipliers.get(self.scaling, (multiplier,) * channels),
            shift=(shift,) * channels if self.scaling == "per channel" else shift,
            rounding=self.rounding,
            pre=(1,) * channels if bias == "pre" else None,
            post=(1,) * channels if bias == "post" else None,
        )

    def conv(
        self, x: int, out: int, kernel: int | Pair = 1, stride: int | Pair = 1, groups: int = 1, **options: bool
    ) -> int:
        """The options are `valid`, for no padding, and `linear`, for no activation."""
        kernel = (kernel, kernel) if isinstance(kernel, int) else kernel
        stride = (stride, stride) if isinstance(stride, int) else stride
        pad = (0, 0) if options.get("valid") else ((kernel[0] - 1) // 2, (kernel[1] - 1) // 2)
        conv = partial(Conv, weights=self.weights, out_channels=out, kernel=kernel, stride=stride, pad=pad)
        activation = "none" if options.get("linear") else self.activation
        span = (0, self.span[1]) if activation == "relu" else self.span
        if self.apart:
            sums = Requant(pre=None if self.bias == "absent" else (1,) * out)
            x = self.add(conv(groups=groups, requant=sums), x, (-(2**40), 2**40) if self.weights == I16 else I32)
            x = self.add(Rq(self.block(out, "post" if self.bias == "post" else "absent")), x, span, Clamp)
        else:
            check = Require if self.span == I16 and activation != "relu" and self.random.random() < 0.3 else Clamp
            x = self.add(conv(groups=groups, requant=self.block(out, self.bias)), x, span, check)
        return x if activation in ("none", "relu") else self.activate(x, activation)

    def activate(self, x: int, name: str) -> int:
        wide = self.span == I16
        in_frac, out_frac = (self.pick(8, 10, 12), 15) if wide else (self.pick(3, 4, 5), self.pick(7, 8))
        if name == "lut16":
            op = Lut16(table=self.span, step=self.pick(7, 7, 8, 8, 10, 11), rounding=self.rounding)
            return self.add(op, x, self.span)
        if name == "elu":
            return self.add(Elu(in_frac=in_frac, alpha=1 << in_frac), x, (-1 << in_frac, self.span[1]))
        if name == "sigmoid":
            return self.add(Sigmoid(in_frac=in_frac, out_frac=out_frac), x, (0, (1 << out_frac) - 1), Clamp)
        return self.add(L2Norm(out_frac=15 if wide else 7, eps=1), x, I16 if wide else I8, Clamp)


def stem(net: Network) -> list[int]:
    x = net.start(net.pick(1, 3, 3, 3), net.pick((32, 32), (64, 64), (96, 96), (49, 10), (75, 75), (128, 128)))
    kernel, stride = net.pick((3, 2), (3, 2), (3, 1), (7, 2), (5, 2), (4, 4))
    x = net.conv(x, net.pick(8, 16, 24, 32, 64), kernel, stride, valid=kernel == stride)
    return [net.conv(x, net.channels[x], 3, groups=net.pick(1, net.channels[x]))]


def mobilenet(net: Network) -> list[int]:
    channels = net.pick(8, 16, 24, 32, 40, 48, 64)
    wide, x = channels * net.pick(1, 3, 4, 6), net.start(channels)
    x = net.conv(net.conv(x, wide), wide * net.pick(1, 1, 1, 1, 2), net.pick(3, 3, 5, 7), net.pick(1, 1, 2), wide)
    return [net.conv(x, net.pick(channels, channels, 24, 40, 80, 96), linear=True)]


def resnet(net: Network) -> list[int]:
    channels, stride = net.pick(16, 32, 64, 128, 256), net.pick(1, 1, 2)
    x, out = net.conv(net.start(channels), channels, 3), min(channels * stride, 256)
    if net.pick("basic", "bottleneck") == "basic":
        y = net.conv(net.conv(x, out, 3, stride), out, 3, linear=True)
    else:
        inner = out // 2
        groups = min(net.pick(1, 2, 4, 8, 32), inner // 4)
        y = net.conv(net.conv(net.conv(x, inner), inner, 3, stride, groups), out, linear=True)
    # The format has no add, so both arms of a residual block are outputs.
    return [y, x if stride == 1 else net.conv(x, out, 1, stride, linear=True)]


def shufflenet(net: Network) -> list[int]:
    groups, channels = net.pick((2, 48), (2, 116), (2, 200), (3, 60), (3, 240), (4, 68), (4, 128), (8, 96))
    x = net.conv(net.start(channels), channels, groups=groups)
    return [net.conv(net.conv(x, channels, 3, net.pick(1, 2), channels, linear=True), channels, groups=groups)]


def inception(net: Network) -> list[int]:
    inner, taps = net.pick(16, 32, 48, 96), net.pick(3, 7)
    x = net.conv(net.start(net.pick(64, 192)), net.pick(64, 192, 256))
    factored = net.conv(net.conv(net.conv(x, inner), inner, (1, taps)), inner * 2, (taps, 1))
    return [net.conv(x, 64), factored, net.conv(net.conv(x, inner), 64, net.pick(3, 5))]


def unet(net: Network) -> list[int]:
    channels, valid = net.pick(8, 16, 32, 64, 128), net.pick(False, False, True)
    x = net.start(net.pick(channels // 2, channels * 2))
    skip = net.conv(net.conv(x, channels, 3, valid=valid), channels, 3, valid=valid)
    if net.pick("down", "head") == "down":
        return [skip, net.conv(skip, channels * 2, net.pick(2, 3, 4), 2)]
    return [net.activate(net.conv(skip, net.pick(1, 2, 3, 21), linear=True), "sigmoid")]


def super_resolution(net: Network) -> list[int]:
    colours, inner = net.pick(1, 3), net.pick(12, 28, 32, 48, 64)
    x = net.conv(net.start(colours), net.pick(32, 56, 64), net.pick(3, 5, 9))
    x = net.conv(net.conv(x, inner, net.pick(1, 3)), inner, 3)
    return [net.conv(x, colours * net.pick(1, 4, 9, 16), net.pick(3, 5), linear=True)]


def codec(net: Network) -> list[int]:
    channels = net.pick(64, 96, 128, 192)
    x = net.conv(net.start(net.pick(3, channels, channels)), channels, net.pick(3, 5, 5), 2, linear=True)
    latent = net.conv(net.activate(x, net.pick("l2norm", "lut16", "elu")), channels, 5, net.pick(1, 2), linear=True)
    scales = net.conv(net.conv(latent, channels, 3), net.pick(channels, 256), net.pick(1, 3), linear=True)
    return [latent, net.activate(scales, net.pick("sigmoid", "lut16"))]


def audio(net: Network) -> list[int]:
    channels, stride = net.pick(16, 32, 48, 64, 128, 256), net.pick(1, 2, 2, 4)
    x = net.start(net.pick(1, 2, 13, 40, 64, 80), (1, net.pick(32, 49, 50, 64, 98, 101, 128, 160)))
    x = net.conv(x, channels, (1, net.pick(3, 7, 2 * stride)), (1, stride), valid=net.pick(False, True))
    x = net.conv(x, channels, (1, net.pick(3, 5, 7, 9, 15)), groups=net.pick(1, 1, 4, channels, channels))
    return [net.conv(x, channels), net.activate(net.conv(x, channels, linear=True), "sigmoid")]


def head(net: Network) -> list[int]:
    channels = net.pick(64, 96, 128, 240, 256)
    x = net.conv(net.start(channels, net.pick((1, 1), (1, 1), (7, 7), (13, 13), (20, 20))), channels // net.pick(1, 4))
    y = net.conv(x, net.pick(10, 12, 85, 128, 255, channels), linear=True)
    return [net.activate(y, net.pick("sigmoid", "l2norm"))]


PIECES = stem, mobilenet, mobilenet, resnet, resnet, shufflenet, inception, unet, super_resolution, codec, audio, head


def draw_layer(random: Random) -> Facts:
    wants_conv = random.random() < 0.8
    while True:
        net = Network(random)
        graph = net.builder.finish(*random.choice(PIECES)(net))
        indices = [at for at, node in enumerate(graph.nodes) if isinstance(node.op, Conv) == wants_conv]
        if indices:
            index, shapes = random.choice(indices), decode_shapes(graph, [net.shape])
            return fixed_facts(graph, net.intervals)[index] | extent_facts(graph, index, shapes)


@dataclass(frozen=True)
class Fault:
    """Indices into CONDITIONS. The first names the operator."""

    conditions: tuple[int, ...]

    def __str__(self) -> str:
        return "; ".join(str(CONDITIONS[at]) for at in self.conditions)


def draw_faults(seed: int, k: int, count: int) -> list[Fault]:
    random, faults = Random(f"{seed}/{k}"), []
    for _ in range(count):
        choices = {quantity: holding(quantity, value) for quantity, value in draw_layer(random).items()}
        name = choices.pop("operator")
        chosen = random.sample([held for held in choices.values() if held], k)
        faults.append(Fault((*name, *sorted(random.choice(held) for held in chosen))))
    return faults


# What a stream of cases reaches


class Extents(msgspec.Struct, gc=False):
    """A tensor without its data, which the decoder passes over unparsed."""

    shape: list[int | str]


class Expectation(msgspec.Struct, gc=False):
    refuse: str = ""


class Arguments(msgspec.Struct, gc=False):
    inputs: list[Extents]
    scalars: list[msgspec.Raw]
    expect: Expectation | None = None


class Line(msgspec.Struct, gc=False):
    graph: str
    decodes: list[Arguments]


def mask_of_facts(facts: Facts) -> int:
    return sum(map(mask_of, facts, facts.values()))


def masks_of(line: Line) -> Iterator[int]:
    """The conditions that hold at each live node of each decode. With no expectation, a require is taken to pass."""
    runs = {
        tuple(tuple(map(int, tensor.shape)) for tensor in decode.inputs)
        for decode in line.decodes
        if not decode.scalars and not (decode.expect and decode.expect.refuse)
    }
    if not runs:
        return
    try:
        model = load(bytes.fromhex(line.graph))
    except Refusal:
        return
    fixed = {at: mask_of_facts(facts) for at, facts in fixed_facts(model.graph, model.bounds.intervals).items()}
    for run in runs:
        try:
            shapes = decode_shapes(model.graph, run, ())
        except Refusal:
            continue
        for index, mask in fixed.items():
            yield mask | mask_of_facts(extent_facts(model.graph, index, shapes))


class Reach:
    """The nodes that the vectors or requests in some files run."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.cases = self.unreadable = 0
        masks, decoder = set[int](), msgspec.json.Decoder(Line)
        for file in files:
            with gzip.open(file) if file.suffix == ".gz" else file.open("rb", buffering=1 << 20) as lines:
                for text in lines:
                    try:
                        line = decoder.decode(text)
                    except msgspec.DecodeError:
                        # A recording can end in the middle of a line.
                        self.unreadable += 1
                        continue
                    self.cases += 1
                    masks.update(masks_of(line))
        size = len(CONDITIONS) // 8 + 1
        rows = np.frombuffer(b"".join(mask.to_bytes(size, "little") for mask in masks), np.uint8).reshape(-1, size)
        # For each condition, one bit for each distinct node, so that a fault costs only a few ANDs.
        self.nodes = [np.packbits(rows[:, at // 8] & 1 << at % 8) for at in range(len(CONDITIONS))]

    def __contains__(self, fault: Fault) -> bool:
        return bool(np.bitwise_and.reduce([self.nodes[at] for at in fault.conditions]).any())


def vector_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [*path.rglob("*.jsonl"), *path.rglob("*.jsonl.gz")]
    shown = [file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)]
    return sorted(file for file in shown if file.name != "index.jsonl")
