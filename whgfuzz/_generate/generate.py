"""`whgfuzz generate`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from whgfuzz_oracle.spec import Spec
from whgfuzz_strategies.families import DRAWN_FAMILIES, FAMILIES, RANDOM, RANDOM_LAYERS, STRUCTURED, TANGLES
from whgfuzz_strategies.families.family import Family
from whgfuzz_strategies.families.optimised import COINCIDENCES, LAYER_COVER
from whgfuzz_strategies.given_graph import GIVEN, GIVEN_SENTENCE, boundary_cases, random_decodes_case
from whgfuzz_strategies.own.families import boundary_families

from .._core.executors import Executor
from .._core.trial import Trial
from .._files.corpus import Row, write_corpus
from .._files.manifest import Manifest
from .._files.spec_record import record_of
from .batches import Recipe, admitted, built_once, check_aim, chosen_families, drawn_vectors, planned_vectors, space_of
from .rows import row_of

DEFAULT_COUNT_FOR_A_GRAPH = 8


def sentences_for(spec: Spec) -> dict[str, str]:
    families = [*boundary_families(spec).values(), *DRAWN_FAMILIES.values()]
    return {GIVEN: GIVEN_SENTENCE} | {family.name: family.sentence for family in families}


# A batch takes about a tenth of a second: long beside the cost of scheduling it, and short enough to share out evenly.
_PLANS_IN_A_BATCH = 100
_OTHER_SIZES = {
    RANDOM.name: 200,
    RANDOM_LAYERS.name: 10,
    TANGLES.name: 25,
    STRUCTURED.name: 40,
    LAYER_COVER.name: 20,
    COINCIDENCES.name: 25,
}

Batch = tuple[str, range]


def _batch_size(family: Family) -> int:
    return _OTHER_SIZES.get(family.name, _PLANS_IN_A_BATCH) if family.default or family.is_searched else 1


def _split(family: str, count: int, size: int) -> list[Batch]:
    return [(family, range(start, min(start + size, count))) for start in range(0, count, size)]


def plan_batches(recipe: Recipe, count: int | None, graph: bytes | None = None) -> list[Batch]:
    """With no `count`, each drawn family has its own."""
    if graph is not None:
        return [(GIVEN, range(1)), *_split(RANDOM.name, count or 0, 1 if len(graph) > 4096 else 50)]
    check_aim(recipe)
    batches = []
    for family in chosen_families(recipe.scope):
        batches += _split(family.name, len(family.plans), _batch_size(family))
    for drawn in [DRAWN_FAMILIES[name] for name in recipe.scope.families or [RANDOM.name] if name in DRAWN_FAMILIES]:
        batches += _split(drawn.name, drawn.count if count is None else count, _batch_size(drawn))
    return batches


def batch_vectors(recipe: Recipe, batch: Batch, graph: bytes | None = None) -> Iterator[Trial]:
    (family, indices), spec = batch, recipe.scope.spec
    if graph is not None:
        for index in indices:
            build = boundary_cases if family == GIVEN else random_decodes_case
            for case in built_once(recipe, lambda c: build(c, graph, recipe.limits, spec), family, index):  # noqa: B023
                if trial := admitted(case, family, recipe.scope, recipe.limits):
                    yield trial
    elif family in DRAWN_FAMILIES:
        yield from drawn_vectors(recipe, DRAWN_FAMILIES[family], indices, space_of(recipe))
    else:
        for index in indices:
            yield from planned_vectors(recipe, family, index)


def row_in_family(trial: Trial) -> Row:
    return row_of(trial, load_file=trial.family in FAMILIES and FAMILIES[trial.family].load_file)


def _batch_rows(recipe: Recipe, batch: Batch, graph: bytes | None) -> list[Row]:
    return [row_in_family(trial) for trial in batch_vectors(recipe, batch, graph)]


def recorded_options(recipe: Recipe, count: int | None) -> dict[str, Any]:
    return {"count": count, "engine": recipe.engine, **recipe.scope.filters()}


def generate(
    folder: Path,
    recipe: Recipe,
    count: int | None,
    executor: Executor,
    *,
    shard: tuple[int, int] | None = None,
    graph: bytes | None = None,
    watch: Callable[[Sequence[int]], Iterable[int]] = iter,
) -> Manifest:
    """`watch` wraps the batch numbers, to show progress."""
    batches = plan_batches(recipe, count, graph)
    numbers = range(shard[0] - 1, len(batches), shard[1]) if shard else range(len(batches))

    def rows() -> Iterator[Row]:
        results = executor.map(_batch_rows, ((recipe, batches[number], graph) for number in numbers))
        for number, batch_rows in zip(watch(numbers), results):
            for row in batch_rows:
                row.batch = number if shard else None
                yield row

    options = recorded_options(recipe, count)
    if graph is not None:
        from hashlib import sha256

        options["graph_sha256"] = sha256(graph).hexdigest()
    spec = recipe.scope.spec
    return write_corpus(
        folder,
        rows(),
        seed=int(recipe.seed),
        options=options,
        sentences=sentences_for(spec),
        spec=record_of(spec),
        shard=shard,
    )
