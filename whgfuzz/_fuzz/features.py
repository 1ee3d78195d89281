"""What a case has, in words: the key `needs` of a finding."""

from __future__ import annotations

from collections.abc import Iterator

from whgfuzz_oracle.built_in import BARE_BLOCK
from whgfuzz_oracle.field_types import Integer, Rounding
from whgfuzz_oracle.graph import MAX_ELEMENTS, Graph
from whgfuzz_oracle.integers import ROUNDING_NAMES, Span, hull, magnitude, signed, within
from whgfuzz_oracle.ops import Conv, Operator, Requant
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.reading import sizing_fields

_LONG = 8


def _widths(name: str, span: Span, *limits: int) -> Iterator[str]:
    return (f"{name} past {bits} bits" for bits in limits if not within(span, signed(bits)))


def _of_block(block: Requant) -> Iterator[str]:
    if block.multipliers:
        yield "a multiplier"
    if block.biases:
        yield "a bias"
    if max(block.shifts):
        yield from ("a shift", f"rounding {ROUNDING_NAMES[block.rounding]}")
    if block.rounding and not min(block.shifts):
        yield "a rounding mode with shift 0"
    yield from (f"a shift of {least} or more" for least in (32, 64) if max(block.shifts) >= least)


def _of_conv(conv: Conv) -> Iterator[str]:
    facts = {
        "groups": conv.groups > 1,
        "a stride": max(conv.stride) > 1,
        "padding": any(conv.pad),
        "a dot product": conv.terms() > 1,
        "a long dot product": conv.terms() > _LONG,
        "weights stored wide": conv.weight_bytes is not None,
    }
    # A conv that only passes each channel on is there for its requantisation, as an rq would be.
    if conv.terms() == 1 and conv.groups == conv.out_channels:
        del facts["groups"]
    present = [fact for fact, holds in facts.items() if holds]
    if present or not within(hull(conv.weights), signed(8)):
        yield from ("conv", *present)
    elif set(conv.weights) - {0, 1}:
        yield "a multiplier"


def _of_node(op: Operator, spec: Spec) -> Iterator[str]:
    for block in op.blocks().values():
        yield from _of_block(block)
    if isinstance(op, Conv):
        yield from _of_conv(op)
        return
    is_own = op.name in spec.own_names
    if is_own or op.name != BARE_BLOCK:
        yield op.name
    for name, type_ in op.fields():
        if not isinstance(type_, Integer) or (value := getattr(op, name)) is None:
            continue
        if isinstance(type_, Rounding) and value:
            yield f"rounding {ROUNDING_NAMES[value]}"
        yield from _widths(name, (value, value), 32)
        if is_own and name in sizing_fields(type(op)) and value > 1:
            yield f"{name} above 1"


def _of_graph(graph: Graph, spec: Spec) -> Iterator[str]:
    for name, records in ("nodes", graph.nodes), ("inputs", graph.inputs), ("outputs", graph.outputs):
        if len(records) > 1:
            yield f"several {name}"
    channels = max(tensor.channels for tensor in graph.tensors)
    if channels > 1:
        yield "several channels"
    if channels > _LONG:
        yield "many channels"
    if graph.max_elements != MAX_ELEMENTS:
        yield "max_elements"
    for entry in graph.inputs:
        if entry.max_h or entry.max_w:
            yield "a declared extent"
        if (check := graph.tensors[entry.tensor].check) and check.name == "clamp":
            yield "a clamp"
    for node in graph.nodes:
        yield from _of_node(node.op, spec)
        check = graph.tensors[node.result].check
        if check and (check.name == "clamp" or magnitude(check.span) < 1 << 62):
            yield f"a {check.name}"


def _of_decodes(case: Case) -> Iterator[str]:
    if len(case.decodes) > 1:
        yield "several decodes"
    for decode in case.decodes:
        for tensor in decode.inputs:
            if max(tensor.shape[1:], default=0) > _LONG:
                yield "a long axis"
            if tensor.data:
                yield from _widths("a value", hull(tensor.data), 32)


def features_of(solution: Solution) -> frozenset[str]:
    refusal = solution.load_refusal
    if refusal and refusal.step is not None and refusal.step <= 6:
        # One missing test of length shows at whichever record the bytes end in.
        short = refusal.condition.endswith("-short") and refusal.condition != "payload-short"
        return frozenset({"a graph cut short" if short else f"a graph refused for {refusal.condition}"})
    assert solution.graph is not None
    found = {*_of_graph(solution.graph, solution.spec), *_of_decodes(solution.case)}
    for refused in refusal, *solution.decode_refusals:
        if refused:
            found.add(
                f"a refusal for {'bounds' if refused.step == 8 else refused.condition.replace('result-', 'input-')}"
            )
    for stages in solution.bounds.stages if solution.bounds else ():
        if "product" in stages:
            found.update(_widths("a value", stages["acc+pre"], 32), _widths("a value", stages["y"], 32))
            found.update(_widths("a product", stages["product"], 64))
    return frozenset(found)
