"""Bugs that go by a product of sizes, as an overflowing buffer does."""

import pytest

from tests.unit.test_triggers import gated, layer, measured
from whgfuzz._fuzz.known import KnownBugs
from whgfuzz._fuzz.placing import Placing
from whgfuzz._shrink.triggers.kinship import failure_of, widened
from whgfuzz._shrink.triggers.meeting import Suspect

FLAT = {"channels": 1, "kernel_h": 1, "kernel_w": 1, "stride_w": 1, "pad_h": 0, "pad_w": 0, "shift": 0, "rounding": 0}
ROWS = ("group_in_channels*in_width", ">=", 301)


def products_in(trigger):
    return [one for one in trigger.conditions if "*" in one.quantity]


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("group_in_channels*in_width", 301),
        ("group_in_channels*kernel_h*in_width", 1000),
        ("group_in_channels*in_height*in_width", 4097),
        ("group_in_channels*group_out_channels*kernel_h*kernel_w", 513),
    ],
)
def test_a_trigger_names_the_product_and_none_of_its_factors(name, limit):
    trigger = measured(layer(), gated([(name, ">=", limit)])).trigger
    _, condition = trigger.conditions
    assert condition.quantity == name and condition.passes < limit <= condition.least <= 1.1 * limit
    assert trigger.fails_when[1].startswith(name.replace("*", " * ") + " >= ")


@pytest.mark.parametrize(
    "gates",
    [[("in_channels", ">=", 20), ("in_width", ">=", 15)], [("terms", ">=", 100)], [("in_channels", ">=", 48)]],
)
def test_limits_on_single_sizes_are_not_taken_for_a_product(gates):
    trigger = measured(layer(), gated(gates)).trigger
    assert {(one.quantity, ">=", one.least) for one in trigger.conditions[1:]} == set(gates)


def test_a_bug_on_a_wide_row_is_no_factor_of_one_on_many_channels():
    test = gated([("in_channels", ">=", 48)], [("in_width", ">=", 4)])
    assert not products_in(measured(layer(width=1, **FLAT), test).trigger)


@pytest.fixture(scope="module")
def rows():
    return measured(layer(), gated([ROWS])).trigger


@pytest.mark.parametrize(("in_channels", "width"), [(1, 400), (400, 1), (20, 20), (1, 250), (250, 1), (15, 15)])
def test_the_trigger_predicts_cases_of_any_proportions(rows, in_channels, width):
    trial = layer(in_channels=in_channels, width=width, height=1, **FLAT)
    assert Suspect(trial.solution).meets(rows) == (in_channels * width >= 301)


def test_a_failure_a_little_below_the_product_joins_its_finding_and_one_far_below_does_not(rows):
    def failure(in_channels, width):
        trial = layer(in_channels=in_channels, width=width, height=1, **FLAT)
        return failure_of(trial, gated([])(trial))

    placing = Placing(KnownBugs([rows], ["rows"]), ["rows"])
    assert placing.likely_kin(failure(1, 290)) is rows and placing.likely_kin(failure(1, 100)) is None
    assert [one.least for one in products_in(widened(rows, failure(1, 290), is_first=True))] == [290]
    assert widened(rows, failure(1, 100), is_first=True) is None
