"""Which finding a shrunk failure goes to, when it misses every trigger or meets one that is too wide."""

from itertools import combinations, pairwise
from math import inf

import pytest
from msgspec.structs import replace

from devkit.grouping.rounds import GOOD, play
from devkit.grouping.samples import read_samples
from tests.unit.test_triggers import gated, layer, measured, trial_of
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
from whgfuzz._shrink.triggers.agreement import agreement, fitted_weights
from whgfuzz._shrink.triggers.evidence import Portrait, evidence
from whgfuzz._shrink.triggers.kinship import failure_of
from whgfuzz._shrink.triggers.slips import slip_of
from whgfuzz._shrink.triggers.traits import Sort, traits_of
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


def with_symptoms(plain, **symptoms):
    return [replace(plain, symptoms=symptoms)]


def measured_behind(*gates, **sizes):
    return measured(layer(**PLAIN | sizes), gated(gates)).trigger


def test_two_forms_of_one_bug_agree_and_a_bug_behind_other_conditions_does_not():
    wide = ("in_channels", ">=", 17), ("channels", ">=", 6)
    sizes = {"in_channels": 20, "channels": 8, "height": 5, "width": 5}
    tall = measured_behind(*wide, ("kernel_h", ">=", 2), kernel_h=3, **sizes)
    broad = measured_behind(*wide, ("kernel_w", ">=", 2), kernel_w=3, **sizes)
    strided = measured_behind(("stride_w", "=", 2), ("in_width", ">=", 3), stride_w=2, **sizes)
    padded = measured_behind(("pad_h", "=", 1), pad_h=1, **sizes)
    assert agree([tall], [broad])
    assert not any(agree([one], [other]) for one, other in combinations((tall, strided, padded), 2))


@pytest.fixture(scope="module")
def samples():
    return read_samples()


def test_the_weights_are_in_step_with_the_code(samples):
    """After a change to the traits or the evidence, run `python -m devkit.grouping.fit`."""
    weights = fitted_weights()
    portraits = [Portrait(sample.triggers[0], weights.rarity_of) for sample in samples]
    named = {name for pair in pairwise(portraits) for name in evidence(*pair, BUILT_IN)}
    rough = {trait.key for one in portraits for trait in one.rarities if trait.sort in (Sort.FEATURE, Sort.NEED)}
    assert named <= set(weights.points) and rough <= set(weights.rarities)


@pytest.mark.parametrize("example", ["c-third", "c-ninth", "c-thirteenth"])
def test_rounds_made_of_recorded_triggers_give_one_finding_for_each_bug(samples, example):
    results = play([sample for sample in samples if sample.example == example], fitted_weights(), 20)
    assert results[GOOD] >= 18


def test_the_order_of_two_triggers_does_not_matter(samples):
    for one, other in pairwise(sample.triggers[-1] for sample in samples[::9]):
        assert agreement([one], [other], BUILT_IN) == pytest.approx(agreement([other], [one], BUILT_IN))


def test_a_value_too_wide_for_its_type_meets_a_need_at_either_end():
    needing = Portrait(trigger(Condition("input_max", least=2**31)), fitted_weights().rarity_of)
    for input_min, missed in (-(2**31) - 1, 0), (-(2**20), 1):
        other = replace(trigger(), measured_at=f"{trigger().measured_at}; input_min={input_min}")
        assert dict(needing.against(Portrait(other, fitted_weights().rarity_of)))["needs missed"] == missed


def test_the_axis_of_a_repro_is_no_trait():
    tall, broad = trigger(kernel_h=2, height=3), trigger(kernel_w=2, width=3)
    assert traits_of(tall) == traits_of(broad) != traits_of(trigger(kernel_w=3, width=3))


def test_two_malformed_graphs_are_two_bugs_however_alike_their_twins_are():
    flawed = [replace(trigger(), outcome="wrong-load", conditions=(), expects=(one,)) for one in ("shift", "rounding")]
    assert agreement(flawed[:1], flawed[1:], BUILT_IN) == -inf


def test_one_match_among_many_forms_does_not_join_two_findings():
    small, large = trigger(), trigger(CHANNELS, in_channels=200, channels=40, stride_w=2, width=9, rounding=2)
    other = trigger(*BYTES, kernel_h=7, height=30, pad_h=3, shift=20)
    assert agree([large], [large]) and not agree([small, large], [large, other, other])


def test_sliding_into_a_finding_counts_beside_the_triggers(monkeypatch):
    monkeypatch.setattr("whgfuzz._fuzz.placing.agreement", lambda *_: -1.0)
    known, sizes = KnownBugs([trigger(pad_h=1)], ["padded"]), {"stride_w": 2, "width": 3}
    for slides_to in None, "padded":
        placing = Placing(known, ["padded"])
        assert placing.sure_kin(failure(**sizes), slides_to) is None
        assert placing.in_agreement(trigger(**sizes), BUILT_IN) == slides_to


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
        (found,) = with_symptoms(trigger(*conditions, **sizes), off_by_one=100)
        finding = replace(finding_for("", vectors), outcome="wrong-value", trigger=found)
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


def test_an_experiments_word_counts_beside_the_triggers(monkeypatch):
    monkeypatch.setattr("whgfuzz._fuzz.placing.agreement", lambda *_: -2.0)
    known = KnownBugs([trigger(pad_h=1)], ["padded"])
    for proven in None, "padded":
        assert Placing(known, ["padded"], proven).in_agreement(trigger(stride_w=2, width=3), BUILT_IN) == proven


def test_a_repro_that_needs_an_earlier_decode_is_of_no_bug_that_needs_none():
    alone = trigger(stride_w=2, width=3)
    later = replace(alone, measured_at=alone.measured_at.replace("; decodes=1", "; decodes=2"))
    assert agree([alone], [alone]) and agreement([alone], [later], BUILT_IN) == -inf
    assert Placing(KnownBugs([later], ["later"]), ["later"]).sure_kin(failure(stride_w=2, width=3), "later") is None
