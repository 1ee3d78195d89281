"""Failures at load: reading the target's own intervals, and crashes that come before a graph's flaw."""

import pytest
from msgspec.structs import replace

from devkit.in_process import asking_catalogue, shrunk, trial_of
from devkit.plain_faults import HELD_OUT
from tests.unit.test_triggers import asking, experiment, measured
from whgfuzz._core.outcomes import CRASH, PASSED, Verdict
from whgfuzz._core.scope import EVERYTHING
from whgfuzz._faults.runtime import Runtime
from whgfuzz._files.triggers import Trigger
from whgfuzz._shrink.intervals import IntervalReader, Unreadable, _first_true
from whgfuzz._shrink.mending import keep_the_well_formed_start
from whgfuzz._shrink.pointing import point_at_the_node
from whgfuzz._shrink.triggers.measuring import find_trigger
from whgfuzz._shrink.triggers.meeting import Suspect
from whgfuzz._shrink.triggers.removal import Experiment
from whgfuzz._targets.truth import Truth
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.ops.elu import Elu
from whgfuzz_oracle.ops.rq import Rq
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.spec import BUILT_IN
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case


def chain(*ops, span=(5, 1000), check=None):
    builder = GraphBuilder()
    tensor = builder.input(1, check=Require(*span))
    for op in ops[:-1]:
        tensor = builder.node(op, tensor)
    builder.node(ops[-1], tensor, check=check)
    return builder.finish()


def loading(graph):
    return trial_of(Case(encode(graph)))


def reader(fault):
    return IntervalReader(BUILT_IN, trial_of, asking_catalogue(fault))


@pytest.mark.parametrize("edge", [I64[0], -(2**40), -1, 0, 7, 2**62, I64[1]])
@pytest.mark.parametrize("guess", [I64[0], 0, 8, I64[1]])
def test_an_end_is_found_from_any_guess(edge, guess):
    def holds(value):
        assert I64[0] <= value <= I64[1]
        return value >= edge

    assert _first_true(holds, guess) == edge


@pytest.mark.parametrize(("weight", "ours", "its"), [(3, [15, 3000], [0, 3000]), (-3, [-3000, -15], [-3000, 0])])
def test_the_first_wrong_interval_is_named_with_the_targets_own_ends(weight, ours, its):
    graph = chain(Rq(Requant()), Conv(weights=(weight,)), Rq(Requant()), check=Require(0, 0))
    trial, test = loading(graph), asking_catalogue("zero-always-in-taps")
    found = point_at_the_node(trial, test(trial), trial_of, test)
    assert (found.node, found.operator) == (1, "conv") and found.detail.endswith(f"expected {ours}, got {its}")


def test_right_intervals_are_not_blamed():
    assert reader("elu-bound-always-alpha").first_wrong(loading(chain(Conv(weights=(3,))))) is None


@pytest.mark.parametrize("fault", ["touching-require-refused", "impossible-require-loads"])
def test_a_target_that_misjudges_a_require_has_no_interval_read(fault):
    with pytest.raises(Unreadable):
        reader(fault).first_wrong(loading(chain(Conv(weights=(3,)))))


def test_a_repro_that_overflows_is_read_with_narrower_inputs():
    overflowing = loading(chain(Conv(weights=(4,)), span=(1, 1 << 62)))
    assert reader("zero-always-in-taps").step_at_fault(overflowing, None) == "conv"


def test_the_twin_is_read_if_that_overflows_too():
    elu, intervals = Elu(in_frac=0, alpha=9), reader("elu-bound-always-alpha")
    overflowing = loading(chain(Conv(weights=(1 << 62,))))
    assert intervals.step_at_fault(overflowing, None) is None
    assert intervals.step_at_fault(overflowing, loading(chain(elu))) == "elu"
    assert intervals.step_at_fault(loading(chain(Rq(Requant()))), loading(chain(elu))) == ""


@pytest.mark.parametrize(
    ("fault", "step"),
    [("zero-always-in-taps", "conv"), ("bounds-always-floor", "requantisation"), ("clamp-replaces-interval", "clamp")],
)
def test_the_step_that_spoils_an_interval_is_told(fault, step):
    graph = chain(Conv(weights=(3,), requant=Requant(shift=1, rounding=1)), check=Clamp(-9999, 9999))
    assert reader(fault).step_at_fault(loading(graph), None) == step


WHOLE = chain(Rq(Requant()), Conv(weights=(1, 2), kernel=(1, 2)), Rq(Requant(shift=1)))
FLAWED = {
    "trailing bytes": encode(WHOLE) + b"\0",
    "cut short": encode(WHOLE)[:-1],
    "an unknown operator": bytes(
        0xEE if at == outline(encode(WHOLE)).nodes[2] else byte for at, byte in enumerate(encode(WHOLE))
    ),
    "a node that reads itself": encode(replace(WHOLE, nodes=(*WHOLE.nodes[:2], replace(WHOLE.nodes[2], source=3)))),
}


def dies_at_a_conv(trial):
    """As a target does that loads node by node, and so never comes to the flaw."""
    graph = trial.solution.graph
    has_it = any(node.op.name == "conv" for node in graph.nodes) if graph else trial.case.graph in FLAWED.values()
    return Verdict(CRASH, "killed by SIGABRT") if has_it else PASSED


@pytest.mark.parametrize("flaw", FLAWED)
def test_a_crash_ahead_of_the_flaw_gets_a_well_formed_repro(flaw):
    start = trial_of(Case(FLAWED[flaw]))
    plainest, _ = experiment(start, dies_at_a_conv, Trigger(outcome=CRASH), Experiment.plainest)
    assert start.is_malformed and not plainest.is_malformed
    best = shrunk(start, dies_at_a_conv).best
    assert not best.is_malformed and [node.op.name for node in best.solution.graph.nodes] == ["conv"]


def test_a_crash_that_needs_the_flaw_keeps_it():
    def dies_of_the_flaw(trial):
        return Verdict(CRASH, "killed by SIGABRT") if trial.is_malformed else PASSED

    assert shrunk(trial_of(Case(FLAWED["cut short"])), dies_of_the_flaw).best.is_malformed


def test_no_prefix_of_a_graph_is_too_short_to_be_mended_or_left():
    data = encode(WHOLE)
    ends = [payload.stop for payload in outline(data).payloads]
    for size in range(len(data)):
        mended = [trial_of(case) for case in keep_the_well_formed_start(trial_of(Case(data[:size])))]
        whole_nodes = len([end for end in ends if end <= size])
        assert [len(one.solution.model.graph.nodes) for one in mended] == [whole_nodes][:whole_nodes]


def refusing_a_touch(trial):
    """A target that refuses a result's require if it admits exactly one value."""
    model = trial.solution.model
    guarded = (
        [node.result for node in model.graph.nodes if isinstance(model.graph.tensors[node.result].check, Require)]
        if model
        else []
    )
    return Verdict("wrong-load") if any(len(set(model.bounds.intervals[at])) == 1 for at in guarded) else PASSED


@pytest.mark.parametrize(
    ("test", "check", "lo"),
    [(refusing_a_touch, Require(3000, 4000), -35), (asking_catalogue("disjoint-clamp-refused"), Clamp(0, 9), -34)],
)
def test_a_check_that_barely_meets_its_interval_is_a_condition_and_its_ends_are_not(test, check, lo):
    trigger = measured(loading(chain(Conv(weights=(3,)), check=check)), test).trigger
    assert {one.quantity for one in trigger.conditions} <= {"operator", "check", "check_overlap"}
    elsewhere = chain(Conv(weights=(-7,)), check=replace(check, lo=lo, hi=0))
    assert Suspect(loading(elsewhere).solution).meets(trigger)


def test_shrinking_a_malformed_graph_adds_no_second_flaw():
    (crossed_check, zero_stride) = HELD_OUT["CrossedCheckAccepted"], HELD_OUT["ZeroStrideAccepted"]
    both = asking(type("Both", (crossed_check, zero_stride, Runtime), {})().answer)
    start = loading(chain(Conv(weights=(3,)), check=Clamp(9, 1)))
    assert asking(crossed_check().answer)(shrunk(start, both).best).failed


@pytest.mark.parametrize("op", [Conv(weights=(-37,)), Elu(alpha=1000, in_frac=4)])
def test_a_require_that_touches_its_interval_shrinks_with_it_and_holds_for_any_operator(op):
    test, lo = refusing_a_touch, loading(chain(op)).solution.bounds.intervals[1][0]
    best = shrunk(loading(chain(op, check=Require(lo - 500, lo))), test).best
    assert max(map(abs, best.solution.graph.tensors[-1].check.span)) <= 1
    trigger = measured(loading(chain(op, check=Require(lo - 500, lo))), test).trigger
    wide_open = loading(chain(op, check=Require(*I64)))
    assert trigger.fails_when[0] == "any operator" and not Suspect(wide_open.solution).meets(trigger)


def test_a_malformed_graph_has_a_twin_that_differs_in_one_byte():
    good = encode(chain(Rq(Requant(shift=127))))
    at = good.rindex(127)
    flawed = trial_of(Case(good[:at] + b"\x80" + good[at + 1 :]))

    def test(trial):
        return Verdict("wrong-load") if trial.case == flawed.case else PASSED

    found = find_trigger(flawed, test(flawed), test, Truth(), EVERYTHING, DEFAULT_LIMITS, 60)
    assert (found.twin.case.graph, found.twin_differs) == (good, f"byte {at} is 127, not 128")
    assert found.trigger.repro_values()["shift"] == 127 and not found.trigger.conditions
