"""Ranges and checks, the values in a decode, and what a node's arithmetic makes of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from math import isqrt
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from whgfuzz_oracle.arrays import array_of, hull_of, values_of
from whgfuzz_oracle.bounds import after_check, analyse
from whgfuzz_oracle.field_types import ArrayOf
from whgfuzz_oracle.graph import Check, Clamp, Graph, Require
from whgfuzz_oracle.integers import I64, U64_MAX, Span, hull, signed, signed_bits, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.choices import Choices
from whgfuzz_strategies.layered.tensors import random_array
from whgfuzz_strategies.rewriting import Program

from .blocks import block_fields
from .fields import entries_of
from .lists import Numbers, list_quantities, scaled, zero_run_quantity
from .quantity import NO, NONE, YES, Kind, Quantity, flag
from .spot import Spot
from .view import View, view_at

_RANGES, _VALUES, CHECKING = "the ranges", "the input values", "the checks"
# The highest value of the source's interval less the lowest. A table or a zero point needs it small.
SOURCE_RANGE = "source_range"
_CHECKS: dict[str, type[Clamp | Require]] = {"clamp": Clamp, "require": Require}
_ANYTHING = -(1 << 200), 1 << 200


def _check_of(graph: Graph, tensor: int) -> Check | None:
    return graph.tensors[tensor].check


def _is_input(spot: Spot, tensor: int) -> bool:
    return any(entry.tensor == tensor for entry in spot.graph.inputs)


def _interval(spot: Spot, tensor: int) -> Span | None:
    if _is_input(spot, tensor):
        return after_check(I64, _check_of(spot.graph, tensor))
    return analyse(spot.graph).intervals.get(tensor)


def _with_range(spot: Spot, tensor: int, ends: Sequence[int]) -> Iterator[Spot]:
    """Values that lay within the old range stay within the new one."""
    span, old = hull(ends), _check_of(spot.graph, tensor)
    if not within(span, I64):
        return
    editor = spot.edit()
    editor.set_check(
        tensor, replace(old, lo=span[0], hi=span[1]) if old else (Require if tensor in editor.inputs else Clamp)(*span)
    )
    for feed in editor.feeds:
        if tensor in feed and feed[tensor].data and within(hull(hull_of(feed[tensor].data)), after_check(I64, old)):
            feed[tensor] = Tensor(feed[tensor].shape, values_of(np.clip(array_of(feed[tensor].data), *span)))
    yield from spot.after(editor)


def _turn_range_end(side: str, end: int, spot: Spot, value: int) -> Iterator[Spot]:
    tensor = getattr(spot.node, side)
    check = _check_of(spot.graph, tensor)
    if span := (check.span if check else _interval(spot, tensor)):
        yield from _with_range(spot, tensor, (min(span[0], value), value) if end else (value, max(span[1], value)))


def moved(spot: Spot, by: int) -> Iterator[Spot]:
    """The source's range and its values, all by one amount. Only an input can be moved."""
    editor, tensor = spot.edit(), spot.node.source
    if not (_is_input(spot, tensor) and (check := _check_of(spot.graph, tensor))):
        return
    editor.set_check(tensor, replace(check, lo=check.lo + by, hi=check.hi + by))
    reached = [check.lo + by, check.hi + by]
    for feed in editor.feeds:
        if tensor in feed and feed[tensor].data:
            feed[tensor] = Tensor(feed[tensor].shape, tuple([value + by for value in feed[tensor].data]))
            reached += hull(feed[tensor].data)
    if within(hull(reached), I64):
        yield from spot.after(editor)


def _source_range(view: View) -> int | None:
    least, most = view.number("source_min"), view.number("source_max")
    return None if least is None or most is None else most - least


def _turn_source_range(spot: Spot, width: int) -> Iterator[Spot]:
    if span := _interval(spot, spot.node.source):
        for ends in (span[0], span[0] + width), (span[1] - width, span[1]):
            yield from _with_range(spot, spot.node.source, ends)


def _scale_range(spot: Spot, bits: int) -> Iterator[Spot]:
    if span := _interval(spot, spot.node.source):
        yield from _with_range(spot, spot.node.source, scaled(span, bits))


def _turn_range_bits(spot: Spot, bits: int) -> Iterator[Spot]:
    if span := _interval(spot, spot.node.source):
        yield from _with_range(spot, spot.node.source, signed(bits) if span[0] < 0 else (0, (1 << bits) - 1))


def _turn_check(side: str, spot: Spot, word: str) -> Iterator[Spot]:
    """A new check changes no value. The widest comes first, since a tight clamp would hide a wrong one."""
    tensor = getattr(spot.node, side)
    old = _check_of(spot.graph, tensor)
    if word == NONE:
        yield from spot.with_check(tensor, None)
    elif span := (old.span if old else _interval(spot, tensor)):
        for ends in [span] if old else [I64, span]:
            yield from spot.with_check(tensor, _CHECKS[word](*ends))


def _root(spot: Spot) -> int:
    """The input that the node's first source comes from."""
    tensor = spot.node.source
    for node in reversed(spot.graph.nodes):
        if node.result == tensor:
            tensor = node.source
    return tensor


def _fed(spot: Spot) -> Sequence[int] | None:
    feeds = spot.edit().feeds
    return feeds[-1][_root(spot)].data if feeds and _root(spot) in feeds[-1] else None


def _write_fed(spot: Spot, values: list[int]) -> Iterator[Spot]:
    """The range grows to hold the new values if it held the old ones."""
    if not within(hull(values), I64):
        return
    editor, tensor = spot.edit(), _root(spot)
    old, check = editor.feeds[-1][tensor], _check_of(spot.graph, tensor)
    editor.feeds[-1][tensor] = Tensor(old.shape, tuple(values))
    if check and within(hull(hull_of(old.data)), check.span):
        lo, hi = hull([*values, *check.span])
        editor.set_check(tensor, replace(check, lo=lo, hi=hi))
    yield from spot.after(editor)


def _ends(array: NDArray[Any] | None) -> Span | None:
    return None if array is None else (int(array.min()), int(array.max()))


FED = Numbers(_VALUES, lambda view: _ends(view.source), _fed, _write_fed)


def _given_values(view: View) -> NDArray[Any] | None:
    return None if view.feeder or view.source is None else view.source.ravel()


def _write_scalars(spot: Spot, values: list[int]) -> Iterator[Spot]:
    *earlier, last = spot.program.decodes
    if within(hull(values), I64):
        yield replace(spot, program=Program(spot.graph, (*earlier, replace(last, scalars=tuple(values)))))


_SCALARS = Numbers(
    "the scalars",
    lambda view: view.run.decode.scalars if view.run.decode else None,
    lambda spot: spot.program.decodes[-1].scalars if spot.program.decodes else None,
    _write_scalars,
)


def _lists_in(spot: Spot) -> Iterator[Numbers]:
    yield from (entries_of(name, type_) for name, type_ in spot.op.fields() if isinstance(type_, ArrayOf))
    for block in block_fields(type(spot.op)):
        yield from (block.multipliers, block.biases)


def _rescaled(spot: Spot, bits: int, *, is_a_bound: bool) -> Iterator[Spot]:
    """One of the factors of the node's arithmetic, times about 2^bits."""
    for by in bits, bits + (1 if bits > 0 else -1):
        if is_a_bound:
            yield from _scale_range(spot, by)
        for numbers in [*([] if is_a_bound else [FED]), *_lists_in(spot)]:
            if values := numbers.held(spot):
                yield from islice(numbers.write(spot, scaled(values, by)), 2)


def _stage_quantities(name: str, span_of: Callable[[View], Span | None], *, is_a_bound: bool) -> Iterator[Quantity]:
    def of(summary: Callable[[Span], int]) -> Callable[[View], int | None]:
        return lambda view: summary(span) if (span := span_of(view)) else None

    def turn(measure: Callable[[View], int | None], in_bits: bool, spot: Spot, wanted: int) -> Iterator[Spot]:
        view = view_at(spot)
        if view and (now := measure(view)) is not None:
            bits = wanted - now if in_bits else abs(wanted).bit_length() - abs(now).bit_length()
            yield from _rescaled(spot, bits or (1 if abs(wanted) > abs(now) else -1), is_a_bound=is_a_bound)

    theme = _RANGES if is_a_bound else _VALUES
    for suffix, summary in ("bits", signed_bits), ("max", max), ("min", min):
        measure, in_bits = of(summary), suffix == "bits"
        yield Quantity(
            f"{name}_{suffix}",
            Kind.NUMBER,
            theme,
            measure,
            partial(turn, measure, in_bits),
            span=(1, 200) if in_bits else _ANYTHING,
            is_derived=True,
            is_of_values=True,
        )


def bound_quantities(stage: str) -> Iterator[Quantity]:
    """Of a stage's interval at load."""
    return _stage_quantities(f"{stage}_bound", lambda view: view.stages.get(stage), is_a_bound=True)


def _rounds(test: Callable[[Any, Any, Any], Any], view: View) -> bool | None:
    if view.roundings is None:
        return None if view.source is None else False
    dividends, divisors, rests = view.roundings
    return bool(test(dividends, rests, divisors).any())


_ROUNDINGS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "tie": lambda dividends, rests, divisors: 2 * rests == divisors,
    "inexact": lambda dividends, rests, divisors: rests != 0,
    "negative_tie": lambda dividends, rests, divisors: (2 * rests == divisors) & (dividends < 0),
    "positive_tie": lambda dividends, rests, divisors: (2 * rests == divisors) & (dividends > 0),
    "even_tie": lambda dividends, rests, divisors: 2 * (dividends % (2 * divisors)) == divisors,
    "odd_tie": lambda dividends, rests, divisors: 2 * (dividends % (2 * divisors)) == 3 * divisors,
    "negative_inexact": lambda dividends, rests, divisors: (rests != 0) & (dividends < 0),
    "past_half": lambda dividends, rests, divisors: 2 * rests >= divisors,
}


# How far each lies below a square. A root in floats or by Newton's method goes wrong at one or the other.
_ROOTS = {"exact_root": 0, "nearly_exact_root": 1}


def _has_a_root(short_by: int, view: View) -> bool | None:
    totals = {total + short_by for total in view.radicands}
    return any(total > 1 and isqrt(total) ** 2 == total for total in totals) if totals else None


def _turn_rounding(spot: Spot, word: str) -> Iterator[Spot]:
    """Only away from it. Ties are too rare to be made by chance, and the other turns keep those that there are."""
    if word == YES:
        return
    for name, block in spot.op.blocks().items():
        yield from spot.with_fields(**{name: replace(block, shift=0)})
    if values := _fed(spot):
        yield from _write_fed(spot, [abs(value) for value in values])
        for bits in 1, 4, 8, 16:
            yield from _write_fed(spot, [value >> bits << bits for value in values])
        yield from _write_fed(spot, [value + 1 for value in values])


def _passes_its_check(side: str, end: int, view: View) -> bool | None:
    check = _check_of(view.graph, getattr(view.node, side))
    if side == "result":
        span = _ends(view.unchecked)
    else:
        given = zip(view.graph.inputs, view.run.decode.inputs if view.run.decode else ())
        span = next((hull(hull_of(one.data)) for entry, one in given if entry.tensor == view.node.source), None)
    if span is None:
        return None
    return check is not None and (span[1] > check.hi if end else span[0] < check.lo)


def _turn_passing(side: str, end: int, spot: Spot, word: str) -> Iterator[Spot]:
    tensor = getattr(spot.node, side)
    if word == NO and (check := _check_of(spot.graph, tensor)):
        ends = I64 if side == "result" else hull([*check.span, *(_fed(spot) or ())])
        yield from spot.with_check(tensor, replace(check, **{("lo", "hi")[end]: ends[end]}))


def _of_a_tensor(side: str) -> Iterator[Quantity]:
    def check_name(view: View) -> str | None:
        check = _check_of(view.graph, getattr(view.node, side))
        return None if side == "source" and view.feeder else check.name if check else NONE

    name, turn = "check" if side == "result" else "input_check", partial(_turn_check, side)
    yield Quantity(name, Kind.CHOICE, CHECKING, check_name, turn, options=(NONE, *_CHECKS))
    for end, field in reversed(list(enumerate((f"{side}_min", f"{side}_max")))):
        measure = partial(View.number, field=field)
        yield Quantity(field, Kind.NUMBER, _RANGES, measure, partial(_turn_range_end, side, end))
        name, holds = f"{side}_{('below', 'above')[end]}_check", partial(_passes_its_check, side, end)
        yield flag(name, CHECKING, holds, partial(_turn_passing, side, end), is_derived=True, is_of_values=True)


def value_quantities(kind: type[Operator]) -> Iterator[Quantity]:
    yield from _of_a_tensor("source")
    yield Quantity(SOURCE_RANGE, Kind.NUMBER, _RANGES, _source_range, _turn_source_range, (0, U64_MAX))
    measure = partial(View.number, field="source_bits")
    yield Quantity("source_bits", Kind.NUMBER, _RANGES, measure, _turn_range_bits, (1, 64), is_derived=True)
    yield from _of_a_tensor("result")
    for name, test in _ROUNDINGS.items():
        yield flag(name, _VALUES, partial(_rounds, test), _turn_rounding, is_derived=True, is_of_values=True)
    for name, short_by in _ROOTS.items():
        yield flag(name, _VALUES, partial(_has_a_root, short_by), _turn_rounding, is_derived=True, is_of_values=True)
    yield from list_quantities("input", FED)
    yield zero_run_quantity("input", FED, _given_values)
    if kind.takes("scalars"):
        yield from list_quantities("scalar", _SCALARS)
    yield from _stage_quantities("acc", lambda view: _ends(view.sums), is_a_bound=False)
    yield from _stage_quantities("product", lambda view: _ends(view.roundings and view.roundings[0]), is_a_bound=False)
    yield from _stage_quantities("y", lambda view: _ends(view.unchecked), is_a_bound=False)


def _drawn(c: Choices, count: int, span: Span, pattern: str) -> tuple[int, ...]:
    """With no 0 where the range has another value, so that each term shows."""
    values = random_array(c, count, span, pattern)
    return values_of(np.where(values == 0, np.int64(span[1] or span[0]), values))


def redrawn(spot: Spot, c: Choices, pattern: str = "uniform", *, at_least: Span | None = None) -> Iterator[Spot]:
    """With new inputs and arrays within their ranges, which first grow to hold `at_least`."""
    editor, more = spot.edit(), at_least or ()
    for tensor in editor.inputs:
        check = editor.tensors[tensor].check
        if check:
            lo, hi = hull([*check.span, *more])
            editor.set_check(tensor, replace(check, lo=lo, hi=hi))
        for feed in editor.feeds:
            if tensor in feed and (data := feed[tensor].data):
                span = hull([*(check.span if check else hull_of(data)), *more])
                feed[tensor] = Tensor(feed[tensor].shape, _drawn(c, len(data), span, pattern))
    for result, node in list(editor.nodes.items()):
        arrays = [name for name, type_ in node.op.fields() if isinstance(type_, ArrayOf)]
        held = {name: values for name in arrays if (values := getattr(node.op, name))}
        changes = {name: _drawn(c, len(old), hull([*hull_of(old), *more]), pattern) for name, old in held.items()}
        if changes:
            editor.set_op(result, replace(node.op, **changes))
    return spot.after(editor)
