"""What the strategies can find, and where they shrink to."""

from random import Random

import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import whgfuzz
from whgfuzz import Conv, Rq, strategies
from whgfuzz_oracle.solve import Solution, solve, solve_all
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.equivalences import fuse_requantisation, split_requantisation
from whgfuzz_strategies.families import BOUNDARY_FAMILIES
from whgfuzz_strategies.patterns import pattern
from whgfuzz_strategies.quantities import Facts
from whgfuzz_strategies.random_graphs import random_case, random_cases
from whgfuzz_strategies.rewriting import Program
from whgfuzz_strategies.space import Space, narrowed

OPERATORS = ["conv", "rq", "lut16", "sigmoid", "elu", "l2norm"]


def ends(strategy, condition):
    """Where shrinking ends from several starts. Hypothesis's draws also depend on which modules are imported."""
    options = settings(max_examples=3000, derandomize=False)
    return (find(strategy, condition, random=Random(seed), settings=options) for seed in range(6))


@pytest.mark.parametrize("profile", [None, "acc32"])
@settings(max_examples=100)
@given(data=st.data(), ops=st.sets(st.sampled_from(OPERATORS), min_size=1))
def test_graphs_load_and_take_their_inputs(profile, data, ops):
    graph = data.draw(strategies.graphs(ops=sorted(ops), profile=profile, max_nodes=3, max_channels=5))
    assert {node.op.name for node in graph.nodes} <= ops
    assert len(graph.nodes) <= 3 and max(spec.channels for spec in graph.tensors) <= 5
    vector = whgfuzz.make_vector(graph, data.draw(strategies.inputs(graph)))
    assert vector.load == "ok" and (profile or "acc64") in vector.profiles
    assert vector.expected != ("geometry_mismatch",)


@given(strategies.vectors(grade="attested", profile="acc32"))
def test_attested_vectors_lean_on_nothing(vector):
    assert whgfuzz.open_rules(vector) == () and "acc32" in vector.profiles


@pytest.mark.parametrize("family", [name for name, family in BOUNDARY_FAMILIES.items() if family.default])
@settings(max_examples=15)
@given(data=st.data())
def test_every_boundary_family_is_a_strategy(family, data):
    assert f"/{family}/" in data.draw(strategies.boundary_vectors(family)).id


@given(strategies.malformed_graphs())
def test_malformed_graphs_fail_in_steps_1_to_6(data):
    with pytest.raises(whgfuzz.Refusal) as caught:
        whgfuzz.load(data)
    assert caught.value.step <= 6


@pytest.mark.slow
def test_a_grouped_conv_shrinks_to_two_weights():
    graphs = ends(strategies.graphs(ops=["conv"]), lambda graph: graph.nodes[0].op.groups > 1)
    shapes = ([(node.op.groups, len(node.op.weights), node.op.requant.biases) for node in g.nodes] for g in graphs)
    assert [(2, 2, ())] in shapes


@pytest.mark.slow
def test_vectors_shrink_to_a_few_values():
    vectors = ends(strategies.vectors(ops=["rq"]), lambda vector: min(vector.decodes[0].inputs[0].data) < -100)
    assert any(len(vector.decodes) == 1 and len(vector.decodes[0].inputs[0].data) <= 2 for vector in vectors)


def test_random_graphs_reach_every_pair_and_every_wiring():
    graphs = [whgfuzz.parse(random_case(SeededChoices(0, index), Space()).graph) for index in range(4000)]
    wanted = [f"{first} -> {second}" for first in OPERATORS for second in OPERATORS]
    wanted += ["*[readers>1]", "*[readers>0, output=yes]", "*[readers=0, output=no]", "*[readers>0, check=require]"]
    wanted += ["conv[groups>1, kernel_h=1, kernel_w=1]", "conv[in_channels>=255]", "conv[shift>64]", "rq[multiplier<0]"]
    assert [text for text in wanted if not any(any(pattern(text).matches(Facts(graph))) for graph in graphs)] == []
    assert any(len(graph.inputs) > 1 for graph in graphs)


def test_splitting_and_fusing_are_inverses_and_leave_a_trace():
    builder = whgfuzz.GraphBuilder()
    builder.node(Conv(weights=(2,), requant=whgfuzz.Requant(shift=3)), builder.input(1, check=whgfuzz.Clamp(0, 9)))
    program = Program(builder.finish(), ())
    (split,) = split_requantisation(program)
    assert [type(node.op) for node in split.program.graph.nodes] == [Conv, Rq]
    (fused,) = fuse_requantisation(split.program)
    assert fused.program == program and fused.trace.endswith("at node 0, 1")


@pytest.mark.parametrize(
    "text", ["", "conv ->", "relu", "conv[groups]", "conv[colour=1]", "rq[check>1]", "rq[shift=x]"]
)
def test_a_bad_pattern_is_an_error(cli, text):
    assert "in the pattern" in cli("find", text, ".", code=2).stderr


@pytest.mark.parametrize("seed", range(6))
def test_solving_drafts_together_is_solving_their_bytes_one_by_one(seed):
    space = narrowed(SeededChoices(seed), Space()) if seed else Space()
    drafts = random_cases([SeededChoices(seed, index) for index in range(300)], space)
    together = [Solution(case, graph=graph) for case, graph in drafts]
    solve_all(together, whgfuzz.Limits())
    for index, solution in enumerate(together):
        alone = solve(random_case(SeededChoices(seed, index), space))
        assert (solution.case, solution.graph, solution.answer) == (alone.case, alone.graph, alone.answer)
