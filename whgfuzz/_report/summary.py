"""The end of a `run` or a `fuzz` on the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from whgfuzz_oracle.rules import ATTESTED

from .._targets.verdicts import CRASH, HANG, PASS, SKIP
from .._text import plural, printable
from .results import FAILING, FLAKY, Failure, Finding, Report, failed_in
from .terminal import say, table

_MOST_LISTED = 200
_MOST_LOGS, _LOG_LINES = 3, 8


def _grade_note(item: Failure | Finding) -> str:
    return f"{item.grade}: {', '.join(item.rules)}" if item.rules else item.grade


def _log_lines(stderr: str) -> Iterator[str]:
    return (f"    | {line}" for line in stderr.splitlines()[-_LOG_LINES:])


def list_failures(failures: Sequence[Failure]) -> None:
    logs = 0
    for failure in failures[:_MOST_LISTED]:
        say(f"{failure.outcome} {printable(failure.id)} [{_grade_note(failure)}]: {failure.detail}")
        if failure.exhibit and failure.exhibit.stderr and failure.outcome in (CRASH, HANG) and logs < _MOST_LOGS:
            logs += 1
            say("\n".join(_log_lines(failure.exhibit.stderr)))
    if len(failures) > _MOST_LISTED:
        say(f"... and {len(failures) - _MOST_LISTED:,} more; --json and --junit list them all")


def finding_lines(finding: Finding, path: Path) -> Iterator[str]:
    yield f"{finding.name} [{_grade_note(finding)}]" + ("" if finding.status == FAILING else f" ({finding.status})")
    yield f"  {finding.detail}"
    if finding.outcome in (CRASH, HANG):
        yield from _log_lines(finding.exhibit.stderr)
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


def _failing_rows(heading: str, rows: dict[str, dict[str, int]]) -> None:
    shown = {name: row for name, row in rows.items() if failed_in(row) or SKIP in row}
    if shown:
        say()
        counts = [(name, row.get(PASS, 0), failed_in(row), row.get(SKIP, 0)) for name, row in shown.items()]
        table([heading, "passed", "failed", "skipped"], counts)


def open_rules_note(report: Report, failing: Sequence[Failure | Finding]) -> str | None:
    leaning = [item for item in failing if item.rules]
    if not leaning:
        return None
    # The rules that fail most reliably come first.
    rules = Counter(rule for item in leaning for rule in item.rules)
    rows = {rule: report.by_rule.get(rule, {}) for rule in rules}
    ranked = sorted(rules, key=lambda rule: -failed_in(rows[rule]) / max(sum(rows[rule].values()), 1))
    noun = "failure" if report.kind == "run" else "finding"
    some = f"{len(leaning):,} of {len(failing):,} {noun}s lean{'s' * (len(leaning) == 1)}"
    share = f"Every {noun} leans" if len(leaning) == len(failing) else some
    return (
        f"{share} on open rules ({', '.join(ranked[:6])}{', ...' * (len(ranked) > 6)}), so the target may follow "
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
    for note in report.notes:
        say(note)
    counts = {PASS: 0, SKIP: 0} | report.outcomes
    attested = failed_in(report.by_grade.get(ATTESTED, {}))
    known = sum(failure.known for failure in report.failures)
    remarks = [f"{attested:,} attested"] * bool(failed_in(counts)) + [f"{known:,} known"] * bool(known)
    failed = f"; {failed_in(counts):,} failed ({', '.join(remarks)})" if remarks else ""
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    say(f"{plural(report.vectors, 'vector')} in {report.seconds:.1f} s: {outcomes}{failed}")
