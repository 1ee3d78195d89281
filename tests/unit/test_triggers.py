"""Triggers, twins and grouping by experiment, on targets whose conditions are known."""

from math import prod
from random import Random

import pytest
from msgspec.structs import replace

from devkit.fault_witnesses import WITNESSES
from devkit.gated import Gated
from devkit.in_process import asking_catalogue, asking_optimised, shrunk
from devkit.random_gates import conv_case
from tests.support import DIALECT
from tests.unit.test_shrinker import OPTIMISED
from whgfuzz._core.outcomes import Verdict
from whgfuzz._core.scope import EVERYTHING, Scope
from whgfuzz._dials.quantity import Kind
from whgfuzz._dials.table import all_quantities, measure, quantity_named
from whgfuzz._dials.view import view_at, views_of
from whgfuzz._faults import plant
from whgfuzz._files.entries import entry_to_try
from whgfuzz._files.triggers import Condition
from whgfuzz._shrink.engine import Shrinker
from whgfuzz._shrink.triggers.kinship import failure_of
from whgfuzz._shrink.triggers.likeness import Repro, likeness
from whgfuzz._shrink.triggers.measuring import find_trigger
from whgfuzz._shrink.triggers.meeting import Suspect, expectation_of, keys_in
from whgfuzz._shrink.triggers.removal import Experiment
from whgfuzz._shrink.triggers.variants import Variants
from whgfuzz._targets.bench import Bench, Setup
from whgfuzz._targets.specs import load_spec
from whgfuzz._targets.target import Launch
from whgfuzz._targets.truth import Truth
from whgfuzz._targets.verdicts import Judge
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import GraphBuilder, Require
from whgfuzz_oracle.integers import signed_bits
from whgfuzz_oracle.model import load
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.ops.elu import Elu
from whgfuzz_oracle.ops.rq import Rq
from whgfuzz_oracle.ops.sigmoid import Sigmoid
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.spec import BUILT_IN
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case, one_input
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.random_graphs import random_case

LAYER = {
    "in_channels": 60, "channels": 5, "height": 6, "width": 21, "kernel_h": 3, "kernel_w": 3, "stride_h": 1,
    "stride_w": 2, "pad_h": 1, "pad_w": 1, "shift": 4, "rounding": 1,
}  # fmt: skip
PACKING = [("in_channels", ">=", 48), ("kernel_w", "=", 3), ("stride_w", "=", 2), ("in_width", "%", [2, 1])]


def trial_of(case, scope=EVERYTHING):
    return Truth().expect(case, scope, DEFAULT_LIMITS)


def layer(**sizes):
    return trial_of(conv_case(Random(0), LAYER | sizes))


def asking(answer):
    return lambda trial: Judge().compare(entry_to_try(trial, ""), answer(trial.case))


def gated(*bugs):
    return asking(Gated([{"op": "conv", "when": when} for when in bugs]).answer)


def measured(start, test, scope=EVERYTHING):
    shrinker = Shrinker(start, test(start), test, Truth(), scope, DEFAULT_LIMITS, 600)
    shrinker.run()
    return find_trigger(shrinker.best, shrinker.verdict, test, Truth(), scope, DEFAULT_LIMITS, 600)


def experiment(trial, test, trigger, step=Experiment.run):
    with Bench(Setup(launch=Launch(("unused",)), judge=Judge(), limits=DEFAULT_LIMITS)) as bench:
        return step(Experiment(bench, test, [trigger]), trial, test(trial))


@pytest.fixture(scope="module")
def packing():
    return measured(layer(), gated(PACKING))


def test_a_trigger_names_each_condition_and_no_other(packing):
    trigger = packing.trigger
    assert trigger.fails_when == (
        "conv",
        "in_channels >= 48 (47 passes)",
        "kernel_w = 3",
        "stride_w = 2",
        "in_width odd",
    )
    assert {"the height", "the padding", "the weights", "the requantisation"} <= set(trigger.whatever)
    assert trigger.pattern == "conv[in_channels>=48, kernel_w=3, stride_w=2]"
    assert trigger.complete and trigger.failed == trigger.tried > 0 and trigger.target_calls <= 400
    assert gated(PACKING)(packing.twin).outcome == "pass" and not Suspect(packing.twin.solution).meets(trigger)


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (("terms", ">=", 100), "terms >= 100 (99 passes)"),
        (("group_in_channels", ">=", 24), "group_in_channels >= 24 (23 passes)"),
        (("out_width", ">=", 9), "out_width >= 9 (8 passes)"),
        (("in_channels", "%", [4, 0]), "in_channels a multiple of 4"),
        (("source_max", "<=", 127), "source_max <= 127 (128 passes)"),
    ],
)
@pytest.mark.slow
def test_a_quantity_is_told_from_those_that_move_with_it(gate, words):
    assert measured(layer(), gated([gate])).trigger.fails_when == ("conv", words)


def test_a_width_is_named_although_the_repro_has_it_from_padding():
    trigger = measured(layer(width=90), gated([("out_width", ">=", 33), ("pad_w", ">=", 1)])).trigger
    assert trigger.fails_when == ("conv", "pad_w >= 1 (0 passes)", "out_width >= 33 (32 passes)")


def test_a_cut_keeps_the_values_of_a_sparse_repro():
    builder = GraphBuilder()
    builder.node(Conv(weights=(0, 0, 0, 5), out_channels=1), builder.input(4, check=Require(0, 9)))
    (view,) = views_of(solve(Case(encode(builder.finish()), (one_input((4, 1, 1), (0, 0, 0, 7)),))))
    cut = next(quantity_named("in_channels", view).turn(view.spot(), 3))
    assert solve(cut.case()).answer.results[0][0].data == (35,)


def dot(weights, values, span):
    builder = GraphBuilder()
    builder.node(Conv(weights=weights), builder.input(len(values), check=Require(*span)))
    return trial_of(Case(encode(builder.finish()), (one_input((len(values), 1, 1), values),)))


def test_passes_on_equal_inputs_count_once_such_inputs_have_failed():
    bug = gated([("weight_max", "=", 8), ("in_channels", ">=", 16)])
    repro = dot((0,) * 15 + (8,), (0,) * 15 + (1,), (0, 1))
    trigger = find_trigger(repro, bug(repro), bug, Truth(), EVERYTHING, DEFAULT_LIMITS, 600).trigger
    assert "weight_max = 8" in trigger.fails_when


def test_a_narrow_range_is_named_wherever_it_lies():
    trigger = measured(dot((3, 5), (1, 2), (0, 9)), gated([("source_range", "<=", 255)])).trigger
    assert trigger.fails_when == ("conv", "source_range <= 255 (256 passes)")


def test_a_range_that_must_lie_within_a_type_is_not_named_by_its_width():
    bug = gated([("source_min", ">=", -128), ("source_max", "<=", 127)])
    trigger = measured(dot((3, 5), (1, 2), (0, 9)), bug).trigger
    assert Suspect(dot((3, 5), (1, 2), (-128, 127)).solution).meets(trigger)
    assert not Suspect(dot((3, 5), (201, 202), (200, 209)).solution).meets(trigger)


def test_a_run_of_zeros_is_named():
    bug = for_convs_where(lambda conv: any(not any(conv.weights[at : at + 3]) for at in range(len(conv.weights) - 2)))
    trigger = measured(dot((5, 0, 0, 0, 7), (1, 2, 3, 4, 5), (0, 9)), bug).trigger
    assert "3 zeros in a row in the weight list" in trigger.fails_when


def for_convs_where(holds):
    def test(trial):
        convs = [node.op for node in trial.solution.graph.nodes if isinstance(node.op, Conv)]
        return (gated([]) if any(map(holds, convs)) else gated())(trial)

    return test


def test_a_pad_that_follows_the_kernel_does_not_hide_a_condition_on_the_kernel():
    bug = for_convs_where(lambda conv: conv.kernel[0] == 1 < conv.kernel[1] and conv.pad == (0, conv.kernel[1] // 2))
    other = gated([("kernel_h", "=", 3), ("pad_h", "=", 1), ("in_height", ">=", 4)])

    def both(trial):
        return verdict if (verdict := bug(trial)).failed else other(trial)

    trigger = measured(layer(in_channels=2, kernel_h=1, pad_h=0), both).trigger
    for kernel_h, kernel_w in (1, 3), (1, 7), (3, 3), (3, 5):
        case = layer(kernel_h=kernel_h, pad_h=kernel_h // 2, kernel_w=kernel_w, pad_w=kernel_w // 2)
        assert Suspect(case.solution).meets(trigger) == (kernel_h == 1)


@pytest.mark.parametrize("sizes", [{"kernel_h": 1}, {"kernel_w": 1}])
def test_a_bug_in_either_axis_of_the_kernel_gets_one_trigger_from_both(sizes):
    start = layer(in_channels=1, channels=1, pad_h=0, pad_w=0, **sizes)
    trigger = measured(start, asking(plant(["kernel-flipped"]).answer)).trigger
    assert trigger.fails_when == ("conv", "kernel >= 2 (1 passes)", "weights that differ")


def test_a_stride_equal_to_the_kernel_is_named():
    bug = for_convs_where(lambda conv: conv.stride == conv.kernel != (1, 1))
    trigger = measured(layer(in_channels=2, stride_h=3, stride_w=3), bug).trigger
    assert trigger.fails_when == ("conv", "a stride equal to the kernel")


def for_first_nodes_where(op, holds):
    """`holds` is asked of the operator, the first input and the result's shape in each decode."""
    buggy = asking(Gated([{"op": op, "when": []}]).answer)

    def strikes(trial):
        if not trial.solution.bounds or not all(isinstance(one, tuple) for one in trial.expected.results):
            return False
        model = load(trial.case.graph)
        node = model.graph.nodes[0]
        runs = ((decode.inputs[0], model.shapes(decode)[node.result]) for decode in trial.case.decodes)
        return node.op.name == op and any(holds(node.op, *run) for run in runs)

    return lambda trial: (buggy if strikes(trial) else gated())(trial)


def test_as_many_elements_out_as_in_is_named():
    bug = for_first_nodes_where("conv", lambda _, fed, shape: prod(shape) == len(fed.data) and shape != fed.shape)
    start = layer(in_channels=2, channels=4, width=8, kernel_h=1, kernel_w=1, pad_h=0, pad_w=0)
    assert "as many elements out as in" in measured(start, bug).trigger.fails_when


def test_an_extent_that_a_stride_leaves_as_it_is_is_named_for_both_axes():
    def holds(op, source, shape):
        return any(stride > 1 and 1 < old == new for stride, old, new in zip(op.stride, source.shape[1:], shape[1:]))

    trigger = measured(layer(in_channels=2, width=3, pad_w=2), for_first_nodes_where("conv", holds)).trigger
    assert trigger.fails_when == ("conv", "an extent that stays as it is despite a stride", "its source is an input")


def test_a_decode_of_an_earlier_size_in_a_new_shape_is_named():
    start = trial_of(WITNESSES["plan-keyed-by-element-count"][-1])
    trigger = measured(start, asking(plant(["plan-keyed-by-element-count"]).answer)).trigger
    assert "two decodes of one size and two shapes" in trigger.fails_when


@pytest.mark.parametrize(("field", "values"), [("multiplier", "multipliers"), ("shift", "shifts"), ("post", "biases")])
def test_one_odd_channel_in_a_repro_does_not_hide_the_count_of_channels(field, values):
    bug = for_convs_where(lambda conv: conv.out_channels >= 9 and len(set(getattr(conv.requant, values))) > 1)
    builder = GraphBuilder()
    conv = Conv(weights=(1,) * 9, out_channels=9, requant=Requant(**{field: (1,) * 8 + (2,)}))
    builder.node(conv, builder.input(1, check=Require(0, 9)))
    start = trial_of(Case(encode(builder.finish()), (one_input((1, 1, 1), (8,)),)))
    assert "channels >= 9 (8 passes)" in measured(start, bug).trigger.fails_when


def test_a_place_on_a_curve_is_named_in_whole_units():
    bug = for_first_nodes_where("sigmoid", lambda op, fed, _: max(map(abs, fed.data)) >> op.in_frac >= 5)
    builder = GraphBuilder()
    builder.node(Sigmoid(in_frac=4, out_frac=12), builder.input(1, check=Require(-999, 999)))
    start = trial_of(Case(encode(builder.finish()), (one_input((1, 1, 2), (3, 200)),)))
    assert measured(start, bug).trigger.fails_when == (
        "sigmoid",
        "input_whole >= 5 (4 passes)",
        "its source is an input",
    )


def sharing_tables(case):
    """An elu takes the alpha of the first one that has as many fractional bits."""
    graph, alphas = solve(case).graph, {}
    nodes = [
        replace(node, op=replace(node.op, alpha=alphas.setdefault(node.op.in_frac, node.op.alpha)))
        if isinstance(node.op, Elu)
        else node
        for node in graph.nodes
    ]
    shared = solve(Case(encode(replace(graph, nodes=tuple(nodes))), case.decodes))
    return replace(solve(case).answer, results=shared.answer.results)


@pytest.mark.parametrize("is_chained", [False, True])
def test_a_table_that_two_nodes_share_is_named_however_they_are_wired(is_chained):
    builder = GraphBuilder()
    source = builder.input(1, check=Require(-99, 99))
    first = builder.node(Elu(in_frac=2, alpha=2**31), source)
    second = builder.node(Elu(in_frac=2, alpha=2**29), first if is_chained else source)
    start = trial_of(Case(encode(builder.finish(first, second)), (one_input((1, 1, 2), (-50, 3)),)))
    subject, on_the_values, *others = measured(start, asking(sharing_tables)).trigger.fails_when
    assert (subject, others) == ("elu", ["another node of its operator"]) and on_the_values.startswith("input_min <=")


def test_a_trigger_records_what_its_bug_does_to_the_values(packing):
    symptoms = packing.trigger.symptoms
    assert [symptoms[name] for name in ("off_by_one", "spares_first_row", "spares_first_column")] == [100] * 3
    assert symptoms["wrapped"] == symptoms["wrapped_16"] == 0


def test_a_tie_is_named_for_each_operator_that_rounds_it():
    start = trial_of(WITNESSES["ties-away-from-zero"][-1])
    trigger = measured(start, asking(plant(["ties-away-from-zero"]).answer)).trigger
    assert trigger.fails_when == ("conv or rq", "rounding = ties up", "a negative value on a tie")


def test_a_value_at_the_end_of_a_require_is_named():
    start = trial_of(WITNESSES["require-excludes-top"][-1])
    trigger = measured(start, asking(plant(["require-excludes-top"]).answer)).trigger
    assert "a value at the upper end of a require" in trigger.fails_when


def admitting_to_acc32(*keys):
    def test(trial):
        misses = keys_in(expectation_of(trial.solution, "wrong-profile"))
        return Verdict("wrong-profile" if trial.solution.model and misses <= set(keys) else "pass")

    return test


def test_two_forgotten_keys_of_acc32_are_two_bugs_and_only_the_fewest_keys_are_named():
    builder = GraphBuilder()
    builder.node(Rq(Requant(multiplier=2**31)), builder.input(1, check=Require(0, 0)))
    start = trial_of(Case(encode(builder.finish())))
    for other in "alpha", "values":
        trigger = measured(start, admitting_to_acc32("multiplier", other)).trigger
        assert trigger.fails_when == ("conv or rq", "out of acc32 by multiplier")


def test_another_bug_nearby_does_not_blur_a_trigger():
    trigger = measured(layer(), gated([("in_channels", ">=", 48)], [("kernel_h", ">=", 5)])).trigger
    assert trigger.fails_when == ("conv", "in_channels >= 48 (47 passes)")


def test_a_bug_that_needs_either_of_two_sizes_keeps_the_one_that_its_repro_has():
    found = measured(layer(width=3), gated([("in_height", ">=", 5)], [("in_width", ">=", 5)]))
    assert found.trigger.fails_when == ("conv", "in_height >= 5 (4 passes)") and found.twin


def test_a_trigger_works_from_the_fields_of_a_spec():
    spec = load_spec(DIALECT)
    scope, target = Scope(spec=spec, ops=("sigmoid",)), Gated([{"op": "sigmoid", "when": [("in_frac", ">=", 5)]}])
    test = asking(lambda case: target.answer(case, spec))
    trials = (trial_of(random_case(SeededChoices(seed), scope.space()), scope) for seed in range(99))
    start = next(trial for trial in trials if test(trial).outcome == "wrong-value")
    assert measured(start, test, scope).trigger.fails_when == ("sigmoid", "in_frac >= 5 (4 passes)")


def test_a_failure_is_of_a_bug_only_if_it_passes_without_the_trigger(packing):
    other = [("in_channels", ">=", 50), ("kernel_w", "=", 3), ("channels", ">=", 4)]
    assert experiment(layer(in_channels=70), gated(PACKING), packing.trigger).is_proven
    tested = experiment(layer(in_channels=70), gated(PACKING, other), packing.trigger)
    assert tested.trigger is None and tested.verdict.failed
    assert gated(PACKING)(tested.trial).outcome == "pass"


def conv_and_rq(check=None):
    builder = GraphBuilder()
    builder.node(Rq(), builder.node(Conv(weights=(3,)), builder.input(1, check=Require(0, 9))), check=check)
    return trial_of(Case(encode(builder.finish()), (one_input((1, 1, 1), (2,)),)))


@pytest.mark.parametrize(("wrong_at", "left"), [("conv", ["conv"]), ("rq", ["conv", "rq"])])
def test_a_node_goes_only_if_it_merely_passes_on_a_wrong_value(packing, wrong_at, left):
    test = asking(Gated([{"op": wrong_at, "when": []}]).answer)
    trial, verdict = experiment(conv_and_rq(), test, packing.trigger, Experiment.up_to_the_wrong_node)
    assert [node.op.name for node in trial.solution.graph.nodes] == left and verdict.failed


@pytest.mark.parametrize(("alone", "left"), [("wrong-shape", 1), ("wrong-value", 2), ("pass", 2)])
def test_a_wrong_refusal_is_put_down_only_to_a_wrong_shape_ahead_of_it(packing, alone, left):
    def test(trial):
        return Verdict(alone if len(trial.solution.graph.nodes) == 1 else "wrong-refusal")

    trial, _ = experiment(conv_and_rq(), test, packing.trigger, Experiment.up_to_the_wrong_node)
    assert len(trial.solution.graph.nodes) == left


def test_a_bug_of_wide_weights_goes_by_their_storage_and_not_their_values():
    def test(trial):
        weights = [node.op for node in trial.solution.graph.nodes if isinstance(node.op, Conv)]
        is_wide = any(op.weight_bytes == 8 or signed_bits(op.weights) > 32 for op in weights)
        return (gated([]) if is_wide else gated())(trial)

    builder = GraphBuilder()
    builder.node(Conv(weights=(1 << 40,)), builder.input(1, check=Require(0, 9)))
    start = trial_of(Case(encode(builder.finish()), (one_input((1, 1, 1), (3,)),)))
    words = measured(start, test).trigger.fails_when
    assert [one for one in words if "weight" in one] == ["weight_bytes = 8"]


@pytest.mark.parametrize("needs_the_refusal", [False, True])
def test_a_crash_ahead_of_a_refusal_is_tried_without_the_refusal(packing, needs_the_refusal):
    def test(trial):
        return Verdict("crash" if trial.solution.first_refusal or not needs_the_refusal else "pass")

    trial, _ = experiment(conv_and_rq(Require(0, 1)), test, packing.trigger, Experiment.plainest)
    assert bool(trial.solution.first_refusal) == needs_the_refusal


def test_a_failure_on_other_paths_is_of_another_bug(packing):
    def on(*paths):
        return lambda trial: replace(gated(PACKING)(trial), paths=paths)

    trigger = replace(packing.trigger, paths=("gemm",))
    assert experiment(layer(), on("avx2", "gemm"), trigger).is_proven
    assert experiment(layer(), on("avx2", "direct"), trigger).trigger is None


def test_each_size_can_be_set_on_its_own():
    (view,) = views_of(solve(layer().case))
    sizes = [one for one in all_quantities(view) if one.kind is Kind.SIZE]
    assert len(sizes) == 22
    for quantity in sizes:
        wanted = quantity.measure(view) + 2
        turned = filter(None, map(view_at, quantity.turn(view.spot(), wanted)))
        assert any(measure(quantity.name, one) == wanted and one.run.values for one in turned), quantity.name


def test_bugs_of_several_nodes_are_told_apart_by_their_graphs():
    def repro(fault, seed):
        done = shrunk(trial_of(OPTIMISED[fault](Random(seed))), asking_optimised(fault))
        return failure_of(done.best, done.verdict).repro

    faults = "lossy_inverse", "fused_past_reader", "arena_shared_output", "arena_short_sight"
    firsts, seconds = ({fault: repro(fault, seed) for fault in faults} for seed in (0, 1))
    alike = [(one, other) for one in faults for other in faults if likeness(firsts[one], seconds[other], BUILT_IN) > 0]
    assert alike == [(fault, fault) for fault in faults]


def test_two_forms_of_a_slip_in_planning_memory_are_alike():
    def is_alike(**values):
        one, other = (Repro(wiring | changes, "wrong-value", [""]) for changes in ({}, values))
        return likeness(one, other, BUILT_IN) > 0

    wiring = {"operator": "conv", "nodes": 2, "outputs": 2, "terms": 1, "wrong_by": 1}
    assert is_alike(operator="elu", nodes=3)
    assert not is_alike(nodes=1, outputs=1) and not is_alike(terms=48, stride=2)


def test_many_nodes_make_two_graphs_alike_unless_only_one_has_an_output_that_is_read():
    def graph(nodes, read_outputs):
        values = {"operator": "elu", "nodes": nodes, "all_operators": "elu", "read_outputs": read_outputs}
        return Repro(values, "wrong-value", [""])

    assert likeness(graph(6, 0), graph(7, 0), BUILT_IN) > 2.5 > 0 > likeness(graph(6, 1), graph(7, 0), BUILT_IN)


def test_a_feeder_that_the_other_trigger_allows_is_no_difference():
    def behind(feeder, *allowed):
        values = {"operator": "lut16", "feeder.operator": feeder, "nodes": 2, "all_operators": f"{feeder} lut16"}
        return Repro(values, "wrong-value", [""], conditions=[Condition("feeder.operator", one_of=allowed)])

    assert likeness(behind("conv", "conv", "rq"), behind("rq", "conv", "rq"), BUILT_IN) > 0
    assert likeness(behind("conv", "conv"), behind("rq", "rq"), BUILT_IN) < 0


def test_twin_nodes_on_one_source_are_alike_whatever_their_operator():
    def pair(operator, *conditions):
        values = {"operator": operator, "nodes": 2, "most_readers": 2, "all_operators": f"{operator} {operator}"}
        return Repro(values, "wrong-value", [""], needs_a_peer=True, conditions=conditions)

    on_one_source = Condition("source_readers", least=2)
    assert likeness(pair("elu", on_one_source), pair("sigmoid"), BUILT_IN) > 0
    assert likeness(pair("elu"), pair("sigmoid"), BUILT_IN) < 0


def test_a_variant_does_not_grow_to_channels_that_take_long_to_load():
    origin = trial_of(Case(layer().case.graph))
    (view,), variants = views_of(origin.solution), Variants(origin, Truth(), EVERYTHING, DEFAULT_LIMITS)
    narrow = next(iter(quantity_named("in_channels", view).turn(view.spot(), 1)))
    for channels, is_made in (4000, True), (40_000, False):
        assert any(variants.of(quantity_named("channels", view).turn(narrow, channels))) == is_made


def test_a_known_wrong_shape_does_not_hide_a_wrong_value_under_a_huge_stride():
    known = measured(layer(width=20), asking_catalogue("output-extent-rounds-up")).trigger
    builder = GraphBuilder()
    builder.node(
        Conv(weights=(3, 5), kernel=(1, 2), stride=(1, 65537), pad=(0, 65537)), builder.input(1, check=Require(0, 9))
    )
    trial = trial_of(Case(encode(builder.finish()), (one_input((1, 1, 3), (1, 2, 3)),)))
    both = asking_catalogue("output-extent-rounds-up", "window-start-wraps-16")
    tested = experiment(trial, both, known)
    assert (both(trial).outcome, tested.verdict.outcome, tested.trigger) == ("wrong-shape", "wrong-value", None)
    unvaried = find_trigger(tested.trial, tested.verdict, both, Truth(), EVERYTHING, DEFAULT_LIMITS, -1).trigger
    assert unvaried.fails_when == ("conv", "stride_w >= 65537", "pad_w >= 65537")


def test_a_multiplier_that_becomes_a_shift_is_named_a_power_of_two():
    bug = for_convs_where(lambda conv: any(one > 1 and one.bit_count() == 1 for one in conv.requant.multipliers))
    builder = GraphBuilder()
    builder.node(Conv(weights=(3,), requant=Requant(multiplier=64, shift=2)), builder.input(1, check=Require(0, 9)))
    found = measured(trial_of(Case(encode(builder.finish()), (one_input((1, 1, 1), (7,)),))), bug)
    assert found.trigger.fails_when == ("conv", "multiplier_max a power of two", "multiplier_max >= 2 (1 passes)")
    assert found.trigger.pattern == "conv[multiplier>=2]" and bug(found.twin).outcome == "pass"


@pytest.mark.parametrize(
    ("holds", "start", "words"),
    [
        (lambda count: count.bit_count() > 1, 12, {"channels not a power of two"}),
        (
            lambda count: count.bit_count() == 1 and count >= 4,
            16,
            {"channels a power of two", "channels >= 4 (2 passes)"},
        ),
        (lambda count: count % 16 and count > 16, 21, {"channels not a multiple of 16", "channels >= 17 (15 passes)"}),
    ],
)
def test_a_power_of_two_is_told_from_a_whole_tile(holds, start, words):
    trigger = measured(
        layer(in_channels=2, channels=start), for_convs_where(lambda conv: holds(conv.out_channels))
    ).trigger
    assert set(trigger.fails_when) == {"conv", *words}


def test_a_crash_that_uses_up_the_budget_still_gets_its_nearest_twin():
    wrong = gated([("in_height", ">=", 4)])
    found = measured(layer(), lambda trial: Verdict("crash", "killed") if wrong(trial).failed else wrong(trial))
    assert not found.trigger.complete and found.twin.case.decodes[0].inputs[0].shape == (1, 3, 1)


def test_a_value_whose_low_byte_is_zero_is_told_from_a_power_of_two():
    bug = for_convs_where(lambda conv: any(one > 0 and one % 256 == 0 for one in conv.requant.multipliers))
    builder = GraphBuilder()
    builder.node(Conv(weights=(3,), requant=Requant(multiplier=768)), builder.input(1, check=Require(0, 9)))
    trigger = measured(trial_of(Case(encode(builder.finish()), (one_input((1, 1, 1), (7,)),))), bug).trigger
    assert "multiplier_max a multiple of 256" in trigger.fails_when
