"""Coincidences and lifetimes: what an optimiser or a memory planner looks for, and chance never draws.

Each move adds to any graph, the results of earlier moves included.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import values_of
from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.graph import Check, Clamp, Graph, Node, Require, node_of
from whgfuzz_oracle.integers import clip, hull, signed, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.values import Case

from ..choices import Choices, shuffled
from ..equivalences import IDENTITIES, identity
from ..space import Space
from .graphs import SMALL_WORK, add_reader, case_from, draft_of, grow_graph, most_nodes
from .layer_draft import LayerDraft
from .near_copies import nearly_equal
from .outlines import Ceilings
from .scaling import spread_after, spread_within
from .steering import Unmeetable

MOST_NODES = 30


class Tangle:
    def __init__(self, draft: LayerDraft, outputs: Sequence[int]) -> None:
        self.c, self.draft, self.outputs = draft.c, draft, list(outputs)
        self._identities = [
            name for name in IDENTITIES if name in draft.space.ops and name in draft.space.spec.built_in_names
        ]

    def _node(self) -> Node:
        """Mostly a recent one, so that moves stack."""
        return self.c.pick(self.draft.nodes[-3:] if self.c.chance(0.5) else self.draft.nodes)

    def _tensor(self) -> int:
        node = self._node()
        return node.result if self.c.chance(0.7) else self.c.pick(node.sources)

    def _check(self, tensor: int) -> Check | None:
        return self.draft.tensors[tensor].check

    def _read(self, tensor: int) -> int:
        return add_reader(self.draft, tensor, same_shape=self.c.chance(0.75)) or tensor

    def _use(self, tensor: int) -> None:
        """It becomes an output, feeds a node whose result does, both, or neither."""
        fate = self.c.pick(("output", "output", "read", "read", "read", "both", "twice", "none"))
        if fate in ("output", "both"):
            self.outputs.append(tensor)
        for _ in range({"read": 1, "both": 1, "twice": 2}.get(fate, 0)):
            self.outputs.append(self._read(tensor))

    def _take_over(self, old: int, new: int) -> None:
        """Some of the old tensor's readers read the new one, if that holds nothing that they do not expect."""
        draft, feeding = self.draft, {new}
        for _ in draft.nodes:
            feeding.update(*[node.sources for node in draft.nodes if node.result in feeding])
        readers = [at for at, node in enumerate(draft.nodes) if old in node.sources and node.result not in feeding]
        if not (
            readers and draft.shapes[old] == draft.shapes[new] and within(draft.spans[new], draft.spans[old])
        ) or self.c.chance(0.3):
            self._use(new)
            return
        for at in shuffled(self.c, readers)[: self.c.integer(1, len(readers))]:
            node = draft.nodes[at]
            draft.nodes[at] = node_of(
                node.op, [new if source == old else source for source in node.sources], node.result
            )

    def _copy(self, node: Node, op: Operator | None = None, sources: Sequence[int] = ()) -> int | None:
        result = self.draft.try_node(op or node.op, sources or node.sources, self._check(node.result))
        if result is not None:
            self.draft.spreads[result] = self.draft.spread(node.result)
        return result

    def _scaled(self, tensor: int, block: Requant, check: Check | None = None) -> int:
        """A node that only applies the block. The tensor itself if there can be none."""
        if not self._identities:
            return tensor
        channels = self.draft.shapes[tensor][0]
        op = identity(self.c.pick([*self._identities, self._identities[-1]]), channels, block)
        if isinstance(op, Conv) and channels <= 16 and self.c.chance(0.6):
            op = _dense_identity(op, self.c.pick((1, 1, 3)))
        result = self.draft.try_node(op, [tensor], check)
        if result is None:
            return tensor
        self.draft.spreads[result] = spread_within(
            spread_after(block, [self.draft.spread(tensor)] * channels), self.draft.spans[result]
        )
        return result

    def _near(self, node: Node) -> Operator:
        channels = [self.draft.shapes[at][0] for at in node.sources]
        return nearly_equal(self.c, node.op, channels, self.draft.scalars)

    def equal_sibling(self) -> None:
        node = self._node()
        if (twin := self._copy(node)) is not None:
            self._take_over(node.result, twin)
            self._use(node.result)

    def nearly_equal_sibling(self) -> None:
        node = self._node()
        if self.c.chance(0.3):
            twin = self.draft.try_node(
                node.op, node.sources, self._related_check(node.result) if self.c.chance(0.7) else None
            )
        else:
            twin = self._copy(node, self._near(node))
        if twin is not None:
            self._use(twin)
            self._use(node.result)

    def equal_chain(self) -> None:
        last = self._node()
        first = next((node for node in self.draft.nodes if node.result in last.sources), last)
        twin = self._copy(first, self._near(first) if self.c.chance(0.3) else None)
        # A near copy may have another number of channels, which the next node's parameters would not fit.
        if twin is not None and first is not last and self.draft.shapes[twin][0] == self.draft.shapes[first.result][0]:
            twin = self._copy(
                last,
                self._near(last) if self.c.chance(0.3) else None,
                [twin if at == first.result else at for at in last.sources],
            )
        if twin is not None:
            self._use(twin)
            self._use(last.result)

    def shared_constants(self) -> None:
        """The same node, or nearly, on another tensor, which may be its own result."""
        node, draft = self._node(), self.draft
        alike = [
            at
            for at, shape in enumerate(draft.shapes)
            if shape[0] == draft.shapes[node.source][0] and at != node.source
        ]
        other = self.c.pick(alike) if alike and self.c.chance(0.85) else self._new_input(node.source)
        if (
            twin := self._copy(node, self._near(node) if self.c.chance(0.4) else None, [other, *node.other_sources])
        ) is not None:
            self._use(twin)
            self._use(node.result)

    def _new_input(self, like: int) -> int:
        return self.draft.input_of(self.draft.shapes[like], self.draft.spans[like])

    def identity(self) -> None:
        c, tensor = self.c, self._tensor()
        zeros, shift = (0,) * self.draft.shapes[tensor][0], c.pick((1, 7, 14, 30))
        blocks = [
            Requant(),
            Requant(),
            Requant(multiplier=1),
            Requant(pre=zeros),
            Requant(multiplier=1 << shift, shift=shift, rounding=c.integer(0, 2)),
        ]
        # These only look like one.
        blocks += [
            Requant(post=(*zeros[1:], 1)),
            Requant(multiplier=(1 << shift) - 1, shift=shift),
            Requant(multiplier=-1),
            Requant(multiplier=(*[1] * len(zeros[1:]), 2)),
        ]
        self._take_over(
            tensor, self._scaled(tensor, c.pick(blocks), self._related_check(tensor) if c.chance(0.3) else None)
        )

    def inverses(self) -> None:
        """In one order they cancel, and in the other, or with a clamp between, they do not."""
        c, tensor = self.c, self._tensor()
        shift, biases = c.integer(1, 6), tuple(c.integers(self.draft.shapes[tensor][0], -99, 99))
        first, second = shuffled(c, c.pick((
            (Requant(multiplier=1 << shift), Requant(shift=shift, rounding=c.integer(0, 2))),
            (Requant(post=biases), Requant(pre=tuple([-bias for bias in biases]))),
            (Requant(multiplier=-1), Requant(multiplier=-1)),
            (Requant(shift=shift, rounding=c.integer(0, 2)), Requant(shift=c.integer(1, 3), rounding=c.integer(0, 2))),
        )))  # fmt: skip
        between = self._scaled(tensor, first, self._related_check(tensor) if c.chance(0.3) else None)
        self._take_over(tensor, self._scaled(between, second))
        if c.chance(0.3):
            self._use(between)

    def _related_check(self, tensor: int) -> Check:
        """Equal to the tensor's range, inside it, around it, across one end, or clear of it."""
        c, (lo, hi), spread = self.c, self.draft.spans[tensor], self.draft.spread(tensor)
        low, high = (clip(spread.mean + sign * (spread.deviation + 1), (lo, hi)) for sign in (-1, 1))
        spans = (
            (lo, hi),
            (low, high),
            (low, high),
            (lo + 1, hi),
            (lo, hi - 1),
            (lo - 9, hi + 9),
            (low, hi + 9),
            (lo - 9, high),
        )
        start, end = (
            clip(end, signed(self.draft.limit_bits))
            for end in hull(c.pick((*spans, (0, hi), (hi + 3, hi + 9), (lo - 9, lo - 3))))
        )
        return (
            Require(lo, hi)
            if self.draft.limit_bits == 64 and not self.draft.space.acc32 and c.chance(0.15)
            else Clamp(start, end)
        )

    def checks_in_a_row(self) -> None:
        tensor = latest = self._tensor()
        for _ in range(self.c.integer(1, 2)):
            latest = self._scaled(latest, Requant(), self._related_check(latest))
        self._take_over(tensor, latest)

    def pair_to_fuse(self) -> None:
        """A conv with no block of its own, and a node that could become that block."""
        c, draft, source = self.c, self.draft, self._tensor()
        if "conv" not in draft.space.ops or not draft.can_read("conv", source):
            return
        bare = draft.steer("conv").copy()
        with suppress(Unmeetable):
            if c.chance(0.6):
                bare.pin("shift", 0)
                bare.pin("multiplier", 1)
                bare.words |= {"check": ("none",), "bias": ("none", "none", "pre")}
        inner = draft.grow_steered("conv", source, bare, inner=True, same_shape=c.chance(0.7))
        if BARE_BLOCK in draft.space.ops and draft.can_read(BARE_BLOCK, inner) and c.chance(0.7):
            self._use(draft.grow_steered(BARE_BLOCK, inner, draft.steer(BARE_BLOCK), inner=True))
        else:
            self._use(self._read(inner))
        if c.chance(0.25):
            self._use(inner)

    def another_reader(self) -> None:
        self._use(self._read(self._tensor()))

    def late_reader(self) -> None:
        self.outputs.append(self._read(self.c.integer(0, len(self.draft.shapes) // 2)))

    def unread_result(self) -> None:
        """Or a chain of them, each read only by the next."""
        tensor = self._read(self._tensor())
        while self.c.chance(0.3):
            tensor = self._read(tensor)

    def _refuse_somewhere(self, outputs: Collection[int]) -> None:
        """A require that most decodes fail, by choice on a tensor that no output needs."""
        draft, needed = self.draft, set(outputs)
        for _ in draft.nodes:
            needed.update(*[node.sources for node in draft.nodes if node.result in needed])
        unchecked = [node.result for node in draft.nodes if self._check(node.result) is None]
        if unchecked:
            tensor = self.c.pick([at for at in unchecked if at not in needed] or unchecked)
            lo, hi = span = draft.spans[tensor]
            middle = clip(draft.spread(tensor).mean, span)
            draft.set_check(tensor, self.c.pick((Require(middle, hi), Require(lo, middle))), span)

    def longer_chain(self) -> None:
        latest = tensor = self._tensor()
        for _ in range(self.c.integer(2, 3)):
            latest = self._read(latest)
        if tensor in self.outputs and self.c.chance(0.7):
            self.outputs.remove(tensor)
        self.outputs.append(latest)

    def constant_tensor(self) -> None:
        tensor = self._tensor()
        value, biases = self.draft.spread(tensor).mean, tuple(self.c.integers(self.draft.shapes[tensor][0], -9, 9))
        block, check = self.c.pick(((Requant(), Clamp(value, value)), (Requant(multiplier=0, post=biases), None)))
        self._use(self._scaled(tensor, block, check))

    def other_output(self) -> None:
        tensor = self._tensor() if self.c.chance(0.9) else self._new_input(self._tensor())
        self.outputs = (
            [other for other in self.outputs if other != tensor] if tensor in self.outputs else [*self.outputs, tensor]
        )

    def grow_to(self, nodes: int) -> Graph:
        # Each graph has its own few kinds of move, so that those meet each other often.
        moves = shuffled(self.c, _MOVES)[: self.c.pick((2, 3, 5, 8, len(_MOVES)))]
        for _ in range(3 * nodes):
            self.c.pick(moves)(self)
            if len(self.draft.nodes) >= nodes:
                break
        outputs = shuffled(self.c, sorted(set(self.outputs))) or [self.draft.nodes[-1].result]
        if not self.draft.space.acc32 and self.draft.space.uses(self.c, "refusals", 0.08):
            self._refuse_somewhere(outputs)
        return in_some_order(self.c, self.draft.finish(*outputs))


_MOVES = (
    Tangle.equal_sibling, Tangle.equal_sibling, Tangle.nearly_equal_sibling, Tangle.nearly_equal_sibling,
    Tangle.equal_chain, Tangle.shared_constants, Tangle.shared_constants, Tangle.identity, Tangle.inverses,
    Tangle.checks_in_a_row, Tangle.pair_to_fuse, Tangle.pair_to_fuse, Tangle.another_reader, Tangle.late_reader,
    Tangle.unread_result, Tangle.longer_chain, Tangle.constant_tensor, Tangle.other_output,
)  # fmt: skip


def _dense_identity(conv: Conv, size: int) -> Conv:
    weights = np.zeros((conv.out_channels, conv.out_channels, size, size), np.int64)
    weights[:, :, size // 2, size // 2] = np.eye(conv.out_channels, dtype=np.int64)
    return replace(conv, weights=values_of(weights), groups=1, kernel=(size, size), pad=(size // 2, size // 2))


def in_some_order(c: Choices, graph: Graph) -> Graph:
    """Each node after its sources: the oldest that is ready, the newest, or any. Lifetimes differ with the order."""
    by_result = {node.result: node for node in graph.nodes}
    sorter = TopologicalSorter({node.result: [at for at in node.sources if at in by_result] for node in graph.nodes})
    sorter.prepare()
    order, ready, style = [], list[int](), c.pick(("oldest", "oldest", "newest", "any"))
    while sorter.is_active():
        ready += sorted(sorter.get_ready())
        at = {"oldest": ready.index(min(ready)), "newest": -1}.get(style, c.integer(0, len(ready) - 1))
        order.append(by_result[result := ready.pop(at)])
        sorter.done(result)
    return replace(graph, nodes=tuple(order))


def tangled_case(c: Choices, space: Space) -> Case:
    """Raises Unmeetable."""
    is_large = c.chance(0.1) and space.work > 8 * SMALL_WORK
    ceilings = (
        Ceilings(40, 40, 20, 20)
        if is_large
        else Ceilings(*c.pick(((4, 4, 3, 4), (4, 4, 3, 4), (9, 9, 4, 6), (17, 17, 2, 4))))
    )
    if space.max_extent < 4:
        ceilings = Ceilings(space.max_channels, space.max_channels, 2, space.max_extent)
    draft = draft_of(LayerDraft, c, space, 8 * SMALL_WORK if is_large else SMALL_WORK, ceilings)
    draft.patterns = ("uniform",)
    tangle = Tangle(draft, grow_graph(draft, 3))
    nodes = min(draft.c.pick((3, 4, 5, 6, 6, 8, 8, 10, 12, 16, 22, MOST_NODES - 3)), most_nodes(space))
    return case_from(draft, tangle.grow_to(nodes))
