"""Each ordered pair of operators, and the ways in which nodes, inputs and outputs can be joined."""

from __future__ import annotations

from collections import Counter
from functools import partial
from itertools import pairwise

import numpy as np

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.graph import Node

from ..trace import Trace
from .checks import needed_tensors
from .evidence import Evidence, holding, spread
from .registry import GRAPH, oblige, oblige_each

_LONG_CHAIN = 4

for _first in OPERATOR_NAMES:
    for _second in OPERATOR_NAMES:
        oblige(_first, "pair", f"then-{_second}", f"a result of {_first} feeds {_second}", _second)
oblige_each(
    GRAPH,
    "wiring",
    {
        "chain": f"values pass through {_LONG_CHAIN} nodes in a row",
        "fan-out-input": "an input feeds two nodes",
        "fan-out-inner": "a node's result feeds two nodes",
        "twin-nodes": "two nodes of one operator read the same tensor and give different outputs",
        "several-inputs": "two inputs each feed a node",
        "inner-output": "a node's result is an output and feeds a node that changes it",
        "input-output": "an input is also an output",
        "unneeded-node": "a decode runs with a node that no output needs",
        "unread-input": "a decode runs with an input that nothing reads",
        "inputs-unordered": "different inputs are not listed in the order of their ids",
        "outputs-unordered": "different outputs are not listed in the order of their ids",
        "result-before-source": "a node's result has a lower id than its source",
    },
)


def _carries(trace: Trace, node: Node) -> bool:
    """Whether an error of one in the node's source can come through it to the expectation."""
    return any(map(partial(trace.shows_in_source, node), spread(trace.values[node.source].size)))


def _all_carry(trace: Trace, *nodes: Node) -> bool:
    return all(_carries(trace, node) for node in nodes)


def _differ(trace: Trace, one: int, other: int) -> bool:
    return not np.array_equal(trace.values[one], trace.values[other])


def _find_in_nodes(evidence: Evidence, trace: Trace) -> None:
    graph = trace.graph
    makers = {node.result: node for node in graph.nodes}
    depths: Counter[int] = Counter()
    latest_reader: dict[int, Node] = {}
    for node in graph.nodes:
        source = node.source
        depths[node.result] = depths[source] + 1
        cases = {
            "result-before-source": node.result < source,
            "inner-output": source in makers and source in graph.outputs and _differ(trace, source, node.result),
        }
        for case in holding(cases):
            evidence.claim(f"graph/wiring/{case}", _carries, trace, node)
        if source in makers:
            evidence.claim(f"{makers[source].op.name}/pair/then-{node.op.name}", _carries, trace, node)
        if depths[node.result] >= _LONG_CHAIN:
            chain = [node]
            while len(chain) < _LONG_CHAIN:
                chain.append(makers[chain[-1].source])
            evidence.claim("graph/wiring/chain", _all_carry, trace, *chain)
        if sibling := latest_reader.get(source):
            name = f"graph/wiring/fan-out-{'inner' if source in makers else 'input'}"
            evidence.claim(name, _all_carry, trace, sibling, node)
            results = sibling.result, node.result
            if sibling.op.name == node.op.name and set(results) <= set(graph.outputs) and _differ(trace, *results):
                evidence.meet("graph/wiring/twin-nodes")
        latest_reader[source] = node
    for one, other in pairwise(node for source, node in latest_reader.items() if source not in makers):
        evidence.claim("graph/wiring/several-inputs", _all_carry, trace, one, other)


def find(evidence: Evidence) -> None:
    for trace in evidence.traces:
        _find_in_nodes(evidence, trace)
        graph = trace.graph
        inputs, needed = [entry.tensor for entry in graph.inputs], needed_tensors(graph)
        cases = {
            "input-output": not set(inputs).isdisjoint(graph.outputs),
            "unneeded-node": any(node.result not in needed for node in graph.nodes),
            "unread-input": bool(set(inputs) - needed - {node.source for node in graph.nodes}),
            "outputs-unordered": any(a > b and _differ(trace, a, b) for a, b in pairwise(graph.outputs)),
            "inputs-unordered": any(a > b and {a, b} <= needed and _differ(trace, a, b) for a, b in pairwise(inputs)),
        }
        for case in holding(cases):
            evidence.meet(f"graph/wiring/{case}")
