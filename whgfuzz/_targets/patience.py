"""When to give up on a target that has never given a valid reply."""

from __future__ import annotations

import time

from .._core.outcomes import NO_REPLY

_MOST_TRIES, _MOST_SECONDS = 50, 8.0
GAVE_UP = "Stopped early: the target has not given one valid reply."


class Patience:
    """The fault is then in the adapter, and more requests would only repeat the same error."""

    def __init__(self, most_tries: int = _MOST_TRIES) -> None:
        self.has_replied = False
        self._most_tries, self._tries = most_tries, 0
        self._began = time.monotonic()

    def note(self, outcome: str, count: int = 1) -> None:
        self._tries += count
        if outcome not in NO_REPLY:
            self.has_replied = True

    @property
    def is_exhausted(self) -> bool:
        if self.has_replied:
            return False
        has_waited = self._tries >= 2 and time.monotonic() - self._began > _MOST_SECONDS
        return has_waited or self._tries >= self._most_tries
