"""A score on the terminal."""

from __future__ import annotations

from collections.abc import Sequence, Sized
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


def _say_table(headings: list[str], rows: list[list[str]]) -> None:
    if rows:
        table(headings, rows)
        say()


def say_missing(report: ScoreReport) -> None:
    _say_table(
        ["missing obligation", "what a vector must show"],
        [[each.name, each.sentence] for each in report.unmet if not each.untried_on],
    )
    _say_table(
        ["unexposed fault", "kind", "mistake"],
        [[each.name, each.kind, each.sentence] for each in report.unexposed if not each.untried_on],
    )
    _say_table(
        ["undecided obligation", "not tried on", "what a vector must show"],
        [[each.name, plural(each.untried_on, "vector"), each.sentence] for each in report.untried_obligations],
    )
    _say_table(
        ["undecided fault", "not tried on", "mistake"],
        [[each.name, plural(each.untried_on, "vector"), each.sentence] for each in report.untried_faults],
    )


def say_totals(report: ScoreReport) -> None:
    left_out = f"; {report.filtered:,} left out by the filters" if report.filtered else ""
    say(f"{plural(report.vectors, 'vector')} scored{left_out}")
    say_shares(report)


def say_shares(report: ScoreReport) -> None:
    for label, total, missing, untried in (
        ("Obligations met", len(report.obligations), report.unmet, report.untried_obligations),
        ("Faults exposed", len(report.faults), report.unexposed, report.untried_faults),
    ):
        say(f"{label}: {'at least ' if untried else ''}{_share(total - len(missing), total)}")
    say_untried(report.untried_obligations, report.untried_faults, "every vector", "they count as missing")


def say_untried(obligations: Sized, faults: Sized, where: str, consequence: str) -> None:
    if obligations or faults:
        counts = _counts(len(obligations), len(faults))
        say(f"The work budget left {counts} not tried on {where}, so {consequence}; --effort raises it")


def _counts(obligations: int, faults: int) -> str:
    return f"{plural(obligations, 'obligation')} and {plural(faults, 'fault')}"


def say_filled(path: Path, folder: Path | None, filled: Filled) -> None:
    """With no `folder`, the vectors were not kept as a corpus."""
    before, added, subset = filled.before, filled.added, filled.added.subset
    say_rejections(before.rejections, before.rejected)
    lacking = _counts(len(before.unmet), len(before.unexposed))
    lacks = "may lack" if before.untried_obligations or before.untried_faults else "lacks"
    if subset is not None:
        if folder:
            corpus_summary(folder, subset.manifest)
        say(f"{path} {lacks} {lacking}; these vectors add {_counts(len(subset.obligations), len(subset.faults))}")
    elif added.untried_obligations or added.untried_faults:
        say(f"{path} {lacks} {lacking}; no vector was found to add, so nothing was written")
    elif before.unmet or before.unexposed:
        say(f"{path} lacks nothing that this seed and these filters can add, so nothing was written")
        say(f"Still missing: {lacking}; `whgfuzz score` lists them")
    else:
        say(f"{path} lacks nothing, so nothing was written")
    say_untried(before.untried_obligations, before.untried_faults, f"all of {path}", "they count as lacking")
    say_untried(added.untried_obligations, added.untried_faults, "every generated vector", "they were not added")
