"""`whgfuzz score`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from whgfuzz_oracle.rules import RULES, excusing
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Limits

from .._core.executors import Executor
from .._core.scope import Scope
from .._core.text import plural, printable
from .._core.vector import family_in
from .._faults.mutants import faults_for
from .._files.documents import FORMAT_VERSION
from .._files.score_report import FaultResult, ObligationResult, ScoreReport
from .._version import __version__
from .exposure import exposures_in_sequence, split_by_history, try_faults
from .meeting import try_obligations
from .obligations import OBLIGATIONS
from .obligations.registry import Obligation
from .own_obligations import own_obligations
from .search import search
from .spool import HEAVY, Spool, open_spool
from .survey import SurveyCounts, survey
from .work import Allowance, budget_for, part_for_history, part_for_obligations

_WORK_TIERS = 0, 1 << 14, 1 << 17, HEAVY

Status = Callable[[str], None]


def quiet(text: str) -> None:
    pass


def _obligations_for(spec: Spec) -> dict[str, Obligation]:
    kept = {name: one for name, one in OBLIGATIONS.items() if one.needs.issubset(spec.built_in_names)}
    return kept | own_obligations(spec)


def _has_built_in(scope: Scope) -> bool:
    """What concerns no one operator is tried only on graphs of the built-in ones."""
    return not set(scope.ops or scope.spec.names).isdisjoint(scope.spec.built_in_names)


def obligations_in(scope: Scope) -> list[str]:
    obligations = _obligations_for(scope.spec) if _has_built_in(scope) else own_obligations(scope.spec)
    return [name for name, obligation in obligations.items() if scope.has_operators(obligation.needs)]


def faults_in(scope: Scope) -> list[str]:
    faults = {name: one for name, one in faults_for(scope.spec).items() if one.ops or _has_built_in(scope)}
    return [name for name, fault in faults.items() if not (scope.ops and fault.ops) or fault.ops & set(scope.ops)]


def _search_order(spool: Spool, promising: set[int]) -> Iterator[int]:
    """An order in which most faults are exposed before the costly vectors come.

    `promising` are the vectors that were first to meet an obligation. Those differ most.
    """
    yield from sorted(sorted(promising), key=spool.work)
    for least, most in pairwise(_WORK_TIERS):
        for place in spool.interleaved():
            if least <= spool.work(place) < most and place not in promising:
                yield place


def score(
    paths: Sequence[Path],
    scope: Scope,
    limits: Limits,
    executor: Executor,
    status: Status = quiet,
    *,
    effort: float = 1,
    budget: int | None = None,
) -> ScoreReport:
    """`budget` replaces the one that `effort` and the size of the corpus give."""
    obligations, faults = obligations_in(scope), faults_in(scope)
    alone, with_history = split_by_history(faults)
    families, rules, untried = Counter[str](), Counter[str](), Counter[str]()
    tally = SurveyCounts()
    met_at: dict[str, int] = {}
    with open_spool(scope.spec) as spool:
        for vector in tally.confirmed(survey(paths, scope, limits, executor)):
            spool.add(vector.line, vector.work)
            families[family_in(vector.id)] += 1
            rules.update(excusing(vector.rules))
            status(f"{plural(tally.vectors, 'vector')} read")
        if budget is None:
            budget = budget_for(spool.vector_bytes, effort)
        allowance = Allowance(budget)
        with allowance.part(part_for_obligations(budget)) as part:
            trying, vectors = partial(try_obligations, limits, budget), spool.at(spool.heavy_last(spool.places()))
            for place, name in search(trying, vectors, obligations, part, executor, untried):
                met_at[name] = place
                status(f"{len(met_at)} of {plural(len(obligations), 'obligation')} met")
        with allowance.part(part_for_history(budget)) as part:
            exposed_at = exposures_in_sequence(spool.at(spool.places()), with_history, part, untried)
        vectors = spool.at(spool.heavy_last(_search_order(spool, set(met_at.values()))))
        for place, name in search(try_faults, vectors, alone, allowance, executor, untried):
            exposed_at[name] = place
            status(f"{len(exposed_at)} of {plural(len(faults), 'fault')} exposed")
        ids = {place: spool.vector(place).id for place in {*met_at.values(), *exposed_at.values()}}
    met_by = {name: ids[place] for name, place in met_at.items()}
    exposed_by = {name: ids[place] for name, place in exposed_at.items()}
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
                untried_on=0 if each.name in met_by else untried[each.name],
            )
            for each in map(_obligations_for(scope.spec).__getitem__, obligations)
        ],
        faults=[
            FaultResult(
                name=each.name,
                kind=each.kind,
                sentence=each.sentence,
                exposed_by=exposed_by.get(each.name),
                untried_on=0 if each.name in exposed_by else untried[each.name],
            )
            for each in map(faults_for(scope.spec).__getitem__, faults)
        ],
        families=dict(sorted(families.items())),
        rules={rule: rules[rule] for rule in RULES if rule in rules},
        filtered=tally.filtered,
        rejected=tally.rejected,
        rejections=tally.rejections,
        work_budget=budget,
        work_spent=budget - allowance.left,
    )
