"""`init`, and the harnesses that it writes. `.ci/kits` follows each kit's README."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

import whgfuzz
from tests.support import ROOT, WHGFUZZ, doubling

KITS, PROBES = ROOT / "whgfuzz/_kits", ROOT / "tests/targets/feedback"
MAGIC = 1518500250


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_init_writes_nothing_if_anything_is_in_the_way(cli, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "README.md").write_text("mine")
    (project / "src").write_text("a file where a folder must go")
    (project / "Makefile").symlink_to("nowhere")
    before = files_in(tmp_path)
    listed = cli("init", "rust", "project", code=2).stderr.split()[-3:]
    assert listed == ["project/Makefile", "project/README.md", "project/src"]
    assert files_in(tmp_path) == before and len(list(project.iterdir())) == 3


def test_init_takes_back_what_it_wrote_when_a_write_fails(cli, tmp_path):
    import resource

    done = cli("init", "c", "a/b", code=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)))
    assert "cannot write" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_init_writes_beside_other_files(cli, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    cli("init", "python", ".")
    assert {"mine.txt", "runtime.py", ".github/workflows/whgfuzz.yml"} <= set(map(str, files_in(tmp_path)))


# ---- Feedback ----


def request(word=0, loops=4, data=(1,)):
    graph = word.to_bytes(4, "little", signed=True) + bytes(loops)
    tensor = {"shape": ["1", "1", str(len(data))], "data": list(map(str, data))}
    return {"id": "x", "graph": graph.hex(), "decodes": [{"inputs": [tensor], "scalars": []}]}


def feedback_of(command, requests):
    lines = "".join(json.dumps(one) + "\n" for one in requests)
    done = subprocess.run(command, input=lines.encode(), stdout=subprocess.PIPE, check=True, timeout=120)
    return [json.loads(line).get("feedback") for line in done.stdout.decode().splitlines()]


def c_probe(folder, compiler, coverage, shared=False):
    needs(compiler)
    language = ["-xc++", "-std=c++17"] if "++" in compiler else ["-std=c11"]
    flags = [*language, "-O1", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", ROOT / "examples/c", "-c", "-fPIC"]
    flags += [f"-fsanitize-coverage={coverage},trace-cmp"] if coverage else []
    steps = [
        [*flags, PROBES / "probe.c"],
        [*flags, *(["-DWHG_FEEDBACK"] if coverage else []), PROBES / "main.c"],
        *([["-shared", "probe.o", "-o", "probe.so"]] if shared else []),
        ["main.o", folder / ("probe.so" if shared else "probe.o"), "-o", "probe"],
    ]
    for step in steps:
        subprocess.run([compiler, *step], cwd=folder, check=True)
    return [folder / "probe"]


def rust_probe(folder, instrumented):
    needs("cargo")
    flags = re.findall(r"-C\S+", (KITS / "rust/Makefile").read_text()) if instrumented else []
    flags += ["-O", "-Cdebug-assertions"] if instrumented else []
    subprocess.run(["rustc", "--edition=2021", *flags, PROBES / "probe.rs"], cwd=folder, check=True)
    return [folder / "probe"]


def python_probe(*flags):
    return [*WHGFUZZ, "serve", f"{PROBES / 'probe.py'}:load", *flags]


FEEDBACK_BUILDS = {
    "gcc": lambda folder: c_probe(folder, "gcc", "trace-pc", shared=True),
    "g++": lambda folder: c_probe(folder, "g++", "trace-pc"),
    "clang": lambda folder: c_probe(folder, "clang", "trace-pc-guard", shared=True),
    "clang++": lambda folder: c_probe(folder, "clang++", "inline-8bit-counters"),
    "rust": lambda folder: rust_probe(folder, instrumented=True),
    "python": lambda folder: python_probe("--feedback"),
}
PLAIN_BUILDS = {
    "c": lambda folder: c_probe(folder, "gcc", None),
    "rust": lambda folder: rust_probe(folder, instrumented=False),
    "python": lambda folder: python_probe(),
}
MAGIC_PATHS = ["magic", '"\\\né']


def some_slow(names, *slow):
    return [pytest.param(name, marks=[pytest.mark.slow] if name in slow else []) for name in names]


@pytest.mark.parametrize("build", some_slow(FEEDBACK_BUILDS, "g++", "clang"))
def test_a_feedback_build_says_what_is_new(tmp_path, build):
    command = FEEDBACK_BUILDS[build](tmp_path)
    requests = {
        "first": request(loops=5),
        "again": request(loops=5),
        "other json": {**request(loops=5, data=range(-(10**18), 10**18, 10**16)), "extra": [1.5, {"a": None}]},
        "same bucket": request(loops=6),
        "next bucket": request(loops=12),
        "magic": request(MAGIC),
        "magic again": request(MAGIC),
        "bad name": request(-77),
    }
    replies = feedback_of(command, requests.values())
    said = dict(zip(requests, replies))
    assert [name for name in said if said[name]["edges"]] == ["first", "next bucket", "magic", "bad name"]
    assert said["again"] == {"edges": [], "constants": [], "paths": []}
    assert said["magic"]["paths"] == said["magic again"]["paths"] == MAGIC_PATHS
    assert re.fullmatch("bad [ ?\ufffd]+", *said["bad name"]["paths"])

    minus_77 = 2**64 - 77 if build == "python" else 2**32 - 77
    assert {str(MAGIC), "70001", "900001", str(minus_77)} <= set(said["first"]["constants"])
    for key in "edges", "constants":
        sent = [item for reply in replies for item in reply[key]]
        assert len(sent) == len(set(sent)) and "424242" not in sent

    # Another process, with another history and other addresses, has the same numbers.
    backward = feedback_of(command, reversed(requests.values()))
    assert {edge for reply in backward for edge in reply["edges"]} == {e for reply in replies for e in reply["edges"]}


@pytest.mark.parametrize("build", PLAIN_BUILDS)
def test_a_plain_build_sends_only_paths(tmp_path, build):
    replies = feedback_of(PLAIN_BUILDS[build](tmp_path), [request(), request(MAGIC), request()])
    assert replies == [None, {"paths": MAGIC_PATHS}, None]


def test_serve_conv_gives_the_feedback_of_its_kernel():
    builder = whgfuzz.GraphBuilder()
    builder.node(whgfuzz.Conv(weights=(2,)), builder.input(1, check=whgfuzz.Require(0, MAGIC)))
    graph = whgfuzz.encode(builder.finish()).hex()
    requests = [{**request(data=data), "graph": graph} for data in ([1], [2, 3], [MAGIC])]
    first, other, magic = feedback_of([sys.executable, PROBES / "probe.py"], requests)
    assert first["edges"] and first["constants"] == [str(MAGIC)]
    assert other == {"edges": [], "constants": [], "paths": []}
    assert magic["edges"] and magic["paths"] == ["magic"]


def test_feedback_needs_an_implementation(cli):
    assert "MODULE:FUNCTION" in cli("serve", "--feedback", code=2).stderr


# ---- Replaying ----

REPLAYS = {
    "c": ("gcc", ["make", "--silent", "test", "CC=gcc", "CFLAGS=-O0"]),
    "rust": ("cargo", ["make", "--silent", "test"]),
    "python": (sys.executable, [sys.executable, "-m", "pytest", "-s", "--assert=plain"]),
}


@pytest.mark.parametrize("kit", some_slow(REPLAYS, "python"))
def test_a_kit_s_own_test_passes_only_what_it_has_checked(cli, tmp_path, kit):
    program, command = REPLAYS[kit]
    needs(program)
    cli("init", kit, ".")

    def replay(name, vectors):
        (tmp_path / name / "inner").mkdir(parents=True)
        if vectors:
            file = tmp_path / name / "inner/v.jsonl"
            whgfuzz.write_vectors(file, vectors)
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n").strip())
        environment = {**os.environ, "VECTORS": name}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        return done.returncode == 0, done.stdout + done.stderr

    right, other = doubling(4)[2:]
    builder = whgfuzz.GraphBuilder()
    builder.node(whgfuzz.Conv(weights=(1000,)), builder.input(1, check=whgfuzz.Require(0, 9)))
    declined = whgfuzz.make_vector(builder.finish(), [[[[1]]]])

    passed, log = replay("good", [right, declined, other])
    assert passed and "2 pass, 1 skip" in log, log
    passed, log = replay("value", [right, replace(other, expected=right.expected)])
    assert not passed and other.id in log and "expected 4, got 6" in log, log
    passed, log = replay("declined", [declined])
    assert not passed and "no vector passed" in log, log
    assert not replay("empty", [])[0]
    assert not replay("shape", [right, replace(right, expected=((whgfuzz.Tensor((1, 1), (4,)),),))])[0]
    assert not replay("refusal", [right, replace(right, expected=("field_range",))])[0]
    assert not replay("load", [right, replace(right, load="model_mismatch", decodes=(), expected=())])[0]


@pytest.mark.slow
def test_the_rust_example_replays_the_default_corpus(tmp_path):
    needs("cargo")
    subprocess.run(["make", "-C", ROOT / "examples/rust", f"BUILD={tmp_path}", "test"], check=True, timeout=600)
