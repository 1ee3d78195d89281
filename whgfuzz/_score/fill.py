"""`whgfuzz generate --fill`."""

from __future__ import annotations

import tempfile
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from .._core.executors import Executor
from .._files.integrity import check_corpora
from .._files.manifest import file_of
from .._files.protection import protect_from_a_corpus
from .._files.score_report import ScoreReport
from .._generate.batches import Recipe
from .._generate.generate import generate, plan_batches, recorded_options
from .distill import Distilled, distill
from .score import Status, quiet, score
from .survey import SurveyCounts


class Filled(Struct):
    """`before` is the given corpus's score, and `added` what was found for it."""

    before: ScoreReport
    added: Distilled


def fill(
    path: Path,
    folder: Path,
    recipe: Recipe,
    count: int | None,
    executor: Executor,
    status: Status = quiet,
    *,
    effort: float = 1,
    stem: str | None = None,
) -> Filled:
    """With a `stem`, the vectors are chosen from that file of the corpus alone."""
    protect_from_a_corpus([path], folder)
    check_corpora([path], recipe.limits)
    # Filters that cannot be used are an error even when nothing is lacking.
    plan_batches(recipe, count)
    # --family says what to generate. The given corpus has families of its own, and all of them count.
    before = score([path], replace(recipe.scope, families=()), recipe.limits, executor, status, effort=effort)
    if not before.unmet and not before.unexposed:
        return Filled(before, Distilled(None, [], []))
    with tempfile.TemporaryDirectory(prefix="whgfuzz-") as temporary:
        full = Path(temporary)
        status("Generating")
        manifest = generate(full, recipe, count, executor)
        if stem and file_of(stem) not in manifest.files:
            return Filled(before, Distilled(None, [], []))
        added = distill(
            [full / file_of(stem) if stem else full],
            folder,
            recipe.scope,
            recipe.limits,
            executor,
            obligations=[each.name for each in before.unmet],
            faults=[each.name for each in before.unexposed],
            seed=int(recipe.seed),
            options=recorded_options(recipe, count) | {"fill": True},
            tally=SurveyCounts(),
            status=status,
            effort=effort,
        )
    return Filled(before, added)
