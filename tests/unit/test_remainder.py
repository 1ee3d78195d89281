"""One vector that meets a known bug and another one."""

import pytest

from devkit.gated import Gated
from tests.unit.test_triggers import asking, experiment, measured, trial_of
from whgfuzz._shrink.triggers.removal import Experiment
from whgfuzz_oracle.graph import Require
from whgfuzz_oracle.ops import Conv, Elu
from whgfuzz_oracle.values import one_input
from whgfuzz_strategies.families.parts import case_of, side_by_side

KNOWN = {"op": "conv", "when": [("in_width", ">=", 5)]}
CONV, ELU = Conv(weights=(3,)), Elu(in_frac=2, alpha=50)


def vector(ops, *widths):
    decodes = [one_input((1, 1, width), range(-4, width - 4)) for width in widths]
    return trial_of(case_of(side_by_side(ops, 1, Require(-99, 99)), *decodes))


@pytest.fixture(scope="module")
def trigger():
    return measured(vector([CONV], 9), asking(Gated([KNOWN]).answer)).trigger


def remainder(trigger, trial, *bugs):
    return experiment(trial, asking(Gated([KNOWN, *bugs]).answer), trigger, Experiment.remainder)


def test_a_later_output_that_is_wrong_for_another_reason_is_cut_out(trigger):
    found = remainder(trigger, vector([CONV, ELU], 9), {"op": "elu", "when": [("in_width", ">=", 7)]})
    assert found.trigger is None and found.trial.case == vector([ELU], 9).case


def test_so_is_a_later_decode(trigger):
    found = remainder(trigger, vector([CONV], 9, 2, 3, 8), {"op": "conv", "when": [("in_width", "=", 3)]})
    assert found.trial.case == vector([CONV], 3).case


def test_the_known_bug_alone_leaves_nothing(trigger):
    assert remainder(trigger, vector([CONV, ELU], 9, 2, 8)) is None
