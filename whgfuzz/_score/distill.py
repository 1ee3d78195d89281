"""`whgfuzz distill`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.rules import GRADES, grade_of
from whgfuzz_oracle.values import Limits

from .._core.agreement import agree
from .._core.errors import InputError
from .._core.executors import Executor
from .._core.scope import Scope
from .._core.text import plural
from .._core.trial import Trial
from .._core.vector import Vector, case_in, family_in
from .._files.corpus import Row, write_corpus
from .._files.manifest import Manifest
from .._files.score_report import ScoreReport
from .._generate.generate import SENTENCES, row_in_family
from .cover import cover
from .exposure import exposures, exposures_in_sequence, split_by_history
from .history import arrange
from .score import Status, quiet, score
from .spool import Spool, open_spool
from .survey import SurveyCounts, survey

# Each vector costs 1. These add to that, so that fewer vectors come first and then smaller and stronger ones.
_COST_OF_A_BYTE, _COST_OF_A_WEAKER_GRADE = 1 / 20_000, 0.05
# Enough vectors for each fault to give the cover a choice, without trying every fault on every vector.
_WITNESSES = 8


class Subset(Struct):
    """A corpus as it was written. `obligations` and `faults` are what it was chosen for, and `report` its score."""

    manifest: Manifest
    obligations: set[str]
    faults: set[str]
    report: ScoreReport


def _row_of(vector: Vector, limits: Limits) -> Row:
    solution, family = agree(case_in(vector), limits), family_in(vector.id)
    # The family becomes part of an id of ours, and those are plain ASCII.
    family = family if re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", family) else "other"
    return row_in_family(Trial(solution, solution.answer, open_rules(solution), family))


def _choose(
    spool: Spool, masks: dict[int, int], costs: dict[int, float], bits: dict[str, int], executor: Executor
) -> tuple[list[int], set[str]]:
    """Adds the bits of these faults to `masks`, and returns the cover and the faults that it exposes."""
    exposed = set()

    def try_on(places: Sequence[int], faults: Sequence[str]) -> None:
        for place, fault in exposures(spool.at(places), faults, executor, each=_WITNESSES):
            masks[place] |= bits[fault]
            exposed.add(fault)

    # The vectors that the obligations need anyway expose most faults, and only the rest need a search.
    try_on(cover(masks, costs), list(bits))
    try_on(sorted(masks, key=costs.__getitem__), [fault for fault in bits if fault not in exposed])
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
) -> Subset | None:
    """Writes few vectors that have as many of these obligations and faults as `paths` have. None when that is none."""
    alone, with_history = split_by_history(faults)
    bits = {name: 1 << index for index, name in enumerate((*obligations, *alone))}
    masks: dict[int, int] = {}
    costs: dict[int, float] = {}
    met: set[str] = set()
    with open_spool() as spool:
        for vector in tally.confirmed(survey(paths, scope, limits, executor, obligations)):
            place = spool.add(vector.line)
            masks[place] = sum([bits[name] for name in vector.met])
            weakness = GRADES.index(grade_of(vector.rules))
            costs[place] = 1 + len(vector.line) * _COST_OF_A_BYTE + weakness * _COST_OF_A_WEAKER_GRADE
            met |= vector.met
            status(f"{plural(tally.vectors, 'vector')} read")
        status("Trying the faults")
        chosen, exposed = _choose(spool, masks, costs, {fault: bits[fault] for fault in alone}, executor)
        exposed_at = exposures_in_sequence(spool.vectors(), with_history)
        stem_of = cache(lambda place: _row_of(spool.vector(place), limits).stem)
        slots = arrange(spool, list(masks), chosen, exposed_at, stem_of)
        if not slots:
            return None

        def rows() -> Iterator[Row]:
            for stem, place in slots:
                yield replace(_row_of(spool.vector(place), limits), stem=stem)

        manifest = write_corpus(folder, rows(), seed=seed, options=options, sentences=SENTENCES)
    status("Scoring what was written")
    files = [folder / name for name in sorted(manifest.files) if name.startswith("graphs/")]
    report = score(files, Scope(ops=scope.ops), limits, executor)
    subset = Subset(manifest, met, exposed.union(exposed_at), report)
    lost = [each.name for each in report.unmet if each.name in met]
    lost += [each.name for each in report.unexposed if each.name in subset.faults]
    if lost:
        raise InputError(f"{folder}: as written it lacks {', '.join(lost)}, which is a bug in whgfuzz")
    return subset
