"""A whgfuzz target that puts onnxruntime's ConvInteger under test: `python onnxruntime_conv.py`.

It takes graphs of one conv with 8-bit inputs and weights, and answers "unsupported" to the rest. onnxruntime computes
only the accumulator. whgfuzz loads the graph and settles its shapes, and plain integers do the requantisation and the
checks, so a wrong value points at ConvInteger.
"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray

import whgfuzz

# Past these, a failure would be about memory, time or 32-bit offsets rather than about the arithmetic.
MAX_PAD_OR_STRIDE = 1 << 12
MAX_OUTPUT_ELEMENTS = 1 << 22
MAX_UNFOLDED_ELEMENTS = 1 << 26

FLOOR, HALF_UP, HALF_EVEN = range(3)

Json = dict[str, Any]


class Unsupported(Exception):
    """The request is outside what ConvInteger is meant to compute."""


class OutOfRange(Exception):
    """A value fails its tensor's require check."""


def byte_type(lo: int, hi: int) -> np.dtype[Any]:
    """Choose int8 or uint8 without adding a zero point, so that all four pairings reach onnxruntime."""
    if lo >= -128 and hi <= 127:
        return np.dtype(np.int8)
    if lo >= 0 and hi <= 255:
        return np.dtype(np.uint8)
    raise Unsupported


class ConvInteger:
    """An onnxruntime session of one ConvInteger node, on one thread."""

    def __init__(
        self, input_type: np.dtype[Any], weights: NDArray[Any], stride: Sequence[int], pad: Sequence[int], groups: int
    ) -> None:
        helper = onnx.helper
        node = helper.make_node("ConvInteger", ["x", "w"], ["acc"], strides=stride, pads=[*pad, *pad], group=groups)
        graph = helper.make_graph(
            [node],
            "conv",
            [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(input_type), [None] * 4)],
            [helper.make_tensor_value_info("acc", onnx.TensorProto.INT32, [None] * 4)],
            [onnx.numpy_helper.from_array(weights, "w")],
        )
        # Versions are pinned because onnx defaults to its newest, which onnxruntime may not read yet.
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.input_type = input_type
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def __call__(self, data: Sequence[int], shape: Sequence[int]) -> NDArray[np.int32]:
        batch = np.array(data, self.input_type).reshape(1, *shape)
        acc: NDArray[np.int32] = self.session.run(None, {"x": batch})[0][0]
        return acc


def accumulator_fits_i32(weights: NDArray[Any], lo: int, hi: int) -> bool:
    """Counts 0 among the inputs, which covers padding and every partial sum."""
    rows = weights.reshape(len(weights), -1).astype(np.int64)
    at_lo, at_hi = rows * min(lo, 0), rows * max(hi, 0)
    least, most = np.minimum(at_lo, at_hi).sum(axis=1).min(), np.maximum(at_lo, at_hi).sum(axis=1).max()
    return bool(least >= -(2**31) and most < 2**31)


def round_shift(value: int, shift: int, rounding: int) -> int:
    divisor = 1 << shift
    quotient, remainder = divmod(value, divisor)
    if rounding == FLOOR or 2 * remainder < divisor:
        return quotient
    if rounding == HALF_EVEN and 2 * remainder == divisor:
        return quotient + quotient % 2
    return quotient + 1


def for_channel(parameter: int | Sequence[int] | None, channel: int, default: int = 0) -> int:
    if parameter is None:
        return default
    return parameter if isinstance(parameter, int) else parameter[channel]


def requantise(acc: NDArray[np.int32], requant: whgfuzz.Requant) -> list[int]:
    values: list[int] = []
    for channel, plane in enumerate(acc):
        pre, post = for_channel(requant.pre, channel), for_channel(requant.post, channel)
        multiplier, shift = for_channel(requant.multiplier, channel, default=1), for_channel(requant.shift, channel)
        values += (round_shift((x + pre) * multiplier, shift, requant.rounding) + post for x in plane.ravel().tolist())
    return values


def apply_check(values: list[int], check: whgfuzz.Clamp | whgfuzz.Require | None) -> list[int]:
    if check is None:
        return values
    clamped = [min(max(value, check.lo), check.hi) for value in values]
    if isinstance(check, whgfuzz.Require) and clamped != values:
        raise OutOfRange
    return clamped


class ConvGraph:
    """A loaded graph whose only node runs in onnxruntime."""

    def __init__(self, model: whgfuzz.Model) -> None:
        node, *other_nodes = model.graph.nodes
        conv, source = node.op, model.graph.tensors[node.source]
        if other_nodes or not isinstance(conv, whgfuzz.Conv) or source.check is None:
            raise Unsupported
        if max(*conv.pad, *conv.stride) > MAX_PAD_OR_STRIDE:
            raise Unsupported
        input_type = byte_type(source.check.lo, source.check.hi)
        weights = np.array(conv.weights, byte_type(min(conv.weights), max(conv.weights)))
        weights = weights.reshape(conv.out_channels, source.channels // conv.groups, *conv.kernel)
        if not accumulator_fits_i32(weights, source.check.lo, source.check.hi):
            raise Unsupported

        self.model, self.node, self.requant = model, node, conv.requant
        self.taps = source.channels * math.prod(conv.kernel)
        self.accumulate = ConvInteger(input_type, weights, conv.stride, conv.pad, conv.groups)

    def decode(self, arguments: Json) -> Json:
        try:
            return {"outputs": self.outputs(arguments["inputs"], arguments.get("scalars", []))}
        except whgfuzz.Refusal as refusal:
            return {"refuse": refusal.code}
        except OutOfRange:
            return {"refuse": "field_range"}

    def outputs(self, inputs: list[Json], scalars: list[int | str]) -> list[Json]:
        graph, source, result = self.model.graph, self.node.source, self.node.result
        input_shapes = [tuple(map(int, tensor["shape"])) for tensor in inputs]
        shapes = list(self.model.shapes(input_shapes, tuple(map(int, scalars))))
        channels, height, width = shapes[result]
        # onnxruntime unfolds the input into one column of taps for each output position.
        if channels * height * width > MAX_OUTPUT_ELEMENTS or self.taps * height * width > MAX_UNFOLDED_ELEMENTS:
            raise Unsupported

        values = {
            record.tensor: apply_check(list(map(int, tensor["data"])), graph.tensors[record.tensor].check)
            for record, tensor in zip(graph.inputs, inputs)
        }
        acc = self.accumulate(values[source], shapes[source])
        values[result] = apply_check(requantise(acc, self.requant), graph.tensors[result].check)
        shapes[result] = acc.shape  # onnxruntime's own, so that a wrong one is reported
        return [{"data": list(map(str, values[i])), "shape": list(map(str, shapes[i]))} for i in graph.outputs]


def answer(request: Json) -> Json:
    try:
        graph = ConvGraph(whgfuzz.load(bytes.fromhex(request["graph"])))
        return {"load": "ok", "decodes": [graph.decode(arguments) for arguments in request["decodes"]]}
    except whgfuzz.Refusal as refusal:
        return {"load": refusal.code}
    except Unsupported:
        return {"load": "unsupported"}


def main() -> None:
    for line in sys.stdin.buffer:
        if line.strip():
            request = json.loads(line)
            print(json.dumps({"id": request["id"], **answer(request)}, separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
