"""JUnit XML, spooled to disk so that memory stays flat."""

from __future__ import annotations

import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from whgfuzz_oracle.rules import grade_of

from .._core.outcomes import PASS, SKIP, Verdict
from .._core.text import printable
from .._files.atomic import atomic_writer
from .._files.entries import Entry
from .._files.findings import grade_note, log_text
from .._files.known_failures import KnownFailure
from .._files.report import Report
from .._targets.changes import has_changed


class JUnit(AbstractContextManager["JUnit"]):
    def __init__(self, path: Path, suite: str) -> None:
        self._path, self._suite = path, suite
        self._cases = tempfile.TemporaryFile()  # noqa: SIM115 - closed by __exit__
        self._counts: Counter[str] = Counter()
        self._names: Counter[int] = Counter()

    def add(self, group: str, name: str, result: str = "", kind: str = "", message: str = "", text: str = "") -> None:
        """`result` is "failure", "skipped", or empty for a pass."""
        # GitLab keeps only the first of equal names, and shows an element's text but not its message.
        self._names[hash((group, name))] += 1
        if (occurrence := self._names[hash((group, name))]) > 1:
            name = f"{name} ({occurrence})"
        case = Element("testcase", classname=printable(group), name=printable(name))
        if result:
            body = printable(f"{message}\n{text}".strip(), lines=True)
            SubElement(case, result, type=kind, message=printable(message)).text = body
        self._counts[result] += 1
        self._cases.write(tostring(case, encoding="unicode").encode() + b"\n")

    def write(self, report: Report) -> None:
        if not report.ok and not self._counts["failure"]:
            self.add(
                "whgfuzz", "verdict", "failure", "not-judged", "; ".join(report.objections), "\n".join(report.notes)
            )
        counts = f'tests="{self._counts.total()}" failures="{self._counts["failure"]}" errors="0"'
        attributes = f'name="{self._suite}" {counts} skipped="{self._counts["skipped"]}" time="{report.seconds:.3f}"'
        self._cases.seek(0)
        with atomic_writer(self._path) as stream:
            stream.write(
                f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites {counts}><testsuite {attributes}>\n'.encode()
            )
            shutil.copyfileobj(self._cases, stream)
            stream.write(b"</testsuite></testsuites>\n")

    def __exit__(self, *details: object) -> None:
        self._cases.close()


def add_vector(
    junit: JUnit, known: Mapping[str, KnownFailure], updating: bool, strict: bool, entry: Entry, verdict: Verdict
) -> None:
    """One test for a vector of a run."""
    listed = known.get(entry.hash)
    if verdict.outcome == PASS and listed and not updating:
        junit.add(entry.family, entry.id, "failure", "known-failure", "a known failure now passes")
    elif verdict.outcome == PASS:
        junit.add(entry.family, entry.id)
    elif verdict.outcome == SKIP:
        junit.add(entry.family, entry.id, "skipped", SKIP, verdict.detail)
    elif updating or (listed and not (strict and has_changed(listed, verdict))):
        junit.add(entry.family, entry.id, "skipped", verdict.outcome, f"known failure: {verdict.detail}")
    else:
        text = f"grade: {grade_note(grade_of(entry.rules), entry.rules)}\n{log_text(verdict.log)}"
        junit.add(entry.family, entry.id, "failure", verdict.outcome, verdict.detail, text)
