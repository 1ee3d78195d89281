"""The HTML report: one file, with no script and nothing to fetch."""

from __future__ import annotations

from pathlib import Path

from whgfuzz_oracle.spec import BUILT_IN, Spec

from ..._files.atomic import write_atomically
from ..._files.report import Report
from ..._files.score_report import ScoreReport
from .results_page import results_page
from .score_page import score_page


def write_html(path: Path, report: Report | ScoreReport, spec: Spec = BUILT_IN) -> None:
    page = score_page(report) if isinstance(report, ScoreReport) else results_page(report, spec)
    write_atomically(path, page.encode())
