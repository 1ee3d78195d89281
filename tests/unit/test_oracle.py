"""The oracle against upstream, the checker and the real functions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import whgfuzz
from benchmarks.agreement import generated, mutated
from whgfuzz import Clamp, Conv, Elu, L2Norm, Requant, Require, Rq, Sigmoid, strategies
from whgfuzz._core.agreement import checker_answer
from whgfuzz._core.vector import answer_in, case_in
from whgfuzz_oracle.arrays import SMALL
from whgfuzz_oracle.errors import LOAD_CONDITIONS
from whgfuzz_oracle.model import load
from whgfuzz_oracle.ops import conv_kernels
from whgfuzz_oracle.solve import solve
from whgfuzz_strategies.families.parts import one_node

I64 = (-(2**63), 2**63 - 1)


def test_upstream_is_reproduced_leans_on_nothing_and_round_trips(upstream, tmp_path):
    vectors = list(whgfuzz.read_vectors(upstream))
    assert len(vectors) == 95
    for vector in vectors:
        assert solve(case_in(vector)).answer == checker_answer(case_in(vector)) == answer_in(vector), vector.id
        assert whgfuzz.open_rules(vector) == (), vector.id
        assert whgfuzz.encode(whgfuzz.parse(vector.graph)) == vector.graph
    whgfuzz.write_vectors(tmp_path / "copy.jsonl", vectors)
    assert (tmp_path / "copy.jsonl").read_bytes() == upstream.read_bytes()


def test_oracle_and_checker_agree_on_generated_and_mutated_graphs():

    assert generated(3000, seed=1)["ok"] == 3000
    outcomes = mutated(6000, seed=1)
    assert outcomes["ok"] > 500
    assert {step for step, conditions in LOAD_CONDITIONS.items() if outcomes.keys() & set(conditions)} >= {
        1,
        2,
        3,
        4,
        5,
        6,
        8,
    }


@settings(max_examples=300)
@given(strategies.vectors())
def test_every_value_lies_in_its_tensors_interval(vector):
    model = load(vector.graph)
    assert whgfuzz.encode(model.graph) == vector.graph
    for decode, result in zip(vector.decodes, vector.expected):
        if not isinstance(result, str):
            for tensor, values in model.values(decode).items():
                lo, hi = model.bounds.intervals[tensor]
                assert lo <= values.min() and values.max() <= hi


def evaluate(op, *channels, span=I64):
    return whgfuzz.load(one_node(op, len(channels), span)).evaluate([[values] for values in channels])[0][:, 0].tolist()


arguments = st.integers(0, 62).flatmap(
    lambda f: st.tuples(st.just(f), st.integers(max(-40 << f, I64[0]), min(40 << f, I64[1])) | st.integers(*I64))
)


@settings(max_examples=400)
@given(arguments, st.integers(0, 30))
def test_sigmoid_is_within_its_stated_error(argument, out_frac):
    in_frac, x = argument
    real = (1 + math.tanh(x / 2**in_frac / 2)) / 2
    ((y,),) = evaluate(Sigmoid(in_frac=in_frac, out_frac=out_frac), [x])
    assert abs(y - real * 2**out_frac) <= 0.5 + 3e-6 * 2**out_frac


@settings(max_examples=400)
@given(arguments, st.integers(0, 2**32 - 1))
def test_elu_is_within_its_stated_error(argument, alpha):
    in_frac, x = argument
    ((y,),) = evaluate(Elu(in_frac=in_frac, alpha=alpha), [x])
    assert y == x if x >= 0 else abs(y - alpha * math.expm1(x / 2**in_frac)) <= 0.5 + 3e-6 * alpha


@settings(max_examples=400)
@given(st.lists(st.integers(-(2**62), 2**62), min_size=1, max_size=6), st.integers(0, 62), st.integers(0, 2**64 - 1))
def test_l2norm_is_within_its_stated_error(values, out_frac, eps):
    results = evaluate(L2Norm(out_frac=out_frac, eps=eps), *[[x] for x in values], span=(-(2**62), 2**62))
    total = eps + sum(x * x for x in values)
    norm = Fraction(math.isqrt(total << 400), 1 << 200)
    for x, (y,) in zip(values, results):
        real = x * 2**out_frac / norm if total else 0
        assert abs(y - real) <= Fraction(1, 2) + abs(real) / max(math.isqrt(total), 1)


@pytest.fixture
def blas_always(monkeypatch):
    monkeypatch.setattr(conv_kernels, "BLAS_WORTHWHILE", 0)


# `Model.evaluate` raises unless the checker gives the same values, so each of these compares the two.
@pytest.mark.parametrize("edge", [2**24, 2**53, 2**63 - 2])
@given(st.data(), st.integers(-2, 1), st.sampled_from([1, -1]))
def test_conv_kernels_are_exact_at_the_edge_of_their_range(blas_always, edge, data, step, sign):
    total = edge + step
    hi = data.draw(st.integers(1, 2 ** data.draw(st.integers(1, edge.bit_length() // 2 - 1))))
    whole, rest = divmod(total, hi)
    cuts = sorted(data.draw(st.lists(st.integers(0, whole), max_size=20)))
    weights = [sign * (b - a) for a, b in zip([0, *cuts], [*cuts, whole])] + [-sign * rest]
    attaining = [hi] * (len(weights) - 1) + [-1]
    other = data.draw(st.lists(st.integers(-1, hi), min_size=len(weights), max_size=len(weights)))
    ((first, second),) = evaluate(Conv(weights=tuple(weights)), *zip(attaining, other), span=(-1, hi))
    assert (first, second) == (sign * total, sum(w * x for w, x in zip(weights, other)))


@given(st.integers(1, 63), st.integers(1, 63), st.integers(1, 300), st.randoms(use_true_random=False))
def test_limbs_are_exact_when_partial_sums_are_far_wider_than_the_sum(
    blas_always, value_bits, weight_bits, pairs, random
):
    value, weight = -(2**value_bits) + random.randrange(2), 2**weight_bits - 1
    weights = (*[weight] * pairs, *[-weight] * (pairs - 1), 1 - weight)
    assert evaluate(Conv(weights=weights), *[[value]] * len(weights), span=(value, value)) == [[value]]


@pytest.mark.parametrize("rounding", [0, 1, 2])
@settings(max_examples=250)
@given(st.data(), st.integers(0, 127), st.sampled_from([61, 62, 63, 64, 95, 126]))
def test_requantisation_kernels_are_exact_at_their_edges(rounding, data, shift, product_bits):
    product_bits = min(product_bits, shift + 62)
    value_bits = data.draw(st.integers(max(product_bits - 63, 0), min(product_bits, 63)))
    factor, top = 2 ** (product_bits - value_bits), 2**value_bits
    multiplier = data.draw(st.sampled_from([-factor, factor - 1, 1 - factor]) | st.integers(-factor, factor - 1))
    unit = 2 ** max(shift - 1 - (product_bits - value_bits), 0)
    values = [-top, top - 1, 0, *[k * unit + step for k in range(-3, 4) for step in (-1, 0, 1)]]
    values = [x for x in values if -top <= x < top] + data.draw(st.lists(st.integers(-top, top - 1), max_size=8))
    values = (values * SMALL)[:SMALL]
    block = Requant(multiplier=(multiplier, multiplier // 3), shift=(shift, min(shift + 5, 127)), rounding=rounding)
    exact = [Fraction(x * multiplier, 2**shift) for x in values]
    wanted = [(math.floor(v), math.floor(v + Fraction(1, 2)), round(v))[rounding] for v in exact]
    assert evaluate(Rq(block), values, values, span=(-top, top - 1))[0] == wanted


@given(st.integers(1, 31), st.integers(-1, 1), st.integers(-1, 1))
def test_l2norm_is_exact_where_it_leaves_int64(bits, step, fraction_step):
    top = 2**bits + step
    values = [top, -top, top - 1, 1]
    for op in L2Norm(out_frac=61 - bits + fraction_step), L2Norm(out_frac=20, eps=max(2**63 - 2 * top**2 + step, 0)):
        first, second = evaluate(op, values, values[::-1], span=(-top, top))
        assert first == second[::-1]


@given(st.data(), st.sampled_from([1, 7, 64]))
def test_tiled_and_gathered_patches_match_the_checker(blas_always, monkeypatch, data, tile):
    monkeypatch.setattr(conv_kernels, "_TILE", tile)
    pad = data.draw(st.sampled_from([0, 2, 300, 2**32 - 1]))
    conv = Conv(
        weights=tuple(range(-11, 13)), out_channels=4, groups=2, kernel=(2, 3), pad=(pad, pad), stride=(pad or 1,) * 2
    )
    source = np.arange(2 * 5 * 6).reshape(2, 5, 6)
    assert whgfuzz.load(one_node(conv, 2, (0, 99))).evaluate(source)[0].any()


def test_a_refusal_carries_its_step_and_reason():
    with pytest.raises(whgfuzz.Refusal) as caught:
        whgfuzz.load(one_node(Conv(weights=(2,)), 1, None))
    assert (caught.value.code, caught.value.step) == ("model_mismatch", 8) and "past i64" in caught.value.reason
    with pytest.raises(whgfuzz.Refusal) as caught:
        whgfuzz.load(one_node(Rq(), 1, Clamp(0, 9), Require(0, 5))).evaluate([[[77]]])
    assert (caught.value.code, caught.value.step) == ("field_range", None)


def test_a_limit_is_an_error_and_not_a_refusal():
    model = whgfuzz.load(one_node(Conv(weights=(1,) * 400, kernel=(20, 20), pad=(2000, 2000)), 1, (0, 1)))
    with pytest.raises(whgfuzz.LimitExceeded, match="multiply-adds"):
        model.evaluate([[[1]]])


def test_the_api_neither_rounds_nor_wraps():
    model = whgfuzz.load(one_node(Rq(), 1, None))
    for floats in np.ones((1, 1, 1)), [[[1.0]]]:
        with pytest.raises(TypeError):
            model.evaluate(floats)
    with pytest.raises(ValueError, match="outside i64"):
        model.evaluate(np.full((1, 1, 1), 2**63, np.uint64))
    for op in (
        Conv(weights=(1.5,)),
        Conv(weights=(300,), weight_bytes=1),
        Rq(Requant(multiplier=2**63)),
        Rq(Requant(shift=-1)),
    ):
        with pytest.raises(ValueError):
            whgfuzz.encode(one_node(op, 1, None))


def test_records_may_hold_lists_and_numpy_values():
    builder = whgfuzz.GraphBuilder()
    conv = Conv(weights=np.array([[3], [-1]], np.int8), kernel=[1, 1], requant=Requant(multiplier=np.int32(2)))
    builder.node(conv, builder.input(np.int64(2), check=Require(np.int8(-9), 9)))
    graph = builder.finish()
    assert whgfuzz.parse(whgfuzz.encode(graph)) == graph
    assert whgfuzz.load(graph).evaluate([[[1]], [[2]]])[0].tolist() == [[[2]]]
    with pytest.raises(ValueError, match="kernel must be a pair"):
        builder.node(Conv(weights=[1], kernel=1), 0)
