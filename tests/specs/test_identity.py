"""Files know their spec, a spec runs only when it is named, and a checker has the last word."""

import json
import os
import shlex
import sys

import pytest

from tests.support import DIALECT, DIALECT_CHECKER, GENERATED, LAYERS, ROOT, WHGFUZZ

SMALL = "--family", "bound", "--ops", "conv,elu"


@pytest.fixture
def made(cli, tmp_path):
    """A corpus and a campaign from mine.py, which leaves a mark whenever it is run."""
    (tmp_path / "mine.py").write_text(DIALECT.read_text() + "\nopen('ran', 'w').close()\n")
    spec = "--spec", "mine.py", "--no-checker"
    cli("generate", "-o", "corpus", *spec, *SMALL)
    cli("fuzz", "-o", "campaign", *spec, *SMALL, "--count", 60, "--", *WHGFUZZ, "serve", code=1)
    (tmp_path / "ran").unlink()


@pytest.mark.slow
def test_no_command_misreads_the_op_numbers(cli, made, tmp_path):
    target = "--", *DIALECT_CHECKER
    for command in (
        ["verify", "corpus"],
        ["show", "corpus/graphs/elu.jsonl"],
        ["show", next((tmp_path / "campaign/findings").glob("*.jsonl"))],
        ["find", "*", "corpus/graphs"],
        ["score", "corpus"],
        ["distill", "corpus", "-o", "small"],
        ["generate", "--fill", "corpus", "-o", "more"],
        ["shrink", "corpus", "-o", "one.jsonl", *target],
        ["fuzz", "--corpus", "corpus", "-o", "new", *target],
        ["fuzz", "-o", "campaign", *target],
    ):
        assert "made with the spec example-dialect" in cli(*command, code=2).stderr
        assert "is another" in cli(command[0], "--spec", LAYERS, *command[1:], code=2).stderr
    assert "the built-in operators" in cli("verify", GENERATED, "--spec", DIALECT, code=2).stderr
    cli("run", "corpus", "campaign", "--ops", "elu", *target)
    cli("merge", "campaign", "-o", "merged")
    assert json.loads((tmp_path / "merged/fuzz.json").read_text())["spec"]["name"] == "example-dialect"
    assert not (tmp_path / "ran").exists()
    assert "another version" in cli("verify", "corpus", "--spec", DIALECT).stderr


@pytest.mark.slow
def test_shards_merge_only_under_one_spec(cli, tmp_path):
    options = "--no-checker", "--family", "bound,tie", "--ops", "elu,add"
    cli("generate", "-o", "whole", "--spec", DIALECT, *options)
    for shard in 1, 2:
        cli("generate", "-o", shard, "--shard", f"{shard}/2", "--spec", DIALECT, *options, "--jobs", 2)
    cli("merge", 1, 2, "-o", "merged")
    assert (tmp_path / "merged/manifest.json").read_bytes() == (tmp_path / "whole/manifest.json").read_bytes()
    (tmp_path / "edited.py").write_text(DIALECT.read_text() + "# edited\n")
    cli("generate", "-o", 2, "--shard", "2/2", "--spec", "edited.py", *options)
    assert "differ in spec" in cli("merge", 1, 2, "-o", "mixed", code=2).stderr


def test_a_corpus_of_other_operators_is_replaced_whole(cli, tmp_path):
    cli("generate", "-o", "out", "--spec", DIALECT, "--family", "bound", "--ops", "gain")
    cli("generate", "-o", "out", "--family", "bound", "--ops", "conv")
    assert [path.name for path in (tmp_path / "out/graphs").iterdir()] == ["conv.jsonl"]


def test_a_record_cannot_name_a_file_outside_the_corpus(cli, made, tmp_path):
    manifest = tmp_path / "corpus/manifest.json"
    manifest.write_text(manifest.read_text().replace('"name": "gain"', '"name": "../gain"'))
    assert "manifest.json:" in cli("run", "corpus", "--", *DIALECT_CHECKER, code=2).stderr


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_disagreement_is_shrunk_and_stops_the_command(cli, tmp_path, jobs):
    checker = shlex.join([sys.executable, "-m", "devkit.dialect_faults", "l2norm_truncates"])
    options = "--spec", DIALECT, "--checker", checker, "--ops", "l2norm", "--jobs", jobs
    done = cli("generate", "-o", "out", *options, code=3, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert "the spec and the checker disagree" in done.stderr and " to 13. " in done.stderr
    (saved,) = (tmp_path / "out").iterdir()
    (decode,) = json.loads(saved.read_text())["decodes"]
    assert decode["inputs"][0]["shape"] == ["1", "1", "1"] and "expect" not in decode


def test_a_checker_needs_no_spec(cli):
    checker = shlex.join([*WHGFUZZ, "serve", "--fault", "kernel-flipped"])
    cli("generate", "-o", "out", "--checker", checker, "--family", "geometry", code=3)


def test_a_checker_that_says_too_little_confirms_nothing(cli, tmp_path):
    code = (
        "import json, sys\n"
        "for line in sys.stdin: print(json.dumps({'id': json.loads(line)['id'], 'load': 'unsupported'}), flush=True)"
    )
    done = cli(
        "generate", "-o", "out", "--spec", DIALECT, "--checker", shlex.join([sys.executable, "-c", code]), *SMALL
    )
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["computed_once"] == manifest["files"]["graphs/elu.jsonl"]["vectors"]
    assert "computed once" in done.stdout


@pytest.mark.parametrize("checker", ["no-such-program", "false", "'unclosed", ""])
def test_a_checker_that_cannot_answer_is_bad_input(cli, checker):
    cli("generate", "-o", "out", "--spec", DIALECT, "--checker", checker, *SMALL, code=2)
