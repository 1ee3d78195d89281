"""The example dialect against its second implementation, and against the bugs planted in that."""

import json
import os
import sys

import pytest

import whgfuzz
from devkit.dialect_faults import FAULTS
from tests.support import DIALECT, DIALECT_CHECKER, ROOT, findings_in
from whgfuzz.spec import load_spec

SPEC = "--spec", DIALECT
FROM_THE_ROOT = os.environ | {"PYTHONPATH": str(ROOT)}


def faulty(name):
    return "--", sys.executable, "-m", "devkit.dialect_faults", name


def test_the_sample_vectors_are_reproduced(cli, upstream):
    samples = upstream.parent.parent / "cases/dialect.jsonl"
    assert "0 differences" in cli("verify", *SPEC, upstream, *[samples] if samples.exists() else []).stdout


@pytest.mark.slow
def test_the_corpus_is_confirmed_and_runs_without_the_spec(cli, dialect_corpus):
    manifest = json.loads((dialect_corpus / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["spec"]["name"]) == (2, "example-dialect")
    assert "computed_once" not in manifest
    assert " 0 skip" in cli("run", dialect_corpus, "--ops", "add,gain", "--", *DIALECT_CHECKER).stdout


def computed(corpus, name):
    """Each node of this operator alone that gives outputs, with its input values."""
    spec = load_spec(DIALECT)
    for vector in whgfuzz.read_vectors(corpus / f"graphs/{name}.jsonl"):
        for decode, result in zip(vector.decodes, vector.expected):
            if not isinstance(result, str):
                yield whgfuzz.parse(vector.graph, spec=spec).nodes[0].op, decode.inputs[0].data


@pytest.mark.slow
def test_the_corpus_holds_the_boundaries_that_upstream_cares_about(dialect_corpus):
    assert any(op.eps == 2**64 - 1 for op, _ in computed(dialect_corpus, "l2norm"))
    assert {-32768, 32768} <= {value for _, data in computed(dialect_corpus, "lut16") for value in data}
    for name in "sigmoid", "elu":
        assert any(-(2**63) in data for _, data in computed(dialect_corpus, name))
    index = [json.loads(line) for line in (dialect_corpus / "index.jsonl").read_text().splitlines()]
    reasons = [row.get("reason", "") for row in index if "spec" in row["rules"]]
    for stage in "q", "first.q", "second.q":
        assert any(f": {stage} spans" in reason and "past i64" in reason for reason in reasons)


@pytest.mark.slow
def test_the_corpus_exposes_every_planted_bug(dialect_corpus):
    from examples import dialect_checker

    files = [path for path in sorted(dialect_corpus.glob("graphs/*.jsonl")) if path.stem != "conv"]
    requests = [json.loads(line) for path in files for line in path.read_text().splitlines()]
    right = list(map(dialect_checker.reply, requests))

    # In a fixed order that mixes the operators, so that the search for each bug ends early.
    pairs = sorted(zip(requests, right), key=lambda pair: pair[0]["id"][::-1])

    def is_exposed(fault):
        return any(fault.reply(request) != reply for request, reply in pairs)

    assert [name for name, fault in FAULTS.items() if not is_exposed(fault)] == []


@pytest.mark.parametrize(
    "name", ["add_shared_mode", "shuffle_depth_first", "l2norm_truncates", "rq_channels_unread", "scalars_surplus"]
)
def test_fuzz_shrinks_to_the_smallest_case(cli, tmp_path, name):
    options = "--no-checker", "--seed", 1, "--count", 5000, "--max-findings", 1, "--html", "report.html"
    done = cli("fuzz", "-o", "out", *SPEC, *options, *faulty(name), code=1, env=FROM_THE_ROOT)
    (finding,) = findings_in(tmp_path / "out")
    assert finding["size"] == FAULTS[name].smallest_size
    assert (finding["grade"], finding["computed_once"], finding["spec"]["name"]) == ("spec", True, "example-dialect")
    assert "another reading" not in done.stdout
    rerun = cli("run", "out", "--html", "run.html", *faulty(name), code=1, env=FROM_THE_ROOT)
    assert "another reading" not in rerun.stdout and "[spec]" in rerun.stdout


@pytest.mark.slow
def test_show_find_and_probe_know_the_operators(cli, dialect_corpus):
    listing = cli("find", "conv -> add[shift>3] ", dialect_corpus / "graphs/multi.jsonl", *SPEC).stdout
    shown = cli("show", dialect_corpus / "graphs/multi.jsonl", listing.split()[0], *SPEC).stdout
    assert " = add(t" in shown and "grade: spec" in shown
    cli("find", "gain[least>0, most<0]", dialect_corpus / "graphs/gain.jsonl", *SPEC, code=1)
    assert "unknown field 'alpha'" in cli("find", "elu[alpha>0]", dialect_corpus, *SPEC, code=2).stderr
    probed = cli("probe", *SPEC, "-o", "whg.toml", *faulty("l2norm_truncates"), code=1, env=FROM_THE_ROOT).stdout
    rows = {line.split()[0]: line.split()[1:3] for line in probed.splitlines() if line.startswith("op-")}
    assert rows["op-l2norm"] == ["spec", "fails"] and rows["op-add"] == ["spec", "shared"]
    # A failure on the user's own operator is never written off as something to skip.
    assert "l2norm.jsonl" in cli("generate", "-o", "kept", *SPEC, "--config", "whg.toml", "--family", "bound").stdout


@pytest.mark.slow
def test_the_corpus_scores_full_marks_and_a_part_does_not(cli, dialect_corpus, tmp_path):
    cli("score", dialect_corpus, *SPEC, "--no-checker", "--fail-under", 98, "--json", "whole.json")
    faults = [fault["name"] for fault in json.loads((tmp_path / "whole.json").read_text())["faults"]]
    assert {"l2norm/eps-sign", "gain/shift-most-high", "add/first-second-swapped", "kernel-flipped"} <= set(faults)
    assert not [name for name in faults if name.startswith("lut-")]
    part = cli("score", dialect_corpus, *SPEC, "--no-checker", "--ops", "l2norm", "--family", "check").stdout
    assert "Obligations met" in part and "100%" not in part
