"""An operator's declared fields, and the codec that follows from them."""

import inspect
from collections import ChainMap
from collections.abc import Iterator
from copy import copy
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from .field_types import ArrayOf, Block, Context, FieldType, Width, Zeros
from .integers import narrowest
from .requant import Requant
from .wire import Payload


class Field(NamedTuple):
    """Reserved bytes have no name."""

    name: str
    type: FieldType


class FieldMistake(TypeError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"the field {name} {cause}")
        self.name = name


def _parts_of(name: str, hint: Any) -> Iterator[Field]:
    base, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    for mark in marks:
        if not isinstance(mark, FieldType):
            advice = f"write {mark.__name__}()" if isinstance(mark, type) else "it is no field type"
            raise FieldMistake(name, f"is marked with {mark!r}: {advice}")
    if base is Requant and all(isinstance(mark, Zeros) for mark in marks):
        marks.insert(0, Block())
    if sum(not isinstance(mark, Zeros) for mark in marks) != 1:
        raise FieldMistake(name, f"needs one type, as in `{name}: Annotated[int, U8(most=62)]`")
    for mark in marks:
        yield Field("" if isinstance(mark, Zeros) else name, mark)


@cache
def declared_fields(kind: Any) -> tuple[Field, ...]:
    """In the order of the bytes. Raises TypeError for a declaration that cannot be used."""
    # Unlike get_type_hints, this lets a lambda in a postponed annotation see its module's names.
    hints = ChainMap(*[inspect.get_annotations(base, eval_str=True) for base in kind.__mro__])
    fields = [part for name in kind.__struct_fields__ for part in _parts_of(name, hints[name])]
    widths = {}
    for name, type_ in fields:
        if isinstance(type_, Width):
            widths[name] = type_
        elif isinstance(type_, ArrayOf) and type_.width_field:
            if type_.width_field not in widths:
                raise FieldMistake(name, f"names {type_.width_field!r}, which is no Width of its own before it")
            type_.sized_by(widths.pop(type_.width_field))
    if widths:
        raise FieldMistake(min(widths), "is a Width that no array names")
    if fields and isinstance(last := fields[-1].type, ArrayOf):
        # One type can serve several fields, and only this one is the last.
        last = copy(last)
        last.ends_the_payload = True
        fields[-1] = Field(fields[-1].name, last)
    return tuple(fields)


def read_fields(fields: tuple[Field, ...], payload: Payload, node: Context) -> dict[str, Any]:
    for name, type_ in fields:
        setattr(node, name, type_.read(payload, name, node))
    return {name: getattr(node, name) for name, _ in fields if name}


def field_bytes(fields: tuple[Field, ...], op: Any) -> list[bytes]:
    widths = {
        type_.width_field: getattr(op, type_.width_field) or narrowest(getattr(op, name), type_.widths)
        for name, type_ in fields
        if isinstance(type_, ArrayOf) and type_.width_field
    }
    parts = []
    for name, type_ in fields:
        value = widths.get(name) or getattr(op, name, None)
        if isinstance(type_, ArrayOf) and type_.width_field:
            parts.append(type_.write(getattr(op, name), widths[type_.width_field]))
        else:
            parts.append(type_.write(value))
    return parts
