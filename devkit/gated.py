"""A target whose bugs lie behind conditions that are given to it: `python devkit/gated.py JSON`.

    bugs       a list of {"op": NAME, "when": [[field, sign, value], ...]}, with =, >=, <=, or % and [modulus, rest]
    edges      report an edge for each condition that is reached and for each that holds, numbered from this
    constants  report the value of each condition that is reached

A field may be a product, as in_height*in_width is.
A bug adds to the last element of its node's result. It may name another "harm", or end the process with a "log".
The fields are worked out here, apart from whgfuzz's own.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from whgfuzz._core.vector import reply_line
from whgfuzz._files.fields import case as case_from
from whgfuzz._files.fields import parse_object
from whgfuzz_oracle.arrays import from_array, to_array
from whgfuzz_oracle.errors import Refusal
from whgfuzz_oracle.graph import Node
from whgfuzz_oracle.integers import Shape, Span, clip
from whgfuzz_oracle.model import LoadedGraph, checked, load
from whgfuzz_oracle.ops.conv import Conv
from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.values import MODEL_MISMATCH, OK, Answer, Case, Decode, Result, Tensor

Gate: TypeAlias = tuple[str, str, Any]


def _shifted(value: int, by: int) -> int:
    return value - by if value > 0 else value + by


_USUAL_HARM = "last element"
# The part of the result that is wrong, and what becomes of a value there.
HARMS: dict[str, tuple[Any, Callable[[int, int], int]]] = {
    _USUAL_HARM: (np.s_[-1:, -1:, -1:], _shifted),
    "first element": (np.s_[:1, :1, :1], _shifted),
    "every element": (np.s_[:], _shifted),
    "halved": (np.s_[:], lambda value, _: value // 2),
    "last column lost": (np.s_[:, :, -1:], lambda value, _: 0),
    "last channel lost": (np.s_[-1:], lambda value, _: 0),
}


def fields_at(node: Node, intervals: Mapping[int, Span], shapes: Sequence[Shape]) -> dict[str, int]:
    op = node.op
    found = dict(zip(("in_channels", "in_height", "in_width"), shapes[node.source]))
    found |= zip(("channels", "out_height", "out_width"), shapes[node.result])
    found |= zip(("source_min", "source_max"), intervals[node.source])
    found["source_range"] = found["source_max"] - found["source_min"]
    found |= {name: value for name in op.__struct_fields__ if isinstance(value := getattr(op, name), int)}
    for block in op.blocks().values():
        found |= {
            "rounding": block.rounding,
            "shift": max(block.shifts),
            "multiplier_max": max(block.multipliers or [1]),
        }
    if isinstance(op, Conv):
        for name in "kernel", "stride", "pad":
            found |= zip((f"{name}_h", f"{name}_w"), getattr(op, name))
        found |= {"terms": op.terms(), "weight_max": max(op.weights), "weight_min": min(op.weights)}
        found |= {
            "group_in_channels": found["in_channels"] // op.groups,
            "group_out_channels": op.out_channels // op.groups,
        }
    return found


def holds(gate: Gate, fields: Mapping[str, int]) -> bool:
    name, sign, wanted = gate
    value = prod(fields[factor] for factor in name.split("*"))
    if sign == "%":
        return value % wanted[0] == wanted[1]
    return {"=": value == wanted, ">=": value >= wanted, "<=": value <= wanted}[sign]


class Gated:
    def __init__(self, bugs: Sequence[dict[str, Any]], edges: int | None = None, constants: bool = False) -> None:
        self._bugs, self._first_edge, self._has_constants = bugs, edges, constants
        self._reached: set[tuple[str, int]] = set()
        self._reported: set[tuple[str, int]] = set()

    def _strikes(self, number: int, fields: Mapping[str, int]) -> bool:
        for depth, gate in enumerate(self._bugs[number]["when"]):
            if self._has_constants and gate[1] != "%":
                self._reached.add(("constants", gate[2] % (1 << 64)))
            self._reached.add(("edges", 100 * number + depth))
            if not holds(gate, fields):
                return False
        self._reached.add(("edges", 100 * number + 99))
        return True

    def _outputs(self, model: LoadedGraph, decode: Decode) -> tuple[Tensor, ...]:
        graph, shapes = model.graph, model.shapes(decode)
        values = model.checked_inputs([to_array(tensor) for tensor in decode.inputs])
        for index, node in enumerate(graph.nodes):
            result = checked(
                model.run_node(index, values, decode.scalars), graph.tensors[node.result].check, 0, "result"
            )
            fields, (lo, hi) = fields_at(node, model.bounds.intervals, shapes), model.bounds.intervals[node.result]
            struck = [
                at for at, bug in enumerate(self._bugs) if bug["op"] == node.op.name and self._strikes(at, fields)
            ]
            if logs := [self._bugs[at]["log"] for at in struck if "log" in self._bugs[at]]:
                sys.exit(logs[0])
            if struck:
                # Later nodes need their source within its interval.
                is_read, result = any(node.result in other.sources for other in graph.nodes), result.copy()
                part, spoil = HARMS[self._bugs[struck[0]].get("harm", _USUAL_HARM)]
                wrong = [spoil(int(value), 1 + sum(struck)) for value in result[part].flat]
                result[part].flat = [clip(value, (lo, hi)) for value in wrong] if is_read else wrong
            values[node.result] = result
        return tuple([from_array(values[tensor]) for tensor in graph.outputs])

    def answer(self, case: Case, spec: Spec = BUILT_IN) -> Answer:
        try:
            model = load(case.graph, spec)
        except Refusal:
            return Answer(MODEL_MISMATCH)
        results: list[Result] = []
        for decode in case.decodes:
            try:
                results.append(self._outputs(model, decode))
            except Refusal as refusal:
                results.append(refusal.code)
        return Answer(OK, model.profiles, tuple(results))

    def reply(self, line: bytes) -> bytes:
        request = parse_object(line)
        reply = reply_line(request["id"], self.answer(case_from(request)))
        if self._first_edge is None:
            return reply
        new, self._reported = self._reached - self._reported, set(self._reached)
        feedback = {
            "edges": [self._first_edge + value for key, value in new if key == "edges"],
            "constants": [str(value) for key, value in new if key == "constants"],
        }
        return reply[:-2] + b',"feedback":%b}\n' % json.dumps(feedback).encode()


def command_for(*bugs: dict[str, Any], **options: Any) -> list[str]:
    return [sys.executable, __file__, json.dumps({"bugs": bugs, **options})]


if __name__ == "__main__":
    target = Gated(**json.loads(sys.argv[1]))
    for line_read in sys.stdin.buffer:
        sys.stdout.buffer.write(target.reply(line_read))
        sys.stdout.buffer.flush()
