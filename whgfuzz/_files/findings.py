"""A finding, as finding.json holds it and as people read it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from whgfuzz_oracle.rules import PROVISIONAL, excusing

from .._core.errors import InputError
from .._core.inner import WrongNode, whereabouts
from .._core.logs import excerpt
from .._core.outcomes import CRASH, HANG, PASSED, Verdict
from .._core.recurrence import Recurrence
from .._core.regions import wrong_elements
from .._core.text import plural, printable
from .._core.vector import Vector, case_in, content_hash, reply_line, size_of, vector_line
from . import fields
from .documents import FORMAT_VERSION, line_holding, read_document
from .lines import read_text
from .spec_record import SpecRecord
from .triggers import Trigger, trigger_lines

_LOG_LINES, _SHOWN_LOG_LINES = 40, 8
TWIN = "twin.ndjson"
FAILING, FIXED, FLAKY, KNOWN, LEFT_OUT = "failing", "fixed", "flaky", "known", "left out"


def log_text(log: bytes) -> str:
    lines = excerpt(log.decode(errors="backslashreplace").replace("\r\n", "\n").rstrip("\n").split("\n"), _LOG_LINES)
    return printable("\n".join(line[:400] for line in lines), lines=True)


class Exhibit(Struct):
    """A failure in full: the vector with its expectation, and the reply in the protocol's form if there was one."""

    vector: dict[str, Any]
    actual: dict[str, Any] | None
    stderr: str
    # Where they lie in the first wrong output, in words.
    wrong_elements: str = ""


def exhibit_of(vector: Vector, verdict: Verdict) -> Exhibit:
    actual = msgspec.json.decode(reply_line(vector.id, verdict.actual)) if verdict.actual else None
    where = wrong_elements(vector.expected, verdict)
    return Exhibit(msgspec.json.decode(vector_line(vector)), actual, log_text(verdict.log), where)


class Twin(Struct):
    """The nearest case to a repro that passes."""

    differs: str
    graph: str
    vector: dict[str, Any]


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
    # What the repro has. It groups only findings that have no trigger. Only early releases filled `other_needs`.
    needs: tuple[str, ...]
    other_needs: list[tuple[str, ...]] = []
    # None unless the repro is shrunk, and fails each time and on its own. The others are of other repros of the group.
    trigger: Trigger | None = None
    other_triggers: list[Trigger] = []
    twin: Twin | None = None
    paths: tuple[str, ...] = ()
    crash_signature: str = ""
    behaves_like: dict[str, str] = {}
    wrong_node: WrongNode | None = None
    unshrunk_wrong_elements: str = ""
    earlier_requests: int = 0
    reference: str = ""
    spec: SpecRecord | None = None
    # Only one implementation gave the expectation.
    computed_once: bool = False
    recurrence: Recurrence = Recurrence()
    # Replays that have passed since it last failed.
    passes: int = 0
    reply_varies: bool = False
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

    @property
    def is_open(self) -> bool:
        return self.status in (FAILING, FLAKY)

    @property
    def triggers(self) -> list[Trigger]:
        return [self.trigger, *self.other_triggers] if self.trigger else []

    @property
    def whereabouts(self) -> list[str]:
        return whereabouts(self.exhibit.wrong_elements, self.unshrunk_wrong_elements, self.wrong_node)


def finding_for(name: str, repro: Sequence[Vector]) -> Finding:
    """What can be said of a repro that came without its finding.json, until it is replayed."""
    case = case_in(repro[-1])
    return Finding(
        format_version=FORMAT_VERSION,
        name=name,
        status=FAILING,
        outcome="",
        detail="",
        hash=content_hash(case),
        grade=PROVISIONAL,
        rules=(),
        needs=(),
        earlier_requests=len(repro) - 1,
        size=size_of(case),
        unshrunk_size=size_of(case),
        target_calls=0,
        command="",
        graph="",
        exhibit=exhibit_of(repro[-1], PASSED),
    )


def read_finding(path: Path) -> Finding:
    finding = read_document(path, Finding)
    try:
        fields.vector_from(finding.exhibit.vector)
    except fields.FieldError as error:
        line = line_holding(read_text(path), '"exhibit"')
        advice = "delete this file, and the repro beside its folder is replayed without it"
        raise InputError(f"{path}:{line}: in the exhibit's vector: {error}; {advice}") from None
    if finding.status == FLAKY and finding.recurrence.is_steady:
        # The first release kept no rate: it had seen the failure once, and missed it at least once.
        finding.recurrence = Recurrence(failed=1, tries=20)
    return finding


def command_for(repro: Path, arguments: Sequence[str]) -> str:
    return printable(shlex.join(["whgfuzz", "run", str(repro), *arguments]))


def arguments_in(command: str) -> list[str]:
    """What follows the repro's path in a command that repeats a finding."""
    found = re.search(r"\.jsonl(?:\.gz)?'? (--.*)", command)
    try:
        return shlex.split(found[1]) if found else ["--", "COMMAND"]
    except ValueError:
        return ["--", "COMMAND"]


def grade_note(grade: str, rules: Sequence[str]) -> str:
    return f"{grade}: {', '.join(rules)}" if excusing(rules) else grade


def log_lines(stderr: str) -> Iterator[str]:
    return (f"    | {line}" for line in excerpt(stderr.splitlines(), _SHOWN_LOG_LINES))


def finding_lines(finding: Finding, path: Path) -> Iterator[str]:
    yield f"{finding.name} [{grade_note(finding.grade, finding.rules)}]" + (
        "" if finding.status == FAILING else f" ({finding.status})"
    )
    yield f"  {finding.detail}"
    if finding.outcome in (CRASH, HANG):
        yield from log_lines(finding.exhibit.stderr)
    yield from (f"  {line}" for line in finding.whereabouts)
    if finding.trigger:
        yield from (f"  {line}" for line in trigger_lines(finding.trigger, finding.other_triggers))
    if finding.paths:
        yield f"  paths: {printable(', '.join(finding.paths))}"
    if finding.earlier_requests:
        yield f"  it fails after {plural(finding.earlier_requests, 'earlier request')}, kept in the repro"
    if finding.reference:
        yield f"  expected by the reference: {finding.reference}"
    if finding.computed_once:
        yield "  its expectation was computed once, by one implementation"
    if finding.behaves_like:
        yield f"  behaves like: {'; or: '.join(finding.behaves_like.values())}"
    if not finding.recurrence.is_steady:
        yield f"  flaky: it failed on {finding.recurrence}"
    if finding.shrunk:
        calls = plural(finding.target_calls, "call")
        yield f"  shrunk from size {finding.unshrunk_size:,} to {finding.size:,} in {calls}"
    elif finding.status == FAILING:
        yield "  not fully shrunk; a rerun on this folder goes on with it"
    yield f"  repro: {path}"
    if finding.twin:
        yield f"  twin that passes: {path.parent / finding.name / TWIN} ({printable(finding.twin.differs)})"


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
