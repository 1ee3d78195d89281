"""A spec: which operator each number stands for. Free of NumPy until an operator is needed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from .blame import place_of_caller
from .built_in import OPERATOR_NAMES
from .errors import SpecError
from .values import Answer, Case

if TYPE_CHECKING:
    from .operators import Operator

_Kind = TypeVar("_Kind", bound="type[Operator]")
UNKNOWN_OPERATOR = "unknown"
# These stand beside operators' names, in the names of files and of obligations.
_TAKEN_NAMES = UNKNOWN_OPERATOR, "multi", "load", "graph"
_MOST_SCALARS = 1 << 10


class Listed(Struct, frozen=True):
    """An operator in a spec. `sources` are the numbers of sources that it may have. One that `is_own` is the user's."""

    name: str
    code: int
    sources: tuple[int, ...] = (1,)
    is_own: bool = False


class Spec:
    """Starts as the built-in operators. A graph's header may ask for up to `scalars` scalars."""

    def __init__(self, name: str, *, scalars: int = 0) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 ._-]{0,63}", name):
            raise ValueError(f"a spec's name has up to 64 letters, digits, spaces, dots or dashes, not {name!r}")
        if not isinstance(scalars, int) or not 0 <= scalars <= _MOST_SCALARS:
            raise ValueError(f"scalars is the most that a graph may have, from 0 to {_MOST_SCALARS}, not {scalars!r}")
        self.name, self.scalars = name, scalars
        # The hash of the file, if it came from one.
        self.sha256 = ""
        self._listed = {name: Listed(name, code) for code, name in enumerate(OPERATOR_NAMES, 1)}
        self._kinds: dict[str, type[Operator]] = {}
        self._places: dict[str, str] = {}

    def operator(
        self, *stray: object, code: int | None = None, name: str | None = None, sources: int | Iterable[int] = 1
    ) -> Callable[[_Kind], _Kind]:
        """Adds the class under this op number. It replaces a built-in operator of its name, by default the class's."""
        from .declarations import check_operator

        place, counts = place_of_caller(), (sources,) if isinstance(sources, int) else tuple(sorted(set(sources)))
        if stray or code is None:
            raise SpecError(f"{place}: give the op number by name, as in @spec.operator(code=7)")
        if not counts or not all(isinstance(count, int) and 1 <= count <= 255 for count in counts):
            raise SpecError(f"{place}: sources is a number from 1 to 255, or several such numbers")

        def register(kind: _Kind) -> _Kind:
            check_operator(kind, counts, place)
            chosen = name or kind.__name__.lower()
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", chosen) or chosen in _TAKEN_NAMES:
                raise SpecError(f"{place}: {chosen!r} cannot name an operator; give name= in small letters and digits")
            if chosen in self._kinds:
                raise SpecError(f"{place}: there is already an operator {chosen}, at {self._places[chosen]}")
            if chosen == "conv":
                raise SpecError(f"{place}: conv is upstream's and cannot be replaced; drop it, and use another name")
            self._enter(Listed(chosen, code, counts, is_own=True), place)
            kind.name, kind.code = chosen, code
            self._kinds[chosen] = kind
            return kind

        return register

    def renumber(self, **codes: int) -> None:
        """Gives built-in operators other numbers, as in `renumber(elu=9)`."""
        place = place_of_caller()
        for name, code in codes.items():
            self._enter(replace(self._built_in(name, place), code=code), place)

    def drop(self, *names: str) -> None:
        """Removes built-in operators. Their numbers become unknown, unless other operators take them."""
        place = place_of_caller()
        for name in names:
            del self._listed[self._built_in(name, place).name]
        if not self._listed:
            self._places[""] = place

    @property
    def has_checker(self) -> bool:
        return False

    def second_opinion(self, case: Case) -> Answer | None:
        """An outside checker's answer, if there is one that gives it."""
        return None

    def _built_in(self, name: str, place: str) -> Listed:
        self._check_unused(place)
        if name not in self._listed or self._listed[name].is_own:
            left = ", ".join(one.name for one in self._listed.values() if not one.is_own) or "none"
            raise SpecError(f"{place}: {name!r} is no built-in operator of this spec; those left are {left}")
        return self._listed[name]

    def _check_unused(self, place: str) -> None:
        if "by_code" in vars(self):
            raise SpecError(f"{place}: the spec is already in use, so it can no longer change")

    def _enter(self, listed: Listed, place: str) -> None:
        self._check_unused(place)
        if not isinstance(listed.code, int) or not 0 <= listed.code <= 255:
            raise SpecError(f"{place}: an op number is from 0 to 255, not {listed.code!r}")
        self._listed.pop(listed.name, None)
        self._listed[listed.name], self._places[listed.name] = listed, place

    @cached_property
    def by_code(self) -> dict[int, Listed]:
        """Raises SpecError for a clash, which can be told only once every operator is in."""
        if not self._listed:
            raise SpecError(f"{self._places['']}: no operator is left")
        table: dict[int, Listed] = {}
        for listed in self._listed.values():
            if (other := table.setdefault(listed.code, listed)) is not listed:
                advice = "" if other.is_own else f"; call spec.drop({other.name!r}) or spec.renumber({other.name}=...)"
                place = self._places[listed.name]
                raise SpecError(f"{place}: {listed.name} and {other.name} both have the number {listed.code}{advice}")
        return dict(sorted(table.items()))

    @cached_property
    def by_name(self) -> dict[str, Listed]:
        return {listed.name: listed for listed in self.by_code.values()}

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.by_name)

    @cached_property
    def own_names(self) -> tuple[str, ...]:
        return tuple(name for name, listed in self.by_name.items() if listed.is_own)

    @cached_property
    def built_in_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name not in self.own_names)

    @cached_property
    def kinds(self) -> dict[str, type[Operator]]:
        from .ops import OPERATORS

        return {name: self._kinds[name] if name in self.own_names else OPERATORS[name] for name in self.names}

    @property
    def has_code(self) -> bool:
        """False for a `numbering` with operators of its own."""
        return all(name in self._kinds for name in self.own_names)

    def with_kind(self, kind: type[Operator]) -> Spec:
        """With this in place of its own operator of that name, and with no checker."""
        other = numbering(self.name, self.sha256, self.scalars, self.by_code.values())
        other._kinds, other._places = self._kinds | {kind.name: kind}, self._places
        return other

    def place_of(self, name: str) -> str:
        return self._places[name]

    def code_of(self, op: Operator) -> int:
        if self.kinds.get(getattr(op, "name", "")) is not type(op):
            advice = "; pass spec=" if self is BUILT_IN else ""
            raise ValueError(f"{type(op).__name__} is not an operator of the spec {self.name}{advice}")
        return self.by_name[op.name].code

    def __repr__(self) -> str:
        return f"<Spec {self.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return "BUILT_IN" if self is BUILT_IN else super().__reduce__()


BUILT_IN = Spec("built-in")


def numbering(name: str, sha256: str, scalars: int, operators: Iterable[Listed]) -> Spec:
    """A spec as a file records it. It can name a graph's operators, and has no code for its own."""
    spec = Spec(name, scalars=scalars)
    spec.sha256, spec._listed = sha256, {listed.name: listed for listed in operators}
    spec._places = dict.fromkeys(("", *spec._listed), f"the record of the spec {name}")
    return spec
