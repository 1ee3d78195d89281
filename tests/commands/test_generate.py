"""Corpora: what they hold, and how they are written."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

import whgfuzz
from tests.support import GENERATED, WHGFUZZ, wait_until
from whgfuzz import strategies
from whgfuzz._cli import main
from whgfuzz._core import agreement
from whgfuzz._core.vector import case_in
from whgfuzz_oracle.errors import LOAD_CONDITIONS
from whgfuzz_oracle.rules import RULES
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import REFUSED
from whgfuzz_strategies.families.parts import one_node

SMALL = ("--family", "bound,geometry,interval,random", "--count", "700", "--seed", "5")
ENDLESS = ("--family", "random", "--count", "10000000")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def index_of(folder):
    return [json.loads(line) for line in (folder / "index.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def default_vectors():
    return list(whgfuzz.read_vectors(GENERATED))


def test_generated_is_what_the_code_writes(cli, tmp_path):
    cli("generate", "-o", "fresh", "--jobs", 2)
    fresh, stored = contents(tmp_path / "fresh"), contents(GENERATED)
    assert [name for name in fresh.keys() | stored.keys() if fresh.get(name) != stored.get(name)] == [], (
        "run `make generated`"
    )
    assert sum(map(len, fresh.values())) <= 12_000_000 and len(index_of(GENERATED)) >= 2000
    assert os.listdir(tmp_path) == ["fresh"]


def test_files_are_in_upstreams_form():
    for path in (GENERATED / "graphs").iterdir():
        for number, line in enumerate(path.read_text().splitlines()):
            vector = json.loads(line)
            assert list(vector) == ["decodes", "graph", "id", "load", "profiles"]
            assert json.dumps(vector, sort_keys=True, separators=(",", ":")) == line
            assert vector["id"].split("/")[::2] == [path.stem, str(number)]
            assert path.stem != "load" or vector["load"] == "model_mismatch"


@pytest.mark.slow
def test_the_default_corpus_meets_every_obligation_and_distills(cli, tmp_path):
    cli("distill", GENERATED, "-o", "few", "--jobs", 2)
    assert len(index_of(tmp_path / "few")) <= 400
    cli("score", "few", "--fail-under", 100)


def test_most_random_vectors_load_and_vary(default_vectors):
    by_file = defaultdict(list)
    for vector in default_vectors:
        stem, family, _ = vector.id.split("/")
        if family == "random":
            outputs = [tensor for result in vector.expected if not isinstance(result, str) for tensor in result]
            by_file[stem].append(any(len(set(tensor.data)) > 1 for tensor in outputs))
    assert len(by_file) == 7
    assert sum(map(sum, by_file.values())) >= 0.8 * sum(map(len, by_file.values()))


def test_load_jsonl_holds_every_condition():
    refusals = [solve(case_in(vector)).load_refusal for vector in whgfuzz.read_vectors(GENERATED / "graphs/load.jsonl")]
    wanted = {condition for step in range(1, 8) for condition in LOAD_CONDITIONS[step]} | {"acc", "empty-require"}
    assert {refusal.condition for refusal in refusals} >= wanted


def test_each_open_rule_has_a_vector_that_leans_on_it_alone():
    assert {
        row["rules"][0] for row in index_of(GENERATED) if "/open_rule/" in row["id"] and len(row["rules"]) == 1
    } == set(RULES)


@pytest.mark.parametrize("engine", ["seeded", "hypothesis"])
def test_filters_hold(cli, tmp_path, engine):
    common = "--count", 60, "--engine", engine, "--family", "random,step8_q"
    cli("generate", "-o", "a", "--grade", "attested", "--profile", "acc32", *common)
    vectors = list(whgfuzz.read_vectors(tmp_path / "a"))
    assert sum("/random/" in vector.id for vector in vectors) == 60
    assert all("acc32" in vector.profiles and not whgfuzz.open_rules(vector) for vector in vectors)
    cli("generate", "-o", "a", "--ops", "elu,rq", "--skip-rule", "container", *common)
    assert sorted(os.listdir(tmp_path / "a/graphs")) == ["elu.jsonl", "rq.jsonl"]
    assert os.listdir(tmp_path) == ["a"]


def test_impossible_filters_write_nothing(cli, tmp_path):
    assert "no operator is left" in cli("generate", "-o", "a", "--ops", "elu", "--grade", "attested", code=2).stderr
    assert "no vector passes" in cli("generate", "-o", "a", "--ops", "elu", "--family", "lut", code=2).stderr
    assert "unknown family 'tye'" in cli("generate", "-o", "a", "--family", "tye", code=2).stderr
    assert os.listdir(tmp_path) == []


def test_shards_merge_into_the_same_bytes(cli, tmp_path):
    cli("generate", "-o", "whole", *SMALL)
    for number in 1, 2, 3:
        cli("generate", "-o", number, "--shard", f"{number}/3", *SMALL)
    assert "missing shard 2/3" in cli("merge", 3, 1, "-o", "joined", code=2).stderr
    cli("merge", 3, 1, 2, "-o", "joined")
    assert contents(tmp_path / "joined") == contents(tmp_path / "whole")


def test_files_that_we_did_not_write_are_never_overwritten(cli, tmp_path):
    cli("generate", "-o", "c", *SMALL)
    (tmp_path / "c/graphs/mine.jsonl").write_text("mine")
    cli("generate", "-o", "c", "--family", "bound")
    with open(tmp_path / "c/graphs/rq.jsonl", "a") as stream:
        stream.write("\n")
    before = contents(tmp_path / "c")
    assert "was changed" in cli("generate", "-o", "c", *SMALL, code=2).stderr
    assert contents(tmp_path / "c") == before and before["graphs/mine.jsonl"] == b"mine"
    (tmp_path / "d").mkdir()
    (tmp_path / "d/manifest.json").write_text("{}")
    assert "would be overwritten" in cli("generate", "-o", "d", *SMALL, code=2).stderr


@pytest.mark.parametrize("victim", ["interrupt", "kill", "worker"])
def test_an_ended_run_leaves_the_earlier_corpus_whole(cli, tmp_path, victim):
    cli("generate", "-o", "c", "--family", "bound")
    before = contents(tmp_path / "c")
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "preexec_fn": lambda: signal.signal(2, signal.SIG_DFL)}
    with subprocess.Popen([*WHGFUZZ, "generate", "-o", "c", "--jobs", "2", *ENDLESS], text=True, **options) as run:
        wait_until(lambda: list(tmp_path.glob("c/.whgfuzz-staging-*/graphs/*")))
        if victim == "worker":
            psutil.Process(run.pid).children()[0].kill()
        else:
            run.send_signal(signal.SIGINT if victim == "interrupt" else signal.SIGKILL)
        errors = run.stderr.read()
    assert errors.strip().startswith(
        {"interrupt": "interrupted", "kill": "", "worker": "error: a worker process died"}[victim]
    )
    assert before.items() <= contents(tmp_path / "c").items()
    cli("verify", "c")
    cli("generate", "-o", "c", "--family", "bound")
    assert contents(tmp_path / "c") == before


def test_a_full_disk_gives_an_error_and_no_partial_file(cli, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    assert "c: cannot write" in cli("generate", "-o", "c", *SMALL, code=2, preexec_fn=limit_file_size).stderr
    assert os.listdir(tmp_path) == []


def test_a_disagreement_stops_the_run_and_saves_the_case(tmp_path, monkeypatch):
    monkeypatch.setattr(agreement, "checker_answer", lambda case: REFUSED)
    result = CliRunner().invoke(main, ["generate", "-o", str(tmp_path / "c"), "--family", "bound"])
    (saved,) = (tmp_path / "c").iterdir()
    assert result.exit_code == 3 and str(saved) in result.output
    assert json.loads(saved.read_text())["graph"].startswith("57484731")


def test_a_given_graph_gets_boundary_and_random_decodes(cli, tmp_path):
    graph = one_node(whgfuzz.Conv(weights=tuple(range(-9, 9)), kernel=(3, 3)), 2, (-128, 127), declared=(20, 30))
    (tmp_path / "model.whg").write_bytes(whgfuzz.encode(graph))
    cli("generate", "-o", "c", "--graph", "model.whg", "--count", 5)
    vectors = list(whgfuzz.read_vectors(tmp_path / "c"))
    results = [result for vector in vectors for result in vector.expected]
    values = {value for result in results if not isinstance(result, str) for value in result[0].data}
    assert {vector.graph for vector in vectors} == {whgfuzz.encode(graph)}
    assert set(whgfuzz.load(graph).intervals[1]) <= values
    assert {"geometry_mismatch", "field_range"} <= set(results)
    assert (2, 20, 30) in {decode.inputs[0].shape for vector in vectors for decode in vector.decodes}


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(host="127.0.0.1", **options) as local, distributed.Client(local) as client:
        yield client


@pytest.mark.slow
def test_a_cluster_gives_the_same_bytes_even_if_a_worker_is_killed(cli, tmp_path, cluster):
    options = "--family", "bound,random", "--count", 6000
    cli("generate", "-o", "local", "--jobs", 2, *options)
    victim = next(iter(cluster.run(os.getpid).values()))
    killed = threading.Event()

    def kill_midway():
        wait_until(lambda: list(tmp_path.glob("remote/.whgfuzz-staging-*/graphs/*")))
        os.kill(victim, signal.SIGKILL)
        killed.set()

    threading.Thread(target=kill_midway).start()
    cli("generate", "-o", "remote", "--scheduler", cluster.scheduler.address, *options)
    assert killed.is_set() and contents(tmp_path / "remote") == contents(tmp_path / "local")

    target = ["--", *WHGFUZZ, "serve", "--fault", "strides-swapped"]
    fuzzing = "--scheduler", cluster.scheduler.address, "--seed", 1, "--count", 3000, "--max-findings", 1
    assert "behaves like: each stride" in cli("fuzz", "-o", "out", *fuzzing, *target, code=1).stdout


def test_help_imports_nothing_heavy():
    script = "import sys; from whgfuzz._cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"numpy", "hypothesis", "msgspec", "rich"}.isdisjoint(modules) and "generate" in modules


def test_every_family_has_one_sentence():
    assert all(text.endswith(".") and ". " not in text for text in strategies.families().values())
