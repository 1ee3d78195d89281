"""Narrowing a steer for a node's place in its graph, and moving a node's fields into what a steer allows."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.field_types import ArrayOf, Block
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.requant import Requant

from ..choices import Choices
from ..fitting import fitted
from ..quantities import PAIRS
from .steering import Steer, Unmeetable


def feeding(steer: Steer, reader: Steer) -> Steer:
    """With a result that the reader may take, as far as the node's own conditions leave room for that."""
    steer = steer.copy()
    for end in "min", "max", "bits":
        if f"source_{end}" in reader.numbers:
            with suppress(Unmeetable):
                steer.narrow(f"result_{end}", reader[f"source_{end}"])
    return steer


def keeping_shape(c: Choices, steer: Steer, channels: int) -> Steer:
    steer, half = steer.copy(), c.pick((0, 0, 1, 1, 2))
    steer.pin("channels", channels)
    for name, value in ("kernel", 2 * half + 1), ("stride", 1), ("pad", half):
        for field in PAIRS[name]:
            steer.pin(field, value)
    return steer


def _steered_block(c: Choices, block: Requant, steer: Steer, channels: int) -> Requant:
    changes: dict[str, Any] = {"rounding": steer.draw(c, "rounding", lambda: block.rounding)}
    for name, values in ("shift", block.shifts), ("multiplier", block.multipliers or (1,)):
        if not all(value in steer[name] for value in values):
            changes[name] = steer.draw(c, name, partial(int, values[0]))
    bias = steer.word(c, "bias", "pre" if block.pre else "post" if block.post else "none")
    biases = block.biases or tuple(c.integers(channels, -99, 99))
    return replace(block, **changes, pre=biases if bias == "pre" else None, post=biases if bias == "post" else None)


def steered(c: Choices, op: Operator, steer: Steer, channels: Sequence[int], scalars: int) -> Operator:
    changes: dict[str, Any] = {}
    for name, type_ in op.fields() if steer.numbers or steer.words else ():
        if isinstance(type_, Block):
            changes[name] = _steered_block(c, getattr(op, name), steer, channels[0])
        elif isinstance(type_, ArrayOf) and name in steer.numbers:
            changes[name] = tuple(map(steer[name].nearest, getattr(op, name)))
        elif name in steer.numbers:
            changes[name] = steer.draw(c, name, partial(getattr, op, name))
    return (fitted(op, channels, scalars, changes) if changes else None) or op
