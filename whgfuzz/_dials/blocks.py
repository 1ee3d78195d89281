"""The quantities of an operator's requantisation blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.field_types import Block
from whgfuzz_oracle.integers import I64, ROUNDING_NAMES, clip, hull, magnitude, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.requant import Requant

from .lists import Numbers, list_quantities, scaled, zero_run_quantity
from .quantity import NONE, Kind, Quantity, Turn, Value
from .spot import Spot
from .view import View

BY_TENSOR, BY_CHANNEL = "one", "per channel"
_SHIFTS = 0, 127


def _each(parameter: int | tuple[int, ...] | None, change: Callable[[int], int]) -> int | tuple[int, ...]:
    return (
        tuple(map(change, parameter)) if isinstance(parameter, tuple) else change(1 if parameter is None else parameter)
    )


def _style(parameter: int | tuple[int, ...] | None) -> str:
    return NONE if parameter is None else BY_CHANNEL if isinstance(parameter, tuple) else BY_TENSOR


def _bias(block: Requant) -> str:
    return "pre" if block.pre else "post" if block.post else NONE


def _result_channels(spot: Spot) -> int:
    return spot.graph.tensors[spot.node.result].channels


class BlockField(NamedTuple):
    """Where an operator has several, each one's quantities start with its name, as `second.shift` does."""

    name: str
    is_alone: bool

    @property
    def prefix(self) -> str:
        return "" if self.is_alone else f"{self.name}."

    @property
    def _theme(self) -> str:
        return "the requantisation" if self.is_alone else f"the block {self.name}"

    def _of(self, at: Spot | View) -> Requant:
        block: Requant = getattr(at.op, self.name)
        return block

    def _with(self, spot: Spot, block: Requant) -> Iterator[Spot]:
        return spot.with_fields(**{self.name: block}) if within(hull(block.shifts), _SHIFTS) else iter(())

    def _multipliers(self, at: Spot | View) -> Sequence[int]:
        return self._of(at).multipliers or (1,)

    def _biases(self, at: Spot | View) -> Sequence[int]:
        return self._of(at).biases

    def _shifts(self, at: Spot | View) -> Sequence[int]:
        return self._of(at).shifts

    def _write_multipliers(self, spot: Spot, values: list[int]) -> Iterator[Spot]:
        """Also with the shift moved to match, so that the results keep their size."""
        block = self._of(spot)
        alone = replace(block, multiplier=tuple(values) if isinstance(block.multiplier, tuple) else values[0])
        bits = magnitude(hull(values)).bit_length() - magnitude(hull(self._multipliers(spot))).bit_length()
        matched = replace(alone, shift=_each(block.shift, lambda shift: clip(shift + bits, _SHIFTS)))
        options = [alone, matched] if bits > 0 else [matched, alone]
        for option in dict.fromkeys(options if any(values) or not any(block.multipliers) else ()):
            yield from spot.with_fields(**{self.name: option})

    def _write_biases(self, spot: Spot, values: list[int]) -> Iterator[Spot]:
        block = self._of(spot)
        return spot.with_fields(**{self.name: replace(block, **{"pre" if block.pre else "post": tuple(values)})})

    def _write_shifts(self, spot: Spot, values: list[int]) -> Iterator[Spot]:
        return self._with(spot, replace(self._of(spot), shift=tuple(values)))

    def _turn_rounding(self, spot: Spot, mode: int) -> Iterator[Spot]:
        return self._with(spot, replace(self._of(spot), rounding=mode))

    def _turn_shift(self, spot: Spot, shift: int) -> Iterator[Spot]:
        """First with the multiplier scaled to match, so that the results stay as they are."""
        block = self._of(spot)
        alone, bits = replace(block, shift=_each(block.shift, lambda _: shift)), shift - max(block.shifts)
        if block.multipliers or bits > 0:
            matched = _each(block.multiplier, lambda one: scaled([one], bits)[0])
            yield from self._with(spot, replace(alone, multiplier=matched))
        yield from self._with(spot, alone)

    def _turn_style(self, name: str, spot: Spot, style: str) -> Iterator[Spot]:
        block = self._of(spot)
        value = max(getattr(block, f"{name}s") or [1], key=abs)
        if style == NONE:
            shift = _each(block.shift, lambda shift: max(shift - abs(value).bit_length() + 1, 0))
            return self._with(spot, replace(block, multiplier=None, multiplier_bytes=None, shift=shift))
        styled = (value,) * _result_channels(spot) if style == BY_CHANNEL else value
        return self._with(spot, replace(block, **{name: styled}))

    def _turn_bias(self, spot: Spot, word: str) -> Iterator[Spot]:
        block, count = self._of(spot), _result_channels(spot)
        bare = replace(block, pre=None, post=None)
        for values in (0,) * count, tuple([2 + 2 * (at % 5) for at in range(count)]):
            changes = {"bias_bytes": None} if word == NONE else {word: block.biases or values}
            yield from self._with(spot, replace(bare, **changes))

    @property
    def multipliers(self) -> Numbers:
        return Numbers(self._theme, self._multipliers, self._multipliers, self._write_multipliers, I64, False)

    @property
    def biases(self) -> Numbers:
        return Numbers(self._theme, self._biases, self._biases, self._write_biases, I64, False)

    def _choice(self, name: str, options: tuple[Value, ...], read: Callable[[Requant], Value], turn: Turn) -> Quantity:
        return Quantity(
            self.prefix + name, Kind.CHOICE, self._theme, lambda view: read(self._of(view)), turn, options=options
        )

    def quantities(self) -> Iterator[Quantity]:
        prefix, theme, styles = self.prefix, self._theme, (NONE, BY_TENSOR, BY_CHANNEL)
        yield self._choice("rounding", tuple(range(len(ROUNDING_NAMES))), attrgetter("rounding"), self._turn_rounding)
        yield Quantity(
            f"{prefix}shift", Kind.NUMBER, theme, lambda view: max(self._shifts(view)), self._turn_shift, _SHIFTS
        )
        turn = partial(self._turn_style, "multiplier")
        yield self._choice("multipliers", styles, lambda block: _style(block.multiplier), turn)
        yield self._choice("shifts", styles[1:], lambda block: _style(block.shift), partial(self._turn_style, "shift"))
        yield self._choice("bias", (NONE, "pre", "post"), _bias, self._turn_bias)
        yield from list_quantities(f"{prefix}multiplier", self.multipliers)
        yield zero_run_quantity(f"{prefix}multiplier", self.multipliers, self._multipliers)
        yield from list_quantities(f"{prefix}bias", self.biases)
        shifts = Numbers(theme, self._shifts, self._shifts, self._write_shifts)
        yield from (one for one in list_quantities(f"{prefix}shift", shifts) if one.kind is Kind.CHOICE)


@cache
def block_fields(kind: type[Operator]) -> Sequence[BlockField]:
    names = [name for name, type_ in kind.fields() if isinstance(type_, Block)]
    return [BlockField(name, is_alone=len(names) == 1) for name in names]
