"""What can be told of an operator from its code, without running it."""

import inspect
from collections.abc import Iterable, Iterator
from functools import cache
from types import CodeType
from typing import Any

from whgfuzz_oracle.field_types import ArrayOf, Block
from whgfuzz_oracle.integers import I64, within
from whgfuzz_oracle.operators import HOOKS, Operator


def _code_behind(kind: type, function: Any, seen: set[CodeType]) -> Iterator[tuple[CodeType, dict[str, Any]]]:
    """A function's code with its module's names, and that of whatever it calls in its class or its file."""
    function = getattr(function, "fget", None) or inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function) or function.__module__ == Operator.__module__:
        return
    pending = [function.__code__]
    while pending:
        if (code := pending.pop()) in seen:
            continue
        seen.add(code)
        yield code, function.__globals__
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for name in code.co_names:
            yield from _code_behind(kind, getattr(kind, name, None), seen)
            if getattr(helper := function.__globals__.get(name), "__module__", None) == function.__module__:
                yield from _code_behind(kind, helper, seen)


def _code_of(kind: type, functions: Iterable[Any]) -> list[tuple[CodeType, dict[str, Any]]]:
    seen: set[CodeType] = set()
    return [found for function in functions for found in _code_behind(kind, function, seen)]


@cache
def sizing_fields(kind: type[Operator]) -> frozenset[str]:
    """Those on which the size of the result, of the payload or of the work depends."""
    functions: list[Any] = [kind.result_channels, kind.result_extent, kind.terms]
    for _, type_ in kind.fields():
        functions += (
            [type_.count] if isinstance(type_, ArrayOf) else [type_.channels] if isinstance(type_, Block) else []
        )
    return frozenset(name for code, _ in _code_of(kind, functions) for name in code.co_names) & set(
        kind.__struct_fields__
    )


@cache
def constants_of(kind: type[Operator]) -> tuple[int, ...]:
    """The integers within i64 that its code mentions. A limit that it tests is likely to be among them."""
    found: list[Any] = []
    for code, names in _code_of(kind, [getattr(kind, hook, None) for hook in HOOKS]):
        found += [*code.co_consts, *map(names.get, code.co_names)]
    found += [item for group in found if isinstance(group, tuple) and len(group) < 16 for item in group]
    return tuple(sorted({value for value in found if type(value) is int and within((value, value), I64)}))


def integer_values(op: Operator) -> list[int]:
    return [value for name in op.__struct_fields__ if isinstance(value := getattr(op, name), int)]


def names_in(kind: type[Operator], hooks: Iterable[str] = HOOKS) -> frozenset[str]:
    """The fields and functions that these hooks mention."""
    return frozenset(
        name for code, _ in _code_of(kind, [getattr(kind, hook, None) for hook in hooks]) for name in code.co_names
    )
