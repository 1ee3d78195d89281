"""Load steps 5 and 6: wiring and channel counts."""

from __future__ import annotations

from .authoring import Unmet
from .errors import Refusal
from .graph import Graph
from .ops import Conv


def check_wiring(graph: Graph) -> None:
    defined = {entry.tensor for entry in graph.inputs}
    for index, node in enumerate(graph.nodes):
        for source in node.sources:
            if source not in defined:
                raise Refusal("read-before-defined", f"node {index} reads tensor {source} before it is defined")
        if node.result in defined:
            raise Refusal("defined-twice", f"node {index} writes tensor {node.result}, which is already defined")
        defined.add(node.result)
    if len(defined) != len(graph.tensors):
        orphan = min(set(range(len(graph.tensors))) - defined)
        raise Refusal("never-defined", f"tensor {orphan} is neither an input nor a node's result")


def check_channels(graph: Graph) -> None:
    for index, node in enumerate(graph.nodes):
        op, source, recorded = node.op, graph.tensors[node.source].channels, graph.tensors[node.result].channels
        if isinstance(op, Conv):
            for side, channels in ("input", source), ("output", op.out_channels):
                if channels % op.groups:
                    reason = f"node {index}: {op.groups} groups do not divide {channels} {side} channels"
                    raise Refusal(f"groups-{side}", reason)
        try:
            given = op.count_from("result_channels", *[graph.tensors[tensor].channels for tensor in node.sources])
        except Unmet as unmet:
            raise Refusal("source-channels", f"node {index}: {unmet.reason}", step=6) from None
        if given != recorded:
            reason = f"node {index} gives {given} channels, and tensor {node.result} records {recorded}"
            raise Refusal("result-channels", reason)
