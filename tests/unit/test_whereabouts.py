"""What reports say of a wrong reply: where it is wrong, at which node, and whether a reading could explain it."""

import numpy as np
import pytest
from msgspec.structs import replace

import whgfuzz
from devkit import optimised_faults
from devkit.in_process import asking_catalogue, asking_dialect, asking_optimised, dialect_scope, trial_of
from tests.unit.test_triggers import asking
from whgfuzz._core.outcomes import PASSED
from whgfuzz._core.readings import other_readings
from whgfuzz._core.regions import region_of
from whgfuzz._core.vector import answer_in, case_in
from whgfuzz._shrink.pointing import point_at_the_node
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.values import Answer, Case, Tensor, one_input
from whgfuzz_strategies.families.parts import one_node
from whgfuzz_strategies.own.sample import Own

SHAPE = 20, 6, 9
AT = np.s_


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([AT[8:16, :, -1]], "the last column of channels 8 to 15"),
        ([AT[:]], "every element"),
        ([AT[3, 0, 4]], "column 4 of row 0 of channel 3"),
        ([AT[1::2]], "the odd channels"),
        ([AT[3::4, 4:]], "rows 4 and 5 of channels 3, 7 and so on to 19"),
        ([AT[:3], AT[9], AT[17:]], "channels 0 to 2, 9 and 17 to 19"),
        ([AT[:2, (0, -1)], AT[:2, :, (0, -1)]], "the border of channels 0 and 1"),
        ([AT[:, -1], AT[:, -2, -2:]], "the last 11 elements of each channel"),
        ([AT[-1], AT[-2, -1]], "the last 63 elements, in row-major order"),
        ([AT[4, 1, 1], AT[5, 2, 1]], "2 elements, all within column 1 of rows 1 and 2 of channels 4 and 5"),
    ],
)
def test_wrong_elements_are_described(parts, words):
    wrong = np.zeros(SHAPE, bool)
    for part in parts:
        wrong[part] = True
    assert region_of(np.flatnonzero(wrong).tolist(), SHAPE) == words


def pointed(case, test):
    trial = trial_of(case)
    return point_at_the_node(trial, test(trial), trial_of, test)


def witness(fault):
    graph, decode = optimised_faults.FAULTS[fault].witness()
    return Case(graph, (decode,))


def test_the_first_wrong_tensor_of_a_chain_is_found():
    builder = whgfuzz.GraphBuilder()
    tensor = builder.input(1, check=whgfuzz.Require(-9, 9))
    for op in whgfuzz.Conv(weights=(1,)), whgfuzz.Rq(whgfuzz.Requant(shift=1, rounding=1)), whgfuzz.Conv(weights=(5,)):
        tensor = builder.node(op, tensor)
    case = case_in(whgfuzz.make_vector(builder.finish(), [[[[2, 4, -1]]]]))
    assert pointed(case, asking_catalogue("ties-away-from-zero")).lines == [
        "first wrong tensor: t2, from node 1 (rq): element [0, 0, 2]: expected 0, got -1 (1 of 3 differ); "
        "wrong: the last column, in a tensor of 1 x 1 x 3"
    ]


@pytest.mark.parametrize(("fault", "node"), [("identity_drops_clamp", 1), ("arena_short_sight", 6)])
def test_a_bug_in_fusion_or_planning_vanishes_and_names_the_tensor_that_hides_it(fault, node):
    found = pointed(witness(fault), asking_optimised(fault))
    assert (found.node, found.vanishes) == (node, True) and 1 in found.hidden_by
    assert "fusion and memory planning" in found.lines[1]


def test_a_specs_node_is_pointed_at():
    scope, builder = dialect_scope(), whgfuzz.GraphBuilder()
    kinds = {name: Own(scope.spec, name).kind for name in ("add", "elu")}
    source = builder.input(1, check=whgfuzz.Require(-9, 9))
    halves = kinds["add"](first=whgfuzz.Requant(shift=1), second=whgfuzz.Requant(shift=1))
    builder.node(kinds["elu"](frac=0), builder.node(halves, source, source))
    trial = trial_of(Case(encode(builder.finish(), scope.spec), (one_input((1, 1, 1), [3]),)), scope)
    test = asking_dialect("add_rounds_once")
    found = point_at_the_node(trial, test(trial), lambda case: trial_of(case, scope), test)
    assert (found.node, found.operator, found.vanishes) == (0, "add", False)


@pytest.mark.parametrize("tensor", [0, 1])
def test_an_output_that_a_later_node_overwrites_is_put_down_to_that_node(tensor):
    builder = whgfuzz.GraphBuilder()
    chain = [builder.input(1, check=whgfuzz.Require(-9, 9))]
    for op in (
        whgfuzz.Conv(weights=(2,)),
        whgfuzz.Conv(weights=(3,)),
        whgfuzz.Elu(in_frac=0, alpha=1),
        whgfuzz.Conv(weights=(5,)),
    ):
        chain.append(builder.node(op, chain[-1]))

    def test(trial):
        outputs = list(trial.expected.results[0])
        if any(node.op.name == "elu" for node in trial.solution.graph.nodes):
            outputs[0] = Tensor((1, 1, 1), (7,))
        return asking(lambda _: replace(trial.expected, results=(tuple(outputs),)))(trial)

    found = pointed(Case(encode(builder.finish(chain[tensor], chain[-1])), (one_input((1, 1, 1), [1]),)), test)
    assert found.lies_between_nodes and found.lines == [
        f"first wrong tensor: t{tensor}: element [0, 0, 0]: expected {tensor + 1}, got 7",
        "it is right until node 2 (elu) is added, so look at memory planning and at what nodes share",
    ]


def test_a_failure_that_stops_by_itself_is_not_put_down_to_fusion():
    trial = trial_of(witness("lossy_inverse"))
    assert point_at_the_node(trial, asking_optimised("lossy_inverse")(trial), trial_of, lambda _: PASSED) is None


VECTOR = whgfuzz.make_vector(one_node(whgfuzz.Rq(whgfuzz.Requant(multiplier=2)), 1, (0, 9)), [[[[4]]]])


def giving(*data):
    return Answer("ok", None, ((Tensor((1, 1, 1), data),),))


@pytest.mark.parametrize(
    ("reply", "explaining"),
    [
        (None, ""),
        (giving(7), "op-rq wide-shift"),
        (giving(-0x4141414141414142), ""),
        (giving(8, 8), ""),
        (Answer("ok", None, ("internal error",)), ""),
        (Answer("ok", None, ("field_range",)), "container op-rq size wide-shift"),
        (Answer("model_mismatch"), "container op-rq size wide-shift acc32-keys"),
        (Answer("panic"), ""),
        (Answer("ok", ("acc64",), answer_in(VECTOR).results), "container op-rq acc32-keys"),
    ],
)
def test_a_reading_explains_only_what_it_could_change(reply, explaining):
    rules = "container", "op-rq", "size", "wide-shift", "acc32-keys"
    assert other_readings(rules, VECTOR, reply) == tuple(explaining.split())
    assert other_readings(("spec", *rules), VECTOR, reply) == ()


@pytest.mark.parametrize(("wrong", "explaining"), [(0, ()), (1, ("op-rq",)), (2, ("op-elu",))])
def test_a_reading_of_an_operator_explains_only_the_outputs_that_come_from_it(wrong, explaining):
    builder = whgfuzz.GraphBuilder()
    source = builder.input(1, check=whgfuzz.Require(0, 9))
    results = [builder.node(op, source) for op in (whgfuzz.Rq(), whgfuzz.Elu(in_frac=0, alpha=1))]
    vector = whgfuzz.make_vector(builder.finish(source, *results), [[[[4]]]])
    outputs = tuple(Tensor((1, 1, 1), (5 if at == wrong else 4,)) for at in range(3))
    assert other_readings(("op-rq", "op-elu"), vector, Answer("ok", None, (outputs,))) == explaining
