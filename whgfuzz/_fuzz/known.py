"""The bugs that a campaign already has, as its tasks see them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from .._core.outcomes import NO_REPLY
from .._files.findings import Finding
from .._files.triggers import Trigger
from .._shrink.triggers.meeting import stage_of


class KnownBugs(Struct, frozen=True):
    """`erratic` gives, for a stage, a finding of it that has no trigger, as when it needs earlier requests."""

    triggers: list[Trigger] = []
    # The finding of each trigger.
    names: list[str] = []
    erratic: dict[str, str] = {}

    def name_of(self, trigger: Trigger) -> str:
        return next(name for name, one in zip(self.names, self.triggers) if one is trigger)

    def triggers_of(self, name: str) -> list[Trigger]:
        return [one for owner, one in zip(self.names, self.triggers) if owner == name]

    @property
    def hazards(self) -> list[Trigger]:
        """Those that cost a process or a time limit."""
        return [one for one in self.triggers if one.outcome in NO_REPLY]


def known_bugs(findings: Sequence[Finding]) -> KnownBugs:
    return KnownBugs(
        [trigger for finding in findings for trigger in finding.triggers],
        [finding.name for finding in findings for _ in finding.triggers],
        {stage_of(finding.outcome): finding.name for finding in findings if not finding.trigger},
    )
