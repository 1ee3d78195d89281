"""Passes that drop a node's parameters, or fold them into its input."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from whgfuzz_oracle.arrays import from_array
from whgfuzz_oracle.graph import Node, TensorSpec
from whgfuzz_oracle.integers import I64, Span, clip, hull, magnitude, within
from whgfuzz_oracle.ops import Conv, Elu, Lut16, Operator, Requant, Rq, Sigmoid
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.equivalences import identity
from whgfuzz_strategies.rewriting import Editor, rewrite

from .subject import Subject, descent, required


def _with_op(subject: Subject, node: Node, op: Operator) -> Editor:
    editor = Editor(subject)
    editor.set_op(node.result, op)
    return editor


def _with_mapped_input(subject: Subject, node: Node, op: Operator, change: Callable[[int], int]) -> Iterator[Editor]:
    """The new operator, on an input whose values and range have all been through `change`."""
    editor, check = _with_op(subject, node, op), subject.graph.tensors[node.source].check
    if not subject.is_input(node.source):
        return
    for feed in editor.feeds:
        if node.source in feed:
            data = tuple(map(change, feed[node.source].data))
            if data and not within(hull(data), I64):
                return
            feed[node.source] = Tensor(feed[node.source].shape, data)
    if check:
        lo, hi = hull([clip(change(end), I64) for end in check.span])
        editor.set_check(node.source, replace(check, lo=lo, hi=hi))
    yield editor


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
        editor = _with_op(subject, node, replace(conv, weights=(2,) * conv.out_channels, kernel=(1, 1), groups=1))
        editor.make_input(node.source, TensorSpec(1, ends), [])
        yield editor
        return
    sums = [conv.accumulate(one[node.source], span, stages["partial"]) for one in values]
    editor = _with_op(subject, node, identity("conv", conv.out_channels, conv.requant))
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
        editor = _with_op(subject, node, op)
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
    yield replace(requant, shift=0, rounding=0)
    yield from (replace(requant, rounding=mode) for mode in range(requant.rounding))


@rewrite("conv|rq")
def drop_parameters(subject: Subject, node: Node) -> Iterator[Editor]:
    op = node.op
    assert isinstance(op, Conv | Rq)
    yield from (_with_op(subject, node, replace(op, requant=block)) for block in _simpler_blocks(op.requant))
    if isinstance(op, Conv):
        yield _with_op(subject, node, replace(op, weight_bytes=None))


def _passes_its_source_on(op: Operator) -> bool:
    return isinstance(op, Rq) or (isinstance(op, Conv) and set(op.weights) == {1} and op.terms() == 1)


@rewrite("conv|rq")
def fold_parameters_into_the_input(subject: Subject, node: Node) -> Iterator[Editor]:
    op = node.op
    assert isinstance(op, Conv | Rq)
    block = op.requant
    if not _passes_its_source_on(op):
        return
    if block.pre and len(set(block.pre)) == 1:
        bias, unbiased = block.pre[0], replace(block, pre=None, bias_bytes=None)
        yield from _with_mapped_input(subject, node, replace(op, requant=unbiased), lambda x: x + bias)
    elif isinstance(factor := block.multiplier, int) and not block.pre:
        unscaled = replace(block, multiplier=None, multiplier_bytes=None)
        yield from _with_mapped_input(subject, node, replace(op, requant=unscaled), lambda x: x * factor)
        # The product's remainder is what rounding sees.
        modulus = 2 << max(block.shifts)
        yield from _with_mapped_input(
            subject, node, replace(op, requant=unscaled), lambda x: x * factor % modulus - modulus * (x * factor < 0)
        )


def _lowered(parameter: int | tuple[int, ...], change: Callable[[int], int]) -> int | tuple[int, ...]:
    return change(parameter) if isinstance(parameter, int) else tuple(map(change, parameter))


def _scaled_pairs(subject: Subject, node: Node, op: Conv | Rq, bits: int) -> Iterator[Editor]:
    def down(value: int) -> int:
        return value >> bits

    block = replace(op.requant, shift=_lowered(op.requant.shift, lambda shift: shift - bits))
    if block.multiplier is not None:
        yield _with_op(subject, node, replace(op, requant=replace(block, multiplier=_lowered(block.multiplier, down))))
    block = replace(block, pre=block.pre and tuple(map(down, block.pre)))
    yield from _with_mapped_input(subject, node, replace(op, requant=block), down)
    if isinstance(op, Conv) and not _passes_its_source_on(op):
        yield _with_op(subject, node, replace(op, requant=block, weights=tuple(map(down, op.weights))))


@rewrite("conv|rq[shift>0]")
def move_a_value_with_its_shift(subject: Subject, node: Node) -> Iterator[Editor]:
    op = node.op
    assert isinstance(op, Conv | Rq)
    least = min(op.requant.shifts)
    for bits in dict.fromkeys([least, least - 1, least - 2, *descent(least)]):
        if bits > 0:
            yield from _scaled_pairs(subject, node, op, bits)


@rewrite("conv|rq")
def move_a_factor_with_its_input(subject: Subject, node: Node) -> Iterator[Editor]:
    op = node.op
    assert isinstance(op, Conv | Rq)
    block = op.requant
    if isinstance(op, Conv):
        negated = replace(op, weights=tuple([-weight for weight in op.weights]))
        yield from _with_mapped_input(subject, node, negated, lambda x: -x)
        for bits in descent(2 * magnitude(hull(op.weights)).bit_length()):
            smaller = replace(op, weights=tuple([weight >> bits for weight in op.weights]))
            yield from _with_mapped_input(subject, node, smaller, (1 << bits).__mul__)
    if block.multiplier is not None and not block.pre:
        flipped = replace(block, multiplier=_lowered(block.multiplier, lambda factor: -factor))
        yield from _with_mapped_input(subject, node, replace(op, requant=flipped), lambda x: -x)
        for bits in 32, 16:
            smaller_block = replace(block, multiplier=_lowered(block.multiplier, bits.__rrshift__))
            yield from _with_mapped_input(subject, node, replace(op, requant=smaller_block), (1 << bits).__mul__)


@rewrite("sigmoid|elu[in_frac>0]")
def move_a_value_with_its_fraction(subject: Subject, node: Node) -> Iterator[Editor]:
    op = node.op
    assert isinstance(op, Sigmoid | Elu)
    for bits in op.in_frac, *descent(op.in_frac):
        yield from _with_mapped_input(subject, node, replace(op, in_frac=op.in_frac - bits), bits.__rrshift__)


def _one_segment(op: Lut16, index: int) -> tuple[Lut16, Callable[[int], int]]:
    """A table of that segment alone, and the map that stretches inputs over it."""
    start = (index << op.step) - 32768
    domain: Span = (-40000, 40000)
    table = replace(op, step=16, table=op.table[index : index + 2])
    return table, lambda x: clip((x - start << 16 - op.step) - 32768, domain)


@rewrite("lut16")
def coarsen_the_table(subject: Subject, node: Node) -> Iterator[Editor]:
    op, values = node.op, subject.computed()
    assert isinstance(op, Lut16)
    if op.step < 16:
        if values:
            index = min(op.locate(int(values[0][node.source].flat[0]))[0], len(op.table) - 2)
            yield from _with_mapped_input(subject, node, *_one_segment(op, index))
        lo, hi = hull(op.table)
        for table in (lo, hi), (hi, lo), op.table[-2:], op.table[:2], (lo, hi, lo), (hi, lo, hi):
            yield _with_op(subject, node, replace(op, step=18 - len(table), table=table))
        for bits in 16 - op.step, *descent(16 - op.step):
            yield _with_op(subject, node, replace(op, step=op.step + bits, table=op.table[:: 1 << bits]))
    yield _with_op(subject, node, replace(op, entry_bytes=None))
    yield from (_with_op(subject, node, replace(op, rounding=mode)) for mode in range(op.rounding))
