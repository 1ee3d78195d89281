"""Oracle against checker, on generated vectors and on graphs with mutated bytes.

Any disagreement, and any exception but a refusal or a limit error, ends the run.
"""

from __future__ import annotations

from collections import Counter

import click

from whgfuzz._core.agreement import agree
from whgfuzz._fuzz.mutation import mutated_bytes
from whgfuzz_oracle.codec import encode
from whgfuzz_oracle.errors import LimitExceeded
from whgfuzz_oracle.leaning import open_rules
from whgfuzz_oracle.values import Case, Limits
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.random_graphs import random_case
from whgfuzz_strategies.space import Space, narrowed

_CHEAP = Limits(multiply_adds=100_000, elements=1 << 20)


def _outcome(case: Case, limits: Limits) -> str:
    solution = agree(case, limits)
    open_rules(solution)
    if solution.graph is not None and encode(solution.graph) != case.graph:
        raise AssertionError(f"the codec does not round-trip {case.graph.hex()}")
    return solution.load_refusal.condition if solution.load_refusal else "ok"


def _case(c: SeededChoices) -> Case:
    return random_case(c, narrowed(c, Space()) if c.chance(0.5) else Space())


def generated(count: int, seed: int) -> Counter[str]:
    return Counter(_outcome(_case(SeededChoices(seed, "generated", index)), Limits()) for index in range(count))


def mutated(count: int, seed: int) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for index in range(count):
        c = SeededChoices(seed, "mutated", index)
        case = _case(c)
        data = mutated_bytes(c, case.graph)
        try:
            outcomes[_outcome(Case(data, case.decodes), _CHEAP)] += 1
        except LimitExceeded:
            outcomes[_outcome(Case(data), _CHEAP) + ", too costly to decode"] += 1
    return outcomes


@click.command(help=__doc__)
@click.option("--count", default=200_000)
@click.option("--seed", default=0)
def main(count: int, seed: int) -> None:
    for name, run in ("generated", generated), ("mutated", mutated):
        outcomes = run(count, seed)
        loading = {outcome: number for outcome, number in outcomes.items() if outcome.startswith("ok")}
        click.echo(f"{name}: {outcomes.total():,} agree; {loading}; {len(outcomes) - len(loading)} kinds of refusal")


if __name__ == "__main__":
    main()
