"""Changing equal nodes together, since a failure may need them to stay equal."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.rewriting import Editor, Program, Rewritten

from .subject import Candidate, Subject


def _changes(old: Operator, new: Operator) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in old.__struct_fields__}
    return {name: (before, after) for name, (before, after) in pairs.items() if before != after}


def _in_step(old: Graph, new: Graph) -> Graph | None:
    """The new graph, with a change to one node also made in each node that had the same values there."""
    changed = [(one.op, other.op) for one, other in zip(old.nodes, new.nodes) if one.op != other.op]
    if len(old.nodes) != len(new.nodes) or len(changed) != 1:
        return None
    ((before, after),) = changed
    if type(before) is not type(after):
        return None
    changes, nodes = _changes(before, after), []
    for node in new.nodes:
        is_alike = type(node.op) is type(before) and all(
            getattr(node.op, name) == value for name, (value, _) in changes.items()
        )
        nodes.append(
            replace(node, op=replace(node.op, **{name: value for name, (_, value) in changes.items()}))
            if is_alike
            else node
        )
    return None if tuple(nodes) == new.nodes else replace(new, nodes=tuple(nodes))


def with_twins_in_step(subject: Subject, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Each candidate, after its version for the twins if it has one."""
    has_twins = len({type(node.op) for node in subject.graph.nodes}) < len(subject.graph.nodes)
    for candidate in candidates:
        if has_twins and not isinstance(candidate, Case):
            program = candidate.finish() if isinstance(candidate, Editor) else candidate.program
            if graph := _in_step(subject.graph, program.graph):
                yield Rewritten(Program(graph, program.decodes), "change equal nodes together")
        yield candidate
