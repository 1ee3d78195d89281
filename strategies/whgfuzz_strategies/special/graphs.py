"""One node at the corners of machine types, or two or three simple ones that invite a rewrite."""

from collections.abc import Sequence

from whgfuzz_oracle.arrays import values_of
from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.graph import Check, Clamp, Graph, Node, Require
from whgfuzz_oracle.integers import clip
from whgfuzz_oracle.values import Decode, Tensor

from ..choices import Choices
from ..draft import Draft
from ..equivalences import IDENTITIES, identity
from ..inputs import decode_of
from ..layered.near_copies import nearly_equal
from ..layered.steering import Unmeetable
from ..own.search import scalar_count
from ..space import Space
from .nodes import special_block, special_op
from .palette import Palette

_ATTEMPTS = 6
_CHANNELS = 1, 1, 2, 2, 2, 3, 4, 4, 8, 9, 16
_PLANES = (2, 2), (3, 3), (4, 4), (4, 7), (5, 5), (7, 4), (6, 8), (1, 40), (2, 17), (9, 9)
_MOST_ELEMENTS = 160
_SHARES = {"conv": 4, BARE_BLOCK: 2}
# The roles in a chain: a node that only scales, one of the chain's operator, the same node again, and any other.
SCALING, NODE, AGAIN, OTHER = "scaling", "node", "again", "other"
_CHAINS = (
    *[(SCALING, NODE), (NODE, SCALING)] * 6, *[(NODE, NODE)] * 3, (NODE, AGAIN), (NODE, OTHER), (NODE, OTHER),
    (SCALING, NODE, SCALING), (NODE, SCALING, OTHER), (NODE,),
)  # fmt: skip


class SpecialDraft(Draft):
    def __init__(self, c: Choices, space: Space, *, at_corners: bool) -> None:
        super().__init__(c, space, limit_bits=32 if space.acc32 else 64)
        self._palette, self.data = Palette(c, at_corners=at_corners), list[Tensor]()
        self._names = [name for name in space.ops for _ in range(_SHARES.get(name, 1))]
        self._scalers = [name for name in IDENTITIES if name in space.ops and name in space.spec.built_in_names]
        self._scalers += self._scalers[-1:] * 6
        self.scalars = scalar_count(c, space.spec, any(space.spec.kinds[name].takes("scalars") for name in space.ops))

    def new_input(self) -> int:
        c, span = self.c, self._palette.span()
        channels = c.pick(_CHANNELS)
        height, width = c.pick([(h, w) for h, w in _PLANES if channels * h * w <= _MOST_ELEMENTS])
        shape = channels, height, width
        self.data.append(Tensor(shape, values_of(self._palette.values(channels, height * width, span))))
        declared = (height, width) if self.space.uses(c, "declared", 0.1) else (0, 0)
        return self.add_input(shape, (Clamp if c.chance(0.08) else Require)(*span), declared)

    def _clamp(self) -> Clamp:
        lo, hi = self._palette.span()
        return Clamp(self.c.pick((lo, lo, clip(0, (lo, hi)), min(self._palette.number(), hi))), hi)

    def _check(self) -> Check | None:
        if not self.space.uses(self.c, "checks", 0.25 if self._palette.at_corners else 0.12):
            return None
        return Require(*self._palette.span()) if not self.space.acc32 and self.c.chance(0.08) else self._clamp()

    def _add_a_scaling(self, source: int) -> int | None:
        """One that does nothing else mostly clamps."""
        c, channels = self.c, self.shapes[source][0]
        block = special_block(c, self._palette, channels)
        is_idle = block.multiplier is None and not block.shift and not block.biases
        check = self._clamp() if is_idle and self.space.uses(c, "checks", 0.8) else self._check()
        return self.try_node(identity(c.pick(self._scalers), channels, block), [source], check)

    def _add_a_node(self, name: str, source: int) -> int | None:
        c, spec = self.c, self.space.spec
        alike = [at for at, shape in enumerate(self.shapes) if shape == self.shapes[source]]
        for _ in range(_ATTEMPTS):
            sources = [source, *[c.pick(alike) for _ in range(c.pick(spec.by_name[name].sources[:4]) - 1)]]
            op = special_op(c, self._palette, spec.kinds[name], [self.shapes[at] for at in sources], self.scalars)
            if op and (result := self.try_node(op, sources, self._check())) is not None:
                return result
        return None

    def _add_the_last_again(self) -> int | None:
        last = self.nodes[-1]
        if self.shapes[last.result][0] != self.shapes[last.source][0]:
            return None
        return self.try_node(last.op, [last.result, *last.sources[1:]], self._check())

    def add_chain(self, source: int, roles: Sequence[str]) -> None:
        """It ends early at a node that does not load."""
        name = self.c.pick(self._names)
        for role in roles:
            if role == SCALING and self._scalers:
                result = self._add_a_scaling(source)
            elif role == AGAIN:
                result = self._add_the_last_again()
            else:
                result = self._add_a_node(self.c.pick(self._names) if role == OTHER else name, source)
            if result is None:
                return
            source = result

    def add_near_copy(self, node: Node) -> None:
        twin = nearly_equal(self.c, node.op, [self.shapes[at][0] for at in node.sources], self.scalars)
        self.try_node(twin, node.sources, self.tensors[node.result].check)

    def graph_and_decode(self) -> tuple[Graph, Decode]:
        """Raises Unmeetable."""
        if not self.nodes:
            raise Unmeetable("no node of special numbers loads")
        read = {source for node in self.nodes for source in node.sources}
        graph = self.finish(*[node.result for node in self.nodes if node.result not in read or self.c.chance(0.04)])
        return graph, decode_of(self.c, graph, self.data)


def special_graph(c: Choices, space: Space, most_nodes: int) -> tuple[Graph, Decode]:
    """Chains side by side share the cost of a request, but only a lone one decides the profile. Raises Unmeetable."""
    at_corners = c.chance(0.4)
    draft = SpecialDraft(c, space, at_corners=at_corners)
    source = draft.new_input()
    for _ in range(c.pick((1, 1, 1, 4, 5) if at_corners else (1, 3, 4, 4, 5))):
        roles = (NODE,) if at_corners and c.chance(0.85) else c.pick(_CHAINS)
        draft.add_chain(source, roles[: most_nodes - len(draft.nodes)])
        if 0 < len(draft.nodes) < most_nodes and c.chance(0.15):
            draft.add_near_copy(c.pick(draft.nodes[-2:]))
        if len(draft.nodes) < most_nodes and c.chance(0.03):
            source = draft.new_input()
    return draft.graph_and_decode()
