"""Moving a require along with the interval that it guards. A slip at load shows only while the two barely meet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.graph import Require
from whgfuzz_oracle.integers import I64, Span, within
from whgfuzz_oracle.solve import Solution, solve
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.rewriting import Editor, Program, Rewritten

from .subject import Candidate, Subject


class _Guard(NamedTuple):
    tensor: int
    require: Require
    interval: Span


def _last_guard(solution: Solution) -> _Guard | None:
    if solution.graph is None or solution.bounds is None:
        return None
    for node, stages in reversed(list(zip(solution.graph.nodes, solution.bounds.stages))):
        if isinstance(check := solution.graph.tensors[node.result].check, Require) and "y" in stages:
            return _Guard(node.result, check, stages["y"])
    return None


def with_the_require_following(old: Solution, new: Program) -> Program | None:
    """The last require stays as far from the nearer end of its interval as it was. None if nothing has to move."""
    if (was := _last_guard(old)) is None:
        return None
    try:
        now = _last_guard(solve(Case(encode(new.graph, old.spec)), spec=old.spec))
    except (ValueError, LimitExceeded):
        return None
    if now is None or now.require != was.require:
        return None
    (lo, hi), require = was.interval, was.require
    end = 0 if abs(require.hi - lo) <= abs(require.lo - hi) else 1
    by = now.interval[end] - was.interval[end]
    if not by or not within(span := (require.lo + by, require.hi + by), I64):
        return None
    tensors = list(new.graph.tensors)
    tensors[now.tensor] = replace(tensors[now.tensor], check=Require(*span))
    return Program(replace(new.graph, tensors=tuple(tensors)), new.decodes)


def with_requires_in_step(subject: Subject, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Each candidate, and then its version in which the require has followed."""
    for candidate in candidates:
        yield candidate
        if not isinstance(candidate, Case):
            program = candidate.finish() if isinstance(candidate, Editor) else candidate.program
            if followed := with_the_require_following(subject.solution, program):
                yield Rewritten(followed, "move a require with its interval")
