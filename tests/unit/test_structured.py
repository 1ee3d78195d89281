"""What the structured family reaches, and the limits that a search moves."""

from collections import Counter
from contextlib import suppress
from functools import cache
from math import isqrt, prod

import numpy as np
import pytest

from tests.support import ROOT
from whgfuzz._core.scope import EVERYTHING, Scope
from whgfuzz._fuzz.limits import at_a_profiles_edge, at_an_intervals_end, at_max_elements
from whgfuzz._generate.batches import Recipe, admitted, drawn_vectors, space_of
from whgfuzz._targets.specs import spec_from
from whgfuzz_oracle.arrays import to_array
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.ops import Conv, L2Norm, Lut16
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families import STRUCTURED
from whgfuzz_strategies.layered.steering import Unmeetable
from whgfuzz_strategies.special.graphs import special_graph


def drawn(count, scope=EVERYTHING):
    recipe = Recipe(seed=5, scope=scope)
    return list(drawn_vectors(recipe, STRUCTURED, range(count), space_of(recipe)))


@cache
def sample():
    return drawn(1600)


def traits_of_a_conv(conv):
    filters = np.array(conv.weights, object).reshape(conv.out_channels, -1)
    used, is_long = (filters != 0).any(axis=1), filters.shape[1] >= 8
    yield "a pruned filter", is_long and used.any() and not used.all()
    yield "a pruned input", len(filters) > 3 and used.all() and not (filters != 0).any(axis=0).all()
    yield (
        "a repeated filter",
        is_long and used[-1] and len(set(filters[-1])) > 4 and list(filters[-1]) in filters[:-1].tolist(),
    )
    yield "a pool", is_long and used.all() and len(set(conv.weights)) == 1
    yield "bits", is_long and set(conv.weights) == {-1, 1}
    yield "nibbles but for 8", is_long and max(conv.weights) == 8 == -min(conv.weights)
    yield "a long gap", any(np.diff(np.flatnonzero(one)).max(initial=0) >= 64 for one in filters)
    scales = conv.requant.multipliers
    yield "scales alike but one", len(scales) > 3 and sorted(Counter(scales).values()) == [1, len(scales) - 1]


def traits_of_a_table(table):
    rises = np.diff(table)
    yield "a rising table", rises.min() >= 0 < rises.max()
    yield "a straight table", len(set(rises)) == 1 and rises[0] != 0
    yield "an odd table", any(table) and table == tuple(-entry for entry in reversed(table))
    yield "one dip", len(rises) > 30 and (rises < 0).sum() == 1


def traits_of(solution):
    graph, decodes = solution.graph, solution.case.decodes
    first, frames = graph.nodes[0].op, [to_array(decode.inputs[0]) for decode in decodes]
    for node in graph.nodes:
        yield from traits_of_a_conv(node.op) if isinstance(node.op, Conv) else ()
        yield from traits_of_a_table(tuple(node.op.table)) if isinstance(node.op, Lut16) else ()
    if isinstance(first, L2Norm):
        total = first.eps + sum(value**2 for value in frames[0][:, 0, 0].tolist())
        yield "a sum just short of a large square", total > 999 and isqrt(total + 1) ** 2 == total + 1
    refusals = [isinstance(result, str) for result in solution.answer.results]
    yield "a refused frame again", len(decodes) > 1 and decodes[-1] == decodes[-2] and refusals[-1]
    yield "a turned frame", frames[0].shape != frames[-1].shape and frames[0].size == frames[-1].size


def test_the_structures_of_real_models_come_up():
    seen = Counter()
    for trial in sample():
        for name, holds in traits_of(trial.solution):
            seen[name] += bool(holds)
    assert len(seen) == 15 and not {name: count for name, count in seen.items() if count < 2}


def test_most_results_tell_something_and_the_checker_agrees():
    results = [trial.expected.results[0] for trial in sample()]
    varied = [one for one in results if not isinstance(one, str) and any(len(set(it.data)) > 1 for it in one)]
    assert len(varied) > 0.7 * len(results)
    assert all(trial.confirm() for trial in sample()[:150])


@pytest.mark.parametrize("filters", [{"profile": "acc32"}, {"grade": "attested"}, {"ops": "sigmoid"}])
def test_it_can_be_drawn_under_filters(filters):
    assert len({trial.case for trial in drawn(20, Scope().refined(**filters))}) == 20


def test_a_specs_operators_are_drawn_too():
    spec = spec_from(ROOT / "examples/dialect.py")
    names = {node.op.name for trial in drawn(80, Scope(spec=spec)) for node in trial.solution.graph.nodes}
    assert names >= set(spec.own_names)


def test_max_elements_moves_to_the_largest_tensor_or_one_below():
    c, slacks = SeededChoices(0), Counter()
    for solution in (trial.solution for trial in sample()[:60]):
        for moved in map(solve, at_max_elements(c, solution)):
            largest = max(prod(shape) for one in moved.case.decodes for shape in solution.model.shapes(one))
            slacks[moved.graph.max_elements - largest, moved.first_refusal is None] += 1
    assert set(slacks) == {(0, True), (-1, False)}


def test_a_require_moves_to_the_end_of_an_interval_or_past_it():
    c, singles = SeededChoices(0), [trial.solution for trial in sample()[:200] if len(trial.solution.graph.nodes) == 1]
    moved = [solve(case) for solution in singles for case in at_an_intervals_end(c, solution)]
    loaded = [one.bounds.intervals[one.graph.nodes[0].result] for one in moved if one.model]
    assert 0 < len(loaded) < len(moved) and all(lo == hi for lo, hi in loaded)


def test_an_inputs_range_moves_to_where_the_profile_or_the_load_changes():
    c, changes = SeededChoices(0), Counter()
    for solution in (trial.solution for trial in sample()[:200]):
        if pair := list(map(solve, at_a_profiles_edge(c, solution))):
            checks = [[one.graph.tensors[entry.tensor].check for entry in one.graph.inputs] for one in pair]
            assert max(abs(a - b) for one, other in zip(*checks) for a, b in zip(one.span, other.span)) == 1
            changes[tuple(one.model and one.answer.profiles[0] for one in pair)] += 1
    assert {("acc32", "acc64"), ("acc64", None)} <= set(changes) and all(one != other for one, other in changes)


@pytest.mark.parametrize("spec", [None, ROOT / "examples/dialect.py"])
def test_special_numbers_reach_every_operator_and_the_checker_agrees(spec):
    scope, ops = Scope(spec=spec_from(spec)), []
    for seed in range(300):
        with suppress(Unmeetable):
            graph, decode = special_graph(SeededChoices(seed), scope.space(), 12)
            trial = admitted(Case(encode(graph, scope.spec), (decode,)), "special", scope, DEFAULT_LIMITS)
            ops += [node.op for node in graph.nodes] if trial and trial.confirm().solution.model else []
    assert {op.name for op in ops} == set(scope.spec.names)
    blocks = [block for op in ops for block in op.blocks().values()]
    assert {-1, -(1 << 15), (1 << 31) - 1} <= {block.multiplier for block in blocks}
    assert any(block.multiplier_bytes for block in blocks)
