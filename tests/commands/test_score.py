"""`score`, `distill` and `generate --fill`, as their users run them."""

import json
import subprocess

import pytest
from msgspec.structs import replace

from tests.support import WHGFUZZ
from whgfuzz._core.agreement import agree
from whgfuzz._core.executors import Executor
from whgfuzz._core.scope import EVERYTHING, Scope
from whgfuzz._core.vector import answer_in, case_in, vector_of
from whgfuzz._faults import CATALOGUE
from whgfuzz._files.vectors import read_vectors, write_vectors
from whgfuzz._score.exposure import _answers_wrongly, _runtime_with
from whgfuzz._score.obligations import OBLIGATIONS
from whgfuzz._score.score import score
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Clamp, GraphBuilder
from whgfuzz_oracle.integers import TIES_UP
from whgfuzz_oracle.ops import Conv, L2Norm, Requant, Rq
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case, Tensor, one_input

SMALL = "--family", "random,state", "--count", "25"


def vector(name, op, *values):
    builder = GraphBuilder()
    builder.node(op, builder.input(1, check=Clamp(-128, 127)))
    case = Case(encode(builder.finish()), (one_input((1, 1, len(values)), values),))
    return vector_of(name, case, agree(case).answer)


TIE = vector("mine/tie/0", Rq(Requant(shift=1, rounding=TIES_UP)), -3)
NOT_A_GRAPH = vector_of("mine/bad/0", Case(b"WHG"), agree(Case(b"WHG")).answer)


@pytest.fixture
def file_of(tmp_path):
    def write(*vectors, name="mine.jsonl"):
        write_vectors(tmp_path / name, vectors)
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("score") / "corpus"
    subprocess.run([*WHGFUZZ, "generate", "-o", folder, *SMALL], check=True, capture_output=True)
    return folder


def scored(*paths, scope=EVERYTHING):
    return score(paths, scope, DEFAULT_LIMITS, Executor())


def earned(*paths):
    report = scored(*paths)
    return {each.name for each in report.obligations if each.met_by} | {f.name for f in report.faults if f.exposed_by}


@pytest.fixture(scope="module")
def corpus_earns(corpus):
    return earned(corpus)


def test_report_names_the_vector_and_lists_what_is_missing(cli, file_of, tmp_path):
    done = cli("score", file_of(TIE), "--json", "score.json")
    report = json.loads((tmp_path / "score.json").read_text())
    assert (report["kind"], report["format_version"], report["vectors"]) == ("score", 1, 1)
    assert (report["families"], report["rules"]) == ({"tie": 1}, {"op-rq": 1})
    met_by = {each["name"]: each["met_by"] for each in report["obligations"]}
    exposed_by = {each["name"]: each["exposed_by"] for each in report["faults"]}
    assert (list(met_by), list(exposed_by)) == (list(OBLIGATIONS), list(CATALOGUE))
    assert met_by["rq/round-up/negative-tie-shift-1-31"] == exposed_by["ties-away-from-zero"] == TIE.id
    listed = {line.split()[0] for line in done.stdout.splitlines() if line}
    for name, by in (met_by | exposed_by).items():
        assert (name in listed) == (by is None)


def test_fail_under_takes_the_lower_percentage(cli, file_of):
    path = file_of(TIE)
    report = scored(path)
    low, high = sorted(
        100 - 100 * len(missing) / len(every)
        for missing, every in ((report.unmet, report.obligations), (report.unexposed, report.faults))
    )
    cli("score", path, "--fail-under", low - 0.001)
    cli("score", path, "--fail-under", (low + high) / 2, code=1)


def test_a_wrong_expectation_counts_for_nothing(cli, file_of):
    path = file_of(replace(TIE, expected=((Tensor((1, 1, 1), (-2,)),),)))
    assert earned(path) == set()
    assert "mine.jsonl:1: mine/tie/0: decode 0, output 0" in cli("score", path).stdout
    assert "nothing was written" in cli("distill", path, "-o", "out", code=2).stderr


def test_a_crash_is_an_exposure(file_of):
    assert "zero-norm-divides" in earned(file_of(vector("zero", L2Norm(out_frac=4), 0)))


def test_history_follows_file_order(file_of):
    assert "parse-error-outlives-load" in earned(file_of(NOT_A_GRAPH, TIE))
    assert "parse-error-outlives-load" not in earned(file_of(TIE, NOT_A_GRAPH))


@pytest.mark.slow
def test_shortcuts_miss_no_fault(corpus, corpus_earns):
    cases = [(case_in(each), answer_in(each)) for each in read_vectors(corpus)]
    for name, fault in CATALOGUE.items():
        if not fault.needs_history:
            assert any(_answers_wrongly(_runtime_with(name), *case) for case in cases) == (name in corpus_earns), name


def test_ops_narrow_the_denominator(file_of):
    report = scored(file_of(TIE, vector("other", Conv(weights=(1,)), 1)), scope=Scope(ops=("rq",)))
    names = {each.name for each in (*report.obligations, *report.faults)}
    assert (report.vectors, report.filtered) == (1, 1)
    assert {each.operator for each in report.obligations} == {"rq", "graph"}
    assert {"rq/pair/then-rq", "double-rounding", "scalars-ignored"} <= names
    assert not {"rq/pair/then-conv", "kernel-flipped"} & names


@pytest.mark.slow
def test_jobs_change_nothing(cli, corpus, tmp_path):
    cli("score", corpus, "--json", "one.json")
    cli("score", corpus, "--json", "two.json", "--jobs", 2)
    assert (tmp_path / "one.json").read_bytes() == (tmp_path / "two.json").read_bytes()


def test_a_pipe_scores_as_its_file_does(cli, file_of):
    path = file_of(NOT_A_GRAPH, TIE)
    assert cli("score", "/dev/stdin", input=path.read_text()).stdout == cli("score", path).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "absent.jsonl"], "no such file"),
        (["score", "broken.jsonl"], "broken.jsonl:1"),
        (["score", "mine.jsonl", "--ops", "elu"], "no vector passes"),
        (["score", "mine.jsonl", "--fail-under", "nan"], "from 0 to 100"),
        (["score", "mine.jsonl", "--max-elements", "1"], "mine.jsonl:1"),
        (["score", "mine.jsonl", "--json", "mine.jsonl"], "also an input"),
        (["distill", "mine.jsonl", "-o", "out", "--ops", "elu"], "no vector passes"),
        (["generate", "--fill", "absent.jsonl", "-o", "out"], "no such file"),
        (["generate", "--fill", "mine.jsonl", "-o", "out", "--shard", "1/2"], "--shard"),
        (["generate", "--fill", "mine.jsonl", "-o", "out", "--graph", "mine.jsonl"], "--graph"),
    ],
)
def test_bad_input_is_an_error(cli, file_of, tmp_path, arguments, message):
    file_of(TIE)
    (tmp_path / "broken.jsonl").write_text("{\n")
    assert message in cli(*arguments, code=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_distill_keeps_the_score_in_fewer_vectors(cli, corpus, corpus_earns, tmp_path):
    cli("distill", corpus, "-o", "small")
    cli("verify", "small")
    assert earned(tmp_path / "small") == corpus_earns
    kept, every = ({case_in(each) for each in read_vectors(path)} for path in (tmp_path / "small", corpus))
    assert kept < every


def test_distill_keeps_history_that_its_file_layout_would_break(cli, file_of, tmp_path):
    # By operator, the refused graph would go to load.jsonl, after every conv.
    path = file_of(NOT_A_GRAPH, vector("é/ü/0", Conv(weights=(1,)), 1), vector("second", Conv(weights=(2,)), 1))
    assert {"parse-error-outlives-load", "packed-weights-keyed-by-shape"} <= earned(path)
    cli("distill", path, "-o", "small")
    cli("verify", "small")
    assert earned(tmp_path / "small") == earned(path)


def test_no_command_overwrites_its_input(cli, corpus, tmp_path):
    (tmp_path / "link").symlink_to(corpus)
    for arguments in ["distill", corpus], ["distill", corpus / "graphs/conv.jsonl"], ["generate", "--fill", corpus]:
        assert "would overwrite the input" in cli(*arguments, "-o", "link", code=2).stderr


@pytest.mark.slow
def test_fill_adds_what_is_lacking_and_then_nothing(cli, corpus_earns, file_of, tmp_path):
    path = file_of(TIE, name="all/mine.jsonl")
    cli("generate", "--fill", path, "-o", "all/more", *SMALL)
    cli("verify", "all/more")
    assert earned(tmp_path / "all") == corpus_earns | earned(path)
    assert "nothing was written" in cli("generate", "--fill", "all", "-o", "again", *SMALL).stdout
    assert not (tmp_path / "again").exists()


def test_upstream_is_confirmed_and_has_gaps(upstream):
    report = scored(upstream, scope=Scope(ops=("conv",)))
    assert (report.rejected, report.rules) == (0, {})
    assert 0 < len(report.unmet) < len(report.obligations)
    assert 0 < len(report.unexposed) < len(report.faults)
