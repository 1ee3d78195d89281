"""The end of a `shrink` on the terminal."""

from __future__ import annotations

from pathlib import Path

from .._core.explain import describe
from .._core.text import plural, printable
from .._core.vector import size_of
from .._shrink.driver import Reduction
from .._shrink.predicate import PredicateBench
from .terminal import say


def say_reduction(reduction: Reduction, output: Path, *, trace: bool, interrupted: bool) -> None:
    best, bench = reduction.best, reduction.bench
    if trace and reduction.shrinker:
        say("\n".join(reduction.shrinker.trace))
    say("\n".join(describe(best.solution)))
    say(f"{reduction.verdict.outcome}: {reduction.verdict.detail}")
    if reduction.faults:
        say(f"behaves like: {'; or: '.join(reduction.faults.values())}")
    if reduction.earlier:
        say(f"It fails after {plural(len(reduction.earlier), 'earlier request')}, kept in the file.")
    if reduction.recurrence and not reduction.recurrence.is_steady:
        say(f"It is flaky: it failed on {reduction.recurrence}.")
    if best.computed_once:
        say("Its expectation was computed once, by one implementation.")
    if isinstance(bench, PredicateBench) and bench.timeouts:
        say(f"The test ran past --timeout {plural(bench.timeouts, 'time')}, which counts as not interesting.")
    ending = "" if reduction.is_finished else "; interrupted" if interrupted else "; stopped at the time limit"
    sizes = f"size {size_of(reduction.start.case):,} to {size_of(best.case):,}"
    say(f"Shrunk {printable(reduction.name)} from {sizes} in {plural(reduction.calls, 'call')}{ending}. Wrote {output}")
