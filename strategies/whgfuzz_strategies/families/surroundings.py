"""One step past each limit, in the surroundings that take another path through a bounds pass."""

from __future__ import annotations

from msgspec.structs import replace

from whgfuzz_oracle.codec import parse
from whgfuzz_oracle.graph import Graph, GraphBuilder
from whgfuzz_oracle.integers import I32, I64
from whgfuzz_oracle.ops import Conv, Requant
from whgfuzz_oracle.values import Case

from ..choices import Choices
from ..equivalences import identity
from .family import Family
from .parts import SCALING, case_of, noise, one_node
from .reach import Channel, realise, solve_for, storable

SURROUNDED = Family(
    "limit_context",
    "Catches a limit that is wrong only with padding, a later node, group or channel, or a negative multiplier.",
    load_file=True,
)

_STAGES = ("acc", "acc+pre", "q", "y")
_PAST = (I32[0] - 1, I32[1] + 1, I64[0] - 1, I64[1] + 1)
_PLACES = {"grouped": (1, 2), "late channel": (33, 34)}


def _surrounded(c: Choices, name: str, channel: Channel, surroundings: str) -> Graph:
    if surroundings == "negated" and channel.multiplier and channel.multiplier > 0:
        channel = replace(channel, multiplier=-channel.multiplier, span=(-channel.span[1], -channel.span[0]))
    graph = parse(realise(c, name, channel, _PLACES.get(surroundings, (0, 1))).graph)
    op, (source, result) = graph.nodes[0].op, graph.tensors
    groups = 2 if surroundings == "grouped" else 1
    if isinstance(op, Conv):
        op = replace(op, groups=groups, pad=c.pick(((1, 1), (0, 1), (1, 0))) if surroundings == "padded" else (0, 0))
    builder = GraphBuilder()
    tensor = builder.input(source.channels * groups, check=source.check)
    if surroundings == "second node":
        tensor = builder.node(identity(name, source.channels), tensor)
    builder.node(op, tensor, check=result.check)
    return builder.finish()


@SURROUNDED.over(["conv"], _STAGES, _PAST, ("padded", "grouped"))
@SURROUNDED.over(SCALING, _STAGES, _PAST, ["second node"])
@SURROUNDED.over(SCALING, ("q", "y"), _PAST, ["negated"])
@SURROUNDED.over(SCALING, ("multiplier", "pre", "post", "y"), _PAST[:2], ["late channel"])
@SURROUNDED.over(SCALING, ("acc+pre", "y"), _PAST[2:], ["late channel"])
def past_a_limit(c: Choices, name: str, quantity: str, target: int, surroundings: str) -> list[Case]:
    """Only `load` and `profiles` are at stake, so there is no decode."""
    if not storable(name, quantity, target):
        return []
    return [case_of(_surrounded(c, name, solve_for(c, name, quantity, target), surroundings))]


@SURROUNDED.over(["conv"], ("weight", "shift"), ("grouped", "late channel", "padded", "second node"))
@SURROUNDED.over(["rq"], ["shift"], ("late channel", "second node"))
def one_wide_parameter(c: Choices, name: str, parameter: str, surroundings: str) -> Case:
    wide_weight = Channel(span=(0, 0), weights=(c.pick(_PAST[:2]),))
    graph = _surrounded(c, name, wide_weight if parameter == "weight" else Channel(span=(-9, 9)), surroundings)
    if parameter == "shift":
        node = graph.nodes[-1]
        shifts = (*[1] * (graph.tensors[-1].channels - 1), 64)
        op = replace(node.op, requant=replace(node.op.requant, shift=shifts))  # type: ignore[attr-defined]
        graph = replace(graph, nodes=(*graph.nodes[:-1], replace(node, op=op)))
    return case_of(graph)


@SURROUNDED.over(SCALING, ("multiplier", "pre", "post"))
def wide_in_every_channel(c: Choices, name: str, parameter: str) -> Case:
    """The channels left over from a vector loop may take a path with narrower parameters."""
    requant = replace(Requant(), **{parameter: tuple(c.integers(35, 1 << 32, 1 << 33))})
    return case_of(one_node(identity(name, 35, requant), 35, (0, 9)), noise(c, (35, 1, 1), (1, 9)))
