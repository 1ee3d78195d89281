"""A family is a list of plans. A plan fixes what is aimed at, and leaves the rest to its choices."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, TypeAlias

from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.values import Case

from ..choices import Choices

Builder: TypeAlias = Callable[..., Case | Iterable[Case]]


class Plan(Struct, frozen=True):
    """With `twins`, every case of the plan must give the same results."""

    builder: Builder
    arguments: tuple[Any, ...]
    twins: bool = False

    def build(self, c: Choices) -> list[Case]:
        built = self.builder(c, *self.arguments)
        return [built] if isinstance(built, Case) else list(built)

    def may_use_only(self, operators: Sequence[str]) -> bool:
        """False when an argument names another operator, which saves building the plan to find out."""
        return all(name in operators for name in self.arguments if isinstance(name, str) and name in OPERATOR_NAMES)


class Family:
    """`sentence` names the mistake that the family catches. With `load_file`, its refused graphs go to load.jsonl."""

    def __init__(self, name: str, sentence: str, *, load_file: bool = False, default: bool = True) -> None:
        self.name = name
        self.sentence = sentence
        self.load_file = load_file
        self.default = default
        self.plans: list[Plan] = []

    def over(self, *axes: Iterable[Any], twins: bool = False) -> Callable[[Builder], Builder]:
        """Adds a plan for each combination of the axes' values."""

        def register(builder: Builder) -> Builder:
            self.plans += [Plan(builder, arguments, twins) for arguments in product(*axes)]
            return builder

        return register
