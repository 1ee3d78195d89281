"""A job of a campaign, and how it becomes trials."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.bounds import acc32_key
from whgfuzz_oracle.leaning import is_unsettled
from whgfuzz_oracle.values import ELEMENT_WORK, Case, Limits
from whgfuzz_strategies.choices import Choices, SeededChoices
from whgfuzz_strategies.families import DRAWN_FAMILIES, RANDOM, RANDOM_LAYERS, TANGLES
from whgfuzz_strategies.random_graphs import random_case
from whgfuzz_strategies.space import DEFAULT_WORK, Space, narrowed

from .._core.scope import Scope
from .._core.tally import Tally
from .._core.trial import Trial
from .._generate.batches import (
    NothingPasses,
    Recipe,
    built_once,
    drawn_vectors,
    planned_vectors,
    space_of,
)
from .._targets.bench import Bench
from .guidance.mutants import MUTANTS_OF_A_PARENT, Parent, mutants_of
from .guidance.seasoning import seasoned_layers
from .guidance.trimming import lighter_forms
from .limits import at_a_profiles_edge, at_an_intervals_end, at_max_elements
from .mutation import has_modest_pads, largest_pad, mutated, mutated_bytes, with_other_inputs
from .repeats import Sent

CORPUS, DAMAGED, GUIDED, KEPT_FAMILY = "corpus", "damaged", "guided", "kept"
# The share of drawn graphs that is sent again with each limit moved. The small ones are many, and plain.
_LIMITS, _FOR_SMALL_GRAPHS = ((at_max_elements, 0.06), (at_an_intervals_end, 0.25), (at_a_profiles_edge, 0.06)), 0.3
# For this many small random vectors, one is damaged.
_FOR_ONE_DAMAGED = 13
# A target that agrees with the oracle is a second opinion, so the checker sees only one in this many, if it is cheap.
_FOR_ONE_CHECKED, _CHEAP_TO_CHECK = 64, 1 << 20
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
    is_embedded: bool = False
    # A drawn family, the index of the first, how many, and the most work for one.
    family: str = ""
    first: int = 0
    count: int = 0
    work: int = DEFAULT_WORK
    seeds: Sequence[Seed] = ()
    ready: Sequence[tuple[str, Case]] = ()
    is_own: bool = False
    # Of the plans' vectors, those that have been sent before are mostly passed over.
    sent: Sent | None = None
    # Kept vectors: to send again, to mutate with the target's constants, and to try lighter forms of.
    kept: Sequence[Case] = ()
    parents: Sequence[Parent] = ()
    constants: Sequence[int] = ()
    to_trim: Sequence[Case] = ()


def _work_of(trial: Trial) -> int:
    return trial.solution.multiply_adds + ELEMENT_WORK * trial.solution.elements


def _just_outside(trial: Trial) -> bool:
    misses = trial.solution.bounds.acc32_misses if trial.solution.bounds else {}
    return len({acc32_key(miss) for miss in misses}) <= 1 or trial.family in ("edge32", "acc32_param")


def _drawn_trials(job: Job) -> Iterator[Trial]:
    """Mostly from a corner of the space. If nothing there passes the filters, from all of it."""
    family, whole, c = DRAWN_FAMILIES[job.family], space_of(job.recipe, job.work), SeededChoices(job.recipe.seed)
    corners = [narrowed(c, whole)] if family is RANDOM or (family is TANGLES and c.chance(0.7)) else []
    for space in *corners, whole:
        with suppress(NothingPasses):
            yield from drawn_vectors(job.recipe, family, range(job.first, job.first + job.count), space)
            return


def _damaged(c: Choices, space: Space) -> Case:
    case = random_case(c, space)
    data = mutated_bytes(c, case.graph)
    return Case(data, case.decodes[:1] if largest_pad(data, space.spec) <= _DAMAGED_MOST_PAD else ())


def _planned_trials(job: Job) -> Iterator[Trial]:
    """Graphs just outside the profile are sent too: the target must decline them or compute them exactly."""
    scope = job.recipe.scope
    any_profile = replace(job.recipe, scope=replace(scope, profile=None))
    for family, index in job.plans:
        for trial in planned_vectors(any_profile, family, index, is_embedded=job.is_embedded):
            if scope.has_profile(trial.expected.profiles) or _just_outside(trial):
                yield trial


def _loose_trial(bench: Bench, family: str, case: Case, scope: Scope, limits: Limits) -> Iterator[Trial]:
    if trial := bench.truth.ours(case, scope, limits):
        trial.family = family
        yield trial


def _mutants(job: Job, bench: Bench) -> Iterator[Trial]:
    recipe, spec = job.recipe, job.recipe.scope.spec
    for index, seed in enumerate(job.seeds):
        build: Callable[[Choices], Case]
        if seed.understood:
            other = job.seeds[index - 1] if job.seeds[index - 1].understood else seed
            build = partial(
                mutated, case=seed.case, other=other.case, limits=recipe.limits, space=space_of(recipe, job.work)
            )
        else:
            build = partial(with_other_inputs, case=seed.case)
        case, scope = built_once(recipe, build, CORPUS, index), seed.scope_within(recipe.scope)
        if has_modest_pads(case, seed.case, spec):
            yield from (
                trial
                for trial in _loose_trial(bench, CORPUS, case, scope, recipe.limits)
                if scope.has_match(trial.solution)
            )


def _in_scope(job: Job, bench: Bench, family: str, cases: Iterable[Case], limits: Limits) -> Iterator[Trial]:
    scope = job.recipe.scope
    for case in cases:
        for trial in _settled(_loose_trial(bench, family, case, scope, limits)):
            if scope.has_match(trial.solution) and scope.has_profile(trial.expected.profiles):
                yield trial


def _guided_trials(job: Job, bench: Bench) -> Iterator[Trial]:
    recipe, c = job.recipe, SeededChoices(job.recipe.seed, GUIDED)
    limits, space = recipe.limits, space_of(recipe, job.work)
    affordable = replace(limits, elements=space.work // ELEMENT_WORK // 4, multiply_adds=space.work // 2)
    yield from _in_scope(job, bench, KEPT_FAMILY, job.kept, limits)
    layers = seasoned_layers(c, len(job.parents) * MUTANTS_OF_A_PARENT, job.constants, limits, space)
    mutants = chain(mutants_of(c, job.parents, job.constants, limits, space), layers)
    yield from _in_scope(job, bench, GUIDED, mutants, affordable)
    forms = (form for case in job.to_trim for form in lighter_forms(c, case, limits, space.spec))
    trials = _in_scope(job, bench, GUIDED, forms, limits)
    yield from sorted(trials, key=_work_of)


def _settled(trials: Iterator[Trial]) -> Iterator[Trial]:
    return (trial for trial in trials if not is_unsettled(trial.solution))


def _with_their_limits(job: Job, bench: Bench) -> Iterator[Trial]:
    recipe, c = job.recipe, SeededChoices(job.recipe.seed, "limits", job.first)
    for trial in _drawn_trials(job):
        yield trial
        if not recipe.scope.families and _work_of(trial) < _CHEAP_TO_CHECK:
            for moved, share in _LIMITS:
                if c.chance(share * (_FOR_SMALL_GRAPHS if trial.family == RANDOM.name else 1)):
                    yield from _in_scope(job, bench, trial.family, moved(c, trial.solution), recipe.limits)


def _our_trials(job: Job, bench: Bench) -> Iterator[Trial]:
    recipe, scope = job.recipe, job.recipe.scope
    for family, case in job.ready:
        yield from _loose_trial(bench, family, case, scope.unfiltered, recipe.limits)
    yield from _planned_trials(job)
    yield from _settled(_mutants(job, bench))
    if job.kept or job.parents or job.to_trim:
        yield from _guided_trials(job, bench)
    if job.count:
        yield from _with_their_limits(job, bench)
    if job.family == RANDOM.name and "malformed" not in scope.banned_rules and not (scope.families or scope.has_aim):
        space = replace(scope.space(), max_channels=8, max_extent=8)
        for index in range(job.count // _FOR_ONE_DAMAGED):
            case = _damaged(SeededChoices(recipe.seed, DAMAGED, index), space)
            yield from _settled(_loose_trial(bench, DAMAGED, case, scope, _DAMAGED_LIMITS))


def _own_trials(job: Job, bench: Bench, tally: Tally) -> Iterator[Trial]:
    recipe = job.recipe
    for seed in job.seeds:
        ours = next(_loose_trial(bench, CORPUS, seed.case, seed.scope_within(recipe.scope), recipe.limits), None)
        ours = ours if ours and seed.scope_within(recipe.scope).has_match(ours.solution) else None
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
    # Whoever names a checker wants its word on the spec.
    period = 1 if job.recipe.scope.spec.has_checker and job.family != RANDOM_LAYERS.name else _FOR_ONE_CHECKED
    for index, ours in enumerate(_our_trials(job, bench)):
        if trial := bench.truth.complete(ours):
            is_cheap = _work_of(trial) < _CHEAP_TO_CHECK
            yield trial.confirm() if index % period == 0 and is_cheap else trial
        else:
            tally.asked += 1
            tally.leave_out("to which the reference gives no answer")
