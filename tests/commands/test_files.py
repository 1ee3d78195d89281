"""Vector files as people save them, and as they break them."""

import gzip
import json
import re
import shutil

import pytest
from msgspec.structs import replace

import whgfuzz
from tests.support import GENERATED
from whgfuzz_strategies.families.parts import one_node

GRAPH = one_node(whgfuzz.Conv(weights=(-1,)), 1, (-(2**63) + 1, 2**63 - 1))
VECTORS = [whgfuzz.make_vector(GRAPH, [[[[2**53 + n, -7]]]], id=f"conv/own/{n}") for n in (0, 1)]


@pytest.fixture
def text(tmp_path):
    whgfuzz.write_vectors(tmp_path / "plain.jsonl", VECTORS)
    return (tmp_path / "plain.jsonl").read_text()


def each_object(change):
    return lambda text: "".join(json.dumps(change(json.loads(line))) + "\n" for line in text.splitlines()).encode()


VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \t\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "spaces and key order": each_object(lambda vector: dict(reversed(vector.items()))),
    "unknown keys": each_object(lambda vector: vector | {"note": [1.5, None, "é"]}),
    "upper-case hex": each_object(lambda vector: vector | {"graph": vector["graph"].upper()}),
    "json integers": lambda text: re.sub(r'"(-?\d{1,20})"', r"\1", text).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_the_same(tmp_path, text, variant):
    (tmp_path / "saved").write_bytes(VARIANTS[variant](text))
    assert list(whgfuzz.read_vectors(tmp_path / "saved")) == VECTORS


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"-7"', "-7.0", "is a float"),
        ('"-7"', '"-7.0"', "not an integer"),
        ('"-7"', '" 7"', "not an integer"),
        ('"-7"', '"1_0"', "not an integer"),
        ('"-7"', '""', "not an integer"),
        ('"-7"', "true", "not an integer"),
        ('"-7"', '"9223372036854775808"', "outside i64"),
        ('"-7"', '"' + "9" * 5000 + '"', "not an integer"),
        ('"-7"', '"-7","1"', "3 values"),
        ('"shape":["1","1"', '"shape":["-1","-1"', "has the shape"),
        ('"graph":"57', '"graph":"5', "hex digits"),
        ('"load":"ok"', '"load":"fine"', "load must be"),
        ('"load":"ok"', '"load":"model_mismatch"', "must be empty"),
        ('"profiles":["acc64"]', '"profiles":"acc64"', "must be a list"),
        ('"scalars"', '"scalar"', '"scalars" is missing'),
        ('"outputs"', '"output"', "one of the keys"),
        ("]}", "]", "not valid JSON"),
        ("{", "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_input_names_file_line_and_cause(tmp_path, text, old, new, cause):
    first, second = text.splitlines()
    (tmp_path / "bad.jsonl").write_text(f"{first}\n\n{second.replace(old, new, 1)}\n")
    with pytest.raises(whgfuzz.InputError, match=rf"bad\.jsonl:3: .*{re.escape(cause)}"):
        list(whgfuzz.read_vectors(tmp_path / "bad.jsonl"))


@pytest.mark.parametrize("content", [b"", b"\n \n", b"\x1f\x8b\x08broken", b"\xff\xfe{", b"\x80\x81\x82", b"[]"])
def test_unusable_files_exit_2(cli, tmp_path, content):
    (tmp_path / "bad.jsonl").write_bytes(content)
    for command in ("verify", "bad.jsonl"), ("show", "bad.jsonl"), ("run", "bad.jsonl", "--", "cat"):
        assert "bad.jsonl:1: " in cli(*command, code=2).stderr


def test_limits_are_errors_that_a_flag_lifts(cli, tmp_path, text):
    assert "plain.jsonl:1: " in cli("verify", "plain.jsonl", "--max-line-bytes", 100, code=2).stderr
    assert "--max-elements" in cli("verify", "plain.jsonl", "--max-elements", 3, code=2).stderr
    cli("verify", "plain.jsonl", "--max-elements", 4)
    huge = whgfuzz.encode(
        one_node(whgfuzz.Conv(weights=(1,) * 64, kernel=(8, 8), pad=(4000, 4000)), 1, (-(2**54), 2**54))
    )
    whgfuzz.write_vectors(tmp_path / "huge.jsonl", [replace(VECTORS[0], graph=huge)])
    assert "multiply-adds" in cli("verify", "huge.jsonl", code=2).stderr


def test_a_failed_write_leaves_the_earlier_file(tmp_path, text):
    with pytest.raises(whgfuzz.InputError):
        whgfuzz.write_vectors(tmp_path / "plain.jsonl", [VECTORS[0], replace(VECTORS[1], load="?")])
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_verify_lists_each_difference_and_labels_open_rules(cli, tmp_path):
    sigmoid = whgfuzz.make_vector(one_node(whgfuzz.Sigmoid(in_frac=0, out_frac=4), 1, (0, 9)), [[[[0]]]])
    wrong = [
        replace(VECTORS[0], expected=VECTORS[1].expected),
        VECTORS[1],
        replace(sigmoid, expected=((whgfuzz.Tensor((1, 1, 1), (9,)),),)),
    ]
    whgfuzz.write_vectors(tmp_path / "wrong.jsonl", wrong)
    lines = cli("verify", "wrong.jsonl", code=1).stdout.splitlines()
    assert lines[0].startswith("wrong.jsonl:1: ") and "computed 8, stored 9" in lines[1]
    assert "possibly another reading of the open rule op-sigmoid" in lines[2]
    assert lines[3] == "3 vectors verified, 2 differences, 1 of them on open rules"


def test_a_manifest_shows_lost_lines_but_not_another_encoding(cli, tmp_path):
    cli("generate", "-o", "c", "--family", "bound")
    path = tmp_path / "c/graphs/conv.jsonl"
    original = path.read_text()
    path.write_bytes(VARIANTS["utf-16"](original))
    cli("verify", "c")
    path.write_text(original.split("\n", 1)[1])
    assert "does not match the hash" in cli("verify", "c", code=1).stdout
    (tmp_path / "c/manifest.json").unlink()
    cli("verify", "c")


def test_files_of_a_later_format_are_refused_by_name(cli, tmp_path):
    shutil.copytree(GENERATED, tmp_path / "c")
    (tmp_path / "c/manifest.json").write_text('{"format_version": 99}')
    assert "upgrade whgfuzz" in cli("run", "c", "--", "cat", code=2).stderr


def test_a_bad_config_names_its_line(cli, tmp_path, text):
    (tmp_path / "whg.toml").write_text('format_version = 1\n\nskip_rules = ["sise"]\n')
    assert "whg.toml:3: unknown rule 'sise'" in cli("verify", "plain.jsonl", "--config", "whg.toml", code=2).stderr


def test_show_explains_a_vector_and_a_raw_graph(cli, tmp_path):
    block = whgfuzz.Requant(multiplier=3, shift=(64,), rounding=1, post=(5,))
    graph = one_node(whgfuzz.Conv(weights=(2, -1), requant=block), 2, (-9, 9))
    whgfuzz.write_vectors(tmp_path / "v.jsonl", [whgfuzz.make_vector(graph, [[[[1, 4]], [[2, 3]]]], id="a/b/7")])
    shown = cli("show", "v.jsonl", "7", "--element", "0,0,1").stdout
    for part in (
        "by the key shift",
        "2 * 4 + -1 * 3 = 5",
        "y = q + post = 0 + 5 = 5",
        "open rules: none",
        "acc [-27, 27]",
    ):
        assert part in shown
    (tmp_path / "g").write_bytes(whgfuzz.encode(graph)[:-1])
    assert "model_mismatch at step 4" in cli("show", "g").stdout
    assert "outside the output" in cli("show", "v.jsonl", "--element", "0,0,2", code=2).stderr
