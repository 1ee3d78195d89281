"""Where the shrinker ends, against planted faults in this process."""

import statistics
from random import Random

import pytest

import whgfuzz
from devkit.fault_witnesses import WITNESSES
from tests.support import GENERATED
from whgfuzz._core.outcomes import CRASH, Verdict
from whgfuzz._core.scope import Scope
from whgfuzz._core.vector import case_in, size_of
from whgfuzz._faults import Crash, plant
from whgfuzz._files.entries import entry_to_try
from whgfuzz._shrink.engine import Shrinker
from whgfuzz._targets.crashes import crash_signature, same_crash
from whgfuzz._targets.truth import Truth
from whgfuzz._targets.verdicts import Judge
from whgfuzz_oracle.rules import GRADES, grade_of
from whgfuzz_oracle.values import Case, Limits
from whgfuzz_strategies.families.parts import one_node


def asking(*faults):
    runtime = plant(faults)

    def test(trial):
        try:
            return Judge().compare(entry_to_try(trial, "x"), runtime.answer(trial.case))
        except Crash as crash:
            return Verdict(CRASH, "killed", log=crash.log.encode())

    return test


@pytest.fixture(scope="module")
def trials():
    cases = [case_in(vector) for vector in whgfuzz.read_vectors(GENERATED) if len(vector.graph) < 5000]
    Random(0).shuffle(cases)
    return [Truth().expect(case, Scope(), Limits()) for case in cases]


def shrunk(trials, fault, scope=None, most=3):
    test, results = asking(fault), []
    for trial in trials:
        if (verdict := test(trial)).failed:
            shrinker = Shrinker(trial, verdict, test, Truth(), scope or Scope(), Limits(), 600)
            shrinker.run()
            results.append((trial, verdict, shrinker))
            if len(results) == most:
                break
    assert results
    return results


def test_the_catalogues_correct_runtime_agrees_with_the_oracle(trials):
    runtime = plant([])
    assert all(runtime.answer(trial.case) == trial.expected for trial in trials)


@pytest.mark.parametrize(
    "fault",
    [
        "ties-away-from-zero", "product-wraps-64", "byte-pairs-saturate", "pointwise-group-offset", "pads-swapped",
        "misfit-truncates-to-one", "lut-rounds-weighted-sum", "root-through-double", "elu-negates-minimum",
        "conv-rq-rounds-once", "dead-nodes-removed", "range-error-sticks", "acc32-ignores-bias",
        "scaled-stage-untested", "zero-groups-divides", "payload-slack-ignored", "max-elements-exclusive",
    ],
)  # fmt: skip
def test_repros_are_near_the_smallest_known_and_keep_their_kind_and_grade(trials, fault):
    results = shrunk(trials, fault)
    # A conv has 37 more bytes than an rq, which most witnesses use.
    assert min(size_of(shrinker.best.case) for *_, shrinker in results) <= 1.5 * (size_of(WITNESSES[fault][-1]) + 37)
    assert statistics.median(shrinker.calls for *_, shrinker in results) <= 300
    for start, verdict, shrinker in results:
        assert shrinker.finished and shrinker.verdict.outcome == verdict.outcome
        assert GRADES.index(grade_of(shrinker.best.rules)) <= GRADES.index(grade_of(start.rules))


def test_a_tie_ends_at_minus_one_half(trials):
    rqs = [trial for trial in trials if trial.rules == ("op-rq",)]
    ends = {
        (s.best.solution.graph.nodes[0].op, s.best.case.decodes[0].inputs[0].data)
        for *_, s in shrunk(rqs, "ties-away-from-zero")
    }
    assert (whgfuzz.Rq(whgfuzz.Requant(shift=1, rounding=1)), (-1,)) in ends


def test_candidates_stay_in_the_profile(trials):
    narrow = [trial for trial in trials if trial.expected.profiles == ("acc32", "acc64")]
    for *_, shrinker in shrunk(narrow, "small-product-shift-mod-32", Scope(profile="acc32")):
        assert "acc32" in shrinker.best.expected.profiles


def test_a_graph_that_does_not_parse_loses_its_bytes():
    data = whgfuzz.encode(one_node(whgfuzz.Conv(weights=tuple(range(100))), 100, (0, 9))) + bytes(range(50))
    ((*_, shrinker),) = shrunk([Truth().expect(Case(data), Scope(), Limits())], "trailing-bytes-ignored")
    assert size_of(shrinker.best.case) <= 5


def test_crashes_are_grouped_by_their_logs_without_addresses(trials):
    def signatures(fault):
        verdicts = (asking(fault)(trial) for trial in trials if "op-lut16" in trial.rules or "op-l2norm" in trial.rules)
        return [crash_signature(verdict) for verdict in verdicts if verdict.outcome == CRASH][:2]

    (first, second), (other, _) = signatures("lut-reads-past-table"), signatures("zero-norm-divides")
    assert same_crash(first, second) and not same_crash(first, other)
