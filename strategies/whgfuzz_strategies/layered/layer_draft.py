"""A draft whose nodes have the sizes of real layers, and that knows roughly what each tensor holds."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from math import isqrt, prod

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import Array, values_of
from whgfuzz_oracle.bounds import after_check
from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.field_types import Integer
from whgfuzz_oracle.graph import Check, Clamp, Graph, Require
from whgfuzz_oracle.integers import I64, Shape, Span, clip, magnitude, signed, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv, spans_of_sums, weight_sums
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.stages import RESULT
from whgfuzz_oracle.values import ELEMENT_WORK, Decode, Tensor

from ..builders import BUILDERS
from ..builders.base import Site
from ..builders.blocks import random_requant
from ..choices import Choices
from ..draft import Draft
from ..equivalences import identity
from ..inputs import decode_of
from ..numbers import I16, random_span
from ..own.growth import grow_own, on_new_inputs, wish_in
from ..own.sample import Own
from ..own.search import large_sample
from ..space import Space
from .adjusting import feeding, keeping_shape, steered
from .outlines import Ceilings, Layer, draw_layer, draw_layer_on, draw_shape
from .scaling import Style, check_for, draw_style, scaling_block, spread_after, spread_within
from .steering import Steer, Unmeetable, steer_within
from .tensors import EXTREMES, PATTERNS, SOURCE_SPANS, WEIGHT_SPANS, Spread, random_array, spread_of, spread_over

# This keeps a wild pattern from filling the memory.
_MOST_WORK = 1 << 30
# A spec's own arithmetic runs in Python, at about this many times the cost of an element elsewhere.
_OWN_SLOWNESS = 12


class LayerDraft(Draft):
    """`work` is what one node may cost. Each input and each list of weights follows one of `patterns`."""

    def __init__(self, c: Choices, space: Space, work: int, ceilings: Ceilings) -> None:
        super().__init__(c, space, limit_bits=32 if space.acc32 or (not space.aim and c.chance(0.5)) else 64)
        self.work, self.ceilings = work, ceilings
        self.patterns: Sequence[str] = EXTREMES if c.chance(0.1) else PATTERNS
        self.spreads: dict[int, Spread] = {}
        self.data: dict[int, Tensor] = {}

    def steer(self, name: str) -> Steer:
        return steer_within(self.space, name)

    def spread(self, tensor: int) -> Spread:
        return self.spreads.get(tensor) or spread_over(self.spans[tensor])

    def add_input(self, shape: Shape, check: Check | None, declared: tuple[int, int] = (0, 0)) -> int:
        _check_affordable(ELEMENT_WORK * prod(shape))
        tensor = super().add_input(shape, check, declared)
        self.feed(tensor, self.input_values(shape, self.spans[tensor]))
        return tensor

    def input_values(self, shape: Shape, span: Span) -> Array:
        return random_array(self.c, prod(shape), span, self.c.pick(self.patterns))

    def feed(self, tensor: int, values: Array) -> None:
        self.data[tensor] = Tensor(self.shapes[tensor], values_of(values))
        self.spreads[tensor] = spread_of(values)

    def _usual_span(self) -> Span:
        c = self.c
        lo, hi = c.pick(SOURCE_SPANS)
        if c.chance(0.08):
            # A machine type less its zero point, or with one end moved by one.
            zero = c.pick((1, -1, c.integer(-127, 127), c.integer(1, 254)))
            lo, hi = c.pick(
                ((lo - zero, hi - zero), (-abs(zero), 255 - abs(zero)), (lo - 1, hi), (lo, hi + 1), (lo + 1, hi))
            )
        elif c.chance(0.06):
            return random_span(c, 3, c.pick((16, self.limit_bits - 16)))
        return clip(lo, signed(self.limit_bits)), clip(hi, signed(self.limit_bits))

    def source_span(self, steer: Steer) -> Span:
        return steer.span("source", self._usual_span)

    def input_of(self, shape: Shape, span: Span) -> int:
        c, declared = self.c, (0, 0)
        if self.space.uses(c, "declared", 0.25):
            declared = shape[1], shape[2]
        return self.add_input(shape, (Clamp if c.chance(0.1) else Require)(*span), declared)

    def can_read(self, name: str, source: int) -> bool:
        steer, (channels, height, width) = self.steer(name), self.shapes[source]
        is_sized = channels in steer["in_channels"] and height in steer["in_height"] and width in steer["in_width"]
        if not (is_sized and steer.allows_span("source", self.spans[source])):
            return False
        if name in self.space.spec.own_names:
            return True
        return magnitude(self.spans[source]).bit_length() < self.limit_bits - 7 and super().can_read(name, source)

    def grow_steered(
        self, name: str, source: int | None, steer: Steer, *, inner: bool, same_shape: bool = False
    ) -> int:
        """Reads the source, or with none a new input of its own size. Gives the result."""
        c = self.c
        if inner and "conv" in self.space.ops and self.space.aim.domain:
            steer = feeding(steer, self.steer("conv"))
        if name in self.space.spec.own_names:
            return self._grow_own(Own(self.space.spec, name), source, steer, inner)
        if name == "conv":
            if source is None:
                layer = draw_layer(c, steer, self.work, self.ceilings)
                _check_affordable(layer.work)
                source = self.input_of(layer.source, self.source_span(steer))
            else:
                layer = self._layer_on(source, steer, same_shape)
            return self.add_layer(source, layer, steer, self.weight_span(steer), self.style(steer, inner))
        if source is None:
            shape, span = draw_shape(c, steer, self.work // ELEMENT_WORK, self.ceilings), self.source_span(steer)
            if not BUILDERS[name].can_read(Site(self.space, span, shape, self.limit_bits, 0)):
                span = steer.span("source", lambda: I16)
            source = self.input_of(shape, span)
        if name == BARE_BLOCK:
            spreads = [self.spread(source)] * self.shapes[source][0]
            return self.add_scaled(identity(name, 1), source, steer, self.style(steer, inner), spreads)
        op = steered(c, self.random_op(name, source, inner=True), steer, [self.shapes[source][0]], self.scalars)
        return self.add(op, source, self._check_on(self.result_span(op, source), steer))

    def _layer_on(self, source: int, steer: Steer, same_shape: bool) -> Layer:
        shape = self.shapes[source]
        if same_shape:
            with suppress(Unmeetable):
                steer = keeping_shape(self.c, steer, shape[0])
        layer = draw_layer_on(self.c, steer, self.work, self.ceilings, shape)
        _check_affordable(layer.work)
        return layer

    def style(self, steer: Steer, inner: bool) -> Style:
        return draw_style(self.c, steer, inner=inner, may_require=self.limit_bits == 64 and not self.space.acc32)

    def weight_span(self, steer: Steer) -> Span:
        return steer.span("weight", lambda: self.c.pick(WEIGHT_SPANS))

    def _weights(self, layer: Layer, steer: Steer, span: Span, source: Span) -> Array:
        """They attain both ends of their range, which is narrowed or widened to suit the accumulator's."""
        c, bits = self.c, steer["acc_bits"]
        each = max(magnitude(source), 1) * layer.terms
        if bits.lo > 1 and (needed := (3 << min(bits.lo, 64) - 2) // each + 1) > magnitude(span) // 2:
            span = steer.span("weight", lambda: (clip(-needed * 2, I64), clip(needed * 2, I64)))
        room = signed(min(bits.hi, self.limit_bits))[1] // each
        if room < 1:
            # The source fills the accumulator, so each filter can pass on one value at most.
            chosen = np.array(c.integers(layer.out_channels, 0, layer.terms - 1))
            return np.where(np.arange(layer.terms) == chosen[:, None], np.int64(1), np.int64(0))
        span = clip(span[0], (-room, room)), clip(span[1], (-room, room))
        return self._weights_within(layer, steer, span).reshape(layer.out_channels, -1)

    def _weights_within(self, layer: Layer, steer: Steer, span: Span) -> Array:
        c, pattern = self.c, self.c.pick(self.patterns)
        weights = random_array(c, layer.out_channels * layer.terms, span, pattern)
        if pattern not in EXTREMES or not steer.allows_span("weight", (int(weights.min()), int(weights.max()))):
            start = c.integer(0, weights.size - 1)
            weights[[start - 1, start]] = span
        return weights

    def add_layer(self, source: int, layer: Layer, steer: Steer, weight_span: Span, style: Style) -> int:
        weights, (mean, deviation) = self._weights(layer, steer, weight_span, self.spans[source]), self.spread(source)
        conv = Conv(
            weights=values_of(weights),
            out_channels=layer.out_channels,
            kernel=layer.kernel,
            stride=layer.stride,
            pad=layer.pad,
            groups=layer.groups,
        )
        # Terms of a kernel that lies mostly in the padding add nothing.
        inside_it = prod(min(size, extent) for size, extent in zip(layer.kernel, layer.source[1:]))
        typical = spread_of(weights)
        size = isqrt((typical.mean**2 + typical.deviation**2) * layer.terms * inside_it // prod(layer.kernel))
        sums = weight_sums(weights)
        spreads = [Spread((up + down) * mean * inside_it // prod(layer.kernel), size * deviation) for up, down in sums]
        return self.add_scaled(
            conv, source, steer, style, spreads, spans_of_sums(sums, conv.seen_span(self.spans[source]))
        )

    def _block(self, style: Style, steer: Steer, spreads: Sequence[Spread], bound: int) -> Requant:
        return scaling_block(self.c, style, steer, spreads, bound, signed(self.limit_bits)[1])

    def add_scaled(
        self,
        op: Operator,
        source: int,
        steer: Steer,
        style: Style,
        spreads: Sequence[Spread],
        sums: Sequence[Span] = (),
    ) -> int:
        """Gives the operator its block. `sums` are its accumulators' intervals, if they are not the source's."""
        sums = sums or [self.spans[source]] * len(spreads)
        limit = signed(self.limit_bits)[1]
        block = self._block(style, steer, spreads, max(map(magnitude, sums)))
        stages = block.stages_for(sums)
        if not all(within(stages[name], (-limit - 1, limit)) for name in ("acc+pre", "q", RESULT)):
            site = self.site(source, 16)
            stages = (block := random_requant(self.c, site, sums)).stages_for(sums)
        spread = spread_after(block, spreads)
        result = self.add(replace(op, requant=block), source, check_for(style, stages[RESULT], spread), stages[RESULT])
        self.spreads[result] = spread_within(spread, self.spans[result])
        return result

    def _check_on(self, interval: Span, steer: Steer) -> Check | None:
        usual = self.random_check(interval) if self.c.chance(0.6) else None
        if not steer.allows_span("result", after_check(interval, usual)):
            return Clamp(*steer.span("result", lambda: interval))
        name = steer.word(self.c, "check", usual.name if usual else "none")
        if name == "clamp":
            return usual if isinstance(usual, Clamp) else Clamp(*interval)
        return Require(*interval) if name == "require" else None

    def _grow_own(self, own: Own, source: int | None, steer: Steer, inner: bool) -> int:
        c = self.c
        numbers = [name for name, type_ in own.kind.fields() if isinstance(type_, Integer) and name in steer.numbers]
        fields = {name: steer.draw(c, name, lambda: c.integer(0, 40)) for name in numbers}
        wish = replace(wish_in(self, inner), fields=fields)
        if "sources" in steer.numbers:
            counts = [count for count in own.source_counts if count in steer["sources"]]
            wish = replace(wish, sources=c.pick(counts or own.source_counts))
        if source is not None:
            result = grow_own(self, own, source, inner=inner, wish=wish)
        else:
            shape = draw_shape(c, steer, self.work // (_OWN_SLOWNESS * ELEMENT_WORK), self.ceilings)
            spans = [self.source_span(steer)] if c.chance(0.7) or steer.numbers else []
            result = on_new_inputs(self, large_sample(c, own, replace(wish, spans=spans), shape))
        self._steer_the_last_node(steer)
        return result

    def _steer_the_last_node(self, steer: Steer) -> None:
        node = self.nodes[-1]
        if steer.numbers or steer.words:
            op = steered(self.c, node.op, steer, [self.shapes[at][0] for at in node.sources], self.scalars)
            stages = op.stages([self.spans[at] for at in node.sources], [self.shapes[at][0] for at in node.sources])
            if stages.unmet is None and within(stages[RESULT], I64):
                self.nodes[-1] = replace(node, op=op)
                self.set_check(node.result, self._check_on(stages[RESULT], steer), stages[RESULT])

    def first_decode(self, graph: Graph) -> Decode:
        return decode_of(self.c, graph, [self.data[entry.tensor] for entry in graph.inputs])


def _check_affordable(work: int) -> None:
    if work > _MOST_WORK:
        raise Unmeetable("a node of such sizes is past the limits on work")
