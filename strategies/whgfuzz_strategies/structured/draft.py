"""A layer draft whose inputs, weights, tables and blocks have structure."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from whgfuzz_oracle.arrays import Array, hull_of, to_array, values_of
from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.field_types import ArrayOf
from whgfuzz_oracle.graph import Clamp
from whgfuzz_oracle.integers import I32, I64, Shape, Span, hull, magnitude, within
from whgfuzz_oracle.ops import Operator, Requant
from whgfuzz_oracle.requant import BLOCK_PARAMETERS
from whgfuzz_oracle.stages import RESULT

from ..choices import Choices
from ..layered.layer_draft import LayerDraft
from ..layered.outlines import Ceilings, Layer
from ..layered.scaling import Style
from ..layered.steering import Steer
from ..layered.tensors import Spread, random_array
from ..numbers import I8, I16, U8
from ..space import Space
from .activations import as_in_a_model, suited
from .alphabets import ALPHABETS, ends
from .forms import Form, layer_of, plain_block
from .textures import MOST_MAGNITUDE, Textures

# The ranges of a source and of weights for which runtimes pack bits or nibbles, and those that they just cannot pack.
_PACKED = (
    ((-1, 1), (-1, 1)), ((-1, 1), (-1, 1)), ((0, 1), (-1, 1)), ((0, 1), (0, 1)), (I8, (-1, 1)), (U8, (-2, 2)),
    (I8, (-8, 8)), (U8, (-8, 8)), (U8, (0, 16)), ((0, 15), (-8, 7)), ((0, 16), I8), ((0, 256), I8), ((-128, 128), I8),
    (I8, (-128, 128)), (I16, (-32768, 32768)),
)  # fmt: skip
_WORK_OF_A_NODE = 1 << 18
_SCALES, _BIASES = ("multiplier", "shift"), ("pre", "post")


class StructuredDraft(LayerDraft):
    def __init__(self, c: Choices, space: Space, work: int, ceilings: Ceilings) -> None:
        super().__init__(c, space, work, ceilings)
        self._textures = Textures(c)
        self._packed = c.pick(_PACKED) if c.chance(0.25) else None
        # A kernel may need the same of its weights and of its source. Packed bits have only two values.
        self._alphabets = [c.pick(ALPHABETS)] if c.chance(0.25) else ALPHABETS
        if self._packed and self._packed[0][1] == 1 and c.chance(0.6):
            self._alphabets = [ends]
        # Of the node that is being added.
        self._plain_block: Requant | None = None
        self._is_pooling = False

    def _textured(self, shape: tuple[int, ...], span: Span) -> Array:
        return self._textures.array(shape, span, self.c.pick(self._alphabets))

    def _usual_span(self) -> Span:
        return self._packed[0] if self._packed else super()._usual_span()

    def weight_span(self, steer: Steer) -> Span:
        packed = self._packed
        return steer.span("weight", lambda: packed[1]) if packed else super().weight_span(steer)

    def input_values(self, shape: Shape, span: Span) -> Array:
        is_narrow = magnitude(span) <= MOST_MAGNITUDE
        return self._textured(shape, span).ravel() if is_narrow else super().input_values(shape, span)

    def _weights_within(self, layer: Layer, steer: Steer, span: Span) -> Array:
        if self._is_pooling:
            return np.repeat(random_array(self.c, 1, (1, max(span[1], 1))), layer.out_channels * layer.terms)
        if magnitude(span) <= MOST_MAGNITUDE:
            weights = self._textured((layer.out_channels, layer.source[0] // layer.groups, *layer.kernel), span)
            if steer.allows_span("weight", (int(weights.min()), int(weights.max()))):
                return weights
        return super()._weights_within(layer, steer, span)

    def _block(self, style: Style, steer: Steer, spreads: Sequence[Spread], bound: int) -> Requant:
        if self._plain_block:
            return self._plain_block
        c, block = self.c, super()._block(style, steer, spreads, bound)
        lists = {name: values for name in BLOCK_PARAMETERS if isinstance(values := getattr(block, name), tuple)}
        # A multiplier means little under another channel's shift, so the two change together.
        if names := [name for name in c.pick(((), _SCALES, _SCALES, _BIASES)) if name in lists]:
            kept, is_idle = self._textures.some(len(spreads)), names[0] in _BIASES and c.chance(0.5)
            for name in names:
                other = 0 if is_idle else lists[name][0]
                lists[name] = tuple([value if is_kept else other for value, is_kept in zip(lists[name], kept)])
        odd = self._textures.odd_one(len(spreads))
        for name in [name for name in lists if name != "shift" and c.chance(0.2)]:
            old, far = lists[name][odd], c.pick((1, -1)) * min(2 * bound + 999, I32[1])
            lists[name] = (
                *lists[name][:odd],
                far if name in _BIASES else c.pick((-old, -old, 0)),
                *lists[name][odd + 1 :],
            )
        return replace(block, **lists)

    def random_op(self, name: str, source: int, *, inner: bool = False) -> Operator:
        op = as_in_a_model(self.c, super().random_op(name, source, inner=inner), self.spans[source])
        if source in self.data and self.c.chance(0.4):
            op, values = suited(self.c, op, to_array(self.data[source]))
            self.feed(source, np.clip(values, *self.spans[source]).ravel())
        return op

    def _texture_the_last_node(self) -> None:
        """A spec's own search has made its arrays, and its inputs if they are new."""
        node = self.nodes[-1]
        arrays = {name: getattr(node.op, name) for name, type_ in node.op.fields() if isinstance(type_, ArrayOf)}
        changes = {
            name: values_of(self._textured((len(values),), span))
            for name, values in arrays.items()
            if values and magnitude(span := hull(hull_of(values))) <= MOST_MAGNITUDE
        }
        op = replace(node.op, **changes)
        stages = op.stages([self.spans[at] for at in node.sources], [self.shapes[at][0] for at in node.sources])
        if stages.unmet is None and within(stages[RESULT], I64):
            self.nodes[-1] = replace(node, op=op)
            check = self.tensors[node.result].check
            self.set_check(node.result, check if isinstance(check, Clamp) else None, stages[RESULT])
        for source in node.sources:
            if source in self.data:
                self.feed(source, self.input_values(self.shapes[source], self.spans[source]))

    def add_form(self, name: str, form: Form, source: int | None, *, inner: bool) -> int:
        """Only a spec's operator may be given no source. Gives the result."""
        c, steer = self.c, self.steer(name)
        if source is None or name in self.space.spec.own_names:
            result = self.grow_steered(name, source, steer, inner=inner)
            self._texture_the_last_node()
            return result
        shape, has_a_block = self.shapes[source], name in ("conv", BARE_BLOCK)
        layer = layer_of(c, form, shape, min(_WORK_OF_A_NODE, self.space.work // 8)) if name == "conv" else None
        is_plain, self._is_pooling = has_a_block and c.chance(form.plain_share), "pooling" in form.filters
        if is_plain:
            self._plain_block = plain_block(c, layer.out_channels if layer else shape[0], self.spans[source])
        if layer:
            result = self.add_layer(source, layer, steer, self.weight_span(steer), self.style(steer, inner))
        else:
            result = self.grow_steered(name, source, steer, inner=inner)
        self._plain_block, self._is_pooling = None, False
        if (is_plain or not has_a_block) and c.chance(0.85):
            # Most passes stop at a check other than a rectifier.
            lo, hi = interval = self.result_span(self.nodes[-1].op, source)
            self.set_check(result, Clamp(0, hi) if lo < 0 < hi and c.chance(0.2) else None, interval)
        return result
