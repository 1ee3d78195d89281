"""An optimised runtime with one planted bug: `python -m devkit.optimised_faults NAME`, or `--list` for the names.

A model planted these bugs without sight of the generator. Each has a witness, the smallest request that the model
could construct to expose it. `--check` confirms that every witness does, and that the runtime with no bug agrees
with whgfuzz on them all. The name `none` serves that runtime.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import Refusal, SpecError
from whgfuzz_oracle.graph import Check, Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import TIES_EVEN, TIES_UP, Shape, Span, hull, magnitude, round_shift, within
from whgfuzz_oracle.model import LoadedGraph, load
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.ops.elu import Elu
from whgfuzz_oracle.ops.lut16 import Lut16
from whgfuzz_oracle.ops.rq import Rq
from whgfuzz_oracle.ops.sigmoid import Sigmoid
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.stages import Stages
from whgfuzz_oracle.values import Decode, one_input

Json = dict[str, Any]
Witness = tuple[bytes, Decode]

I8, U8, I16, I32 = (-128, 127), (0, 255), (-(2**15), 2**15 - 1), (-(2**31), 2**31 - 1)
FRAME = 132  # the bytes of a graph of one input, one node and one output, less the payload


# The runtime


@dataclass(slots=True, eq=False)
class Step:
    """A node, which an optimiser may change. `span` is its source's interval."""

    index: int
    op: Any
    source: int
    result: int
    check: Check | None
    span: Span
    stages: Stages

    def run(self, x: Array, **changes: Any) -> Array:
        op = replace(self.op, **changes) if changes else self.op
        try:
            return op.run([x], [self.span], self.stages, ())
        except (SpecError, OverflowError, ValueError):
            # An earlier bug took x outside its interval, which the oracle rejects. That should not become a crash.
            return op.run([np.clip(x, *self.span)], [self.span], self.stages, ())

    def sums(self, x: Array) -> Array:
        return self.op.accumulate(x, self.span, self.stages["partial"])

    def scaled(self, sums: Array) -> Array:
        return self.op.requant.apply_within(np.ascontiguousarray(sums), self.stages)

    def weights(self) -> Array:
        return np.array(self.op.weights, np.int64).reshape(self.op.out_channels, -1, *self.op.kernel)

    def is_conv(self, **fields: object) -> bool:
        return isinstance(self.op, Conv) and all(getattr(self.op, name) == value for name, value in fields.items())

    def has_byte_weights(self) -> bool:
        return within(hull(self.op.weights), I8)

    def is_8_bit(self) -> bool:
        return (within(self.span, I8) or within(self.span, U8)) and self.has_byte_weights()

    def extents(self, x: Array) -> tuple[int, int]:
        return self.op.result_extent(0, x.shape[1]), self.op.result_extent(1, x.shape[2])


def checked(x: Array, check: Check | None) -> Array:
    if isinstance(check, Clamp):
        return np.minimum(np.maximum(x, check.lo), check.hi)
    if check and (x.min() < check.lo or x.max() > check.hi):
        raise Refusal("result-require", "a value is outside its require")
    return x


class Runtime:
    """Correct as it stands. A bug overrides `optimise`, `last_use` or `kernel`."""

    def __init__(self, model: LoadedGraph) -> None:
        self.graph = graph = model.graph
        self.outputs = list(graph.outputs)
        spans = model.bounds.intervals
        self.steps = [
            Step(at, node.op, node.source, node.result, graph.tensors[node.result].check, spans[node.source], stages)
            for at, (node, stages) in enumerate(zip(graph.nodes, model.bounds.stages))
        ]
        self.makers = {step.result: step for step in self.steps}
        self.readers: dict[int, list[Step]] = defaultdict(list)
        for step in self.steps:
            self.readers[step.source].append(step)
        self.optimise()

    def optimise(self) -> None:
        """Rewrites the steps, once for each load."""

    def kernel(self, step: Step, x: Array) -> Array | None:
        """A special kernel's result, or None for the general one."""
        return None

    def last_use(self, step: Step) -> int:
        """The index of the step after which this one's buffer is free."""
        if step.result in self.outputs:
            return len(self.steps)
        return max((reader.index for reader in self.readers[step.result]), default=step.index)

    def plan(self, shapes: Sequence[Shape]) -> dict[int, int]:
        """Each tensor's buffer. A result takes the buffer of its shape that was freed last."""
        buffers = {entry.tensor: entry.tensor for entry in self.graph.inputs}
        free, ending = defaultdict(list), defaultdict(list)
        for step in self.steps:
            spare = free[shapes[step.result]]
            buffers[step.result] = spare.pop() if spare else step.result
            ending[self.last_use(step)].append(step.result)
            for tensor in ending[step.index]:
                free[shapes[tensor]].append(buffers[tensor])
        return buffers

    def decode(self, decode: Json) -> Json:
        graph, given = self.graph, decode["inputs"]
        try:
            shapes = decode_shapes(graph, [list(map(int, tensor["shape"])) for tensor in given], decode["scalars"])
            buffers, memory = self.plan(shapes), {}
            for entry, tensor in zip(graph.inputs, given):
                x = np.fromiter(map(int, tensor["data"]), np.int64).reshape(shapes[entry.tensor])
                memory[entry.tensor] = checked(x, graph.tensors[entry.tensor].check)
            for step in self.steps:
                x = memory[buffers[step.source]]
                y = self.kernel(step, x)
                memory[buffers[step.result]] = checked(step.run(x) if y is None else y, step.check)
        except Refusal as refusal:
            return {"refuse": refusal.code}
        results = [memory[buffers[tensor]] for tensor in self.outputs]
        return {"outputs": [{"shape": list(y.shape), "data": y.ravel().tolist()} for y in results]}

    def sole_reader(self, step: Step) -> Step | None:
        readers = self.readers[step.result]
        return readers[0] if len(readers) == 1 and step.result not in self.outputs else None

    def is_unread(self, step: Step) -> bool:
        return not self.readers[step.result] and step.result not in self.outputs

    def siblings(self) -> Iterator[tuple[Step, Step]]:
        for readers in list(self.readers.values()):
            yield from combinations(readers, 2)

    def rewire(self, reader: Step, source: int) -> None:
        self.readers[reader.source].remove(reader)
        self.readers[source].append(reader)
        reader.source = source

    def substitute(self, old: int, new: int) -> None:
        for reader in list(self.readers[old]):
            self.rewire(reader, new)
        self.outputs = [new if tensor == old else tensor for tensor in self.outputs]


def reply(request: Json, runtime: type[Runtime] = Runtime) -> Json:
    try:
        model = load(bytes.fromhex(request["graph"]))
    except Refusal as refusal:
        return {"id": request["id"], "load": refusal.code}
    decodes = list(map(runtime(model).decode, request["decodes"]))
    return {"id": request["id"], "load": "ok", "profiles": model.profiles, "decodes": decodes}


# Planting, and builders for witnesses


@dataclass(frozen=True)
class Fault:
    sentence: str
    witness: Callable[[], Witness]
    runtime: type[Runtime]

    @property
    def smallest_size(self) -> int:
        data, decode = self.witness()
        return len(data) - FRAME + sum(len(tensor.data) for tensor in decode.inputs)

    def request(self) -> Json:
        data, decode = self.witness()
        return {"id": "witness", "graph": data.hex(), "decodes": [msgspec.to_builtins(decode)]}


FAULTS: dict[str, Fault] = {}
Hook = Callable[..., Any]


def plant(method: str, witness: Callable[[], Witness]) -> Callable[[Hook], Hook]:
    """Registers a function as a fault, in place of one method of Runtime."""

    def register(hook: Hook) -> Hook:
        FAULTS[hook.__name__] = Fault(hook.__doc__ or "", witness, type(hook.__name__, (Runtime,), {method: hook}))
        return hook

    return register


def wired(
    *nodes: tuple[Operator, int] | tuple[Operator, int, Check],
    outputs: Sequence[int] = (),
    shape: Shape = (1, 1, 1),
    span: Span = I8,
    value: int = 1,
) -> Witness:
    """Each node is an operator, its source and perhaps a check. Tensor 0 is the input, filled with `value`."""
    builder = GraphBuilder()
    builder.input(shape[0], check=Require(*span))
    for op, source, *check in nodes:
        builder.node(op, source, check=check[0] if check else None)
    return encode(builder.finish(*outputs)), one_input(shape, [value] * math.prod(shape))


def one_conv(
    shape: Shape, out: int, kernel: tuple[int, int], span: Span = I8, value: int = 1, weight: int = 0, **fields: Any
) -> Witness:
    """With no `weight`, the weights go 1 to 7 over and over, so that neighbouring filters differ."""
    count = out * shape[0] // fields.get("groups", 1) * kernel[0] * kernel[1]
    weights = tuple(weight or at % 7 + 1 for at in range(count))
    op = Conv(weights=weights, out_channels=out, kernel=kernel, **fields)
    return wired((op, 0), shape=shape, span=span, value=value)


def squash(out_frac: int) -> Sigmoid:
    """The operator with the shortest payload."""
    return Sigmoid(in_frac=4, out_frac=out_frac)


def rq(multiplier: int | None = None, shift: int = 0) -> Rq:
    return Rq(Requant(multiplier=multiplier, shift=shift))


def padded(x: Array, pad: tuple[int, int]) -> Array:
    return np.pad(x, ((0, 0), (pad[0], pad[0]), (pad[1], pad[1])))


def power_of(op: Operator) -> int | None:
    """n, for an rq that scales every channel by 2^n and adds nothing."""
    if not isinstance(op, Rq) or any(op.requant.biases):
        return None
    multipliers, shifts = set(op.requant.multipliers or (1,)), set(op.requant.shifts)
    if len(multipliers) > 1 or len(shifts) > 1:
        return None
    multiplier = multipliers.pop()
    return multiplier.bit_length() - 1 - shifts.pop() if multiplier > 0 and multiplier.bit_count() == 1 else None


def is_activation(step: Step) -> bool:
    return isinstance(step.op, Lut16 | Sigmoid | Elu)


# Kernels


@plant("kernel", lambda: one_conv((16, 4, 7), 8, (3, 3), pad=(1, 1)))
def winograd_edge_tile(self: Runtime, step: Step, x: Array) -> Array | None:
    """A last Winograd tile of three columns reads the start of the next row in place of the padding."""
    if not step.is_conv(kernel=(3, 3), stride=(1, 1), pad=(1, 1), groups=1) or step.op.out_channels < 8:
        return None
    channels, height, width = x.shape
    if channels < 16 or height < 4 or width < 4 or width % 4 != 3 or not step.is_8_bit():
        return None
    tiles = padded(x, (1, 1))
    tiles[:, 1:-2, -1] = x[:, 1:, 0]
    return step.run(tiles, pad=(0, 0))


@plant("kernel", lambda: one_conv((8, 2, 2), 8, (3, 3), (0, 2**13), 2**13, pad=(3, 3)))
def winograd_headroom(self: Runtime, step: Step, x: Array) -> Array | None:
    """Winograd's 16-bit input transform adds four values, but the dispatcher leaves room for only two."""
    if not step.is_conv(kernel=(3, 3), stride=(1, 1), groups=1) or min(len(x), step.op.out_channels) < 8:
        return None
    height, width = step.extents(x)
    if min(height, width) < 4 or not 2**13 <= magnitude(step.span) < 2**14 or not step.has_byte_weights():
        return None
    data = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    filters = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])  # doubled, to stay whole
    back = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
    source = np.pad(padded(x, step.op.pad), ((0, 0), (0, height % 2), (0, width % 2)))
    tiles = (data @ sliding_window_view(source, (4, 4), (1, 2))[:, ::2, ::2] @ data.T).astype(np.int16)
    products = np.einsum("ocij,chwij->ohwij", filters @ step.weights() @ filters.T, tiles.astype(np.int64))
    sums = (back @ products @ back.T >> 2).transpose(0, 1, 3, 2, 4)
    return step.scaled(sums.reshape(len(sums), height + height % 2, -1)[:, :height, :width])


@plant("kernel", lambda: one_conv((3, 1, 129), 8, (3, 3), stride=(2, 2), pad=(1, 1)))
def im2col_stale_padding(self: Runtime, step: Step, x: Array) -> Array | None:
    """The strided packer clears its panel of 64 pixels once, so later panels keep old values under the padding."""
    op = step.op
    if not step.is_conv(stride=(2, 2), groups=1) or len(x) < 3 or op.out_channels < 8:
        return None
    if (op.kernel, op.pad) not in (((3, 3), (1, 1)), ((5, 5), (2, 2)), ((7, 7), (3, 3))):
        return None
    height, width = step.extents(x)
    if height * width <= 64 or not step.is_8_bit():
        return None

    def packed(source: Array) -> Array:
        windows = sliding_window_view(padded(source, op.pad), op.kernel, (1, 2))[:, ::2, ::2]
        return windows.transpose(1, 2, 0, 3, 4).reshape(height * width, -1).copy()

    rows, inside = packed(x), packed(np.ones_like(x))
    for start in range(64, len(rows), 64):
        panel = rows[start : start + 64]
        np.copyto(panel, rows[start - 64 : start][: len(panel)], where=inside[start : start + 64] == 0)
    return step.scaled((step.weights().reshape(op.out_channels, -1) @ rows.T).reshape(-1, height, width))


@plant("kernel", lambda: one_conv((33, 1, 13), 9, (1, 1)))
def gemm_corner_tile(self: Runtime, step: Step, x: Array) -> Array | None:
    """The 8 x 12 GEMM tile that is short both ways also drops the tail of its depth, which goes in fours."""
    if not step.is_conv(kernel=(1, 1), stride=(1, 1), pad=(0, 0), groups=1):
        return None
    sizes = step.op.out_channels, x[0].size, len(x)
    tails = rows, columns, depth = sizes[0] % 8, sizes[1] % 12, sizes[2] % 4
    if sizes[0] < 8 or sizes[1] < 12 or sizes[2] < 32 or not all(tails) or not step.is_8_bit():
        return None
    sums = step.sums(x).reshape(sizes[0], -1)
    sums[-rows:, -columns:] -= step.weights()[-rows:, -depth:, 0, 0] @ x.reshape(len(x), -1)[-depth:, -columns:]
    return step.scaled(sums.reshape(-1, *x.shape[1:]))


@plant("kernel", lambda: one_conv((20, 1, 1), 4, (1, 13), pad=(0, 10), requant=Requant(pre=(1,) * 4)))
def gemm_bias_each_block(self: Runtime, step: Step, x: Array) -> Array | None:
    """A dot product is split into blocks of 256, and the kernel for four filters starts each from the bias."""
    op = step.op
    if not step.is_conv(groups=1) or not op.requant.pre or op.terms() <= 256 or len(x) < 16 or op.out_channels % 4:
        return None
    if math.prod(step.extents(x)) < 8 or not within(step.span, I16) or not step.has_byte_weights():
        return None
    return step.scaled(step.sums(x) + (op.terms() - 1) // 256 * np.array(op.requant.pre)[:, None, None])


@plant(
    "kernel",
    lambda: one_conv(
        (17, 1, 1), 17, (3, 3), groups=17, stride=(2, 2), pad=(1, 1), requant=Requant(multiplier=(1,) * 16 + (2,))
    ),
)
def depthwise_tail_scales(self: Runtime, step: Step, x: Array) -> Array | None:
    """The strided depthwise kernel scales the channels after its last block of 16 with that block's multipliers."""
    op, tail = step.op, len(x) % 16
    if not step.is_conv(groups=len(x), out_channels=len(x), stride=(2, 2)) or op.kernel not in ((3, 3), (5, 5)):
        return None
    scales = op.requant.multiplier
    if len(x) < 16 or not tail or not isinstance(scales, tuple) or not step.is_8_bit():
        return None
    return step.run(x, requant=replace(op.requant, multiplier=scales[:-tail] + scales[-tail - 16 : -16]))


@plant("kernel", lambda: one_conv((8, 1, 7), 16, (3, 3), groups=8, pad=(1, 2)))
def depthwise_twin_tail(self: Runtime, step: Step, x: Array) -> Array | None:
    """With two filters a channel, the odd column left by the unrolled loop gets the first filter twice."""
    if not step.is_conv(groups=len(x), out_channels=2 * len(x), kernel=(3, 3), stride=(1, 1)) or len(x) % 8:
        return None
    width = step.extents(x)[1]
    if width < 8 or width % 2 == 0 or not step.is_8_bit():
        return None
    sums = step.sums(x)
    sums[1::2, :, -1] = sums[::2, :, -1]
    return step.scaled(sums)


@plant("kernel", lambda: one_conv((8, 1, 1), 32, (1, 1), groups=2))
def grouped_offset(self: Runtime, step: Step, x: Array) -> Array | None:
    """Signed data is moved up by 128, and with 16 outputs a group all groups undo that with the first one's sums."""
    op = step.op
    if not step.is_conv() or op.groups == 1 or op.out_channels != 16 * op.groups or len(x) // op.groups % 4:
        return None
    if step.span[0] >= 0 or not step.is_8_bit():
        return None
    totals = step.weights().reshape(op.groups, 16, -1).sum(axis=2)
    return step.scaled(step.sums(x) + 128 * (totals - totals[0]).reshape(-1, 1, 1))


@plant("kernel", lambda: one_conv((16, 1, 1), 4, (1, 1), U8, 255, -128))
def saturating_negative_pairs(self: Runtime, step: Step, x: Array) -> Array | None:
    """Pairs of u8 x i8 products saturate at 16 bits, and the test for safe weights looks only at positive pairs."""
    if not step.is_conv(kernel=(1, 1), stride=(1, 1), pad=(0, 0), groups=1) or len(x) % 16:
        return None
    if step.op.out_channels < 4 or step.span[0] < 0 or not step.is_8_bit():
        return None
    pairs = step.weights().reshape(step.op.out_channels, -1, 2)
    if np.maximum(pairs, 0).sum(axis=2).max() * step.span[1] > I16[1]:
        return None
    sums = sum(np.maximum(np.tensordot(pairs[:, at], x[2 * at : 2 * at + 2], 1), I16[0]) for at in range(len(x) // 2))
    return step.scaled(sums)


@plant("kernel", lambda: one_conv((2, 1, 66), 1, (1, 7), I16, stride=(1, 2), pad=(0, 3)))
def row_block_halo(self: Runtime, step: Step, x: Array) -> Array | None:
    """The strided 16-bit 1-D kernel copies one sample too few for each block of 32 outputs that another follows."""
    op = step.op
    if not step.is_conv(groups=1) or x.shape[1] > 1 or len(x) < 2 or op.kernel[0] > 1 or op.pad[0]:
        return None
    if op.kernel[1] < 7 or not 1 < op.stride[1] < op.kernel[1] or step.extents(x)[1] <= 32:
        return None
    if not within(step.span, I16) or step.is_8_bit() or not within(hull(op.weights), I16):
        return None
    sums = step.sums(x)
    columns = np.arange(31, sums.shape[2] - 1, 32)
    lost = padded(x, op.pad)[:, 0, columns * op.stride[1] + op.kernel[1] - 1]
    sums[:, 0, columns] -= step.weights()[:, :, 0, -1] @ lost
    return step.scaled(sums)


@plant(
    "kernel",
    lambda: wired((Rq(Requant(multiplier=(1, 1), shift=1, rounding=TIES_EVEN)), 0), shape=(2, 1, 32), value=-3),
)
def vector_negative_ties(self: Runtime, step: Step, x: Array) -> Array | None:
    """The per-channel rq for rows of 32 or more rounds negative ties up, not to even. Its scalar tail is right."""
    if not isinstance(step.op, Rq) or x.shape[2] < 32 or len(x) < 2 or not within(step.span, I32):
        return None
    block = step.op.requant
    if block.rounding != TIES_EVEN or not isinstance(block.multiplier, tuple) or block.acc32_misses():
        return None
    y, body = step.run(x), x.shape[2] // 16 * 16
    up = step.run(x, requant=replace(block, rounding=TIES_UP))
    negative = y < np.array(block.post or (0,))[:, None, None]
    np.copyto(y[:, :, :body], up[:, :, :body], where=negative[:, :, :body])
    return y


@plant("kernel", lambda: wired((Lut16(table=I16, step=16, rounding=TIES_UP), 0), shape=(1, 1, 64)))
def vector_table_slope(self: Runtime, step: Step, x: Array) -> Array | None:
    """The rounding lut16 for rows of 64 or more subtracts neighbouring 16-bit entries in 16 bits."""
    op = step.op
    if not isinstance(op, Lut16) or x.shape[2] < 64 or op.rounding != TIES_UP:
        return None
    if not within(step.span, I16) or not within(hull(op.table), I16):
        return None
    y, body, table = step.run(x), x.shape[2] // 16 * 16, np.array(op.table, np.int64)
    at, offset = np.divmod(x[:, :, :body] + 2**15, 1 << op.step)
    slopes = np.diff(table).astype(np.int16)
    y[:, :, :body] = table[at] + round_shift(slopes[at] * offset, op.step, TIES_UP)
    return y


@plant("kernel", lambda: wired((squash(8), 0), shape=(1, 1, 512), span=(-1, 128), value=128))
def byte_table_range(self: Runtime, step: Step, x: Array) -> Array | None:
    """A large activation with at most 256 possible values is tabulated, as i8 whenever one can be negative."""
    lo, hi = step.span
    if not isinstance(step.op, Sigmoid | Elu) or x.size < 512 or hi - lo > 255 or not lo < 0 < hi:
        return None
    return step.run(x.astype(np.int8).astype(np.int64))


# Graph optimisation

UNIT = Conv(weights=(1,))


@plant("optimise", lambda: wired((UNIT, 0, Clamp(0, 0)), (UNIT, 0, Clamp(0, 1))))
def merge_ignores_ceiling(self: Runtime) -> None:
    """Equal convs on one source are merged if their clamps start alike, as ReLU and ReLU6 do."""
    for first, second in self.siblings():
        clamped = isinstance(first.check, Clamp) and isinstance(second.check, Clamp)
        if clamped and first.is_conv() and first.op == second.op and first.check.lo == second.check.lo:
            self.substitute(second.result, first.result)


@plant(
    "optimise",
    lambda: wired(*[(Conv(weights=(0,) * 8 + (last,), out_channels=9), 0) for last in (0, 1)]),
)
def merge_by_prefix(self: Runtime) -> None:
    """Convs on one source are merged by a hash that takes in only their first eight weights."""
    for first, second in self.siblings():
        if first.is_conv() and second.is_conv() and first.check == second.check:
            keys = [replace(step.op, weights=step.op.weights[:8]) for step in (first, second)]
            if keys[0] == keys[1]:
                self.substitute(second.result, first.result)


@plant(
    "optimise",
    lambda: wired(
        (Conv(weights=(0, 1, 0, 0), kernel=(1, 2), pad=(0, 1)), 0),
        (Conv(weights=(0, 1, 0, 0), out_channels=2), 0),
        shape=(2, 1, 1),
    ),
)
def shared_packed_weights(self: Runtime) -> None:
    """Equal weights are packed once, channels last, though a later conv gives them another shape."""
    pool: dict[tuple[int, ...], Step] = {}
    for step in self.steps:
        if step.is_conv() and (first := pool.setdefault(step.op.weights, step)) is not step:
            out, depth, height, width = step.weights().shape
            packed = first.weights().transpose(0, 2, 3, 1).reshape(out, height, width, depth)
            step.op = replace(step.op, weights=tuple(packed.transpose(0, 3, 1, 2).ravel().tolist()))


@plant("optimise", lambda: wired((rq(2, 1), 0, Clamp(0, 0)), (squash(8), 1)))
def identity_drops_clamp(self: Runtime) -> None:
    """An inner rq whose multiplier cancels its shift is removed, and its clamp with it."""
    for step in self.steps:
        inner = step.result not in self.outputs and isinstance(step.check, Clamp)
        if inner and power_of(step.op) == 0 and step.op.requant.shifts[0] > 0:
            self.substitute(step.result, step.source)


@plant("optimise", lambda: wired((rq(shift=1), 0), (rq(2), 1)))
def lossy_inverse(self: Runtime) -> None:
    """Two unchecked rq nodes that scale by inverse powers of two are removed, even if the first loses bits."""
    for step in self.steps:
        reader, power = self.sole_reader(step), power_of(step.op)
        if reader and power and power_of(reader.op) == -power and not step.check and not reader.check:
            self.substitute(reader.result, step.source)


@plant("optimise", lambda: wired((squash(0), 0, Clamp(0, 0)), (rq(), 1, Clamp(1, 1))))
def disjoint_clamps(self: Runtime) -> None:
    """A clamp on an identity is folded into the clamp before it by intersection, which may be empty."""
    for step in self.steps:
        reader = self.sole_reader(step)
        if reader and isinstance(step.check, Clamp) and isinstance(reader.check, Clamp) and power_of(reader.op) == 0:
            step.check = Clamp(max(step.check.lo, reader.check.lo), min(step.check.hi, reader.check.hi))
            self.substitute(reader.result, step.result)


@plant("optimise", lambda: wired((UNIT, 0), (rq(), 1), (squash(8), 2), outputs=(2, 3)))
def fused_over_output(self: Runtime) -> None:
    """Conv, rq and an activation are fused though the rq's result is an output, which then gets the activation."""
    for conv, scale, last in zip(self.steps, self.steps[1:], self.steps[2:]):
        chained = self.sole_reader(conv) is scale and self.readers[scale.result] == [last]
        if chained and conv.is_conv() and isinstance(scale.op, Rq) and is_activation(last):
            self.outputs = [last.result if tensor == scale.result else tensor for tensor in self.outputs]


@plant("optimise", lambda: wired((UNIT, 0), (squash(8), 1), (UNIT, 1)))
def fused_past_reader(self: Runtime) -> None:
    """An activation is fused into a conv whose only other readers are 1 x 1 convs, which sit in another list."""
    for conv, following in pairwise(self.steps):
        readers = self.readers[conv.result]
        if conv.is_conv() and following in readers and is_activation(following) and conv.result not in self.outputs:
            others = [reader for reader in readers if reader is not following]
            if all(reader.is_conv(kernel=(1, 1), pad=(0, 0)) for reader in others):
                for reader in others:
                    self.rewire(reader, following.result)


@plant("optimise", lambda: wired((squash(8), 0, Require(0, 0)), (squash(0), 1), outputs=(0,)))
def unread_chain_require(self: Runtime) -> None:
    """An unread result is kept for its require, but not one that is unread only once its readers are removed."""
    removed: set[Step] = set()
    for step in reversed(self.steps):
        readers = self.readers[step.result]
        kept = step.result in self.outputs or (isinstance(step.check, Require) and not readers)
        if not kept and removed.issuperset(readers):
            removed.add(step)
            step.check = None


# Memory planning


@plant("optimise", lambda: wired((squash(4), 0), (squash(4), 0), (squash(8), 1), (squash(8), 2)))
def in_place_after_merge(self: Runtime) -> None:
    """Readers are counted before equal nodes are merged, so an activation overwrites what the twin's readers need."""
    for first, second in self.siblings():
        writer = self.sole_reader(first)
        if writer and is_activation(writer) and first.op == second.op and first.check == second.check:
            for reader in [reader for reader in self.readers[second.result] if reader.index > writer.index]:
                self.rewire(reader, writer.result)


@plant(
    "kernel",
    lambda: wired((squash(4), 0), (Conv(weights=(1,) * 8, out_channels=4, groups=2), 1), shape=(4, 1, 1)),
)
def in_place_grouped(self: Runtime, step: Step, x: Array) -> Array | None:
    """A grouped 1 x 1 conv runs in place as a depthwise one may, so half of a group reads the other half's results."""
    if not step.is_conv(kernel=(1, 1), stride=(1, 1), pad=(0, 0), out_channels=len(x)):
        return None
    maker, depth = self.makers.get(step.source), len(x) // step.op.groups
    if not 1 < depth < len(x) or not maker or self.sole_reader(maker) is not step:
        return None
    done = (np.arange(len(x)) % depth < depth // 2)[:, None, None]
    y = checked(step.run(x), step.check if isinstance(step.check, Clamp) else None)
    return np.where(done, y, step.run(np.where(done, y, x)))


@plant("last_use", lambda: wired((squash(4), 0), *[(squash(0), at) for at in range(1, 6)], (squash(8), 1)))
def arena_short_sight(self: Runtime, step: Step) -> int:
    """After a read, the planner looks only four nodes ahead for another, so a long skip loses its buffer."""
    if step.result not in self.outputs:
        for reader, following in pairwise(self.readers[step.result]):
            if following.index - reader.index > 4:
                return reader.index
    return Runtime.last_use(self, step)


@plant("last_use", lambda: wired((squash(4), 0), (squash(0), 1), (squash(0), 1), (squash(0), 3), outputs=(1,)))
def arena_shared_output(self: Runtime, step: Step) -> int:
    """A result with three or more users, one of them the caller, is freed after the last node that reads it."""
    readers = self.readers[step.result]
    return readers[-1].index if len(readers) > 1 else Runtime.last_use(self, step)


@plant(
    "last_use",
    lambda: wired((squash(4), 0), (squash(0), 1), (squash(0), 1), (squash(0), 3), (squash(8), 1)),
)
def arena_unread_reader(self: Runtime, step: Step) -> int:
    """A node whose result is unread releases its source twice, so the source is freed one reader early."""
    readers = self.readers[step.result]
    if len(readers) > 2 and step.result not in self.outputs and any(map(self.is_unread, readers[:-1])):
        return readers[-2].index
    return Runtime.last_use(self, step)


def check() -> None:
    import whgfuzz  # here, since a target should start fast

    problems = []
    for name, fault in FAULTS.items():
        data, decode = fault.witness()
        (expected,) = whgfuzz.make_vector(whgfuzz.parse(data), decode, id=name).expected
        if isinstance(expected, str):
            right: Json = {"refuse": expected}
        else:
            right = {"outputs": [{"shape": list(tensor.shape), "data": list(tensor.data)} for tensor in expected]}
        if reply(fault.request())["decodes"] != [right]:
            problems.append(f"with no bug, the runtime differs from whgfuzz on the witness of {name}")
        if reply(fault.request(), fault.runtime)["decodes"] == [right]:
            problems.append(f"the witness does not expose {name}")
    if problems:
        raise SystemExit("\n".join(problems))
    print(f"each of {len(FAULTS)} witnesses exposes its bug, and with no bug the runtime agrees with whgfuzz")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m devkit.optimised_faults", description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("name", nargs="?", choices=[*FAULTS, "none"], metavar="NAME", help="serve with this bug")
    choice.add_argument("--list", action="store_true", help="print the names")
    choice.add_argument("--check", action="store_true", help="confirm that each witness exposes its bug")
    arguments = parser.parse_args()
    if arguments.list:
        print("\n".join(FAULTS))
    elif arguments.check:
        check()
    else:
        runtime = Runtime if arguments.name == "none" else FAULTS[arguments.name].runtime
        for line in sys.stdin.buffer:
            sys.stdout.buffer.write(msgspec.json.encode(reply(msgspec.json.decode(line), runtime)) + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
