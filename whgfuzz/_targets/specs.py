"""A user's spec: reading its file, and carrying it to other processes as text."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache, lru_cache
from hashlib import sha256
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from whgfuzz_oracle.blame import blame
from whgfuzz_oracle.declarations import check_all_is_used
from whgfuzz_oracle.errors import SpecError
from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.values import Answer, Case

from .._core.errors import InputError
from .checkers import Checker, checker_from

Command: TypeAlias = str | Sequence[str | os.PathLike[str]]


class _Origin(NamedTuple):
    """`shown` is the path as the user gave it."""

    shown: str
    path: str
    text: str


class CheckedSpec(Spec):
    """Operators by their numbers, starting from the built-in ones.

    A graph's header may ask for up to `scalars` scalars. `checker` is the command of a second implementation.
    """

    def __init__(self, name: str, *, scalars: int = 0, checker: Command | None = None) -> None:
        super().__init__(name, scalars=scalars)
        self._checker = None if checker is None else checker_from(checker)
        self._origin: _Origin | None = None

    def with_checker(self, checker: Command | None) -> CheckedSpec:
        """The same operators with another checker, or with none."""
        return self._with(None if checker is None else checker_from(checker))

    def _with(self, checker: Checker | None) -> CheckedSpec:
        other = object.__new__(CheckedSpec)
        vars(other).update(vars(self), _checker=checker)
        return other

    @property
    def has_checker(self) -> bool:
        return self._checker is not None

    def second_opinion(self, case: Case) -> Answer | None:
        return self._checker.answer(case) if self._checker else None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._origin is None and self.by_code != BUILT_IN.by_code:
            raise TypeError("only a spec that load_spec() has read can be sent to another process")
        return _restored, (self._origin, self._checker)


def built_in_with_checker(checker: Command) -> CheckedSpec:
    return CheckedSpec(BUILT_IN.name, checker=checker)


@lru_cache(maxsize=16)
def _restored(origin: _Origin | None, checker: Checker | None) -> CheckedSpec:
    return (_from_text(origin) if origin else CheckedSpec(BUILT_IN.name))._with(checker)


def _module_from(origin: _Origin, digest: str) -> ModuleType:
    module = ModuleType(f"whgfuzz_spec_{digest[:16]}")
    module.__file__, sys.modules[module.__name__] = origin.path, module
    try:
        # Standard output may be a stream of replies.
        with redirect_stdout(sys.stderr):
            exec(compile(origin.text, origin.shown, "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        if error.filename == origin.shown:
            raise SpecError(f"{origin.shown}:{error.lineno or 1}: {type(error).__name__}: {error.msg}") from None
        raise blame(error, f"{origin.shown}:1") from error
    except (Exception, SystemExit) as error:
        raise blame(error, f"{origin.shown}:1") from error
    return module


@cache
def _from_text(origin: _Origin) -> CheckedSpec:
    """Cached, so that a file's classes are the same ones wherever it is named."""
    digest = sha256(origin.text.encode()).hexdigest()
    members = vars(_module_from(origin, digest))
    specs = {member for member in members.values() if isinstance(member, CheckedSpec)}
    if len(specs) != 1:
        raise SpecError(
            f'{origin.shown}:1: a spec file makes one Spec, as in `spec = Spec("mine")`; this has {len(specs)}'
        )
    (spec,) = specs
    check_all_is_used(spec.kinds.values(), members.values(), members["__name__"], origin.text)
    spec.sha256, spec._origin = digest, origin
    return spec


def load_spec(path: str | os.PathLike[str]) -> CheckedSpec:
    """Runs the file, which is code, and gives its Spec. Raises SpecError, or InputError if it cannot be read."""
    try:
        text = decode_source(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (SyntaxError, UnicodeError) as error:
        line = error.object.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        raise SpecError(f"{path}:{line}: Python cannot read this text; save it as UTF-8 ({error})") from None
    return _from_text(_Origin(os.fspath(path), os.path.abspath(path), text))


SpecLike: TypeAlias = Spec | str | os.PathLike[str] | None


def spec_from(given: SpecLike) -> Spec:
    if given is None:
        return BUILT_IN
    return given if isinstance(given, Spec) else load_spec(given)
