"""All the quantities of a node, by name. Their order is that in which they are preferred as an explanation."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import Spec

from .blocks import block_fields
from .divisors import GROUPS, channel_quantities
from .fields import field_quantities
from .fixed_point import fixed_point_quantities
from .overlap import overlap_quantities
from .peers import peer_quantity, shared_with_peers
from .products import TIMES, product_of
from .quantity import FEEDER, Kind, Quantity, Turn, Value
from .regularities import regularity_quantities
from .relations import conv_relations
from .requires import require_quantities
from .size_limits import size_limit_quantities
from .sizes import size_quantities
from .spot import MOST_VALUES, Spot
from .values import bound_quantities, value_quantities
from .view import View
from .wiring import graph_quantities, place_quantities

_BOUND = re.compile(r"(.+)_bound_(?:bits|max|min)")


def _turn_if_affordable(turn: Turn, spot: Spot, value: Any) -> Iterator[Spot]:
    """A choice may need a value for each channel, and a graph that is only loaded can have billions."""
    if max(tensor.channels for tensor in spot.graph.tensors) <= MOST_VALUES:
        yield from turn(spot, value)


@cache
def _of_a_node(spec: Spec, kind: type[Operator]) -> dict[str, Quantity]:
    """A field that the operator declares keeps its name."""
    fields = {one.name: one for one in reversed(list(field_quantities(kind)))}
    fixed_point = list(fixed_point_quantities(fields))
    fields |= {one.name: one for one in fixed_point[:1]}
    if kind is Conv:
        sizes = chain(size_quantities(kind), conv_relations())
    else:
        sizes = chain(channel_quantities(has_groups=GROUPS in fields), size_quantities(kind))
    keys = {one.name: fields.get(one.name, one) for one in chain(sizes, field_quantities(kind), fixed_point)}
    others = chain(
        value_quantities(kind),
        place_quantities(spec),
        [peer_quantity()],
        overlap_quantities(),
        regularity_quantities(kind),
    )
    found = {name: one if one.is_of_values else shared_with_peers(one) for name, one in keys.items()}
    found |= {one.name: one for one in others if one.name not in fields}
    return {
        name: replace(one, turn=partial(_turn_if_affordable, one.turn)) if one.kind is Kind.CHOICE else one
        for name, one in found.items()
    }


@cache
def _of_a_stage(stage: str) -> dict[str, Quantity]:
    return {one.name: one for one in bound_quantities(stage)}


@cache
def _of_a_graph() -> dict[str, Quantity]:
    return {one.name: one for one in chain(graph_quantities(), require_quantities(), size_limit_quantities())}


def _turn_at_the_feeder(turn: Turn, spot: Spot, value: Any) -> Iterator[Spot]:
    nodes = spot.graph.nodes
    for index, feeder in enumerate(nodes):
        if feeder.result == spot.node.source:
            rank = [node for node in nodes if node.source == feeder.result].index(spot.node)
            for turned in turn(replace(spot, index=index), value):
                result = turned.node.result
                readers = [at for at, node in enumerate(turned.graph.nodes) if node.source == result]
                yield from (replace(turned, index=at) for at in readers[rank : rank + 1])


@cache
def _of_the_feeder(quantity: Quantity) -> Quantity:
    return replace(
        quantity,
        name=FEEDER + quantity.name,
        theme="the feeder",
        measure=lambda view: quantity.measure(view.feeder) if view.feeder else None,
        turn=partial(_turn_at_the_feeder, quantity.turn),
    )


def own_quantities(view: View) -> list[Quantity]:
    """Those of the node and of its graph, without its stages and its feeder's."""
    return [*_of_a_node(view.run.solution.spec, type(view.op)).values(), *_of_a_graph().values()]


def _with_stages(view: View) -> list[Quantity]:
    stages = [one for stage in view.stages for one in _of_a_stage(stage).values()]
    return [*_of_a_node(view.run.solution.spec, type(view.op)).values(), *stages]


def all_quantities(view: View) -> list[Quantity]:
    feeders = map(_of_the_feeder, _with_stages(view.feeder)) if view.feeder else ()
    return [*_with_stages(view), *feeders, *_of_a_graph().values()]


def quantity_named(name: str, view: View) -> Quantity | None:
    """None if this node has no such quantity."""
    if name.startswith(FEEDER):
        found = quantity_named(name.removeprefix(FEEDER), view.feeder) if view.feeder else None
        return found and _of_the_feeder(found)
    if TIMES in name:
        names, own = name.split(TIMES), _of_a_node(view.run.solution.spec, type(view.op))
        return product_of(tuple([own[one] for one in names])) if own.keys() >= set(names) else None
    found = _of_a_node(view.run.solution.spec, type(view.op)).get(name) or _of_a_graph().get(name)
    if found is None and (bound := _BOUND.fullmatch(name)):
        return _of_a_stage(bound[1])[name]
    if found is None and (blocks := block_fields(type(view.op))):
        # A stored trigger may name no block, and then means the first.
        return _of_a_node(view.run.solution.spec, type(view.op)).get(blocks[0].prefix + name)
    return found


def measure(name: str, view: View) -> Value | None:
    quantity = quantity_named(name, view)
    return quantity.measure(view) if quantity else None
