"""`fuzz`, `shrink` and `merge` from the command line."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from msgspec.structs import replace

import whgfuzz
from tests.support import GENERATED, ROOT, WHGFUZZ, findings_in, planted, serving, wait_until
from whgfuzz._files import fields
from whgfuzz_oracle.graph import MAX_ELEMENTS
from whgfuzz_oracle.solve import solve

FIVE = [
    "ties-away-from-zero",
    "lut-reads-past-table",
    "l2norm-ties-to-even",
    "strides-swapped",
    "trailing-bytes-ignored",
]


@pytest.mark.parametrize("options", [("--jobs", 2, "--count", 3000), ("--engine", "hypothesis", "--count", 150)])
def test_a_correct_target_gives_no_finding(cli, tmp_path, options):
    done = cli("fuzz", "-o", "out", "--seed", 3, "--json", "r.json", *options, *planted())
    report = json.loads((tmp_path / "r.json").read_text())
    assert done.stdout.startswith("seed 3\n")
    assert report["outcomes"] == {"pass": options[-1]}
    assert len(report["by_family"]) > 20


@pytest.mark.slow
def test_five_bugs_give_a_finding_each_and_a_rerun_replays_them(cli, tmp_path):
    done = cli("fuzz", "-o", "out", "--seed", 1, "--count", 3000, "--junit", "j.xml", *planted(*FIVE), code=1)
    findings = findings_in(tmp_path / "out")
    assert 5 <= len(findings) <= 8
    assert {fault for finding in findings for fault in finding["behaves_like"]} >= set(FIVE)
    assert "behaves like: ties rounded away from zero" in done.stdout
    assert max(finding["size"] for finding in findings) <= 60
    cli("verify", "out/findings")
    for fault in FIVE:
        cli("run", "out/findings", *planted(fault), code=1)
    report = (tmp_path / "out/findings" / findings[0]["name"] / "report.txt").read_text()
    assert all(heading in report for heading in ("To repeat it", "Expected", "Actual", "The case", "standard error"))

    again = cli("fuzz", "-o", "out", "--seed", 1, "--count", 600, *planted("strides-swapped"), code=1)
    assert "on new ground" in again.stdout
    assert again.stdout.count(": fixed") >= 4 and ": still failing" in again.stdout
    assert [finding["name"] for finding in findings_in(tmp_path / "out")] == [finding["name"] for finding in findings]
    cli("fuzz", "-o", "out", "--count", 0, *planted())


@pytest.mark.slow
def test_a_hang_is_found_and_shrunk(cli, tmp_path):
    options = "--seed", 1, "--ops", "l2norm", "--timeout", 2, "--max-findings", 1, "--count", 2000
    cli("fuzz", "-o", "out", *options, *planted("newton-root-oscillates"), code=1)
    (finding,) = findings_in(tmp_path / "out")
    assert finding["outcome"] == "hang" and finding["size"] <= 24


@pytest.mark.slow
def test_a_failure_keeps_the_fewest_earlier_requests_that_it_needs(cli, tmp_path):
    target = ["--", *serving("wrong_on_the_fifth_request")]
    options = "--seed", 1, "--family", "bound", "--count", 12, "--shrink-time", 8
    cli("fuzz", "-o", "out", *options, *target, code=1)
    (finding,) = findings_in(tmp_path / "out")
    assert finding["earlier_requests"] == 4
    assert "1 wrong-value" in cli("run", "out/findings", *target, code=1).stdout


@pytest.mark.slow
def test_a_failure_that_does_not_recur_is_flaky(cli, tmp_path):
    options = "--seed", 1, "--family", "bound", "--count", 1500, "--max-findings", 1, "--shrink-time", 1
    cli("fuzz", "-o", "out", *options, "--", *serving("flaky"), code=1)
    assert [finding["status"] for finding in findings_in(tmp_path / "out")] == ["flaky"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_an_interrupted_campaign_loses_no_finding(cli, tmp_path, how):
    command = [*WHGFUZZ, "fuzz", "-o", "out", "--seed", "1", "--time", "600", *planted("floor-truncates")]
    options = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "preexec_fn": lambda: signal.signal(2, signal.SIG_DFL)}
    with subprocess.Popen(command, **options) as run:
        wait_until(lambda: list(tmp_path.glob("out/pending/*.ndjson")) or list(tmp_path.glob("out/findings/*.jsonl")))
        run.send_signal(how)
    cli("fuzz", "-o", "out", "--count", 0, *planted("floor-truncates"), code=1)
    assert any("floor-truncates" in finding["behaves_like"] for finding in findings_in(tmp_path / "out"))


@pytest.mark.slow
def test_known_findings_do_not_fail_a_campaign(cli):
    options = "-o", "out", "--seed", 1, "--count", 400, "--family", "tie", "--known-failures", "known.json"
    cli("fuzz", *options, "--update-known-failures", *planted("ties-away-from-zero"))
    assert "known" in cli("fuzz", *options, *planted("ties-away-from-zero")).stdout
    assert "now passes" in cli("fuzz", *options, *planted(), code=1).stdout


@pytest.mark.slow
def test_shards_of_findings_merge_without_duplicates(cli, tmp_path):
    for shard, faults in ("1/2", ["strides-swapped"]), ("2/2", ["strides-swapped", "scalars-ignored"]):
        options = "--shard", shard, "--seed", 1, "--count", 300, "--family", "geometry"
        cli("fuzz", "-o", shard[0], *options, *planted(*faults), code=1)
    cli("merge", "1", "2", "-o", "all")
    merged = findings_in(tmp_path / "all")
    assert sorted(fault for finding in merged for fault in finding["behaves_like"]) == [
        "scalars-ignored",
        "strides-swapped",
    ]
    cli("verify", "all")


@pytest.fixture
def foreign(tmp_path):
    """A vector with an operator that only the targets know."""
    builder = whgfuzz.GraphBuilder()
    builder.node(whgfuzz.Sigmoid(in_frac=1, out_frac=1), builder.input(1))
    data = whgfuzz.encode(builder.finish())
    tensor = whgfuzz.Tensor((1, 2, 3), (1, 2, 99, 4, 5, 6))
    graph = data[:116] + b"\x63" + data[117:]
    vector = whgfuzz.Vector("own/0", graph, "ok", ("acc64",), (whgfuzz.Decode((tensor,)),), ((tensor,),))
    whgfuzz.write_vectors(tmp_path / "foreign.jsonl", [vector])
    return vector


def test_a_reference_gives_expectations_for_graphs_that_we_cannot_parse(cli, tmp_path, foreign):
    broken, reference = ["--", *serving("foreign_broken")], ["--reference", shlex.join(serving("foreign"))]
    assert "cannot reproduce" in cli("shrink", "foreign.jsonl", "-o", "small.jsonl", *broken, code=2).stderr
    cli("shrink", "foreign.jsonl", "-o", "small.jsonl", *reference, *broken)
    cli("fuzz", "-o", "out", "--corpus", "foreign.jsonl", "--count", 100, "--seed", 1, *reference, *broken, code=1)
    for path in tmp_path / "small.jsonl", tmp_path / "out":
        (small,) = whgfuzz.read_vectors(path)
        assert small.graph == foreign.graph
        assert len(small.decodes[0].inputs[0].data) == 1 and 50 < small.decodes[0].inputs[0].data[0] < 99


def test_the_users_own_graph_is_mutated(cli, tmp_path):
    builder = whgfuzz.GraphBuilder()
    builder.node(whgfuzz.Conv(weights=(3,)), builder.input(1, check=whgfuzz.Require(0, 80)))
    whgfuzz.write_vectors(tmp_path / "own.jsonl", [whgfuzz.make_vector(builder.finish(), [[[[1, 2]]]])])
    options = "--corpus", "own.jsonl", "--family", "malformed", "--count", 900, "--seed", 1, "--max-findings", 1
    cli("fuzz", "-o", "out", *options, "--", *serving("wrong_on_large_inputs"), code=1)
    (small,) = whgfuzz.read_vectors(tmp_path / "out")
    assert small.decodes[0].inputs[0].data == (77,)


def test_an_upstream_vector_shrinks_and_stays_attested(cli, tmp_path, upstream):
    done = cli("shrink", upstream, "--id", "conv/random/40", "-o", "small.jsonl", *planted("product-wraps-64"))
    (small,) = whgfuzz.read_vectors(tmp_path / "small.jsonl")
    assert whgfuzz.open_rules(small) == ()
    assert len(whgfuzz.parse(small.graph).nodes[0].op.weights) == len(small.decodes[0].inputs[0].data) == 1
    assert "behaves like" in done.stdout
    cli("verify", "small.jsonl")
    cli("run", "small.jsonl", *planted("product-wraps-64"), code=1)


def test_shrink_says_why_not(cli, tmp_path):
    vector = next(whgfuzz.read_vectors(GENERATED / "graphs/elu.jsonl"))
    whgfuzz.write_vectors(tmp_path / "one.jsonl", [vector])
    assert "it does not fail" in cli("shrink", "one.jsonl", "-o", "x", *planted(), code=2).stderr
    whgfuzz.write_vectors(tmp_path / "one.jsonl", [replace(vector, expected=("field_range",))])
    assert "open rules op-elu" in cli("shrink", "one.jsonl", "-o", "x", *planted(), code=2).stderr
    assert not (tmp_path / "x").exists()


def test_a_predicate_decides_what_is_interesting(cli, tmp_path):
    cli("find", "conv -> elu", GENERATED, "-o", "pairs.jsonl")
    test = "import json, sys; sys.exit(not bytes.fromhex(json.load(open(sys.argv[1]))['graph']).count(b'\\5\\1\\1\\0'))"
    cli("shrink", "pairs.jsonl", "-o", "small.jsonl", "--predicate", "--", sys.executable, "-S", "-c", test)
    (small,) = whgfuzz.read_vectors(tmp_path / "small.jsonl")
    assert [node.op for node in whgfuzz.parse(small.graph).nodes] == [whgfuzz.Elu(in_frac=0, alpha=0)]
    assert small.decodes == ()


@pytest.mark.slow
def test_two_bugs_that_need_earlier_requests_stay_apart(cli, tmp_path):
    faults = "table-cache-keyed-by-ends", "parse-error-outlives-load"
    options = "--seed", 1, "--ops", "lut16", "--family", "state,malformed", "--count", 400, "--shrink-time", 2
    cli("fuzz", "-o", "out", *options, "--max-findings", 2, *planted(*faults), code=1)
    findings = findings_in(tmp_path / "out")
    assert len(findings) == 2 and all("Earlier request 1 of 1" in finding["graph"] for finding in findings)


@pytest.mark.slow
def test_a_finding_that_is_left_out_hides_no_failure(cli):
    options = "-o", "out", "--seed", 1, "--count", 200, "--family", "tie"
    cli("fuzz", *options, "--ops", "rq", *planted("ties-away-from-zero"), code=1)
    done = cli("fuzz", *options, "--grade", "attested", *planted("ties-away-from-zero"), code=1)
    assert "not replayed" in done.stdout and "[attested]" in done.stdout


@pytest.mark.slow
def test_nodes_that_must_stay_equal_shrink_together(cli, tmp_path):
    twin = whgfuzz.Rq(whgfuzz.Requant(multiplier=(-26014,), shift=6, post=(900,)))
    builder = whgfuzz.GraphBuilder()
    source = builder.input(1, check=whgfuzz.Require(-9, 9))
    first, second = builder.node(twin, source), builder.node(twin, source)
    outputs = (
        builder.node(whgfuzz.Sigmoid(in_frac=4, out_frac=4), first),
        builder.node(whgfuzz.Sigmoid(in_frac=4, out_frac=8), second),
    )
    whgfuzz.write_vectors(tmp_path / "v.jsonl", [whgfuzz.make_vector(builder.finish(*outputs), [[[[1, 2]]]])])
    target = "--", sys.executable, "-m", "devkit.optimised_faults", "in_place_after_merge"
    cli("shrink", "v.jsonl", "-o", "small.jsonl", *target, env=os.environ | {"PYTHONPATH": str(ROOT)})
    (small,) = whgfuzz.read_vectors(tmp_path / "small.jsonl")
    first, second, *readers = whgfuzz.parse(small.graph).nodes
    assert first.op == second.op and len(first.op.encode()) <= len(whgfuzz.Rq().encode()) and len(readers) == 2


def test_drawn_graphs_are_also_sent_with_their_limits_moved(cli, tmp_path):
    recording = "sh", "-c", 'tee -a requests | "$@"', "sh", *planted()[1:]
    cli("fuzz", "-o", "out", "--seed", 1, "--count", 2500, "--ops", "conv", "--jobs", 1, "--", *recording)
    requests = map(json.loads, (tmp_path / "requests").read_text().splitlines())
    drawn = [solve(fields.case(one)) for one in requests if one["id"].startswith(("fuzz/random", "fuzz/structured"))]
    limited = [one for one in drawn if one.graph.max_elements < MAX_ELEMENTS]
    assert {one.first_refusal is None for one in limited} == {True, False}
    assert {one.load_refusal is None for one in drawn if not one.case.decodes} == {True, False}
