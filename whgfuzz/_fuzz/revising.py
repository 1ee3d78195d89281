"""Measuring a trigger again, when a bug that was found later may have caused some of the failures behind it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from whgfuzz_oracle.values import Case

from .._core.outcomes import NO_REPLY
from .._core.vector import Vector
from .._files.findings import Twin
from .._files.triggers import Trigger
from .._shrink.driver import Reduction
from .._shrink.triggers.likeness import repro_of
from .._shrink.triggers.meeting import Suspect, stage_of
from .._targets.bench import Bench, Setup
from .investigate import twin_of
from .replay import trial_of


class Grounds(NamedTuple):
    """What a finding's trigger rests on: its repro, and the other cases that failed."""

    repro: Vector
    failing: Sequence[Case]


class Revised(NamedTuple):
    trigger: Trigger
    twin: Twin | None
    grounds: Grounds


def may_have_misled(later: Trigger, earlier: Trigger) -> bool:
    """Crashes are told apart by their logs, and a rough trigger would account for too much."""
    is_sharp = later.complete and later.conditions and not (later.is_bare or repro_of(later).is_of_the_wiring)
    return bool(is_sharp) and later.outcome not in NO_REPLY and stage_of(later.outcome) == stage_of(earlier.outcome)


def revised(setup: Setup, grounds: Grounds, later: Trigger, others: Sequence[Trigger]) -> Revised | None:
    """The task. None if `later` accounts for none of the failures, or no whole trigger comes of it.

    `others` are the triggers of all other findings.
    """
    with Bench(setup) as bench:
        repro = trial_of(bench, grounds.repro)
        suspect, failing = Suspect(repro.solution), filter(None, map(bench.expect, grounds.failing))
        if suspect.meets(later) or not any(Suspect(trial.solution).meets(later) for trial in failing):
            return None
        if not (verdict := bench.ask(repro)).failed:
            return None
        work = Reduction(bench, repro, verdict, grounds.repro.id, (), setup.shrink_seconds)
        work.avoided = [one for one in others if not suspect.meets(one)]
        work.measure()
    if not (work.measured and work.measured.trigger.complete):
        return None
    return Revised(work.measured.trigger, twin_of(work.measured), Grounds(grounds.repro, work.measured.failing))
