"""The feedback of a Python implementation: the paths that it names, and the edges and constants of its code."""

from __future__ import annotations

import hashlib
import sys
import sysconfig
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from numbers import Integral
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")

_MAX_CONSTANTS = 4096
# A longer collection is a table of data, and would crowd out the constants that code compares with.
_MAX_COLLECTION = 64
_BUCKET_TOPS = 1, 2, 3, 7, 15, 31, 127
_NOT_THE_USERS = "whgfuzz", "whgfuzz_oracle", "whgfuzz_checker", "whgfuzz_strategies", "msgspec", "numpy"

# The paths of the request that is being answered, in order, or None when no target is being served.
_paths: dict[str, None] | None = None


def mark_path(name: str) -> None:
    """Says that the request being answered took the code path `name`. Outside a target it does nothing."""
    if _paths is not None:
        _paths[str(name)] = None


@cache
def _is_users(module: str, file: str) -> bool:
    if module.partition(".")[0] in _NOT_THE_USERS or file.startswith("<"):
        return False
    path = Path(file)
    return "site-packages" in path.parts or not path.is_relative_to(sysconfig.get_path("stdlib"))


def _integers_in(value: object) -> Iterator[int]:
    """As 64 unsigned bits, which is how the protocol has a constant."""
    is_small_collection = isinstance(value, tuple | list | set | frozenset | dict) and len(value) <= _MAX_COLLECTION
    for item in value if is_small_collection else [value]:  # type: ignore[attr-defined]
        if isinstance(item, Integral) and not isinstance(item, bool) and -(2**63) <= int(item) < 2**64:
            yield int(item) % 2**64


def _referred_to(code: CodeType, module_globals: dict[str, Any]) -> Iterator[object]:
    """Its literals, the globals that it names, and their attributes such as `limits.MOST` or `Kernel.WIDTH`."""
    yield from code.co_consts
    for value in [module_globals[name] for name in code.co_names if name in module_globals]:
        yield value
        if isinstance(value, ModuleType | type):
            yield from [vars(value)[name] for name in code.co_names if name in vars(value)]


class Recorder:
    """Gathers one request's feedback at a time. Without `tracing`, that is only its paths."""

    def __init__(self, tracing: bool) -> None:
        self._tracing = tracing
        # By the id of a code object, which is kept so that no other takes that id. The name has no address in it.
        self._functions: dict[int, tuple[CodeType, str]] = {}
        self._counts: defaultdict[tuple[str, int, int], int] = defaultdict(int)
        self._sent_edges: set[tuple[tuple[str, int, int], int]] = set()
        self._constants: dict[int, None] = {}
        self._sent_constants = 0

    def watching(self, function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
        """The function, with the user's code that it runs on this thread traced."""
        if not self._tracing:
            return function

        def watched(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
            before = sys.gettrace()
            sys.settrace(self._enter)
            try:
                return function(*arguments, **keywords)
            finally:
                sys.settrace(before)

        return watched

    def _enter(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        module = str(frame.f_globals.get("__name__"))
        # A module's own body runs only in the first request that imports it.
        if not _is_users(module, code.co_filename) or code.co_name == "<module>":
            return None
        if id(code) not in self._functions:
            self._functions[id(code)] = code, f"{module}:{code.co_qualname}:{code.co_firstlineno}"
            self._note_constants(code, frame.f_globals)
        _, name = self._functions[id(code)]
        counts, previous = self._counts, -1

        def step(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal previous
            here = frame.f_lasti
            counts[name, previous, here] += 1
            previous = here
            return frame.f_trace

        return step

    def _note_constants(self, code: CodeType, module_globals: dict[str, Any]) -> None:
        for value in _referred_to(code, module_globals):
            for constant in _integers_in(value):
                if len(self._constants) < _MAX_CONSTANTS:
                    self._constants[constant] = None

    def _new_edges(self) -> Iterator[int]:
        for branch, count in self._counts.items():
            bucket = bisect_left(_BUCKET_TOPS, count)
            if (branch, bucket) not in self._sent_edges:
                self._sent_edges.add((branch, bucket))
                yield int.from_bytes(hashlib.blake2b(ascii(branch).encode(), digest_size=6).digest()) * 8 + bucket

    def record(self, answer: Callable[[], _Returned]) -> tuple[_Returned, dict[str, object]]:
        """The answer, and the value of the reply's `feedback`, which is empty if there is nothing to say."""
        global _paths
        paths: dict[str, None] = {}
        _paths = paths
        self._counts.clear()
        try:
            answered = answer()
        finally:
            _paths = None
        # A lone surrogate has no UTF-8, and would spoil the whole reply.
        names = [name.encode(errors="replace").decode() for name in paths]
        if not self._tracing:
            return answered, {"paths": names} if names else {}
        constants = list(map(str, islice(self._constants, self._sent_constants, None)))
        self._sent_constants += len(constants)
        return answered, {"edges": list(self._new_edges()), "constants": constants, "paths": names}
