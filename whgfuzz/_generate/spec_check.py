"""`whgfuzz check-spec`: putting a spec's own operators through every vector that would be generated for them."""

from collections import Counter
from itertools import chain
from typing import TypeAlias

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import SpecError
from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.solve import Solution, solve
from whgfuzz_oracle.values import Limits
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families import RANDOM
from whgfuzz_strategies.own.families import boundary_families
from whgfuzz_strategies.own.sample import Own
from whgfuzz_strategies.own.search import some_sample

from .._core.executors import Executor
from .batches import Recipe, planned_vectors
from .generate import Batch, batch_vectors, plan_batches

_RANDOM_VECTORS = 400
COMPUTED, REFUSED_LOADS, REFUSED_DECODES, COMPUTED_ONCE = (
    "computed",
    "refused loads",
    "refused decodes",
    "computed once",
)

# By operator and column.
Counts: TypeAlias = Counter[tuple[str, str]]


def _check_repeatable(solution: Solution, limits: Limits) -> None:
    """Raises SpecError. Solving has already held each value to its bounds."""
    spec, case = solution.spec, solution.case
    culprit = next(name for name in operators_of(solution) if name in spec.own_names)
    place = spec.place_of(culprit)
    if solution.graph is not None and encode(solution.graph, spec) != case.graph:
        raise SpecError(f"{place}: a graph with {culprit} is not written back as it was read: {case.graph.hex()}")
    if solve(case, limits, spec).answer != solution.answer:
        raise SpecError(f"{place}: a graph with {culprit} gave two answers; an operator may keep no state")


def _count(counts: Counts, solution: Solution) -> None:
    computed = [result for result in solution.answer.results if not isinstance(result, str)]
    for name in set(operators_of(solution)):
        counts[name, COMPUTED] += len(computed)
        counts[name, REFUSED_DECODES] += len(solution.answer.results) - len(computed)
        if solution.load_refusal:
            counts[name, REFUSED_LOADS] += 1
        if solution.computed_once:
            counts[name, COMPUTED_ONCE] += 1


def _check_batch(recipe: Recipe, batch: Batch) -> Counts:
    (family, indices), spec, counts = batch, recipe.scope.spec, Counts()
    if family == RANDOM.name:
        trials = batch_vectors(recipe, batch)
    else:
        plans = boundary_families(spec)[family].plans
        own = [index for index in indices if not plans[index].operators.isdisjoint(spec.own_names)]
        trials = chain.from_iterable(planned_vectors(recipe, family, index) for index in own)
    for trial in trials:
        if not set(operators_of(trial.solution)).isdisjoint(spec.own_names):
            _check_repeatable(trial.confirm().solution, recipe.limits)
            _count(counts, trial.solution)
    return counts


def check_operators(recipe: Recipe, executor: Executor) -> Counts:
    """Raises SpecError or Disagreement."""
    spec, counts = recipe.scope.spec, Counts()
    for name in spec.own_names:
        some_sample(SeededChoices(recipe.seed, name), Own(spec, name))
    for found in executor.map(_check_batch, ((recipe, batch) for batch in plan_batches(recipe, _RANDOM_VECTORS))):
        counts.update(found)
    for name in spec.own_names:
        if not counts[name, COMPUTED]:
            raise SpecError(f"{spec.place_of(name)}: {name} refuses every decode that could be made for it")
    return counts
