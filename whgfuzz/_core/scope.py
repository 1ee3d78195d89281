"""Which vectors a command is about: the filters, and the config file that can hold them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.rules import GRADES, OWN, PROVISIONAL, RULES, rules_weaker_than
from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.values import Case

from .errors import InputError
from .text import printable

if TYPE_CHECKING:
    from whgfuzz_oracle.solve import Solution
    from whgfuzz_strategies.aim import Aim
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
    """Empty `ops` or `families` means all of them. `grade` is the weakest grade allowed.

    `spec` says what the operators are. Its own are of no grade, and pass that filter.
    """

    ops: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    profile: Literal["acc32", "acc64"] | None = None
    grade: str = PROVISIONAL
    skip_rules: tuple[str, ...] = ()
    match: str | None = None
    domain: tuple[str, ...] = ()
    spec: Spec = BUILT_IN

    def __post_init__(self) -> None:
        check_names("operator", self.ops, self.spec.names)
        check_names("rule", self.skip_rules, RULES)
        check_names("grade", [self.grade], GRADES)
        check_names("profile", [self.profile or "acc64"], ("acc32", "acc64"))
        if self.has_aim:
            _ = self.aim

    @property
    def has_aim(self) -> bool:
        return self.match is not None or bool(self.domain)

    @property
    def aim(self) -> Aim:
        from whgfuzz_strategies.aim import aim_of

        if not self.spec.has_code:
            raise InputError(f"a pattern needs the operators of the spec {self.spec.name}; give its file with --spec")
        try:
            return aim_of(self.match, self.domain, self.spec)
        except ValueError as error:
            raise InputError(printable(str(error))) from None

    def refined(
        self,
        *,
        ops: Names = None,
        families: Names = None,
        profile: Literal["acc32", "acc64"] | None = None,
        grade: str | None = None,
        skip_rules: Names = None,
        match: str | None = None,
        domain: Names = None,
    ) -> Scope:
        """Each given filter replaces this scope's, except `skip_rules`, which adds to it."""
        return Scope(
            ops=_in_order(listed(ops) or self.ops, self.spec.names),
            families=_in_order(listed(families) or self.families, ()),
            profile=profile or self.profile,
            grade=grade or self.grade,
            skip_rules=_in_order((*self.skip_rules, *listed(skip_rules)), RULES),
            match=self.match if match is None else match,
            domain=((domain,) if isinstance(domain, str) else tuple(domain or ())) or self.domain,
            spec=self.spec,
        )

    @property
    def unfiltered(self) -> Scope:
        return Scope(spec=self.spec)

    def filters(self) -> dict[str, Any]:
        """As a manifest records them."""
        unset = {"spec", *[name for name in ("match", "domain") if not getattr(self, name)]}
        return {name: msgspec.to_builtins(value) for name, value in asdict(self).items() if name not in unset}

    @property
    def banned_rules(self) -> frozenset[str]:
        if self.grade == PROVISIONAL:
            return frozenset(self.skip_rules)
        return rules_weaker_than(self.grade).union(self.skip_rules)

    @property
    def usable_ops(self) -> tuple[str, ...]:
        banned = [name for name in self.spec.built_in_names if f"op-{name}" in self.banned_rules]
        return tuple(name for name in self.ops or self.spec.names if name not in banned)

    @property
    def declares_support(self) -> bool:
        return bool(self.ops or self.profile or self.domain)

    def has_family(self, family: str) -> bool:
        return not self.families or family in self.families

    def has_rules(self, rules: Collection[str]) -> bool:
        if OWN in rules:
            return set(self.skip_rules).isdisjoint(rules)
        return self.banned_rules.isdisjoint(rules)

    def has_operators(self, operators: Iterable[str]) -> bool:
        """Naming every operator leaves nothing out, not even a graph with an unknown op number."""
        if not self.ops or set(self.ops) == set(self.spec.names):
            return True
        return all(name in self.ops for name in operators)

    def admits(self, solution: Solution, rules: Collection[str]) -> bool:
        """Whether it is of what the target supports, the profile aside. Shrinking stays within this."""
        if not self.has_rules(rules):
            return False
        if self.ops and not self.has_operators(outline(solution.case.graph, solution.spec).operators):
            return False
        return not self.domain or self.aim.has_in_domain(solution)

    def has_match(self, solution: Solution) -> bool:
        return self.match is None or self.aim.has_match(solution)

    def outside_the_aim(self, case: Case) -> str | None:
        """The reason, if the pattern or the domain leaves the case out. No value is computed."""
        if not self.has_aim:
            return None
        from whgfuzz_oracle.solve import solve

        loaded = solve(Case(case.graph), spec=self.spec)
        loaded.case = case
        if not self.aim.has_in_domain(loaded):
            return "outside the domain"
        return None if self.aim.has_match(loaded) else "that do not match"

    def has_profile(self, profiles: Collection[str] | None) -> bool:
        return self.profile != "acc32" or profiles is None or "acc32" in profiles

    def space(self) -> Space:
        from whgfuzz_strategies.space import Space

        if not self.usable_ops:
            raise InputError("no operator is left: every operator but conv is provisional, and has a rule op-NAME")
        return Space(
            spec=self.spec, ops=self.usable_ops, acc32=self.profile == "acc32", avoid=self.banned_rules, aim=self.aim
        )


EVERYTHING = Scope()
