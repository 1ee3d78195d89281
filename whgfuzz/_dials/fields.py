"""An operator's declared fields."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.arrays import hull_of
from whgfuzz_oracle.field_types import ArrayOf, Block, Integer, Width
from whgfuzz_oracle.integers import I64, clip, hull, narrowest, signed, signed_bits, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import WEIGHT_WIDTHS, Conv
from whgfuzz_strategies.reading import sizing_fields

from .blocks import block_fields
from .divisors import GROUPS, with_field
from .lists import Numbers, list_quantities, scaled, zero_run_quantity
from .quantity import YES, Kind, Quantity, flag
from .sizes import MOST_SIZE
from .spot import Spot
from .view import View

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
        partial(with_field, name),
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
            yield _integer(name, type_, name == GROUPS or (name in sizing_fields(kind) and type_.storable[1] > 255))
    for block in block_fields(kind):
        yield from block.quantities()
    if any(isinstance(type_, Block | Width) for type_ in types.values()):
        yield flag("stored_wide", "the storage", _is_stored_wide, _turn_storage)
