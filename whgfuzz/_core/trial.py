"""A case with its expectation."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.values import ACC64_ONLY, Answer, Case

from .agreement import agree, confirm
from .differences import first_difference
from .vector import Vector, vector_of


class Trial(Struct):
    """`solution` is always the oracle's. `expected` is the oracle's too, unless it is `borrowed` from elsewhere.

    The oracle's word alone may be put to a target. `vector` is the only way to store or report an expectation, and
    it asks for the second opinion first.
    """

    solution: Solution
    expected: Answer
    rules: tuple[str, ...]
    family: str = ""
    borrowed: bool = False
    _computed_once: bool | None = None

    @property
    def case(self) -> Case:
        return self.solution.case

    @property
    def is_malformed(self) -> bool:
        return "malformed" in self.rules

    @property
    def is_foreign(self) -> bool:
        """The expectation is not what whgfuzz reads in these bytes."""
        return self.borrowed and first_difference(self.solution.answer, self.expected) is not None

    @property
    def computed_once(self) -> bool:
        self.confirm()
        return bool(self._computed_once)

    def confirm(self) -> Trial:
        """Raises Disagreement."""
        if self._computed_once is None:
            if not self.borrowed:
                confirm(self.solution)
            elif self.expected.profiles is None and self.solution.model:
                # Our profiles are about to stand in for those that the reference did not give.
                load_alone = agree(Case(self.case.graph), spec=self.solution.spec)
                self.solution.computed_once = load_alone.computed_once
            self._computed_once = self.is_foreign or self.solution.computed_once
        return self

    def vector(self, name: str) -> Vector:
        self.confirm()
        ours = self.solution.answer.profiles if self.solution.model else ACC64_ONLY
        return vector_of(name, self.case, replace(self.expected, profiles=self.expected.profiles or ours))
