"""`generate --append` and `fuzz --append`."""

import gzip
import json

import pytest

import whgfuzz
from tests.support import doubling, planted
from whgfuzz._core.vector import case_in, vector_line
from whgfuzz._generate.append import Destination, confirmed_row
from whgfuzz_oracle.spec import BUILT_IN
from whgfuzz_oracle.values import DEFAULT_LIMITS

# As in upstream's file, the numbers have gaps.
OLD = b"".join(map(vector_line, doubling(125)[::62]))
FEW = "--family", "state"


def append(path, vectors):
    rows = (confirmed_row(vector, "new", BUILT_IN, DEFAULT_LIMITS) for vector in vectors)
    return Destination(path, BUILT_IN, DEFAULT_LIMITS).append(rows)


def test_only_what_belongs_is_added_and_only_once(cli, tmp_path):
    file = tmp_path / "conv.jsonl"
    file.write_bytes(OLD)
    file.chmod(0o640)
    assert "do not belong in a file of conv" in cli("generate", "--append", file, *FEW).stdout
    grown, vectors = file.read_bytes(), list(whgfuzz.read_vectors(file))
    assert grown.startswith(OLD) and file.stat().st_mode & 0o777 == 0o640
    assert [vector.id for vector in vectors[3:]] == [f"conv/state/{125 + at}" for at in range(len(vectors) - 3)]
    assert len(set(map(case_in, vectors))) == len(vectors) > 10
    assert all([node.op.name for node in whgfuzz.parse(vector.graph).nodes] == ["conv"] for vector in vectors)
    assert "Added nothing" in cli("generate", "--append", file, *FEW).stdout and file.read_bytes() == grown


@pytest.mark.parametrize(
    "saved",
    [
        OLD.rstrip(),
        b"\xef\xbb\xbf" + OLD.replace(b"\n", b"\r\n"),
        OLD.decode().encode("utf-16"),
        OLD.decode().rstrip().encode("utf-16-be"),
        gzip.compress(OLD.rstrip()),
    ],
    ids=["no last newline", "BOM and CRLF", "UTF-16", "UTF-16 BE", "gzip"],
)
def test_a_file_keeps_its_bytes_and_its_form(tmp_path, saved):
    file = tmp_path / "mine.jsonl"
    file.write_bytes(saved)
    counts = append(file, doubling(3))
    assert (counts.grades.total(), counts.present) == (2, 1) and file.read_bytes().startswith(saved)
    assert [vector.id for vector in whgfuzz.read_vectors(file)][2:] == ["conv/own/124", "conv/new/125", "conv/new/126"]
    assert file.read_bytes().count(b"\r\n") == (5 if b"\r\n" in saved else 0)


def test_a_failure_on_the_way_leaves_the_file_as_it_was(tmp_path):
    def vectors():
        yield from doubling(3)
        raise KeyboardInterrupt

    (tmp_path / "conv.jsonl").write_bytes(OLD)
    with pytest.raises(KeyboardInterrupt):
        append(tmp_path / "conv.jsonl", vectors())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [OLD]


def test_bad_requests_change_nothing(cli, tmp_path):
    (tmp_path / "conv.jsonl").write_bytes(OLD)
    (tmp_path / "broken.jsonl").write_bytes(OLD + b"{")
    for name, cause in ("broken.jsonl", "broken.jsonl:4"), ("absent.jsonl", "no such file"), (".", "name one of its"):
        with pytest.raises(whgfuzz.InputError, match=cause):
            append(tmp_path / name, doubling(2))
    assert "filters leave out" in cli("generate", "--append", "conv.jsonl", "--ops", "elu", code=2).stderr
    assert (tmp_path / "conv.jsonl").read_bytes() == OLD


@pytest.mark.slow
def test_findings_join_a_corpus_that_still_matches_its_manifest(cli, tmp_path):
    cli("generate", "-o", "corpus", "--ops", "elu", *FEW)
    before = (tmp_path / "corpus/graphs/elu.jsonl").read_bytes()
    search = "--seed", 1, "--ops", "elu", "--max-findings", 1, *planted("alpha-read-signed")
    assert "Added 1 vector to corpus" in cli("fuzz", "-o", "out", "--append", "corpus", *search, code=1).stdout
    added = (tmp_path / "corpus/graphs/elu.jsonl").read_bytes().removeprefix(before)
    assert json.loads(added)["id"] == f"elu/finding/{len(before.splitlines())}"
    cli("verify", "corpus")


@pytest.mark.slow
def test_fill_adds_few_vectors_and_then_none(cli, tmp_path):
    file = tmp_path / "elu.jsonl"
    cli("generate", "-o", "corpus", "--ops", "elu", *FEW)
    file.write_bytes((tmp_path / "corpus/graphs/elu.jsonl").read_bytes())
    words = "generate", "--append", file, "--fill", file, "--family", "exponential"
    assert "Added" in cli(*words).stdout
    grown = file.read_bytes()
    assert 0 < grown.count(b"elu/exponential/") < 30
    assert "nothing was written" in cli(*words).stdout and file.read_bytes() == grown
