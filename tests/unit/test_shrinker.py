"""Where the shrinker ends, against planted faults in this process.

The starts are built here, dense and well above each minimum, so that a change to the generator does not move them.
"""

from itertools import islice
from math import prod
from random import Random

import pytest

import whgfuzz
from devkit import dialect_faults, optimised_faults
from devkit.in_process import (
    asking_catalogue,
    asking_dialect,
    asking_optimised,
    dialect_scope,
    nonzero_values,
    shrunk,
    trial_of,
)
from tests.support import GENERATED
from whgfuzz import Clamp, Conv, Elu, Requant, Require, Rq, Sigmoid
from whgfuzz._core.outcomes import PASSED, Verdict
from whgfuzz._core.scope import EVERYTHING, Scope
from whgfuzz._core.vector import case_in, size_of
from whgfuzz._faults import plant
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.rules import GRADES, grade_of
from whgfuzz_oracle.values import Case, Decode, Tensor, one_input
from whgfuzz_strategies.families.parts import one_node

SEEDS = 0, 1, 2
I8, U8 = (-128, 127), (0, 255)
FAILS = Verdict("interesting")


def numbers(random, count, span=I8):
    return tuple(random.randint(*span) for _ in range(count))


def case_of(random, builder, shape, span=I8, outputs=(), scope=EVERYTHING):
    graph = encode(builder.finish(*outputs), scope.spec)
    return Case(graph, (one_input(shape, numbers(random, prod(shape), span)),))


def conv(random, channels, out, kernel=(1, 1), groups=1, **fields):
    weights = numbers(random, out * channels // groups * prod(kernel))
    return Conv(weights=weights, out_channels=out, kernel=kernel, groups=groups, **fields)


def layer(shape, out, kernel=(1, 1), span=I8, scaled=False, **fields):
    def build(random):
        builder = whgfuzz.GraphBuilder()
        scales = {"requant": Requant(multiplier=numbers(random, out, (1, 999)), shift=4)} if scaled else {}
        builder.node(
            conv(random, shape[0], out, kernel, **scales, **fields), builder.input(shape[0], check=Require(*span))
        )
        return case_of(random, builder, shape, span)

    return build


def wiring(*nodes, outputs=()):
    """Each node is a source, for a dense conv, or an operator and its source. Every tensor has 5 channels."""

    def build(random):
        builder = whgfuzz.GraphBuilder()
        builder.input(5, check=Require(*I8))
        for node in nodes:
            if isinstance(node, int):
                builder.node(conv(random, 5, 5, requant=Requant(shift=7)), node, check=Clamp(*I8))
            else:
                builder.node(*node)
        return case_of(random, builder, (5, 3, 4), outputs=outputs)

    return build


def end_of(build, seed, test, scope=EVERYTHING):
    start = trial_of(build(Random(seed)), scope)
    verdict = test(start)
    assert verdict.failed
    done = shrunk(start, test, scope)
    assert done.finished and done.verdict.outcome == verdict.outcome and done.calls <= 600
    assert size_of(start.case) >= 2 * size_of(done.best.case)
    return done.best


# One conv takes 45 bytes and one more for each weight. Each input value counts 1, and a multiplier or a bias 4.
LAYERS = {
    "ties-away-from-zero": (layer((6, 7, 7), 5, (3, 3), requant=Requant(shift=2, rounding=1)), 47, 2),
    "floor-truncates": (layer((6, 7, 7), 5, (3, 3), scaled=True), 47, 2),
    "pads-swapped": (layer((6, 7, 7), 5, (3, 3), pad=(1, 2)), 47, 2),
    # Padding could stand in for one of its two values, but is only added where it saves at least two.
    "kernel-flipped": (layer((6, 7, 7), 5, (3, 3)), 49, 2),
    "byte-pairs-saturate": (layer((32, 5, 5), 8, span=U8), 49, 4),
    "pointwise-ignores-stride": (layer((6, 7, 7), 5, stride=(2, 2)), 49, 2),
    "depthwise-multiplier-order": (layer((6, 7, 7), 18, (3, 3), groups=6), 51, 2),
    "pointwise-group-offset": (layer((12, 5, 5), 12, groups=3), 53, 2),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", LAYERS)
def test_a_dense_layer_ends_at_the_exact_minimum(fault, seed):
    build, size, nonzero = LAYERS[fault]
    best = end_of(build, seed, asking_catalogue(fault))
    assert (size_of(best.case), nonzero_values(best)) == (size, nonzero)


ACTIVATION = Elu(in_frac=4, alpha=100)
OPTIMISED = {
    "grouped_offset": layer((48, 4, 5), 48, groups=3),
    "depthwise_tail_scales": layer((37, 7, 8), 37, (3, 3), groups=37, stride=(2, 2), pad=(1, 1), scaled=True),
    "lossy_inverse": wiring(0, 1, (Rq(Requant(shift=3)), 2), (Rq(Requant(multiplier=8)), 3), 4, 2, outputs=(5, 6)),
    "fused_past_reader": wiring(0, 1, (ACTIVATION, 2), 2, 3, 4, outputs=(5, 6)),
    "arena_shared_output": wiring(0, 1, 2, 2, 4, 5, 3, outputs=(2, 6, 7)),
    "arena_short_sight": wiring(0, 1, 2, 3, 4, 5, 6, 7, 2, 9, outputs=(8, 10)),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", OPTIMISED)
def test_a_bug_of_an_optimised_runtime_ends_at_the_smallest_known(fault, seed):
    best = end_of(OPTIMISED[fault], seed, asking_optimised(fault))
    assert size_of(best.case) == optimised_faults.FAULTS[fault].smallest_size and nonzero_values(best) <= 2


def in_the_dialect(name, sources=1, **fields):
    def build(random):
        scope, builder = dialect_scope(), whgfuzz.GraphBuilder()
        first = builder.node(conv(random, 3, 8, (3, 3), requant=Requant(shift=8)), builder.input(3, check=Require(*I8)))
        middle = builder.node(scope.spec.kinds[name](**fields), *[first] * sources)
        builder.node(scope.spec.kinds["elu"](frac=2), middle)
        return case_of(random, builder, (3, 6, 6), outputs=(middle, middle + 1), scope=scope)

    return build


DIALECT = {
    "add_shared_mode": in_the_dialect("add", 2, first=Requant(shift=2), second=Requant(shift=3, rounding=1)),
    "shuffle_depth_first": in_the_dialect("shuffle", r=2),
    "l2norm_truncates": in_the_dialect("l2norm", eps=77, out_frac=12, groups=2),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", DIALECT)
def test_a_specs_operator_ends_at_the_smallest_known(fault, seed):
    best = end_of(DIALECT[fault], seed, asking_dialect(fault), dialect_scope())
    assert (size_of(best.case), nonzero_values(best)) == (dialect_faults.FAULTS[fault].smallest_size, 1)


def when(condition):
    """A test that fails where the condition holds of the first node and the first input."""

    def test(trial):
        results = trial.expected.results
        computes = results and not isinstance(results[0], str)
        is_met = computes and condition(
            trial.solution.graph.nodes[0].op, trial.case.decodes[0].inputs[0], results[0][0]
        )
        return FAILS if is_met else PASSED

    return test


@pytest.mark.parametrize("seed", SEEDS)
def test_a_layer_that_must_stay_large_keeps_one_weight_and_one_input(seed):
    test = when(lambda op, x, y: op.kernel == (3, 3) and x.shape[0] >= 16 and len(y.data) >= 8 and any(y.data))
    best = end_of(layer((24, 6, 6), 12, (3, 3)), seed, test)
    values = *best.solution.graph.nodes[0].op.weights, *best.case.decodes[0].inputs[0].data
    assert [value for value in values if value] == [1, 1]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kernel_and_its_stride_come_down_together(seed):
    test = when(lambda op, x, y: op.kernel[0] > 1 and len({*op.kernel, *op.stride}) == 1 and any(y.data))
    best = end_of(layer((3, 11, 11), 2, (5, 5), stride=(5, 5)), seed, test)
    assert best.solution.graph.nodes[0].op.kernel == (2, 2)


def test_a_value_comes_down_with_the_end_of_its_range():
    def test(trial):
        values, check = (
            trial.case.decodes and trial.case.decodes[0].inputs[0].data,
            trial.solution.graph.tensors[0].check,
        )
        return FAILS if values and check and 0 < check.hi == max(values) and check.hi < len(values) else PASSED

    start = Case(encode(one_node(Rq(), 1, (0, 96))), (one_input((1, 1, 400), [*range(97), *[0] * 303]),))
    assert end_of(lambda _: start, 0, test).case.decodes[0].inputs[0].data in ((0, 1), (1, 0))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_a_chain", [True, False])
def test_two_tensors_that_must_be_of_one_size_come_down_together(is_a_chain, seed):
    def build(random):
        builder = whgfuzz.GraphBuilder()
        sources = [builder.input(1, check=Require(*I8)) for _ in range(1 if is_a_chain else 2)]
        first = builder.node(Sigmoid(in_frac=3, out_frac=7), sources[0])
        last = builder.node(conv(random, 1, 2, (3, 4), pad=(0, 1)), first if is_a_chain else sources[1])
        tensors = [Tensor((1, 5, 6), numbers(random, 30)) for _ in sources]
        return Case(encode(builder.finish(last)), (Decode(tuple(tensors)),))

    def test(trial):
        """A padded conv takes over the buffer of the source before it."""
        nodes, results = trial.solution.graph.nodes, trial.expected.results
        if len(nodes) < 2 or not results or isinstance(results[0], str) or not isinstance(nodes[1].op, Conv):
            return PASSED
        shapes = trial.solution.model.shapes(trial.case.decodes[0])
        is_reused = nodes[0].source != nodes[1].source and prod(shapes[nodes[0].source]) == prod(
            shapes[nodes[1].result]
        )
        return FAILS if is_reused and any(nodes[1].op.pad) else PASSED

    best = shrunk(trial_of(build(Random(seed))), test).best
    assert [tensor.shape for tensor in best.case.decodes[0].inputs] == [(1, 1, 1)]


@pytest.mark.parametrize("shape", [(90, 1, 1), (1, 90, 1), (1, 1, 90)])
def test_idle_channels_rows_and_columns_go_from_the_middle(shape):
    data = [*numbers(Random(0), 90, (1, 9))]
    data[7], data[71] = 77, -55
    start = Case(encode(one_node(Rq(), shape[0], I8)), (one_input(shape, data),))
    best = end_of(lambda _: start, 0, when(lambda op, x, y: {77, -55} <= set(x.data)))
    assert best.case.decodes[0].inputs[0].data == (77, -55)


def test_idle_channels_go_from_the_middle_although_idle_ends_must_stay():
    def has_equal_ends(op, x, y):
        shifts = op.requant.shifts
        return shifts[0] == shifts[-1] > 0 and any(value and not shift for value, shift in zip(x.data, shifts))

    data, shifts = [0] * 66, (2, *[0] * 64, 2)
    data[62] = 1
    start = Case(encode(one_node(Rq(Requant(shift=shifts)), 66, I8)), (one_input((66, 1, 1), data),))
    assert end_of(lambda _: start, 0, when(has_equal_ends)).case.decodes[0].inputs[0].data == (0, 1, 0)


@pytest.mark.parametrize("data", [(-(1 << 63),), (3 << 61, 3 << 61)])
def test_no_input_is_moved_out_of_i64(data):
    """Negated or added up, these would be. They lie outside their range, so that does not follow and fail to encode."""
    start = Case(encode(one_node(Rq(), 1, Require(0, 0))), (one_input((1, 1, len(data)), data),))

    def test(trial):
        is_kept = trial.case.decodes and trial.case.decodes[0].inputs[0].data == data
        return FAILS if is_kept and trial.expected.results == ("field_range",) else PASSED

    assert shrunk(trial_of(start), test).best.case.decodes[0].inputs[0].data == data


@pytest.mark.parametrize("edge", [77, 1000, 12345])
def test_a_value_ends_at_its_threshold(edge):
    best = end_of(layer((3, 6, 6), 2, span=(0, 60000)), 0, when(lambda op, x, y: max(x.data) >= edge))
    assert best.case.decodes[0].inputs[0].data == (edge,)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tie_ends_at_minus_one_half(seed):
    build = wiring(0, (Rq(Requant(multiplier=3, shift=2, rounding=1)), 1), outputs=(2,))
    best = end_of(build, seed, asking_catalogue("ties-away-from-zero"))
    assert best.solution.graph.nodes[0].op == Rq(Requant(shift=1, rounding=1))
    assert best.case.decodes[0].inputs[0].data == (-1,)


def test_a_stand_in_with_a_bug_of_its_own_is_not_followed():
    planned = asking_optimised("arena_shared_output")

    def test(trial):
        verdict = planned(trial)
        has_a_sigmoid = any(isinstance(node.op, Sigmoid) for node in trial.solution.graph.nodes)
        return Verdict("wrong-value") if has_a_sigmoid and not verdict.failed else verdict

    assert planned(end_of(OPTIMISED["arena_shared_output"], 0, test)).failed


@pytest.fixture(scope="module")
def trials():
    cases = [case_in(vector) for vector in whgfuzz.read_vectors(GENERATED) if len(vector.graph) < 5000]
    Random(0).shuffle(cases)
    return list(map(trial_of, cases))


def first_shrunk(trials, fault, scope=EVERYTHING):
    test = asking_catalogue(fault)
    starts = list(islice((trial for trial in trials if test(trial).failed), 3))
    assert starts
    return [(start, test(start), shrunk(start, test, scope)) for start in starts]


def test_the_catalogues_correct_runtime_agrees_with_the_oracle(trials):
    runtime = plant([])
    assert all(runtime.answer(trial.case) == trial.expected for trial in trials)


@pytest.mark.parametrize(
    "fault",
    [
        "product-wraps-64", "misfit-truncates-to-one", "lut-rounds-weighted-sum", "root-through-double",
        "elu-negates-minimum", "conv-rq-rounds-once", "dead-nodes-removed", "range-error-sticks",
        "scaled-stage-untested", "zero-groups-divides", "payload-slack-ignored", "max-elements-exclusive",
    ],
)  # fmt: skip
def test_repros_keep_their_kind_and_grade(trials, fault):
    for start, verdict, shrinker in first_shrunk(trials, fault):
        assert shrinker.finished and shrinker.verdict.outcome == verdict.outcome
        assert GRADES.index(grade_of(shrinker.best.rules)) <= GRADES.index(grade_of(start.rules))


def test_candidates_stay_in_the_profile(trials):
    narrow = [trial for trial in trials if trial.expected.profiles == ("acc32", "acc64")]
    for *_, shrinker in first_shrunk(narrow, "small-product-shift-mod-32", Scope(profile="acc32")):
        assert "acc32" in shrinker.best.expected.profiles


def test_a_graph_that_does_not_parse_loses_its_bytes():
    data = whgfuzz.encode(one_node(Conv(weights=tuple(range(100))), 100, (0, 9))) + bytes(range(50))
    assert size_of(shrunk(trial_of(Case(data)), asking_catalogue("trailing-bytes-ignored")).best.case) == 5


@pytest.mark.parametrize(("needed", "channels"), [(0, [5, 1]), (1, [1, 5])])
def test_groups_do_not_keep_channels_that_the_failure_does_not_need(needed, channels):
    start = trial_of(Case(encode(one_node(Conv(weights=(1,) * 8, out_channels=8, groups=8), 8, (0, 9)))))

    def test(trial):
        nodes = () if trial.is_malformed else trial.solution.graph.nodes
        has_a_conv = any(isinstance(node.op, Conv) for node in nodes)
        return FAILS if has_a_conv and trial.solution.graph.tensors[needed].channels >= 5 else PASSED

    best = shrunk(start, test).best
    assert [tensor.channels for tensor in best.solution.graph.tensors] == channels


def test_weights_that_must_cancel_come_down_together():
    test = when(lambda op, x, y: op.kernel[1] >= 3 and any(op.weights) and sum(op.weights) == 0)
    graph = encode(one_node(Conv(weights=(45, -27, -18), kernel=(1, 3)), 1, (0, 9)))
    best = shrunk(trial_of(Case(graph, (one_input((1, 1, 3), (1, 2, 3)),))), test).best
    assert sorted(best.solution.graph.nodes[0].op.weights) == [-1, 0, 1]
