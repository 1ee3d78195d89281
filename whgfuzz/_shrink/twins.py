"""Changing equal nodes together, since a failure may need them to stay equal."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.values import Case
from whgfuzz_strategies.rewriting import Editor, Program, Rewritten

from .subject import Candidate, Subject


def _following(value: Any, before: Any, after: Any) -> Any:
    """The value after the same change, wherever it was the same. Lists may be so in only some places."""
    if value == before:
        return after
    if all(isinstance(one, tuple) for one in (value, before, after)) and len(value) == len(before) == len(after):
        return tuple([new if mine == old else mine for mine, old, new in zip(value, before, after)])
    return value


def _following_op(op: Operator, before: Operator, after: Operator) -> Operator:
    if type(op) is not type(before):
        return op
    names = [name for name in op.__struct_fields__ if getattr(before, name) != getattr(after, name)]
    changes = {name: _following(*[getattr(one, name) for one in (op, before, after)]) for name in names}
    # Fields that changed together may be tied to each other.
    return replace(op, **changes) if all(changes[name] != getattr(op, name) for name in names) else op


def _nodes_in_step(old: Graph, new: Graph) -> Graph:
    changed = [(one.op, other.op) for one, other in zip(old.nodes, new.nodes) if one.op != other.op]
    if len(changed) != 1 or type(changed[0][0]) is not type(changed[0][1]):
        return new
    nodes = [
        replace(node, op=_following_op(node.op, *changed[0])) if node.op == was.op else node
        for was, node in zip(old.nodes, new.nodes)
    ]
    return replace(new, nodes=tuple(nodes))


def _checks_in_step(old: Graph, new: Graph) -> Graph:
    results = [node.result for node in new.nodes]
    pairs = [(old.tensors[at].check, new.tensors[at].check) for at in results]
    changed = [(before, after) for before, after in pairs if before and before != after]
    if len(changed) != 1:
        return new
    ((before, after),), tensors = changed, list(new.tensors)
    for at in results:
        if (check := old.tensors[at].check) and type(check) is type(before) and (after or check == before):
            lo, hi = _following(check.span, before.span, after.span) if after else check.span
            tensors[at] = replace(tensors[at], check=after and replace(check, lo=min(lo, hi), hi=hi))
    return replace(new, tensors=tuple(tensors))


def _in_step(old: Graph, new: Graph) -> Graph | None:
    """The new graph, with a change to one node or check also made in each that had the same values there."""
    if len(old.nodes) != len(new.nodes) or len(old.tensors) != len(new.tensors):
        return None
    stepped = _checks_in_step(old, _nodes_in_step(old, new))
    return None if stepped == new else stepped


def with_twins_in_step(subject: Subject, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Each candidate, after its version for the twins if it has one."""
    has_twins = len({type(node.op) for node in subject.graph.nodes}) < len(subject.graph.nodes)
    for candidate in candidates:
        if has_twins and not isinstance(candidate, Case):
            program = candidate.finish() if isinstance(candidate, Editor) else candidate.program
            if graph := _in_step(subject.graph, program.graph):
                yield Rewritten(Program(graph, program.decodes), "change equal nodes together")
        yield candidate
