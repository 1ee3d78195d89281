"""Which open rules a solved case leans on. Several are decided by solving it again under the other reading."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from . import rules
from .arrays import hull_of
from .bounds import ACCUMULATOR_STAGES, Bounds, ZeroJoins, analyse
from .errors import Refusal
from .graph import MAX_ELEMENTS, Clamp, Graph, Require, TensorSpec
from .integers import I32, I64, hull, signed_bits, within
from .layout import HEADER, NODE, OUTPUT, outline
from .model import LoadedGraph
from .ops import Conv
from .requant import BLOCK_RESULT
from .shapes import Misfit, carry_extents, declared_misfits
from .solve import Solution
from .translation import asks_for_scalars
from .values import FIELD_RANGE, GEOMETRY_MISMATCH, Decode, Result

_ORDER = {rule: index for index, rule in enumerate((rules.OWN, *rules.RULES))}


def operators_of(solution: Solution) -> tuple[str, ...]:
    """Each node's operator, as far as the bytes show."""
    if solution.graph is None:
        return outline(solution.case.graph, solution.spec).operators
    return tuple([node.op.name for node in solution.graph.nodes])


def open_rules(solution: Solution) -> tuple[str, ...]:
    spec, operators = solution.spec, set(operators_of(solution))
    found = {f"op-{name}" for name in operators.intersection(spec.built_in_names) - {"conv"}}
    if not operators.isdisjoint(spec.own_names) or asks_for_scalars(solution.case.graph, spec):
        found.add(rules.OWN)
    graph, refusal = solution.graph, solution.load_refusal
    if refusal and refusal.step is not None and refusal.step <= 6:
        found.add("malformed")
    if graph is None:
        if _bytes_show_other_container(solution.case.graph):
            found.add("container")
    else:
        found.update(_of_records(graph))
        if refusal and refusal.step == 7:
            found.update(_of_declared_misfits(graph))
        if solution.bounds is not None:
            found.update(_of_bounds(graph, solution.bounds))
            if _has_a_wide_shift(graph, solution.bounds) and _wide_shift_matters(solution, graph, solution.bounds):
                found.add("wide-shift")
    if solution.model is not None:
        for decode, result, refused in zip(solution.case.decodes, solution.answer.results, solution.decode_refusals):
            found.update(_of_decode(solution.model, decode, result, refused))
    return tuple(sorted(found, key=_ORDER.__getitem__))


def _bytes_show_other_container(data: bytes) -> bool:
    if len(data) < HEADER.size:
        return False
    header, records = HEADER.unpack_from(data), outline(data)
    return (
        (*header[4:8], header[9]) != (2, 1, 1, 1, MAX_ELEMENTS)
        or any(OUTPUT.unpack_from(data, offset) != (0,) for offset in records.inputs)
        or any(OUTPUT.unpack_from(data, offset) != (1,) for offset in records.outputs)
        or any(NODE.unpack_from(data, offset)[4:6] != (0, 1) for offset in records.nodes)
    )


def _of_records(graph: Graph) -> Iterator[str]:
    plain = len(graph.inputs) == len(graph.nodes) == 1 and graph.inputs[0].tensor == 0 and graph.outputs == (1,)
    if not plain or graph.max_elements != MAX_ELEMENTS:
        yield "container"
    if any(tensor.channels > rules.ATTESTED_CHANNELS for tensor in graph.tensors):
        yield "size"
    for entry in graph.inputs:
        if graph.tensors[entry.tensor].check is None:
            yield "unchecked-input"
        if bool(entry.max_h) != bool(entry.max_w):
            yield "extent"
        if max(entry.max_h, entry.max_w) > rules.ATTESTED_DECLARED:
            yield "size"
    for node in graph.nodes:
        if isinstance(op := node.op, Conv):
            if op.weight_bytes:
                yield "weight-width"
            if (
                max(op.kernel) > rules.ATTESTED_KERNEL
                or max(op.stride) > rules.ATTESTED_STRIDE
                or max(op.pad) > rules.ATTESTED_PAD
            ):
                yield "size"


def _all_within_stride(misfits: list[Misfit]) -> bool:
    return all(misfit.shortfall < misfit.stride for misfit in misfits)


def _of_declared_misfits(graph: Graph) -> Iterator[str]:
    misfits = declared_misfits(graph)
    if _all_within_stride(misfits):
        yield "kernel-fit"
    if sum(misfit.node == misfits[0].node for misfit in misfits) == 1:
        yield "extent"


def _verdict(overflows: Collection[str], acc32_misses: Collection[str]) -> str:
    return "refused" if overflows else "acc64" if acc32_misses else "acc32"


def _of_bounds(graph: Graph, bounds: Bounds) -> Iterator[str]:
    verdict = _verdict(bounds.overflows, bounds.acc32_misses)
    # A reading differs from ours only at a conv whose source lacks 0.
    readings: set[ZeroJoins] = {
        "never" if any(node.op.pad) else "always"
        for node in graph.nodes[: len(bounds.stages)]
        if isinstance(node.op, Conv) and not within((0, 0), bounds.intervals[node.source])
    }
    for reading in readings:
        other = analyse(graph, reading)
        if _verdict(other.overflows, other.acc32_misses) != verdict:
            yield "pad-interval"
    if _stage_limits_matter(graph, bounds, verdict):
        yield "stage-limits"
    if verdict != "refused" and _acc32_keys_matter(graph, bounds.acc32_misses.keys()):
        yield "acc32-keys"


def _stage_limits_matter(graph: Graph, bounds: Bounds, verdict: str) -> bool:
    overflows, misses = bounds.overflows.keys(), bounds.acc32_misses.keys()
    for stage in ACCUMULATOR_STAGES.intersection([*overflows, *misses]):
        if _verdict(overflows - {stage}, misses - {stage}) != verdict:
            return True
    if verdict == "refused":
        return overflows == {"y"} and graph.tensors[bounds.overflows["y"]].check is not None
    limit = I32 if verdict == "acc32" else I64
    return not all(within(stages["partial"], limit) for stages in bounds.stages if "partial" in stages)


def _acc32_keys_matter(graph: Graph, misses: Collection[str]) -> bool:
    if misses and set(misses) != {"multiplier"}:
        return any(set(misses) <= limit for limit in ({"bias"}, {"input"}, {"q"}, {"y", "checked"}))
    ops = [node.op for node in graph.nodes]
    multiplier_bits = max([signed_bits(block.multipliers) for op in ops for block in op.blocks().values()], default=0)
    if misses:
        return multiplier_bits <= 40
    checks = [graph.tensors[node.result].check for node in graph.nodes]
    return (
        multiplier_bits > 16
        or any(isinstance(op, Conv) and signed_bits(hull_of(op.weights)) > 21 for op in ops)
        or any(check is not None and not within(check.span, I32) for check in checks)
    )


def _result(model: LoadedGraph, decode: Decode) -> Result:
    try:
        return model.outputs(decode)
    except Refusal as refusal:
        return refusal.code


def _has_a_wide_shift(graph: Graph, bounds: Bounds) -> bool:
    if not bounds.overflows and "shift" not in bounds.acc32_misses:
        return False
    return any(max(block.shifts) > 64 for node in graph.nodes for block in node.op.blocks().values())


def _wide_shift_matters(solution: Solution, graph: Graph, bounds: Bounds) -> bool:
    nodes = list(graph.nodes)
    for index, node in enumerate(nodes):
        for name, block in node.op.blocks().items():
            if max(block.shifts) > 64:
                capped = 64 if isinstance(block.shift, int) else tuple([min(amount, 64) for amount in block.shift])
                nodes[index] = replace(node, op=replace(nodes[index].op, **{name: replace(block, shift=capped)}))
    other_graph = replace(graph, nodes=tuple(nodes))
    other = analyse(other_graph)
    if other.overflows or bounds.overflows:
        return bool(other.overflows) != bool(bounds.overflows)
    model = LoadedGraph(other_graph, other)
    pairs = zip(solution.case.decodes, solution.answer.results)
    return any(result != GEOMETRY_MISMATCH and _result(model, decode) != result for decode, result in pairs)


def _of_decode(model: LoadedGraph, decode: Decode, result: Result, refusal: Refusal | None) -> Iterator[str]:
    graph = model.graph
    if any(extent > rules.ATTESTED_EXTENT for tensor in decode.inputs for extent in tensor.shape[1:]):
        yield "size"
    strays = {}
    for entry, tensor in zip(graph.inputs, decode.inputs):
        check = graph.tensors[entry.tensor].check
        if check is not None and tensor.data and not within(span := hull(hull_of(tensor.data)), check.span):
            strays[entry.tensor] = Clamp(*hull(span + check.span))
    if refusal is not None and refusal.code == GEOMETRY_MISMATCH:
        if refusal.condition == "operator-geometry":
            return
        if refusal.condition != "misfit":
            yield "extent"
        elif _all_within_stride(carry_extents(graph, [tensor.shape[1:] for tensor in decode.inputs])[1]):
            yield "kernel-fit"
        if any(isinstance(graph.tensors[tensor].check, Require) for tensor in strays):
            yield "refusal-order"
    elif strays and _input_check_matters(graph, strays, decode, result):
        yield "input-check"


def _input_check_matters(graph: Graph, widened: dict[int, Clamp], decode: Decode, result: Result) -> bool:
    if result == FIELD_RANGE and not any(isinstance(graph.tensors[n.result].check, Require) for n in graph.nodes):
        return True
    tensors = [TensorSpec(spec.channels, widened.get(index, spec.check)) for index, spec in enumerate(graph.tensors)]
    other_graph = replace(graph, tensors=tuple(tensors))
    other = analyse(other_graph)
    # Past i64 an implementation that trusts the interval would wrap, so its result is anyone's guess.
    return bool(other.overflows) or _result(LoadedGraph(other_graph, other), decode) != result


def is_unsettled(solution: Solution) -> bool:
    """Whether the load or the profile hangs on the result of a block that is not its node's result.

    Nothing says which limits hold for that value, so no such vector is ever made up.
    """
    bounds = solution.bounds
    if bounds is None or not solution.spec.own_names:
        return False
    if bounds.overflows:
        return all(name.endswith(BLOCK_RESULT) for name in bounds.overflows)
    results = [span for stages in bounds.stages for name, span in stages.items() if name.endswith(BLOCK_RESULT)]
    return not bounds.acc32_misses and not all(within(span, I32) for span in results)
