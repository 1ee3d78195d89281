"""What `whgfuzz score` found. `--json` writes it as it stands."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct


class ObligationResult(Struct, frozen=True, kw_only=True):
    """`operator` is "graph" for an obligation of no one operator. `met_by` is a vector's id.

    While it is unmet, `untried_on` counts the vectors on which the work budget cut its search short.
    """

    name: str
    operator: str
    group: str
    sentence: str
    met_by: str | None
    untried_on: int = 0


class FaultResult(Struct, frozen=True, kw_only=True):
    """`exposed_by` is a vector's id. While it is unexposed, `untried_on` counts the vectors that it was not run on."""

    name: str
    kind: str
    sentence: str
    exposed_by: str | None
    untried_on: int = 0


class ScoreReport(Struct, kw_only=True):
    """`vectors`, `families` and `rules` count the vectors that pass the filters and whose expectations are right.

    `rejected` counts those whose expectations are wrong, and `rejections` describes the first of them.
    """

    format_version: int
    kind: Literal["score"] = "score"
    tool_version: str
    paths: list[str]
    vectors: int
    obligations: list[ObligationResult]
    faults: list[FaultResult]
    families: dict[str, int]
    rules: dict[str, int]
    filtered: int = 0
    rejected: int = 0
    rejections: list[str] = []
    work_budget: int | None = None
    work_spent: int | None = None

    @property
    def unmet(self) -> list[ObligationResult]:
        return [obligation for obligation in self.obligations if obligation.met_by is None]

    @property
    def unexposed(self) -> list[FaultResult]:
        return [fault for fault in self.faults if fault.exposed_by is None]

    @property
    def untried_obligations(self) -> list[ObligationResult]:
        """Those of `unmet` that a larger budget might find."""
        return [obligation for obligation in self.obligations if obligation.untried_on]

    @property
    def untried_faults(self) -> list[FaultResult]:
        """Those of `unexposed` that a larger budget might expose."""
        return [fault for fault in self.faults if fault.untried_on]
