"""Giving every tensor one small shape at once.

A slip in planning memory needs two tensors of equal size, and they are often so by chance, as with 2 x 3 x 5 and
1 x 5 x 6. Any one cut would part them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod

from whgfuzz_oracle.integers import Span
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.values import Tensor
from whgfuzz_strategies.fitting import fitted
from whgfuzz_strategies.rewriting import Editor

from .subject import Subject

_PADS: tuple[Span, ...] = (0, 0), (0, 1), (1, 0), (1, 1)
_SHAPES: tuple[tuple[int, int, int], ...] = (1, 1, 1), (1, 1, 2), (2, 1, 1), (2, 2, 2)


def _keeping_the_shape(conv: Conv, channels: int, pad: Span) -> Conv:
    """It has padding and groups only if it had some."""
    pad = pad if any(conv.pad) else (0, 0)
    kernel, groups = (2 * pad[0] + 1, 2 * pad[1] + 1), channels if conv.groups > 1 else 1
    weights = (1,) * (channels * channels // groups * prod(kernel))
    return Conv(weights=weights, out_channels=channels, kernel=kernel, pad=pad, groups=groups, requant=Requant())


def _in_one_shape(subject: Subject, shape: tuple[int, int, int], pad: Span) -> Editor | None:
    graph, editor, channels = subject.graph, Editor(subject), shape[0]
    for feed in editor.feeds:
        for tensor, values in feed.items():
            feed[tensor] = Tensor(shape, (max(values.data, key=abs, default=0),) * prod(shape))
    for tensor in editor.inputs:
        editor.set_channels(tensor, channels)
    for node in graph.nodes:
        counts = [editor.tensors[source].channels for source in node.sources]
        op: Operator | None
        if isinstance(node.op, Conv):
            op = _keeping_the_shape(node.op, counts[0], pad)
        elif (op := fitted(node.op, counts, graph.scalars, {})) is None:
            return None
        editor.set_op(node.result, op)
        editor.set_channels(node.result, op.count_from("result_channels", *counts))
    return editor


def give_all_one_shape(subject: Subject) -> Iterator[Editor]:
    if len(subject.graph.nodes) > 1:
        yield from filter(None, (_in_one_shape(subject, shape, pad) for shape, pad in product(_SHAPES, _PADS)))
