"""Later passes of a search put each boundary case inside a larger graph."""

import pytest

from whgfuzz._generate.batches import Recipe, planned_vectors
from whgfuzz_strategies.families import BOUNDARY_FAMILIES


def pairs(family):
    for index in range(0, len(BOUNDARY_FAMILIES[family].plans), 3):
        both = [list(planned_vectors(Recipe(), family, index, is_embedded=flag)) for flag in (False, True)]
        yield from zip(*both, strict=True)


@pytest.mark.parametrize("family", ["tie", "check", "state", "edge32", "interval", "declared"])
def test_the_case_keeps_its_answer(family):
    changed = 0
    for plain, inside in pairs(family):
        inside.confirm()
        changed += inside.case != plain.case
        assert (inside.expected.load, inside.expected.profiles) == (plain.expected.load, plain.expected.profiles)
        for want, have in zip(plain.expected.results, inside.expected.results, strict=True):
            assert have[: len(want)] == want
    assert changed > 10


def test_a_malformed_graph_stays_as_it_is():
    assert {plain.case == inside.case for plain, inside in pairs("truncated")} == {True}
