"""An obligation counts when its boundary reaches an expectation, and only then."""

import random
import re
import struct

import pytest

from whgfuzz._score.cover import cover
from whgfuzz._score.obligations import GRAPH, OBLIGATIONS, obligations_met
from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import LOAD_CONDITIONS
from whgfuzz_oracle.graph import Clamp, GraphBuilder, Require
from whgfuzz_oracle.integers import I32, I64, TIES_EVEN, TIES_UP
from whgfuzz_oracle.ops import Conv, Elu, L2Norm, Lut16, Requant, Rq, Sigmoid
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Case, one_input
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.random_graphs import random_case
from whgfuzz_strategies.space import Space

BYTE = Clamp(-128, 127)
HALVE = Rq(Requant(shift=1, rounding=TIES_UP))
NEGATIVE_TIE = "rq/round-up/negative-tie-shift-1-31"


def chain(*steps, source=BYTE, channels=1, outputs=(), **extents):
    """Each step is an operator, or an operator and its result's check."""
    builder = GraphBuilder()
    tensor = builder.input(channels, check=source, **extents)
    for step in steps:
        op, check = (step[0], step[1]) if isinstance(step, tuple) else (step, None)
        tensor = builder.node(op, tensor, check=check)
    return encode(builder.finish(*outputs))


def met(graph, *decodes):
    """A list stands for one row of one channel."""
    runs = [one_input((1, 1, len(each)), each) if isinstance(each, list) else each for each in decodes]
    return obligations_met(solve(Case(graph, tuple(runs))))


def patched(graph, offset, value):
    return graph[:offset] + bytes([value]) + graph[offset + 1 :]


def test_names_are_well_formed():
    for name, obligation in OBLIGATIONS.items():
        assert re.fullmatch(rf"{obligation.operator}/{obligation.group}/[a-z0-9=+^-]+", name)
        assert obligation.operator in (*OPERATOR_NAMES, GRAPH)
        assert obligation.sentence and not obligation.sentence.endswith(".")


def test_every_load_condition_and_pair_is_listed():
    malformed = {name.split("/")[2] for name, each in OBLIGATIONS.items() if each.group == "malformed"}
    assert malformed == {condition for step in range(1, 7) for condition in LOAD_CONDITIONS[step]}
    assert sum(each.group == "pair" for each in OBLIGATIONS.values()) == 36


def test_a_tie_counts_in_its_own_sign_mode_and_shift_class():
    found = {name for name in met(chain(HALVE), [-3]) if "/round-" in name}
    assert found == {NEGATIVE_TIE}
    even = chain(Rq(Requant(multiplier=1 << 62, shift=64, rounding=TIES_EVEN)))
    assert {name for name in met(even, [2, -6]) if "/round-" in name} == {
        "rq/round-even/positive-tie-down-shift-64-127",
        "rq/round-even/negative-tie-down-shift-64-127",
    }


@pytest.mark.parametrize(
    ("graph", "counts"),
    [
        pytest.param(chain((HALVE, Clamp(-2, 5))), True, id="clamp-lets-both-through"),
        pytest.param(chain((HALVE, Clamp(-1, 5))), False, id="clamp-undoes-the-mistake"),
        pytest.param(chain(HALVE, Rq(Requant(multiplier=3))), True, id="later-node-carries"),
        pytest.param(chain(HALVE, Rq(Requant(shift=4))), False, id="later-shift-hides"),
        pytest.param(chain(HALVE, Rq(Requant(shift=4)), outputs=(1, 2)), True, id="inner-output"),
        pytest.param(chain(HALVE, outputs=(0,)), False, id="dead-node"),
        pytest.param(chain((HALVE, Require(-1, 5)), outputs=(0,)), True, id="dead-node-would-refuse"),
        pytest.param(chain((HALVE, Require(3, 5))), False, id="refused-decode"),
    ],
)
def test_a_tie_counts_only_where_it_shows(graph, counts):
    assert (NEGATIVE_TIE in met(graph, [-3])) == counts


def test_an_acc32_key_counts_only_alone_and_at_its_edge():
    def scaled(multiplier, shift):
        return met(chain(Rq(Requant(multiplier=multiplier, shift=shift))))

    assert "rq/acc32/multiplier-max-past" in scaled(1 << 31, 20)
    assert "rq/acc32/multiplier-max-past" not in scaled((1 << 31) + 1, 20)
    assert "rq/acc32/multiplier-min-past" in scaled(I32[0] - 1, 20)
    assert {"rq/acc32/multiplier-max-at", "rq/acc32/shift-max-at"} <= scaled(I32[1], 63)
    assert not [name for name in scaled(1 << 31, 64) if "/acc32/" in name]
    assert {name for name in scaled(I32[1], 64) if "/acc32/" in name} == {"rq/acc32/shift-max-past"}


def test_a_load_limit_counts_only_where_it_alone_refuses():
    def doubled(lo, hi):
        return met(chain(Conv(weights=(2,), requant=Requant(shift=2)), source=Clamp(lo, hi)))

    assert "conv/load-limit/acc-max-past" in doubled(0, 1 << 62)
    assert "conv/load-limit/acc-max-past" not in doubled(I64[0], 1 << 62)
    assert "conv/load-limit/acc-min-at" in doubled(-(1 << 62), 0)


def test_a_limit_is_attained_only_by_an_input_that_shows():
    name, op = "rq/attained/y-i32-max", Rq(Requant(post=(I32[1] - 127,)))
    assert name in met(chain(op), [127])
    assert name not in met(chain(op), [126])
    assert name not in met(chain((op, BYTE)), [127])


def test_a_malformed_field_counts_only_as_the_one_flaw():
    graph = chain(HALVE)
    mode, shift = len(graph) - 9, len(graph) - 1
    assert met(patched(graph, 0, 0)) == {"graph/malformed/magic"}
    assert met(patched(graph, mode, 3)) == {"rq/malformed/rounding"}
    assert met(patched(graph, shift, 128)) == {"rq/malformed/shift"}
    assert met(graph + b"\0") == {"graph/malformed/trailing-bytes"}
    assert met(patched(graph, mode, 4)) == met(patched(graph, shift, 129)) == set()
    assert met(patched(patched(graph, 0, 0), mode, 3)) == set()


def test_a_malformed_payload_is_put_down_to_its_own_node():
    graph = chain(HALVE, Elu(in_frac=62, alpha=1), Sigmoid(in_frac=0, out_frac=0))
    assert met(patched(graph, len(graph) - 28, 63)) == {"elu/malformed/in-frac"}
    assert met(patched(graph, len(graph) - 4, 63)) == {"sigmoid/malformed/in-frac"}


def test_a_geometry_refusal_counts_only_for_one_cause():
    graph, name = chain(HALVE, max_h=1, max_w=2), "graph/shape/width-past-declared"
    assert name in met(graph, [1, 2, 3])
    assert name not in met(graph, [1, 2, 3, 4])
    assert name not in met(graph, one_input((2, 1, 3), [0] * 6))


def test_a_require_counts_only_when_it_alone_refuses():
    name = "graph/require/input-max-past"
    assert name in met(chain(HALVE, source=Require(0, 9)), [10])
    assert name not in met(chain(HALVE, source=Require(0, 9)), [10, -1])
    assert name not in met(chain((HALVE, Require(0, 2)), source=Require(0, 9)), [10])


def test_a_clamp_counts_only_when_skipping_it_shows():
    name = "graph/clamp/input-max-past"
    assert name in met(chain(Rq()), [128])
    assert name not in met(chain((Rq(), BYTE)), [128])


def test_a_pair_counts_only_when_values_pass_through_it():
    assert "rq/pair/then-conv" in met(chain(HALVE, Conv(weights=(1,))), [4])
    assert "rq/pair/then-conv" not in met(chain(HALVE, Conv(weights=(0,)), outputs=(1, 2)), [4])


def test_a_size_counts_only_when_its_last_step_shows():
    def dot(last):
        return met(chain(Conv(weights=(1,) * 32 + (last,), kernel=(1, 33))), [1] * 33)

    assert "conv/size/dot-33-256" in dot(1)
    assert "conv/size/dot-33-256" not in dot(0)


def test_activation_boundaries_count_only_at_a_precision_that_shows_them():
    name = "l2norm/boundary/under-square-small"
    assert name in met(chain(L2Norm(out_frac=8, eps=6)), [3])
    assert name not in met(chain(L2Norm(out_frac=0, eps=6)), [3])
    name = "sigmoid/boundary/positive-last-bit"
    assert name in met(chain(Sigmoid(in_frac=0, out_frac=30)), [10])
    assert name not in met(chain(Sigmoid(in_frac=0, out_frac=4)), [10])
    table = Lut16(table=(0, 7), step=16)
    assert "lut16/boundary/x=32768" in met(chain(table, source=None), [32768])
    assert "lut16/boundary/x=32768" not in met(chain(table, source=BYTE), [32768])


def test_state_needs_decodes_that_differ_in_their_outputs():
    assert {"graph/state/a-b-a", "rq/state/new-values"} <= met(chain(HALVE), [2], [8], [2])
    assert not {"graph/state/a-b-a", "rq/state/new-values"} & met(chain(HALVE), [2], [1], [2])


def test_conv_sizes_that_random_graphs_seldom_reach_can_be_met():
    kernel = Conv(weights=(1,) * 64, kernel=(8, 8))
    assert "conv/geometry/large-kernel" in met(chain(kernel), one_input((1, 8, 8), [1] * 64))
    far = Conv(weights=(1,), pad=(0, 1 << 31), stride=(1, 1 << 31))
    assert {"conv/wide/pad", "conv/wide/stride"} <= met(chain(far), [5])


def test_asking_for_fewer_changes_no_answer():
    rng = random.Random(0)
    for index in range(150):
        solution = solve(random_case(SeededChoices(0, index), space=Space()))
        wanted = set(rng.sample(list(OBLIGATIONS), 300))
        assert obligations_met(solution, wanted) == obligations_met(solution) & wanted


def test_damaged_graphs_are_judged_without_an_error():
    rng = random.Random(1)
    for index in range(1500):
        data = bytearray(random_case(SeededChoices(1, index % 100), space=Space()).graph)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(min(len(data), 260) - 4)
            if rng.random() < 0.7:
                data[at] = rng.choice([0, 1, 2, 3, 7, 63, 128, 255])
            else:
                struct.pack_into("<I", data, at & ~3, rng.choice([0, 1, 2, 2**31, 2**32 - 1]))
        cut = rng.randrange(len(data)) if rng.random() < 0.1 else None
        assert met(bytes(data[:cut])) <= OBLIGATIONS.keys()


def test_cover_is_complete_and_prefers_the_cheap():
    masks = {0: 0b0011, 1: 0b0011, 2: 0b1100, 3: 0b0110, 4: 0}
    assert cover(masks, {0: 1.5, 1: 1, 2: 1, 3: 1, 4: 1}) == [1, 2]
    assert cover({0: 0}, {0: 1}) == []
