"""How often a failure shows, and how many passes it takes to call it fixed."""

from __future__ import annotations

from msgspec import Struct

# The chance, at most, of calling a bug fixed that is still there and as frequent as before.
_RISK = 0.001
_LEAST_PASSES, _MOST_PASSES = 10, 500


class Recurrence(Struct, frozen=True):
    """A case failed on `failed` of `tries` tries. The default is what version 1 of a steady finding had shown."""

    failed: int = 3
    tries: int = 3

    def __str__(self) -> str:
        return f"{self.failed:,} of {self.tries:,} tries ({self.failed / max(self.tries, 1):.0%})"

    @property
    def is_steady(self) -> bool:
        return self.failed == self.tries

    def plus(self, other: Recurrence) -> Recurrence:
        return Recurrence(self.failed + other.failed, self.tries + other.tries)

    def passes_needed(self) -> int:
        """By Laplace's rule of succession, which allows for a true rate below the one that was seen."""
        chance, passes = 1.0, 0
        while chance > _RISK and passes < _MOST_PASSES:
            chance *= (self.tries - self.failed + passes + 1) / (self.tries + passes + 2)
            passes += 1
        return max(passes, _LEAST_PASSES)
