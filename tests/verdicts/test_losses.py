"""No command destroys a file, however it is called or ended."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest
from click.testing import CliRunner

import whgfuzz
from tests.support import GENERATED, ROOT, doubling, findings_in, scripted
from whgfuzz._cli import main

WRONG = scripted(wrong_over=(9, 1))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def files(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/stored/1", tmp_path, dirs_exist_ok=True)
    whgfuzz.write_vectors(tmp_path / "mine/v.jsonl", doubling(12))
    whgfuzz.write_vectors(tmp_path / "one.jsonl", doubling(12)[-1:])
    (tmp_path / "link.jsonl").symlink_to("mine/v.jsonl")
    (tmp_path / "target.py").write_text("pass")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "shrink mine -o mine/v.jsonl -- cat",
        "shrink mine -o link.jsonl -- cat",
        "shrink one.jsonl -o one.jsonl -- cat",
        "shrink mine --config whg.toml -o whg.toml -- cat",
        "run corpus --json corpus/manifest.json -- cat",
        "run corpus/graphs/conv.jsonl --html corpus/index.jsonl -- cat",
        "run mine --json target.py -- python target.py",
        "run mine --json r --html r -- cat",
        "run campaign --junit campaign/fuzz.json -- cat",
        "fuzz -o campaign --json campaign/findings/wrong-value-rounding-ties-up-cb2c0a.jsonl -- cat",
        "fuzz -o new --json new/fuzz.json -- cat",
        "find conv corpus -o corpus/manifest.json",
        "find conv mine -o corpus/graphs/conv.jsonl",
        "score mine --config whg.toml --json whg.toml",
        "generate -o corpus --graph corpus/graphs/conv.jsonl",
        "distill corpus -o corpus",
        "merge shard -o shard",
    ],
)
def test_no_output_replaces_an_input(tmp_path, files, command):
    before = contents(tmp_path)
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 2 and ("choose another" in result.output or "two purposes" in result.output)
    assert contents(tmp_path) == before


def test_a_report_on_standard_output_is_appended_to_the_log(cli, tmp_path, files):
    (tmp_path / "ci.log").write_text("earlier\n")
    with open(tmp_path / "ci.log", "a") as log:
        cli("run", "mine", "--json", "/dev/stdout", *scripted(), stdout=log)
    text = (tmp_path / "ci.log").read_text()
    assert text.startswith("earlier\n{") and "12 pass" in text


def test_find_writes_its_file_though_its_reader_has_gone(cli, tmp_path):
    read, write = os.pipe()
    os.close(read)
    cli("find", "elu", GENERATED / "graphs/elu.jsonl", "-o", "found.jsonl", stdout=write, code=141)
    os.close(write)
    assert len(list(whgfuzz.read_vectors(tmp_path / "found.jsonl"))) > 300


def each_ending(tmp_path, *arguments, how=signal.SIGKILL):
    """A copy of the folder for each write of the command, as a signal at that write leaves it."""
    for number in count(1):
        copy = tmp_path.with_name(f"{tmp_path.name}-{number}")
        shutil.copytree(tmp_path, copy, symlinks=True)
        command = [sys.executable, ROOT / "tests/targets/killed.py", int(how), number, *arguments]
        code = subprocess.run([*map(str, command)], cwd=copy, capture_output=True).returncode
        if code not in (-how, 130):
            assert number > 2 and code in (0, 1)
            return
        yield copy


def invoke(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)]).exit_code


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_generate_leaves_the_old_corpus_or_the_new_one(cli, tmp_path, files, how):
    options = "--family", "open_rule", "--jobs", 2
    cli("generate", "-o", "new", *options)
    for copy in each_ending(tmp_path, "generate", "-o", "corpus", *options, how=how):
        if how == signal.SIGKILL:
            # The next command to read the corpus finishes a move that was cut short.
            assert invoke("verify", copy / "corpus") == 0
        visible = {path: data for path, data in contents(copy / "corpus").items() if not str(path).startswith(".")}
        assert visible in (contents(tmp_path / "corpus"), contents(tmp_path / "new"))


@pytest.mark.slow
def test_fuzz_keeps_each_failure_that_it_has_written(tmp_path, files):
    options = "--corpus", "mine", "--seed", 1, "--count", 12
    old = {path: data for path, data in contents(tmp_path / "campaign").items() if path.suffix == ".jsonl"}
    has_stored = False
    for copy in each_ending(tmp_path, "fuzz", "-o", "campaign", *options, *WRONG):
        assert old.items() <= contents(copy / "campaign").items()
        has_stored = has_stored or any(copy.glob("campaign/pending/*.ndjson"))
        assert invoke("fuzz", "-o", copy / "campaign", "--count", 0, *WRONG) == int(has_stored)
        assert len(list(copy.glob("campaign/findings/*.jsonl"))) == (2 if has_stored else 1)
    assert has_stored


@pytest.mark.slow
def test_shrink_always_leaves_a_failing_vector(tmp_path, files):
    shutil.copy(tmp_path / "one.jsonl", tmp_path / "small.jsonl")
    for copy in each_ending(tmp_path, "shrink", "one.jsonl", "-o", "small.jsonl", *WRONG):
        assert invoke("verify", copy / "small.jsonl") == 0 and invoke("run", copy / "small.jsonl", *WRONG) == 1


@pytest.mark.slow
def test_merge_keeps_what_both_folders_had(cli, tmp_path, files):
    cli("fuzz", "-o", "other", "--corpus", "mine", "--seed", 1, "--count", 12, *WRONG, code=1)
    whgfuzz.write_vectors(tmp_path / "other/pending/a.ndjson", doubling(1))
    hashes = {finding["hash"] for folder in ("campaign", "other") for finding in findings_in(tmp_path / folder)}
    for copy in each_ending(tmp_path, "merge", "other", "campaign", "-o", "campaign"):
        assert contents(copy / "other") == contents(tmp_path / "other")
        assert invoke("merge", copy / "other", "-o", copy / "campaign") == 0
        assert {finding["hash"] for finding in findings_in(copy / "campaign")} == hashes
        assert len(list(copy.glob("campaign/pending/*.ndjson"))) == 1
