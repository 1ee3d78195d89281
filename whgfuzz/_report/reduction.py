"""The end of a `shrink` on the terminal."""

from __future__ import annotations

from pathlib import Path

from .._core.explain import describe
from .._core.inner import whereabouts
from .._core.outcomes import CRASH
from .._core.regions import wrong_elements
from .._core.text import plural, printable
from .._core.vector import size_of
from .._files.findings import log_lines, log_text
from .._files.triggers import trigger_lines
from .._shrink.driver import Reduction
from .._shrink.predicate import PredicateBench
from .._shrink.triggers.meeting import Suspect
from .terminal import say


def say_reduction(reduction: Reduction, output: Path, twin: Path | None, *, trace: bool, interrupted: bool) -> None:
    best, bench = reduction.best, reduction.bench
    if trace and reduction.shrinker:
        say("\n".join(reduction.shrinker.trace))
    say("\n".join(describe(best.solution)))
    say(f"{reduction.verdict.outcome}: {reduction.verdict.detail}")
    if reduction.verdict.outcome == CRASH:
        for line in log_lines(log_text(reduction.verdict.log)):
            say(line)
    is_flaky = reduction.recurrence is not None and not reduction.recurrence.is_steady
    elements, node = wrong_elements(best.expected.results, reduction.verdict), reduction.wrong_node
    for line in whereabouts(elements, reduction.unshrunk_wrong_elements, None if is_flaky else node):
        say(line)
    if reduction.measured:
        say("\n".join(trigger_lines(reduction.measured.trigger)))
    if reduction.measured and not Suspect(reduction.start.solution).meets(reduction.measured.trigger):
        say("The case as it was given lies outside this trigger: the bug has other forms, or there is a second bug.")
    if reduction.measured and twin:
        say(f"twin that passes: {twin} ({reduction.measured.twin_differs})")
    if reduction.faults:
        say(f"behaves like: {'; or: '.join(reduction.faults.values())}")
    if reduction.earlier:
        say(f"It fails after {plural(len(reduction.earlier), 'earlier request')}, kept in the file.")
    if is_flaky:
        say(f"It is flaky: it failed on {reduction.recurrence}.")
    if best.computed_once:
        say("Its expectation was computed once, by one implementation.")
    if isinstance(bench, PredicateBench) and bench.timeouts:
        say(f"The test ran past --timeout {plural(bench.timeouts, 'time')}, which counts as not interesting.")
    ending = "" if reduction.is_finished else "; interrupted" if interrupted else "; stopped at the time limit"
    sizes = f"size {size_of(reduction.start.case):,} to {size_of(best.case):,}"
    say(f"Shrunk {printable(reduction.name)} from {sizes} in {plural(reduction.calls, 'call')}{ending}. Wrote {output}")
