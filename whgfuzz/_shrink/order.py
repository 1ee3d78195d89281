"""The one order in which a case is simpler than another."""

from __future__ import annotations

from whgfuzz_oracle.graph import MAX_ELEMENTS, Clamp, Graph
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.ops import Conv
from whgfuzz_strategies.rewriting import Program

from .._core.trial import Trial
from .slots import slots_of


def _structure(graph: Graph) -> int:
    """Features that cost no bytes."""
    inputs = [entry.tensor for entry in graph.inputs]
    count = int(graph.max_elements != MAX_ELEMENTS)
    count += inputs + [node.result for node in graph.nodes] != list(range(len(graph.tensors)))
    count += sum(bool(entry.max_h) + bool(entry.max_w) for entry in graph.inputs)
    for tensor, spec in enumerate(graph.tensors):
        count += spec.channels.bit_length()
        count += isinstance(spec.check, Clamp) if tensor in inputs else 2 * (spec.check is not None)
    for node in graph.nodes:
        op, block = node.op, getattr(node.op, "requant", node.op)
        count += getattr(block, "rounding", 0) + (node.source not in inputs)
        count += sum(isinstance(getattr(block, name, None), tuple) for name in ("multiplier", "shift"))
        if isinstance(op, Conv):
            count += sum(op.stride) + 2 * sum(op.pad) + op.groups
    return count


def sort_key(trial: Trial) -> tuple[int, int, int, int, int, bytes]:
    """Bytes and values, then structure, then the numbers' lengths, sizes and signs."""
    case, graph = trial.case, trial.solution.graph
    numbers = [value for decode in case.decodes for tensor in decode.inputs for value in tensor.data]
    size = len(case.graph) + len(numbers) + len(case.decodes)
    structure = sum(len(decode.scalars) + sum(sum(tensor.shape) for tensor in decode.inputs) for decode in case.decodes)
    if graph is None or trial.is_malformed:
        numbers += case.graph
    else:
        structure += _structure(graph)
        numbers += [value for slot in slots_of(Program(graph, ())) for value in slot.values]
        numbers += [end for entry in graph.inputs if graph.tensors[entry.tensor].check is None for end in (*I64, 1)]
    lengths, negatives = sum(map(int.bit_length, numbers)), sum(value < 0 for value in numbers)
    return size, structure, lengths, sum(map(abs, numbers)), negatives, case.graph if trial.is_malformed else b""
