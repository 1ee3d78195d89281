"""Each size class on each axis that code loops over. The last step of the loop must show."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.ops import Conv, Operator

from ..trace import Trace
from .evidence import Evidence
from .registry import oblige

_CLASSES = {
    "1": "1",
    "2-8": "2 to 8",
    "9-32": "9 to 32, and odd",
    "33-256": "33 to 256, and odd",
    "blocks": "a multiple of 16",
    "over-256": "above 256",
}
# The three operators that treat every element alike are one flat loop.
_AXES = {
    "conv": ("channels", "height", "width", "dot"),
    "rq": ("channels", "positions"),
    "l2norm": ("channels", "positions"),
    **dict.fromkeys(("lut16", "sigmoid", "elu"), ("elements",)),
}
_WORDS = {
    "channels": "the result's channel count", "height": "the result's height", "width": "the result's width",
    "dot": "the length of the dot product", "positions": "height times width", "elements": "the number of elements",
}  # fmt: skip
_LONG_DOT = 1024

for _operator, _axes in _AXES.items():
    for _axis in _axes:
        for _class, _words in _CLASSES.items():
            oblige(_operator, "size", f"{_axis}-{_class}", f"{_WORDS[_axis]} is {_words}")
oblige("conv", "size", f"dot-over-{_LONG_DOT}", f"{_WORDS['dot']} is above {_LONG_DOT:,}")


def _classes_of(size: int) -> list[str]:
    if size <= 8:
        return ["1" if size == 1 else "2-8"]
    classes = ["blocks"] * (size % 16 == 0) + ["over-256"] * (size > 256) + [f"over-{_LONG_DOT}"] * (size > _LONG_DOT)
    return classes or ["9-32" if size <= 32 else "33-256"] * (size % 2)


def _shows_last_tap(trace: Trace, node: Node, conv: Conv) -> bool:
    weights = tuple([weight for taps in conv.filters() for weight in (*taps[:-1], 0)])
    return trace.shows_run(node, replace(conv, weights=weights))


def _shows_unwritten(trace: Trace, tensor: int, index: int) -> bool:
    return trace.shows(tensor, index, 0) and trace.shows_off_by_one(tensor, index)


def find(evidence: Evidence) -> None:
    for trace, node, op in evidence.runs(Operator):
        channels, height, width = trace.values[node.result].shape
        area = height * width
        total = channels * area
        # Each axis's size, and elements at its last index.
        axes = {
            "channels": (channels, range(total - area, total)),
            "height": (height, range(total - width, total)),
            "width": (width, range(width - 1, total, width)),
            "positions": (area, range(area - 1, total, area)),
            "elements": (total, range(total - 1, total)),
            "dot": (op.terms(), range(0)),
        }
        for axis in _AXES[op.name]:
            size, last = axes[axis]
            for size_class in _classes_of(size):
                name = f"{op.name}/size/{axis}-{size_class}"
                if isinstance(op, Conv) and axis == "dot":
                    evidence.claim(name, _shows_last_tap, trace, node, op)
                evidence.claim_at_any(name, partial(_shows_unwritten, trace, node.result), last)
