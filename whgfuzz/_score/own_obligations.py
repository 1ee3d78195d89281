"""The obligations of a spec's own operators. Each is listed only if a search finds that it can be met."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from whgfuzz_oracle.arrays import Array
from whgfuzz_oracle.authoring import watching_divisions
from whgfuzz_oracle.field_types import FieldType, Integer, Width
from whgfuzz_oracle.graph import Clamp, Graph
from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.model import LoadedGraph
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.stages import Stages
from whgfuzz_oracle.values import Decode
from whgfuzz_strategies.choices import Choices, SeededChoices
from whgfuzz_strategies.own.goals import closest_to, goals_of
from whgfuzz_strategies.own.lines import Line, ties
from whgfuzz_strategies.own.sample import Own, Standing, widened
from whgfuzz_strategies.own.search import Wish, find_sample, some_sample
from whgfuzz_strategies.reading import names_in

from .obligations import Obligation

_ENDS = "least", "most"
_PROFILES = {Standing.ACC64: "load", Standing.ACC32: "acc32"}
_SIGNS = {True: "negative", False: "positive"}


def _fixed_ends(kind: type[Operator]) -> Iterator[tuple[str, str, int]]:
    for name, type_ in kind.fields():
        if isinstance(type_, Integer) and not isinstance(type_, Width):
            yield from ((name, end, value) for end in _ENDS if isinstance(value := getattr(type_, end), int))


def _has_limits(type_: FieldType) -> bool:
    return isinstance(type_, Integer) and (type_.least, type_.most) != type_.storable


def _tie_signs(c: Choices, own: Own) -> set[bool]:
    signs = set()
    for _ in range(12):
        line = Line(c, widened(c, some_sample(c, own)), 0)
        signs |= {one.dividend < 0 for value in ties(c, line) for one in line.divisions(value) if one.is_tie}
    return signs


def _sentences(own: Own) -> Iterator[tuple[str, str]]:
    """By group/case. Each sentence reads after the operator's name."""
    c, kind = SeededChoices(own.name), own.kind
    for name, end, value in _fixed_ends(kind):
        if find_sample(c, own, Wish(fields={name: value}, attempts=6)):
            yield f"field/{name}-{end}", f"gives an output with {name} at {value}"
    for name, type_ in kind.fields():
        if _has_limits(type_):
            yield f"malformed/{name}", f"is refused for its {name}"
    for source, end in product(range(own.source_counts[0]), _ENDS):
        yield f"range/source{source}-{end}", f"gives an output with source {source} at the {end} of its interval"
    for standing, where in _PROFILES.items():
        for goal in goals_of(own, standing):
            for overshoot in {0, 1} & closest_to(own, standing, goal).keys():
                side, words = ("past", "one past") if overshoot else ("at", "exactly at")
                end = _ENDS[goal.end]
                yield f"limit/{goal.stage}-{where}-{end}-{side}", f"has {goal.stage} {words} its {end} for {where}"
    for is_negative in sorted(_tie_signs(c, own)):
        yield f"rounding/tie-{_SIGNS[is_negative]}", f"rounds a {_SIGNS[is_negative]} tie"
    if "need" in names_in(kind, ["bounds"]):
        yield "refusal/load", "refuses a load for its sources"
    if "need" in names_in(kind, ["at", "evaluate"]):
        yield "refusal/decode", "refuses a decode"
    yield "wiring/reads-a-node", "reads another node's result"
    yield "wiring/feeds-a-node", "gives its result to another node"
    yield "wiring/source-needed-later", "reads a tensor that is needed again afterwards"


@lru_cache(maxsize=16)
def own_obligations(spec: Spec) -> dict[str, Obligation]:
    found = {}
    for name in spec.own_names:
        for case, sentence in _sentences(Own(spec, name)):
            group = case.partition("/")[0]
            found[f"{name}/{case}"] = Obligation(f"{name}/{case}", name, group, f"{name} {sentence}", frozenset({name}))
    return found


def _at_load(stages: Stages) -> Iterator[str]:
    if stages.unmet is not None:
        yield "refusal/load"
        return
    for name, limit in stages.limits.items():
        for where, span in ("load", limit.load), ("acc32", limit.acc32):
            for end, overshoot in zip(_ENDS, (span[0] - stages[name][0], stages[name][1] - span[1])) if span else ():
                if overshoot in (0, 1):
                    yield f"limit/{name}-{where}-{end}-{'past' if overshoot else 'at'}"


def _in_the_graph(graph: Graph, index: int) -> Iterator[str]:
    node, later = graph.nodes[index], {source for other in graph.nodes[index + 1 :] for source in other.sources}
    if any(other.result in node.sources for other in graph.nodes):
        yield "wiring/reads-a-node"
    if node.result in later:
        yield "wiring/feeds-a-node"
    if not later.union(graph.outputs).isdisjoint(node.sources):
        yield "wiring/source-needed-later"


def _in_a_decode(model: LoadedGraph, index: int, values: dict[int, Array], decode: Decode) -> Iterator[str]:
    """Values count only where the node's result is an output as it stands."""
    graph, node = model.graph, model.graph.nodes[index]
    yield from _in_the_graph(graph, index)
    if node.result not in graph.outputs or isinstance(graph.tensors[node.result].check, Clamp):
        return
    yield from (
        f"field/{name}-{end}" for name, end, value in _fixed_ends(type(node.op)) if getattr(node.op, name) == value
    )
    sources, spans = [values[at] for at in node.sources], [model.bounds.intervals[at] for at in node.sources]
    for source, (array, span) in enumerate(zip(sources, spans)):
        yield from (f"range/source{source}-{end}" for end, value in zip(_ENDS, span) if value in array)
    with watching_divisions() as divisions:
        node.op.run(sources, spans, model.bounds.stages[index], decode.scalars)
    yield from {f"rounding/tie-{_SIGNS[one.dividend < 0]}" for one in divisions if one.is_tie}


def own_obligations_met(solution: Solution) -> Iterator[str]:
    """Also gives names that are not listed."""
    operators, refusal = operators_of(solution), solution.load_refusal
    if refusal and refusal.step == 4 and len(operators) == 1:
        yield f"{operators[0]}/malformed/{refusal.condition.replace('-', '_')}"
    own = [(index, name) for index, name in enumerate(operators) if name in solution.spec.own_names]
    for index, name in own:
        if solution.bounds and index < len(solution.bounds.stages):
            yield from (f"{name}/{case}" for case in _at_load(solution.bounds.stages[index]))
    for decode, refused in zip(solution.case.decodes, solution.decode_refusals):
        if refused and refused.condition.startswith("operator-") and len(operators) == 1:
            yield f"{operators[0]}/refusal/decode"
        elif solution.model and not refused:
            values = solution.model.values(decode)
            for index, name in own:
                yield from (f"{name}/{case}" for case in _in_a_decode(solution.model, index, values, decode))
