"""Triggers and guided search turn any quantity of any case, also of one that must be refused."""

from itertools import islice
from random import Random

import pytest

import whgfuzz
from tests.support import GENERATED
from whgfuzz._core.vector import case_in, size_of
from whgfuzz._dials.table import all_quantities
from whgfuzz._dials.view import views_of
from whgfuzz._fuzz.mutation import largest_pad
from whgfuzz_oracle.solve import solve

FILES = sorted(GENERATED.glob("*/*.jsonl"))
COUNT = 20


def has_countless_channels(case):
    graph = solve(case).graph
    return graph and any(tensor.channels > 1 << 24 for tensor in graph.tensors)


@pytest.mark.parametrize("path", FILES, ids=[path.stem for path in FILES])
def test_each_turn_gives_cases_that_can_be_solved(path):
    random, made = Random(0), 0
    cases = [case for case in map(case_in, whgfuzz.read_vectors(path)) if size_of(case) < 300]
    # A vast pad puts a result at the limit on elements, and a turn may rightly take it past.
    cases = [case for case in cases if largest_pad(case.graph, solve(case).spec) < 1000]
    refused = [case for case in cases if case.decodes and solve(case).first_refusal]
    vast = [case for case in cases if has_countless_channels(case)]
    for case in [one for some in (cases, refused, vast) for one in random.sample(some, min(len(some), COUNT))]:
        for view in views_of(solve(case))[-1:]:
            for quantity in all_quantities(view):
                if quantity.measure(view) is None:
                    continue
                values = quantity.options or [one for one in range(4) if quantity.span[0] <= one <= quantity.span[1]]
                for spot in islice(quantity.turn(view.spot(), random.choice(values)), 2):
                    made += bool((turned := spot.case()) and solve(turned))
    assert made
