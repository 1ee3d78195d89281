"""`whgfuzz score`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from whgfuzz_oracle.rules import RULES
from whgfuzz_oracle.values import Limits

from .._core.executors import Executor
from .._core.scope import Scope
from .._core.text import plural, printable
from .._core.vector import family_in
from .._faults import CATALOGUE
from .._files.documents import FORMAT_VERSION
from .._files.score_report import FaultResult, ObligationResult, ScoreReport
from .._version import __version__
from .exposure import exposures, exposures_in_sequence, split_by_history
from .obligations import OBLIGATIONS
from .spool import Spool, open_spool
from .survey import SurveyCounts, survey

_LENGTH_TIERS = 0, 1 << 11, 1 << 16, float("inf")

Status = Callable[[str], None]


def quiet(text: str) -> None:
    pass


def obligations_in(scope: Scope) -> list[str]:
    return [name for name, obligation in OBLIGATIONS.items() if scope.has_operators(obligation.needs)]


def faults_in(scope: Scope) -> list[str]:
    return [name for name, fault in CATALOGUE.items() if not (scope.ops and fault.ops) or fault.ops & set(scope.ops)]


def _search_order(spool: Spool, promising: dict[int, int]) -> Iterator[tuple[int, bytes]]:
    """Every vector once, so that most faults are exposed before the costly ones come.

    `promising` gives the length of each vector that was first to meet an obligation. Those differ most.
    """
    yield from spool.at(sorted(promising, key=promising.__getitem__))
    for shortest, longest in pairwise(_LENGTH_TIERS):
        for place, line in spool.interleaved():
            if shortest <= len(line) < longest and place not in promising:
                yield place, line


def score(
    paths: Sequence[Path], scope: Scope, limits: Limits, executor: Executor, status: Status = quiet
) -> ScoreReport:
    obligations, faults = obligations_in(scope), faults_in(scope)
    unmet, met_by = set(obligations), dict[str, str]()
    families, rules = Counter[str](), Counter[str]()
    tally = SurveyCounts()
    promising: dict[int, int] = {}
    with open_spool() as spool:
        for vector in tally.confirmed(survey(paths, scope, limits, executor, unmet)):
            place = spool.add(vector.line)
            families[family_in(vector.id)] += 1
            rules.update(vector.rules)
            if new := vector.met & unmet:
                met_by |= dict.fromkeys(new, vector.id)
                unmet -= new
                promising[place] = len(vector.line)
            status(f"{plural(tally.vectors, 'vector')} read, {plural(len(met_by), 'obligation')} met")
        alone, with_history = split_by_history(faults)
        exposed_at = exposures_in_sequence(spool.vectors(), with_history)
        for place, name in exposures(_search_order(spool, promising), alone, executor):
            exposed_at[name] = place
            status(f"{len(exposed_at)} of {plural(len(faults), 'fault')} exposed")
        exposed_by = {name: spool.vector(place).id for name, place in exposed_at.items()}
    return ScoreReport(
        format_version=FORMAT_VERSION,
        tool_version=__version__,
        paths=[printable(str(path)) for path in paths],
        vectors=tally.vectors,
        obligations=[
            ObligationResult(
                name=each.name,
                operator=each.operator,
                group=each.group,
                sentence=each.sentence,
                met_by=met_by.get(each.name),
            )
            for each in map(OBLIGATIONS.__getitem__, obligations)
        ],
        faults=[
            FaultResult(name=each.name, kind=each.kind, sentence=each.sentence, exposed_by=exposed_by.get(each.name))
            for each in map(CATALOGUE.__getitem__, faults)
        ],
        families=dict(sorted(families.items())),
        rules={rule: rules[rule] for rule in RULES if rule in rules},
        filtered=tally.filtered,
        rejected=tally.rejected,
        rejections=tally.rejections,
    )
