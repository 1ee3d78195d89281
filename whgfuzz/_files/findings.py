"""A finding, as finding.json holds it and as people read it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from .._core.outcomes import CRASH, HANG, Verdict
from .._core.text import plural, printable
from .._core.vector import reply_line, vector_line
from .entries import Entry

_LOG_LINES, _SHOWN_LOG_LINES = 40, 8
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


def grade_note(grade: str, rules: Sequence[str]) -> str:
    return f"{grade}: {', '.join(rules)}" if rules else grade


def log_lines(stderr: str) -> Iterator[str]:
    return (f"    | {line}" for line in stderr.splitlines()[-_SHOWN_LOG_LINES:])


def finding_lines(finding: Finding, path: Path) -> Iterator[str]:
    yield f"{finding.name} [{grade_note(finding.grade, finding.rules)}]" + (
        "" if finding.status == FAILING else f" ({finding.status})"
    )
    yield f"  {finding.detail}"
    if finding.outcome in (CRASH, HANG):
        yield from log_lines(finding.exhibit.stderr)
    if finding.needs:
        yield f"  needs: {', '.join(finding.needs)}"
    if finding.earlier_requests:
        yield f"  it fails after {plural(finding.earlier_requests, 'earlier request')}, kept in the repro"
    if finding.reference:
        yield f"  expected by the reference: {finding.reference}"
    if finding.behaves_like:
        yield f"  behaves like: {'; or: '.join(finding.behaves_like.values())}"
    if finding.status == FLAKY:
        yield "  flaky: it did not fail every time in a fresh process"
    elif finding.shrunk:
        calls = plural(finding.target_calls, "call")
        yield f"  shrunk from size {finding.unshrunk_size:,} to {finding.size:,} in {calls}"
    else:
        yield "  not fully shrunk; a rerun on this folder goes on with it"
    yield f"  repro: {path}"


def report_text(finding: Finding, path: Path) -> str:
    exhibit = finding.exhibit
    expected = {key: exhibit.vector[key] for key in ("load", "profiles")}
    expected["decodes"] = [decode["expect"] for decode in exhibit.vector["decodes"]]
    actual = exhibit.actual and {key: value for key, value in exhibit.actual.items() if key != "id"}
    sections = {
        "To repeat it": finding.command,
        "Expected": msgspec.json.encode(expected).decode(),
        "Actual": msgspec.json.encode(actual).decode() if actual else "no valid reply",
        "The case": finding.graph,
        "The end of standard error": exhibit.stderr or "empty",
    }
    body = [f"\n{heading}:\n{text}" for heading, text in sections.items()]
    return printable("\n".join([*finding_lines(finding, path), *body]) + "\n", lines=True)
