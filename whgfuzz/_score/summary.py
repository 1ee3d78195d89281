"""A score on the terminal."""

from __future__ import annotations

from collections.abc import Sequence

from .._report.terminal import say, table
from .._text import plural
from .report import ScoreReport


def _share(done: int, total: int) -> str:
    # Rounded down, so that 100.0% means all.
    return f"{done:,} of {total:,} ({1000 * done // total / 10:.1f}%)"


def say_rejections(rejections: Sequence[str], rejected: int) -> None:
    if rejected:
        say(f"Not counted, because their stored expectations are wrong: {plural(rejected, 'vector')}")
        for text in rejections:
            say(f"  {text}")
        if rejected > len(rejections):
            say(f"  and {rejected - len(rejections):,} more; `whgfuzz verify` lists them all")
        say()


def say_missing(report: ScoreReport) -> None:
    if report.unmet:
        table(["missing obligation", "what a vector must show"], [[each.name, each.sentence] for each in report.unmet])
        say()
    if report.unexposed:
        table(["unexposed fault", "kind", "mistake"], [[f.name, f.kind, f.sentence] for f in report.unexposed])
        say()


def say_totals(report: ScoreReport) -> None:
    left_out = f"; {report.filtered:,} left out by the filters" if report.filtered else ""
    say(f"{plural(report.vectors, 'vector')} scored{left_out}")
    say(f"Obligations met: {_share(len(report.obligations) - len(report.unmet), len(report.obligations))}")
    say(f"Faults exposed: {_share(len(report.faults) - len(report.unexposed), len(report.faults))}")
