"""Random valid graphs, and random cases on them."""

from collections.abc import Sequence

from msgspec.structs import replace

from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Graph, Input
from whgfuzz_oracle.integers import Shape
from whgfuzz_oracle.shapes import declared_misfits
from whgfuzz_oracle.values import Case, Decode

from .builders import BUILDERS
from .choices import Choices, shuffled
from .draft import Draft
from .extents import random_shapes
from .inputs import any_decode, varied_decode, with_stray
from .own.growth import grow_own
from .own.sample import Own
from .own.search import scalar_count
from .rewriting import renumbered
from .space import Space


def draft_for(c: Choices, space: Space, names: Sequence[str]) -> Draft:
    draft = Draft(c, space)
    draft.scalars = scalar_count(c, space.spec, any(space.spec.kinds[name].takes("scalars") for name in names))
    return draft


def _readable(draft: Draft, name: str, source: int | None) -> int:
    return draft.random_input(name) if source is None or not draft.can_read(name, source) else source


def extend(draft: Draft, name: str, source: int | None = None, *, inner: bool = False) -> int:
    """Adds a node that reads the source, or new inputs if there is none or it cannot. Gives its result."""
    if name in draft.space.spec.own_names:
        return grow_own(draft, Own(draft.space.spec, name), source, inner=inner)
    return draft.grow(name, _readable(draft, name, source), inner=inner)


def _add_node(draft: Draft, name: str, source: int | None, *, is_last: bool) -> int:
    if is_last and name not in draft.space.spec.own_names:
        return draft.end_with(name, _readable(draft, name, source))
    return extend(draft, name, source, inner=not is_last)


def with_fitting_declarations(graph: Graph, shapes: Sequence[Shape]) -> Graph:
    """An operator may need its sources' extents to agree, or to divide, and the real ones do."""
    if not declared_misfits(graph):
        return graph
    inputs = [Input(one.tensor, one.max_h and h, one.max_w and w) for one, (_, h, w) in zip(graph.inputs, shapes)]
    return replace(graph, inputs=tuple(inputs))


def random_graph(c: Choices, space: Space, names: list[str]) -> tuple[Graph, list[Shape]]:
    """A graph of these operators in this order, and input shapes that it accepts."""
    draft = draft_for(c, space, names)
    latest = _add_node(draft, names[0], None, is_last=len(names) == 1)
    if len(names) == 1:
        return draft.finish(), draft.input_shapes
    for index, name in enumerate(names[1:], 2):
        source = c.integer(0, len(draft.tensors) - 1) if c.chance(0.25) else latest
        latest = _add_node(draft, name, None if c.chance(0.08) else source, is_last=index == len(names))
    nodes = draft.finish().nodes
    leaves = {node.result for node in nodes}.difference(*[node.sources for node in nodes])
    outputs = [t for t in range(len(draft.tensors)) if t == latest or c.chance(0.8 if t in leaves else 0.2)]
    graph = with_fitting_declarations(draft.finish(*shuffled(c, outputs)), draft.input_shapes)
    if c.chance(0.3):
        graph = renumbered(graph, shuffled(c, range(len(graph.tensors))))
    return graph, draft.input_shapes


def random_operators(c: Choices, space: Space) -> list[str]:
    most = 1 if "container" in space.avoid else space.max_nodes
    count = space.min_nodes
    if count < most and c.chance(0.28):
        count = min(count + c.pick((1, 1, 1, 2, 2, 3, c.integer(1, most))), most)
    names = list(space.ops)
    if "conv" in names:
        names += [
            name for name in space.ops if name not in space.spec.own_names for _ in range(BUILDERS[name].extra_weight)
        ]
    return [c.pick(names) for _ in range(count)]


def _random_decodes(c: Choices, space: Space, graph: Graph, shapes: Sequence[Shape]) -> tuple[Decode, ...]:
    decodes = [varied_decode(c, graph, shapes)]
    if space.uses(c, "several-decodes", 0.2):
        small = sum(shape[0] * shape[1] * shape[2] for shape in shapes) < 64
        other = any_decode(c, graph, random_shapes(c, graph, 2) if small and c.chance(0.5) else shapes)
        if "input-check" not in space.avoid and space.uses(c, "refusals", 0.3):
            other = with_stray(c, graph, other)
        decodes += [other, c.pick((decodes[0], other))] if small and c.chance(0.3) else [other]
    return tuple(decodes)


def random_cases(sources: Sequence[Choices], space: Space) -> list[tuple[Case, Graph]]:
    """One from each source. It goes step by step, with like graphs together, for the same reason as `solve_all`."""
    names = [random_operators(c, space) for c in sources]
    alike = sorted(range(len(sources)), key=names.__getitem__)
    built = {at: random_graph(sources[at], space, names[at]) for at in alike}
    encoded = {at: encode(graph, space.spec) for at, (graph, _) in built.items()}
    return [(Case(encoded[at], _random_decodes(c, space, *built[at])), built[at][0]) for at, c in enumerate(sources)]


def random_case(c: Choices, space: Space) -> Case:
    [(case, _)] = random_cases([c], space)
    return case
