"""Hypothesis strategies for WHG1. They run the same builders as `whgfuzz generate`, and they shrink."""

from __future__ import annotations

from typing import Literal

from hypothesis import strategies as st
from msgspec.structs import replace

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.integers import U64_MAX
from whgfuzz_oracle.model import load
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.values import DEFAULT_LIMITS, OK, Case, Decode
from whgfuzz_strategies.choices import Choices
from whgfuzz_strategies.drawing import strategy_of
from whgfuzz_strategies.extents import random_shapes, smallest_shapes
from whgfuzz_strategies.families import BOUNDARY_FAMILIES, DRAWN_FAMILIES, RANDOM, RANDOM_LAYERS, TANGLES
from whgfuzz_strategies.families.family import Drawn
from whgfuzz_strategies.inputs import any_decode
from whgfuzz_strategies.own.families import boundary_families
from whgfuzz_strategies.random_graphs import random_case, random_graph, random_operators
from whgfuzz_strategies.space import Space

from ._api import bytes_of, warn_if_computed_once
from ._core.errors import InputError
from ._core.scope import Names, Scope, listed
from ._core.trial import Trial
from ._core.vector import Vector
from ._generate.batches import Recipe, admitted, check_aim, chosen_families, drawn_vectors, planned_vectors
from ._generate.generate import row_in_family
from ._targets.specs import SpecLike, spec_from

__all__ = [
    "boundary_vectors",
    "families",
    "graphs",
    "inputs",
    "layer_vectors",
    "malformed_graphs",
    "tangled_vectors",
    "vectors",
]

_Profile = Literal["acc32", "acc64"] | None
_ANY = Space()
# The checker confirms each example, and takes about a tenth of a second over the largest.
_LAYER_WORK = 1 << 22


def _space(scope: Scope, min_nodes: int, max_nodes: int | None, max_channels: int, max_extent: int) -> Space:
    max_nodes = max(_ANY.max_nodes, min_nodes) if max_nodes is None else max_nodes
    if min(min_nodes, max_channels, max_extent) < 1 or max_nodes < min_nodes:
        raise InputError("every size must be at least 1, and max_nodes at least min_nodes")
    if min_nodes > 1 and "container" in scope.banned_rules:
        raise InputError("a graph of several nodes leans on the provisional rule `container`")
    sizes = {"min_nodes": min_nodes, "max_nodes": max_nodes, "max_channels": max_channels, "max_extent": max_extent}
    return replace(scope.space(), **sizes)


def _vectors(trials: st.SearchStrategy[Trial | None]) -> st.SearchStrategy[Vector]:
    def named(one: Trial | None) -> Vector:
        assert one is not None
        warn_if_computed_once(one.confirm().solution)
        return one.vector(f"{row_in_family(one).stem}/{one.family}/0")

    return trials.filter(lambda one: one is not None).map(named)


def _sizes_as_a_domain(space: Space) -> list[str]:
    """The steered builders take their limits from the domain. One that was left at its default yields to a pattern."""
    conditions = {
        "min_nodes": "nodes>={0}",
        "max_nodes": "nodes<={0}",
        "max_channels": "channels<={0}, in_channels<={0}",
        "max_extent": "in_height<={0}, in_width<={0}",
    }
    given = [name for name in conditions if getattr(space, name) != getattr(_ANY, name)]
    return [f"*[{conditions[name].format(getattr(space, name))}]" for name in given]


def _drawn(family: Drawn, scope: Scope, space: Space) -> st.SearchStrategy[Trial | None]:
    """The plain random family shrinks choice by choice. The others are searches, which one drawn seed drives."""
    if family is RANDOM and not scope.has_aim:
        return strategy_of(lambda c: admitted(random_case(c, space), RANDOM.name, scope, DEFAULT_LIMITS))
    scope = scope.refined(domain=[*scope.domain, *_sizes_as_a_domain(space)])
    space = replace(space, aim=scope.aim)
    check_aim(Recipe(scope=scope))
    return st.integers(0, U64_MAX).map(
        lambda seed: next(drawn_vectors(Recipe(seed=seed, scope=scope), family, range(1), space))
    )


def _graph_in(trial: Trial | None) -> Graph:
    assert trial is not None and trial.solution.graph is not None
    return trial.solution.graph


def families(*, spec: SpecLike = None) -> dict[str, str]:
    """Each family's name, and the mistake that it catches."""
    return {
        family.name: family.sentence
        for family in (*boundary_families(spec_from(spec)).values(), *DRAWN_FAMILIES.values())
    }


def graphs(
    *,
    ops: Names = None,
    profile: _Profile = None,
    min_nodes: int = 1,
    max_nodes: int | None = None,
    max_channels: int = _ANY.max_channels,
    match: str | None = None,
    domain: Names = None,
    spec: SpecLike = None,
) -> st.SearchStrategy[Graph]:
    """Graphs that load."""
    scope = Scope(spec=spec_from(spec)).refined(ops=ops, profile=profile, match=match, domain=domain)
    space = _space(scope, min_nodes, max_nodes, max_channels, _ANY.max_extent)
    if scope.has_aim:
        return _drawn(RANDOM, scope, space).map(_graph_in)
    return strategy_of(lambda c: random_graph(c, space, random_operators(c, space))[0])


def inputs(graph: Graph | bytes, *, spec: SpecLike = None) -> st.SearchStrategy[Decode]:
    """Decodes whose shapes the graph accepts and whose values lie within its inputs' checks."""
    model = load(bytes_of(graph, spec), spec_from(spec))
    model.check_work([decode_shapes(model.graph, smallest_shapes(model.graph))], DEFAULT_LIMITS)
    return strategy_of(lambda c: any_decode(c, model.graph, random_shapes(c, model.graph)))


def vectors(
    *,
    ops: Names = None,
    profile: _Profile = None,
    grade: str = "provisional",
    skip_rules: Names = None,
    min_nodes: int = 1,
    max_nodes: int | None = None,
    max_channels: int = _ANY.max_channels,
    max_extent: int = _ANY.max_extent,
    match: str | None = None,
    domain: Names = None,
    spec: SpecLike = None,
) -> st.SearchStrategy[Vector]:
    """Random vectors with their expectations. `grade` is the weakest grade allowed."""
    scope = Scope(spec=spec_from(spec)).refined(
        ops=ops, profile=profile, grade=grade, skip_rules=skip_rules, match=match, domain=domain
    )
    space = _space(scope, min_nodes, max_nodes, max_channels, max_extent)
    return _vectors(_drawn(RANDOM, scope, space))


def layer_vectors(
    *,
    ops: Names = None,
    profile: _Profile = None,
    skip_rules: Names = None,
    match: str | None = None,
    domain: Names = None,
    spec: SpecLike = None,
) -> st.SearchStrategy[Vector]:
    """Vectors of one to a few layers of real sizes."""
    scope = Scope(spec=spec_from(spec)).refined(
        ops=ops, profile=profile, skip_rules=skip_rules, match=match, domain=domain
    )
    return _vectors(_drawn(RANDOM_LAYERS, scope, replace(scope.space(), work=_LAYER_WORK)))


def tangled_vectors(
    *,
    ops: Names = None,
    profile: _Profile = None,
    skip_rules: Names = None,
    match: str | None = None,
    domain: Names = None,
    spec: SpecLike = None,
) -> st.SearchStrategy[Vector]:
    """Vectors of up to about 30 small nodes, with equal nodes, identities, unread results and long lifetimes."""
    scope = Scope(spec=spec_from(spec)).refined(
        ops=ops, profile=profile, skip_rules=skip_rules, match=match, domain=domain
    )
    return _vectors(_drawn(TANGLES, scope, scope.space()))


def _planned_cases(scope: Scope) -> st.SearchStrategy[tuple[str, Case]]:
    """Draws only from plans that can pass the filters, which one seeded trial of each finds out."""
    filtered = scope != Scope(families=scope.families, spec=scope.spec)
    plans = {
        family.name: [
            plan
            for index, plan in enumerate(family.plans)
            if not filtered or next(planned_vectors(Recipe(scope=scope), family.name, index), None)
        ]
        for family in chosen_families(scope)
    }
    names = [name for name in plans if plans[name]]
    if not names:
        raise InputError("no boundary vector passes these filters")

    def build(c: Choices) -> tuple[str, Case]:
        name = c.pick(names)
        while not (cases := c.pick(plans[name]).build(c)):
            pass
        return name, c.pick(cases)

    return strategy_of(build)


def boundary_vectors(
    family: Names = None,
    *,
    ops: Names = None,
    profile: _Profile = None,
    grade: str = "provisional",
    skip_rules: Names = None,
    match: str | None = None,
    domain: Names = None,
    spec: SpecLike = None,
) -> st.SearchStrategy[Vector]:
    """Vectors of one boundary family, of several, or by default of those of the default corpus."""
    if not DRAWN_FAMILIES.keys().isdisjoint(listed(family)):
        families = ", ".join(BOUNDARY_FAMILIES)
        raise InputError(f"each random family has a strategy of its own; the boundary families are {families}")
    scope = Scope(spec=spec_from(spec)).refined(
        families=family, ops=ops, profile=profile, grade=grade, skip_rules=skip_rules, match=match, domain=domain
    )
    return _vectors(_planned_cases(scope).map(lambda found: admitted(found[1], found[0], scope, DEFAULT_LIMITS)))


def malformed_graphs(*, ops: Names = None, spec: SpecLike = None) -> st.SearchStrategy[bytes]:
    """Bytes that one of load steps 1 to 6 refuses."""
    vectors = boundary_vectors(("malformed", "truncated"), ops=ops, spec=spec)
    return vectors.filter(lambda vector: vector.load != OK).map(lambda vector: vector.graph)
