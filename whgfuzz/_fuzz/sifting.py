"""The task that holds failures which wait against the bugs that have been found since."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from .._core.outcomes import HANG
from .._shrink.triggers.meeting import stage_of
from .._shrink.triggers.removal import Experiment
from .._targets.bench import Bench, Setup
from .caught import Caught
from .known import KnownBugs
from .replay import trial_of

# Fresh processes, which tell a failure of its own from one that needs earlier requests, get this long in a task.
_FRESH_SECONDS = 2.0


class Sifted(NamedTuple):
    """The finding that a failure may be of, and whether that is proven."""

    like: str | None
    is_proven: bool = False


def _sifted(bench: Bench, caught: Caught, known: KnownBugs, deadline: float) -> Sifted:
    trial = trial_of(bench, caught.vector)
    tested = Experiment(bench, partial(bench.ask, name=caught.id), known.triggers).run(trial, caught.verdict)
    if tested.trigger:
        return Sifted(known.name_of(tested.trigger), tested.is_proven)
    like = known.erratic.get(stage_of(caught.verdict.outcome))
    if like and time.monotonic() < deadline and caught.verdict.outcome != HANG:
        return Sifted(None if bench.ask_fresh(trial, name=caught.id).failed else like)
    return Sifted(like)


def sift(setup: Setup, failures: Sequence[Caught], known: KnownBugs) -> list[Sifted]:
    deadline = time.monotonic() + _FRESH_SECONDS
    with Bench(setup) as bench:
        return [_sifted(bench, caught, known, deadline) for caught in failures]
