"""Lighter forms of a kept vector.

A process reports an edge only once. So they go to a new process, the lightest first, and whichever is the first to
reach an edge takes it over.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from whgfuzz_oracle.arrays import from_array
from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.graph import Require, TensorSpec
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Limits
from whgfuzz_strategies.choices import Choices, shuffled
from whgfuzz_strategies.rewriting import Editor, Program

from ..._dials.spot import Spot
from ..._dials.table import quantity_named
from ..._dials.view import View, views_of

_MOST_NODES = 4
_SMALL_SIZES = {"out_height": 1, "out_width": 2, "group_out_channels": 1, "in_channels": 2}


def alone(view: View) -> Iterator[Spot]:
    """The node, fed with what its sources held."""
    values, bounds, spot = view.run.values, view.run.solution.bounds, view.spot()
    if not (values and bounds and view.run.decode):
        return
    editor = Editor(Program(view.graph, (view.run.decode,)))
    for source in view.node.sources:
        spec = TensorSpec(view.graph.tensors[source].channels, Require(*bounds.intervals[source]))
        editor.make_input(source, spec, [from_array(values[source])])
    editor.outputs, editor.spare = [view.node.result], set()
    if view.run.solution.first_refusal and isinstance(view.graph.tensors[view.node.result].check, Require):
        editor.set_check(view.node.result, None)
    yield from spot.after(editor)


def _cropped(view: View, start: Spot) -> Iterator[Spot]:
    """With each size cut on its own, and with all but one of them cut, since any may be what the edge needs."""
    cuts = [(quantity, size) for name, size in _SMALL_SIZES.items() if (quantity := quantity_named(name, view))]
    cuts = [
        (quantity, size) for quantity, size in cuts if isinstance(now := quantity.measure(view), int) and now > size
    ]
    subsets = [cuts, *combinations(cuts, max(len(cuts) - 1, 0)), *combinations(cuts, 1), ()]
    for subset in dict.fromkeys(map(tuple, subsets)):
        spot = start
        for quantity, size in subset:
            spot = next(iter(quantity.turn(spot, size)), spot)
        yield spot


def lighter_forms(c: Choices, case: Case, limits: Limits, spec: Spec) -> Iterator[Case]:
    try:
        views = views_of(solve(case, limits, spec))
    except LimitExceeded:
        return
    starts = [(view, spot) for view in shuffled(c, views)[:_MOST_NODES] for spot in alone(view)]
    starts += [(views[0], views[0].spot())] if len(views) > 1 else []
    forms = (spot.case() for view, start in starts for spot in _cropped(view, start))
    yield from (form for form in forms if form and form != case)
