"""Which finding a shrunk failure goes to, when it misses every trigger or meets one that is too wide."""

from math import inf

import pytest
from msgspec.structs import replace

from tests.unit.test_triggers import gated, layer, trial_of
from whgfuzz._core.outcomes import Verdict
from whgfuzz._core.vector import case_in
from whgfuzz._files.campaign import Store
from whgfuzz._files.entries import entry_to_try
from whgfuzz._files.findings import finding_for
from whgfuzz._files.triggers import Condition, Trigger
from whgfuzz._fuzz.filing import Filing
from whgfuzz._fuzz.investigate import Investigated
from whgfuzz._fuzz.known import KnownBugs
from whgfuzz._fuzz.placing import Placing
from whgfuzz._shrink.triggers.agreement import agreement
from whgfuzz._shrink.triggers.kinship import failure_of
from whgfuzz._shrink.triggers.slips import slip_of
from whgfuzz._targets.verdicts import Judge
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import GraphBuilder, Require
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import BUILT_IN
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case, Tensor, one_input

PLAIN = {
    "in_channels": 1, "channels": 1, "height": 1, "width": 1, "kernel_h": 1, "kernel_w": 1, "stride_w": 1, "pad_h": 0,
    "pad_w": 0, "shift": 0, "rounding": 0,
}  # fmt: skip
BYTES = Condition("weight_bits", most=8, passes=9), Condition("source_max", most=255)
CHANNELS = Condition("in_channels", least=17)


def failure(**sizes):
    trial = layer(**PLAIN | sizes)
    return failure_of(trial, gated([])(trial))


def trigger(*conditions, **sizes):
    measured_at = "; ".join(f"{name}={value}" for name, value in failure(**sizes).repro.values.items())
    conditions = Condition("operator", one_of=("conv",)), *conditions
    return Trigger(outcome="wrong-value", conditions=conditions, failed=12, tried=12, measured_at=measured_at)


def agree(some, others):
    return agreement(some, others, BUILT_IN) > 0


def test_unlike_repros_are_of_one_bug_if_their_triggers_share_edges():
    strided, padded = {"stride_w": 2, "width": 3}, {"pad_h": 1}
    assert agree([trigger(*BYTES, **strided)], [trigger(*BYTES, **padded)])
    assert not agree([trigger(*BYTES, **strided)], [trigger(**padded)])


def test_an_edge_that_any_bug_needs_in_order_to_show_counts_for_nothing():
    shows = Condition("input_varies", one_of=("yes",)), Condition("input_max", least=1)
    assert not agree([trigger(*shows, stride_w=2, width=3)], [trigger(*shows, pad_h=1)])


def test_a_choice_left_as_it_is_counts_for_less_than_an_edge():
    idle = Condition("rounding", one_of=("floor",)), Condition("bias", one_of=("none",))
    assert not agree([trigger(*idle, stride_w=2, width=3)], [trigger(*idle, pad_h=1)])


def with_symptoms(plain, **symptoms):
    return [replace(plain, symptoms=symptoms)]


def test_bugs_in_one_place_are_two_if_they_do_different_harm():
    one, other = trigger(CHANNELS, in_channels=17), trigger(in_channels=24)
    wraps, negates = {"wrapped": 100, "wrapped_16": 100, "negated": 0}, {"wrapped": 0, "wrapped_16": 0, "negated": 100}
    assert agree(with_symptoms(one, **wraps), with_symptoms(other, **wraps))
    assert not agree(with_symptoms(one, **wraps), with_symptoms(other, **negates))


def test_unlike_repros_are_of_one_bug_if_both_spoil_an_output_that_a_node_reads():
    strided, padded = trigger(stride_w=2, width=3), trigger(pad_h=1)
    assert agree(with_symptoms(strided, read=100), with_symptoms(padded, read=100))
    assert not agree(with_symptoms(strided, read=0), with_symptoms(padded, read=0))


def test_unlike_sizes_are_forgiven_only_for_a_rounding_that_is_rarely_wrong():
    small, large = (with_symptoms(trigger(in_channels=size), off_by_one=100) for size in (2, 40))
    assert not agree(small, large)
    assert agree(*[[replace(one, on_any_values=False, failed=3)] for (one,) in (small, large)])


def test_a_limit_that_the_other_trigger_refutes_does_not_part_two_findings():
    below = trigger(Condition("in_channels", most=39, passes=40), in_channels=2)
    passed_below, failed_below = (
        trigger(Condition("in_channels", least=40, passes=passes), in_channels=40) for passes in (39, None)
    )
    assert agree([below], [passed_below]) and not agree([below], [failed_below])


def test_a_wrong_interval_is_one_bug_at_any_size_and_however_it_shows():
    refused = replace(trigger(shift=1), outcome="wrong-load")
    unfit = replace(trigger(in_channels=40, channels=9), outcome="wrong-profile", expects=("values",))
    for step in "conv", "clamp", "", None:
        mine, its = replace(refused, wrong_interval="conv"), replace(unfit, wrong_interval=step)
        assert agree([mine], [its]) == (step == "conv")


def test_one_far_limit_at_load_is_one_bug_wherever_it_is_met():
    def refused_from(quantity, limit, **sizes):
        return [replace(trigger(Condition(quantity, most=limit), **sizes), outcome="wrong-profile")]

    in_a_weight = refused_from("weight_min", -(2**31), stride_w=2, width=3)
    assert agree(in_a_weight, refused_from("bias_min", -(2**31), pad_h=1))
    assert not agree(in_a_weight, refused_from("bias_min", -(2**15), pad_h=1))


def test_a_value_too_wide_for_its_type_meets_a_need_at_either_end():
    def against_the_need(input_min):
        needing = trigger(Condition("input_max", least=2**31))
        other = replace(trigger(), measured_at=f"{trigger().measured_at}; input_min={input_min}")
        return agreement([needing], [other], BUILT_IN)

    assert against_the_need(-(2**31) - 1) > against_the_need(-(2**20))


def test_one_odd_value_that_both_need_counts_for_more_than_a_limit():
    def sharing(edge):
        return agreement([trigger(edge, shift=64)], [trigger(edge, shift=64, pad_h=1)], BUILT_IN)

    assert sharing(Condition("shift", least=64, most=64)) > sharing(Condition("shift", least=64))


def test_unlike_repros_are_of_one_bug_if_both_need_an_earlier_decode():
    def after(decodes, **sizes):
        plain = trigger(**sizes)
        return [replace(plain, measured_at=f"{plain.measured_at}; decodes={decodes}")]

    for decodes in 1, 2:
        assert agree(after(decodes, stride_w=2, width=3), after(decodes, pad_h=1)) == (decodes == 2)


def test_one_match_among_many_forms_does_not_join_two_findings():
    strided, padded = trigger(stride_w=2, width=3), trigger(pad_h=1)
    in_bytes, padded_in_bytes = trigger(*BYTES, stride_w=2, width=3), trigger(*BYTES, pad_h=1)
    assert agree([in_bytes], [padded, padded_in_bytes])
    assert not agree([strided, in_bytes], [padded, padded_in_bytes])


def test_a_crash_goes_with_the_check_that_the_target_never_makes():
    unchecked = replace(trigger(), outcome="wrong-refusal", expects=("channels",))
    crash = replace(unchecked, outcome="crash", crash_signature="SIGSEGV")
    assert agree([unchecked], [crash])
    sometimes_unchecked = replace(unchecked, conditions=(*unchecked.conditions, CHANNELS))
    others = sometimes_unchecked, replace(unchecked, expects=("require",)), replace(crash, crash_signature="SIGFPE")
    assert [agreement([other], [crash], BUILT_IN) for other in others] == [-inf] * 3


def test_a_trigger_of_this_run_claims_only_a_repro_that_is_like_its_own():
    wide = trigger(CHANNELS, in_channels=17)
    known = KnownBugs([wide], ["wide"])
    alike, other = failure(in_channels=18), failure(in_channels=17, kernel_w=3, stride_w=2, pad_h=1, width=40)
    assert Placing(known, ["wide"]).claims(wide, alike)
    assert not Placing(known, ["wide"]).claims(wide, other)
    assert Placing(known, []).claims(wide, other)


def test_sliding_into_a_finding_counts_beside_the_triggers():
    known, sizes = KnownBugs([trigger(pad_h=1)], ["padded"]), {"stride_w": 2, "width": 3}
    for slides_to in None, "padded":
        placing = Placing(known, ["padded"])
        assert placing.sure_kin(failure(**sizes), slides_to) is None
        assert placing.in_agreement(trigger(**sizes), BUILT_IN) == slides_to


def test_a_run_ends_with_one_finding_for_each_bug_and_keeps_every_repro(tmp_path):
    store = Store(tmp_path, DEFAULT_LIMITS)
    filing, names = Filing(store, lambda finding: None), []
    forms = [
        ((*BYTES, Condition("stride_w", least=2)), {"stride_w": 2, "width": 3}),
        ((*BYTES, Condition("kernel_w", least=2)), {"kernel_w": 2, "width": 2}),
        ((CHANNELS,), {"in_channels": 17}),
    ]
    for conditions, sizes in forms:
        vectors = [layer(**PLAIN | sizes).vector("finding")]
        (measured,) = with_symptoms(trigger(*conditions, **sizes), off_by_one=100)
        finding = replace(finding_for("", vectors), outcome="wrong-value", trigger=measured)
        names.append(filing.file(None, Investigated(finding=finding, vectors=vectors), 10).name)
    filing.merge_kin(BUILT_IN)
    ((gone, kept),) = filing.merged.items()
    stored = Store(tmp_path, DEFAULT_LIMITS)
    assert {gone, kept} == set(names[:2]) and set(stored.findings) == {kept, names[2]}
    assert len(stored.findings[kept].triggers) == 2 and stored.findings[kept].failures == 20
    repros = {case_in(repro[-1]) for repro in (stored.repro(kept), *stored.other_repros(kept))}
    assert repros == {layer(**PLAIN | sizes).case for _, sizes in forms[:2]}


@pytest.mark.parametrize(
    ("right", "wrong", "slip"),
    [(256, 0, "wrapped"), (8, -8, "negated"), (-1490, -1491, "slight"), (-3, 0, "smaller"), (0, 1, "larger")],
)
def test_a_slip_is_named(right, wrong, slip):
    builder = GraphBuilder()
    builder.node(Conv(weights=(right,)), builder.input(1, check=Require(0, 1)))
    trial = trial_of(Case(encode(builder.finish()), (one_input((1, 1, 1), (1,)),)))
    answer = replace(trial.expected, results=((Tensor((1, 1, 1), (wrong,)),),))
    assert slip_of(trial.expected, Judge().compare(entry_to_try(trial, ""), answer)) == slip
    assert slip_of(trial.expected, Verdict("crash")) is None
