"""Patterns of operators: chains of nodes in which each feeds the next."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

from msgspec import Struct

from whgfuzz_oracle.graph import Graph, Node
from whgfuzz_oracle.ops import Conv, Rq
from whgfuzz_oracle.values import OPERATOR_NAMES

Condition: TypeAlias = Callable[[Graph, Node], bool]
Match: TypeAlias = tuple[int, ...]
_Value: TypeAlias = int | str


class Step(Struct, frozen=True):
    operators: tuple[str, ...]
    conditions: tuple[Condition, ...] = ()

    def accepts(self, graph: Graph, node: Node) -> bool:
        return node.op.name in self.operators and all(condition(graph, node) for condition in self.conditions)


class Pattern(Struct, frozen=True):
    text: str
    steps: tuple[Step, ...]

    def matches(self, graph: Graph) -> Iterator[Match]:
        """The node indices of each chain that fits."""

        def extend(chain: Match) -> Iterator[Match]:
            if len(chain) == len(self.steps):
                yield chain
                return
            for index in range(chain[-1] + 1 if chain else 0, len(graph.nodes)):
                node = graph.nodes[index]
                if (not chain or node.source == graph.nodes[chain[-1]].result) and self.steps[len(chain)].accepts(
                    graph, node
                ):
                    yield from extend((*chain, index))

        return extend(())


def _field_values(graph: Graph, node: Node, field: str) -> tuple[_Value, ...]:
    """Empty when the operator has no such field."""
    op, result = node.op, graph.tensors[node.result]
    if field == "check":
        return (result.check.name if result.check else "none",)
    if field in ("channels", "in_channels"):
        return (graph.tensors[node.result if field == "channels" else node.source].channels,)
    if field == "readers":
        return (sum(other.source == node.result for other in graph.nodes),)
    if field == "output":
        return ("yes" if node.result in graph.outputs else "no",)
    if isinstance(op, Conv | Rq):
        requant = op.requant
        if field == "bias":
            return ("pre" if requant.pre else "post" if requant.post else "none",)
        numbers = {"rounding": (requant.rounding,), "shift": requant.shifts, "multiplier": requant.multipliers or (1,)}
        if field in numbers:
            return numbers[field]
    name, _, axis = field.rpartition("_") if field.endswith(("_h", "_w")) else (field, "", "")
    value = getattr(op, name, ())
    values = value if isinstance(value, tuple) else (value,)
    return values[axis == "w" :][:1] if axis else values


_WORDS = {"check": ("none", "clamp", "require"), "bias": ("none", "pre", "post"), "output": ("yes", "no")}
_NUMBERS = (
    "channels", "in_channels", "readers", "rounding", "shift", "multiplier", "groups", "weights",
    *(name + axis for name in ("kernel", "stride", "pad") for axis in ("", "_h", "_w")),
    "step", "table", "in_frac", "out_frac", "alpha", "eps",
)  # fmt: skip
_COMPARISONS: dict[str, Callable[..., bool]] = {
    "=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_STEP = re.compile(r"\s*([\w|*\s]+?)\s*(?:\[(.*)\])?\s*")
_CONDITION = re.compile(r"\s*(\w+)\s*(!=|<=|>=|=|<|>)\s*(-?\w+)\s*")


def _parse_condition(text: str) -> Condition:
    found = _CONDITION.fullmatch(text)
    if not found:
        raise ValueError(f"{text.strip()!r} is not a condition such as groups>1")
    field, sign, word = found.groups()
    wanted: _Value = word
    if field in _WORDS:
        if word not in _WORDS[field] or sign not in ("=", "!="):
            raise ValueError(f"{field} takes = or != and one of {', '.join(_WORDS[field])}")
    elif field not in _NUMBERS:
        raise ValueError(f"unknown field {field!r}; the fields are {', '.join([*_WORDS, *_NUMBERS])}")
    elif not re.fullmatch(r"-?[0-9]{1,40}", word):
        raise ValueError(f"{field} is compared with an integer, not {word!r}")
    else:
        wanted = int(word)
    compare = _COMPARISONS[sign]
    return lambda graph, node: any(compare(value, wanted) for value in _field_values(graph, node, field))


def pattern(text: str) -> Pattern:
    """Reads a pattern such as `conv[groups>1] -> rq|elu -> *`. Raises ValueError with the cause."""
    steps = []
    for part in text.split("->"):
        found = _STEP.fullmatch(part)
        if not found:
            raise ValueError(f"{part.strip()!r} is not an operator with optional conditions, such as conv[groups>1]")
        names = OPERATOR_NAMES if found[1] == "*" else tuple(name.strip() for name in found[1].split("|"))
        if unknown := set(names) - set(OPERATOR_NAMES):
            raise ValueError(f"unknown operator {min(unknown)!r}; the operators are {', '.join(OPERATOR_NAMES)}")
        steps.append(Step(names, tuple(map(_parse_condition, found[2].split(","))) if found[2] else ()))
    return Pattern(text, tuple(steps))
