"""A trigger names the cause, and not what merely goes along with it. One that is too wide hides other bugs."""

from itertools import count
from math import isqrt, prod

import pytest
from msgspec.structs import replace

from tests.unit.test_triggers import asking, gated, layer, measured, trial_of
from whgfuzz._core.outcomes import PASSED, Verdict
from whgfuzz._core.scope import EVERYTHING
from whgfuzz._dials.table import measure
from whgfuzz._dials.view import views_of
from whgfuzz._shrink.pointing import point_at_the_node
from whgfuzz._shrink.retrying import first_failure
from whgfuzz._shrink.triggers.kinship import failure_of, kinship
from whgfuzz._shrink.triggers.measuring import find_trigger
from whgfuzz._shrink.triggers.meeting import Suspect
from whgfuzz._targets.truth import Truth
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import GraphBuilder, Require
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.ops.elu import Elu
from whgfuzz_oracle.ops.l2norm import L2Norm
from whgfuzz_oracle.ops.rq import Rq
from whgfuzz_oracle.ops.sigmoid import Sigmoid
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case, Tensor, one_input


def one_node(op, shape, data, span=(-9, 9), **declared):
    builder = GraphBuilder()
    builder.node(op, builder.input(shape[0], check=Require(*span), **declared))
    return trial_of(Case(encode(builder.finish()), (one_input(shape, data),)))


def failing_where(holds, outcome="wrong-value"):
    return lambda trial: Verdict(outcome) if any(map(holds, views_of(trial.solution))) else PASSED


def covers(trigger, trial, test):
    """As a known failure would."""
    failure = failure_of(trial, test(trial))
    return Suspect(trial.solution).meets(trigger) or kinship(trigger, failure, slides=True, is_new=False) > 0


def test_a_wide_accumulator_is_not_put_down_to_the_profile_that_it_leaves():
    test = failing_where(lambda view: (measure("acc_bits", view) or 0) > 32)
    start = one_node(Conv(weights=(1 << 20,)), (1, 1, 1), [1 << 20], (0, 1 << 20))
    assert measured(start, test).trigger.fails_when == ("conv or rq", "acc_bits >= 33 (32 passes)")


def test_one_negative_weight_is_not_taken_for_all():
    def holds(view):
        return isinstance(view.op, Conv) and min(view.op.weights) < 0 and measure("weight_bytes", view) == 2

    found = measured(one_node(Conv(weights=(-300,)), (1, 1, 1), [1]), failing_where(holds))
    assert [words.partition(" (")[0] for words in found.trigger.fails_when] == [
        "conv",
        "weight_min <= -1",
        "weight_bytes = 2",
    ]


def test_a_dot_products_edge_is_found_although_the_kernel_does_not_divide_it():
    test, start = gated([("terms", ">=", 65)]), layer(in_channels=8, channels=1)
    found = find_trigger(start, test(start), test, Truth(), EVERYTHING, DEFAULT_LIMITS, 600)
    assert found.trigger.fails_when == ("conv", "terms >= 65 (64 passes)")


def test_an_accepted_slip_in_the_shifts_does_not_cover_one_in_the_multipliers():
    shifts, multipliers = (
        failing_where(lambda view, name=name: measure(f"{name}_varies", view) == "yes")
        for name in ("shift", "multiplier")
    )
    trigger = measured(one_node(Rq(Requant(shift=(0, 1))), (2, 1, 1), [4, 4]), shifts).trigger
    assert covers(trigger, one_node(Rq(Requant(shift=(2, 1))), (2, 1, 1), [4, 4]), shifts)
    assert not covers(trigger, one_node(Rq(Requant(multiplier=(0, 1))), (2, 1, 1), [0, 1]), multipliers)


def admitting(holds):
    """It gives outputs for the refused decodes whose first input, with its record and check, are such."""

    def test(trial):
        graph, refusal, decodes = trial.solution.graph, trial.solution.first_refusal, trial.case.decodes
        if not (refusal and decodes and decodes[0].inputs):
            return PASSED
        entry = graph.inputs[0]
        is_admitted = holds(refusal.condition, entry, graph.tensors[entry.tensor].check, decodes[0].inputs[0])
        return Verdict("wrong-refusal") if is_admitted else PASSED

    return test


def too_large(*axes):
    def holds(condition, entry, _, given):
        limits = entry.max_h, entry.max_w
        return condition == "above-declared" and all(
            axis in axes or not 0 < limits[axis] < given.shape[1 + axis] for axis in (0, 1)
        )

    return admitting(holds)


def test_a_declared_extent_that_goes_unchecked_is_named_by_its_axis():
    wide, tall = one_node(Rq(), (1, 1, 2), [1, 2], max_w=1), one_node(Rq(), (1, 2, 1), [1, 2], max_h=1)
    one, both = (measured(wide, too_large(*axes)).trigger for axes in ([1], [0, 1]))
    assert one.fails_when == ("any operator", "a refusal for above-declared", "width_past_declared >= 1")
    assert not covers(one, tall, too_large(0))
    assert both.fails_when == one.fails_when[:2] and covers(both, tall, too_large(0))


def letting_through(is_missed):
    def holds(condition, _, check, given):
        if condition != "input-require":
            return False
        outside = [at for at, value in enumerate(given.data) if not check.lo <= value <= check.hi]
        return bool(outside) and all(is_missed(check, given.data, at) for at in outside)

    return admitting(holds)


def test_a_require_that_is_one_too_wide_is_told_from_one_that_skips_a_value():
    by_one = letting_through(lambda check, data, at: data[at] == check.hi + 1)
    the_last = letting_through(lambda _, data, at: 0 < at == len(data) - 1)
    at_the_top, at_the_end = one_node(Rq(), (1, 1, 1), [10]), one_node(Rq(), (1, 1, 2), [0, 50])
    wide, skipping = measured(at_the_top, by_one).trigger, measured(at_the_end, the_last).trigger
    assert "above_require_by <= 1 (2 passes)" in wide.fails_when
    assert {"values_before_the_refused >= 1 (0 passes)", "values_after_the_refused = 0"} <= set(skipping.fails_when)
    assert not covers(wide, at_the_end, the_last) and not covers(skipping, at_the_top, by_one)


def spoiling(spoilt):
    """`spoilt` gives the outputs that a node gets wrong in a graph."""

    def test(trial):
        graph, results = trial.solution.graph, trial.expected.results
        wrong = {tensor for node in graph.nodes for tensor in spoilt(graph, node)}

        def reply(outputs):
            pairs = zip(graph.outputs, outputs)
            return tuple(Tensor(one.shape, tuple(x ^ (at in wrong) for x in one.data)) for at, one in pairs)

        answer = replace(trial.expected, results=tuple(one if isinstance(one, str) else reply(one) for one in results))
        return asking(lambda _: answer)(trial)

    return test


@pytest.mark.parametrize("has_a_feeder", [False, True])
def test_a_node_that_writes_over_an_output_is_the_one_that_is_named(has_a_feeder):
    builder = GraphBuilder()
    source = builder.input(1, check=Require(-9, 9))
    source = builder.node(Rq(), source) if has_a_feeder else source
    builder.node(Sigmoid(in_frac=0, out_frac=4), source)
    start = trial_of(Case(encode(builder.finish(source)), (one_input((1, 1, 1), [3]),)))
    test = spoiling(lambda _, node: [node.source] if isinstance(node.op, Sigmoid) else [])
    found = find_trigger(start, test(start), test, Truth(), EVERYTHING, DEFAULT_LIMITS, 600)
    assert found.trigger.fails_when == ("sigmoid", "its source is an output")
    culprit = point_at_the_node(start, test(start), trial_of, test)
    assert (culprit.operator, culprit.overwritten) == ("sigmoid", True)


def test_a_node_that_spoils_a_later_reader_of_its_source_is_the_one_that_is_named():
    def spoilt(graph, node):
        later = graph.nodes[graph.nodes.index(node) + 1 :]
        return [one.result for one in later if isinstance(node.op, Elu) and one.source == node.source]

    builder = GraphBuilder()
    source = builder.input(1, check=Require(-9, 9))
    builder.node(Elu(in_frac=0, alpha=1), source)
    builder.node(Sigmoid(in_frac=0, out_frac=4), source)
    start, test = trial_of(Case(encode(builder.finish()), (one_input((1, 1, 1), [3]),))), spoiling(spoilt)
    assert measured(start, test).trigger.fails_when == ("elu", "source_readers >= 2 (1 passes)")
    culprit = point_at_the_node(start, test(start), trial_of, test)
    assert (culprit.node, culprit.operator, culprit.overwritten) == (0, "elu", True)


def test_the_sizes_at_which_a_block_comes_cleared_are_no_part_of_a_trigger():
    tries, bug = count(), gated([("pad_w", ">=", 1), ("out_width", "<=", 40)])

    def on_a_heap(trial):
        return bug(trial) if next(tries) % 2 else PASSED

    start = layer(in_channels=1, channels=1, height=1, width=1, kernel_h=1, kernel_w=1, pad_h=0, stride_w=1)
    where = Truth(), EVERYTHING, DEFAULT_LIMITS, 600
    found = find_trigger(start, bug(start), lambda trial: first_failure(on_a_heap, trial), *where, gives_garbage=True)
    assert found.trigger.fails_when == ("conv", "pad_w >= 1 (0 passes)")


def with_a_require(check, span):
    builder = GraphBuilder()
    builder.node(Rq(), builder.input(1, check=Require(*span)), check=Require(*check))
    return trial_of(Case(encode(builder.finish())))


def refusing_a_require_that_touches(end):
    def holds(view):
        check = view.graph.tensors[view.node.result].check
        return isinstance(check, Require) and check.span[1 - end] == view.stages["y"][end]

    return failing_where(holds, "wrong-load")


def test_a_require_that_touches_one_end_is_told_from_one_that_touches_the_other():
    trigger = measured(with_a_require((5, 9), (0, 5)), refusing_a_require_that_touches(1)).trigger
    assert trigger.fails_when[1:] == ("check = require", "a check that starts at its interval's top")
    assert not covers(trigger, with_a_require((-3, 0), (0, 5)), refusing_a_require_that_touches(0))


@pytest.mark.parametrize(("side", "words"), [("an input", "an input or both"), ("a result", "a result or both")])
def test_the_tensor_that_is_at_max_elements_is_named(side, words):
    def holds(view):
        tensors = [one.tensor for one in view.graph.inputs] if side == "an input" else [view.node.result]
        return view.run.shapes and any(prod(view.run.shapes[at]) == view.graph.max_elements for at in tensors)

    builder = GraphBuilder()
    builder.node(Rq(), builder.input(1, check=Require(0, 9)))
    start = trial_of(Case(encode(builder.finish(max_elements=2)), (one_input((1, 1, 2), [1, 2]),)))
    trigger = measured(start, failing_where(holds, "wrong-refusal")).trigger
    assert trigger.fails_when == ("any operator", f"max_elements_reached_by = {words}")


def test_a_value_in_the_tail_stays_there_as_a_sparse_case_grows():
    def holds(view):
        if view.op.name != "l2norm" or view.source is None:
            return False
        tail = len(view.source) // 8 * 8
        return tail > 0 and view.source[tail:].any() and not view.source[:tail].any()

    start = one_node(L2Norm(out_frac=0, eps=0), (9, 1, 1), [0] * 8 + [1])
    assert "in_channels not a multiple of 8" in measured(start, failing_where(holds)).trigger.fails_when


def test_a_root_that_errs_just_below_a_square_is_named():
    def holds(view):
        totals = (view.source.astype(object) ** 2).sum(axis=0) + view.op.eps if isinstance(view.op, L2Norm) else None
        return totals is not None and any(total and isqrt(total + 1) ** 2 == total + 1 for total in totals.flat)

    start = one_node(L2Norm(out_frac=8, eps=178), (1, 1, 1), [89], (0, 99))
    assert measured(start, failing_where(holds)).trigger.fails_when == ("l2norm", "the root of one less than a square")


def test_a_tie_in_a_norms_quotient_is_measured():
    ties = [
        measure("tie", views_of(one_node(L2Norm(out_frac=0, eps=eps), (1, 1, 1), [3]).solution)[0]) for eps in (27, 40)
    ]
    assert ties == ["yes", "no"]


@pytest.mark.parametrize(
    ("weights", "holds", "words"),
    [
        ((5, -5, 1, 2), lambda filters: any(any(one) and not sum(one) for one in filters), "add up to 0"),
        ((3, 7, 3, 7), lambda filters: len(filters[0]) > 1 and len(set(filters)) < len(filters), "two equal filters"),
    ],
)
def test_a_regularity_of_the_filters_is_named(weights, holds, words):
    test = failing_where(lambda view: isinstance(view.op, Conv) and holds(list(map(tuple, view.op.filters()))))
    found = measured(one_node(Conv(weights=weights, out_channels=2), (2, 1, 1), [1, 2]), test)
    assert any(words in one for one in found.trigger.fails_when) and found.twin
