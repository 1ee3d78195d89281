from __future__ import annotations

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.model import load
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Limits
from whgfuzz_strategies.extents import smallest_shapes
from whgfuzz_strategies.families import FAMILIES, RANDOM, RANDOM_LAYERS

from .._core.errors import InputError
from .._core.executors import Executor
from .._core.scope import Scope
from .._core.workers import open_executor
from .._files.graphs import read_raw_graph
from .._files.manifest import is_corpus
from .._files.protection import protect_from_a_corpus
from .._files.vectors import read_vectors
from .._generate.append import Destination, rows_of_corpus
from .._generate.batches import Recipe
from .._generate.generate import DEFAULT_COUNT_FOR_A_GRAPH, generate
from .._report.appending import say_appended
from .._report.terminal import corpus_summary, live_status, progress
from . import options
from .effort import effort_option

if TYPE_CHECKING:
    from .._score.fill import Filled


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
    path: Path, output: Path, recipe: Recipe, count: int | None, executor: Executor, effort: float, stem: str | None
) -> Filled:
    from .._score.fill import fill

    with live_status() as status:
        return fill(path, output, recipe, count, executor, status, effort=effort, stem=stem)


def _for_one_operator(scope: Scope, destination: Destination) -> Scope:
    """Nothing is spent on operators that do not belong in the file."""
    if destination.stem not in scope.spec.names:
        return scope
    if destination.stem not in scope.usable_ops:
        raise InputError(f"{destination.path}: it is a file of {destination.stem}, which these filters leave out")
    return scope.refined(ops=[destination.stem])


@click.command(
    "generate",
    epilog=f"Families: {', '.join(FAMILIES)}. All but large, huge_pad, random_layer and tangle are written by default.",
)
@options.output_folder(required=False)
@options.append_option("Add the vectors that belong in it to this vector file or corpus, in place of -o.")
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
    output: Path | None,
    append: Path | None,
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
    if (output is None) == (append is None):
        raise click.UsageError("give either -o DIR, for a new corpus, or --append FILE")
    if fill is not None and (graph or shard):
        why = "--graph: it chooses among all graphs" if graph else "--shard: it chooses from the whole corpus"
        raise click.UsageError(f"--fill cannot be used with {why}")
    if fill is None and effort != 1:
        raise click.UsageError("--effort needs --fill")
    if append and shard:
        raise click.UsageError("--append cannot be used with --shard: the shards would number their vectors alike")
    if count is None and (graph or RANDOM_LAYERS.name not in scope.families):
        count = DEFAULT_COUNT_FOR_A_GRAPH if graph else RANDOM.count
    destination = Destination(append, scope.spec, limits) if append else None
    scope = _for_one_operator(scope, destination) if destination else scope
    recipe = Recipe(seed=seed, scope=scope, engine=engine, limits=limits)
    with ExitStack() as stack:
        folder = output or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="whgfuzz-")))
        protect_from_a_corpus([graph] if graph else [], folder)
        data = _given_graph(graph, limits, scope.spec) if graph else None
        executor = stack.enter_context(open_executor(jobs, scheduler))
        if fill is not None:
            from .._report.score import say_filled

            filled = _fill(fill, folder, recipe, count, executor, effort, destination.stem if destination else None)
            say_filled(fill, output, filled)
        else:
            watch = partial(progress, description="Generating")
            manifest = generate(folder, recipe, count, executor, shard=shard, graph=data, watch=watch)
            if output:
                corpus_summary(output, manifest)
        if destination and is_corpus(folder):
            counts = destination.append(rows_of_corpus(folder))
            if not (counts.grades or counts.present):
                raise InputError(
                    f"{append}: no vector that passes these filters belongs in a file of {destination.stem}"
                )
            say_appended(destination, counts)
