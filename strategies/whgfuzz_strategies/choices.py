"""The source of every decision that a builder makes, so that one builder serves both engines."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import Protocol, TypeVar

T = TypeVar("T")


# For `recipe`, before a search whose number of draws cannot be known.
MANY = 1 << 30


class Choices(Protocol):
    """Under Hypothesis, choices shrink toward 0, the first option and False, so list the simplest option first."""

    def integer(self, lo: int, hi: int) -> int: ...

    def pick(self, options: Sequence[T]) -> T: ...

    def chance(self, probability: float) -> bool: ...

    def integers(self, count: int, lo: int, hi: int) -> list[int]: ...

    def recipe(self, count: int) -> Choices:
        """The source from which to draw `count` values one by one."""
        ...


class SeededChoices:
    """Uses only `random` and `getrandbits`, whose streams are the same in every Python release."""

    __slots__ = ("_bits", "_random")

    def __init__(self, *key: object) -> None:
        generator = Random("/".join(map(str, key)))
        self._random = generator.random
        self._bits = generator.getrandbits

    def integer(self, lo: int, hi: int) -> int:
        size = hi - lo + 1
        if size <= 0:
            raise ValueError(f"no integer lies from {lo} to {hi}")
        return lo + self._bits(size.bit_length() + 16) % size

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self._random() * len(options))]

    def chance(self, probability: float) -> bool:
        return self._random() < probability

    def integers(self, count: int, lo: int, hi: int) -> list[int]:
        size, bits = hi - lo + 1, self._bits
        width = size.bit_length() + 16
        return [lo + bits(width) % size for _ in range(count)]

    def recipe(self, count: int) -> Choices:
        return self


def shuffled(c: Choices, items: Sequence[T]) -> list[T]:
    result, source = list(items), c.recipe(len(items))
    for index in range(len(result) - 1):
        other = index + source.integer(0, len(result) - 1 - index)
        result[index], result[other] = result[other], result[index]
    return result
