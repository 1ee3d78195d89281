"""What a campaign sends, in which order, and how a job becomes trials."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, islice, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.bounds import ACC32_KEYS
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Case, Limits
from whgfuzz_strategies.choices import Choices, SeededChoices, shuffled
from whgfuzz_strategies.draft import random_case
from whgfuzz_strategies.families import RANDOM
from whgfuzz_strategies.space import Space, narrowed

from .._core.errors import InputError
from .._generate.batches import Recipe, built_once, chosen_families, planned_vectors, random_vectors
from .._generate.rows import Graded
from .._targets.bench import Bench
from .._targets.trials import Trial
from .mutation import mutated, mutated_bytes

CORPUS, DAMAGED = "corpus", "damaged"
_PLANS_IN_A_JOB, _RANDOM_IN_A_JOB, _DAMAGED_IN_A_JOB, _CORPUS_BYTES_IN_A_JOB = 96, 160, 12, 1 << 18
# Damage can turn a small graph into hours of work, or into more memory than a plain implementation has.
_DAMAGED_LIMITS = Limits(elements=1 << 14, multiply_adds=100_000)
_DAMAGED_MOST_PAD = 256


class Seed(Struct, frozen=True):
    """One of the user's own cases. It is `understood` when the oracle gives its stored expectation."""

    case: Case
    understood: bool


class Job(Struct, kw_only=True):
    """`ready` holds cases with their families; the other fields are still to be built."""

    recipe: Recipe
    plans: Sequence[tuple[str, int]] = ()
    random: int = 0
    seeds: Sequence[Seed] = ()
    ready: Sequence[tuple[str, Case]] = ()


def _boundary_jobs(recipe: Recipe, shard: tuple[int, int] | None) -> Iterator[Job]:
    """Takes one plan from each family in turn, so that every family is reached at once."""
    c = SeededChoices(recipe.seed, "order")
    first, step = (shard[0] - 1, shard[1]) if shard else (0, 1)
    lists = [
        [(family.name, index) for index in shuffled(c, range(first, len(family.plans), step))]
        for family in chosen_families(recipe.scope)
    ]
    plans = (plan for turn in zip_longest(*lists) for plan in turn if plan)
    size = 1 if "large" in recipe.scope.families else _PLANS_IN_A_JOB
    while some := list(islice(plans, size)):
        yield Job(recipe=recipe, plans=some)


def _seed_groups(seeds: Sequence[Seed]) -> Iterator[list[Seed]]:
    group: list[Seed] = []
    size = 0
    for seed in seeds:
        group.append(seed)
        size += 1024 + len(seed.case.graph) + sum(len(t.data) for decode in seed.case.decodes for t in decode.inputs)
        if size > _CORPUS_BYTES_IN_A_JOB:
            yield group
            group, size = [], 0
    if group:
        yield group


def schedule(recipe: Recipe, seeds: Sequence[Seed], shard: tuple[int, int] | None) -> Iterator[Job]:
    """Endless: the user's cases, the boundary families, then random jobs with the other two mixed in again."""

    def reseeded(number: int) -> Recipe:
        return replace(recipe, seed=f"{recipe.seed}/{shard}/{number}")

    own = seeds[shard[0] - 1 :: shard[1]] if shard else seeds
    for group in _seed_groups(own):
        yield Job(recipe=recipe, ready=[(CORPUS, seed.case) for seed in group])
    boundary = _boundary_jobs(recipe, shard)
    c = SeededChoices(recipe.seed, "corpus", shard)

    def mutation_job(number: int) -> Job:
        return Job(recipe=reseeded(number), seeds=next(_seed_groups([c.pick(seeds) for _ in range(64)])))

    for number, job in enumerate(boundary):
        yield job
        if seeds:
            yield mutation_job(-1 - number)
    has_random = recipe.scope.has_family(RANDOM.name)
    for number in count():
        if seeds:
            yield mutation_job(number)
        if has_random:
            yield Job(recipe=reseeded(number), random=_RANDOM_IN_A_JOB)
        if number % 3 == 2 or not has_random:
            if (again := next(boundary, None)) is None:
                boundary = _boundary_jobs(reseeded(number), None)
                again = next(boundary, None)
            if again:
                yield again


def _just_outside(graded: Graded) -> bool:
    misses = graded.solution.bounds.acc32_misses if graded.solution.bounds else {}
    return len({ACC32_KEYS[miss] for miss in misses}) <= 1 or graded.family in ("edge32", "acc32_param")


def _random_graded(job: Job) -> Iterator[Graded]:
    whole = job.recipe.scope.space()
    try:
        yield from random_vectors(job.recipe, range(job.random), narrowed(SeededChoices(job.recipe.seed), whole))
    except InputError:
        # This corner holds nothing that passes the filters.
        yield from random_vectors(job.recipe, range(job.random), whole)


def _largest_pad(data: bytes) -> int:
    graph = solve(Case(data)).graph
    return max([pad for node in graph.nodes for pad in getattr(node.op, "pad", ())], default=0) if graph else 0


def _damaged(c: Choices, space: Space) -> Case:
    case = random_case(c, space)
    data = mutated_bytes(c, case.graph)
    return Case(data, case.decodes[:1] if _largest_pad(data) <= _DAMAGED_MOST_PAD else ())


def trials_of(job: Job, bench: Bench) -> Iterator[tuple[str, Trial]]:
    recipe, truth = job.recipe, bench.truth
    scope = recipe.scope
    # Graphs just outside the profile are sent too: the target must decline them or compute them exactly.
    any_profile = replace(recipe, scope=replace(scope, profile=None))
    graded = [
        one
        for family, index in job.plans
        for one in planned_vectors(any_profile, family, index)
        if scope.has_profile(one.solution.answer.profiles) or _just_outside(one)
    ]
    for one in [*graded, *(_random_graded(job) if job.random else ())]:
        if trial := truth.complete(one.solution, one.rules):
            yield one.family, trial
    loose = [(family, case, recipe.limits) for family, case in job.ready]
    for index, seed in enumerate(job.seeds):
        build = partial(mutated, case=seed.case, limits=recipe.limits, understood=seed.understood)
        case = built_once(recipe, build, CORPUS, index)
        if case.graph == seed.case.graph or _largest_pad(case.graph) <= _largest_pad(seed.case.graph):
            loose.append((CORPUS, case, recipe.limits))
    if job.random and "malformed" not in scope.banned_rules and not scope.families:
        space = replace(scope.space(), max_channels=8, max_extent=8)
        cases = [_damaged(SeededChoices(recipe.seed, DAMAGED, index), space) for index in range(_DAMAGED_IN_A_JOB)]
        loose += [(DAMAGED, case, _DAMAGED_LIMITS) for case in cases]
    for family, case, limits in loose:
        if trial := truth.expect(case, scope, limits):
            truth.confirm(trial)
            yield family, trial
