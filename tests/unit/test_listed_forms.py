"""What the families that only a search sends promise to hold, whatever the seed."""

from collections import Counter
from itertools import pairwise, product

import pytest
from msgspec.structs import replace

import whgfuzz
from tests.unit.test_family_aims import solutions
from whgfuzz._core.scope import EVERYTHING
from whgfuzz._fuzz.schedule import _small_families
from whgfuzz._generate.batches import Recipe, chosen_families, planned_vectors
from whgfuzz_oracle.graph import Clamp
from whgfuzz_oracle.solve import solve
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families import BOUNDARY_FAMILIES, feeds, flaws, histories, peepholes, pins, sweeps, windows
from whgfuzz_strategies.families.forms import FORM_COUNTS, FORMS

seeds = pytest.mark.parametrize("seed", range(3))
NAMES = "peephole", "sweep", "window", "block", "history", "feed", "pin", "flaw"


def test_a_search_sends_them_and_the_default_corpus_does_not():
    assert set(NAMES) <= {family.name for family in _small_families(EVERYTHING)}
    assert set(NAMES).isdisjoint(family.name for family in chosen_families(EVERYTHING))


@pytest.mark.parametrize("family", NAMES)
def test_the_checker_agrees(family):
    """The checker is slow, so it gets every fifth plan."""
    places = range(0, len(BOUNDARY_FAMILIES[family].plans), 5)
    trials = [trial.confirm() for at in places for trial in planned_vectors(Recipe(), family, at)]
    assert len(trials) >= len(places) / 2 and not any(trial.solution.computed_once for trial in trials)


def test_every_form_feeds_every_form_and_is_read_by_nothing_else(monkeypatch):
    forms = {name: build(SeededChoices(0)) for name, build in FORMS.items()}
    monkeypatch.setattr(peepholes, "FORMS", {name: lambda _, name=name: forms[name] for name in forms})
    pairs = Counter()
    for plan in peepholes.PEEPHOLES.plans:
        if plan.builder is not peepholes.one_after_another or plan.arguments[-1]:
            continue
        solution = solve(*plan.build(SeededChoices(0)))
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


def test_each_window_runs_on_every_extent_that_it_fits():
    extents = {}
    for (_, kernel, pad, axis), solution in solutions("window", 0, windows.each_extent):
        assert not solution.first_refusal
        extents.setdefault((kernel, pad, axis), set()).update(
            one.inputs[0].shape[1 + axis] for one in solution.case.decodes
        )
    for (kernel, pad, axis), seen in extents.items():
        assert seen > set(range(max(kernel[axis] - 2 * pad[axis], 1), 28))


@seeds
def test_each_stray_value_is_refused_by_the_require_that_it_is_for(seed):
    for (_, guarded, *_), solution in solutions("window", seed, windows.a_stray_at_each_length):
        assert {refusal and refusal.condition for refusal in solution.decode_refusals} == {f"{guarded}-require"}


@seeds
def test_each_of_six_shapes_follows_each(seed):
    for _, solution in solutions("history", seed, histories.each_shape_after_each):
        shapes = [decode.inputs[0].shape for decode in solution.case.decodes]
        assert len(set(pairwise(shapes))) == 36 and not solution.first_refusal


@seeds
def test_a_refusal_comes_twice_between_sound_decodes(seed):
    runs = [one.decode_refusals for _, one in solutions("history", seed, histories.each_refusal_twice)]
    twice = [run for run in runs if len(run) == 6 and run[1]]
    assert all(run[0] is run[3] is None and run[2].condition == run[1].condition for run in twice)
    assert len({run[1].condition for run in twice}) >= 8


@seeds
def test_a_wrong_shape_decides_whichever_input_has_it(seed):
    for _, solution in solutions("feed", seed, feeds.two_flaws):
        assert solution.answer.results == ("field_range", *["geometry_mismatch"] * 4)


@seeds
@pytest.mark.parametrize("builder", [pins.each_channel_decides, pins.each_window, pins.extents_after_each_window])
def test_pins_come_in_pairs_of_which_one_loads(seed, builder):
    loads = [solution.load_refusal is None for _, solution in solutions("pin", seed, builder)]
    assert loads and loads == [True, False] * (len(loads) // 2)


def test_a_flaw_is_the_same_flaw_in_a_larger_graph():
    """Otherwise the graft itself would be what a parser refuses."""
    for plan in (plan for plan in flaws.FLAWS.plans if plan.builder in (flaws.reserved_bytes, flaws.widths)):
        name, c = plan.arguments[0], SeededChoices(0)
        alone = Counter(solve(case).load_refusal.condition for case in plan.build(c))
        larger = Counter(solve(case).load_refusal.condition for case in flaws.in_a_larger_graph(c, name, plan))
        assert larger == alone + alone + alone


@seeds
def test_each_block_runs_and_few_results_are_flat(seed):
    varied = []
    for _, solution in solutions("block", seed):
        assert not solution.first_refusal
        varied.append(len(set(solution.answer.results[0][0].data)) > 2)
    assert sum(varied) > 0.9 * len(varied)
