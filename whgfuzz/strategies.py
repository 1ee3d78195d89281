"""Hypothesis strategies for WHG1. They run the same builders as `whgfuzz generate`, and they shrink."""

from __future__ import annotations

from typing import Literal

from hypothesis import strategies as st
from msgspec.structs import replace

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.model import load
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.values import DEFAULT_LIMITS, OK, Case, Decode
from whgfuzz_strategies.choices import Choices
from whgfuzz_strategies.drawing import strategy_of
from whgfuzz_strategies.extents import random_shapes, smallest_shapes
from whgfuzz_strategies.families import BOUNDARY_FAMILIES, RANDOM
from whgfuzz_strategies.inputs import any_decode
from whgfuzz_strategies.own.families import boundary_families
from whgfuzz_strategies.random_graphs import random_case, random_graph, random_operators
from whgfuzz_strategies.space import Space

from ._api import bytes_of, warn_if_computed_once
from ._core.errors import InputError
from ._core.scope import Names, Scope, listed
from ._core.trial import Trial
from ._core.vector import Vector
from ._generate.batches import Recipe, admitted, chosen_families, planned_vectors
from ._generate.generate import row_in_family
from ._targets.specs import SpecLike, spec_from

__all__ = ["boundary_vectors", "families", "graphs", "inputs", "malformed_graphs", "vectors"]

_Profile = Literal["acc32", "acc64"] | None
_ANY = Space()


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
        warn_if_computed_once(one.solution)
        return one.vector(f"{row_in_family(one).stem}/{one.family}/0")

    return trials.filter(lambda one: one is not None).map(named)


def families(*, spec: SpecLike = None) -> dict[str, str]:
    """Each family's name, and the mistake that it catches."""
    return {family.name: family.sentence for family in (*boundary_families(spec_from(spec)).values(), RANDOM)}


def graphs(
    *,
    ops: Names = None,
    profile: _Profile = None,
    min_nodes: int = 1,
    max_nodes: int | None = None,
    max_channels: int = _ANY.max_channels,
    spec: SpecLike = None,
) -> st.SearchStrategy[Graph]:
    """Graphs that load."""
    space = _space(
        Scope(spec=spec_from(spec)).refined(ops=ops, profile=profile),
        min_nodes,
        max_nodes,
        max_channels,
        _ANY.max_extent,
    )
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
    spec: SpecLike = None,
) -> st.SearchStrategy[Vector]:
    """Random vectors with their expectations. `grade` is the weakest grade allowed."""
    scope = Scope(spec=spec_from(spec)).refined(ops=ops, profile=profile, grade=grade, skip_rules=skip_rules)
    space = _space(scope, min_nodes, max_nodes, max_channels, max_extent)
    return _vectors(strategy_of(lambda c: admitted(random_case(c, space), RANDOM.name, scope, DEFAULT_LIMITS)))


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
    spec: SpecLike = None,
) -> st.SearchStrategy[Vector]:
    """Vectors of one boundary family, of several, or by default of those of the default corpus."""
    if RANDOM.name in listed(family):
        raise InputError(f"`vectors` gives the random family; the boundary families are {', '.join(BOUNDARY_FAMILIES)}")
    scope = Scope(spec=spec_from(spec)).refined(
        families=family, ops=ops, profile=profile, grade=grade, skip_rules=skip_rules
    )
    return _vectors(_planned_cases(scope).map(lambda found: admitted(found[1], found[0], scope, DEFAULT_LIMITS)))


def malformed_graphs(*, ops: Names = None, spec: SpecLike = None) -> st.SearchStrategy[bytes]:
    """Bytes that one of load steps 1 to 6 refuses."""
    vectors = boundary_vectors(("malformed", "truncated"), ops=ops, spec=spec)
    return vectors.filter(lambda vector: vector.load != OK).map(lambda vector: vector.graph)
