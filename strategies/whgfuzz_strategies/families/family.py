"""A family is a list of plans. A plan fixes what is aimed at, and leaves the rest to its choices."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any, TypeAlias

from msgspec import Struct

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..space import Space

Builder: TypeAlias = Callable[..., Case | Iterable[Case]]


class Plan(Struct, frozen=True):
    """With `twins`, every case of the plan must give the same results.

    Each case has all of `operators`, which saves building a plan that the filters would leave out.
    """

    builder: Builder
    arguments: tuple[Any, ...]
    twins: bool = False
    operators: frozenset[str] = frozenset()

    def build(self, c: Choices) -> list[Case]:
        built = self.builder(c, *self.arguments)
        return [built] if isinstance(built, Case) else list(built)


class Family:
    """`sentence` names the mistake that the family catches. With `load_file`, its refused graphs go to load.jsonl.

    One that is not `default` is left out unless it is named, but a search sends it if it `is_searched`.
    """

    def __init__(
        self, name: str, sentence: str, *, load_file: bool = False, default: bool = True, is_searched: bool = False
    ) -> None:
        self.name = name
        self.sentence = sentence
        self.load_file = load_file
        self.default = default
        self.is_searched = is_searched
        self.plans: list[Plan] = []

    def over(self, *axes: Iterable[Any], twins: bool = False) -> Callable[[Builder], Builder]:
        """Adds a plan for each combination of the axes' values. The tour goes by their places, so new ones go last."""

        def register(builder: Builder) -> Builder:
            for arguments in product(*axes):
                named = frozenset(one for one in arguments if isinstance(one, str) and one in OPERATOR_NAMES)
                self.plans.append(Plan(builder, arguments, twins, named))
            return builder

        return register


class Drawn(Family):
    """It has no plans: `build` makes any number of its cases. A corpus that names it gets `count` by default."""

    def __init__(self, name: str, sentence: str, build: Callable[[Choices, Space], Case], *, count: int = 600) -> None:
        super().__init__(name, sentence)
        self.build, self.count = build, count
