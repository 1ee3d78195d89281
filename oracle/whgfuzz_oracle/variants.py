"""Operators that differ from a given one in how a field is read."""

from collections.abc import Iterable
from typing import Any

from .blame import place_of
from .field_types import FieldType
from .operators import Operator
from .payloads import Field


def variant_of(kind: type[Operator], **members: Any) -> type[Operator]:
    variant: type[Operator] = type(kind)(kind.__name__, (kind,), {"__module__": kind.__module__, **members})  # type: ignore[misc]
    variant.__place__ = place_of(kind)  # type: ignore[attr-defined]
    return variant


def with_fields(kind: type[Operator], fields: Iterable[Field]) -> type[Operator]:
    declared = tuple(fields)
    return variant_of(kind, fields=classmethod(lambda _: declared))


def with_field_type(kind: type[Operator], name: str, type_: FieldType) -> type[Operator]:
    return with_fields(kind, [Field(name, type_) if one.name == name else one for one in kind.fields()])
