"""The units of generation. A batch's vectors depend on nothing but the batch, so it can run anywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from msgspec import Struct

from whgfuzz_oracle.leaning import is_unsettled, open_rules, operators_of
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import DEFAULT_LIMITS, Case, Limits
from whgfuzz_strategies.choices import Choices, SeededChoices
from whgfuzz_strategies.families import RANDOM, Family
from whgfuzz_strategies.own.families import boundary_families
from whgfuzz_strategies.random_graphs import random_case
from whgfuzz_strategies.space import Space

from .._core.agreement import agree, without_idle_decodes
from .._core.errors import Disagreement, InputError
from .._core.scope import EVERYTHING, Scope, check_names
from .._core.trial import Trial
from .._core.vector import request_line

T = TypeVar("T")

SEEDED, HYPOTHESIS = "seeded", "hypothesis"
# Under the tightest filters about half of all draws pass, so this many misses in a row means that none can.
_MOST_ATTEMPTS = 200


class Recipe(Struct, frozen=True, kw_only=True):
    """What, with the release, fixes every vector."""

    seed: int | str = 0
    scope: Scope = EVERYTHING
    engine: str = SEEDED
    limits: Limits = DEFAULT_LIMITS


def chosen_families(scope: Scope) -> list[Family]:
    """The boundary families in the scope."""
    check_names("family", scope.families, [*boundary_families(scope.spec), RANDOM.name])
    families = [family for family in boundary_families(scope.spec).values() if family.plans]
    return [family for family in families if (family.name in scope.families if scope.families else family.default)]


def admitted(case: Case, family: str, scope: Scope, limits: Limits) -> Trial | None:
    """The checker sees only what passes the filters."""
    solution = without_idle_decodes(solve(case, limits, scope.spec))
    if not (scope.has_profile(solution.answer.profiles) and scope.has_operators(operators_of(solution))):
        return None
    if is_unsettled(solution):
        return None
    rules = open_rules(solution)
    return Trial(solution, solution.answer, rules, family).confirm() if scope.has_rules(rules) else None


def built_once(recipe: Recipe, build: Callable[[Choices], T], *key: object) -> T:
    if recipe.engine == SEEDED:
        return build(SeededChoices(recipe.seed, *key))
    from whgfuzz_strategies.drawing import draw_examples

    return draw_examples(build, 1, repr((recipe.seed, *key)))[-1]


def planned_vectors(recipe: Recipe, family: str, index: int) -> Iterator[Trial]:
    plan = boundary_families(recipe.scope.spec)[family].plans[index]
    if not plan.operators.issubset(recipe.scope.usable_ops):
        return
    cases = built_once(recipe, plan.build, family, index)
    if plan.twins:
        results = [agree(case, recipe.limits, recipe.scope.spec).answer.results for case in cases]
        for case, result in zip(cases, results):
            if result != results[0]:
                raise Disagreement("equivalent graphs gave different outputs", request_line("disagreement", case))
    for case in cases:
        if trial := admitted(case, family, recipe.scope, recipe.limits):
            yield trial


def random_vectors(recipe: Recipe, indices: range, space: Space) -> Iterator[Trial]:
    """One vector for each index. The space keeps most draws within the scope, and the rest are drawn again."""
    build, pool = partial(random_case, space=space), list[Case]()
    for index in indices:
        for attempt in range(_MOST_ATTEMPTS):
            if recipe.engine == SEEDED:
                pool = [build(SeededChoices(recipe.seed, RANDOM.name, index, attempt))]
            elif not pool:
                from whgfuzz_strategies.drawing import draw_examples

                pool = draw_examples(build, indices.stop - index, repr((recipe.seed, index, attempt)))
            if trial := admitted(pool.pop(), RANDOM.name, recipe.scope, recipe.limits):
                yield trial
                break
        else:
            raise InputError("no random vector passes these filters")
