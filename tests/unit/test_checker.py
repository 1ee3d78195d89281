"""The checker against upstream's vectors, worked examples and a textbook convolution."""

import contextlib
import json
import math
import os
import random
import struct
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import pytest

from whgfuzz_checker import Refused, load

CONV, RQ, LUT16, SIGMOID, ELU, L2NORM = range(1, 7)
FLOOR, TIES_UP, TIES_TO_EVEN = range(3)
CLAMP, REQUIRE = 1, 2
I32_MAX, U32_MAX, I64_MAX = 2**31 - 1, 2**32 - 1, 2**63 - 1
BOTH, ACC64 = ("acc32", "acc64"), ("acc64",)


def tensor(channels: int = 1, check: int = 0, lo: int = 0, hi: int = 0) -> bytes:
    return struct.pack("<IBBHqq", channels, 0x80, check, 0, lo, hi)


def node(op: int, payload: bytes, source: int = 0, result: int = 1) -> bytes:
    return struct.pack("<4B3I", op, 1, 1, 0, source, result, len(payload)) + payload


def graph(
    tensors: Sequence[bytes],
    nodes: Sequence[bytes],
    inputs: Sequence[tuple[int, int, int]] = ((0, 0, 0),),
    outputs: Sequence[int] = (1,),
    max_elements: int = 2**26,
) -> bytes:
    header = struct.pack(
        "<4sBBHIIHHIQ", b"WHG1", 1, 1, 0, *map(len, (tensors, nodes, inputs, outputs)), 0, max_elements
    )
    input_records = [struct.pack("<3I20x", *record) for record in inputs]
    return b"".join([header, *input_records, struct.pack(f"<{len(outputs)}I", *outputs), *tensors, *nodes])


def single(op: int, payload: bytes, lo: int = -(2**20), hi: int = 2**20, channels: int = 1) -> bytes:
    return graph([tensor(channels, REQUIRE, lo, hi), tensor(channels)], [node(op, payload)])


def requant(
    mode: int = FLOOR, multiplier: int = 1, shift: int = 0, pre: Sequence[int] = (), post: Sequence[int] = ()
) -> bytes:
    biases = pre or post
    bias_kind = 1 if pre else 2 if post else 0
    kinds = bytes([mode, bias_kind, 1, 1, 8, 8 if biases else 0, 0, 0])
    return kinds + struct.pack(f"<qB{len(biases)}q", multiplier, shift, *biases)


def conv(
    weights: Sequence[int],
    channels: int = 1,
    kernel: Sequence[int] = (1, 1),
    stride: Sequence[int] = (1, 1),
    pad: Sequence[int] = (0, 0),
    groups: int = 1,
) -> bytes:
    geometry = struct.pack("<9I", channels, *kernel, *stride, *pad, groups, 8)
    return geometry + requant() + struct.pack(f"<{len(weights)}q", *weights)


def lut16(step: int, mode: int, table: Sequence[int]) -> bytes:
    return struct.pack(f"<4B{len(table)}i", step, mode, 4, 0, *table)


def sigmoid(in_frac: int, out_frac: int) -> bytes:
    return struct.pack("<2B2x", in_frac, out_frac)


def elu(in_frac: int, alpha: int) -> bytes:
    return struct.pack("<B3xI", in_frac, alpha)


def l2norm(out_frac: int, eps: int) -> bytes:
    return struct.pack("<B7xQ", out_frac, eps)


def run(data: bytes, values: list[int], channels: int = 1) -> list[int]:
    return load(data).decode([((channels, 1, len(values) // channels), values)])[0][1]


def verdict(data: bytes) -> tuple[str, ...] | str:
    try:
        return load(data).profiles
    except Refused as refusal:
        return refusal.code


def test_reproduces_upstream() -> None:
    path = os.environ.get("WHGFUZZ_UPSTREAM")
    if not path:
        pytest.skip("WHGFUZZ_UPSTREAM is unset; it names upstream's conv.jsonl, which is not in this repository")

    def parse(tensors: list[Any]) -> list[tuple[tuple[int, ...], list[int]]]:
        return [(tuple(map(int, entry["shape"])), list(map(int, entry["data"]))) for entry in tensors]

    vectors = [json.loads(line) for line in Path(path).read_text().splitlines()]
    assert len(vectors) >= 95
    for vector in vectors:
        data = bytes.fromhex(vector["graph"])
        assert verdict(data) == (tuple(vector["profiles"]) if vector["load"] == "ok" else vector["load"]), vector["id"]
        for decode in vector["decodes"]:
            try:
                outputs = load(data).decode(parse(decode["inputs"]), decode["scalars"])
            except Refused as refusal:
                assert decode["expect"] == {"refuse": refusal.code}, vector["id"]
            else:
                assert outputs == parse(decode["expect"]["outputs"]), vector["id"]


@pytest.mark.parametrize(
    ("op", "payload", "values", "expected"),
    [
        (RQ, requant(FLOOR, shift=2), [-6, -2, 2, 3, 6], [-2, -1, 0, 0, 1]),
        (RQ, requant(TIES_UP, shift=2), [-6, -2, 2, 3, 6], [-1, 0, 1, 1, 2]),
        (RQ, requant(TIES_TO_EVEN, shift=2), [-6, -2, 2, 3, 6], [-2, 0, 0, 1, 2]),
        (RQ, requant(multiplier=-3, shift=1, pre=[10]), [1], [-17]),
        (RQ, requant(multiplier=-3, shift=1, post=[10]), [1], [8]),
        (RQ, requant(multiplier=2**62, shift=70), [-1, 255, 256], [-1, 0, 1]),
        (LUT16, lut16(15, FLOOR, [7, 0, 3]), [-40000, -32768, 0, 32767, 32768, 40000], [7, 7, 0, 2, 3, 3]),
        # Only the rise is rounded, so a tie can land on an odd value.
        (LUT16, lut16(16, TIES_TO_EVEN, [1, 2]), [0, 1], [1, 2]),
        (SIGMOID, sigmoid(0, 8), [-1000, -1, 0, 1, 1000], [0, 69, 128, 187, 256]),
        (SIGMOID, sigmoid(0, 0), [-1, 0, 1], [0, 1, 1]),
        (ELU, elu(4, 1000), [-(2**20), -16, 0, 5], [-1000, -632, 0, 5]),
    ],
)
def test_worked_examples(op: int, payload: bytes, values: list[int], expected: list[int]) -> None:
    assert run(single(op, payload), values) == expected


def test_l2norm_works_across_channels() -> None:
    assert run(single(L2NORM, l2norm(4, 0), channels=2), [3, 0, -4, 0], channels=2) == [10, 0, -13, 0]


def test_l2norm_rounds_ties_away_from_zero() -> None:
    assert run(single(L2NORM, l2norm(0, 3)), [1, -1]) == [1, -1]


def test_sigmoid_and_elu_follow_the_real_functions() -> None:
    values = list(range(-8000, 0, 37))
    for x, y in zip(values, run(single(SIGMOID, sigmoid(8, 30)), values)):
        assert y / 2**30 == pytest.approx(1 / (1 + math.exp(-x / 256)), abs=3e-6)
    for x, y in zip(values, run(single(ELU, elu(8, 2**30)), values)):
        assert y / 2**30 == pytest.approx(math.expm1(x / 256), abs=3e-6)


def test_sigmoid_saturates_at_the_ends_of_i64() -> None:
    assert run(graph([tensor(), tensor()], [node(SIGMOID, sigmoid(0, 30))]), [-I64_MAX - 1, I64_MAX]) == [0, 2**30]


@pytest.mark.parametrize("seed", range(10))
def test_conv_matches_the_textbook_loop(seed: int) -> None:
    rng = random.Random(seed)
    for _ in range(50):
        groups, fan_in, fan_out = (rng.randint(1, 3) for _ in range(3))
        size, stride, pad = ([rng.randint(lo, 5), rng.randint(lo, 5)] for lo in (1, 1, 0))
        kernel = [rng.randint(1, min(5, extent + 2 * margin)) for extent, margin in zip(size, pad)]
        out_size = [(size[axis] + 2 * pad[axis] - kernel[axis]) // stride[axis] + 1 for axis in (0, 1)]
        sources, results = groups * fan_in, groups * fan_out
        taps = list(product(range(fan_in), *map(range, kernel)))
        filters = [[rng.randint(-(2**28), 2**28) for _ in taps] for _ in range(results)]
        image = {at: rng.randint(-(2**28), 2**28) for at in product(range(sources), *map(range, size))}
        expected = [
            sum(
                weight
                * image.get((out // fan_out * fan_in + c, y * stride[0] + i - pad[0], x * stride[1] + j - pad[1]), 0)
                for weight, (c, i, j) in zip(filters[out], taps)
            )
            for out, y, x in product(range(results), *map(range, out_size))
        ]
        payload = conv([weight for weights in filters for weight in weights], results, kernel, stride, pad, groups)
        model = load(graph([tensor(sources, REQUIRE, -(2**28), 2**28), tensor(results)], [node(CONV, payload)]))
        assert model.decode([((sources, *size), list(image.values()))]) == [((results, *out_size), expected)]


def test_conv_partial_sums_may_leave_i64() -> None:
    data = single(CONV, conv([2**62, -(2**62)], kernel=(1, 2)), lo=2**62, hi=2**62 + 1)
    assert run(data, [2**62, 2**62 + 1, 2**62, 2**62]) == [-(2**62), 2**62, 0]


def test_conv_reaches_both_ends_of_i64() -> None:
    values = [I64_MAX, -I64_MAX - 1, -1, 0, -I64_MAX - 1]
    assert run(graph([tensor(), tensor()], [node(CONV, conv([1]))]), values) == values


def test_conv_never_builds_its_padding() -> None:
    data = single(CONV, conv([3], stride=(U32_MAX, U32_MAX), pad=(U32_MAX, U32_MAX)))
    assert run(data, [5]) == [0, 0, 0, 0, 15, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (single(RQ, requant(), channels=U32_MAX), BOTH),
        (single(RQ, requant(post=[1]), hi=I32_MAX - 1), BOTH),
        (single(RQ, requant(post=[1]), hi=I32_MAX), ACC64),
        (single(RQ, requant(post=[1]), hi=I64_MAX), "model_mismatch"),
        (single(RQ, requant(shift=63)), BOTH),
        (single(RQ, requant(shift=64)), ACC64),
        (single(RQ, requant(shift=128)), "model_mismatch"),
        (single(LUT16, lut16(16, FLOOR, [-I32_MAX - 1, I32_MAX])), BOTH),
        (single(LUT16, lut16(17, FLOOR, [0])), "model_mismatch"),
        (single(SIGMOID, sigmoid(62, 30)), BOTH),
        (single(SIGMOID, sigmoid(62, 31)), "model_mismatch"),
        (single(ELU, elu(0, I32_MAX)), BOTH),
        (single(ELU, elu(0, I32_MAX + 1)), ACC64),
        (single(L2NORM, l2norm(31, 0), hi=0), BOTH),
        (single(L2NORM, l2norm(31, 0), hi=1), ACC64),
        (single(L2NORM, l2norm(0, 0), lo=-I32_MAX - 1, channels=2), ACC64),
        (single(L2NORM, l2norm(0, 0), lo=-I64_MAX, channels=2), ACC64),
        (single(L2NORM, l2norm(0, 0), lo=-I64_MAX - 1, channels=2), "model_mismatch"),
        (graph([tensor(), tensor(1, REQUIRE, 256, 300)], [node(SIGMOID, sigmoid(0, 8))]), ACC64),
        (graph([tensor(), tensor(1, REQUIRE, 257, 300)], [node(SIGMOID, sigmoid(0, 8))]), "model_mismatch"),
        (graph([tensor(1, CLAMP, 0, 1), tensor(), tensor()], [node(RQ, requant())], [(0, 0, 0), (2, 0, 0)]), ACC64),
    ],
    ids=lambda value: "graph" if isinstance(value, bytes) else None,
)
def test_load_limits(data: bytes, expected: tuple[str, ...] | str) -> None:
    assert verdict(data) == expected


@pytest.mark.parametrize(
    ("edges", "outputs"),
    [
        ([(1, 2), (0, 1)], [2]),
        ([(0, 1), (0, 1)], [1]),
        ([(0, 1)], [1]),
        ([(0, 1), (2, 2)], [1]),
        ([(0, 1), (1, 3)], [1]),
        ([(0, 1), (1, 2)], [2, 2]),
        ([(0, 1), (1, 2)], [3]),
        ([(0, 1), (1, 2)], []),
    ],
)
def test_bad_wiring_is_refused(edges: list[tuple[int, int]], outputs: list[int]) -> None:
    nodes = [node(RQ, requant(), source, result) for source, result in edges]
    assert verdict(graph([tensor()] * 3, nodes, outputs=outputs)) == "model_mismatch"


# The output is the clamped input; the conv is unneeded, adds two columns and requires at most 5.
SIDE_BRANCH = graph(
    [tensor(1, CLAMP, -9, 9), tensor(1, REQUIRE, -9, 5)],
    [node(CONV, conv([1], pad=(0, 1)))],
    inputs=[(0, 1, 0)],
    outputs=[0],
    max_elements=6,
)


def test_an_input_is_output_after_its_check() -> None:
    assert run(SIDE_BRANCH, [-20, 1, 2, 3]) == [-9, 1, 2, 3]


@pytest.mark.parametrize(
    ("shapes", "scalars", "code"),
    [
        ([(1, 1, 1)], [], "field_range"),
        ([(1, 1, 1)], [0], "geometry_mismatch"),
        ([], [], "geometry_mismatch"),
        ([(1, 1)], [], "geometry_mismatch"),
        ([(2, 1, 1)], [], "geometry_mismatch"),
        ([(1, 2, 1)], [], "geometry_mismatch"),
        ([(1, 1, 0)], [], "geometry_mismatch"),
        ([(1, 1, 5)], [], "geometry_mismatch"),
    ],
)
def test_decode_refusals(shapes: list[tuple[int, ...]], scalars: list[int], code: str) -> None:
    with pytest.raises(Refused) as refusal:
        load(SIDE_BRANCH).decode([(shape, [6] * math.prod(shape)) for shape in shapes], scalars)
    assert refusal.value.code == code


def test_damaged_bytes_raise_nothing_but_refused() -> None:
    payloads = [conv([1]), requant(pre=[1]), lut16(16, FLOOR, [-5, 5]), sigmoid(1, 8), elu(1, 8), l2norm(8, 1)]
    nodes = [node(op, payload, op - 1, op) for op, payload in enumerate(payloads, start=1)]
    data = graph([tensor(1, CLAMP, -9, 9)] + [tensor()] * 6, nodes, outputs=[6])
    assert verdict(data) == BOTH
    assert verdict(data + b"\0") == "model_mismatch"
    for position in range(len(data)):
        assert verdict(data[:position]) == "model_mismatch"
        for damage in (b"\0", b"\1", b"\2", b"\x80", b"\xff" * 4, b"\xff" * 12):
            with contextlib.suppress(Refused):
                load(data[:position] + damage + data[position + len(damage) :])
