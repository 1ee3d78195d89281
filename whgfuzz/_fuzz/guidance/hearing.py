"""Picking out, beside the target, the replies whose feedback has something new."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any

from msgspec import Struct, field

from whgfuzz_oracle.integers import I64, U64_MAX
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.numbers import inside

from ..._targets.feedback import MOST_COMBINATIONS, MOST_CONSTANTS, MOST_EDGES, MOST_PATHS, feedback_in

# A target whose every reply is new says nothing by it, so one task reports no more than this.
_MOST_IN_A_TASK, _MOST_EDGES_IN_A_TASK = 256, 1 << 16
# A vector takes over what another reached if its work is this many times less.
LIGHTER_BY = 2
_CONSTANTS = I64[0], U64_MAX


class Novelty(Struct, gc=False):
    """A case, with the edges and constants that were new in its reply, and all of its paths."""

    case: Case
    work: int
    edges: Sequence[int]
    constants: Sequence[int]
    paths: tuple[str, ...]


class Heard(Struct):
    """The feedback of one task. `problem` is the first reason for which some was ignored."""

    replies: int = 0
    novelties: list[Novelty] = []
    paths: Counter[str] = field(default_factory=Counter)
    edges: int = 0
    problem: str = ""


class Ear:
    """Remembers the least work with which each edge and each combination of paths has been reached."""

    def __init__(self) -> None:
        self._edges: dict[int, int] = {}
        self._combinations: dict[tuple[str, ...], int] = {}
        self._constants: set[int] = set()

    def hear(self, reply: bytes, case: Case, work: int, heard: Heard) -> None:
        if (feedback := feedback_in(reply)) is None:
            return
        if feedback.problem:
            heard.problem = heard.problem or feedback.problem
            return
        heard.replies += 1
        if len(heard.paths) < MOST_PATHS:
            heard.paths.update(feedback.paths)
        if len(heard.novelties) >= _MOST_IN_A_TASK or heard.edges >= _MOST_EDGES_IN_A_TASK:
            return
        edges = _lighter(self._edges, feedback.edges, work, MOST_EDGES)
        combinations = _lighter(self._combinations, [feedback.paths] if feedback.paths else [], work, MOST_COMBINATIONS)
        constants = inside(list(set(feedback.constants) - self._constants), _CONSTANTS)
        constants = sorted(constants)[: MOST_CONSTANTS - len(self._constants)]
        self._constants.update(constants)
        if edges or combinations or constants:
            heard.edges += len(edges)
            heard.novelties.append(Novelty(case, work, edges, constants, feedback.paths))


def _lighter(least_work: dict[Any, int], reached: Iterable[Any], work: int, most: int) -> list[Any]:
    """Those that are new, or were reached only with much more work. They are noted."""
    found, unseen = [], inf if len(least_work) < most else 0
    for one in reached:
        if least_work.get(one, unseen) > LIGHTER_BY * work:
            least_work[one] = work
            found.append(one)
    return found
