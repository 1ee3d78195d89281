"""Triggers of a spec's operators whose fields are blocks, or are tied to the channels."""

from typing import Annotated

import pytest

from devkit.gated import Gated
from devkit.in_process import dialect_scope
from tests.unit.test_triggers import asking, measured, trial_of
from whgfuzz import GraphBuilder, Requant, Require
from whgfuzz._core.scope import Scope
from whgfuzz._files.triggers import Condition, Trigger
from whgfuzz._shrink.triggers.meeting import Suspect
from whgfuzz.spec import U8, Operator, Spec, need
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.values import Case, one_input


def case_with(name, channels, width=6, sources=1, scope=None, **fields):
    scope, builder = scope or dialect_scope(), GraphBuilder()
    source = builder.input(channels, check=Require(-99, 99))
    builder.node(scope.spec.kinds[name](**fields), *[source] * sources)
    decode = one_input((channels, 1, width), [at % 90 for at in range(channels * width)])
    return trial_of(Case(encode(builder.finish(), scope.spec), (decode,)), scope)


def failing_where(name, holds, gates=(), scope=None):
    """`holds` is asked of the operator and its source's channels."""
    spec = (scope or dialect_scope()).spec

    def test(trial):
        graph = trial.solution.graph
        nodes = [node for node in graph.nodes if node.op.name == name] if graph else []
        strikes = any(holds(node.op, graph.tensors[node.source].channels) for node in nodes)
        target = Gated([{"op": name, "when": gates}] if strikes else [])
        return asking(lambda case: target.answer(case, spec))(trial)

    return test


EVEN, FLOOR = Requant(shift=9, rounding=2), Requant(shift=1)


@pytest.mark.parametrize("block", ["first", "second"])
def test_the_block_that_matters_is_named(block):
    bug = failing_where("add", lambda op, _: getattr(op, block).rounding == 2 and max(getattr(op, block).shifts) >= 5)
    trigger = measured(case_with("add", 2, sources=2, first=EVEN, second=EVEN), bug, dialect_scope()).trigger
    assert trigger.fails_when == ("add", f"{block}.rounding = ties to even", f"{block}.shift >= 5 (4 passes)")
    assert trigger.pattern == "add[rounding=2, shift>=5]"
    elsewhere = case_with("add", 2, sources=2, **{"first": EVEN, "second": EVEN, block: FLOOR})
    assert not Suspect(elsewhere.solution).meets(trigger)


def test_a_stored_condition_that_names_no_block_is_of_the_first():
    trigger = Trigger(outcome="wrong-value", conditions=(Condition("rounding", one_of=(2,)),))
    assert Suspect(case_with("add", 1, sources=2, first=EVEN, second=FLOOR).solution).meets(trigger)
    assert not Suspect(case_with("add", 1, sources=2, first=FLOOR, second=EVEN).solution).meets(trigger)


def test_a_field_is_turned_with_the_channels_that_it_needs():
    bug = failing_where("shuffle", lambda op, _: op.r == 3, [("in_width", ">=", 4)])
    trigger = measured(case_with("shuffle", 18, r=3), bug, dialect_scope()).trigger
    assert trigger.fails_when == ("shuffle", "in_width >= 4 (3 passes)", "r = 3") and "the channels" in trigger.whatever


def test_a_groups_channels_are_named():
    bug = failing_where("l2norm", lambda op, channels: op.groups >= 2 and channels // op.groups >= 6)
    trigger = measured(case_with("l2norm", 24, eps=1, out_frac=8, groups=3), bug, dialect_scope()).trigger
    assert trigger.fails_when == ("l2norm", "group_in_channels >= 6 (5 passes)", "groups >= 2 (1 passes)")


def test_a_field_that_no_turn_moves_keeps_its_value():
    spec = Spec("tied")

    @spec.operator(code=9)
    class Tied(Operator):
        one: Annotated[int, U8()]
        other: Annotated[int, U8()]

        def bounds(self, x):
            need(self.one * self.other == 35, "the product is not 35")
            return x

        def at(self, x):
            return x

    scope = Scope(spec=spec)
    bug = failing_where("tied", lambda op, _: op.one == 5, scope=scope)
    trigger = measured(case_with("tied", 1, scope=scope, one=5, other=7), bug, scope).trigger
    assert "one = 5" in trigger.fails_when
