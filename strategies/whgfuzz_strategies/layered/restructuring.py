"""Structural mutation: one change to a graph's sizes, ranges or wiring, with all that follows repaired."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import array_of, resized, to_array, values_of
from whgfuzz_oracle.bounds import after_check
from whgfuzz_oracle.graph import Check, Clamp, Graph, Require
from whgfuzz_oracle.integers import I64, Shape, clip, hull
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.values import Case, Decode

from ..choices import Choices
from ..fitting import fitted
from ..space import Space
from .graphs import SMALL_WORK, case_from, draft_of
from .layer_draft import LayerDraft
from .near_copies import nearly_equal
from .outlines import Ceilings, draw_window
from .steering import Steer
from .tangles import Tangle
from .tensors import SOURCE_SPANS


class Parent(NamedTuple):
    """A graph that loads, with a decode that it accepts."""

    graph: Graph
    decode: Decode


def _near_size(c: Choices, size: int, least: int = 1) -> int:
    options = (
        size + 1,
        size - 1,
        size + c.integer(2, 8),
        size - c.integer(2, 8),
        size * 2,
        size // 2,
        size + 8 - size % 8,
    )
    return c.pick([option for option in options if option >= least])


def _changed_conv(c: Choices, conv: Conv, channels: int) -> Conv:
    """Its weights no longer fit it, and are mended afterwards."""
    name = c.pick(("kernel", "stride", "pad", "out_channels", "groups", "window"))
    if name == "window":
        kernel, stride, pad = draw_window(c, Steer())
        return replace(conv, kernel=kernel, stride=stride, pad=pad)
    if name == "out_channels":
        return replace(conv, out_channels=conv.groups * _near_size(c, conv.out_channels // conv.groups))
    if name == "groups":
        return replace(conv, groups=c.pick([count for count in (1, 2, 3, 4, 8, 16, channels) if channels % count == 0]))
    height, width = getattr(conv, name)
    other = max(c.pick((height, width)) + c.pick((1, 1, -1, 2)), 0 if name == "pad" else 1)
    return replace(conv, **{name: c.pick(((other, other), (other, width), (height, other)))})


def _mended_conv(old: Conv, wanted: Conv, source: Shape) -> Conv:
    channels, groups = source[0], wanted.groups
    filters = wanted.out_channels
    if channels % groups:
        was_depthwise = old.terms() == prod(old.kernel)
        groups = channels if was_depthwise else gcd(groups, channels)
        filters = groups * max(filters // wanted.groups, 1) if was_depthwise else filters
    filters += -filters % groups
    height, width = (min(size, extent + 2 * pad) for size, extent, pad in zip(wanted.kernel, source[1:], wanted.pad))
    weights = resized(
        array_of(old.weights).reshape(old.out_channels, -1, *old.kernel), (filters, channels // groups, height, width)
    )
    block = old.requant.selecting([channel % old.out_channels for channel in range(filters)])
    return replace(
        wanted, weights=values_of(weights), out_channels=filters, groups=groups, kernel=(height, width), requant=block
    )


class Rebuilder:
    """Copies graphs into a draft, node by node, each made to suit what now comes before it."""

    def __init__(self, draft: LayerDraft) -> None:
        self.c, self.draft = draft.c, draft

    def _input(self, parent: Parent, index: int, change: str | None) -> int:
        c, entry, given = self.c, parent.graph.inputs[index], parent.decode.inputs[index]
        check, shape = parent.graph.tensors[entry.tensor].check, list(given.shape)
        if change == "range":
            lo, hi = after_check(I64, check)
            options = (
                c.pick(SOURCE_SPANS),
                (lo - 1, hi),
                (lo, hi + 1),
                (lo + 1, hi),
                (lo // 2, hi // 2),
                (lo * 2, hi * 2),
                (0, hi),
            )
            check = type(check or Require(0, 0))(*[clip(end, I64) for end in hull(c.pick(options))])
        elif change:
            axis = 0 if change == "channels" else c.integer(1, 2)
            shape[axis] = _near_size(c, shape[axis])
        channels, height, width = shape
        tensor = self.draft.add_input((channels, height, width), check, (entry.max_h and height, entry.max_w and width))
        if change != "range" and c.chance(0.7):
            self.draft.feed(tensor, np.clip(resized(to_array(given), shape), *self.draft.spans[tensor]))
        return tensor

    def _node(self, old: Operator, wanted: Operator, sources: Sequence[int], check: Check | None) -> int:
        draft = self.draft
        if isinstance(old, Conv) and isinstance(wanted, Conv):
            op: Operator | None = _mended_conv(old, wanted, draft.shapes[sources[0]])
        else:
            op = fitted(wanted, [draft.shapes[at][0] for at in sources], draft.scalars, {})
        if op and (result := draft.try_node(op, sources, check)) is not None:
            return result
        source = sources[0] if draft.can_read(old.name, sources[0]) else None
        return draft.grow_steered(old.name, source, draft.steer(old.name), inner=True)

    def copy(self, parent: Parent, change: str | None = None, fed_by: int | None = None) -> list[int]:
        """Makes one change of this kind. `fed_by` is a tensor to stand for the first input. Gives the outputs."""
        c, graph, draft = self.c, parent.graph, self.draft
        new: dict[int, int] = {}
        chosen_input = c.integer(0, len(graph.inputs) - 1) if change in ("range", "channels", "extent") else None
        for index, entry in enumerate(graph.inputs):
            if index == 0 and fed_by is not None:
                new[entry.tensor] = fed_by
            else:
                new[entry.tensor] = self._input(parent, index, change if index == chosen_input else None)
        convs = [node for node in graph.nodes if isinstance(node.op, Conv)]
        chosen = c.pick(convs if convs and change == "node" and c.chance(0.8) else graph.nodes)
        for node in graph.nodes:
            op, sources, check = node.op, [new[at] for at in node.sources], graph.tensors[node.result].check
            channels = [draft.shapes[at][0] for at in sources]
            if node is chosen and change == "drop" and len(graph.nodes) > 1:
                new[node.result] = sources[0]
                continue
            if node is chosen and change == "node":
                op = (
                    _changed_conv(c, op, channels[0])
                    if isinstance(op, Conv)
                    else nearly_equal(c, op, channels, draft.scalars)
                )
            elif node is chosen and change == "rewire":
                sources[c.integer(0, len(sources) - 1)] = c.integer(0, len(draft.shapes) - 1)
            elif node is chosen and change == "check":
                check = None if check and c.chance(0.4) else Clamp(*c.pick(SOURCE_SPANS))
            new[node.result] = self._node(node.op, op, sources, check)
        return list(dict.fromkeys(new[tensor] for tensor in graph.outputs))


_CHANGES = (
    *["node"] * 6,
    "channels",
    "channels",
    "extent",
    "extent",
    "range",
    "range",
    "check",
    "rewire",
    "drop",
    "splice",
    "splice",
    "tangle",
    "tangle",
)


def restructured(c: Choices, space: Space, parent: Parent, other: Parent) -> Case:
    """`other` may be spliced on. Raises Unmeetable."""
    draft = draft_of(LayerDraft, c, space, max(space.work >> 7, SMALL_WORK), Ceilings(64, 64, 16, 16))
    draft.scalars, draft.limit_bits = max(parent.graph.scalars, other.graph.scalars), 32 if space.acc32 else 64
    rebuilder, c = Rebuilder(draft), draft.c
    change = c.pick(_CHANGES)
    outputs = rebuilder.copy(parent, change)
    if change == "splice":
        joint = c.pick(outputs) if c.chance(0.7) else c.integer(0, len(draft.shapes) - 1)
        outputs = [
            *[tensor for tensor in outputs if tensor != joint or c.chance(0.3)],
            *rebuilder.copy(other, fed_by=joint),
        ]
    if change == "tangle":
        return case_from(draft, Tangle(draft, outputs).grow_to(len(draft.nodes) + c.integer(1, 6)))
    return case_from(draft, draft.finish(*dict.fromkeys(outputs)))
