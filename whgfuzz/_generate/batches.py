"""The units of generation. A batch's vectors depend on nothing but the batch, so it can run anywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.leaning import is_unsettled, open_rules
from whgfuzz_oracle.solve import Solution, solve, solve_all
from whgfuzz_oracle.spec import BUILT_IN
from whgfuzz_oracle.values import DEFAULT_LIMITS, ELEMENT_WORK, Case, Limits
from whgfuzz_strategies.choices import Choices, SeededChoices
from whgfuzz_strategies.embedding import embedded
from whgfuzz_strategies.families import DRAWN_FAMILIES, RANDOM, Family
from whgfuzz_strategies.families.family import Drawn
from whgfuzz_strategies.layered.excuses import why_none_passes
from whgfuzz_strategies.layered.steering import ANY_STEP, Unmeetable, operators_for, steer_toward
from whgfuzz_strategies.own.families import boundary_families
from whgfuzz_strategies.random_graphs import random_cases
from whgfuzz_strategies.space import DEFAULT_WORK, Space

from .._core.agreement import without_idle_decodes
from .._core.errors import Disagreement, InputError
from .._core.scope import EVERYTHING, Scope, check_names
from .._core.trial import Trial
from .._core.vector import request_line

T = TypeVar("T")

SEEDED, HYPOTHESIS = "seeded", "hypothesis"
# Steered draws mostly pass, so this many misses in a row means that none can.
_MOST_ATTEMPTS = 400
# The longest that an element can be in a line.
_MOST_DIGITS = 23


class Recipe(Struct, frozen=True, kw_only=True):
    """What, with the release, fixes every vector."""

    seed: int | str = 0
    scope: Scope = EVERYTHING
    engine: str = SEEDED
    limits: Limits = DEFAULT_LIMITS


def chosen_families(scope: Scope) -> list[Family]:
    """The boundary families in the scope."""
    check_names("family", scope.families, [*boundary_families(scope.spec), *DRAWN_FAMILIES])
    families = [family for family in boundary_families(scope.spec).values() if family.plans]
    return [family for family in families if (family.name in scope.families if scope.families else family.default)]


def _trial_of(solution: Solution, family: str, scope: Scope) -> Trial | None:
    without_idle_decodes(solution)
    if not (scope.has_profile(solution.answer.profiles) and scope.has_match(solution)) or is_unsettled(solution):
        return None
    rules = open_rules(solution)
    return Trial(solution, solution.answer, rules, family) if scope.admits(solution, rules) else None


def admitted(case: Case, family: str, scope: Scope, limits: Limits) -> Trial | None:
    """The trial has not been confirmed."""
    return _trial_of(solve(case, limits, scope.spec), family, scope)


def built_once(recipe: Recipe, build: Callable[[Choices], T], *key: object) -> T:
    if recipe.engine == SEEDED:
        return build(SeededChoices(recipe.seed, *key))
    from whgfuzz_strategies.drawing import draw_examples

    return draw_examples(build, 1, repr((recipe.seed, *key)))[-1]


def planned_vectors(recipe: Recipe, family: str, index: int, *, is_embedded: bool = False) -> Iterator[Trial]:
    plan = boundary_families(recipe.scope.spec)[family].plans[index]
    if not plan.operators.issubset(recipe.scope.usable_ops):
        return
    cases = built_once(recipe, plan.build, family, index)
    if is_embedded:
        c = SeededChoices(recipe.seed, family, index, "embedding")
        cases = [embedded(c, case, recipe.scope.spec) for case in cases]
    elif plan.twins:
        results = [solve(case, recipe.limits, recipe.scope.spec).answer.results for case in cases]
        for case, result in zip(cases, results):
            if result != results[0]:
                raise Disagreement("equivalent graphs gave different outputs", request_line("disagreement", case))
    for case in cases:
        if trial := admitted(case, family, recipe.scope, recipe.limits):
            yield trial


class NothingPasses(InputError):
    """No vector of a drawn family passes the filters."""


def space_of(recipe: Recipe, work: int = DEFAULT_WORK) -> Space:
    limits = recipe.limits
    most = min(work, limits.multiply_adds, ELEMENT_WORK * limits.elements // 4, 2 * limits.line_bytes)
    return replace(recipe.scope.space(), work=most)


def drawn_or_why_not(c: Choices, family: Drawn, space: Space) -> Case | str:
    try:
        return family.build(c, space)
    except Unmeetable as cause:
        return str(cause)


def admitted_if_affordable(case: Case | str, family: Drawn, scope: Scope, limits: Limits) -> Trial | None:
    """Only the small family is meant to be within any limits."""
    if isinstance(case, str):
        return None
    if family is RANDOM and not scope.has_aim:
        return admitted(case, family.name, scope, limits)
    try:
        trial = admitted(case, family.name, scope, limits)
    except LimitExceeded:
        return None
    if trial is None or trial.solution.load_refusal:
        return None
    return trial if _MOST_DIGITS * trial.solution.elements + 2 * len(case.graph) < limits.line_bytes else None


def _first_small_draws(recipe: Recipe, indices: range, space: Space) -> dict[int, Trial | None]:
    """Building many and then solving many is faster than taking turns, since each keeps its code in the cache."""
    if recipe.engine != SEEDED or recipe.scope.has_aim:
        return {}
    sources = [SeededChoices(recipe.seed, RANDOM.name, index, 0) for index in indices]
    # Only parsing tests the fields of a spec's own operators. The checker always starts from the bytes.
    solutions = [
        Solution(case, space.spec, graph=graph if space.spec is BUILT_IN else None)
        for case, graph in random_cases(sources, space)
    ]
    solve_all(solutions, recipe.limits)
    return {index: _trial_of(solution, RANDOM.name, recipe.scope) for index, solution in zip(indices, solutions)}


def drawn_vectors(recipe: Recipe, family: Drawn, indices: range, space: Space) -> Iterator[Trial]:
    """One vector for each index. The space keeps most draws within the scope, and the rest are drawn again."""
    build, pool = partial(drawn_or_why_not, family=family, space=space), list[Case | str]()

    firsts = _first_small_draws(recipe, indices, space) if family is RANDOM else {}
    for index in indices:
        if trial := firsts.pop(index, None):
            yield trial
            continue
        misses: list[Case | str] = []
        for attempt in range(_MOST_ATTEMPTS):
            if recipe.engine == SEEDED:
                pool = [build(SeededChoices(recipe.seed, family.name, index, attempt))]
            elif not pool:
                from whgfuzz_strategies.drawing import draw_examples

                pool = draw_examples(build, indices.stop - index, repr((recipe.seed, index, attempt)))
            if trial := admitted_if_affordable(case := pool.pop(), family, recipe.scope, recipe.limits):
                yield trial
                break
            misses = [*misses[-30:], case]
        else:
            why = why_none_passes(misses, space)
            raise NothingPasses(f"no {family.name} vector passes these filters" + (f": {why}" if why else ""))


def check_aim(recipe: Recipe) -> None:
    """Raises InputError, with the reason, for a pattern or a domain that nothing can meet."""
    space = space_of(recipe)
    try:
        for step in (ANY_STEP, *(space.aim.match.steps if space.aim.match else ())):
            operators_for(space, step)
        for name in space.ops:
            steer_toward(None, space, name, ANY_STEP)
    except Unmeetable as cause:
        raise InputError(f"nothing can meet the {'pattern' if space.aim.match else 'domain'}: {cause}") from None
    if space.aim:
        next(drawn_vectors(replace(recipe, engine=SEEDED), RANDOM, range(1), space))
