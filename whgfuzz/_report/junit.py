"""JUnit XML, spooled to disk so that memory stays flat."""

from __future__ import annotations

import shutil
import tempfile
from collections import Counter
from contextlib import AbstractContextManager
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from .._core.text import printable
from .._files.atomic import atomic_writer


class JUnit(AbstractContextManager["JUnit"]):
    def __init__(self, path: Path, suite: str) -> None:
        self._path, self._suite = path, suite
        self._cases = tempfile.TemporaryFile()  # noqa: SIM115 - closed by __exit__
        self._counts: Counter[str] = Counter()

    def add(self, group: str, name: str, result: str = "", kind: str = "", message: str = "", text: str = "") -> None:
        """`result` is "failure", "skipped", or empty for a pass."""
        case = Element("testcase", classname=printable(group), name=printable(name))
        if result:
            SubElement(case, result, type=kind, message=printable(message)).text = printable(text, lines=True)
        self._counts[result] += 1
        self._cases.write(tostring(case, encoding="unicode").encode() + b"\n")

    def write(self, seconds: float) -> None:
        counts = f'tests="{self._counts.total()}" failures="{self._counts["failure"]}" errors="0"'
        attributes = f'name="{self._suite}" {counts} skipped="{self._counts["skipped"]}" time="{seconds:.3f}"'
        self._cases.seek(0)
        with atomic_writer(self._path) as stream:
            stream.write(
                f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites {counts}><testsuite {attributes}>\n'.encode()
            )
            shutil.copyfileobj(self._cases, stream)
            stream.write(b"</testsuite></testsuites>\n")

    def __exit__(self, *details: object) -> None:
        self._cases.close()
