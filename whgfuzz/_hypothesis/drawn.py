"""The examples of the random families."""

from __future__ import annotations

from msgspec.structs import replace

from whgfuzz_oracle.integers import U64_MAX
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import GEOMETRY_MISMATCH, OK, Case
from whgfuzz_strategies.bundles import can_ride, side_by_side
from whgfuzz_strategies.choices import Choices, shuffled
from whgfuzz_strategies.families import RANDOM, Drawn
from whgfuzz_strategies.random_graphs import random_case
from whgfuzz_strategies.single.nodes import extreme_case
from whgfuzz_strategies.space import Space

from .._core.errors import InputError
from .._core.scope import Scope
from .._core.trial import Trial
from .._generate.batches import Recipe, drawn_vectors
from .examples import MOST_ATTEMPTS, Source


def extremes_side_by_side(c: Choices, space: Space, count: int) -> Case | None:
    """Each operator comes once before any comes twice."""
    space = replace(space, acc32=space.acc32 or c.chance(0.15))
    names = shuffled(c, space.ops)
    cases = [extreme_case(c, space, names[index % len(names)]) for index in range(count)]
    parts = [part for part in (solve(case, spec=space.spec) for case in cases if case) if can_ride(part)]
    return side_by_side(parts[0], parts[1:]) if parts else None


class RandomSource(Source):
    """Half are wired at random, and half are nodes at their extremes."""

    def __init__(self, scope: Scope, space: Space) -> None:
        super().__init__(scope)
        self._space = space

    def fresh(self, c: Choices) -> Trial:
        space = self._space
        most = 1 if "container" in space.avoid else space.max_nodes
        for _ in range(MOST_ATTEMPTS):
            if c.chance(0.5):
                case: Case | None = random_case(c, space)
            else:
                count = max(min(most, len(space.ops) + 1), space.min_nodes) if c.chance(0.85) else space.min_nodes
                case = extremes_side_by_side(c, space, count)
            if trial := self.admit(case, RANDOM.name):
                return trial
        raise InputError("no random vector passes these filters")

    def allows(self, trial: Trial) -> bool:
        space, graph = self._space, trial.solution.graph
        if graph is None or trial.expected.load != OK or GEOMETRY_MISMATCH in trial.expected.results:
            return False
        extents = [extent for decode in trial.case.decodes for one in decode.inputs for extent in one.shape[1:]]
        return (
            space.min_nodes <= len(graph.nodes) <= space.max_nodes
            and max(tensor.channels for tensor in graph.tensors) <= space.max_channels
            and max(extents) <= space.max_extent
        )


class SearchedSource(Source):
    """Layers, tangles, and vectors that are steered by a pattern or a domain."""

    def __init__(self, scope: Scope, family: Drawn, space: Space) -> None:
        super().__init__(scope)
        self._family, self._space = family, space

    def fresh(self, c: Choices) -> Trial:
        recipe = Recipe(seed=c.integer(0, U64_MAX), scope=self.scope)
        return next(drawn_vectors(recipe, self._family, range(1), self._space))
