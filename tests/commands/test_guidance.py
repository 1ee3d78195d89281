"""Search that follows feedback, and the campaign that it keeps."""

import json
import shutil
import sys

import pytest

from devkit.gated import command_for
from tests.support import GENERATED, ROOT, findings_in
from whgfuzz import read_vectors
from whgfuzz._core.vector import reply_line
from whgfuzz._files.entries import entry_of
from whgfuzz._files.kept import MOST_VECTORS, KeptRequest, read_kept, request_text, write_kept
from whgfuzz._fuzz.guidance.guide import Guide
from whgfuzz._fuzz.jobs import Seed
from whgfuzz._fuzz.pace import Pace
from whgfuzz._fuzz.schedule import Schedule
from whgfuzz._generate.batches import Recipe
from whgfuzz._targets.feedback import MOST_EDGES, MOST_PATHS, feedback_in
from whgfuzz._targets.verdicts import Judge
from whgfuzz_oracle.values import Answer, Case
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.random_graphs import random_case
from whgfuzz_strategies.space import Space

MAGIC = {"op": "conv", "when": [["multiplier_max", "=", 1518500250]]}
NESTED = {
    "op": "conv",
    "when": [
        ["kernel_w", "=", 5], ["stride_h", "=", 3], ["group_in_channels", "=", 37], ["pad_w", "=", 2],
        ["shift", "=", 19], ["channels", "=", 23],
    ],
}  # fmt: skip
# Reached, and never struck.
HARMLESS = {"op": "conv", "when": [["kernel_w", "=", 2], ["stride_h", "=", 2], ["groups", "<=", 0]]}
SMALL = "--ops", "conv", "--shrink-time", 3


def chatty(style):
    return ["--", sys.executable, ROOT / "tests/targets/chatty.py", style]


def report_in(folder):
    return json.loads((folder / "r.json").read_text())


def test_a_constant_of_the_target_is_tried_where_it_shows(cli, tmp_path):
    target = command_for(MAGIC, edges=0, constants=True)
    cli("fuzz", "-o", "out", "--seed", 1, "--count", 3000, "--max-findings", 1, *SMALL, "--", *target, code=1)
    (finding,) = findings_in(tmp_path / "out")
    assert "multiplier 1518500250" in finding["graph"]
    count = finding["found_after_vectors"]
    cli("fuzz", "-o", "blind", "--seed", 1, "--count", count, "--blind", *SMALL, "--", *target)
    assert read_kept(tmp_path / "blind").vectors == []


@pytest.mark.slow
def test_nested_conditions_are_climbed(cli, tmp_path):
    target = command_for(NESTED, edges=0, constants=True)
    cli(
        "fuzz", "-o", "out", "--seed", 1, "--count", 15_000, "--max-findings", 1, "--ops", "conv", "--", *target, code=1
    )
    (finding,) = findings_in(tmp_path / "out")
    assert {"kernel_w = 5", "stride_h = 3", "pad_w = 2", "shift = 19"} <= set(finding["trigger"]["fails_when"])


def test_kept_vectors_outlive_a_rebuild_a_plain_build_and_a_merge(cli, tmp_path):
    def fuzz(folder, count, **options):
        cli(
            "fuzz",
            "-o",
            folder,
            "--seed",
            1,
            "--count",
            count,
            "--json",
            "r.json",
            *SMALL,
            "--",
            *command_for(HARMLESS, **options),
        )
        return report_in(tmp_path), {one.request for one in read_kept(tmp_path / folder).vectors}

    first, kept = fuzz("out", 2000, edges=0)
    assert first["feedback"]["edges"] == first["feedback"]["edges_over_time"][-1][1] == 3
    assert first["by_family"]["guided"]["pass"] > 0 and first["feedback"]["kept"] == len(kept) > 0
    plain, after_plain = fuzz("out", 60)
    assert plain["feedback"] is None and after_plain == kept
    rebuilt, after_rebuild = fuzz("out", 40, edges=5000)
    assert rebuilt["feedback"]["edges"] == 3 and rebuilt["by_family"]["kept"]["pass"] == len(kept)
    assert after_rebuild >= kept
    cli("merge", "out", "-o", "both")
    assert {one.request for one in read_kept(tmp_path / "both").vectors} == after_rebuild


def test_a_rerun_repeats_little(cli, tmp_path):
    def sent(name):
        target = "sh", "-c", f'tee -a {name} | "$@"', "sh", *command_for()
        cli("fuzz", "-o", "out", "--seed", 1, "--count", 1000, *SMALL, "--", *target)
        return [line.rpartition('"id"')[0] for line in (tmp_path / name).read_text().splitlines()]

    first, second = set(sent("first")), sent("second")
    assert 0 < len([request for request in second if request in first]) <= 100


@pytest.mark.parametrize(
    "nonsense",
    [
        "7",
        '{"edges":"all"}',
        '{"edges":[1.5]}',
        '{"paths":["\\ud800"]}',
        '{"constants":[NaN]}',
        "[" * 5000 + "]" * 5000,
    ],
    ids=range(6),
)
@pytest.mark.parametrize("is_first", [False, True])
def test_nonsense_changes_no_verdict(nonsense, is_first):
    vector = next(iter(read_vectors(GENERATED / "graphs/conv.jsonl")))
    for answer, outcome in (
        (Answer(vector.load, None, vector.expected), "pass"),
        (Answer("model_mismatch"), "wrong-load"),
    ):
        members, extra = reply_line(vector.id, answer).strip()[1:-1], b'"feedback":' + nonsense.encode()
        line = b"{%b}" % b",".join([extra, members] if is_first else [members, extra])
        assert Judge()(entry_of(vector, ()), line).outcome == outcome
        assert feedback_in(line).problem


def test_nonsense_is_noted_once(cli):
    done = cli("fuzz", "-o", "out", "--seed", 1, "--count", 50, *chatty('{"edges":{}}'))
    assert done.stdout.count("was ignored") == 1 and "50 pass" in done.stdout


def test_a_flood_is_bounded(cli, tmp_path):
    cli("fuzz", "-o", "out", "--seed", 1, "--count", 400, "--json", "r.json", *SMALL, *chatty("flood"))
    report = report_in(tmp_path)
    assert report["outcomes"] == {"pass": 400}
    assert 0 < report["feedback"]["edges"] <= MOST_EDGES and len(report["feedback"]["paths"]) == MOST_PATHS


def test_a_path_stays_text(cli, tmp_path):
    done = cli("fuzz", "-o", "out", "--seed", 1, "--count", 20, "--html", "r.html", *chatty("names"))
    assert "\\x1b[2J[bold]red 20" in done.stdout and "\x1b" not in done.stdout
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page


def test_the_file_keeps_to_its_size(tmp_path):
    small = [KeptRequest(request_text(Case(at.to_bytes(4)))) for at in range(MOST_VECTORS + 9)]
    large = [KeptRequest(request_text(Case(bytes([at]) * 400_000))) for at in range(30)]
    write_kept(tmp_path, [*large, *small], range(100_000))
    assert (tmp_path / "kept.json").stat().st_size < 16_000_000
    assert read_kept(tmp_path).vectors[0] == large[0]
    write_kept(tmp_path, small, [])
    assert read_kept(tmp_path).vectors == small[:MOST_VECTORS]


def test_a_stored_file_opens_and_a_damaged_one_is_named(cli, tmp_path):
    (tmp_path / "out").mkdir()
    path = shutil.copy(ROOT / "tests/stored/1/kept.json", tmp_path / "out/kept.json")
    assert len(read_kept(tmp_path / "out").vectors) > 1
    path.write_text(path.read_text().replace("57484731", "5748473", 1))
    done = cli("fuzz", "-o", "out", "--count", 5, "--", *command_for(), code=2)
    assert "kept.json:5: in request 1: graph must be" in done.stderr


def test_distill_keeps_what_the_feedback_needs(cli, tmp_path):
    cli("generate", "-o", "all", "--family", "random", "--ops", "conv", "--count", 60)
    cli("find", "conv[kernel_w=2, stride_h=2]", "all")
    options = "--most", 0, "--effort", 0.02
    done = cli("distill", "all", "-o", "few", *options, "--", *command_for(HARMLESS, edges=0))
    assert "through 3 edges" in done.stdout and "Given up: " in done.stdout
    cli("find", "conv[kernel_w=2, stride_h=2]", "few")
    assert "gave no feedback" in cli("distill", "all", "-o", "none", *options, "--", *command_for(), code=2).stderr


def test_other_jobs_in_between_leave_the_fresh_vectors_as_they_are(tmp_path):
    def fresh(seeds):
        guide = Guide(tmp_path, 1, is_followed=False)
        schedule = Schedule(Recipe(seed=1), seeds, None, Pace(adapts=False), guide)
        jobs = [schedule.next_job() for _ in range(300)]
        by_family = {job.family: [] for job in jobs if job.count}
        for job in filter(lambda job: job.count, jobs):
            by_family[job.family].append((job.recipe.seed, job.first, job.count))
        return {family: some[:3] for family, some in by_family.items()}

    alone = fresh([])
    assert len(alone) == 4 and all(len(set(some)) == 3 for some in alone.values())
    assert fresh([Seed("mine", random_case(SeededChoices(0), Space()), True)]) == alone
