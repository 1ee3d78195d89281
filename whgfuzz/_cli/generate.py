from __future__ import annotations

from pathlib import Path

import click

from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.model import load
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Limits
from whgfuzz_strategies.extents import smallest_shapes
from whgfuzz_strategies.families import FAMILIES, RANDOM, RANDOM_LAYERS

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.workers import open_executor
from .._files.graphs import read_raw_graph
from .._files.protection import protect_from_a_corpus
from .._files.vectors import read_vectors
from .._generate.batches import Recipe
from .._generate.generate import DEFAULT_COUNT_FOR_A_GRAPH, generate
from .._report.terminal import corpus_summary, live_status, progress
from . import options
from .effort import effort_option


def _given_graph(path: Path, limits: Limits, spec: Spec) -> bytes:
    data = read_raw_graph(path, limits)
    if data is None:
        data, *others = {vector.graph for vector in read_vectors(path, limits=limits)}
        if others:
            raise InputError(f"{path}: holds {len(others) + 1} different graphs, and --graph takes one")
    try:
        graph = load(data, spec).graph
        decode_shapes(graph, smallest_shapes(graph))
    except Refusal as refusal:
        raise InputError(f"{path}: no decode can run on this graph: {refusal}") from None
    return data


def _fill(
    path: Path, output: Path, recipe: Recipe, count: int | None, jobs: int, scheduler: str | None, effort: float
) -> None:
    from .._report.score import say_filled
    from .._score.fill import fill

    with open_executor(jobs, scheduler) as executor, live_status() as status:
        filled = fill(path, output, recipe, count, executor, status, effort=effort)
    say_filled(path, output, filled)


@click.command(
    "generate",
    epilog=f"Families: {', '.join(FAMILIES)}. All but large, huge_pad, random_layer and tangle are written by default.",
)
@options.output_folder_option
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same bytes.")
@click.option(
    "--count",
    type=options.NATURAL,
    metavar="N",
    help="Vectors of each random family, on top of the boundary families.  [default: 600; 100 of random_layer]",
)
@click.option("--graph", type=options.FILE, help="Write decodes for this graph (raw bytes, hex or a vector).")
@click.option("--fill", type=options.PATH, help="Write only vectors that add to the score of this corpus.")
@effort_option
@options.scope_options
@options.engine_option
@options.jobs_option
@options.shard_option
@options.scheduler_option
@options.limit_options
def command(
    output: Path,
    seed: int,
    count: int | None,
    graph: Path | None,
    fill: Path | None,
    effort: float,
    scope: Scope,
    engine: str,
    jobs: int,
    shard: tuple[int, int] | None,
    scheduler: str | None,
    limits: Limits,
) -> None:
    """Write a conformance corpus. Oracle and checker agree on every vector in it."""
    recipe = Recipe(seed=seed, scope=scope, engine=engine, limits=limits)
    if count is None and (graph or RANDOM_LAYERS.name not in scope.families):
        count = DEFAULT_COUNT_FOR_A_GRAPH if graph else RANDOM.count
    if fill is not None:
        if graph or shard:
            why = "--graph: it chooses among all graphs" if graph else "--shard: it chooses from the whole corpus"
            raise click.UsageError(f"--fill cannot be used with {why}")
        _fill(fill, output, recipe, count, jobs, scheduler, effort)
        return
    if effort != 1:
        raise click.UsageError("--effort needs --fill")
    protect_from_a_corpus([graph] if graph else [], output)
    data = _given_graph(graph, limits, scope.spec) if graph else None
    with open_executor(jobs, scheduler) as executor:
        manifest = generate(
            output, recipe, count, executor, shard=shard, graph=data, watch=lambda items: progress(items, "Generating")
        )
    corpus_summary(output, manifest)
