"""`fuzz` and `shrink` pass no failure, and lose none."""

import json
import shlex
import shutil
import signal
import subprocess
import tempfile

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import whgfuzz
from tests.support import ROOT, WHGFUZZ, doubling, findings_in, planted, scripted, serving, wait_until
from whgfuzz._cli import main
from whgfuzz._core import agreement
from whgfuzz._core.recurrence import Recurrence
from whgfuzz._core.vector import case_in
from whgfuzz._targets.target import Target
from whgfuzz_oracle.values import REFUSED

KNOWN = "--known-failures", "known.json"
OWN = "--corpus", "v.jsonl", "--family", "malformed", "--seed", 1
TIES = planted("ties-away-from-zero")


@pytest.fixture
def vectors(tmp_path):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(30))


@pytest.fixture
def campaign(tmp_path):
    shutil.copytree(ROOT / "tests/stored/1/campaign", tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.slow
def test_a_known_failure_does_not_cover_another_bug_of_the_same_name(cli, tmp_path):
    options = "--seed", 1, "--ops", "conv", *KNOWN
    cli("fuzz", "-o", "a", *options, "--count", 500, "--update-known-failures", *planted("kernel-flipped"))
    assert "1 known" in cli("fuzz", "-o", "b", *options, "--count", 700, *planted("kernel-flipped")).stdout
    done = cli(
        "fuzz", "-o", "c", *options, "--count", 1500, "--max-findings", 1, *planted("byte-pairs-saturate"), code=1
    )
    assert "known failure now passes" in done.stdout and "1 finding in" in done.stdout


def test_an_entry_carries_its_repro_and_holds_only_while_that_fails_alike(cli, tmp_path, vectors):
    options = *KNOWN, "--count", 0
    cli("fuzz", "-o", "a", *OWN, *KNOWN, "--count", 30, "--update-known-failures", *scripted(wrong_over=(9, 1)))
    (entry,) = json.loads((tmp_path / "known.json").read_text())["failures"].values()
    assert entry["repro"][0]["decodes"][0]["inputs"][0]["data"] == ["9"]
    assert "1 known" in cli("fuzz", "-o", "b", *options, *scripted(wrong_over=(9, 1))).stdout
    assert "now passes" in cli("fuzz", "-o", "c", *options, *scripted(), code=1).stdout
    assert "from wrong-value to crash" in cli("fuzz", "-o", "d", *options, *scripted(always="crash"), code=1).stdout


def test_a_version_1_entry_holds_by_its_hash_and_not_by_its_name(cli, tmp_path, campaign):
    (finding,) = findings_in(campaign)
    for digest, code in (finding["hash"], 0), ("0" * 32, 1):
        entry = {"id": finding["name"], "outcome": "wrong-value", "finding": True}
        (tmp_path / "known.json").write_text(json.dumps({"format_version": 1, "failures": {digest: entry}}))
        cli("fuzz", "-o", "out", "--count", 0, *KNOWN, *TIES, code=code)


def test_a_repro_without_its_folder_is_replayed_and_merged(cli, tmp_path, campaign):
    (repro,) = campaign.glob("findings/*.jsonl")
    shutil.rmtree(repro.with_suffix(""))
    before = repro.read_bytes()
    cli("merge", "out", "-o", "all my findings")
    for folder in "all my findings", "out":
        done = cli("fuzz", "-o", folder, "--count", 0, *TIES, code=1)
        (repeat,) = [line for line in done.stdout.splitlines() if "repeat:" in line]
        cli(*shlex.split(repeat)[2:], code=1)
    assert repro.read_bytes() == before


def test_a_merged_findings_command_repeats_it(cli, tmp_path, campaign):
    cli("fuzz", "-o", "out", "--count", 0, *TIES, code=1)
    campaign.rename(tmp_path / "moved")
    cli("merge", "moved", "-o", "all my findings")
    shutil.rmtree(tmp_path / "moved")
    (finding,) = findings_in(tmp_path / "all my findings")
    assert "1 wrong-value" in cli(*shlex.split(finding["command"])[1:], code=1).stdout


def test_a_replay_that_judges_nothing_does_not_pass(cli, tmp_path, campaign):
    assert "skipped by the target" in cli("fuzz", "-o", "out", "--count", 0, *scripted(always="skip"), code=1).stdout
    assert "nothing was judged" in cli("fuzz", "-o", "out", "--count", 0, "--ops", "elu", *TIES, code=1).stdout
    assert "nothing to replay" in cli("fuzz", "-o", "uot", "--count", 0, "--", "./runtmie", code=2).stderr
    assert not (tmp_path / "uot").exists()
    shutil.rmtree(campaign / "findings")
    assert "command not found" in cli("fuzz", "-o", "out", "--count", 0, "--", "./runtmie", code=2).stderr


def test_an_emptied_exhibit_is_an_error_that_names_the_file(cli, campaign):
    (path,) = campaign.glob("findings/*/finding.json")
    finding = json.loads(path.read_text())
    finding["exhibit"]["vector"] = {}
    path.write_text(json.dumps(finding, indent=1))
    assert "finding.json:" in cli("fuzz", "-o", "out", "--count", 0, *TIES, code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_failure_that_needs_history_survives_an_interruption(cli, tmp_path, how):
    target = planted("packed-weights-keyed-by-shape")
    command = [*WHGFUZZ, "fuzz", "-o", "out", "--seed", "1", "--time", "600", *target]
    options = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "preexec_fn": lambda: signal.signal(2, signal.SIG_DFL)}
    with subprocess.Popen(command, **options) as run:
        wait_until(lambda: list(tmp_path.glob("out/pending/*.ndjson")))
        run.send_signal(how)
    cli("fuzz", "-o", "out", "--count", 0, "--shrink-time", 2, "--max-findings", 1, *target, code=1)
    assert any(finding["earlier_requests"] for finding in findings_in(tmp_path / "out"))
    cli("run", "out/findings", *target, code=1)


def test_a_pending_failure_is_never_deleted_unjudged(cli, tmp_path, campaign):
    whgfuzz.write_vectors(campaign / "pending/old.ndjson", doubling(1))
    shutil.rmtree(campaign / "findings")
    cli("fuzz", "-o", "out", "--count", 30, *scripted(always="skip"), code=1)
    assert (campaign / "pending/old.ndjson").exists()
    assert "no longer shows" in cli("fuzz", "-o", "out", "--count", 0, *scripted()).stdout
    assert list(whgfuzz.read_vectors(campaign / "unreproduced/old.ndjson")) == doubling(1)


@pytest.mark.parametrize(("seen", "rate"), [((3, 3), 0.85), ((3, 3), 0.6), ((17, 20), 0.7), ((10, 20), 0.4)])
def test_enough_replays_are_asked_for_a_rate_below_the_one_seen(seen, rate):
    assert (1 - rate) ** Recurrence(*seen).passes_needed() < 0.002


def test_a_frequent_bug_is_not_called_fixed_and_its_rate_is_said(cli, tmp_path, vectors):
    cli("fuzz", "-o", "out", *OWN, "--count", 30, *scripted(wrong_over=(9, 1)), code=1)
    # This target passes the first four replays, and fails the fifth.
    counter = shlex.quote(str(tmp_path / "count"))
    correct, wrong = (shlex.join(map(str, scripted(**script)[1:])) for script in ({}, {"wrong_over": (9, 1)}))
    target = f"echo >> {counter}; [ $(wc -l < {counter}) = 5 ] && exec {wrong}; exec {correct}"
    assert "4 of 8 tries (50%)" in cli("fuzz", "-o", "out", "--count", 0, "--", "sh", "-c", target, code=1).stdout


@pytest.mark.slow
def test_one_chance_crash_fails_only_the_run_that_met_it(cli, tmp_path, vectors):
    target = scripted(crash_once=str(tmp_path / "crashed"))
    assert "flaky: it failed on 1 of" in cli("fuzz", "-o", "out", *OWN, "--count", 30, *target, code=1).stdout
    assert ": fixed, after" in cli("fuzz", "-o", "out", *OWN, "--count", 30, *target).stdout


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_death_after_the_last_reply_is_a_finding(cli, tmp_path, vectors, jobs):
    options = *OWN, "--count", 30, "--shrink-time", 0.5, "--jobs", jobs
    cli("fuzz", "-o", "out", *options, *scripted(at_exit=(23, "")), code=1)
    assert ["after its last reply" in finding["detail"] for finding in findings_in(tmp_path / "out")] == [True]


@pytest.mark.slow
def test_a_wedging_target_is_waited_out_at_most_three_times(tmp_path, monkeypatch):
    waits, silence = [], Target._silence
    monkeypatch.setattr(Target, "_silence", lambda self, *rest: waits.append(self.timeout) or silence(self, *rest))
    options = "-o", tmp_path, "--seed", 1, "--time", 1, "--shrink-time", 1, "--timeout", 2
    for _ in "first run", "rerun":
        waits.clear()
        assert CliRunner().invoke(main, [*map(str, ["fuzz", *options, *scripted(wedge_after=20)])]).exit_code == 1
        assert 1 <= waits.count(2) <= 3
    assert [finding["earlier_requests"] for finding in findings_in(tmp_path)] == [20]


@pytest.fixture
def foreign(tmp_path):
    """A vector, and its bare graph, with an operator that only the targets know."""
    builder = whgfuzz.GraphBuilder()
    builder.node(whgfuzz.Sigmoid(in_frac=1, out_frac=1), builder.input(1))
    data = whgfuzz.encode(builder.finish())
    graph, tensor = data[:116] + b"\x63" + data[117:], whgfuzz.Tensor((1, 1, 2), (1, 99))
    vector = whgfuzz.Vector("own/0", graph, "ok", ("acc64",), (whgfuzz.Decode((tensor,)),), ((tensor,),))
    whgfuzz.write_vectors(tmp_path / "foreign.jsonl", [vector])
    (tmp_path / "foreign.whg").write_bytes(graph)
    (tmp_path / "whg.toml").write_text('ops = ["conv"]\nskip_rules = ["malformed"]\n')


@pytest.mark.parametrize("file", ["foreign.jsonl", "foreign.whg"])
def test_our_filters_do_not_drop_graphs_that_only_the_reference_reads(cli, tmp_path, foreign, file):
    options = "--corpus", file, "--config", "whg.toml", "--reference", shlex.join(serving("foreign")), "--count", 1
    cli("fuzz", "-o", "out", *options, "--", *serving("foreign_broken"), code=1)
    assert [finding["computed_once"] for finding in findings_in(tmp_path / "out")] == [True]
    cli("fuzz", "-o", "out", "--count", 0, "--config", "whg.toml", "--", *serving("foreign_broken"), code=1)


def test_own_vectors_that_are_left_out_are_named_and_all_of_them_is_an_error(cli, vectors, foreign):
    done = cli("fuzz", "-o", "out", *OWN, "--corpus", "foreign.jsonl", "--count", 20, *scripted())
    assert "1 of --corpus, which whgfuzz reads differently; see --reference (own/0)" in done.stdout
    assert "10 of --corpus, not reached" in done.stdout
    done = cli("fuzz", "-o", "out", *OWN, "--ops", "elu", "--count", 20, *scripted(), code=2)
    assert "no vector of --corpus could be used" in done.stderr and "conv/own/0" in done.stderr


def test_a_predicate_that_runs_out_of_time_is_named(cli, vectors):
    options = "--id", 1, "-o", "small.jsonl", "--predicate", "--timeout", 0.2
    assert (
        "past the timeout of 0.2 s" in cli("shrink", "v.jsonl", *options, "--", "sh", "-c", "sleep 60", code=2).stderr
    )


def test_shrink_keeps_the_earlier_requests_that_a_failure_needs(cli, tmp_path, vectors):
    target = "--", *serving("wrong_on_the_fifth_request")
    assert "after 4 earlier requests" in cli("shrink", "v.jsonl", "-o", "small.jsonl", "--time", 1, *target).stdout
    cli("run", "small.jsonl", *target, code=1)


def test_a_predicate_sees_only_confirmed_expectations(tmp_path, monkeypatch, vectors):
    confirmed, answer = set(), agreement.checker_answer
    monkeypatch.setattr(agreement, "checker_answer", lambda case: confirmed.add(case) or answer(case))
    monkeypatch.chdir(tmp_path)
    command = [
        "shrink",
        "v.jsonl",
        "--id",
        "29",
        "-o",
        "s.jsonl",
        "--predicate",
        "--",
        "sh",
        "-c",
        'cat "$0" >> seen; grep -q \'"29"\' "$0"',
    ]
    assert CliRunner().invoke(main, command).exit_code == 0
    seen = {case_in(vector) for vector in whgfuzz.read_vectors("seen")}
    assert len(seen) > 3 and seen <= confirmed


WRONG = [*map(str, scripted(wrong_over=(9, 1)))]
SILENT_ON_PROFILES = shlex.join(map(str, scripted()[1:]))


@pytest.mark.parametrize(
    "command",
    [
        ["generate", "-o", "made", "--family", "bound"],
        ["generate", "-o", "made", "--graph", "v.jsonl"],
        ["generate", "-o", "made", "--fill", "v.jsonl"],
        ["verify", "v.jsonl"],
        ["show", "v.jsonl"],
        ["score", "v.jsonl"],
        ["distill", "v.jsonl", "-o", "made"],
        ["probe", *WRONG],
        ["fuzz", "-o", "made", "--count", "50", *WRONG],
        ["fuzz", "-o", "made", "--count", "30", "--corpus", "v.jsonl", "--reference", SILENT_ON_PROFILES, *WRONG],
        ["shrink", "v.jsonl", "-o", "made/s.jsonl", *WRONG],
        ["shrink", "v.jsonl", "-o", "made/s.jsonl", "--predicate", "--", "true"],
        ["shrink", "v.jsonl", "-o", "made/s.jsonl", "--reference", SILENT_ON_PROFILES, *WRONG],
    ],
    ids=lambda command: " ".join(word for word in command if len(word) < 12),
)
def test_a_disagreement_stops_each_command_before_it_stores_a_value(tmp_path, monkeypatch, vectors, command):
    monkeypatch.setattr(agreement, "checker_answer", lambda case: REFUSED)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(main, command).exit_code == 3
    assert not list(tmp_path.glob("made/**/*.*json[l]")) + list(tmp_path.glob("made/**/*.ndjson"))


@pytest.mark.slow
@settings(max_examples=10)
@given(
    script=st.sampled_from(
        [{}, {"wrong_over": (9, 1)}, {"always": "skip"}, {"always": "crash"}, {"at_exit": (23, "")}]
    ),
    filters=st.sampled_from([(), ("--ops", "conv"), ("--grade", "attested")]),
    shard=st.sampled_from(["1/1", "2/3"]),
    jobs=st.integers(1, 2),
    count=st.integers(20, 200),
)
def test_the_counts_of_a_campaign_add_up(tmp_path_factory, script, filters, shard, jobs, count):
    folder = tmp_path_factory.mktemp("fuzz")
    whgfuzz.write_vectors(folder / "v.jsonl", doubling(30))
    options = "--shard", shard, "--jobs", jobs, "--count", count, "--seed", 1, "--shrink-time", 0.3, *filters
    command = [*WHGFUZZ, "fuzz", "-o", "out", "--corpus", "v.jsonl", "--json", "r.json", *options, *scripted(**script)]
    code = subprocess.run([*map(str, command)], cwd=folder, capture_output=True).returncode
    assert (code == 0) == (script == {})
    if code != 2:
        report = json.loads((folder / "r.json").read_text())
        omitted = sum(one["count"] for key in ("left_out", "not_judged") for one in report[key].values())
        assert report["asked"] == sum(report["outcomes"].values()) + omitted
        assert not any("unaccounted" in text or "in no finding" in text for text in report["objections"])
