"""A failure as it was met."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.rules import grade_of
from whgfuzz_oracle.values import Case

from .._core.explain import describe
from .._core.outcomes import Verdict
from .._core.trial import Trial
from .._core.vector import Vector, case_in

_MOST_DESCRIBED = 3


class Caught(Struct):
    """A failure as it was met. `earlier` holds the request lines that the same process had seen."""

    vector: Vector
    grade: str
    verdict: Verdict
    operators: tuple[str, ...]
    earlier: Sequence[bytes] = ()
    # Met while shrinking another failure, so there is no record of what came before it.
    aside: bool = False
    # The vector itself was judged before the process died.
    at_exit: bool = False
    # A finding that it may be of, or with `is_proven` has been shown to be of.
    like: str | None = None
    is_proven: bool = False

    @property
    def id(self) -> str:
        return self.vector.id

    @property
    def case(self) -> Case:
        return case_in(self.vector)


def operators_in(trial: Trial) -> tuple[str, ...]:
    return () if trial.is_malformed else tuple(sorted(set(operators_of(trial.solution))))


def caught_from(
    name: str, trial: Trial, verdict: Verdict, earlier: Iterable[bytes] = (), *, aside: bool = False
) -> Caught:
    return Caught(trial.vector(name), grade_of(trial.rules), verdict, operators_in(trial), tuple(earlier), aside)


def case_in_words(earlier: Sequence[Trial], last: Trial) -> str:
    lines = []
    for number, trial in enumerate(earlier[:_MOST_DESCRIBED], 1):
        lines += [f"Earlier request {number} of {len(earlier)}:", *describe(trial.solution), ""]
    if earlier:
        lines.append("The request that fails:")
    return "\n".join([*lines, *describe(last.solution)])
