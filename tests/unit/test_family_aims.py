"""A plan that misses its boundary still gives a correct vector, so only these tests would notice."""

from itertools import combinations, product

import numpy as np
import pytest

from whgfuzz_oracle.integers import I32, I64, hull, within
from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.solve import solve
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families import BOUNDARY_FAMILIES
from whgfuzz_strategies.families.covering import covering
from whgfuzz_strategies.families.reach import STAGES, reach
from whgfuzz_strategies.numbers import I8, I16

seeds = pytest.mark.parametrize("seed", range(10))


def solutions(family, seed, builder=None):
    for index, plan in enumerate(BOUNDARY_FAMILIES[family].plans):
        if builder in (None, plan.builder):
            for case in plan.build(SeededChoices(seed, family, index)):
                yield plan.arguments, solve(case)


@seeds
@pytest.mark.parametrize("family", ["edge32", "edge64", "step8_q", "acc32_param", "width"])
def test_the_stage_that_is_aimed_at_decides_the_load_and_the_profile(family, seed):
    for (name, quantity, target, *_), solution in solutions(family, seed, reach):
        if quantity in STAGES:
            assert (solution.load_refusal is None) == within((target, target), I64), (name, quantity, target)
            if solution.model:
                fits = "acc32" in solution.answer.profiles
                assert fits == within((target, target), I32), (name, quantity, target)


@seeds
def test_an_open_rule_vector_leans_on_its_own_rule_alone(seed):
    leanings = [(rule, open_rules(solution)) for (rule, *_), solution in solutions("open_rule", seed)]
    partial_sums = [("stage-limits", ("pad-interval", "stage-limits"))] * 2
    assert [(rule, rules) for rule, rules in leanings if rules != (rule,)] == partial_sums


@pytest.mark.parametrize("family", [name for name, one in BOUNDARY_FAMILIES.items() if one.default or one.is_searched])
def test_a_graph_is_malformed_only_on_purpose(family):
    for arguments, solution in solutions(family, 0):
        malformed = solution.load_refusal is not None and solution.load_refusal.step <= 6
        assert malformed == (family in ("malformed", "truncated", "flaw") or arguments == ("malformed",)), arguments


def test_some_filter_sums_past_16_bits_where_a_byte_kernel_would_take_out_a_zero_point():
    def does(solution):
        (node,) = solution.graph.nodes
        (lo, hi), filters = solution.bounds.intervals[node.source], node.op.out_channels
        sums = np.array(node.op.weights, object).reshape(filters, -1).sum(axis=1)
        return -64 <= lo < 0 < hi < 64 and within(hull(node.op.weights), I8) and not within(hull(sums), I16)

    assert any(does(solution) for _, solution in solutions("accumulate", 0))


@pytest.mark.parametrize("strength, sizes", [(3, [5] * 6), (2, [7, 7, 7, 4, 2, 3, 5])])
def test_covering_rows_hold_every_combination(strength, sizes):
    rows = list(covering(strength, *map(range, sizes)))
    for columns in combinations(range(len(sizes)), strength):
        met = {tuple(row[column] for column in columns) for row in rows}
        assert met == set(product(*[range(sizes[column]) for column in columns]))
