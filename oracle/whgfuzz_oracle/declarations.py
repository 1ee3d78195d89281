"""Finding the mistakes in an operator as it is declared, before anything runs."""

import inspect
import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from .blame import blame, place_of, place_of_member
from .errors import SpecError
from .operators import EXTRA_ARGUMENTS, HOOKS, Operator
from .payloads import FieldMistake, declared_fields

_CONTEXT_NAMES = "source_channels", "sources", "scalars"
_NOT_FOR_AUTHORS = {name for name in vars(Operator) if not name.startswith("__")} - {*HOOKS, "axes"}


def _check_arguments(kind: Any, hook: str, count: int, extra: Sequence[str] = ()) -> None:
    function = getattr(kind, hook, None)
    if function is None:
        return
    signature = inspect.signature(function)
    try:
        signature.bind(None, *[0] * count, **{name: 0 for name in extra if name in signature.parameters})
    except TypeError:
        may = f", and may take {' and '.join(extra)} by name" if extra else ""
        raise SpecError(
            f"{place_of(function)}: {hook}() must take {count} arguments after self{may}, and it takes {signature}"
        ) from None


def check_operator(kind: Any, source_counts: Sequence[int], place: str) -> None:
    """Raises SpecError."""
    if not (isinstance(kind, type) and issubclass(kind, Operator)):
        raise SpecError(f"{place}: an operator is a subclass of Operator")
    for name in kind.__struct_fields__:
        if name in _NOT_FOR_AUTHORS or name in (*HOOKS, *_CONTEXT_NAMES, "axes", "code", "name"):
            raise SpecError(f"{place_of_member(kind, name)}: the name {name} is taken; give the field another")
    lacking = [hook for hook in HOOKS if hook not in vars(kind)]
    for name, member in vars(kind).items():
        where = place_of_member(kind, name)
        if name in _NOT_FOR_AUTHORS:
            raise SpecError(f"{where}: {name} is whgfuzz's own; give this another name")
        if type(member).__module__ == "whgfuzz_oracle.field_types":
            raise SpecError(f"{where}: {name} is no field; write `{name}: Annotated[int, ...]`")
        if (
            inspect.isfunction(member)
            and name not in HOOKS
            and (meant := get_close_matches(name, lacking, cutoff=0.85))
        ):
            raise SpecError(f"{where}: whgfuzz never calls {name}(); is it meant to be {meant[0]}()?")
    try:
        declared_fields(kind)
    except FieldMistake as mistake:
        raise SpecError(f"{place_of_member(kind, mistake.name)}: {mistake}") from None
    except Exception as error:
        raise blame(error, place) from error
    if not hasattr(kind, "bounds"):
        raise SpecError(f"{place}: {kind.__name__} needs bounds(), which gives the interval of its result")
    if hasattr(kind, "at") == hasattr(kind, "evaluate"):
        raise SpecError(f"{place}: {kind.__name__} needs either at(), for one element, or evaluate(), for arrays")
    if kind.axes not in ((0, 1), (1, 0)):
        raise SpecError(f"{place}: axes is (0, 1), or (1, 0) for an operator that transposes")
    for count in source_counts:
        _check_arguments(kind, "bounds", count)
        _check_arguments(kind, "at", count, EXTRA_ARGUMENTS)
        _check_arguments(kind, "evaluate", count, ["scalars"])
        _check_arguments(kind, "result_channels", count)
        _check_arguments(kind, "result_extent", 1 + count)
    _check_arguments(kind, "terms", 0)


def check_all_is_used(listed: Collection[type], members: Iterable[object], module: str, text: str) -> None:
    """An operator without its decorator, or a hook under a wrong name, would leave a default in its place."""
    for kind in members:
        if not (isinstance(kind, type) and issubclass(kind, Operator) and kind.__module__ == module):
            continue
        if not any(issubclass(one, kind) for one in listed):
            raise SpecError(
                f"{place_of(kind)}: {kind.__name__} is not in the spec; put @spec.operator(code=...) before it"
            )

        for name in vars(kind).keys() - {*HOOKS, "axes", "code", "name", *kind.__struct_fields__}:
            if not name.startswith("_") and not re.search(rf"\.{name}\b|[\"']{name}[\"']", text):
                known = ", ".join((*HOOKS, "axes"))
                raise SpecError(f"{place_of_member(kind, name)}: nothing uses {name}; whgfuzz looks only for {known}")
