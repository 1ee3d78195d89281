"""Why steered cases keep missing their aim."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product

from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import Case

from ..quantities import Facts
from ..space import Space


def _unmet_in(case: Case, space: Space) -> Iterator[str]:
    solution = solve(Case(case.graph), spec=space.spec)
    if (graph := solution.graph) is None:
        return
    if solution.load_refusal:
        yield f"such graphs are refused at load ({solution.load_refusal.condition})"
    facts = Facts(graph, case.decodes, solution.bounds)
    for step, node in product(space.aim.domain, graph.nodes):
        if condition := step.broken_by(facts, node):
            yield f"{condition} of the domain could not be met along with the rest"
    for step in space.aim.match.steps if space.aim.match else ():
        nodes = [node for node in graph.nodes if step.is_about(type(node.op))]
        unmet = [[one for one in step.conditions if not any(one.outcomes(facts, node))] for node in nodes]
        yield from (
            f"{condition} could not be met along with the rest" for condition in min(unmet, key=len, default=[])
        )


def why_none_passes(misses: Iterable[Case | str], space: Space) -> str | None:
    """The commonest cause. A miss is a case that was built, or why none could be."""
    causes: Counter[str] = Counter()
    for miss in misses if space.aim else ():
        causes.update([miss] if isinstance(miss, str) else set(_unmet_in(miss, space)))
    return max(sorted(causes), key=causes.__getitem__, default=None)
