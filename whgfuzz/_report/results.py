"""What `run` and `fuzz` report. `--json` writes these as they are; the other reporters render them."""

from __future__ import annotations

from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct

from whgfuzz_oracle.rules import GRADES, grade_of

from .._corpus.entries import Entry
from .._files.documents import FORMAT_VERSION
from .._targets.verdicts import PASS, SKIP, Verdict
from .._text import printable
from .._vector import reply_line, vector_line
from .._version import __version__

_LOG_LINES = 40
FAILING, FIXED, FLAKY, KNOWN, LEFT_OUT = "failing", "fixed", "flaky", "known", "left out"


def log_text(log: bytes) -> str:
    return printable(b"\n".join(line[:400] for line in log.splitlines()[-_LOG_LINES:]), lines=True)


class Exhibit(Struct):
    """A failure in full: the vector with its expectation, and the reply in the protocol's form if there was one."""

    vector: dict[str, Any]
    actual: dict[str, Any] | None
    stderr: str


def exhibit_of(entry: Entry, verdict: Verdict) -> Exhibit:
    actual = msgspec.json.decode(reply_line(entry.id, verdict.actual)) if verdict.actual else None
    return Exhibit(msgspec.json.decode(vector_line(entry.vector())), actual, log_text(verdict.log))


class Failure(Struct, kw_only=True):
    """One vector that failed in a run. Only the first few of each outcome carry an `exhibit`."""

    id: str
    hash: str
    position: int
    outcome: str
    detail: str
    grade: str
    rules: tuple[str, ...]
    known: bool = False
    exhibit: Exhibit | None = None


class Finding(Struct, kw_only=True):
    """A group of failures, and its smallest case. This is also finding.json."""

    format_version: int
    name: str
    status: str
    outcome: str
    detail: str
    hash: str
    grade: str
    rules: tuple[str, ...]
    # What the shrunk case still needs, and what other shrunk members of the group needed.
    needs: tuple[str, ...]
    other_needs: list[tuple[str, ...]] = []
    crash_signature: str = ""
    behaves_like: dict[str, str] = {}
    earlier_requests: int = 0
    reference: str = ""
    shrunk: bool = True
    size: int
    unshrunk_size: int
    target_calls: int
    failures: int = 1
    found_after_seconds: float = 0
    found_after_vectors: int = 0
    command: str
    graph: str
    exhibit: Exhibit


class Tally(Struct):
    """Counts of outcomes, kept by family and set of open rules."""

    counts: dict[tuple[str, tuple[str, ...], str], int] = {}

    def add(self, entry: Entry, outcome: str) -> None:
        key = entry.family, entry.rules, outcome
        self.counts[key] = self.counts.get(key, 0) + 1

    def update(self, other: Tally) -> None:
        for key, count in other.counts.items():
            self.counts[key] = self.counts.get(key, 0) + count

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Report(Struct, kw_only=True):
    """`kind` is "run" or "fuzz". The tables map a name to the count of each outcome."""

    format_version: int = FORMAT_VERSION
    kind: str
    tool_version: str = __version__
    command: str
    seed: int | None = None
    seconds: float = 0
    ok: bool = False
    vectors: int = 0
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

    def take_counts(self, tally: Tally) -> None:
        self.vectors = tally.total
        outcomes: Counter[str] = Counter()
        for (family, rules, outcome), count in sorted(tally.counts.items()):
            outcomes[outcome] += count
            rows = (self.by_family, family), (self.by_grade, grade_of(rules)), *[(self.by_rule, rule) for rule in rules]
            for table, name in rows:
                row = table.setdefault(name, {})
                row[outcome] = row.get(outcome, 0) + count
        self.outcomes = dict(outcomes.most_common())
        self.by_grade = {grade: self.by_grade[grade] for grade in GRADES if grade in self.by_grade}


def failed_in(row: dict[str, int]) -> int:
    return sum(count for outcome, count in row.items() if outcome not in (PASS, SKIP))
