"""Where in a spec a mistake lies."""

import linecache
import re
import traceback
from typing import Any

from .errors import SpecError


def place_of(definition: Any) -> str:
    """The file and line of a function or an operator."""
    if code := getattr(definition, "__code__", None):
        return f"{code.co_filename}:{code.co_firstlineno}"
    return str(getattr(definition, "__place__", definition))


def place_of_member(kind: type, name: str) -> str:
    """The line in a class that sets or annotates this name, or else the class's own."""
    file, _, start = place_of(kind).rpartition(":")
    lines = enumerate(linecache.getlines(file), 1)
    found = (number for number, line in lines if number >= int(start) and re.match(rf"\s+(def )?{name}\s*[:=(]", line))
    return f"{file}:{next(found, start)}"


def place_of_caller() -> str:
    """The line that called the function that calls this."""
    caller = traceback.extract_stack(limit=3)[0]
    return f"{caller.filename}:{caller.lineno}"


def blame(error: BaseException, place: str, doing: str = "") -> SpecError:
    """Names the last line that ran in the file of `place`, or else `place` itself."""
    if isinstance(error, SpecError):
        return error
    file = place.rpartition(":")[0]
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    return SpecError(f"{f'{file}:{lines[-1]}' if lines else place}: {cause}{f', in {doing}' if doing else ''}")
