"""The vectors that a target needs to take all the edges and paths that a corpus takes it through."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from .._core.errors import InputError
from .._core.scope import Scope
from .._files.entries import Entry, entry_of
from .._targets.feedback import MOST_EDGES, MOST_PATHS, Feedback, feedback_in
from .._targets.patience import Patience
from .._targets.target import Launch, Target
from .._targets.verdicts import Judge
from .spool import Spool

_MOST_FAILURES_KEPT = 20


class Reach(Struct):
    """`failures` counts the vectors that the target fails, the lightest few of which are among those `needed`."""

    needed: list[int] = []
    edges: int = 0
    paths: int = 0
    failures: int = 0
    problem: str = ""


def _first_to_reach(spool: Spool, places: Sequence[int], launch: Launch, scope: Scope) -> Reach:
    def entry(place: int) -> Entry:
        return replace(entry_of(spool.vector(place), ()), spec=scope.spec, known_work=spool.work(place))

    reach, patience, edges, paths = Reach(), Patience(), set[int](), set[str]()
    with Target(launch) as target:
        for place, (_, verdict) in zip(places, target.stream(map(entry, places), Judge(scope))):
            patience.note(verdict.outcome)
            if patience.is_exhausted:
                raise InputError(f"the target has not given one valid reply: {verdict.detail}")
            feedback = feedback_in(target.reply) or Feedback()
            reach.problem = reach.problem or feedback.problem
            reach.failures += 1 if verdict.failed else 0
            edges.update(feedback.edges if len(edges) < MOST_EDGES else ())
            paths.update(feedback.paths if len(paths) < MOST_PATHS else ())
            is_new = (len(edges), len(paths)) != (reach.edges, reach.paths)
            if is_new or (verdict.failed and reach.failures <= _MOST_FAILURES_KEPT):
                reach.needed.append(place)
                reach.edges, reach.paths = len(edges), len(paths)
    return reach


def reach_beyond(spool: Spool, chosen: Sequence[int], launch: Launch, scope: Scope) -> Reach:
    """A process reports an edge once, so each vector is judged by what it adds to those before it."""
    taken = set(chosen)
    rest = sorted((place for place in spool.places() if place not in taken), key=spool.work)
    reach = _first_to_reach(spool, [*chosen, *rest], launch, scope)
    if not (reach.edges or reach.paths):
        why = f"its feedback was ignored: {reach.problem}" if reach.problem else "it gave no feedback"
        raise InputError(f"the target has no say in what to keep, since {why}")
    # The later ones are heavier, and make many of the earlier ones needless.
    added = [place for place in reversed(reach.needed) if place not in taken]
    needed = _first_to_reach(spool, [*chosen, *added], launch, scope).needed
    return replace(reach, needed=[place for place in needed if place not in taken])
