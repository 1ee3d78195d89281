"""Slow targets: at the start, and on large vectors."""

import sys

import numpy as np
import pytest

import whgfuzz
from tests.support import ROOT, doubling
from whgfuzz._fuzz.pace import MOST_WORK, Pace
from whgfuzz._targets.target import Spent
from whgfuzz_strategies.families.parts import one_node


def slow(before=0, after=0, for_a_byte=0):
    return "--", sys.executable, ROOT / "tests/targets/slow.py", before, after, for_a_byte


@pytest.mark.parametrize("target", [slow(before=4), slow(after=4)], ids=["before reading", "after reading"])
def test_a_slow_start_is_no_hang(cli, tmp_path, target):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(2))
    assert "2 pass" in cli("run", "v.jsonl", "--timeout", 1.5, "--jobs", 2, *target).stdout


def test_a_start_has_its_own_limit(cli, tmp_path):
    whgfuzz.write_vectors(tmp_path / "v.jsonl", doubling(1))
    done = cli("run", "v.jsonl", "--timeout", 0.3, "--start-timeout", 1, *slow(before=600), code=1)
    assert "1 hang" in done.stdout and "not reading" in done.stdout


def test_a_large_vector_gets_more_time(cli, tmp_path):
    conv = whgfuzz.Conv(weights=(1,) * 4096, out_channels=64)
    large = whgfuzz.make_vector(one_node(conv, 64, (0, 9)), [np.ones((64, 24, 24), int)], id="conv/own/large")
    whgfuzz.write_vectors(tmp_path / "v.jsonl", [*doubling(3), large])
    # About 2.4 seconds for the large one.
    done = cli("run", "v.jsonl", "--timeout", 1.5, *slow(for_a_byte=1.5e-5))
    assert "4 pass" in done.stdout and "Passes: 4 computed outputs, 0 only" in done.stdout


@pytest.mark.parametrize(
    ("request_seconds", "work_seconds", "most"),
    [(1e-5, 1e-9, MOST_WORK), (2e-4, 1e-7, 1 << 21), (0.02, 1e-9, MOST_WORK), (0.02, 1e-3, 1 << 16)],
    ids=["compiled", "plain Python", "a device", "a simulator"],
)
def test_layers_follow_the_targets_pace(request_seconds, work_seconds, most):
    pace, fixed = Pace(adapts=True), Pace(adapts=False)
    before = fixed.most_work
    for _ in range(5):
        for work in 10, max(pace.most_work // 16, 1 << 16):
            spent = Spent(50, 50 * work, 50 * (request_seconds + work * work_seconds))
            pace.learn(spent)
            fixed.learn(spent)
    assert (pace.most_work, fixed.most_work) == (most, before)
