"""`run`, `probe` and `verify` exit 0 only when all that was asked for was judged."""

import gzip
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import whgfuzz
from tests.support import GENERATED, ROOT, WHGFUZZ, doubling, scripted, wait_until
from whgfuzz._cli import main
from whgfuzz._core.vector import case_in, content_hash
from whgfuzz._files.entries import read_entries

KNOWN = "--known-failures", "known.json"


@pytest.fixture
def vectors(tmp_path):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(4))


@pytest.fixture
def corpus(tmp_path):
    shutil.copytree(ROOT / "tests/stored/1/corpus", tmp_path / "c")
    return tmp_path / "c"


def report_in(folder):
    return json.loads((folder / "r.json").read_text())


@pytest.mark.slow
def test_known_crashes_do_not_end_a_run_before_a_new_bug(cli, tmp_path):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(130))
    crashes = {f"conv/own/{at}": "crash" for at in range(1, 129)}
    cli("run", "v.jsonl", *KNOWN, "--update-known-failures", *scripted(by_id=crashes))
    target = scripted(by_id=crashes | {"conv/own/129": "wrong"})
    cli("run", "v.jsonl", *KNOWN, "--jobs", 2, "--json", "r.json", *target, code=1)
    assert report_in(tmp_path)["outcomes"] == {"crash": 128, "pass": 1, "wrong-value": 1}


def test_a_run_that_stops_early_counts_the_rest_and_updates_nothing(cli, tmp_path):
    options = *KNOWN, "--update-known-failures", "--json", "r.json", "--junit", "j.xml"
    cli("run", GENERATED / "graphs/elu.jsonl", *options, "--", "false", code=1)
    report = report_in(tmp_path)
    assert report["vectors"] + report["not_judged"]["after the early stop"]["count"] == report["asked"] > 300
    assert not (tmp_path / "known.json").exists()


def test_a_changed_outcome_fails_only_under_the_flag(cli, vectors):
    cli("run", "v.jsonl", *KNOWN, "--update-known-failures", *scripted(by_id={"conv/own/1": "refuse"}))
    crashing = scripted(by_id={"conv/own/1": "crash"})
    assert "changed from wrong-load to crash" in cli("run", "v.jsonl", *KNOWN, *crashing).stdout
    cli("run", "v.jsonl", *KNOWN, "--strict-known-failures", *crashing, code=1)


def test_another_crash_is_a_change_too(cli, vectors):
    killed, exiting = (scripted(by_id={"conv/own/1": action}) for action in ("crash", "exit"))
    cli("run", "v.jsonl", *KNOWN, "--update-known-failures", *killed)
    cli("run", "v.jsonl", *KNOWN, "--strict-known-failures", *killed)
    assert "changed to another crash: conv/own/1" in cli("run", "v.jsonl", *KNOWN, *exiting).stdout
    cli("run", "v.jsonl", *KNOWN, "--strict-known-failures", *exiting, code=1)


def test_values_that_go_wrong_behind_a_known_wrong_profile_are_a_change(cli, vectors):
    misfiled, also_wrong = (scripted(by_id={"conv/own/1": action}) for action in ("profile", "profile-and-wrong"))
    cli("run", "v.jsonl", *KNOWN, "--update-known-failures", *misfiled)
    cli("run", "v.jsonl", *KNOWN, "--strict-known-failures", *misfiled)
    assert "changed in its decodes: conv/own/1" in cli("run", "v.jsonl", *KNOWN, *also_wrong).stdout
    cli("run", "v.jsonl", *KNOWN, "--strict-known-failures", *also_wrong, code=1)


def cut_short(corpus):
    path = corpus / "graphs/conv.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:-1]))


def append_and_rehash(corpus, count_too=False):
    path, manifest = corpus / "graphs/conv.jsonl", json.loads((corpus / "manifest.json").read_text())
    path.write_bytes(path.read_bytes() * 3)
    manifest["files"]["graphs/conv.jsonl"]["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    if count_too:
        manifest["files"]["graphs/conv.jsonl"]["vectors"] *= 3
    (corpus / "manifest.json").write_text(json.dumps(manifest))


def lose_a_file(corpus):
    (corpus / "graphs/conv.jsonl").rename(corpus / "graphs/other.jsonl")


DAMAGE = [cut_short, append_and_rehash, lambda corpus: append_and_rehash(corpus, True), lose_a_file]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corpus_that_is_not_what_its_manifest_says_passes_no_command(corpus, tmp_path, monkeypatch, damage):
    damage(corpus)
    monkeypatch.chdir(tmp_path)
    for *command, code in (
        ("run", "c", "--", "cat", 2),
        ("run", ".", "--", "cat", 2),
        ("run", "c/graphs", "--", "cat", 2),
        ("verify", ".", 1),
        ("score", "c", 2),
        ("distill", "c", "-o", "d", 2),
        ("generate", "--fill", "c", "-o", "d", 2),
        ("fuzz", "-o", "d", "--corpus", "c", "--", "cat", 2),
    ):
        result = CliRunner().invoke(main, command)
        assert result.exit_code == code and "manifest" in result.output, command


def test_the_pytest_plugin_refuses_a_damaged_corpus(corpus, tmp_path):
    cut_short(corpus)
    (tmp_path / "test_mine.py").write_text("def test_it(whg_vector):\n    pass\n")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    assert (
        "manifest says"
        in subprocess.run([*command, "--whg-corpus=c"], cwd=tmp_path, capture_output=True, text=True).stdout
    )
    assert "--whg-corpus=PATH" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


def test_a_file_named_by_itself_is_sent_whole(cli, corpus, tmp_path):
    append_and_rehash(corpus)
    cli("run", "c/graphs/conv.jsonl", "--json", "r.json", *scripted())
    assert report_in(tmp_path)["vectors"] == len((corpus / "graphs/conv.jsonl").read_bytes().splitlines())


def test_a_corpus_saved_another_way_still_matches(cli, corpus):
    conv, index = corpus / "graphs/conv.jsonl", corpus / "index.jsonl"
    conv.with_name("conv.jsonl.gz").write_bytes(gzip.compress(conv.read_text().replace("\n", "\r\n").encode("utf-16")))
    conv.unlink()
    index.write_text("".join(json.dumps(json.loads(line)) + "\n" for line in index.read_text().splitlines()))
    cli("run", "c", *scripted())


def test_linked_folders_are_followed_once(cli, tmp_path):
    whgfuzz.write_vectors(tmp_path / "mine/a.jsonl", doubling(1))
    whgfuzz.write_vectors(tmp_path / "elsewhere/b.jsonl", doubling(1, "far"))
    (tmp_path / "mine/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "mine")
    assert "1 pass, 0 skip, 1 wrong" in cli("run", "mine", *scripted(by_id={"conv/far/0": "wrong"}), code=1).stdout
    shutil.rmtree(tmp_path / "elsewhere")
    assert "leads nowhere" in cli("run", "mine", *scripted(), code=2).stderr


@pytest.mark.parametrize("options", [(), ("--one-shot",)])
@pytest.mark.parametrize(
    ("at_exit", "code"),
    [((-9, ""), 1), ((1, "==7==ERROR: LeakSanitizer: detected memory leaks"), 1), ((66, ""), 1), ((1, "EOFError"), 0)],
)
def test_a_death_after_the_last_reply_is_a_failure(cli, vectors, options, at_exit, code):
    done = cli("run", "v.jsonl", *options, *scripted(at_exit=at_exit), code=code)
    assert ("after its last reply" in done.stdout) == bool(code)


def test_probe_does_not_pass_a_target_that_skips_everything(cli, tmp_path):
    assert "nothing was judged" in cli("probe", "-o", "whg.toml", *scripted(always="skip"), code=1).stdout
    assert not (tmp_path / "whg.toml").exists()


def test_a_config_that_skips_nothing_drops_nothing(cli, tmp_path):
    cli("probe", "-o", "whg.toml", *scripted())
    cli("run", GENERATED / "graphs/load.jsonl", "--config", "whg.toml", "--json", "r.json", *scripted())
    assert report_in(tmp_path)["left_out"] == {}


def test_what_a_filter_leaves_out_is_counted_and_named(cli, tmp_path):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(1) + doubling(2, "far"))
    assert (
        "Left out: 2 of other families (conv/far/0, conv/far/1)"
        in cli("run", "v.jsonl", "--family", "own", *scripted()).stdout
    )


def test_the_vectors_of_one_repro_reach_one_process(cli, tmp_path):
    sequence = [replace(vector, id=f"hang/finding/{at}") for at, vector in enumerate(doubling(3))]
    whgfuzz.write_vectors(tmp_path / "hang.jsonl", sequence)
    assert "1 hang" in cli("run", "hang.jsonl", "--jobs", 3, "--timeout", 1, *scripted(wedge_after=2), code=1).stdout


def test_being_stopped_is_not_a_hang(tmp_path):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(1))
    marker = tmp_path / "pid"
    command = [*WHGFUZZ, "run", "v.jsonl", "--timeout", "1", *scripted(sleep=(0.5, str(marker)))]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as run:
        wait_until(lambda: marker.exists() and marker.read_text())
        for number, pause in (signal.SIGSTOP, 3.5), (signal.SIGCONT, 0):
            for pid in run.pid, int(marker.read_text()):
                os.kill(pid, number)
            time.sleep(pause)
    assert run.returncode == 0


def test_the_terminal_does_not_change_the_verdict(cli, vectors):
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "\\u62d2" in cli("run", "v.jsonl", *scripted(always="non-latin"), code=1, env=windows).stdout
    cli("run", "v.jsonl", *scripted(), preexec_fn=lambda: os.close(2))
    cli("run", "missing.jsonl", *scripted(), code=2, preexec_fn=lambda: os.close(2))


def test_a_quoted_format_version_is_named(cli, tmp_path, vectors):
    (tmp_path / "whg.toml").write_text('# mine\nformat_version = "1"\n')
    (tmp_path / "known.json").write_text('{"failures": {},\n"format_version": "1"}')
    for options in ("--config", "whg.toml"), KNOWN:
        message = cli("run", "v.jsonl", *options, "--", "cat", code=2).stderr
        assert ":2: format_version must be a number" in message and "upgrade" not in message


def test_junit_has_distinct_names_and_its_message_in_the_text(cli, tmp_path):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(2) * 2)
    assert "v.jsonl:3: a duplicate of the id on line 1; 2 such lines" in cli("verify", "v.jsonl").stdout
    cli("run", "v.jsonl", "--junit", "j.xml", *scripted(by_id={"conv/own/1": "wrong"}), code=1)
    cases = ElementTree.parse(tmp_path / "j.xml").findall(".//testcase")
    assert len({case.get("name") for case in cases}) == 4
    assert "expected 2, got 3" in cases[1].find("failure").text


def test_junit_fails_whenever_the_run_does(cli, tmp_path, vectors):
    cli("run", "v.jsonl", "--junit", "j.xml", *scripted(always="skip"), code=1)
    assert ElementTree.parse(tmp_path / "j.xml").find(".//failure").get("message") == "nothing passed"


@pytest.mark.parametrize(("digits", "words"), [(4300, "wrong-value"), (4301, "at most 4,300 digits")])
def test_the_limit_on_a_replys_digits(cli, tmp_path, digits, words):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(1))
    reply = {"id": "conv/own/0", "load": "ok", "decodes": [{"outputs": [{"shape": [1, 1, 1], "data": ["9" * digits]}]}]}
    assert words in cli("run", "v.jsonl", "--", "echo", json.dumps(reply), code=1).stdout


def test_reading_a_vector_with_a_huge_pad_computes_nothing_large(tmp_path):
    builder = whgfuzz.GraphBuilder()
    source = builder.input(1, check=whgfuzz.Require(0, 9))
    builder.node(whgfuzz.Conv(weights=(1,), pad=(4000, 4000)), source, check=whgfuzz.Require(1, 9))
    vector = replace(doubling(1)[0], graph=whgfuzz.encode(builder.finish()), expected=("field_range",))
    whgfuzz.write_vectors(tmp_path / "v.jsonl", [vector])
    tracemalloc.start()
    (entry,) = read_entries([tmp_path / "v.jsonl"], whgfuzz.Limits())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert entry.rules == ("size",) and peak < 32 << 20


ACTIONS = st.sampled_from([None, None, None, "skip", "wrong", "crash", "refuse", "garbage", "die-at-exit"])


@pytest.mark.slow
@settings(max_examples=60)
@given(
    plan=st.lists(st.tuples(st.sampled_from("ab"), ACTIONS, st.booleans()), min_size=1, max_size=8),
    family=st.sampled_from([None, "a"]),
    shards=st.integers(1, 2),
    jobs=st.integers(1, 3),
)
def test_the_counts_add_up_and_exit_0_hides_no_failure(tmp_path_factory, plan, family, shards, jobs):
    """Each vector has a family, what the target does with it, and whether the user accepts its failure."""
    folder = tmp_path_factory.mktemp("run")
    stored = [replace(vector, id=f"conv/{one[0]}/{at}") for at, (vector, one) in enumerate(zip(doubling(8), plan))]
    whgfuzz.write_vectors(folder / "v.jsonl", stored)
    actions = {vector.id: action for vector, (_, action, _) in zip(stored, plan)}
    failing = {name for name, action in actions.items() if action in ("wrong", "crash", "refuse", "garbage")}
    accepted = [vector for vector, (*_, accepts) in zip(stored, plan) if accepts and vector.id in failing]
    known = {content_hash(case_in(vector)): {"id": vector.id} for vector in accepted}
    (folder / "known.json").write_text(json.dumps({"format_version": 1, "failures": known}))
    selected = {name for name in actions if family in (None, name.split("/")[1])}
    judged, reported, codes = 0, set(), []
    for shard in range(1, shards + 1):
        options = ["--shard", f"{shard}/{shards}", "--jobs", jobs, "--json", folder / "r.json"]
        options += ["--known-failures", folder / "known.json", *(["--family", family] if family else [])]
        result = CliRunner().invoke(main, [*map(str, ["run", folder / "v.jsonl", *options, *scripted(by_id=actions)])])
        if not selected:
            assert result.exit_code == 2
            return
        report = report_in(folder)
        assert (
            report["asked"] == len(plan) == report["vectors"] + sum(one["count"] for one in report["left_out"].values())
        )
        assert report["ok"] == (result.exit_code == 0)
        judged += report["vectors"]
        reported |= {failure["id"] for failure in report["failures"]}
        codes.append(result.exit_code)
    assert judged == len(selected) and reported - {"exit"} == failing & selected
    if failing & selected - {vector.id for vector in accepted}:
        assert 1 in codes
    ends_a_process = any(actions[name] in ("crash", "garbage") for name in selected)
    if any(actions[name] == "die-at-exit" for name in selected) and not ends_a_process:
        assert "exit" in reported and 1 in codes
