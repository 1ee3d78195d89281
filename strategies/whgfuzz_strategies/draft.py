"""A graph that is valid by construction, built by carrying each tensor's interval and shape forward."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from msgspec.structs import replace

from whgfuzz_oracle.authoring import Unmet
from whgfuzz_oracle.bounds import after_check
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Check, Clamp, Graph, GraphBuilder, Require
from whgfuzz_oracle.integers import I64, Shape, Span, clip, hull, magnitude, signed
from whgfuzz_oracle.ops import Operator
from whgfuzz_oracle.rules import ATTESTED_CHANNELS, ATTESTED_DECLARED, ATTESTED_EXTENT
from whgfuzz_oracle.stages import RESULT
from whgfuzz_oracle.values import Case, Decode

from .builders import BUILDERS
from .builders.base import Builder, Site
from .choices import Choices
from .inputs import patterned
from .numbers import I8, I16, U8, long_size
from .own.sample import Standing, standing_of
from .space import Space


class OpenBuilder(GraphBuilder):
    """Its records can be changed after they are added."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes, self.tensors = self._nodes, self._tensors


class Draft:
    """A graph under construction, with the shapes of one decode that it accepts."""

    def __init__(self, c: Choices, space: Space, *, limit_bits: int | None = None) -> None:
        self.c = c
        self.space = space
        self.limit_bits = limit_bits or (64 if not space.acc32 and space.uses(c, "wide", 0.55) else 32)
        self.builder, self.scalars = OpenBuilder(), 0
        self.nodes, self.tensors = self.builder.nodes, self.builder.tensors
        self.spans: list[Span] = []
        self.shapes: list[Shape] = []
        self.input_shapes: list[Shape] = []

    def random_shape(self, reader: Builder) -> Shape:
        c, space = self.c, self.space
        sizes = reader.source_sizes(c)
        if sizes[1] * sizes[2] == 1 and c.chance(0.8):
            sizes[c.integer(1, 2)] = 3
        if space.uses(c, "long-axis", 0.12):
            axis, size = c.integer(0, 2), long_size(c, 320)
            sizes = [size if index == axis else c.integer(1, 2 if size < 40 else 1) for index in range(3)]
        small = "size" in space.avoid
        channels = min(space.max_channels, ATTESTED_CHANNELS) if small else space.max_channels
        extent = min(space.max_extent, ATTESTED_EXTENT) if small else space.max_extent
        return min(sizes[0], channels), min(sizes[1], extent), min(sizes[2], extent)

    def add_input(self, shape: Shape, check: Check | None, declared: tuple[int, int] = (0, 0)) -> int:
        self.spans.append(after_check(I64, check))
        self.shapes.append(shape)
        self.input_shapes.append(shape)
        return self.builder.input(shape[0], check=check, max_h=declared[0], max_w=declared[1])

    def random_input(self, name: str) -> int:
        """An input that suits the operator that will read it."""
        c, space, reader = self.c, self.space, BUILDERS[name]
        shape = self.random_shape(reader)
        check: Check | None = None
        if not reader.takes_unchecked_input or self.limit_bits == 32 or not space.uses(c, "unchecked-input", 0.04):
            check = (Clamp if c.chance(0.15) else Require)(*reader.source_span(c, space, shape[0], self.limit_bits))
        declared = [0, 0]
        if space.uses(c, "declared", 0.35):
            most = ATTESTED_DECLARED if "size" in space.avoid else 1 << 31
            declared = [min(extent + c.integer(0, 2), most) for extent in shape[1:]]
            if space.uses(c, "extent", 0.15):
                declared[c.integer(0, 1)] = 0
        return self.add_input(shape, check, (declared[0], declared[1]))

    def site(self, source: int, result_bits: int) -> Site:
        return Site(self.space, self.spans[source], self.shapes[source], self.limit_bits, result_bits)

    def can_read(self, name: str, source: int) -> bool:
        return BUILDERS[name].can_read(self.site(source, 0))

    def random_op(self, name: str, source: int, *, inner: bool = False) -> Operator:
        """An inner node keeps its result narrow enough for any operator to read."""
        widths = (8, 12, 16, 16, 17, 20) if inner else (8, 12, 16, 16, 24, 32, self.limit_bits - 16, self.limit_bits)
        return BUILDERS[name].build(self.c, self.site(source, self.c.pick(widths)))

    def result_span(self, op: Operator, *sources: int) -> Span:
        return op.stages([self.spans[at] for at in sources], [self.shapes[at][0] for at in sources])[RESULT]

    def add(self, op: Operator, source: int, check: Check | None = None, span: Span | None = None) -> int:
        return self.join(op, [source], check, span)

    def join(self, op: Operator, sources: Sequence[int], check: Check | None = None, span: Span | None = None) -> int:
        self.spans.append(after_check(span or self.result_span(op, *sources), check))
        self.shapes.append(op.result_shape([self.shapes[at] for at in sources]))
        return self.builder.node(op, *sources, check=check)

    def try_node(self, op: Operator, sources: Sequence[int], check: Check | None) -> int | None:
        """None if the node would not load, or would grow large."""
        spans, shapes = [self.spans[at] for at in sources], [self.shapes[at] for at in sources]
        try:
            shape = op.result_shape(shapes)
        except Unmet:
            return None
        stages = op.stages(spans, [channels for channels, _, _ in shapes])
        least = Standing.ACC32 if self.space.acc32 else Standing.ACC64
        is_sized = min(shape) >= 1 and prod(shape) <= 8 * max(*map(prod, self.shapes), 256)
        if not is_sized or standing_of(op, spans, stages) < least:
            return None
        if isinstance(check, Require):
            check = Require(*hull((*check.span, *stages[RESULT])))
        return self.join(op, sources, check, stages[RESULT])

    def grow(self, name: str, source: int, *, inner: bool = False) -> int:
        op = self.random_op(name, source, inner=inner)
        span = self.result_span(op, source)
        return self.add(op, source, self.random_check(span), span)

    def end_with(self, name: str, source: int) -> int:
        """As `grow`, for the last node. Nothing reads it, so only a check needs its interval."""
        op = self.random_op(name, source)
        check = self._check_for(self.result_span(op, source)) if self._wants_a_check() else None
        return self.builder.node(op, source, check=check)

    def random_check(self, span: Span) -> Check | None:
        return self._check_for(span) if self._wants_a_check() else None

    def _wants_a_check(self) -> bool:
        return self.space.uses(self.c, "checks", 0.3)

    def _check_for(self, span: Span) -> Check:
        c, limit = self.c, signed(self.limit_bits)
        lo, hi = span
        if self.limit_bits == 64 and c.chance(0.35):
            cut = (hi - lo) // 8 if self.space.uses(c, "refusals", 0.4) else 0
            return Require(lo + c.integer(0, cut), hi - c.integer(0, cut))
        saturations = [bound for bound in (I8, U8, I16) if lo < 0 < hi and bound[1] < magnitude(span) <= bound[1] * 8]
        if saturations and c.chance(0.5):
            return Clamp(*c.pick(saturations))
        if lo < 0 < hi and c.chance(0.2):
            return Clamp(0, hi)
        cut = (hi - lo) * 3 // 8
        return Clamp(clip(lo + c.integer(-2, cut), (limit[0], hi)), clip(hi - c.integer(-2, cut), (lo, limit[1])))

    def set_check(self, tensor: int, check: Check | None, interval: Span) -> None:
        """`interval` is the tensor's before any check."""
        self.tensors[tensor] = replace(self.tensors[tensor], check=check)
        self.spans[tensor] = after_check(interval, check)

    def finish(self, *outputs: int) -> Graph:
        return self.builder.finish(*outputs, scalars=self.scalars)

    def case(self, *outputs: int, decodes: int = 1) -> Case:
        graph = self.finish(*outputs)
        return Case(encode(graph, self.space.spec), tuple([self.decode(graph) for _ in range(decodes)]))

    def decode(self, graph: Graph) -> Decode:
        return patterned(self.c, graph, self.input_shapes, "uniform")
