"""The one place where `run` and `fuzz` decide whether they pass."""

from __future__ import annotations

from collections.abc import Iterator

from .._core.outcomes import PASS
from .._core.tally import Tally
from .._core.text import plural
from .._files.report import Report, failed_in


def _objections(report: Report, unaccounted: int, explained: int, strict: bool) -> Iterator[str]:
    if new := [failure for failure in report.failures if not failure.known]:
        yield f"{plural(len(new), 'failure')} not among the known ones"
    if strict and (changed := [failure for failure in report.failures if failure.known_as]):
        yield f"{plural(len(changed), 'known failure')} with another outcome or crash"
    if findings := [finding for finding in report.findings if finding.is_open]:
        yield plural(len(findings), "open finding")
    if report.now_passing:
        yield f"{plural(len(report.now_passing), 'known failure')} now passing"
    if report.not_judged:
        yield f"{sum(omitted.count for omitted in report.not_judged.values()):,} not judged"
    if unaccounted:
        yield f"{plural(unaccounted, 'vector')} unaccounted for"
    if (unexplained := failed_in(report.outcomes) - explained) > 0:
        yield f"{plural(unexplained, 'failure')} in no finding"
    if report.vectors and PASS not in report.outcomes:
        yield "nothing passed"


def decide(
    report: Report, tally: Tally, *, explained: int, strict: bool, replayed: int = 0, interrupted: bool = False
) -> None:
    """A report is ok only if all that was asked for was judged, and passed or is accepted by the user.

    `explained` counts the failing vectors for which one of the report's failures or open or known findings stands.
    `replayed` counts the stored findings that were judged.
    """
    report.take_counts(tally)
    if report.vectors and PASS not in report.outcomes:
        report.notes.append("Nothing passed.")
    report.objections = list(_objections(report, tally.unaccounted, explained, strict))
    if report.kind == "fuzz" and report.left_out and not (report.vectors or replayed):
        report.objections.append("nothing was judged")
    if interrupted:
        report.objections.append("interrupted")
    report.ok = not report.objections
