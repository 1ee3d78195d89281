"""The Hypothesis engine: builders as strategies."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from typing import TypeVar

from hypothesis import HealthCheck, Phase, Verbosity, configuration, given, seed, settings
from hypothesis import strategies as st

from .choices import Choices, SeededChoices

T = TypeVar("T")

# Hypothesis has 8 KiB of entropy for an example, so longer lists come from one drawn seed.
_MOST_DRAWN_ONE_BY_ONE = 8
_MOST_SEED = (1 << 32) - 1
_CHANCE_STEPS = 100


class DrawnChoices:
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def integer(self, lo: int, hi: int) -> int:
        return self._draw(st.integers(lo, hi))

    def pick(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability: float) -> bool:
        return self.integer(0, _CHANCE_STEPS - 1) >= _CHANCE_STEPS * (1 - probability)

    def integers(self, count: int, lo: int, hi: int) -> list[int]:
        """A few explicit values, then a seed's. The draws do not depend on `count`, so a shape can shrink alone."""
        explicit = self._draw(st.lists(st.integers(lo, hi), max_size=_MOST_DRAWN_ONE_BY_ONE))[:count]
        rest, key = count - len(explicit), self.integer(0, _MOST_SEED)
        return explicit + (SeededChoices(key).integers(rest, lo, hi) if key else [min(max(0, lo), hi)] * rest)

    def recipe(self, count: int) -> Choices:
        return self if count <= _MOST_DRAWN_ONE_BY_ONE else SeededChoices(self.integer(0, _MOST_SEED))


def strategy_of(build: Callable[[Choices], T]) -> st.SearchStrategy[T]:
    @st.composite
    def built(draw: st.DrawFn) -> T:
        return build(DrawnChoices(draw))

    return built()


def draw_examples(build: Callable[[Choices], T], count: int, key: str) -> list[T]:
    """Up to `count` examples. The simplest one, which Hypothesis always tries first, is used only if it is alone."""
    examples: list[T] = []

    @seed(key)
    @settings(
        max_examples=count + 1,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(strategy_of(build))
    def collect(example: T) -> None:
        examples.append(example)

    # Even with no database, Hypothesis keeps caches in the current folder unless it is given another.
    with tempfile.TemporaryDirectory(prefix="whgfuzz-") as home:
        configuration.set_hypothesis_home_dir(home)
        try:
            collect()
        finally:
            configuration.set_hypothesis_home_dir(None)
    return examples[1:] or examples
