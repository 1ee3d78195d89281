"""Graphs of three inputs, with each feature and each flaw in each place."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product

from msgspec.structs import replace

from whgfuzz_oracle.graph import Check, Clamp, Graph, GraphBuilder, Require
from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.ops import Requant
from whgfuzz_oracle.values import Case, Decode, Tensor

from ..choices import Choices
from ..equivalences import identity
from ..numbers import I8
from ..rewriting import renumbered
from .family import Family
from .parts import SCALING, case_of, noise

FEEDS = Family(
    "feed",
    "Catches an input that is treated unlike the first, or that takes over something of another's.",
    default=False,
    is_searched=True,
)

_PLACES = range(3)
_REQUIRES = (Require(*I8),) * 3
_SHAPE = 1, 2, 4


def _graph(name: str, checks: Sequence[Check] = _REQUIRES, declared: Sequence[Span] = ((0, 0),) * 3) -> Graph:
    """Input n is tensor n, and has a node of its own."""
    builder = GraphBuilder()
    inputs = [builder.input(1, check=check, max_h=most[0], max_w=most[1]) for check, most in zip(checks, declared)]
    return builder.finish(*[builder.node(identity(name, 1, Requant(multiplier=2 + at)), at) for at in inputs])


def _tensor(c: Choices, shape: Sequence[int] = _SHAPE, span: Span = I8) -> Tensor:
    return noise(c, shape, span).inputs[0]


def _with(decode: Decode, place: int, tensor: Tensor) -> Decode:
    return Decode((*decode.inputs[:place], tensor, *decode.inputs[place + 1 :]))


def _sound(c: Choices) -> Decode:
    return Decode(tuple([_tensor(c) for _ in _PLACES]))


@FEEDS.over(SCALING, permutations(_PLACES))
def orders(c: Choices, name: str, order: Sequence[int]) -> Iterator[Case]:
    """Of the inputs' ids, of the results' ids, of the outputs and of the nodes."""
    graph, results = _graph(name), [3 + at for at in order]
    for changed in (
        renumbered(graph, [*order, 3, 4, 5]),
        renumbered(graph, [*_PLACES, *results]),
        replace(graph, outputs=tuple(results)),
        replace(graph, nodes=tuple([graph.nodes[at] for at in order])),
    ):
        yield case_of(changed, _sound(c))


@FEEDS.over(SCALING, _PLACES, (Clamp, Require), ("read", "read and output", "output", "unused"))
def roles(c: Choices, name: str, place: int, kind: type[Clamp], role: str) -> Case:
    graph = _graph(name, [kind(-9, 9) if at == place else Require(*I8) for at in _PLACES])
    if role in ("output", "unused"):
        nodes = [replace(node, source=(place + 1) % 3) if node.source == place else node for node in graph.nodes]
        graph = replace(graph, nodes=tuple(nodes))
    if "output" in role:
        graph = replace(graph, outputs=(*graph.outputs, place))
    spans = (-9, 9), I8, ((1 << 32) - 9, (1 << 32) + 9)
    return case_of(graph, *[_with(_sound(c), place, _tensor(c, span=span)) for span in spans])


@FEEDS.over(["rq"], product(((0, 0), (2, 0), (0, 4), (3, 5)), repeat=3))
def maxima(c: Choices, name: str, declared: Sequence[Span]) -> Case:
    """Each input in turn grows past its own maxima or past another's."""
    sound, shapes = _sound(c), ((1, 3, 4), (1, 4, 2), (1, 2, 5), (1, 1, 8))
    grown = [_with(sound, place, _tensor(c, shape)) for place, shape in product(_PLACES, shapes)]
    return case_of(_graph(name, declared=declared), *[one for decode in grown for one in (sound, decode)])


def _flawed(c: Choices) -> list[Tensor]:
    stray = replace(_tensor(c), data=(*c.integers(7, *I8), c.pick((-129, 128))))
    return [stray, *[_tensor(c, shape) for shape in ((2, 1, 4), (2, 4), (1, 3, 4), (1, 0, 4))]]


@FEEDS.over(["rq"], permutations(_PLACES, 2))
def two_flaws(c: Choices, name: str, places: Span) -> Case:
    """A wrong shape decides, whichever input has it."""
    decodes = [_with(_with(_sound(c), places[0], _flawed(c)[0]), places[1], other) for other in _flawed(c)]
    return case_of(_graph(name, declared=[(2, 4)] * 3), *decodes)


@FEEDS.over(SCALING, _PLACES)
def one_changes(c: Choices, name: str, place: int) -> Iterator[Case]:
    """The others stay as they were. Then it stays as it is, sound or not, while another changes."""
    graph, sound = _graph(name, declared=[(2, 4)] * 3), _sound(c)
    first = sound.inputs[place]
    for tensor in replace(first, data=(*first.data[:-1], ~first.data[-1])), _tensor(c, (1, 1, 3)), *_flawed(c):
        changed = _with(sound, place, tensor)
        yield case_of(graph, sound, changed, changed, _with(changed, (place + 1) % 3, _tensor(c)), sound)
