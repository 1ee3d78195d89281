"""A score on the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from .._core.text import plural
from .._files.score_report import ScoreReport
from .._report.terminal import corpus_summary, say, table
from .._score.fill import Filled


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
    say_shares(report)


def say_shares(report: ScoreReport) -> None:
    say(f"Obligations met: {_share(len(report.obligations) - len(report.unmet), len(report.obligations))}")
    say(f"Faults exposed: {_share(len(report.faults) - len(report.unexposed), len(report.faults))}")


def _counts(obligations: int, faults: int) -> str:
    return f"{plural(obligations, 'obligation')} and {plural(faults, 'fault')}"


def say_filled(path: Path, folder: Path, filled: Filled) -> None:
    before, subset = filled.before, filled.subset
    say_rejections(before.rejections, before.rejected)
    lacking = _counts(len(before.unmet), len(before.unexposed))
    if subset is not None:
        corpus_summary(folder, subset.manifest)
        say(f"{path} lacks {lacking}; these vectors add {_counts(len(subset.obligations), len(subset.faults))}")
    elif before.unmet or before.unexposed:
        say(f"{path} lacks nothing that this seed and these filters can add, so nothing was written")
        say(f"Still missing: {lacking}; `whgfuzz score` lists them")
    else:
        say(f"{path} lacks nothing, so nothing was written")
