"""Checked conversions from JSON values, shared by vector files, requests and replies."""

from __future__ import annotations

import binascii
import re
from math import prod
from typing import Any, TypeVar

import msgspec

from whgfuzz_oracle.values import FIELD_RANGE, GEOMETRY_MISMATCH, MODEL_MISMATCH, OK, Case, Decode, Result, Tensor

from .._core.text import printable
from .._core.vector import Vector

T = TypeVar("T")

_DIGITS = re.compile(r"[-0-9]*")
_DECIMAL = re.compile(r"-?[0-9]+")
# Python's own limit on converting digits, and far past any register.
MOST_DIGITS = 4300
_KINDS: dict[object, str] = {dict: "an object", list: "a list", str: "a string"}


class FieldError(ValueError):
    """A JSON value is not of the expected form."""


def _shown(value: object) -> str:
    return printable(msgspec.json.encode(value), most=60)


def parse_object(line: bytes) -> dict[str, Any]:
    try:
        value = msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FieldError(f"not valid JSON ({str(error).removeprefix('JSON is malformed: ')})") from None
    return of_kind(value, dict, "the line")


def of_kind(value: object, kind: type[T], where: str) -> T:
    if not isinstance(value, kind):
        raise FieldError(f"{where} must be {_KINDS[kind]}, not {_shown(value)}")
    return value


def field(parent: object, key: str, kind: type[T], where: str = "") -> T:
    members = of_kind(parent, dict, where)
    if key not in members:
        raise FieldError(f'the key "{key}" is missing' + (f" from {where}" if where else ""))
    return of_kind(members[key], kind, f"{where}.{key}" if where else key)


def _all_of_one_form(values: list[Any]) -> tuple[int, ...] | None:
    """The quick way, for a list of nothing but numbers or nothing but decimal strings."""
    if values and type(values[0]) is int:
        return tuple(values) if set(map(type, values)) == {int} else None
    try:
        # int() alone would also take spaces, underscores and other scripts' digits.
        return tuple(map(int, values)) if _DIGITS.fullmatch("".join(values)) else None
    except (TypeError, ValueError):
        return None


def integers(values: list[Any], where: str, *, any_size: bool = False) -> tuple[int, ...]:
    if (result := _all_of_one_form(values)) is None:
        for index, value in enumerate(values):
            if type(value) is not int and not (isinstance(value, str) and _DECIMAL.fullmatch(value)):
                kind = "a float" if isinstance(value, float) else "not an integer"
                raise FieldError(f"{where}[{index}] is {kind}: {_shown(value)}; write it as a decimal string")
            if isinstance(value, str) and len(value.lstrip("-")) > MOST_DIGITS:
                raise FieldError(f"{where}[{index}] is not an integer of at most {MOST_DIGITS:,} digits")
        result = tuple(map(int, values))
    if result and not any_size and not (min(result) >= -(1 << 63) and max(result) < 1 << 63):
        index = next(index for index, value in enumerate(result) if not -(1 << 63) <= value < 1 << 63)
        raise FieldError(f"{where}[{index}] is outside i64: {printable(str(result[index]), most=60)}")
    return result


def tensors(parent: object, key: str, where: str, *, in_reply: bool = False) -> tuple[Tensor, ...]:
    """A reply's tensors are taken as they come: a wrong size or value there is the target's wrong answer."""
    result = []
    for index, value in enumerate(field(parent, key, list, where)):
        at = f"{where}.{key}[{index}]"
        shape = integers(field(value, "shape", list, at), f"{at}.shape", any_size=in_reply)
        data = integers(field(value, "data", list, at), f"{at}.data", any_size=in_reply)
        if not in_reply and (len(shape) > 4096 or min(shape, default=0) < 0 or prod(shape) != len(data)):
            raise FieldError(f"{at} has the shape {_shown(shape)} and {len(data)} values")
        result.append(Tensor(shape, data))
    return tuple(result)


def result(value: object, where: str, *, in_reply: bool = False) -> Result:
    members = of_kind(value, dict, where)
    if ("refuse" in members) == ("outputs" in members):
        raise FieldError(f'{where} must have one of the keys "outputs" and "refuse"')
    if "outputs" in members:
        return tensors(members, "outputs", where, in_reply=in_reply)
    code = field(members, "refuse", str, where)
    if not in_reply and code not in (GEOMETRY_MISMATCH, FIELD_RANGE):
        raise FieldError(f"{where}.refuse must be {GEOMETRY_MISMATCH} or {FIELD_RANGE}, not {_shown(code)}")
    return code


def profiles(members: dict[str, Any]) -> tuple[str, ...]:
    return tuple(sorted({of_kind(name, str, "each profile") for name in field(members, "profiles", list)}))


def case(members: dict[str, Any]) -> Case:
    text = field(members, "graph", str)
    try:
        graph = binascii.unhexlify(text)
    except ValueError:
        raise FieldError("graph must be an even number of hex digits") from None
    decodes = []
    for index, decode in enumerate(field(members, "decodes", list)):
        where = f"decodes[{index}]"
        scalars = integers(field(decode, "scalars", list, where), f"{where}.scalars")
        decodes.append(Decode(tensors(decode, "inputs", where), scalars))
    return Case(graph, tuple(decodes))


def vector(line: bytes) -> Vector:
    return vector_from(parse_object(line))


def vector_from(members: dict[str, Any]) -> Vector:
    name, asked, load, fitted = field(members, "id", str), case(members), field(members, "load", str), profiles(members)
    if load not in (OK, MODEL_MISMATCH):
        raise FieldError(f"load must be {OK} or {MODEL_MISMATCH}, not {_shown(load)}")
    if not fitted or not set(fitted) <= {"acc32", "acc64"}:
        raise FieldError(f"profiles must name acc64, and acc32 if it fits, not {_shown(members['profiles'])}")
    if load != OK and asked.decodes:
        raise FieldError("decodes must be empty when the load is refused")
    expected = [
        result(field(decode, "expect", dict, f"decodes[{index}]"), f"decodes[{index}].expect")
        for index, decode in enumerate(members["decodes"])
    ]
    return Vector(name, asked.graph, load, fitted, asked.decodes, tuple(expected))
