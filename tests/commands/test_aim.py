"""--match and --domain, in the commands, the config file and the strategies."""

import json

import pytest
from hypothesis import given, settings

import whgfuzz
from tests.support import DIALECT, GENERATED, WHGFUZZ, findings_in, planted
from whgfuzz import Conv, strategies

MATCH = "conv[in_channels>=48, stride_w=2, kernel_w=3]"
DOMAIN = "conv[source_min>=-127, source_max<=127, weight_min>=-127, weight_max<=127]"


def convs_in(vector):
    graph = whgfuzz.parse(vector.graph)
    return [(node, graph) for node in graph.nodes if isinstance(node.op, Conv)]


def matches(vector):
    return any(
        graph.tensors[node.source].channels >= 48 and (node.op.stride[1], node.op.kernel[1]) == (2, 3)
        for node, graph in convs_in(vector)
    )


def obeys(vector):
    intervals = whgfuzz.load(vector.graph).intervals
    values = [value for node, _ in convs_in(vector) for value in (*node.op.weights, *intervals[node.source])]
    return all(abs(value) <= 127 for value in values)


@pytest.mark.parametrize("family", ["random", "random_layer", "tangle", "structured"])
def test_each_drawn_family_is_steered(cli, tmp_path, family):
    cli("generate", "-o", "out", "--family", family, "--count", 20, "--match", MATCH, "--domain", DOMAIN)
    vectors = list(whgfuzz.read_vectors(tmp_path / "out"))
    assert len(vectors) == 20 and all(matches(vector) and obeys(vector) for vector in vectors)
    assert json.loads((tmp_path / "out/manifest.json").read_text())["options"]["match"] == MATCH


def test_boundary_families_and_stored_vectors_are_filtered(cli, tmp_path):
    (tmp_path / "whg.toml").write_text(f'format_version = 1\ndomain = "{DOMAIN}"\nops = ["conv"]\n')
    cli("generate", "-o", "out", "--config", "whg.toml", "--family", "bound,kernel,malformed")
    vectors = list(whgfuzz.read_vectors(tmp_path / "out"))
    assert vectors and all(map(obeys, vectors))
    done = cli("run", GENERATED, "--config", "whg.toml", "--family", "bound,kernel,malformed", *planted())
    assert "outside the domain" in done.stdout and f"{len(vectors)} pass" in done.stdout


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["--match", "conv[kernel_w>3, kernel_w<3]"], "kernel_w>3 and kernel_w<3"),
        (["--match", "rq[groups=2]"], "rq has no field groups"),
        (["--match", "conv[rounding=5]"], "range of 0 to 2"),
        (["--match", "conv[groups=3, in_channels=4]"], "groups=3 could not be met"),
        (["--match", "conv[channels=4] -> conv[in_channels=5]"], "channels=4 and in_channels=5"),
        (["--match", "conv -> rq", "--ops", "conv"], "leave out rq"),
        (["--match", "conv[kernel_w=3]", "--domain", "conv[kernel=1]"], "kernel=1 of the domain"),
        (["--match", "conv[in_channels>=48]", "--grade", "attested"], "attest, 12"),
        (["--match", "conv[in_channels=99999999, channels=99999999]"], "past the limits"),
        (["--domain", "conv[groups>2, groups<2]"], "nothing can meet the domain"),
        (["--domain", "conv -> rq"], "single nodes"),
        (["--domain", "conv[colour=1]"], "unknown field"),
    ],
)
def test_what_nothing_can_meet_says_why(cli, options, why):
    assert why in cli("generate", "-o", "out", *options, code=2).stderr


def test_fuzz_sends_and_shrinks_only_within_the_domain(cli, tmp_path):
    domain = "conv[in_channels>=3, weight_min>=1, weight_max<=99]"
    (tmp_path / "whg.toml").write_text(f'format_version = 1\ndomain = ["{domain}"]\n')
    # It declines whatever lies outside, which would be a finding if it were sent.
    target = *planted("kernel-flipped"), "--config", "whg.toml"
    options = (
        "--ops",
        "conv",
        "--domain",
        domain,
        "--seed",
        1,
        "--count",
        600,
        "--family",
        "kernel,random",
        "--max-findings",
        1,
        "--json",
        "report.json",
    )
    cli("fuzz", "-o", "out", *options, *target, code=1)
    (finding,) = findings_in(tmp_path / "out")
    ((node, graph),) = convs_in(next(whgfuzz.read_vectors(tmp_path / "out/findings")))
    assert (
        finding["outcome"] == "wrong-value" and graph.tensors[node.source].channels == 3 and min(node.op.weights) == 1
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["computed_passes"] > 0.7 * report["outcomes"]["pass"] and "skip" not in report["outcomes"]


def test_a_domain_declares_support(cli, tmp_path):
    (tmp_path / "narrower.toml").write_text('format_version = 1\ndomain = "conv[groups=1]"\n')
    options = "--family", "kernel", "--domain", "conv[groups<=4]"
    done = cli("run", GENERATED, *options, "--", *WHGFUZZ, "serve", "--config", "narrower.toml", code=1)
    assert "got unsupported for a graph within the declared support" in done.stdout


def test_a_specs_operators_are_steered(cli):
    spec = "--spec", DIALECT, "--no-checker"
    text = "shuffle[r=5] -> gain[shift=33, least<0]"
    cli("generate", "-o", "out", *spec, "--family", "random_layer", "--count", 8, "--match", text)
    assert len(cli("find", text, "out", *spec).stdout.splitlines()) == 8


@settings(max_examples=12)
@given(
    strategies.vectors(match=MATCH, domain=DOMAIN)
    | strategies.layer_vectors(match=MATCH, domain=[DOMAIN])
    | strategies.tangled_vectors(match=MATCH, domain=DOMAIN)
    | strategies.structured_vectors(match=MATCH, domain=DOMAIN)
    | strategies.graphs(match=MATCH, domain=DOMAIN).map(whgfuzz.make_vector)
)
def test_the_strategies_are_steered(vector):
    assert matches(vector) and obeys(vector)


@settings(max_examples=30)
@given(strategies.graphs(match="conv[groups>1]", min_nodes=2, max_nodes=3, max_channels=4))
def test_steered_graphs_keep_to_their_sizes(graph):
    assert 2 <= len(graph.nodes) <= 3 and max(tensor.channels for tensor in graph.tensors) <= 4
