"""Lighter forms of a kept vector.

A process reports an edge only once. So they go to a new process, the lightest first, and whichever is the first to
reach an edge takes it over.
"""

from __future__ import annotations

from collections.abc import Iterator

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

_MOST_NODES = 8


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


def _cropped(view: View, spot: Spot) -> Iterator[Spot]:
    yield spot
    for name, size in ("out_height", 1), ("out_width", 2), ("in_channels", 2), ("channels", 2):
        quantity = quantity_named(name, view)
        if quantity and isinstance(now := quantity.measure(view), int) and now > size:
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
