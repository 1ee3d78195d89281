"""An operator's declared fields, and its requantisation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.arrays import hull_of
from whgfuzz_oracle.field_types import ArrayOf, Block, Integer, Width
from whgfuzz_oracle.integers import I64, ROUNDING_NAMES, clip, hull, magnitude, narrowest, signed, signed_bits, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import WEIGHT_WIDTHS, Conv
from whgfuzz_oracle.requant import Requant
from whgfuzz_strategies.reading import sizing_fields

from .lists import Numbers, list_quantities, scaled, zero_run_quantity
from .quantity import YES, Kind, Quantity, Turn, Value, flag
from .sizes import MOST_SIZE
from .spot import Spot
from .view import View

_BLOCK = "the requantisation"
NONE, BY_TENSOR, BY_CHANNEL = "none", "one", "per channel"
# A field with no more values than this is a mode, in which order means nothing.
_MOST_OPTIONS = 4


def _integer(name: str, type_: Integer, is_a_size: bool) -> Quantity:
    lo, hi = (end if isinstance(end, int) else far for end, far in zip((type_.least, type_.most), type_.storable))
    options = type_.one_of or (tuple(range(lo, hi + 1)) if hi - lo < _MOST_OPTIONS else ())
    return Quantity(
        name,
        Kind.CHOICE if options else Kind.SIZE if is_a_size else Kind.NUMBER,
        name,
        lambda view: getattr(view.op, name),
        lambda spot, value: spot.with_fields(**{name: value}),
        span=(lo, min(hi, MOST_SIZE) if is_a_size else hi),
        options=options,
    )


def _widths_of(kind: type[Operator], type_: ArrayOf) -> Sequence[int]:
    return WEIGHT_WIDTHS if kind is Conv else type_.widths


def entries_of(name: str, type_: ArrayOf) -> Numbers:
    def write(spot: Spot, values: list[int]) -> Iterator[Spot]:
        if within(hull(values), I64):
            changes: dict[str, Any] = {name: tuple(values)}
            if type_.width_field and 8 * (getattr(spot.op, type_.width_field) or 8) < signed_bits(values):
                changes[type_.width_field] = None
            yield from spot.with_fields(**changes)
            yield from as_wide_as_before(spot, values)

    def as_wide_as_before(spot: Spot, values: list[int]) -> Iterator[Spot]:
        """Smaller values are stored more narrowly, which alone may be what makes a bug go."""
        if type_.width_field and not getattr(spot.op, type_.width_field):
            widths = _widths_of(type(spot.op), type_)
            old = narrowest(hull_of(getattr(spot.op, name)), widths)
            if signed_bits(values) <= 8 * old and narrowest(values, widths) < old:
                yield from spot.with_fields(**{name: tuple(values), type_.width_field: old})

    return Numbers(
        f"the {name}",
        lambda view: hull_of(getattr(view.op, name)),
        lambda spot: getattr(spot.op, name),
        write,
        type_.entry.storable,
    )


def _with_blocks(spot: Spot, change: Callable[[Requant], Requant]) -> Iterator[Spot]:
    blocks = {name: change(block) for name, block in spot.op.blocks().items()}
    if all(within(hull(block.shifts), (0, 127)) for block in blocks.values()):
        yield from spot.with_fields(**blocks)


def _each(parameter: int | tuple[int, ...] | None, change: Callable[[int], int]) -> int | tuple[int, ...]:
    return (
        tuple(map(change, parameter)) if isinstance(parameter, tuple) else change(1 if parameter is None else parameter)
    )


def _first_block(op: Operator) -> Requant:
    return next(iter(op.blocks().values()))


def _turn_shift(spot: Spot, shift: int) -> Iterator[Spot]:
    """First with the multiplier scaled to match, so that the results stay as they are."""

    def alone(block: Requant) -> Requant:
        return replace(block, shift=_each(block.shift, lambda _: shift))

    def matched(block: Requant) -> Requant:
        bits = shift - max(block.shifts)
        return replace(alone(block), multiplier=_each(block.multiplier, lambda one: scaled([one], bits)[0]))

    block = _first_block(spot.op)
    if block.multipliers or shift > max(block.shifts):
        yield from _with_blocks(spot, matched)
    yield from _with_blocks(spot, alone)


def _multipliers(op: Operator) -> Sequence[int]:
    return _first_block(op).multipliers or (1,)


def _write_multipliers(spot: Spot, values: list[int]) -> Iterator[Spot]:
    """Also with the shift moved to match, so that the results keep their size."""
    name, block = next(iter(spot.op.blocks().items()))
    alone = replace(block, multiplier=tuple(values) if isinstance(block.multiplier, tuple) else values[0])
    bits = magnitude(hull(values)).bit_length() - magnitude(hull(_multipliers(spot.op))).bit_length()
    matched = replace(alone, shift=_each(block.shift, lambda shift: clip(shift + bits, (0, 127))))
    options = [alone, matched] if bits > 0 else [matched, alone]
    for option in dict.fromkeys(options if any(values) or not any(block.multipliers) else ()):
        yield from spot.with_fields(**{name: option})


def _write_biases(spot: Spot, values: list[int]) -> Iterator[Spot]:
    name, block = next(iter(spot.op.blocks().items()))
    return spot.with_fields(**{name: replace(block, **{"pre" if block.pre else "post": tuple(values)})})


def _style(parameter: int | tuple[int, ...] | None) -> str:
    return NONE if parameter is None else BY_CHANNEL if isinstance(parameter, tuple) else BY_TENSOR


def _result_channels(spot: Spot) -> int:
    return spot.graph.tensors[spot.node.result].channels


def _turn_style(name: str, spot: Spot, style: str) -> Iterator[Spot]:
    def change(block: Requant) -> Requant:
        value = max(getattr(block, f"{name}s") or [1], key=abs)
        if style == NONE:
            shift = _each(block.shift, lambda shift: max(shift - abs(value).bit_length() + 1, 0))
            return replace(block, multiplier=None, multiplier_bytes=None, shift=shift)
        return replace(block, **{name: (value,) * _result_channels(spot) if style == BY_CHANNEL else value})

    return _with_blocks(spot, change)


def _bias(block: Requant) -> str:
    return "pre" if block.pre else "post" if block.post else NONE


def _turn_bias(spot: Spot, word: str) -> Iterator[Spot]:
    def change(values: tuple[int, ...], block: Requant) -> Requant:
        bare = replace(block, pre=None, post=None)
        return replace(bare, bias_bytes=None) if word == NONE else replace(bare, **{word: block.biases or values})

    count = _result_channels(spot)
    for values in (0,) * count, tuple([2 + 2 * (at % 5) for at in range(count)]):
        yield from _with_blocks(spot, partial(change, values))


def _width_fields(op: Operator) -> dict[str, int]:
    """The widest storage for each."""
    return {
        type_.width_field: _widths_of(type(op), type_)[-1]
        for _, type_ in op.fields()
        if isinstance(type_, ArrayOf) and type_.width_field
    }


def _is_stored_wide(view: View) -> bool:
    in_blocks = any(block.multiplier_bytes or block.bias_bytes for block in view.op.blocks().values())
    return in_blocks or any(getattr(view.op, name) for name in _width_fields(view.op))


def _turn_storage(spot: Spot, word: str) -> Iterator[Spot]:
    width = 8 if word == YES else None
    changes: dict[str, Any] = {name: width and widest for name, widest in _width_fields(spot.op).items()}
    for name, block in spot.op.blocks().items():
        changes[name] = replace(block, multiplier_bytes=width, bias_bytes=width)
    return spot.with_fields(**changes)


def _stored_bytes(called: str, name: str, field: str, widths: Sequence[int]) -> Quantity:
    """Code picks a kernel by this, which large values and wide storage both raise."""

    def measure(view: View) -> int:
        return getattr(view.op, field) or narrowest(hull_of(getattr(view.op, name)), widths)

    def turn(spot: Spot, wanted: int) -> Iterator[Spot]:
        values = getattr(spot.op, name)
        width = max([one for one in widths if one <= wanted], default=widths[0])
        fitting = [clip(one, signed(8 * width)) for one in scaled(values, min(8 * width - signed_bits(values), 0))]
        stored = None if narrowest(hull(fitting), widths) == width else width
        return spot.with_fields(**{name: tuple(fitting), field: stored})

    return Quantity(f"{called}_bytes", Kind.NUMBER, "the storage", measure, turn, span=(widths[0], widths[-1]))


MULTIPLIERS = Numbers(
    _BLOCK, lambda view: _multipliers(view.op), lambda spot: _multipliers(spot.op), _write_multipliers, I64, False
)
BIASES = Numbers(
    _BLOCK,
    lambda view: _first_block(view.op).biases,
    lambda spot: _first_block(spot.op).biases,
    _write_biases,
    is_of_values=False,
)
_SHIFTS = Numbers(
    _BLOCK,
    lambda view: _first_block(view.op).shifts,
    lambda spot: _first_block(spot.op).shifts,
    lambda spot, values: _with_blocks(spot, lambda block: replace(block, shift=tuple(values))),
)


def _of_a_block() -> Iterator[Quantity]:
    def choice(name: str, options: tuple[Value, ...], measure: Callable[[Requant], Value], turn: Turn) -> Quantity:
        return Quantity(name, Kind.CHOICE, _BLOCK, lambda view: measure(_first_block(view.op)), turn, options=options)

    def turn_rounding(spot: Spot, mode: int) -> Iterator[Spot]:
        return _with_blocks(spot, lambda block: replace(block, rounding=mode))

    yield choice("rounding", tuple(range(len(ROUNDING_NAMES))), attrgetter("rounding"), turn_rounding)
    yield Quantity("shift", Kind.NUMBER, _BLOCK, lambda view: max(_first_block(view.op).shifts), _turn_shift, (0, 127))
    styles = NONE, BY_TENSOR, BY_CHANNEL
    yield choice("multipliers", styles, lambda block: _style(block.multiplier), partial(_turn_style, "multiplier"))
    yield choice("shifts", styles[1:], lambda block: _style(block.shift), partial(_turn_style, "shift"))
    yield choice("bias", (NONE, "pre", "post"), _bias, _turn_bias)
    yield from list_quantities("multiplier", MULTIPLIERS)
    yield zero_run_quantity("multiplier", MULTIPLIERS, MULTIPLIERS.read)
    yield from list_quantities("bias", BIASES)
    yield from (one for one in list_quantities("shift", _SHIFTS) if one.kind is Kind.CHOICE)


def field_quantities(kind: type[Operator]) -> Iterator[Quantity]:
    types = dict(kind.fields())
    for name, type_ in types.items():
        if isinstance(type_, ArrayOf):
            called, entries = "weight" if kind is Conv else name, entries_of(name, type_)
            yield from list_quantities(called, entries)
            yield zero_run_quantity(called, entries, attrgetter(f"op.{name}"))
            if type_.width_field:
                yield _stored_bytes(called, name, type_.width_field, _widths_of(kind, type_))
        elif name and isinstance(type_, Integer) and not isinstance(type_, Width):
            yield _integer(name, type_, name in sizing_fields(kind) and type_.storable[1] > 255)
    if any(isinstance(type_, Block) for type_ in types.values()):
        yield from _of_a_block()
    if any(isinstance(type_, Block | Width) for type_ in types.values()):
        yield flag("stored_wide", "the storage", _is_stored_wide, _turn_storage)
