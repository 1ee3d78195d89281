"""What optimised runtimes get wrong: layers of real sizes, and coincidences in the wiring."""

from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..layered.cover import case_in_a_setting, numbered_setting
from ..layered.graphs import SMALL_WORK, case_from, draft_of, grow_graph
from ..layered.layer_draft import LayerDraft
from ..layered.outlines import Ceilings
from ..layered.tangles import tangled_case
from ..space import Space
from .cover_numbers import CHOSEN
from .family import Family
from .parts import ACTIVATIONS, ELEMENTWISE, SCALING

LAYER_COVER = Family("layer_cover", "Catches a fast kernel that is chosen by several conditions on a layer at once.")
COINCIDENCES = Family(
    "coincidence", "Catches an optimiser or a memory planner that slips on equal nodes, identities or lifetimes."
)


@LAYER_COVER.over(["conv"], CHOSEN)
def covering_layer(c: Choices, name: str, number: int) -> Case:
    return case_in_a_setting(c, numbered_setting(number))


def large_node(c: Choices, spec: Spec, name: str) -> Case:
    space = Space(spec=spec, ops=(name,), max_nodes=1, without=frozenset({"several-decodes"}))
    draft = draft_of(
        LayerDraft, c, space, 1 << 16 if name in spec.built_in_names else 1 << 20, Ceilings(is_bulky=c.chance(0.4))
    )
    return case_from(draft, draft.finish(*grow_graph(draft, 1)))


@LAYER_COVER.over(ELEMENTWISE, range(8))
def large_elementwise(c: Choices, name: str, _: int) -> Case:
    return large_node(c, BUILT_IN, name)


def small_tangle(c: Choices, spec: Spec, *names: str) -> Case:
    """Of these operators alone. Its tensors are tiny, so that many fit a corpus."""
    space = Space(spec=spec, ops=tuple(dict.fromkeys(names)), work=SMALL_WORK, max_channels=4, max_extent=3)
    return tangled_case(c, space)


@COINCIDENCES.over(["conv"], ["conv"], range(24))
@COINCIDENCES.over(["rq"], ["rq"], range(24))
@COINCIDENCES.over(["conv"], ["rq"], range(70))
@COINCIDENCES.over(SCALING, ACTIVATIONS, range(6))
def tangle_of_two(c: Choices, first: str, second: str, _: int) -> Case:
    return small_tangle(c, BUILT_IN, first, second)
