"""`whgfuzz distill`."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.rules import RANKED_GRADES, grade_of
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.executors import Executor
from .._core.scope import Scope
from .._core.text import plural
from .._core.trial import Trial
from .._core.vector import Vector, case_in, family_in
from .._files.corpus import Row, write_corpus
from .._files.manifest import Manifest
from .._files.score_report import ScoreReport
from .._files.spec_record import record_of
from .._generate.generate import row_in_family, sentences_for
from .._targets.target import Launch
from .cover import cover
from .exposure import exposures_in_sequence, split_by_history, try_faults
from .history import arrange
from .meeting import try_obligations
from .reach import Reach, reach_beyond
from .score import Status, quiet, score
from .search import search
from .spool import HEAVY, Spool, open_spool
from .survey import SurveyCounts, survey
from .variety import Variety, varied
from .work import Allowance, budget_for, part_for_history

# Each vector costs 1. These add to that, so that fewer vectors come first and then smaller and stronger ones.
_COST_OF_A_BYTE, _COST_OF_A_WEAKER_GRADE = 1 / 20_000, 0.05
# Enough vectors for each fault to give the cover a choice, without trying every fault on every vector.
_WITNESSES = 8
# A score needs one vector for each obligation and fault, and a choice among vectors needs many.
_TIMES_THE_BUDGET_OF_SCORE = 3


class Subset(Struct):
    """A corpus as it was written. `obligations` and `faults` are what it was chosen for, and `report` its score."""

    manifest: Manifest
    obligations: set[str]
    faults: set[str]
    report: ScoreReport


class Distilled(Struct):
    """`subset` is None when nothing was written. The rest were not found, and not tried on every vector."""

    subset: Subset | None
    untried_obligations: list[str]
    untried_faults: list[str]
    variety: Variety | None = None
    reach: Reach | None = None


def _row_of(vector: Vector, limits: Limits, spec: Spec) -> Row:
    solution, family = solve(case_in(vector), limits, spec), family_in(vector.id)
    # The family becomes part of an id of ours, and those are plain ASCII.
    family = family if re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", family) else "other"
    return row_in_family(Trial(solution, solution.answer, open_rules(solution), family))


def _choose(
    spool: Spool,
    masks: dict[int, int],
    costs: dict[int, float],
    bits: dict[str, int],
    allowance: Allowance,
    executor: Executor,
    untried: Counter[str],
) -> tuple[list[int], set[str]]:
    """Adds the bits of these faults to `masks`, and returns the cover and the faults that it exposes."""
    exposed = set()

    def try_on(places: Iterable[int], faults: Sequence[str], each: int, passed_over: Counter[str]) -> None:
        for place, fault in search(try_faults, spool.at(places), faults, allowance, executor, passed_over, each=each):
            masks[place] |= bits[fault]
            exposed.add(fault)

    def lacking() -> list[str]:
        return [fault for fault in bits if fault not in exposed]

    # The vectors that the obligations need anyway expose most faults, and only the rest need a search.
    needed_anyway = [place for place in cover(masks, costs) if spool.work(place) < HEAVY]
    try_on(needed_anyway, lacking(), _WITNESSES, Counter())
    by_cost = sorted(masks, key=costs.__getitem__)
    try_on((place for place in by_cost if spool.work(place) < HEAVY), lacking(), 1, untried)
    try_on(spool.heavy_last([]), lacking(), 1, untried)
    return cover(masks, costs), exposed


def distill(
    paths: Sequence[Path],
    folder: Path,
    scope: Scope,
    limits: Limits,
    executor: Executor,
    *,
    obligations: Sequence[str],
    faults: Sequence[str],
    seed: int | None,
    options: dict[str, Any],
    tally: SurveyCounts,
    status: Status = quiet,
    effort: float = 1,
    most: int = 0,
    target: Launch | None = None,
) -> Distilled:
    """Writes few vectors that have as many of these obligations and faults as `paths` have.

    It adds those that the target's feedback needs, and then varied ones for as long as there are fewer than `most`.
    """
    spec = scope.spec
    alone, with_history = split_by_history(faults)
    bits = {name: 1 << index for index, name in enumerate((*obligations, *alone))}
    masks: dict[int, int] = {}
    costs: dict[int, float] = {}
    met: set[str] = set()
    untried = Counter[str]()
    with open_spool(spec) as spool:
        for vector in tally.confirmed(survey(paths, scope, limits, executor)):
            place = spool.add(vector.line, vector.work)
            masks[place] = 0
            weakness = RANKED_GRADES.index(grade_of(vector.rules))
            costs[place] = 1 + len(vector.line) * _COST_OF_A_BYTE + weakness * _COST_OF_A_WEAKER_GRADE
            status(f"{plural(tally.vectors, 'vector')} read")
        budget = budget_for(spool.vector_bytes, effort)
        allowance = Allowance(_TIMES_THE_BUDGET_OF_SCORE * budget)
        status("Trying the obligations")
        trying = partial(try_obligations, limits, budget)
        with allowance.part(budget) as part:
            # First one vector for each, as `score` finds it. What is left then buys a choice among the light ones.
            vectors = spool.at(spool.heavy_last(spool.places()))
            for place, name in search(trying, vectors, obligations, part, executor, untried):
                masks[place] |= bits[name]
                met.add(name)
            vectors = spool.at(place for place in spool.interleaved() if spool.work(place) < HEAVY)
            for place, name in search(trying, vectors, sorted(met), part, executor, Counter(), each=sys.maxsize):
                masks[place] |= bits[name]
        status("Trying the faults")
        with allowance.part(part_for_history(budget)) as part:
            exposed_at = exposures_in_sequence(spool.at(spool.places()), with_history, part, untried)
        fault_bits = {fault: bits[fault] for fault in alone}
        chosen, exposed = _choose(spool, masks, costs, fault_bits, allowance, executor, untried)
        exposed.update(exposed_at)
        untried_obligations = [name for name in obligations if untried[name] and name not in met]
        untried_faults = [name for name in faults if untried[name] and name not in exposed]
        stem_of = cache(lambda place: _row_of(spool.vector(place), limits, spec).stem)

        def arranged(places: Iterable[int]) -> list[tuple[str, int]]:
            return arrange(spool, list(masks), sorted(places), exposed_at, stem_of, part_for_history(budget))

        reach = variety = None
        if target and masks:
            status("Running the target")
            chosen += (reach := reach_beyond(spool, chosen, target, scope)).needed
        slots = arranged(chosen)
        if most and slots:
            status("Choosing varied vectors")
            # A subset that is most of its input would be of no use.
            variety = varied(spool, chosen, min(most, len(masks) // 2) - len(slots), limits, executor)
            slots = arranged([*chosen, *variety.added]) if variety.added else slots
        if not slots:
            return Distilled(None, untried_obligations, untried_faults)

        def rows() -> Iterator[Row]:
            for stem, place in slots:
                yield replace(_row_of(spool.vector(place), limits, spec), stem=stem)

        manifest = write_corpus(
            folder, rows(), seed=seed, options=options, sentences=sentences_for(spec), spec=record_of(spec)
        )
    status("Scoring what was written")
    files = [folder / name for name in sorted(manifest.files) if name.startswith("graphs/")]
    report = score(files, Scope(ops=scope.ops, spec=spec), limits, executor, budget=budget)
    subset = Subset(manifest, met, exposed, report)
    lost = [each.name for each in report.unmet if each.name in met and not each.untried_on]
    lost += [each.name for each in report.unexposed if each.name in exposed and not each.untried_on]
    if lost:
        raise InputError(f"{folder}: as written it lacks {', '.join(lost)}, which is a bug in whgfuzz")
    return Distilled(subset, untried_obligations, untried_faults, variety, reach)
