"""Layer-sized graphs: one layer, a few in a row, or the chain that a pattern asks for."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import TypeVar

from msgspec.structs import replace

from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.values import Case

from ..choices import MANY, Choices, shuffled
from ..extents import random_shapes
from ..own.search import scalar_count
from ..patterns import Pattern
from ..random_graphs import random_case, with_fitting_declarations
from ..space import Space
from .layer_draft import LayerDraft
from .outlines import Ceilings, draw_channels
from .steering import ANY_STEP, Allowed, Steer, Unmeetable, operators_for, steer_toward, steer_within
from .tensors import random_array

AnyDraft = TypeVar("AnyDraft", bound=LayerDraft)

# How far below the space's work a graph's own budget lies, in halvings. Most are cheap, so that many can be sent.
_HALVINGS = 7, 7, 7, 6, 6, 6, 6, 5, 5, 5, 5, 5, 4, 4, 4, 4, 3, 3, 2, 0
_LEAST_WORK = 1 << 16
SMALL_WORK = 1 << 15
_PASSED_BACK = ("in_channels", "channels"), ("in_height", "out_height"), ("in_width", "out_width")
_RANGES_PASSED_BACK = [(f"source_{part}", f"result_{part}") for part in ("min", "max", "bits")]


def draft_of(kind: type[AnyDraft], c: Choices, space: Space, work: int, ceilings: Ceilings) -> AnyDraft:
    roomy = replace(space, max_channels=max(space.max_channels, ceilings.channels))
    draft = kind(c.recipe(MANY), roomy, work, ceilings)
    reads_scalars = any(space.spec.kinds[name].takes("scalars") for name in space.ops)
    draft.scalars = scalar_count(draft.c, space.spec, reads_scalars)
    return draft


def any_operator(c: Choices, names: Sequence[str], conv_share: float) -> str:
    return "conv" if "conv" in names and c.chance(conv_share) else c.pick(names)


def add_reader(
    draft: LayerDraft, source: int, *, inner: bool = True, same_shape: bool = False, conv_share: float = 0.3
) -> int | None:
    """None if no operator may read the source."""
    names = [name for name in operators_for(draft.space, ANY_STEP) if draft.can_read(name, source)]
    if not names:
        return None
    name = BARE_BLOCK if BARE_BLOCK in names and draft.c.chance(0.2) else any_operator(draft.c, names, conv_share)
    return draft.grow_steered(name, source, draft.steer(name), inner=inner, same_shape=same_shape)


def _readers_of(draft: LayerDraft, tensor: int) -> int:
    return len([node for node in draft.nodes if tensor in node.sources])


def most_nodes(space: Space) -> int:
    return min(steer_within(space, name)["nodes"].hi for name in operators_for(space, ANY_STEP))


def _pass_back(draft: LayerDraft, name: str, reader: Steer, feeder: Steer) -> None:
    """What a node needs of its source becomes a condition on the node before it."""
    if name == "conv" and any("channels" in field or field == "groups" for field in reader.numbers):
        channels, _, _ = draw_channels(draft.c, reader, Ceilings(in_channels=draft.ceilings.channels), None)
        with suppress(Unmeetable):
            feeder.pin("channels", channels)
    for needed, given in (*_PASSED_BACK, *_RANGES_PASSED_BACK):
        if needed in reader.numbers:
            feeder.narrow(given, reader[needed])
    for (_, given), pair in zip(_PASSED_BACK, (None, "kernel_h", "kernel_w")):
        if name != "conv" and given in reader.numbers:
            feeder.narrow(given, reader[given])
        elif pair and (least := max(reader[given].lo, 1) * max(reader[pair].lo, 1)) > 1:
            with suppress(Unmeetable):
                feeder.narrow(given, Allowed(lo=least))


def _matching_chain(draft: LayerDraft, match: Pattern) -> dict[int, Steer]:
    """Each node's result, with what it was steered to."""
    c, space = draft.c, draft.space
    names = [any_operator(c, operators_for(space, step), 0.5) for step in match.steps]
    steers = [steer_toward(c, space, name, step) for name, step in zip(names, match.steps)]
    for at in reversed(range(1, len(steers))):
        _pass_back(draft, names[at], steers[at], steers[at - 1])
    results: dict[int, Steer] = {}
    for at, (name, steer) in enumerate(zip(names, steers), 1):
        results[draft.grow_steered(name, next(reversed(results), None), steer, inner=at < len(names))] = steer
    return results


def _settle(draft: LayerDraft, steered: dict[int, Steer], outputs: list[int]) -> None:
    """Adds the readers, nodes and outputs that a pattern asks for."""
    for tensor, steer in steered.items():
        readers = _readers_of(draft, tensor)
        for _ in range(min(steer["readers"].nearest(readers) - readers, 64)):
            outputs += filter(None, [add_reader(draft, tensor, inner=False)])
    for tensor, steer in steered.items():
        for _ in range(min(steer["nodes"].lo - len(draft.nodes), 256)):
            outputs += filter(None, [add_reader(draft, draft.nodes[0].source, inner=False)])
        is_output = steer.word(draft.c, "output", "yes" if tensor in outputs else "no") == "yes"
        if is_output != (tensor in outputs):
            outputs[:] = [*outputs, tensor] if is_output else [other for other in outputs if other != tensor]
    if not outputs:
        outputs.append(add_reader(draft, draft.nodes[-1].result) or draft.nodes[0].source)


def grow_graph(draft: LayerDraft, most: int) -> list[int]:
    """Adds the first nodes to an empty draft, about `most` at most. Gives the outputs."""
    c, space = draft.c, draft.space
    wanted = 1 if c.chance(0.45) else c.pick((2, 2, 2, 3, 3, 4, 5, 6))
    count = min(max(wanted, space.min_nodes), most, most_nodes(space))
    draft.work = max(draft.work * 2 // (count + 1), SMALL_WORK)
    if space.aim.match:
        steered = _matching_chain(draft, space.aim.match)
    else:
        name = any_operator(c, operators_for(space, ANY_STEP), 0.65)
        steered = {draft.grow_steered(name, None, draft.steer(name), inner=count > 1): draft.steer(name)}
    for left in reversed(range(count - len(draft.nodes))):
        source = draft.nodes[-1].result if c.chance(0.8) else c.pick(draft.nodes).source
        if source not in steered or _readers_of(draft, source) < steered[source]["readers"].hi:
            add_reader(draft, source, inner=left > 0, conv_share=0.45)
    read = {source for node in draft.nodes for source in node.sources}
    outputs = [node.result for node in draft.nodes if node.result not in read or c.chance(0.25)]
    _settle(draft, steered, outputs)
    return outputs


def case_from(draft: LayerDraft, graph: Graph) -> Case:
    c = draft.c
    graph = with_fitting_declarations(graph, draft.input_shapes)
    decodes = [draft.first_decode(graph)]
    if draft.space.uses(c, "several-decodes", 0.08):
        shapes = draft.input_shapes if c.chance(0.5) or draft.space.aim else random_shapes(c, graph, 3)
        for entry, shape in zip(graph.inputs, shapes):
            draft.shapes[entry.tensor] = shape
            draft.feed(entry.tensor, random_array(c, prod(shape), draft.spans[entry.tensor]))
        decodes = shuffled(c, [*decodes, draft.first_decode(graph)])
    return Case(encode(graph, draft.space.spec), tuple(decodes))


def _case(draft: LayerDraft) -> Case:
    return case_from(draft, draft.finish(*grow_graph(draft, draft.space.max_nodes)))


def layer_case(c: Choices, space: Space) -> Case:
    """Raises Unmeetable."""
    work = max(space.work >> c.pick(_HALVINGS), min(_LEAST_WORK, space.work))
    return _case(draft_of(LayerDraft, c, space, work, Ceilings(is_bulky=c.chance(0.6))))


def small_ceilings(space: Space) -> Ceilings:
    channels, extent = min(space.max_channels, 8), min(space.max_extent, 8)
    return Ceilings(channels, channels, extent, extent)


def small_case(c: Choices, space: Space) -> Case:
    """As small as the aim allows. Raises Unmeetable."""
    return (
        _case(draft_of(LayerDraft, c, space, SMALL_WORK * 4, small_ceilings(space)))
        if space.aim
        else random_case(c, space)
    )
