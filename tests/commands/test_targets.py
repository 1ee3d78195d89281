"""`run` against targets that misbehave, and its reports."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

import whgfuzz
from tests.support import GENERATED, ROOT, WHGFUZZ, is_running, serving, wait_until


def small_vectors(width=2):
    builder = whgfuzz.GraphBuilder()
    builder.node(whgfuzz.Conv(weights=(2,)), builder.input(1, check=whgfuzz.Require(-9, 9)))
    decodes = [[[[[index, 2] * (width // 2)]]] for index in range(4)]
    return [
        whgfuzz.make_vector(builder.finish(), decode, [[[[99]]]], id=f"conv/own/{index}")
        for index, decode in enumerate(decodes)
    ]


@pytest.fixture
def against(cli, tmp_path):
    """Runs four vectors against the misbehaving target, and checks that no process is left."""
    vectors, pids = tmp_path / "vectors.jsonl", tmp_path / "pids"
    whgfuzz.write_vectors(vectors, small_vectors())

    def run(mode, *options, code=1):
        target = [sys.executable, ROOT / "tests/targets/misbehaving.py", mode, vectors, pids]
        done = cli("run", vectors, "--json", "report.json", *options, "--", *target, code=code)
        wait_until(lambda: not any(map(is_running, pids.read_text().split())))
        return done, json.loads((tmp_path / "report.json").read_text())

    return run


@pytest.mark.parametrize(
    ("mode", "outcome", "words"),
    [
        ("crash", "crash", "killed by SIGKILL"),
        ("exit", "crash", "--one-shot"),
        ("fork-and-crash", "crash", "status 7"),
        ("close-everything-and-exit", "crash", "status 1"),
        ("hang", "hang", "no reply within"),
        ("close-output", "hang", "closed its standard output"),
        ("flood-errors", "hang", "no reply within"),
        ("flood-output", "protocol", "a line of more than"),
        ("flood-output-lines", "protocol", "chatter"),
        ("log-line", "protocol", "write logs to standard error"),
        ("wrong-id", "protocol", '"another"'),
        ("missing-key", "protocol", '"load" is missing'),
        ("float", "protocol", "is a float"),
        ("too-few-decodes", "protocol", "has 0 entries"),
        ("other-refusal", "wrong-refusal", "expected field_range, got bad input"),
        ("wrong-profile", "wrong-profile", "got ['acc64']"),
        ("wrong-shape", "wrong-shape", "got [1, 1, 2, 1]"),
        ("wrong-value", "wrong-value", "element [0, 0, 1]: expected 4, got 18446744073709551620"),
    ],
)
def test_each_misbehaviour_is_classified_and_the_run_goes_on(against, mode, outcome, words):
    done, report = against(mode, "--timeout", 1.5 if outcome == "hang" else 60)
    assert report["outcomes"] == {"pass": 3, outcome: 1}
    assert report["failures"][0]["id"] == "conv/own/1"
    assert words in done.stdout


@pytest.mark.parametrize("mode", ["fork", "fork-away", "close-errors", "chatty-errors"])
def test_odd_but_correct_targets_pass(against, mode):
    assert against(mode, code=0)[1]["outcomes"] == {"pass": 4}


@pytest.mark.slow
def test_a_target_that_never_reads_a_large_request_hangs(against, tmp_path):
    whgfuzz.write_vectors(tmp_path / "vectors.jsonl", small_vectors(100_000)[:1])
    done, report = against("never-read", "--timeout", 0.3, "--start-timeout", 1)
    assert report["outcomes"] == {"hang": 1}
    assert "not reading its standard input" in done.stdout


def test_a_missing_flush_is_named_and_one_shot_gets_round_it(against, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert against("no-flush", "--one-shot", code=0)[1]["outcomes"] == {"pass": 4}
    whgfuzz.write_vectors(tmp_path / "vectors.jsonl", small_vectors()[:1])
    assert "flush after each reply" in against("no-flush", "--timeout", 0.3)[0].stdout


def test_a_target_that_never_answers_is_given_up(cli):
    done = cli("run", GENERATED, "--", "false", code=1)
    assert "Stopped early" in done.stdout and "Nothing passed" in done.stdout


def test_a_missing_command_is_named(cli):
    assert "no-such-program: command not found" in cli("run", GENERATED, "--", "no-such-program", code=2).stderr


def test_a_skip_counts_only_until_support_is_declared(against):
    assert against("unsupported", code=0)[1]["outcomes"] == {"pass": 3, "skip": 1}
    assert against("unsupported", "--ops", "conv")[1]["outcomes"] == {"pass": 3, "wrong-load": 1}


def test_any_refusal_matches_any_code(against):
    assert against("other-refusal", "--any-refusal", "--jobs", 2, code=0)[1]["outcomes"] == {"pass": 4}


def test_a_targets_output_stays_text(against, tmp_path):
    done, _ = against("markup", "--junit", "junit.xml")
    assert "\x1b" not in done.stdout and "\\x1b[2J[red]</failure>" in done.stdout
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    assert "</failure>\\x00" in suite.find("testcase/failure").get("message")
    assert "<b>&" in suite.find("testcase/failure").text


def test_known_failures_follow_content_and_not_ids(against, cli, tmp_path):
    known = ("--known-failures", "known.json")
    against("wrong-value", *known, "--update-known-failures", code=0)
    assert against("wrong-value", *known, code=0)[1]["failures"][0]["known"]
    assert "known failure now passes: conv/own/1" in against("none", *known)[0].stdout
    others = [vector for vector in small_vectors() if vector.id != "conv/own/1"]
    whgfuzz.write_vectors(tmp_path / "vectors.jsonl", others)
    assert "stale known failure" in against("none", *known, code=0)[0].stdout


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("jobs", [1, 2])
def test_ending_whgfuzz_ends_the_target(tmp_path, how, jobs):
    vectors, pids = tmp_path / "vectors.jsonl", tmp_path / "pids"
    whgfuzz.write_vectors(vectors, small_vectors())
    target = [sys.executable, ROOT / "tests/targets/misbehaving.py", "never-read", vectors, pids]
    command = [*WHGFUZZ, "run", vectors, "--timeout", "600", "--jobs", str(jobs), "--", *target]
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as run:
        wait_until(lambda: pids.exists() and len(pids.read_text().split()) == jobs)
        time.sleep(0.2)
        run.send_signal(how)
        assert b"Traceback" not in run.stderr.read()
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))


def test_failures_are_listed_attested_first_and_point_to_probe(cli):
    files = GENERATED / "graphs/rq.jsonl", GENERATED / "graphs/conv.jsonl"
    done = cli("run", *files, "--family", "tie", "--", *WHGFUZZ, "serve", "--fault", "ties-away-from-zero", code=1)
    assert "[attested]" in done.stdout.splitlines()[0]
    assert "whgfuzz probe -- " in done.stdout


def test_shards_of_a_run_cover_each_vector_once(cli, tmp_path):
    counts = []
    for shard in "1/2", "2/2":
        cli("run", GENERATED / "graphs/elu.jsonl", "--shard", shard, "--json", "r.json", "--", *WHGFUZZ, "serve")
        counts.append(json.loads((tmp_path / "r.json").read_text())["vectors"])
    assert min(counts) > 0 and sum(counts) == len((GENERATED / "graphs/elu.jsonl").read_text().splitlines())


def test_under_acc32_wider_graphs_are_declined_or_exact(cli):
    narrow = ("--profile", "acc32", "--ops", "conv", "--family", "edge32,acc32_param")
    assert "outside" not in cli("run", GENERATED, *narrow, "--", *serving("only_acc32_convs")).stdout
    done = cli("run", GENERATED, *narrow, "--", *WHGFUZZ, "serve", "--fault", "no-bias-narrows-accumulator", code=1)
    assert "wrong-value" in done.stdout


def test_an_exception_in_a_python_implementation_is_a_crash_with_its_traceback(cli, tmp_path):
    whgfuzz.write_vectors(tmp_path / "one.jsonl", small_vectors()[:1])
    assert "RuntimeError: not written yet" in cli("run", "one.jsonl", "--", *serving("raises"), code=1).stdout


def test_probe_names_the_rule_that_differs_and_its_config_skips_it(cli, tmp_path):
    target = ["--", *WHGFUZZ, "serve", "--fault", "shift-capped-at-64"]
    rows = [line.split() for line in cli("probe", "-o", "whg.toml", *target, code=1).stdout.splitlines()[1:19]]
    assert {row[0] for row in rows if row[2] != "shared"} == {"wide-shift"}
    cli("run", GENERATED, "--family", "product", *target, code=1)
    cli("run", GENERATED, "--family", "product", "--config", "whg.toml", *target)


def test_probe_finds_the_operators_and_the_profile(cli, tmp_path):
    target = ["--", *serving("only_acc32_convs")]
    assert "op-elu           provisional  unsupported" in cli("probe", "-o", "whg.toml", *target).stdout
    config = Path(tmp_path / "whg.toml").read_text()
    assert 'ops = ["conv"]' in config and 'profile = "acc32"' in config
    cli("fuzz", "-o", "out", "--count", 300, "--seed", 1, "--config", "whg.toml", *target)


def test_the_pytest_plugin_makes_one_test_for_each_vector(tmp_path):
    whgfuzz.write_vectors(tmp_path / "vectors.jsonl", small_vectors())
    (tmp_path / "test_mine.py").write_text("def test_it(whg_vector):\n    assert whg_vector.id != 'conv/own/2'\n")
    command = [sys.executable, "-m", "pytest", "--whg-corpus=vectors.jsonl", "-q", "-p", "no:cacheprovider"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 3 passed" in output and "test_it[conv/own/2]" in output


def test_a_report_never_replaces_another_named_file(against, cli, tmp_path):
    (tmp_path / "known.json").write_text('{"format_version": 1, "failures": {}}')
    for options in ("--known-failures", "known.json", "--json", "known.json"), ("--junit", "vectors.jsonl"):
        cli("run", "vectors.jsonl", *options, "--", "cat", code=2)
    against("none", "--known-failures", "known.json", code=0)
