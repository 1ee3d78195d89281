"""The memory and the work budget of `score`, `distill` and `generate --fill`."""

import json
import tracemalloc

import pytest
from msgspec.structs import replace

from whgfuzz import Conv, Decode, GraphBuilder, Lut16, Requant, Require, Rq, Tensor, make_vector, write_vectors
from whgfuzz._core.agreement import agree
from whgfuzz._core.executors import Executor
from whgfuzz._core.scope import EVERYTHING
from whgfuzz._core.vector import case_in
from whgfuzz._score.obligations import evidence, obligations_met
from whgfuzz._score.score import score
from whgfuzz_oracle.values import DEFAULT_LIMITS


def chain(*ops, name="own/chain/0", decodes=1):
    builder = GraphBuilder()
    tensor = builder.input(1, check=Require(-1000, 1000))
    for op in ops:
        tensor = builder.node(op, tensor)
    inputs = [Decode((Tensor((1, 2, 2), (-5, 3, 7, index + 1)),)) for index in range(decodes)]
    return make_vector(builder.finish(tensor), *inputs, id=name)


def padded(pad, **options):
    """A small vector with a large tensor inside."""
    return chain(Conv(weights=(3,), pad=(pad, pad)), Conv(weights=(1,), stride=(pad, pad)), **options)


LIGHT = chain(Rq(Requant(multiplier=3, shift=1, rounding=1)), name="own/light/0")


def scored(path, effort=1, executor=None):
    return score([path], EVERYTHING, DEFAULT_LIMITS, executor or Executor(), effort=effort)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        _, peak = tracemalloc.get_traced_memory()
        return peak
    finally:
        tracemalloc.stop()


def found(report):
    met = {each.name for each in report.obligations if each.met_by}
    return met | {each.name for each in report.faults if each.exposed_by}


def undecided(report):
    return {each.name for each in (*report.untried_obligations, *report.untried_faults)}


@pytest.fixture
def mixed(tmp_path):
    write_vectors(tmp_path / "mixed.jsonl", [padded(100), LIGHT])
    return tmp_path / "mixed.jsonl"


def test_memory_does_not_grow_with_the_number_of_faults(tmp_path):
    vector = chain(Lut16(table=tuple(range(1000, 1000 + 4097)), step=4))
    write_vectors(tmp_path / "table.jsonl", [vector])
    write_vectors(tmp_path / "light.jsonl", [LIGHT])
    scored(tmp_path / "light.jsonl")
    assert peak_bytes(lambda: scored(tmp_path / "table.jsonl")) < 10 * peak_bytes(lambda: agree(case_in(vector)))


def test_memory_does_not_grow_with_the_number_of_decodes(monkeypatch):
    few, many = (agree(case_in(padded(30, decodes=count))) for count in (2, 40))
    met = obligations_met(many)
    monkeypatch.setattr(evidence, "_MOST_KEPT_ELEMENTS", 1000)
    assert obligations_met(many) == met
    wanted = {"conv/size/width-over-256"}
    assert peak_bytes(lambda: obligations_met(many, wanted)) < 2 * peak_bytes(lambda: obligations_met(few, wanted))


def test_what_is_not_undecided_is_as_with_a_full_budget(tmp_path):
    write_vectors(tmp_path / "both.jsonl", [padded(10), LIGHT])
    full = scored(tmp_path / "both.jsonl")
    assert not undecided(full)
    for effort in 1e-6, 1e-4, 1e-3, 5e-3:
        cut = scored(tmp_path / "both.jsonl", effort)
        assert undecided(cut) and cut.work_spent <= cut.work_budget
        assert found(cut) <= found(full) <= found(cut) | undecided(cut)


def test_a_heavy_vector_leaves_the_light_ones_their_score(mixed, tmp_path):
    write_vectors(tmp_path / "light.jsonl", [LIGHT])
    assert found(scored(tmp_path / "light.jsonl")) <= found(scored(mixed, 0.01))


class RunsAhead(Executor):
    ahead = 8


def test_tasks_that_run_ahead_change_nothing(cli, tmp_path, monkeypatch):
    cli("generate", "-o", "corpus", "--family", "random", "--count", 40)
    monkeypatch.setattr("whgfuzz._score.survey._CHUNK_BYTES", 2000)
    for effort in 0.002, 0.02:
        alone = scored(tmp_path / "corpus", effort)
        assert undecided(alone) and scored(tmp_path / "corpus", effort, RunsAhead()) == alone


def test_every_report_says_what_was_not_tried(cli, mixed, tmp_path):
    reports = "--json", "score.json", "--html", "score.html"
    text = cli("score", mixed, "--effort", 0.002, "--jobs", 2, "--fail-under", 50, *reports, code=1).stdout
    assert "Faults exposed: at least" in text and "--effort raises it" in text
    certain, _, uncertain = text.partition("undecided fault")
    assert "kernel-flipped" in uncertain and "kernel-flipped" not in certain
    report = json.loads((tmp_path / "score.json").read_text())
    faults = {fault["name"]: fault for fault in report["faults"]}
    assert report["format_version"] == 1 and report["work_spent"] <= report["work_budget"]
    assert (faults["kernel-flipped"]["untried_on"], faults["zero-norm-divides"]["untried_on"]) == (1, 0)
    assert "Undecided: not tried on 1 vector" in (tmp_path / "score.html").read_text()


def test_distill_and_fill_say_what_was_not_tried(cli, mixed):
    assert "not tried on all of the input" in cli("distill", mixed, "-o", "small", "--effort", 0.002).stdout
    text = cli("generate", "--fill", mixed, "-o", "more", "--family", "random", "--count", 5, "--effort", 0.002).stdout
    assert "may lack" in text and "so they count as lacking" in text


@pytest.mark.parametrize("effort", ["0", "nan", "inf"])
def test_effort_is_positive_and_finite(cli, mixed, effort):
    assert "above 0" in cli("score", mixed, "--effort", effort, code=2).stderr


def test_wrong_expectations_do_not_pass_fail_under(cli, tmp_path):
    wrong = replace(LIGHT, id="own/wrong/0", expected=((Tensor((1, 2, 2), (0, 0, 0, 0)),),))
    write_vectors(tmp_path / "wrong.jsonl", [LIGHT, wrong])
    cli("score", "wrong.jsonl")
    assert "wrong expectations" in cli("score", "wrong.jsonl", "--fail-under", 0, code=1).stdout
