"""What the layer-sized, tangled and restructured graphs reach."""

from collections import Counter
from functools import cache
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whgfuzz
from devkit.choose_cover import Triples
from whgfuzz import Conv
from whgfuzz._core.agreement import confirm
from whgfuzz._fuzz.mutation import mutated
from whgfuzz_oracle.arrays import SMALL, Backed, values_of
from whgfuzz_oracle.ops.conv import weight_sums
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families.cover_numbers import CHOSEN
from whgfuzz_strategies.families.parts import noise, one_node
from whgfuzz_strategies.layered.graphs import layer_case
from whgfuzz_strategies.layered.tangles import tangled_case
from whgfuzz_strategies.layered.tensors import PATTERNS, random_array
from whgfuzz_strategies.patterns import pattern
from whgfuzz_strategies.quantities import Facts
from whgfuzz_strategies.space import Space


@cache
def solved(build):
    return [solve(build(SeededChoices(index), Space())) for index in range(500)]


def count_of(text, build):
    wanted = pattern(text)
    return sum(any(wanted.matches(Facts(one.graph, one.case.decodes, one.bounds))) for one in solved(build))


@pytest.mark.parametrize(
    "text",
    [
        "conv[kernel_h=3, kernel_w=3, stride_h=1, group_in_channels>=8, channels>=8, out_height>=4, out_width>=4]",
        "conv[group_in_channels>=48, kernel_w=3, stride_w=2]",
        "conv[groups>1, group_out_channels=16]",
        "conv[group_in_channels=1, groups>=64, kernel>=3]",
        "conv[in_channels>=200]",
        "conv[out_width>=90]",
        "conv -> rq[channels>=16, in_width>=8]",
        "sigmoid|elu|lut16|l2norm[channels>=32, in_width>=16]",
    ],
)
def test_sizes_meet(text):
    assert count_of(text, layer_case) >= 2


@pytest.mark.parametrize("build", [layer_case, tangled_case])
def test_nearly_all_compute_and_their_outputs_tell(build):
    assert sum(one.first_refusal is None for one in solved(build)) >= 450
    outputs = [tensor.data for one in solved(build) if not one.first_refusal for tensor in one.answer.results[0]]
    long = [data for data in outputs if len(data) >= 16]
    dull = [data for data in long if Counter(data).most_common(1)[0][1] > 0.8 * len(data)]
    assert len(long) > 300 and len(dull) < 0.15 * len(long)


def test_some_layers_are_all_at_their_extremes():
    def is_extreme(one):
        op, data = one.graph.nodes[0].op, one.case.decodes[0].inputs[0].data
        return isinstance(op, Conv) and len(data) > 500 and len(set(op.weights)) == len(set(data)) == 1

    assert sum(map(is_extreme, solved(layer_case))) >= 3


def test_the_checker_agrees_on_them():
    affordable = [one for one in solved(layer_case)[:120] if one.multiply_adds < 200_000]
    assert all(not confirm(one).computed_once for one in (*affordable, *solved(tangled_case)[:120]))


def test_tangles_hold_coincidences_and_lifetimes():
    seen = Counter()
    for graph in (one.graph for one in solved(tangled_case)):
        read = Counter(source for node in graph.nodes for source in node.sources)
        twins = Counter((node.op, node.source) for node in graph.nodes if node.result in read)
        seen["equal siblings, both read"] += max(twins.values(), default=0) > 1
        seen["shared constants"] += len({op for op, _ in twins}) < len(twins)
        seen["unread result"] += any(node.result not in (*read, *graph.outputs) for node in graph.nodes)
        seen["long"] += len(graph.nodes) >= 25
        assert len(graph.nodes) <= 34
    assert min(seen.values()) >= 20
    assert count_of("conv[readers=1, output=no, check=none] -> rq[readers>=2]", tangled_case) >= 10


def test_the_stored_cover_still_covers():
    assert Triples(1500, seed=7).share_of(CHOSEN) > 0.7, "run `python -m devkit.choose_cover`"


def test_mutants_change_the_structure_and_still_compute():
    conv = Conv(weights=tuple(range(72)), out_channels=4, groups=2, kernel=(3, 3))
    seed = Case(whgfuzz.encode(one_node(conv, 4, (-9, 9))), (noise(SeededChoices(0), (4, 5, 5)),))
    changed, computed = Counter(), 0
    for index in range(400):
        solution = solve(mutated(SeededChoices(index), seed, seed, DEFAULT_LIMITS, Space()))
        if solution.first_refusal is None and solution.case.decodes:
            computed += 1
            graph = solution.graph
            op = next(node.op for node in graph.nodes if isinstance(node.op, Conv))
            names = "kernel", "stride", "pad", "groups", "out_channels"
            changed.update(name for name in names if getattr(op, name) != getattr(conv, name))
            changed["in channels"] += graph.tensors[0].channels != 4
            changed["range"] += graph.tensors[0].check != whgfuzz.Require(-9, 9)
            changed["nodes"] += len(graph.nodes) > 1
    assert computed > 330 and len(changed) == 8 and min(changed.values()) >= 5


ENDS = st.sampled_from([-(2**63), -(2**31), -1, 0, 1, 255, 256, 2**20, 2**63 - 1]) | st.integers(-(2**63), 2**63 - 1)


@given(ENDS, ENDS, st.sampled_from(PATTERNS))
def test_an_array_stays_within_its_range(one, other, name):
    lo, hi = sorted((one, other))
    values = random_array(SeededChoices(0), 300, (lo, hi), name).tolist()
    assert lo <= min(values) <= max(values) <= hi and (name != "uniform" or lo == hi or len(set(values)) > 1)


@pytest.mark.parametrize("weight", [2**63 - 1, -(2**63), 2**63 // SMALL, -(2**63) // SMALL - 1])
def test_sums_of_weights_do_not_wrap(weight):
    total = weight * SMALL
    assert weight_sums(np.full((1, SMALL), weight, np.int64)) == [(max(total, 0), min(total, 0))]


def test_a_users_arrays_are_their_own():
    """A long tuple keeps its array, which must not be the one that a user can change."""
    assert isinstance(values_of(np.arange(SMALL)), Backed)
    model, shape = whgfuzz.load(one_node(Conv(weights=(1,)), 1, (0, 9))), (1, 20, 20)
    (result,) = model.evaluate(np.ones(shape, int))
    result[...] = 7
    assert model.evaluate(np.ones(shape, int))[0].sum() == prod(shape)
