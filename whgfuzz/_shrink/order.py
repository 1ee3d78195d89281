"""The one order in which a case is simpler than another."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from whgfuzz_oracle.graph import MAX_ELEMENTS, Clamp, Graph, Node
from whgfuzz_oracle.integers import I64
from whgfuzz_oracle.ops import Conv
from whgfuzz_strategies.rewriting import Program

from .._core.trial import Trial
from .slots import slots_of


class Simplicity(NamedTuple):
    """The lower is the simpler. `bits`, `total` and `negatives` are of all the numbers in a case."""

    size: int
    structure: int
    bits: int
    total: int
    negatives: int
    malformed_bytes: bytes


def _structure_of_node(node: Node, inputs: Collection[int]) -> int:
    op = node.op
    count = len([source for source in node.sources if source not in inputs])
    for block in op.blocks().values():
        per_channel = [value for value in (block.multiplier, block.shift) if isinstance(value, tuple)]
        count += block.rounding + len(per_channel)
    if isinstance(op, Conv):
        count += sum(op.stride) + 2 * sum(op.pad) + op.groups
    return count


def _structure(graph: Graph) -> int:
    """Features that cost no bytes."""
    inputs = [entry.tensor for entry in graph.inputs]
    count = graph.scalars + sum(_structure_of_node(node, inputs) for node in graph.nodes)
    if graph.max_elements != MAX_ELEMENTS:
        count += 1
    if [*inputs, *[node.result for node in graph.nodes]] != list(range(len(graph.tensors))):
        count += 1
    count += len([extent for entry in graph.inputs for extent in (entry.max_h, entry.max_w) if extent])
    for tensor, spec in enumerate(graph.tensors):
        count += spec.channels.bit_length()
        if spec.check and tensor not in inputs:
            count += 2
        elif isinstance(spec.check, Clamp):
            count += 1
    return count


def sort_key(trial: Trial) -> Simplicity:
    case, graph = trial.case, trial.solution.graph
    numbers = [value for decode in case.decodes for tensor in decode.inputs for value in tensor.data]
    size = len(case.graph) + len(numbers) + len(case.decodes)
    structure = sum(len(decode.scalars) + sum(sum(tensor.shape) for tensor in decode.inputs) for decode in case.decodes)
    numbers += [scalar for decode in case.decodes for scalar in decode.scalars]
    if graph is None or trial.is_malformed:
        numbers += case.graph
    else:
        structure += _structure(graph)
        numbers += [value for slot in slots_of(Program(graph, ())) for value in slot.values]
        numbers += [end for entry in graph.inputs if graph.tensors[entry.tensor].check is None for end in (*I64, 1)]
    return Simplicity(
        size,
        structure,
        bits=sum(map(int.bit_length, numbers)),
        total=sum(map(abs, numbers)),
        negatives=len([value for value in numbers if value < 0]),
        malformed_bytes=case.graph if trial.is_malformed else b"",
    )
