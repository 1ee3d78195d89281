"""Hypothesis strategies for WHG1. They run the same builders as `whgfuzz generate`, and they shrink."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine
from msgspec.structs import replace

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.model import load
from whgfuzz_oracle.shapes import decode_shapes
from whgfuzz_oracle.values import DEFAULT_LIMITS, Decode
from whgfuzz_strategies.drawing import strategy_of
from whgfuzz_strategies.extents import random_shapes, smallest_shapes
from whgfuzz_strategies.families import BOUNDARY_FAMILIES, DRAWN_FAMILIES, RANDOM, RANDOM_LAYERS, STRUCTURED, TANGLES
from whgfuzz_strategies.families.family import Drawn
from whgfuzz_strategies.inputs import any_decode
from whgfuzz_strategies.own.families import boundary_families
from whgfuzz_strategies.space import Space

from ._api import bytes_of
from ._core.errors import InputError
from ._core.scope import Names, Scope, listed
from ._core.trial import Trial
from ._core.vector import Vector
from ._generate.batches import Recipe, check_aim
from ._hypothesis.boundaries import DECK_CARDS, BoundarySource, MalformedSource
from ._hypothesis.drawn import RandomSource, SearchedSource
from ._hypothesis.examples import Source, examples_of, vector_from
from ._hypothesis.machine import machine_for
from ._hypothesis.nodes import NodeExample, node_examples
from ._targets.python import Implementation
from ._targets.specs import SpecLike, spec_from

__all__ = [
    "NodeExample",
    "boundary_vectors",
    "families",
    "graphs",
    "inputs",
    "layer_vectors",
    "malformed_graphs",
    "nodes",
    "state_machine",
    "structured_vectors",
    "tangled_vectors",
    "vectors",
]

_Profile = Literal["acc32", "acc64"] | None
_ANY = Space()
_MALFORMED = "malformed", "truncated"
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


def _vectors(source: Source, deck: range | None = None) -> st.SearchStrategy[Vector]:
    return examples_of(source, vector_from, deck)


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


def _drawn(family: Drawn, scope: Scope, space: Space) -> Source:
    if family is RANDOM and not scope.has_aim:
        return RandomSource(scope, space)
    scope = scope.refined(domain=[*scope.domain, *_sizes_as_a_domain(space)])
    check_aim(Recipe(scope=scope))
    return SearchedSource(scope, family, replace(space, aim=scope.aim))


def _graph_in(trial: Trial) -> Graph:
    assert trial.solution.graph is not None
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
    return examples_of(_drawn(RANDOM, scope, space), _graph_in)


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


def structured_vectors(
    *,
    ops: Names = None,
    profile: _Profile = None,
    skip_rules: Names = None,
    match: str | None = None,
    domain: Names = None,
    spec: SpecLike = None,
) -> st.SearchStrategy[Vector]:
    """Vectors with the pruned, repeated or symmetric weights, tables and inputs of real models."""
    scope = Scope(spec=spec_from(spec)).refined(
        ops=ops, profile=profile, skip_rules=skip_rules, match=match, domain=domain
    )
    return _vectors(_drawn(STRUCTURED, scope, scope.space()))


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
    source = BoundarySource(scope)
    # Hypothesis gives each alternative an equal share of the examples, until it has seen all of a deck.
    return st.one_of([_vectors(source, deck) for deck in (None, *([] if scope.families else DECK_CARDS))])


def malformed_graphs(*, ops: Names = None, spec: SpecLike = None) -> st.SearchStrategy[bytes]:
    """Bytes that one of load steps 1 to 6 refuses."""
    scope = Scope(spec=spec_from(spec)).refined(families=_MALFORMED, ops=ops)
    return _vectors(MalformedSource(scope)).map(lambda vector: vector.graph)


def nodes(
    op: str, /, *, per_channel: bool = True, profile: _Profile = None, spec: SpecLike = None, **fields: object
) -> st.SearchStrategy[NodeExample]:
    """One valid node of the operator, with inputs at its boundaries and its result, as arrays.

    Each of `fields` is a value, a range or a strategy. Besides the operator's own they are `source`, the range of
    its inputs, and `in_channels`, `in_height` and `in_width`.
    """
    return node_examples(Scope(spec=spec_from(spec), ops=(op,), profile=profile), fields, per_channel)


def state_machine(
    implementation: Implementation,
    *,
    reset: Callable[[], object] = lambda: None,
    any_refusal: bool = False,
    ops: Names = None,
    profile: _Profile = None,
    grade: str = "provisional",
    skip_rules: Names = None,
    domain: Names = None,
    spec: SpecLike = None,
) -> type[RuleBasedStateMachine]:
    """Loads several graphs, interleaves good and refused decodes, and drops models.

    `reset` clears whatever the implementation keeps between models, and is called before each run.
    """
    scope = Scope(spec=spec_from(spec)).refined(
        ops=ops, profile=profile, grade=grade, skip_rules=skip_rules, domain=domain
    )
    small = replace(scope.space(), max_nodes=2, max_channels=9, max_extent=6)
    graphs = _drawn(RANDOM, scope, scope.space() if scope.has_aim else small)
    refused = None
    # A grade or a domain may leave out every malformed graph.
    with suppress(InputError):
        refused = MalformedSource(scope.refined(families=_MALFORMED))
    return machine_for(implementation, graphs, refused, reset, any_refusal)
