"""Which finding a shrunk failure goes to: at once if that is plain, and otherwise when its own trigger is known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from whgfuzz_oracle.spec import Spec

from .._files.triggers import Trigger
from .._shrink.triggers.agreement import agreement
from .._shrink.triggers.kinship import Failure, kinship
from .known import KnownBugs

# With this many points of kinship, a failure joins a finding of this run without a trigger of its own.
_SURE, _SURE_IF_IT_MEETS_THE_TRIGGER = 2.5, -0.5
# Otherwise the triggers must agree this well. Findings that agree less get another chance when the run ends.
_AGREEMENT = 1.0
_FOR_SLIDING, _FOR_MEETING, _FOR_A_PROOF = 3.5, 1.0, 4.0


class Placing:
    """For one failure. `new` names the findings of this run, and `proven` the one that an experiment gave it to."""

    def __init__(self, known: KnownBugs, new: Collection[str], proven: str | None = None) -> None:
        self._known, self._new = known, new
        self._hints: defaultdict[str, float] = defaultdict(float, {proven: _FOR_A_PROOF} if proven else {})

    def _points(self, failure: Failure, slides_to: str | None = None) -> list[float]:
        return [
            kinship(trigger, failure, slides=name == slides_to, is_new=name in self._new)
            for name, trigger in zip(self._known.names, self._known.triggers)
        ]

    def _nearest(self, failure: Failure, slides_to: str | None = None) -> tuple[Trigger | None, float]:
        return max(zip(self._known.triggers, self._points(failure, slides_to)), key=lambda it: it[1], default=(None, 0))

    def claims(self, met: Trigger, failure: Failure | None) -> bool:
        """Whether a failure that meets this trigger is of its bug. A trigger that is too wide is met by others too."""
        name = self._known.name_of(met)
        if failure is None or not met.conditions or name not in self._new:
            return True
        self._hints[name] += _FOR_MEETING
        points = [it for owner, it in zip(self._known.names, self._points(failure)) if owner == name]
        return max(points) > _SURE_IF_IT_MEETS_THE_TRIGGER

    def likely_kin(self, failure: Failure) -> Trigger | None:
        trigger, points = self._nearest(failure)
        return trigger if points > 0 else None

    def sure_kin(self, failure: Failure, slides_to: str | None) -> Trigger | None:
        """`slides_to` is the finding at which shrinking ends if it avoids none."""
        if slides_to:
            self._hints[slides_to] += _FOR_SLIDING
        trigger, points = self._nearest(failure, slides_to)
        if trigger and self._known.name_of(trigger) in self._new:
            points -= _SURE if failure.misses(trigger) else _SURE - _FOR_MEETING
        return trigger if points > 0 else None

    def in_agreement(self, own: Trigger, spec: Spec) -> str | None:
        points = {name: agreement(self._known.triggers_of(name), [own], spec) + self._hints[name] for name in self._new}
        return max(points, key=points.__getitem__) if max(points.values(), default=0) > _AGREEMENT else None
