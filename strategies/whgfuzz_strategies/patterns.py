"""Patterns of operators: chains of nodes in which each feeds the next."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import TypeAlias

from msgspec import Struct

from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.spec import BUILT_IN, Spec

from .quantities import WORDS, Facts, fields_of

Match: TypeAlias = tuple[int, ...]


class Condition(Struct, frozen=True):
    field: str
    sign: str
    wanted: int | str

    def __str__(self) -> str:
        return f"{self.field}{self.sign}{self.wanted}"

    def outcomes(self, facts: Facts, node: Node) -> Iterator[bool]:
        """One for each value that the field has."""
        values = facts.words(node, self.field) if isinstance(self.wanted, str) else facts.numbers(node, self.field)
        return map(_COMPARISONS[self.sign], values, repeat(self.wanted))


class Step(Struct, frozen=True):
    """With no `kinds`, any operator will do."""

    kinds: tuple[type[Operator], ...]
    conditions: tuple[Condition, ...] = ()

    def is_about(self, kind: type[Operator]) -> bool:
        return not self.kinds or kind in self.kinds

    def accepts(self, facts: Facts, node: Node) -> bool:
        """Some value of each field meets its condition."""
        return self.is_about(type(node.op)) and all(any(one.outcomes(facts, node)) for one in self.conditions)

    def broken_by(self, facts: Facts, node: Node) -> Condition | None:
        """A condition that some value of its field does not meet."""
        conditions = self.conditions if self.is_about(type(node.op)) else ()
        return next((one for one in conditions if not all(one.outcomes(facts, node))), None)


class Pattern(Struct, frozen=True):
    text: str
    steps: tuple[Step, ...]

    def matches(self, facts: Facts) -> Iterator[Match]:
        """The node indices of each chain that fits."""
        graph = facts.graph

        def extend(chain: Match) -> Iterator[Match]:
            if len(chain) == len(self.steps):
                yield chain
                return
            for index in range(chain[-1] + 1 if chain else 0, len(graph.nodes)):
                node = graph.nodes[index]
                is_fed = not chain or graph.nodes[chain[-1]].result in node.sources
                if is_fed and self.steps[len(chain)].accepts(facts, node):
                    yield from extend((*chain, index))

        return extend(())


_COMPARISONS: dict[str, Callable[..., bool]] = {
    "=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_STEP = re.compile(r"\s*([\w|*\s]+?)\s*(?:\[(.*)\])?\s*")
_CONDITION = re.compile(r"\s*(\w+)\s*(!=|<=|>=|=|<|>)\s*(-?\w+)\s*")


def _parse_condition(text: str, spec: Spec) -> Condition:
    found = _CONDITION.fullmatch(text)
    if not found:
        raise ValueError(f"{text.strip()!r} is not a condition such as groups>1")
    field, sign, word = found.groups()
    known = dict.fromkeys(name for kind in (Conv, *spec.kinds.values()) for name in fields_of(kind))
    if field not in known:
        raise ValueError(f"unknown field {field!r}; the fields are {', '.join(known)}")
    is_number = re.fullmatch(r"-?[0-9]{1,40}", word)
    # A spec's operator may have a field of the same name as one that takes words.
    is_declared = any(field in kind.__struct_fields__ for kind in spec.kinds.values())
    if field in WORDS and not (is_number and is_declared):
        if word not in WORDS[field] or sign not in ("=", "!="):
            raise ValueError(f"{field} takes = or != and one of {', '.join(WORDS[field])}")
        return Condition(field, sign, word)
    if not is_number:
        raise ValueError(f"{field} is compared with an integer, not {word!r}")
    return Condition(field, sign, int(word))


def pattern(text: str, spec: Spec = BUILT_IN) -> Pattern:
    """Reads a pattern such as `conv[groups>1] -> conv -> *`. Raises ValueError with the cause."""
    steps = []
    for part in text.split("->"):
        found = _STEP.fullmatch(part)
        if not found:
            raise ValueError(f"{part.strip()!r} is not an operator with optional conditions, such as conv[groups>1]")
        names = () if found[1] == "*" else tuple(name.strip() for name in found[1].split("|"))
        if unknown := set(names) - set(spec.names):
            raise ValueError(f"unknown operator {min(unknown)!r}; the operators are {', '.join(spec.names)}")
        conditions = [_parse_condition(text, spec) for text in found[2].split(",")] if found[2] else []
        steps.append(Step(tuple(spec.kinds[name] for name in names), tuple(conditions)))
    return Pattern(text, tuple(steps))
