"""What `fuzz`, `shrink`, `run` and `show` say about where a failure lies."""

import json
import sys

import pytest

import whgfuzz
from tests.support import ROOT, findings_in, planted, scripted
from whgfuzz_strategies.families.parts import one_node

TWO_SIGNALS = """
import os, signal, sys
for line in sys.stdin:
    os.kill(os.getpid(), signal.SIGSEGV if '"77"' in line else signal.SIGFPE)
"""


def write(path, graph, *inputs, **options):
    whgfuzz.write_vectors(path, [whgfuzz.make_vector(graph, [one], id="a/b/0", **options) for one in inputs])


def chain(*ops):
    builder = whgfuzz.GraphBuilder()
    tensor = builder.input(1, check=whgfuzz.Require(-99, 99))
    for op in ops:
        tensor = builder.node(op, tensor)
    return builder.finish()


@pytest.mark.slow
def test_a_fusion_bug_is_pointed_at_in_every_report_and_show_starts_there(cli, tmp_path):
    halve, double = whgfuzz.Rq(whgfuzz.Requant(shift=1)), whgfuzz.Rq(whgfuzz.Requant(multiplier=2))
    write(tmp_path / "v.jsonl", chain(halve, double), [[[2, 4, 7]]])
    target = "--", sys.executable, ROOT / "devkit/optimised_faults.py", "lossy_inverse"
    options = "--corpus", "v.jsonl", "--seed", 0, "--count", 1, "--html", "f.html"
    fuzzed = cli("fuzz", "-o", "f", *options, *target, code=1).stdout
    (finding,) = findings_in(tmp_path / "f")
    shown = cli("show", f"f/findings/{finding['name']}.jsonl").stdout
    for text in (
        fuzzed,
        shown,
        (tmp_path / "f.html").read_text(),
        cli("shrink", "v.jsonl", "-o", "s.jsonl", *target).stdout,
    ):
        assert "it vanishes when t1 is an output too" in text and "wrong before shrinking: the last column" in text
    assert finding["wrong_node"]["hidden_by"] == [1] and "another reading" not in fuzzed
    assert "inner tensors:\n  t1: shape [1, 1, 1], data [0]" in shown
    assert "decode 0, t1, element [0, 0, 2]" in cli("show", "v.jsonl", "--tensor", 1, "--element", 2).stdout
    assert "no tensor 3" in cli("show", "v.jsonl", "--tensor", 3, code=2).stderr


def test_show_starts_at_the_wrong_element_and_lists_the_terms_that_count(cli, tmp_path):
    weights, data = [0] * 40, [[[0, 0]] for _ in range(40)]
    weights[33], data[33][0][1] = 3, -1
    conv = whgfuzz.Conv(weights=tuple(weights), requant=whgfuzz.Requant(shift=1, rounding=1))
    (tmp_path / "f/findings").mkdir(parents=True)
    write(tmp_path / "f/findings/mine.jsonl", one_node(conv, 40, (-9, 9)), data)
    cli("fuzz", "-o", "f", "--count", 0, *planted("ties-away-from-zero"), code=1)
    shown = cli("show", "f/findings/mine.jsonl").stdout
    for part in "element [0, 0, 1]:\n", "= 3 * -1 = -3", "read x at [33, 0, 1]", "zero but for 3 at 33":
        assert part in shown


def test_shrinking_does_not_slide_from_one_silent_crash_to_another(cli, tmp_path):
    write(tmp_path / "v.jsonl", chain(whgfuzz.Conv(weights=(1,))), [[[5, 77]]])
    done = cli("shrink", "v.jsonl", "-o", "s.jsonl", "--", sys.executable, "-S", "-c", TWO_SIGNALS)
    assert "SIGSEGV" in done.stdout and "data [77]" in done.stdout


def test_only_a_plausible_reply_is_put_down_to_another_reading(cli, tmp_path):
    vectors = [whgfuzz.make_vector(chain(whgfuzz.Rq()), [[[[at, 1]]]], id=f"a/b/{at}") for at in range(2)]
    whgfuzz.write_vectors(tmp_path / "v.jsonl", vectors)
    for action in "crash", "garbage", "wrong":
        text = cli("run", "v.jsonl", "--json", "r.json", *scripted(by_id={"a/b/1": action}), code=1).stdout
        assert ("another reading" in text) == ("wrong: column 0" in text) == (action == "wrong")
    assert json.loads((tmp_path / "r.json").read_text())["failures"][0]["other_readings"] == ["op-rq"]


def shrunk_against(cli, tmp_path, mode):
    conv = whgfuzz.Conv(weights=tuple(range(1, 10)), kernel=(3, 3), pad=(1, 1))
    write(tmp_path / "v.jsonl", chain(conv), [[[9, 20, 31, 8], [12, 40, 7, 30]]])
    done = cli("shrink", "v.jsonl", "-o", "s.jsonl", "--", sys.executable, ROOT / "tests/targets/dirty.py", mode)
    return done.stdout, list(whgfuzz.read_vectors(tmp_path / "s.jsonl"))


def test_a_failure_that_needs_a_dirty_heap_is_retried_after_other_inputs(cli, tmp_path):
    text, (earlier, last) = shrunk_against(cli, tmp_path, "heap")
    assert "after 1 earlier request" in text
    assert earlier.decodes[0].inputs[0].data[0] >= 50 and len(last.decodes[0].inputs[0].data) == 1


@pytest.mark.slow
def test_a_failure_that_comes_by_chance_is_retried_and_shrunk(cli, tmp_path):
    _, (*_, last) = shrunk_against(cli, tmp_path, "chance")
    assert len(last.decodes[0].inputs[0].data) == 1


SKIPS_A_CLAMP_AFTER_THE_FIRST_DECODE = """
import sys
from msgspec.structs import replace
from whgfuzz._core.vector import reply_line
from whgfuzz._files.fields import case, parse_object
from whgfuzz_oracle.solve import solve

for line in sys.stdin.buffer:
    request = parse_object(line)
    solution = solve(case(request))
    results = list(solution.answer.results)
    for at, decode in enumerate(solution.case.decodes):
        if at and len(decode.inputs) > 1 and not isinstance(results[at], str):
            raw = {solution.graph.inputs[1].tensor: decode.inputs[1]}
            results[at] = tuple(raw.get(tensor, right) for tensor, right in zip(solution.graph.outputs, results[at]))
    sys.stdout.buffer.write(reply_line(request["id"], replace(solution.answer, results=tuple(results))))
    sys.stdout.flush()
"""


def test_a_bug_of_state_at_another_input_is_given_no_false_comfort(cli, tmp_path):
    builder = whgfuzz.GraphBuilder()
    first, second = builder.input(1, check=whgfuzz.Require(0, 9)), builder.input(1, check=whgfuzz.Clamp(0, 3))
    graph = builder.finish(builder.node(whgfuzz.Rq(), first), second)
    whgfuzz.write_vectors(tmp_path / "v.jsonl", [whgfuzz.make_vector(graph, *[[[[[1]]], [[[7]]]]] * 2, id="a/b/0")])
    target = "--", sys.executable, "-c", SKIPS_A_CLAMP_AFTER_THE_FIRST_DECODE
    text = cli("fuzz", "-o", "f", "--corpus", "v.jsonl", "--seed", 0, "--count", 1, *target, code=1).stdout
    assert "decodes >= 2" in text and "input-check" in findings_in(tmp_path / "f")[0]["rules"]
    assert "another reading" not in text and "whatever:" not in text
