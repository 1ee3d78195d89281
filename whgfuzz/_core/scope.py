"""Which vectors a command is about: the filters, and the config file that can hold them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Literal, TypeAlias

from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.rules import GRADES, PROVISIONAL, RULES, rules_weaker_than

from .errors import InputError
from .text import printable

if TYPE_CHECKING:
    from whgfuzz_strategies.space import Space


Names: TypeAlias = Iterable[str] | None


def listed(values: Names) -> tuple[str, ...]:
    """One name or several, in which commas also separate names."""
    values = [values] if isinstance(values, str) else values or ()
    return tuple(dict.fromkeys(name.strip() for value in values for name in value.split(",")))


def _in_order(names: Iterable[str], order: Iterable[str]) -> tuple[str, ...]:
    places = {name: place for place, name in enumerate(order)}
    return tuple(sorted(set(names), key=lambda name: (places.get(name, -1), name)))


def check_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"unknown {kind} '{printable(name)}'; choose from {', '.join(known)}")


class Scope(Struct, frozen=True, kw_only=True):
    """Empty `ops` or `families` means all of them. `grade` is the weakest grade allowed."""

    ops: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    profile: Literal["acc32", "acc64"] | None = None
    grade: str = PROVISIONAL
    skip_rules: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_names("operator", self.ops, OPERATOR_NAMES)
        check_names("rule", self.skip_rules, RULES)
        check_names("grade", [self.grade], GRADES)
        check_names("profile", [self.profile or "acc64"], ("acc32", "acc64"))

    def refined(
        self,
        *,
        ops: Names = None,
        families: Names = None,
        profile: Literal["acc32", "acc64"] | None = None,
        grade: str | None = None,
        skip_rules: Names = None,
    ) -> Scope:
        """Each given filter replaces this scope's, except `skip_rules`, which adds to it."""
        return Scope(
            ops=_in_order(listed(ops) or self.ops, OPERATOR_NAMES),
            families=_in_order(listed(families) or self.families, ()),
            profile=profile or self.profile,
            grade=grade or self.grade,
            skip_rules=_in_order((*self.skip_rules, *listed(skip_rules)), RULES),
        )

    @property
    def banned_rules(self) -> frozenset[str]:
        if self.grade == PROVISIONAL:
            return frozenset(self.skip_rules)
        return rules_weaker_than(self.grade).union(self.skip_rules)

    @property
    def usable_ops(self) -> tuple[str, ...]:
        return tuple(name for name in self.ops or OPERATOR_NAMES if f"op-{name}" not in self.banned_rules)

    @property
    def declares_support(self) -> bool:
        return bool(self.ops or self.profile)

    def has_family(self, family: str) -> bool:
        return not self.families or family in self.families

    def has_rules(self, rules: Iterable[str]) -> bool:
        return self.banned_rules.isdisjoint(rules)

    def has_operators(self, operators: Iterable[str]) -> bool:
        """Naming every operator leaves nothing out, not even a graph with an unknown op number."""
        if not self.ops or set(self.ops) == set(OPERATOR_NAMES):
            return True
        return all(name in self.ops for name in operators)

    def admits(self, rules: Iterable[str], operators: Iterable[str]) -> bool:
        return self.has_rules(rules) and self.has_operators(operators)

    def has_profile(self, profiles: Collection[str] | None) -> bool:
        return self.profile != "acc32" or profiles is None or "acc32" in profiles

    def space(self) -> Space:
        from whgfuzz_strategies.space import Space

        if not self.usable_ops:
            raise InputError("no operator is left: every operator but conv is provisional, and has a rule op-NAME")
        return Space(ops=self.usable_ops, acc32=self.profile == "acc32", avoid=self.banned_rules)


EVERYTHING = Scope()
