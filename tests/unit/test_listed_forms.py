"""What the families `peephole` and `sweep` promise to hold, whatever the seed."""

from collections import Counter
from itertools import product

import pytest
from msgspec.structs import replace

import whgfuzz
from tests.unit.test_family_aims import solutions
from whgfuzz._core.scope import EVERYTHING
from whgfuzz._fuzz.schedule import _small_families
from whgfuzz._generate.batches import Recipe, chosen_families, planned_vectors
from whgfuzz_oracle.graph import Clamp
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families import BOUNDARY_FAMILIES, peepholes, sweeps
from whgfuzz_strategies.families.forms import FORM_COUNTS, FORMS

seeds = pytest.mark.parametrize("seed", range(3))
NAMES = "peephole", "sweep"


def test_a_search_sends_them_and_the_default_corpus_does_not():
    assert set(NAMES) <= {family.name for family in _small_families(EVERYTHING)}
    assert set(NAMES).isdisjoint(family.name for family in chosen_families(EVERYTHING))


@pytest.mark.parametrize("family", NAMES)
def test_the_checker_agrees_on_every_vector(family):
    places = range(len(BOUNDARY_FAMILIES[family].plans))
    trials = [trial.confirm() for at in places for trial in planned_vectors(Recipe(), family, at)]
    assert len(trials) >= len(places) and not any(trial.solution.computed_once for trial in trials)


def test_every_form_feeds_every_form_and_is_read_by_nothing_else(monkeypatch):
    forms = {name: build(SeededChoices(0)) for name, build in FORMS.items()}
    monkeypatch.setattr(peepholes, "FORMS", {name: lambda _, name=name: forms[name] for name in forms})
    pairs = Counter()
    for _, solution in solutions("peephole", 0, peepholes.one_after_another):
        graph = solution.graph
        nodes = [(node.op, graph.tensors[node.result].check) for node in graph.nodes]
        assert not solution.first_refusal and len(set(nodes[::2])) == len(graph.outputs) == len(nodes) // 2
        pairs.update(zip(nodes[::2], nodes[1::2]))
    assert len(pairs) == sum(FORM_COUNTS.values()) ** 2 and set(pairs.values()) == {1}


@seeds
def test_a_require_refuses_for_one_stray_value_and_passes_without_it(seed):
    found = dict(solutions("peephole", seed, peepholes.behind_a_require))
    assert found.keys() == set(product(FORMS, range(-2, 7)))
    for solution in found.values():
        assert [refusal is None for refusal in solution.decode_refusals] == [False, True, False, False]


@seeds
def test_most_close_clamps_cut_a_value(seed):
    cuts = []
    for _, solution in solutions("peephole", seed, peepholes.with_close_clamps):
        graph, (decode,) = solution.graph, solution.case.decodes
        assert isinstance(graph.tensors[1].check, Clamp)
        unclamped = whgfuzz.make_vector(peepholes.with_check(graph, 1, None), decode)
        cuts.append(unclamped.expected != solution.answer.results)
    assert sum(cuts) > 0.7 * len(cuts)


@seeds
def test_every_sweep_runs(seed):
    assert not [arguments for arguments, solution in solutions("sweep", seed) if solution.first_refusal]


@seeds
def test_every_layout_of_a_block_meets_a_tie(seed):
    for _, solution in solutions("sweep", seed, sweeps.ties_in_a_layer):
        rounded = []
        for rounding in 1, 2:
            graph = solution.graph
            ops = [replace(node.op, requant=replace(node.op.requant, rounding=rounding)) for node in graph.nodes]
            graph = replace(graph, nodes=tuple(replace(node, op=op) for node, op in zip(graph.nodes, ops)))
            rounded.append(whgfuzz.make_vector(graph, *solution.case.decodes).expected[0])
        assert all(up != even for up, even in zip(*rounded))
