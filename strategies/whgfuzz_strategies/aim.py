"""What the user aims at: a pattern that each graph must hold, and a domain that every node must obey."""

from functools import lru_cache

from msgspec import Struct

from whgfuzz_oracle.graph import Graph
from whgfuzz_oracle.leaning import operators_of
from whgfuzz_oracle.operators import Operator
from whgfuzz_oracle.solve import Solution
from whgfuzz_oracle.spec import Spec

from .patterns import Pattern, Step, pattern
from .quantities import Facts, fields_of


class Aim(Struct, frozen=True):
    match: Pattern | None = None
    domain: tuple[Step, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.match or self.domain)

    def has_match(self, solution: Solution) -> bool:
        if self.match is None:
            return True
        return solution.graph is not None and any(self.match.matches(facts_of(solution, solution.graph)))

    def has_in_domain(self, solution: Solution) -> bool:
        """A node cannot be said to obey unless the load gets as far as its bounds."""
        if not self.domain:
            return True
        graph, bounds, kinds = solution.graph, solution.bounds, solution.spec.kinds
        if graph is None or bounds is None:
            names = operators_of(solution)
            return bool(names) and not any(name not in kinds or self.concerns(kinds[name]) for name in names)
        if any(self.concerns(type(node.op)) for node in graph.nodes[len(bounds.stages) :]):
            return False
        facts = facts_of(solution, graph)
        return not any(step.broken_by(facts, node) for step in self.domain for node in graph.nodes)

    def concerns(self, kind: type[Operator]) -> bool:
        return any(step.is_about(kind) for step in self.domain)


NO_AIM = Aim()


def facts_of(solution: Solution, graph: Graph) -> Facts:
    return Facts(graph, solution.case.decodes, solution.bounds)


def _domain_step(text: str, spec: Spec) -> Step:
    step, *more = pattern(text, spec).steps
    if more:
        raise ValueError("it is about single nodes, so it has no ->; give one for each operator")
    for one in step.conditions:
        if step.kinds and not any(one.field in fields_of(kind) for kind in step.kinds):
            raise ValueError(f"{step.kinds[0].name} has no field {one.field}")
    return step


@lru_cache(maxsize=16)
def aim_of(match: str | None, domain: tuple[str, ...], spec: Spec) -> Aim:
    """Raises ValueError with the cause."""
    where = "the pattern to match"
    try:
        chain = None if match is None else pattern(match, spec)
        where = "the domain"
        return Aim(chain, tuple(_domain_step(text, spec) for text in domain))
    except ValueError as error:
        raise ValueError(f"in {where}: {error}") from None
