"""Telling crashes apart, on the real logs that devkit/crash_logs.py recorded."""

import json
import sys
from itertools import combinations

import pytest

from devkit.crash_logs import LOGS, TOOLS, Death, deaths_under
from whgfuzz._core.outcomes import CRASH, Verdict
from whgfuzz._files.findings import log_lines, log_text
from whgfuzz._targets.crashes import crash_signature, names_a_place, same_crash, same_crash_in_any_build
from whgfuzz._targets.process import LOG_BYTES, Process
from whgfuzz._targets.target import _exit_in_words

CHATTER = b"loading 3 nodes\nerror: request 7 is refused\nloading 1 node\n"


def signature(death):
    return crash_signature(
        Verdict(CRASH, f"the target {_exit_in_words(death.status)} before it replied", log=death.log)
    )


def death_of(tool, bug):
    return next(death for death in deaths_under(tool) if death.bug == bug)


@pytest.mark.parametrize("tool", TOOLS)
def test_two_logs_are_one_crash_only_if_they_are_of_one_bug(tool):
    signed = [(death.bug, signature(death)) for death in deaths_under(tool)]
    assert len(signed) == 2 * len(TOOLS[tool].bugs.split())
    for (bug, one), (other_bug, other) in combinations(signed, 2):
        assert same_crash(one, other) == (bug == other_bug), (one, other)


@pytest.mark.parametrize("tool", TOOLS)
def test_earlier_chatter_and_line_endings_change_nothing(tool):
    for death in deaths_under(tool)[::2]:
        assert signature(death._replace(log=CHATTER + death.log.replace(b"\n", b"\r\n"))) == signature(death)


@pytest.mark.parametrize(
    ("tool", "bug", "message", "place"),
    [
        ("c", "stride", "Assertion `stride <", "kernels.c:15"),
        ("asan", "pack", "heap-buffer-overflow", "kernels.c:9"),
        ("asan", "recursion", "stack-overflow", "kernels.c"),
        ("asan-c++", "append", "heap-buffer-overflow", "kernels.cpp:7"),
        ("ubsan", "shift", "shift exponent", "kernels.c:13"),
        ("c++", "stride", "bad stride", "std::runtime_error"),
        ("rust", "stride", "bad stride", "kernels.rs:17"),
        ("rust-backtrace", "row", "index out of bounds", "kernels.rs:2"),
        ("rust-full", "power", "multiply with overflow", "kernels.rs:11"),
        ("python", "mean", "ZeroDivisionError", "kernels.py"),
        ("python", "chained", "unpack requires", "kernels.py"),
        ("node", "header", "RangeError", "kernels.js:6"),
        ("java", "scale", "integer overflow", "Kernels.java:6"),
        ("java", "recursion", "StackOverflowError", "Kernels.java"),
    ],
)
def test_the_message_and_the_users_place_are_in_the_signature_and_the_report(tool, bug, message, place):
    death = death_of(tool, bug)
    shown = list(log_lines(log_text(CHATTER + death.log)))
    assert names_a_place(signature(death)) and len(shown) <= 11
    for text in signature(death), "\n".join(shown):
        assert message in text and place in text


@pytest.mark.parametrize("bug", ["row", "bias"])
def test_a_backtrace_does_not_make_another_crash(bug):
    signatures = [signature(death_of(tool, bug)) for tool in ("rust", "rust-backtrace", "rust-full")]
    assert all(same_crash(*pair) for pair in combinations(signatures, 2))


def test_a_silent_crash_goes_by_its_signal_also_behind_a_shell():
    segv, caught = signature(Death("", -11, b"")), death_of("python", "row").log
    assert not names_a_place(segv) and not same_crash(segv, signature(Death("", -8, b"")))
    assert signature(Death("", 139, b"Segmentation fault (core dumped)\n")) == signature(Death("", -11, caught)) == segv


def test_only_another_build_may_move_a_line():
    death = death_of("asan", "row")
    one, moved = signature(death), signature(death._replace(log=death.log.replace(b"kernels.c:7", b"kernels.c:70")))
    assert same_crash_in_any_build(one, moved) and not same_crash(one, moved)
    assert not same_crash_in_any_build(one, signature(death_of("asan", "bias")))


@pytest.mark.parametrize("tool", TOOLS)
def test_the_signatures_of_the_early_releases_still_match(tool):
    for bug, early in json.loads((LOGS / "early-signatures.json").read_text())[tool].items():
        assert same_crash_in_any_build(early, signature(death_of(tool, bug))), bug


def test_an_early_signature_does_not_cover_another_function_or_message():
    early = json.loads((LOGS / "early-signatures.json").read_text())
    for tool, bug, other in ("asan", "row", "bias"), ("rust", "add", "multiply"), ("python", "row", "key"):
        assert not same_crash_in_any_build(early[tool][bug], signature(death_of(tool, other)))


def test_a_report_longer_than_the_log_keeps_its_start(tmp_path):
    report = death_of("java", "recursion").log
    assert len(report) > LOG_BYTES
    (tmp_path / "log").write_bytes(CHATTER * 9000 + report)
    copy = "import sys; sys.stderr.buffer.write(open(sys.argv[1], 'rb').read())"
    process = Process([sys.executable, "-c", copy, tmp_path / "log"], 100)
    process.wait_for_exit(60)
    process.end()
    assert process.log == report
