"""Operators of other shapes, through the commands, the API and the strategies."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import whgfuzz
from tests.support import DIALECT, LAYERS, WHGFUZZ, findings_in
from whgfuzz import Require, strategies
from whgfuzz.spec import ComputedOnce, exact, load_spec, round_divide, round_shift

SPEC = load_spec(LAYERS)
pytestmark = pytest.mark.filterwarnings("ignore::whgfuzz.spec.ComputedOnce")


@pytest.mark.slow
def test_check_spec_computes_each_operator(cli):
    done = cli("check-spec", LAYERS)
    rows = {line.split()[1]: line.split()[2:] for line in done.stdout.splitlines() if line[:2].strip().isdigit()}
    assert all(int(rows[name][0].replace(",", "")) > 100 for name in SPEC.own_names)
    assert "No checker has confirmed" in done.stdout and "computed once" in done.stderr


@pytest.mark.parametrize(
    ("fault", "least_sizes"),
    [
        ("pool/stride-ignored", {"wrong-shape": 7}),
        pytest.param("pool/mode-ignored", {"wrong-value": 9}, marks=pytest.mark.slow),
        # A repro keeps the form that the search met first, and a load needs no input.
        ("table/entries-sign", {"wrong-value": 6, "wrong-load": 5}),
    ],
)
def test_a_mutant_is_found_and_shrunk(cli, tmp_path, fault, least_sizes):
    target = "--", *WHGFUZZ, "serve", "--spec", LAYERS, "--fault", fault
    options = "--ops", fault.partition("/")[0], "--seed", 1, "--count", 3000, "--max-findings", 1
    cli("fuzz", "-o", "out", "--spec", LAYERS, *options, *target, code=1)
    (finding,) = findings_in(tmp_path / "out")
    assert finding["size"] == least_sizes[finding["outcome"]]


def test_renumbered_and_dropped_operators(cli, tmp_path):
    cli("generate", "-o", "out", "--spec", LAYERS, "--family", "bound,malformed", "--jobs", 2)
    assert not (tmp_path / "out/graphs/lut16.jsonl").exists()
    elu = next(whgfuzz.read_vectors(tmp_path / "out/graphs/elu.jsonl"))
    assert elu.graph[116] == 20 and whgfuzz.open_rules(elu, spec=SPEC) == ("op-elu",)
    index = [json.loads(line) for line in (tmp_path / "out/index.jsonl").read_text().splitlines()]
    # The built-in checker still confirms what is built in.
    assert all(row.get("computed_once", False) == ("spec" in row["rules"]) for row in index)
    assert json.loads((tmp_path / "out/manifest.json").read_text())["computed_once"] == sum(
        "spec" in row["rules"] for row in index
    )


def test_a_graph_built_by_hand():
    builder = whgfuzz.GraphBuilder()
    a, b = builder.input(1, check=Require(0, 9)), builder.input(2, check=Require(-9, 0))
    joined = builder.node(SPEC.kinds["concat"](), a, b, a)
    builder.node(SPEC.kinds["pool"](kernel=2, stride=1, mode=2), joined)
    graph = builder.finish()
    assert graph.nodes[0].sources == (a, b, a)
    assert whgfuzz.parse(whgfuzz.encode(graph, spec=LAYERS), spec=LAYERS) == graph
    with pytest.warns(ComputedOnce):
        (result,) = whgfuzz.load(graph, spec=SPEC).evaluate(
            [[[1, 2], [3, 4]]], [[[-1, -1], [0, 0]], [[-3, -3], [0, 0]]]
        )
    assert result.ravel().tolist() == [2, 0, -2, 2]
    with pytest.raises(ValueError, match="pass spec="):
        whgfuzz.encode(graph)


def test_scalars_reach_an_operator():
    spec = load_spec(DIALECT)
    builder = whgfuzz.GraphBuilder()
    builder.node(spec.kinds["gain"](index=1, shift=1, least=0, most=5), builder.input(1, check=Require(0, 9)))
    model = whgfuzz.load(builder.finish(scalars=2), spec=spec)
    assert model.evaluate([[[1, 3]]], scalars=[99, 5])[0].ravel().tolist() == [2, 8]
    for scalars, code in ([0, 6], "field_range"), ([5], "geometry_mismatch"):
        with pytest.raises(whgfuzz.Refusal) as refused:
            model.evaluate([[[1]]], scalars=scalars)
        assert refused.value.code == code


@pytest.mark.parametrize("spec", [SPEC, load_spec(DIALECT).with_checker(None)], ids=repr)
@pytest.mark.parametrize("profile", [None, "acc32"])
@settings(max_examples=60)
@given(data=st.data())
def test_random_graphs_load_and_take_their_inputs(spec, profile, data):
    graph = data.draw(strategies.graphs(spec=spec, profile=profile, min_nodes=2))
    vector = whgfuzz.make_vector(graph, data.draw(strategies.inputs(graph, spec=spec)), spec=spec)
    assert vector.load == "ok" and (profile is None or profile in vector.profiles)
    assert vector.expected[0] != "geometry_mismatch"


@settings(max_examples=40)
@given(strategies.boundary_vectors(spec=SPEC) | strategies.vectors(spec=SPEC, ops="pool,table"))
def test_drawn_vectors_hold_their_expectations(vector):
    assert whgfuzz.make_vector(vector.graph, *vector.decodes, id=vector.id, spec=SPEC) == vector


@given(st.integers(-(2**70), 2**70), st.integers(0, 70), st.integers(0, 2))
def test_the_rounding_helpers_agree(value, shift, mode):
    from fractions import Fraction
    from math import floor

    exact_value = Fraction(value, 2**shift)
    wanted = (floor(exact_value), floor(exact_value + Fraction(1, 2)), round(exact_value))[mode]
    assert round_shift(value, shift, mode) == round_divide(-value, -(2**shift), mode) == wanted
    assert round_shift(exact([value]), shift, mode).tolist() == [wanted]


def test_the_pytest_plugin_passes_the_spec_on(cli, tmp_path):
    cli("generate", "-o", "out", "--spec", LAYERS, "--family", "bound", "--ops", "pool")
    (tmp_path / "test_mine.py").write_text(
        "import whgfuzz\n"
        "def test_it(whg_vector, whg_spec):\n"
        "    assert 'pool(t0)' in whgfuzz.explain(whg_vector, spec=whg_spec)\n"
    )

    def run(spec):
        command = [sys.executable, "-m", "pytest", "-q", "--whg-corpus=out", f"--whg-spec={spec}", "test_mine.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run(LAYERS).returncode == 0
    assert "made with the spec layers" in run(DIALECT).stdout


@pytest.mark.slow
def test_score_counts_only_what_the_chosen_operators_can_show(cli):
    options = "--spec", LAYERS, "--ops", "pad"
    cli("generate", "-o", "out", *options, "--count", 100)
    cli("score", "out", *options, "--fail-under", 100)
    assert (
        "pad/mode-most-high" in cli("score", "out", *options, "--family", "bound", "--fail-under", 100, code=1).stdout
    )
