"""Other nodes of a node's operator. A table or packed weights that are cached under too short a key pass among them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from msgspec.structs import replace

from whgfuzz_strategies.equivalences import IDENTITIES, identity

from .quantity import NO, Quantity, flag
from .spot import Spot
from .view import View, source_as_input, view_at

PEER = "peer"


def _peers(at: Spot | View) -> list[int]:
    return [index for index, node in enumerate(at.graph.nodes) if node.op.name == at.op.name and index != at.index]


def beside_its_feeder(spot: Spot) -> Iterator[Spot]:
    """If a peer feeds the node, that one becomes an output, and the node gets the same values from an input."""
    source = spot.node.source
    is_fed_by_a_peer = any(spot.graph.nodes[index].result == source for index in _peers(spot))
    if not (is_fed_by_a_peer and (stand_in := source_as_input(spot))):
        return
    editor, (spec, values) = spot.edit(), stand_in
    editor.tensors.append(spec)
    fed = len(editor.tensors) - 1
    editor.make_input(fed, spec, values)
    editor.set_source(spot.node.result, fed)
    editor.outputs = list(dict.fromkeys([*editor.outputs, source]))
    yield from spot.after(editor)


def _turn_peer(spot: Spot, word: str) -> Iterator[Spot]:
    """Each peer gives way to another operator that passes its source on."""
    names = [name for name in IDENTITIES if name in spot.spec.built_in_names and name != spot.op.name]
    if word != NO or not names:
        return
    spot = next(beside_its_feeder(spot), spot)
    editor = spot.edit()
    for peer in (spot.graph.nodes[index] for index in _peers(spot)):
        editor.set_node(peer.result, identity(names[-1], editor.tensors[peer.source].channels), [peer.source])
    yield from spot.after(editor)


def peer_quantity() -> Quantity:
    return flag(PEER, "the wiring", lambda view: bool(_peers(view)), _turn_peer)


def _turned_with_its_peers(quantity: Quantity, spot: Spot, turned: Spot, value: Any) -> Iterator[Spot]:
    view = view_at(spot) if _peers(spot) and len(turned.graph.nodes) == len(spot.graph.nodes) else None
    if view is None:
        return
    old, together = quantity.measure(view), turned
    for index in _peers(spot):
        if quantity.measure(View(view.run, index)) == old:
            together = next(iter(quantity.turn(replace(together, index=index), value)), together)
    if together.program != turned.program and len(together.graph.nodes) == len(turned.graph.nodes):
        yield replace(together, index=turned.index)


def _turn_also_with_peers(quantity: Quantity, spot: Spot, value: Any) -> Iterator[Spot]:
    ways = iter(quantity.turn(spot, value))
    for first in islice(ways, 1):
        yield first
        yield from _turned_with_its_peers(quantity, spot, first, value)
    yield from ways


def shared_with_peers(quantity: Quantity) -> Quantity:
    """Its second way turns the peers that have the same value too, so that they still share a key."""
    return replace(quantity, turn=partial(_turn_also_with_peers, quantity))
