"""Patterns of operators: chains of nodes in which each feeds the next."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from msgspec import Struct

from whgfuzz_oracle.field_types import Block, Width
from whgfuzz_oracle.graph import Graph, Node
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.ops import Conv
from whgfuzz_oracle.requant import Requant
from whgfuzz_oracle.spec import BUILT_IN, Spec

Condition: TypeAlias = Callable[[Graph, Node], bool]
Match: TypeAlias = tuple[int, ...]
_Value: TypeAlias = int | str


class Step(Struct, frozen=True):
    """With no `kinds`, any operator will do."""

    kinds: tuple[type[Operator], ...]
    conditions: tuple[Condition, ...] = ()

    def accepts(self, graph: Graph, node: Node) -> bool:
        if self.kinds and type(node.op) not in self.kinds:
            return False
        return all(condition(graph, node) for condition in self.conditions)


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
                is_fed = not chain or graph.nodes[chain[-1]].result in node.sources
                if is_fed and self.steps[len(chain)].accepts(graph, node):
                    yield from extend((*chain, index))

        return extend(())


def _word_values(graph: Graph, node: Node, field: str) -> Sequence[str]:
    if field == "check":
        check = graph.tensors[node.result].check
        return [check.name if check else "none"]
    if field == "output":
        return ["yes" if node.result in graph.outputs else "no"]
    return ["pre" if block.pre else "post" if block.post else "none" for block in node.op.blocks().values()]


def _block_values(block: Requant, field: str) -> tuple[int, ...]:
    numbers = {"rounding": (block.rounding,), "shift": block.shifts, "multiplier": block.multipliers or (1,)}
    return numbers.get(field, ())


def _number_values(graph: Graph, node: Node, field: str) -> Sequence[int]:
    """Empty when the operator has no such field."""
    op, result = node.op, graph.tensors[node.result]
    if field == "channels":
        return (result.channels,)
    if field == "in_channels":
        return tuple(graph.tensors[source].channels for source in node.sources)
    if field == "sources":
        return (len(node.sources),)
    if field == "readers":
        return (sum(node.result in other.sources for other in graph.nodes),)
    if isinstance(op, Conv) and field in _CONV_AXES:
        name, _, axis = field.partition("_")
        return (getattr(op, name)["hw".index(axis)],)
    value = getattr(op, field) if field in op.__struct_fields__ else None
    own = value if isinstance(value, tuple) else (value,) if isinstance(value, int) else ()
    return *own, *[value for block in op.blocks().values() for value in _block_values(block, field)]


_WORDS = {"check": ("none", "clamp", "require"), "bias": ("none", "pre", "post"), "output": ("yes", "no")}
_CONV_AXES = tuple(f"{name}_{axis}" for name in ("kernel", "stride", "pad") for axis in "hw")
_COMMON_NUMBERS = (
    "channels", "in_channels", "readers", "sources", "rounding", "shift", "multiplier", "groups",
    "kernel", "stride", "pad", *_CONV_AXES,
)  # fmt: skip
_COMPARISONS: dict[str, Callable[..., bool]] = {
    "=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_STEP = re.compile(r"\s*([\w|*\s]+?)\s*(?:\[(.*)\])?\s*")
_CONDITION = re.compile(r"\s*(\w+)\s*(!=|<=|>=|=|<|>)\s*(-?\w+)\s*")


def _number_fields(spec: Spec) -> list[str]:
    declared = [one for kind in spec.kinds.values() for one in kind.fields() if not isinstance(one.type, Block | Width)]
    return list(dict.fromkeys([*_COMMON_NUMBERS, *[one.name for one in declared if one.name]]))


def _parse_condition(text: str, numbers: Sequence[str]) -> Condition:
    found = _CONDITION.fullmatch(text)
    if not found:
        raise ValueError(f"{text.strip()!r} is not a condition such as groups>1")
    field, sign, word = found.groups()
    wanted: _Value = word
    # A spec's operator may have a field of the same name as one that takes words.
    if field in _WORDS and (field not in numbers or word in _WORDS[field]):
        if word not in _WORDS[field] or sign not in ("=", "!="):
            raise ValueError(f"{field} takes = or != and one of {', '.join(_WORDS[field])}")
    elif field not in numbers:
        raise ValueError(f"unknown field {field!r}; the fields are {', '.join([*_WORDS, *numbers])}")
    elif not re.fullmatch(r"-?[0-9]{1,40}", word):
        raise ValueError(f"{field} is compared with an integer, not {word!r}")
    else:
        wanted = int(word)
    compare = _COMPARISONS[sign]

    values_of = _word_values if isinstance(wanted, str) else _number_values
    return lambda graph, node: any(compare(value, wanted) for value in values_of(graph, node, field))


def pattern(text: str, spec: Spec = BUILT_IN) -> Pattern:
    """Reads a pattern such as `conv[groups>1] -> conv -> *`. Raises ValueError with the cause."""
    steps = []
    for part in text.split("->"):
        found = _STEP.fullmatch(part)
        if not found:
            raise ValueError(f"{part.strip()!r} is not an operator with optional conditions, such as conv[groups>1]")
        names = () if found[1] == "*" else tuple(name.strip() for name in found[1].split("|"))
        if unknown := set(names) - set(spec.names):
            raise ValueError(f"unknown operator {min(unknown)!r}; the operators are {', '.join(spec.names)}")
        conditions = [_parse_condition(text, _number_fields(spec)) for text in found[2].split(",")] if found[2] else []
        steps.append(Step(tuple(spec.kinds[name] for name in names), tuple(conditions)))
    return Pattern(text, tuple(steps))
