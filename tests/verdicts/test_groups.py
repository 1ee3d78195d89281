"""One finding for each bug, and a known failure that covers its own bug alone."""

import json
from itertools import permutations

import msgspec
import pytest
from msgspec.structs import replace

import whgfuzz
from devkit.gated import command_for
from tests.support import findings_in, planted, serving
from whgfuzz._core.differences import first_difference
from whgfuzz._core.outcomes import Verdict
from whgfuzz._files.findings import Finding
from whgfuzz._files.known_failures import KnownFailure
from whgfuzz._fuzz.filing import Filing
from whgfuzz._targets.changes import has_changed
from whgfuzz_oracle.values import OK, Answer

WIDE = {"op": "conv", "when": [["in_channels", ">=", 3]]}
STRIDED = {"op": "conv", "when": [["stride_w", ">=", 2], ["kernel_w", ">=", 2]]}
SMALL = "--ops", "conv", "--family", "random", "--count", 250


def test_an_accepted_bug_covers_itself_and_no_other(cli, tmp_path):
    known = "--known-failures", "known.json"
    done = cli(
        "fuzz",
        "-o",
        "a",
        "--seed",
        1,
        *SMALL,
        *known,
        "--update-known-failures",
        "--html",
        "r.html",
        "--",
        *command_for(WIDE),
    )
    (finding,) = findings_in(tmp_path / "a")
    assert finding["trigger"]["fails_when"] == ["conv", "in_channels >= 3 (2 passes)"] and finding["failures"] > 20
    assert (
        "in_channels &gt;= 3 (2 passes)" in (page := (tmp_path / "r.html").read_text())
        and "in_channels is 2, not 3" in page
    )
    cli("run", tmp_path / "a/findings" / finding["name"] / "twin.ndjson", "--", *command_for(WIDE))
    assert "no experiment" not in done.stdout and "may cover other bugs" not in done.stdout
    assert "fails when: conv, in_channels >= 3 (2 passes)" in done.stdout

    cli("fuzz", "-o", "b", "--seed", 2, *SMALL, *known, "--", *command_for(WIDE))
    done = cli("fuzz", "-o", "c", "--seed", 2, *SMALL, *known, "--", *command_for(WIDE, STRIDED), code=1)
    assert "fails when: conv, kernel_w >= 2 (1 passes), stride_w >= 2 (1 passes)\n" in done.stdout
    assert "1 finding in c/findings, 1 known" in done.stdout


@pytest.mark.slow
def test_a_shallow_known_bug_does_not_hide_one_that_needs_all_that_it_does(cli):
    known = "--known-failures", "known.json", "--ops", "conv"
    cli("fuzz", "-o", "a", "--seed", 1, "--count", 300, *known, "--update-known-failures", *planted("kernel-flipped"))
    options = "--seed", 2, "--count", 4000, "--max-findings", 1
    done = cli("fuzz", "-o", "b", *options, *known, *planted("kernel-flipped", "tile-lacks-halo"), code=1)
    assert "in_width >= 65 (64 passes)" in done.stdout


@pytest.mark.slow
def test_an_accepted_crash_does_not_cover_another_kernels_that_is_reported_in_the_same_words(cli):
    strided, padded = (
        {"op": "conv", "when": [[field, ">=", least]], "log": f"error: kernel failed with status {status}"}
        for field, least, status in (("stride_w", 2, 7), ("pad_h", 1, 12))
    )
    options = (
        "--ops",
        "conv",
        "--family",
        "random",
        "--count",
        100,
        "--known-failures",
        "known.json",
        "--shrink-time",
        9,
    )
    cli("fuzz", "-o", "a", "--seed", 2, *options, "--update-known-failures", "--", *command_for(strided))
    assert "No findings, 1 known" in cli("fuzz", "-o", "b", "--seed", 3, *options, "--", *command_for(strided)).stdout
    done = cli("fuzz", "-o", "c", "--seed", 2, *options, "--", *command_for(strided, padded), code=1)
    assert "pad_h >= 1" in done.stdout and "1 finding in c/findings, 1 known" in done.stdout


def test_two_bugs_in_one_finding_are_not_fixed_with_one_of_them(cli, tmp_path):
    tall, long = ({"op": "conv", "when": [[extent, ">=", 4]]} for extent in ("in_height", "in_width"))
    cli("fuzz", "-o", "both", "--seed", 1, *SMALL, "--", *command_for(tall, long), code=1)
    assert len(findings_in(tmp_path / "both")) == 1
    for name, left in ("tall", tall), ("long", long):
        cli("merge", "both", "-o", name)
        done = cli("fuzz", "-o", name, "--count", 0, "--", *command_for(left), code=1)
        assert f"{left['when'][0][0]} >= 4 (3 passes)" in done.stdout
    cli("fuzz", "-o", "both", "--count", 0, "--", *command_for())


def test_an_accepted_trigger_that_is_too_wide_is_said_to_be(cli, tmp_path):
    options = *SMALL, "--known-failures", "known.json"
    cli("fuzz", "-o", "a", "--seed", 1, *options, "--update-known-failures", "--", *command_for(WIDE))
    known = json.loads((tmp_path / "known.json").read_text())
    (entry,) = known["failures"].values()
    entry["trigger"]["failed"] -= 1
    (tmp_path / "known.json").write_text(json.dumps(known))
    done = cli("fuzz", "-o", "b", "--count", 0, *options[-2:], "--", *command_for(WIDE))
    assert f"The trigger of {entry['id']}, which is accepted, also holds for cases that pass" in done.stdout


def test_shrink_says_when_it_has_slid_out_of_the_given_cases_bug(cli, tmp_path):
    builder = whgfuzz.GraphBuilder()
    builder.node(whgfuzz.Conv(weights=(1,), pad=(0, 2)), builder.input(1, check=whgfuzz.Require(0, 9)))
    whgfuzz.write_vectors(tmp_path / "v.jsonl", [whgfuzz.make_vector(builder.finish(), [[[[4, 3, 2, 1]]]])])
    padded = {"op": "conv", "when": [["pad_w", "=", 2], ["in_width", "=", 4]]}
    unpadded = {"op": "conv", "when": [["pad_w", "=", 0]]}
    alone = cli("shrink", "v.jsonl", "-o", "a.jsonl", "--", *command_for(padded)).stdout
    both = cli("shrink", "v.jsonl", "-o", "b.jsonl", "--", *command_for(padded, unpadded)).stdout
    assert ["lies outside this trigger" in text for text in (alone, both)] == [False, True]


def test_shrink_reports_the_trigger_and_spares_a_file_of_the_twins_name(cli, tmp_path):
    cli("generate", "-o", "c", "--family", "random", "--ops", "conv", "--count", 20)
    (tmp_path / "small.twin.ndjson").write_text("mine")
    done = cli("shrink", "c/graphs/conv.jsonl", "-o", "small.jsonl", "--", *command_for(WIDE))
    assert "fails when: conv, in_channels >= 3 (2 passes)" in done.stdout
    assert (tmp_path / "small.twin.ndjson").read_text() == "mine"
    assert json.loads((tmp_path / "small.twin2.ndjson").read_text())["decodes"][0]["inputs"][0]["shape"][0] == "2"


def test_a_trigger_that_another_bug_blurred_is_measured_again_once_that_is_found(cli, tmp_path):
    unpadded = {"op": "conv", "when": [["kernel_w", "=", 3], ["pad_w", "=", 0]]}
    padded = {"op": "conv", "when": [["pad_w", "=", 1], ["in_width", ">=", 5]]}
    options = "--ops", "conv", "--family", "random", "--count", 600, "--jobs", 1
    cli("fuzz", "-o", "a", "--seed", 1, *options, "--", *command_for(unpadded, padded), code=1)
    assert sorted(finding["trigger"]["fails_when"] for finding in findings_in(tmp_path / "a")) == [
        ["conv", "kernel_w = 3", "pad_w = 0"],
        ["conv", "pad_w = 1", "in_width >= 5 (4 passes)"],
    ]


def test_a_smaller_repro_that_fails_only_at_times_near_it_does_not_take_a_findings_place(cli, tmp_path):
    cli("fuzz", "-o", "a", "--seed", 1, *SMALL, "--", *command_for(WIDE), code=1)
    (stored,) = findings_in(tmp_path / "a")
    group, filing = msgspec.convert(stored, Finding), Filing(None, print)
    filing.found_now.add(group.name)
    steady = replace(group, size=group.size - 1)
    erratic = replace(steady, trigger=replace(group.trigger, failed=group.trigger.tried - 2))
    assert filing._improves(steady, group) and not filing._improves(erratic, group)


def test_an_accepted_wrong_profile_hides_no_wrong_value(cli, tmp_path):
    options = "--ops", "rq", "--family", "edge32", "--count", 150, "--jobs", 1, "--known-failures", "known.json"
    cli("fuzz", "-o", "first", "--seed", 1, *options, "--update-known-failures", "--", *serving("admits_all"))
    cli("fuzz", "-o", "second", "--seed", 1, *options, "--", *serving("admits_all_and_wraps"), code=1)
    assert "wrong-value" in {finding["outcome"] for finding in findings_in(tmp_path / "second")}


@pytest.mark.slow
def test_a_profile_that_is_always_wrong_is_another_bug_than_the_values_behind_it(cli, tmp_path):
    options, target = ("--ops", "rq", "--family", "edge32", "--count", 150), serving("admits_all_and_wraps")
    cli("fuzz", "-o", "out", "--seed", 1, "--jobs", 1, *options, "--", *target, code=1)
    assert {finding["outcome"] for finding in findings_in(tmp_path / "out")} == {"wrong-profile", "wrong-value"}


def test_the_order_in_which_two_differences_are_reported_changes_no_known_failure():
    right, wrong = Answer(OK, ("acc64",), ("field_range",)), Answer(OK, ("acc32", "acc64"), ((),))
    differences = [first_difference(right, wrong, profiles_last=is_last) for is_last in (False, True)]
    assert [one.outcome for one in differences] == ["wrong-profile", "wrong-refusal"]
    for listed, found in permutations(differences):
        assert not has_changed(KnownFailure(id="", outcome=listed.outcome), Verdict(found.outcome, difference=found))


@pytest.mark.slow
def test_a_misread_field_is_one_finding_in_values_profiles_and_intervals(cli, tmp_path):
    families = "--ops", "elu", "--family", "acc32_param,exponential,interval"
    cli("fuzz", "-o", "out", "--seed", 1, *families, "--count", 700, "--jobs", 1, "--", *serving("cuts_alpha"), code=1)
    (finding,) = findings_in(tmp_path / "out")
    assert {"wrong-value", "wrong-profile"} <= {
        one["outcome"] for one in (finding["trigger"], *finding["other_triggers"])
    }
