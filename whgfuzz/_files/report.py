"""What `run` and `fuzz` report. `--json` writes these as they are; the other reporters render them."""

from __future__ import annotations

from collections import Counter

from msgspec import Struct

from whgfuzz_oracle.rules import RANKED_GRADES, excusing, grade_of

from .._core.outcomes import PASS, SKIP
from .._core.tally import Omitted, Tally
from .._files.documents import FORMAT_VERSION
from .._version import __version__
from .findings import Exhibit, Finding


class Failure(Struct, kw_only=True):
    """One vector that failed in a run. Only the first few of each outcome carry an `exhibit`."""

    id: str
    hash: str
    position: int
    outcome: str
    detail: str
    grade: str
    rules: tuple[str, ...]
    # Those of its rules of which another reading could explain the reply.
    other_readings: tuple[str, ...] = ()
    known: bool = False
    # The outcome that the list of known failures gives, if it is another.
    known_as: str | None = None
    exhibit: Exhibit | None = None


class Coverage(Struct, kw_only=True):
    """What the target's feedback showed in one run. `paths` counts the requests that took each."""

    edges: int
    # Pairs of seconds and edges.
    edges_over_time: list[tuple[float, int]]
    seconds_since_a_new_edge: float | None
    constants: int
    paths: dict[str, int]
    kept: int


class Report(Struct, kw_only=True):
    """`kind` is "run" or "fuzz". The tables map a name to the count of each outcome."""

    format_version: int = FORMAT_VERSION
    kind: str
    tool_version: str = __version__
    command: str
    seed: int | None = None
    seconds: float = 0
    ok: bool = False
    # Why it is not ok.
    objections: list[str] = []
    asked: int = 0
    vectors: int = 0
    computed_passes: int = 0
    left_out: dict[str, Omitted] = {}
    not_judged: dict[str, Omitted] = {}
    outcomes: dict[str, int] = {}
    by_family: dict[str, dict[str, int]] = {}
    by_rule: dict[str, dict[str, int]] = {}
    by_grade: dict[str, dict[str, int]] = {}
    failures: list[Failure] = []
    findings: list[Finding] = []
    # Known failures that passed, and those that the files no longer hold, as content hash and id.
    now_passing: dict[str, str] = {}
    stale: dict[str, str] = {}
    notes: list[str] = []
    feedback: Coverage | None = None

    def take_counts(self, tally: Tally) -> None:
        self.asked, self.vectors, self.computed_passes = tally.asked, tally.judged, tally.computed
        self.left_out, self.not_judged = tally.left_out, tally.not_judged
        outcomes: Counter[str] = Counter()
        for (family, rules, outcome), count in sorted(tally.counts.items()):
            outcomes[outcome] += count
            rows = (
                (self.by_family, family),
                (self.by_grade, grade_of(rules)),
                *[(self.by_rule, rule) for rule in excusing(rules)],
            )
            for table, name in rows:
                row = table.setdefault(name, {})
                row[outcome] = row.get(outcome, 0) + count
        self.outcomes = dict(outcomes.most_common())
        self.by_grade = {grade: self.by_grade[grade] for grade in RANKED_GRADES if grade in self.by_grade}


def failed_in(row: dict[str, int]) -> int:
    return sum(count for outcome, count in row.items() if outcome not in (PASS, SKIP))
