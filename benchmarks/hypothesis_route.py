"""Measures the documented Hypothesis test: the faults that it finds, where it shrinks to, and how it reports."""

from __future__ import annotations

import statistics
import time
import warnings
from collections import Counter
from pathlib import Path

import click
from hypothesis import given, seed, settings

from devkit.dialect_faults import FAULTS as DIALECT_FAULTS
from devkit.implementations import dialect_with_fault, fails, visible_faults, with_faults
from devkit.plain_faults import HELD_OUT, PLAIN
from whgfuzz import Vector, strategies
from whgfuzz._faults import CATALOGUE
from whgfuzz.spec import ComputedOnce, load_spec
from whgfuzz_oracle.layout import outline

DIALECT = Path(__file__).parents[1] / "examples" / "dialect.py"


def documented_test(body, number: int, examples: int, spec=None) -> None:
    @seed(number)
    @settings(deadline=None, max_examples=examples, database=None)
    @given(strategies.vectors(spec=spec) | strategies.boundary_vectors(spec=spec))
    def test(vector):
        body(vector)

    test()


def exposed(name: str, load, vectors: list[Vector]) -> bool:
    operators = CATALOGUE[name].ops if name in CATALOGUE else ()
    return any(
        fails(load, vector)
        for vector in sorted(vectors, key=lambda vector: len(vector.graph))
        if not operators or vector.load != "ok" or not operators.isdisjoint(outline(vector.graph).operators)
    )


@click.group(help=__doc__)
def main() -> None:
    warnings.simplefilter("ignore", ComputedOnce)


@main.command()
@click.argument("sets", nargs=-1, type=click.Choice(["catalogue", "plain", "held-out", "dialect"]))
@click.option("--seeds", default=5)
@click.option("--examples", multiple=True, type=int, default=(100, 300, 1000))
@click.option("--missed", is_flag=True, help="Also name the faults that were missed, with the number of seeds.")
def finding(sets: tuple[str, ...], seeds: int, examples: tuple[int, ...], missed: bool) -> None:
    """The share of each set of faults that the examples of one run expose."""
    click.echo("| faults | examples | mean share found | least and most found | ms a draw |\n|---|---|---|---|---|")
    for title in sets or ("catalogue", "plain", "held-out", "dialect"):
        spec = load_spec(DIALECT) if title == "dialect" else None
        names = {"plain": PLAIN, "held-out": HELD_OUT, "dialect": DIALECT_FAULTS}.get(title) or visible_faults()
        loads = {name: dialect_with_fault(name) if spec else with_faults(name) for name in names}
        for count in examples:
            found, misses, seconds = [], Counter[str](), 0.0
            for number in range(seeds):
                vectors: list[Vector] = []
                began = time.process_time()
                documented_test(vectors.append, number, count, spec)
                seconds += time.process_time() - began
                lost = [name for name, load in loads.items() if not exposed(name, load, vectors)]
                found.append(len(names) - len(lost))
                misses.update(lost)
            share, each = statistics.mean(found) / len(names), 1000 * seconds / seeds / count
            click.echo(f"| {title}, {len(names)} | {count} | {share:.0%} | {min(found)} to {max(found)} | {each:.1f} |")
            if missed:
                click.echo(", ".join(f"{name} {times}" for name, times in misses.most_common()))


if __name__ == "__main__":
    main()
