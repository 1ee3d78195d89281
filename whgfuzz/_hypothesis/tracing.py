"""After a failure, Hypothesis traces every line that runs, to explain it. Ours explain nothing, and there are many."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def untraced(function: Callable[P, T]) -> Callable[P, T]:
    """A debugger or a coverage tool goes on tracing."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        tracer = sys.gettrace()
        if not str(getattr(tracer, "__module__", "")).startswith("hypothesis."):
            return function(*arguments, **options)
        sys.settrace(None)
        try:
            return function(*arguments, **options)
        finally:
            sys.settrace(tracer)

    return call
