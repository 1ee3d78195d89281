"""Short chains of nodes in special forms, with checks that lie close to the values."""

from contextlib import suppress
from math import prod

from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Clamp, Graph, Node, Require
from whgfuzz_oracle.model import load_parsed
from whgfuzz_oracle.values import ELEMENT_WORK, Case, Decode

from ..choices import MANY, Choices
from ..equivalences import identity
from ..layered.graphs import SMALL_WORK, draft_of, grow_graph, most_nodes
from ..layered.near_copies import nearly_equal
from ..layered.outlines import Ceilings, channel_count, extent
from ..layered.steering import Unmeetable
from ..layered.tangles import Tangle, in_some_order
from ..numbers import I16
from ..random_graphs import with_fitting_declarations
from ..rewriting import with_check
from ..space import Space
from ..special.graphs import special_graph
from .draft import StructuredDraft
from .forms import WIDE_SHARES, Form, draw_forms
from .streams import stream_from

# Of the graphs that are not steered, this share is of special numbers.
_SPECIAL_SHARE = 0.3
# About the most elements in the first tensor. Most are small, so that many graphs can be sent.
_ELEMENTS = 48, 96, 200, 400, 800, 1600
# The least and the most of each size: tiny, a vector of channels, deep, a plane, tall and wide.
_SHAPES = (
    *[((1, 2, 2), (8, 6, 6))] * 5, *[((8, 1, 2), (64, 6, 8))] * 4, ((32, 1, 1), (256, 2, 3)),
    ((256, 1, 1), (1100, 1, 2)), ((2, 8, 8), (8, 20, 20)), ((1, 16, 16), (3, 36, 36)), ((1, 33, 2), (3, 140, 4)),
    ((1, 1, 32), (4, 3, 300)),
)  # fmt: skip


def _first_input(draft: StructuredDraft, name: str, form: Form) -> int:
    c, steer = draft.c, draft.steer(name)
    if "pooling" in form.filters and c.chance(0.5):
        # A pool is the one place where a single sum takes in a whole image.
        return draft.input_of((c.integer(1, 2), c.integer(14, 32), c.integer(14, 32)), draft.source_span(steer))
    elements, (least, most) = min(c.pick(_ELEMENTS), draft.space.work // ELEMENT_WORK // 8), c.pick(_SHAPES)
    sizes = [channel_count(c, most[0], least[0]), extent(c, most[1], least[1]), extent(c, most[2], least[2])]
    while prod(sizes) > elements and (axes := [axis for axis in range(3) if sizes[axis] // 2 >= least[axis]]):
        sizes[c.pick(axes)] //= 2
    is_wide = c.chance(WIDE_SHARES.get(name, 0))
    return draft.input_of((sizes[0], sizes[1], sizes[2]), I16 if is_wide else draft.source_span(steer))


def _add_a_sibling(draft: StructuredDraft, node: Node, form: Form) -> None:
    """It reads the same source: a near copy, a node of the same form, or one that only passes the source on."""
    c, channels = draft.c, [draft.shapes[source][0] for source in node.sources]
    kind = c.pick(("near", "near", "near", "alike", "identity"))
    if kind == "near":
        twin = nearly_equal(c, node.op, channels, draft.scalars)
        draft.try_node(twin, node.sources, draft.tensors[node.result].check)
    elif kind == "alike":
        draft.add_form(node.op.name, form, node.source, inner=False)
    elif BARE_BLOCK in draft.space.ops and BARE_BLOCK in draft.space.spec.built_in_names:
        draft.try_node(identity(BARE_BLOCK, channels[0]), [node.source], None)


def _chain(draft: StructuredDraft) -> list[int]:
    """Gives the outputs."""
    c, space, most = draft.c, draft.space, most_nodes(draft.space)
    forms = draw_forms(c, space)[:most]
    names = [c.pick(form.operators) for form in forms]
    source = None if names[0] in space.spec.own_names else _first_input(draft, names[0], forms[0])
    for at, (name, form) in enumerate(zip(names, forms), 1):
        if source is not None and not draft.can_read(name, source):
            break
        source = draft.add_form(name, form, source, inner=at < len(forms))
        if most > 2 * len(forms) and c.chance(0.15):
            _add_a_sibling(draft, draft.nodes[-1], form)
    if not draft.nodes:
        raise Unmeetable(f"{names[0]} cannot read such a source")
    if len(draft.nodes) > 2 and c.chance(0.15):
        # All that follows leads nowhere.
        return [c.pick((draft.nodes[0].result, draft.nodes[0].source))]
    read = {source for node in draft.nodes for source in node.sources}
    return [node.result for node in draft.nodes if node.result not in read or c.chance(0.15)]


def _with_a_close_check(c: Choices, space: Space, graph: Graph, decode: Decode) -> Graph:
    """It holds all of a result's values and no more, or all but the most extreme. So none can be skipped unseen."""
    unchecked = [node.result for node in graph.nodes if graph.tensors[node.result].check is None]
    if not unchecked:
        return graph
    tensor = c.pick([at for at in unchecked if at not in graph.outputs] or unchecked)
    values = load_parsed(graph).values(decode)[tensor]
    lo, hi = int(values.min()), int(values.max())
    span = c.pick(((lo, hi), (min(lo + 1, hi), hi), (lo, max(hi - 1, lo))))
    may_require = not space.acc32 and "refusals" not in space.without
    return with_check(graph, tensor, (Require if may_require and c.chance(0.7) else Clamp)(*span))


def _graph_of_a_model(c: Choices, space: Space, is_steered: bool) -> tuple[Graph, Decode]:
    draft = draft_of(StructuredDraft, c, space, min(4 * SMALL_WORK, space.work), Ceilings(40, 40, 20, 20))
    outputs = grow_graph(draft, 3) if is_steered else _chain(draft)
    if draft.c.chance(0.15) and len(draft.nodes) + 2 <= most_nodes(space) and max(map(sum, draft.shapes)) < 64:
        graph = Tangle(draft, outputs).grow_to(len(draft.nodes) + 2)
    else:
        graph = in_some_order(draft.c, draft.finish(*outputs))
    graph = with_fitting_declarations(graph, draft.input_shapes)
    return graph, draft.first_decode(graph)


def structured_case(c: Choices, space: Space) -> Case:
    """Raises Unmeetable."""
    c, is_steered = c.recipe(MANY), bool(space.aim) or "size" in space.avoid
    if not is_steered and c.chance(_SPECIAL_SHARE):
        graph, first = special_graph(c, space, most_nodes(space))
    else:
        graph, first = _graph_of_a_model(c, space, is_steered)
    # A refusal would waste every chain of a wide graph.
    is_checked = space.uses(c, "checks", 0.25 if len(graph.outputs) < 3 else 0.05)
    if is_checked:
        with suppress(Refusal):
            graph = _with_a_close_check(c, space, graph, first)
    is_a_stream = space.uses(c, "several-decodes", 0.35 if is_checked else 0.15)
    return Case(encode(graph, space.spec), stream_from(c, graph, first) if is_a_stream else (first,))
