"""Passes that drop a node's parameters, or fold them into its input."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array
from whgfuzz_oracle.field_types import ArrayOf, Integer, Rounding, Width
from whgfuzz_oracle.graph import Node, TensorSpec
from whgfuzz_oracle.integers import I64, clip, hull, magnitude, within
from whgfuzz_oracle.ops import Conv, Operator, Requant
from whgfuzz_oracle.stages import Stages
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.equivalences import identity
from whgfuzz_strategies.own.search import block_stage
from whgfuzz_strategies.reading import sizing_fields
from whgfuzz_strategies.rewriting import Editor, rewrite

from .subject import Subject, descent, required


def with_op(subject: Subject, node: Node, op: Operator) -> Editor:
    editor = Editor(subject)
    editor.set_op(node.result, op)
    return editor


def with_mapped_input(
    subject: Subject, node: Node, op: Operator, change: Callable[[int], int], source: int | None = None
) -> Iterator[Editor]:
    """The new operator, on an input whose values and range have all been through `change`. By default, its first."""
    source = node.source if source is None else source
    editor, check = with_op(subject, node, op), subject.graph.tensors[source].check
    if not subject.is_input(source):
        return
    for feed in editor.feeds:
        if source in feed:
            data = tuple(map(change, feed[source].data))
            if data and not within(hull(data), I64):
                return
            feed[source] = Tensor(feed[source].shape, data)
    if check:
        lo, hi = hull([clip(change(end), I64) for end in check.span])
        editor.set_check(source, replace(check, lo=lo, hi=hi))
    yield editor


class _Placed(NamedTuple):
    """A block in its node. `source` is the tensor that its accumulator is, or else the node's first."""

    subject: Subject
    node: Node
    name: str
    block: Requant
    source: int
    reads_its_source: bool

    def op_with(self, block: Requant) -> Operator:
        return replace(self.node.op, **{self.name: block})

    def replaced(self, block: Requant) -> Editor:
        return with_op(self.subject, self.node, self.op_with(block))

    def mapped(self, block: Requant, change: Callable[[int], int]) -> Iterator[Editor]:
        return with_mapped_input(self.subject, self.node, self.op_with(block), change, self.source)


def _blocks_of(subject: Subject, node: Node) -> Iterator[_Placed]:
    op, stages = node.op, subject.stages_of(node) if subject.has_result_bounds(node) else Stages()
    for index, (name, block) in enumerate(op.blocks().items()):
        acc = stages.get(block_stage(op, name, "acc"))
        # Where several sources have one interval, blocks most likely take them in order.
        sources = [source for source in (*node.sources[index:], *node.sources) if subject.interval(source) == acc]
        is_read = set(op.weights) == {1} and op.terms() == 1 if isinstance(op, Conv) else bool(sources)
        yield _Placed(subject, node, name, block, next(iter(sources), node.source), is_read)


@rewrite("conv")
def fold_the_dot_product(subject: Subject, node: Node) -> Iterator[Editor]:
    conv, values, span = node.op, subject.computed(), subject.interval(node.source)
    assert isinstance(conv, Conv)
    if values is None or span is None:
        return
    stages = conv.bounds_under_kernel(conv.seen_span(span))
    if not within(stages["acc"], I64):
        # No input can hold it, but a weight of 2 on half of it can.
        ends = required((stages["acc"][0] // 2, -(-stages["acc"][1] // 2)))
        editor = with_op(subject, node, replace(conv, weights=(2,) * conv.out_channels, kernel=(1, 1), groups=1))
        editor.make_input(node.source, TensorSpec(1, ends), [])
        yield editor
        return
    sums = [conv.accumulate(one[node.source], span, stages["partial"]) for one in values]
    editor = with_op(subject, node, identity("conv", conv.out_channels, conv.requant))
    editor.make_input(node.source, TensorSpec(conv.out_channels, required(stages["acc"])), list(map(from_array, sums)))
    yield editor


def _fewer_terms(weights: tuple[int, ...], data: tuple[int, ...]) -> Iterator[tuple[list[int], list[int]]]:
    """Shorter weights and values with about the same bounds or the same sum."""
    pairs = list(zip(weights, data))
    by_sign = [[pair for pair in pairs if pair[0] * sign > 0] for sign in (1, -1)]
    merged = [(sum(w for w, _ in side), max((x for _, x in side), key=abs)) for side in by_sign if side]
    for chosen in merged[:1], merged[1:], merged:
        if chosen:
            yield [weight for weight, _ in chosen], [value for _, value in chosen]
    # A long sum needs fewer terms when each is the largest, and fewer still at the top of the unsigned type.
    weight, value = max(weights, key=abs), max(data, key=abs)
    unsigned_top = (2 << (abs(value) - 1).bit_length()) - 1
    for count in [len(weights) - cut for cut in descent(len(weights))] if len(weights) > 8 else ():
        yield [weight] * count, [value] * count
        if value and unsigned_top <= I64[1] and count <= len(weights) * 3 // 4 + 1:
            yield [abs(weight) - 1 | 1] * count, [unsigned_top] * count


@rewrite("conv[channels=1]")
def merge_terms(subject: Subject, node: Node) -> Iterator[Editor]:
    conv, span = node.op, subject.interval(node.source)
    assert isinstance(conv, Conv)
    if span is None or len(subject.decodes) > 1 or not subject.is_input(node.source):
        return
    values = subject.computed()
    data = tuple(values[0][node.source].ravel().tolist()) if values else (span[1],) * conv.terms()
    if len(data) != conv.terms() or len(data) < 2:
        return
    flat = replace(conv, kernel=(1, 1), stride=(1, 1), pad=(0, 0))
    options = [
        (replace(flat, weights=tuple(weights)), (len(fewer), 1, 1), fewer)
        for weights, fewer in _fewer_terms(conv.weights, data)
    ]
    # Where only the number of terms matters, padding can stand in for all but one or two of the values.
    row = replace(flat, kernel=(1, len(data)), pad=(0, (len(data) - 1) // 2), weights=(1,) * len(data))
    options.append((row, (1, 1, 2 - len(data) % 2), [max(span, key=abs)] * (2 - len(data) % 2)))
    for op, shape, fed in options:
        editor = with_op(subject, node, op)
        seen = conv.seen_span(span)
        spec = TensorSpec(shape[0], required(seen if within(hull(fed), seen) else hull([0, *fed])))
        editor.make_input(node.source, spec, [Tensor(shape, tuple(fed))])
        yield editor


def _simpler_blocks(requant: Requant) -> Iterator[Requant]:
    yield Requant()
    yield replace(requant, pre=None, post=None, bias_bytes=None)
    unscaled = replace(requant, multiplier=None, multiplier_bytes=None)
    yield unscaled
    if requant.multipliers:
        bits = magnitude(hull(requant.multipliers)).bit_length()
        yield replace(unscaled, shift=max(min(requant.shifts) - bits, 0))
        yield replace(unscaled, shift=0)
    yield replace(requant, multiplier_bytes=None)
    yield replace(requant, bias_bytes=None)
    for name in "multiplier", "shift":
        if isinstance(values := getattr(requant, name), tuple):
            yield from (replace(requant, **{name: value}) for value in list(dict.fromkeys(values))[:3])
    # Where channels need only differ, a shift says so in one byte each.
    for values in requant.multipliers, requant.biases:
        if len(set(values)) > 1:
            yield Requant(shift=tuple([1 if value == values[0] else 0 for value in values]))
    yield replace(requant, shift=0, rounding=0)
    yield from (replace(requant, rounding=mode) for mode in range(requant.rounding))


@rewrite("*")
def drop_parameters(subject: Subject, node: Node) -> Iterator[Editor]:
    op = node.op
    for placed in _blocks_of(subject, node):
        yield from map(placed.replaced, _simpler_blocks(placed.block))
    for _, type_ in op.fields():
        if isinstance(type_, ArrayOf) and type_.width_field:
            yield with_op(subject, node, replace(op, **{type_.width_field: None}))


def _folded_into_the_input(placed: _Placed) -> Iterator[Editor]:
    block = placed.block
    if block.pre and len(set(block.pre)) == 1:
        bias = block.pre[0]
        yield from placed.mapped(replace(block, pre=None, bias_bytes=None), lambda x: x + bias)
    elif isinstance(factor := block.multiplier, int) and not block.pre:
        unscaled = replace(block, multiplier=None, multiplier_bytes=None)
        yield from placed.mapped(unscaled, lambda x: x * factor)
        # The product's remainder is what rounding sees. It keeps the product's sign.
        modulus = 2 << max(block.shifts)
        yield from placed.mapped(unscaled, lambda x: x * factor % modulus - (modulus if x * factor < 0 else 0))


@rewrite("*")
def fold_parameters_into_the_input(subject: Subject, node: Node) -> Iterator[Editor]:
    for placed in _blocks_of(subject, node):
        if placed.reads_its_source:
            yield from _folded_into_the_input(placed)


def _shifted_up(bits: int) -> Callable[[int], int]:
    return lambda value: value << bits


def _shifted_down(bits: int) -> Callable[[int], int]:
    return lambda value: value >> bits


def _lowered(parameter: int | tuple[int, ...], change: Callable[[int], int]) -> int | tuple[int, ...]:
    return change(parameter) if isinstance(parameter, int) else tuple(map(change, parameter))


def _scaled_pairs(placed: _Placed, bits: int) -> Iterator[Editor]:
    down = _shifted_down(bits)
    op, block = placed.node.op, replace(placed.block, shift=_lowered(placed.block.shift, lambda shift: shift - bits))
    if block.multiplier is not None:
        yield placed.replaced(replace(block, multiplier=_lowered(block.multiplier, down)))
    block = replace(block, pre=block.pre and tuple(map(down, block.pre)))
    yield from placed.mapped(block, down)
    if isinstance(op, Conv) and not placed.reads_its_source:
        yield with_op(placed.subject, placed.node, replace(op, requant=block, weights=tuple(map(down, op.weights))))


@rewrite("*[shift>0]")
def move_a_value_with_its_shift(subject: Subject, node: Node) -> Iterator[Editor]:
    for placed in _blocks_of(subject, node):
        least = min(placed.block.shifts)
        for bits in dict.fromkeys([least, least - 1, least - 2, *descent(least)]):
            if bits > 0:
                yield from _scaled_pairs(placed, bits)


@rewrite("*")
def move_a_factor_with_its_input(subject: Subject, node: Node) -> Iterator[Editor]:
    if isinstance(op := node.op, Conv):
        negated = replace(op, weights=tuple([-weight for weight in op.weights]))
        yield from with_mapped_input(subject, node, negated, lambda x: -x)
        for bits in descent(2 * magnitude(hull(op.weights)).bit_length()):
            smaller = replace(op, weights=tuple([weight >> bits for weight in op.weights]))
            yield from with_mapped_input(subject, node, smaller, _shifted_up(bits))
    for placed in _blocks_of(subject, node):
        block = placed.block
        if block.multiplier is not None and not block.pre:
            flipped = replace(block, multiplier=_lowered(block.multiplier, lambda factor: -factor))
            yield from placed.mapped(flipped, lambda x: -x)
            for bits in 32, 16:
                smaller_block = replace(block, multiplier=_lowered(block.multiplier, _shifted_down(bits)))
                yield from placed.mapped(smaller_block, _shifted_up(bits))


@rewrite("*")
def move_a_value_with_a_field(subject: Subject, node: Node) -> Iterator[Editor]:
    """A small field may count the fractional bits of the input."""
    for name, type_ in node.op.fields():
        is_a_count = isinstance(type_, Integer) and not isinstance(type_, Width | Rounding)
        if is_a_count and name not in sizing_fields(type(node.op)) and 0 < (value := getattr(node.op, name)) < 128:
            for bits in value, *descent(value):
                yield from with_mapped_input(
                    subject, node, replace(node.op, **{name: value - bits}), _shifted_down(bits)
                )
