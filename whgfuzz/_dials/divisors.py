"""A spec's operator may need its channels to be a multiple of a field, or of its square. Then the two turn together."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.model import load
from whgfuzz_strategies.fitting import fitted

from .quantity import Quantity
from .sizes import CHANNELS, MOST_SIZE, pattern_field, set_channels, size_quantity, with_source_channels
from .spot import Spot
from .view import View

# The name of a field that parts the channels.
GROUPS = "groups"
_MOST_STEPS = 64


def _loads(spot: Spot) -> bool:
    try:
        return (case := spot.case()) is not None and bool(load(case.graph, spot.spec))
    except Refusal:
        return False


def _needs_other_channels(spot: Spot, ways: list[Spot]) -> bool:
    return spot.op.name in spot.spec.own_names and not any(map(_loads, ways)) and _loads(spot)


def _with_field_and_channels(spot: Spot, name: str, value: int, count: int) -> Iterator[Spot]:
    editor, old = spot.edit(), spot.source_channels
    op = fitted(spot.op, [count if has == old[0] else has for has in old], spot.graph.scalars, {name: value})
    alike = {source for source, has in zip(spot.node.sources, old) if has == old[0]}
    if op and all(set_channels(spot, editor, source, count) for source in alike):
        editor.set_op(spot.node.result, op)
        yield from spot.after(editor)


def with_field(name: str, spot: Spot, value: int) -> Iterator[Spot]:
    """If it does not suit the channels, they are scaled with it."""
    ways, old = list(spot.with_fields(**{name: value})), getattr(spot.op, name)
    yield from ways
    if min(old, value) > 0 and _needs_other_channels(spot, ways):
        for power in 1, 2:
            count, rest = divmod(spot.source_channels[0] * value**power, old**power)
            if not rest and count <= MOST_SIZE:
                yield from _with_field_and_channels(spot, name, value, count)


def _with_channels(spot: Spot, count: int) -> Iterator[Spot]:
    """If that count does not suit the fields, the next that does, going on in the same direction."""
    ways = list(with_source_channels(spot, count))
    yield from ways
    if _needs_other_channels(spot, ways):
        step = 1 if count > spot.source_channels[0] else -1
        counts = (one for one in range(count + step, count + step * _MOST_STEPS, step) if 1 <= one <= MOST_SIZE)
        suited = (one for one in counts if fitted(spot.op, [one] * len(spot.node.sources), spot.graph.scalars, {}))
        further = (way for one in suited for way in with_source_channels(spot, one) if _loads(way))
        yield from islice(further, 1)


def _group_channels(view: View) -> int | None:
    groups = getattr(view.op, GROUPS)
    return view.graph.tensors[view.node.source].channels // groups if groups > 0 else None


def _turn_group_channels(spot: Spot, count: int) -> Iterator[Spot]:
    total = count * getattr(spot.op, GROUPS)
    return with_source_channels(spot, total) if 1 <= total <= MOST_SIZE else iter(())


def channel_quantities(*, has_groups: bool) -> Iterator[Quantity]:
    """Of any operator but conv."""
    yield size_quantity("in_channels", CHANNELS, pattern_field("in_channels"), _with_channels)
    yield size_quantity("channels", CHANNELS, pattern_field("channels"), _with_channels, is_derived=True)
    if has_groups:
        yield size_quantity("group_in_channels", CHANNELS, _group_channels, _turn_group_channels, is_derived=True)
