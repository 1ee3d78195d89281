"""What a campaign sends, in which order, and how a job becomes trials."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, islice, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.bounds import acc32_key
from whgfuzz_oracle.codec import parse
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.leaning import is_unsettled
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case, Limits
from whgfuzz_strategies.choices import Choices, SeededChoices, shuffled
from whgfuzz_strategies.families import RANDOM
from whgfuzz_strategies.random_graphs import random_case
from whgfuzz_strategies.space import Space, narrowed

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.tally import Tally
from .._core.trial import Trial
from .._generate.batches import Recipe, built_once, chosen_families, planned_vectors, random_vectors
from .._targets.bench import Bench
from .mutation import mutated, mutated_bytes

CORPUS, DAMAGED = "corpus", "damaged"
_PLANS_IN_A_JOB, _RANDOM_IN_A_JOB, _DAMAGED_IN_A_JOB, _CORPUS_BYTES_IN_A_JOB = 96, 160, 12, 1 << 18
# Damage can turn a small graph into hours of work, or into more memory than a plain implementation has.
_DAMAGED_LIMITS = Limits(elements=1 << 14, multiply_adds=100_000)
_DAMAGED_MOST_PAD = 256


class Seed(Struct, frozen=True):
    """One of the user's own cases. It is `understood` when the oracle gives its stored expectation."""

    name: str
    case: Case
    understood: bool

    def scope_within(self, scope: Scope) -> Scope:
        """The filters go by our reading of a graph, so they say nothing of one that we read wrongly."""
        return scope if self.understood else scope.unfiltered


class Job(Struct, kw_only=True):
    """`ready` holds cases that have passed the filters, with their families; the other fields are still to be built.

    With `is_own`, the job sends the user's own cases as they are. Otherwise its `seeds` are mutated.
    """

    recipe: Recipe
    plans: Sequence[tuple[str, int]] = ()
    random: int = 0
    seeds: Sequence[Seed] = ()
    ready: Sequence[tuple[str, Case]] = ()
    is_own: bool = False


def seeds_in_shard(seeds: Sequence[Seed], shard: tuple[int, int] | None) -> Sequence[Seed]:
    return seeds[shard[0] - 1 :: shard[1]] if shard else seeds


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

    for group in _seed_groups(seeds_in_shard(seeds, shard)):
        yield Job(recipe=recipe, seeds=group, is_own=True)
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


def _just_outside(trial: Trial) -> bool:
    misses = trial.solution.bounds.acc32_misses if trial.solution.bounds else {}
    return len({acc32_key(miss) for miss in misses}) <= 1 or trial.family in ("edge32", "acc32_param")


def _random_trials(job: Job) -> Iterator[Trial]:
    whole = job.recipe.scope.space()
    try:
        yield from random_vectors(job.recipe, range(job.random), narrowed(SeededChoices(job.recipe.seed), whole))
    except InputError:
        # This corner holds nothing that passes the filters.
        yield from random_vectors(job.recipe, range(job.random), whole)


def _largest_pad(data: bytes, spec: Spec) -> int:
    try:
        nodes = parse(data, spec).nodes
    except Refusal:
        return 0
    return max([pad for node in nodes if isinstance(node.op, Conv) for pad in node.op.pad], default=0)


def _damaged(c: Choices, space: Space) -> Case:
    case = random_case(c, space)
    data = mutated_bytes(c, case.graph)
    return Case(data, case.decodes[:1] if _largest_pad(data, space.spec) <= _DAMAGED_MOST_PAD else ())


def _planned_trials(job: Job) -> Iterator[Trial]:
    """Graphs just outside the profile are sent too: the target must decline them or compute them exactly."""
    scope = job.recipe.scope
    any_profile = replace(job.recipe, scope=replace(scope, profile=None))
    for family, index in job.plans:
        for trial in planned_vectors(any_profile, family, index):
            if scope.has_profile(trial.expected.profiles) or _just_outside(trial):
                yield trial


def _loose_trial(bench: Bench, family: str, case: Case, scope: Scope, limits: Limits) -> Iterator[Trial]:
    if trial := bench.truth.ours(case, scope, limits):
        trial.family = family
        yield trial


def _mutants(job: Job, bench: Bench) -> Iterator[Trial]:
    recipe, spec = job.recipe, job.recipe.scope.spec
    for index, seed in enumerate(job.seeds):
        build = partial(mutated, case=seed.case, limits=recipe.limits, spec=spec, understood=seed.understood)
        case = built_once(recipe, build, CORPUS, index)
        if case.graph == seed.case.graph or _largest_pad(case.graph, spec) <= _largest_pad(seed.case.graph, spec):
            yield from _loose_trial(bench, CORPUS, case, seed.scope_within(recipe.scope), recipe.limits)


def _settled(trials: Iterator[Trial]) -> Iterator[Trial]:
    return (trial for trial in trials if not is_unsettled(trial.solution))


def _our_trials(job: Job, bench: Bench) -> Iterator[Trial]:
    recipe, scope = job.recipe, job.recipe.scope
    for family, case in job.ready:
        yield from _loose_trial(bench, family, case, scope.unfiltered, recipe.limits)
    yield from _planned_trials(job)
    yield from _settled(_mutants(job, bench))
    if job.random:
        yield from _random_trials(job)
    if job.random and "malformed" not in scope.banned_rules and not scope.families:
        space = replace(scope.space(), max_channels=8, max_extent=8)
        for index in range(_DAMAGED_IN_A_JOB):
            case = _damaged(SeededChoices(recipe.seed, DAMAGED, index), space)
            yield from _settled(_loose_trial(bench, DAMAGED, case, scope, _DAMAGED_LIMITS))


def _own_trials(job: Job, bench: Bench, tally: Tally) -> Iterator[Trial]:
    recipe = job.recipe
    for seed in job.seeds:
        ours = next(_loose_trial(bench, CORPUS, seed.case, seed.scope_within(recipe.scope), recipe.limits), None)
        if ours and (trial := bench.truth.complete(ours)):
            yield trial.confirm()
        else:
            tally.asked += 1
            reason = "to which the reference gives no answer" if ours else "by the filters"
            tally.leave_out(f"of --corpus, {reason}", seed.name)


def trials_of(job: Job, bench: Bench, tally: Tally) -> Iterator[Trial]:
    """Counts in the tally what it leaves out."""
    if job.is_own and job.seeds:
        yield from _own_trials(job, bench, tally)
        return
    for ours in _our_trials(job, bench):
        if trial := bench.truth.complete(ours):
            yield trial.confirm()
        else:
            tally.asked += 1
            tally.leave_out("to which the reference gives no answer")
