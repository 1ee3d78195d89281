"""Where a graph's boxes and arrows go. Each node hangs from its first source, which makes a forest."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Mapping
from itertools import chain, count, islice

from msgspec import Struct

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.integers import Span

from ..._core.text import plural

_MOST_STEPS = 16
_LINE_CHARACTERS, _LINES_EACH = 36, 3
# The style sheet sets a fixed-width font of 11.5px in the drawing.
_CHARACTER_WIDTH, _LINE_HEIGHT, _PADDING = 7, 15, 10
_COLUMN_GAP, _ARROW, _FORK = 18, 20, 34


class Box(Struct):
    """`kind` is node, tensor, output, wrong or undefined. `tag` goes at the right of the title."""

    kind: str
    title: str
    tag: str
    lines: list[str]
    tooltip: str = ""
    x: float = 0
    y: float = 0

    @property
    def height(self) -> int:
        return 28 + _LINE_HEIGHT * len(self.lines) + (2 if self.lines else 0)


class Drawing(Struct, kw_only=True):
    width: float
    height: float
    box_width: int
    boxes: list[Box]
    arrows: list[str]
    tensors_left_out: int


class _Step(Struct):
    """One definition of a tensor: by a node, as an input, or by nothing in a graph that is wired wrongly."""

    tensor: int
    node: int | None = None
    input: int | None = None
    parent: int | None = None


def _steps(graph: Graph) -> list[_Step]:
    steps = [_Step(entry.tensor, input=index) for index, entry in enumerate(graph.inputs)]
    latest = {step.tensor: at for at, step in enumerate(steps)}
    for index, node in enumerate(graph.nodes):
        if node.source not in latest:
            latest[node.source] = len(steps)
            steps.append(_Step(node.source))
        steps.append(_Step(node.result, node=index, parent=latest[node.source]))
        latest[node.result] = len(steps) - 1
    return steps + [_Step(tensor) for tensor in range(len(graph.tensors)) if tensor not in latest]


def _chosen(steps: list[_Step], wrong: Collection[int]) -> list[int]:
    """Of a large graph, what leads to the first wrong output comes first."""
    path = []
    at = next((at for at, step in enumerate(steps) if step.tensor in wrong), None)
    while at is not None:
        path.append(at)
        at = steps[at].parent
    candidates = dict.fromkeys(chain(path, range(min(len(steps), _MOST_STEPS))))
    return sorted(islice(candidates, _MOST_STEPS))


def _end_text(value: int) -> str:
    for offset, suffix in (0, ""), (1, "-1"):
        power = abs(value + offset)
        if power >= 1 << 24 and power.bit_count() == 1:
            return f"{'-' if value < 0 else ''}2^{power.bit_length() - 1}{suffix}"
    return str(value)


def _span_text(span: Span) -> str:
    return f"[{_end_text(span[0])}, {_end_text(span[1])}]"


def _wrapped(lines: list[str]) -> list[str]:
    # Breaks only after commas, so that a name stays with its value.
    glued = [line.replace(" ", "\0").replace(",\0", ", ") for line in lines]
    parts = [textwrap.wrap(line, _LINE_CHARACTERS, max_lines=_LINES_EACH, placeholder=" \u2026") for line in glued]
    return [line.replace("\0", " ") for line in chain.from_iterable(parts)]


def _node_box(graph: Graph, index: int, source_is_drawn: bool) -> Box:
    node = graph.nodes[index]
    lines = node.op.describe()
    source = [] if source_is_drawn else [f"reads t{node.source}, which is not drawn"]
    if node.other_sources:
        source = ["reads " + ", ".join(f"t{tensor}" for tensor in node.sources)]
    # A line for each parameter, so that a long list does not push out those after it.
    split = [part for line in lines for part in re.split(r", (?=(?:multiplier|shift|post|rounding) )", line)]
    return Box("node", node.op.name, f"node {index}", _wrapped(source + split), "\n".join(lines))


def _tensor_box(graph: Graph, step: _Step, intervals: Mapping[int, Span], wrong: Collection[int]) -> Box:
    spec, kind, tags = graph.tensors[step.tensor], "tensor", []
    lines = [plural(spec.channels, "channel")]
    if step.input is not None:
        tags.append(f"input {step.input}")
        entry = graph.inputs[step.input]
        if entry.max_h or entry.max_w:
            lines[0] += f", at most {entry.max_h or 'any'} x {entry.max_w or 'any'}"
    if step.tensor in graph.outputs:
        kind = "wrong" if step.tensor in wrong else "output"
        tags.append(f"output {graph.outputs.index(step.tensor)}" + (" differs" if kind == "wrong" else ""))
    if step.input is None and step.node is None:
        kind, tags = "undefined", [*tags, "not defined"]
    if spec.check:
        lines.append(f"{spec.check.name} {_span_text(spec.check.span)}")
    if step.tensor in intervals:
        lines.append(f"interval {_span_text(intervals[step.tensor])}")
    return Box(kind, f"t{step.tensor}", ", ".join(tags), _wrapped(lines))


def _arrow(start: Box, end: Box, box_width: int) -> str:
    x, to_x = start.x + box_width / 2, end.x + box_width / 2
    bend = f"V{end.y - _ARROW:g}H{to_x:g}" if x != to_x else ""
    return f"M{x:g} {start.y + start.height:g}{bend}V{end.y - 1:g}m-4 -6l4 6l4 -6"


def draw(graph: Graph, intervals: Mapping[int, Span], wrong: Collection[int]) -> Drawing:
    """`wrong` holds the ids of the output tensors to mark."""
    steps = _steps(graph)
    boxes: list[Box] = []
    children: dict[int | None, list[int]] = {}
    tensor_boxes: dict[int | None, int] = {}

    def add(box: Box, parent: int | None) -> int:
        children.setdefault(parent, []).append(len(boxes))
        boxes.append(box)
        return len(boxes) - 1

    for at in _chosen(steps, wrong):
        step, above = steps[at], tensor_boxes.get(steps[at].parent)
        if step.node is not None:
            above = add(_node_box(graph, step.node, above is not None), above)
        tensor_boxes[at] = add(_tensor_box(graph, step, intervals, wrong), above)

    longest = max(len(line) for box in boxes for line in (f"{box.title}    {box.tag}", *box.lines))
    box_width = longest * _CHARACTER_WIDTH + 2 * _PADDING
    pitch, free_columns = box_width + _COLUMN_GAP, count()

    def place(index: int, y: float) -> float:
        box, below = boxes[index], children.get(index, [])
        xs = [place(child, y + box.height + (_FORK if len(below) > 1 else _ARROW)) for child in below]
        # The middle of a wide fan-out would be scrolled out of sight.
        box.x = min((xs[0] + xs[-1]) / 2, xs[0] + 2 * pitch) if xs else 2 + next(free_columns) * pitch
        box.y = y
        return box.x

    for root in children[None]:
        place(root, 2)
    links = [(parent, child) for parent, below in children.items() for child in below]
    return Drawing(
        width=max(box.x for box in boxes) + box_width + 2,
        height=max(box.y + box.height for box in boxes) + 2,
        box_width=box_width,
        boxes=boxes,
        arrows=[_arrow(boxes[parent], boxes[child], box_width) for parent, child in links if parent is not None],
        tensors_left_out=len(steps) - len(tensor_boxes),
    )
