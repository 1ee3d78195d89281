"""The end of a `run` or a `fuzz` on the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from whgfuzz_oracle.rules import ATTESTED

from .._core.outcomes import CRASH, HANG, PASS, SKIP
from .._core.readings import other_readings
from .._core.tally import omitted_in_words
from .._core.text import plural, printable
from .._files.findings import Finding, grade_note, log_lines
from .._files.report import Coverage, Failure, Report, failed_in
from .._targets.verdicts import answers_in
from .terminal import say, table

_MOST_LISTED = 200
_MOST_LOGS = 3


def list_failures(failures: Sequence[Failure]) -> None:
    logs = 0
    for failure in failures[:_MOST_LISTED]:
        say(f"{failure.outcome} {printable(failure.id)} [{grade_note(failure.grade, failure.rules)}]: {failure.detail}")
        if failure.exhibit and failure.exhibit.wrong_elements:
            say(f"    wrong: {failure.exhibit.wrong_elements}")
        if failure.exhibit and failure.exhibit.stderr and failure.outcome in (CRASH, HANG) and logs < _MOST_LOGS:
            logs += 1
            say("\n".join(log_lines(failure.exhibit.stderr)))
    if len(failures) > _MOST_LISTED:
        say(f"... and {len(failures) - _MOST_LISTED:,} more; --json and --junit list them all")


def _failing_rows(heading: str, rows: dict[str, dict[str, int]]) -> None:
    shown = {name: row for name, row in rows.items() if failed_in(row) or SKIP in row}
    if shown:
        say()
        counts = [(name, row.get(PASS, 0), failed_in(row), row.get(SKIP, 0)) for name, row in shown.items()]
        table([heading, "passed", "failed", "skipped"], counts)


def _other_readings(item: Failure | Finding) -> tuple[str, ...]:
    if isinstance(item, Failure):
        return item.other_readings
    # A reading gives one answer, whatever came before and whichever tensors are outputs.
    if item.reply_varies or item.earlier_requests or (item.wrong_node and item.wrong_node.lies_between_nodes):
        return ()
    vector, actual = answers_in(item.exhibit)
    needs_an_earlier_decode = item.shrunk and len(vector.decodes) > 1
    return () if needs_an_earlier_decode else other_readings(item.rules, vector, actual)


def open_rules_note(report: Report, failing: Sequence[Failure | Finding]) -> str | None:
    leaning = list(filter(None, map(_other_readings, failing)))
    if not leaning:
        return None
    # The rules that fail most reliably come first.
    rules = Counter(rule for its_rules in leaning for rule in its_rules)
    rows = {rule: report.by_rule.get(rule, {}) for rule in rules}
    ranked = sorted(rules, key=lambda rule: -failed_in(rows[rule]) / max(sum(rows[rule].values()), 1))
    noun = "failure" if report.kind == "run" else "finding"
    some = f"{len(leaning):,} of {len(failing):,} {noun}s {'leans' if len(leaning) == 1 else 'lean'}"
    named = ", ".join([*ranked[:6], "..."] if len(ranked) > 6 else ranked)
    share = f"Every {noun} leans" if len(leaning) == len(failing) else some
    return (
        f"{share} on open rules ({named}), so the target may follow "
        f"another reading of them.\nTo see which it shares: whgfuzz probe -- {report.command}"
    )


def summarise(report: Report, *, tables: bool = True) -> None:
    if tables:
        _failing_rows("family", report.by_family)
        _failing_rows("open rule", report.by_rule)
    say()
    for digest, name in list(report.now_passing.items())[:_MOST_LISTED]:
        say(f"known failure now passes: {printable(name)} ({printable(digest)})")
    for digest, name in list(report.stale.items())[:_MOST_LISTED]:
        say(f"stale known failure, in none of the files: {printable(name)} ({printable(digest)})")
    if report.feedback:
        _say_coverage(report.feedback)
    for line in (*passes_in_words(report), *report.notes, *omissions(report)):
        say(line)
    counts = {PASS: 0, SKIP: 0} | report.outcomes
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    remarks = [f"{failed_in(report.by_grade.get(ATTESTED, {})):,} attested"]
    if known := sum(failure.known for failure in report.failures):
        remarks.append(f"{known:,} known")
    failed = f"; {failed_in(counts):,} failed ({', '.join(remarks)})" if failed_in(counts) else ""
    say(f"{plural(report.vectors, 'vector')} in {report.seconds:.1f} s: {outcomes}{failed}")


def coverage_in_words(coverage: Coverage) -> str:
    parts = []
    if (since := coverage.seconds_since_a_new_edge) is not None:
        parts.append(f"{plural(coverage.edges, 'edge')}, the last new one {since:.0f} s ago")
    counts = (coverage.constants, "constant"), (len(coverage.paths), "path"), (coverage.kept, "kept vector")
    return ", ".join([*parts, *[plural(count, noun) for count, noun in counts if count]]) or "empty"


def paths_in_words(coverage: Coverage, most: int) -> str:
    """The rarest come first, since they are the least tested."""
    rarest = [f"{name} {count:,}" for name, count in reversed(coverage.paths.items())]
    return ", ".join([*rarest[:most], "..."] if len(rarest) > most else rarest)


def _say_coverage(coverage: Coverage) -> None:
    say(f"Feedback: {coverage_in_words(coverage)}")
    if len(points := coverage.edges_over_time) > 1:
        shown = dict(points[at * (len(points) - 1) // 4] for at in range(5))
        say("Edges over time: " + ", ".join(f"{edges:,} at {seconds:.1f} s" for seconds, edges in shown.items()))
    if coverage.paths:
        say(f"Requests on each path: {paths_in_words(coverage, _MOST_LISTED)}")


def passes_in_words(report: Report) -> list[str]:
    passes, computed = report.outcomes.get(PASS, 0), report.computed_passes
    return [f"Passes: {computed:,} computed outputs, {passes - computed:,} only loaded or refused"] if passes else []


def omissions(report: Report) -> list[str]:
    lines = [*omitted_in_words("Left out", report.left_out), *omitted_in_words("Not judged", report.not_judged)]
    return [*lines, f"Fails: {'; '.join(report.objections)}."] if report.objections else lines
