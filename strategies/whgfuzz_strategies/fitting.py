"""Putting an operator together from its fields, so that each one is valid beside the others."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle, islice
from typing import Any, TypeAlias

from msgspec.structs import asdict

from whgfuzz_oracle.authoring import Unmet
from whgfuzz_oracle.blame import blame, place_of
from whgfuzz_oracle.field_types import ArrayOf, Block, Context, FieldType, Integer, Width, amount_in, context_for
from whgfuzz_oracle.integers import Span, clip, hull, narrowest, within
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.payloads import Field
from whgfuzz_oracle.values import FIELD_RANGE

_MOST_ENTRIES, _MOST_CHANNELS = 1 << 17, 1 << 12
_IMPOSSIBLE = "no value is valid", FIELD_RANGE

# Gives a first idea of a field's value, from the fields before it.
Wanted: TypeAlias = Callable[[Field, Context], Any]


def allowed_span(type_: Integer, node: Context) -> Span:
    """Raises Unmet."""
    lo, hi = type_.allowed(node)
    if lo > hi:
        raise Unmet(*_IMPOSSIBLE)
    return lo, hi


def entry_count(type_: ArrayOf | Block, node: Context) -> int:
    """Raises Unmet."""
    least, count = (
        (0, amount_in(type_.count, node)) if isinstance(type_, ArrayOf) else (1, amount_in(type_.channels, node))
    )
    if not least <= count <= _MOST_ENTRIES:
        raise Unmet(*_IMPOSSIBLE)
    return count


def _nearest(type_: Integer, values: Sequence[int], node: Context) -> tuple[int, ...]:
    span = allowed_span(type_, node)
    if choices := type_.one_of:
        return tuple([min(choices, key=lambda choice: abs(choice - value)) for value in values])
    return tuple(values if within(hull(values), span) else [clip(value, span) for value in values])


def _conformed(type_: FieldType, value: Any, node: Context) -> Any:
    if isinstance(type_, Width):
        return value
    if isinstance(type_, Integer):
        return _nearest(type_, [value], node)[0]
    assert isinstance(type_, ArrayOf | Block)
    count = entry_count(type_, node)
    if isinstance(type_, Block):
        # Each block is an object of its own, since that is how its stages get their names.
        return value.selecting([at % value.distinct_channels() for at in range(count)])
    entries = value if len(value) == count else list(islice(cycle(value or [0]), count))
    return _nearest(type_.entry, entries, node) if count else ()


def _values(fields: Sequence[Field], node: Context, wanted: Wanted) -> dict[str, Any]:
    for one in fields:
        setattr(node, one.name, _conformed(one.type, wanted(one, node), node))
    for name, type_ in fields:
        if isinstance(type_, ArrayOf) and type_.width_field:
            is_wider = (getattr(node, type_.width_field) or 0) > narrowest(getattr(node, name), type_.widths)
            if not is_wider:
                setattr(node, type_.width_field, None)
    return {name: getattr(node, name) for name, _ in fields}


def assembled(kind: type[Operator], channels: Sequence[int], scalars: int, wanted: Wanted) -> Operator | None:
    """The operator with the valid values nearest to the wanted ones, if it can read sources of these channels."""
    fields = [one for one in kind.fields() if one.name]
    # Fields may depend on the result's channels, and those on the fields, so this goes round until they agree.
    result = channels[0]
    for _ in range(3):
        try:
            op = kind(**_values(fields, context_for(channels, result, scalars), wanted))
            assumed, result = result, op.count_from("result_channels", *channels)
        except Unmet:
            return None
        except Exception as error:
            raise blame(error, place_of(kind), f"a field of {kind.name}") from error
        if not 1 <= result <= max(_MOST_CHANNELS, *channels):
            return None
        if result == assumed:
            return op
    return None


def fitted(op: Operator, channels: Sequence[int], scalars: int, changes: Mapping[str, Any]) -> Operator | None:
    """With these fields changed, and the others repaired to suit. Not for conv, whose fields are not all declared."""
    return assembled(type(op), channels, scalars, lambda one, _: changes.get(one.name, getattr(op, one.name)))


def context_of(op: Operator, channels: Sequence[int], scalars: int) -> Context:
    node = context_for(channels, op.count_from("result_channels", *channels), scalars)
    vars(node).update(asdict(op))
    return node
