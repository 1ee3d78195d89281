"""Measures the documented Hypothesis test: the faults that it finds, where it shrinks to, and how it reports."""

from __future__ import annotations

import re
import statistics
import time
import warnings
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path
from random import Random

import click
from hypothesis import given, seed, settings

import whgfuzz
from devkit.dialect_faults import FAULTS as DIALECT_FAULTS
from devkit.implementations import dialect_with_fault, fails, visible_faults, with_faults
from devkit.plain_faults import HELD_OUT, PLAIN
from whgfuzz import Vector, assert_conforms, strategies
from whgfuzz._core.scope import Scope
from whgfuzz._core.vector import case_in, size_of
from whgfuzz._faults import CATALOGUE
from whgfuzz._hypothesis.failures import ask
from whgfuzz._shrink.engine import Shrinker
from whgfuzz._targets.specs import spec_from
from whgfuzz._targets.truth import Truth
from whgfuzz.spec import ComputedOnce, load_spec
from whgfuzz_oracle.layout import outline
from whgfuzz_oracle.values import DEFAULT_LIMITS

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


def failures_of(load, number: int, examples: int, spec=None) -> tuple[list[BaseException], list[Vector]]:
    """What one run reports, and the vectors that failed on the way. The last of those is the final example."""
    failing = []

    def body(vector: Vector) -> None:
        failing.append(vector)
        assert_conforms(load, vector, spec=spec)
        failing.pop()

    try:
        documented_test(body, number, examples, spec)
    except BaseExceptionGroup as group:
        return list(group.exceptions), failing
    except Exception as error:
        return [error], failing
    return [], failing


def shown_in(error: BaseException) -> Vector:
    text = "\n".join([str(error), *getattr(error, "__notes__", ())])
    (vector,) = eval(re.search(r"^@example(.*)$", text, re.MULTILINE)[1][:-1] + ",)", {"whgfuzz": whgfuzz})
    return vector


def size_by_the_command_line(load, vector: Vector, spec) -> int:
    """`whgfuzz shrink`'s shrinker, in this process."""
    scope, test = Scope(spec=spec_from(spec)), partial(ask, load, False)
    trial = Truth().expect(case_in(vector), scope, DEFAULT_LIMITS)
    shrinker = Shrinker(trial, test(trial), test, Truth(), scope, DEFAULT_LIMITS, 60)
    shrinker.run()
    return size_of(shrinker.best.case)


@main.command()
@click.argument("names", nargs=-1)
@click.option("--seeds", default=3)
@click.option("--dialect", is_flag=True, help="The names are those of the example dialect's faults.")
def shrinking(names: tuple[str, ...], seeds: int, dialect: bool) -> None:
    """For each fault alone: where Hypothesis ends and what the message shows, beside the command line."""
    click.echo("| fault | failures | first | final | message | command line | seconds |\n|---|---|---|---|---|---|---|")
    spec, rows = load_spec(DIALECT) if dialect else None, []
    for name, number in product(names or PLAIN, range(seeds)):
        load, began = dialect_with_fault(name) if dialect else with_faults(name), time.process_time()
        errors, failing = failures_of(load, number, 300, spec)
        seconds = time.process_time() - began
        if not errors:
            click.echo(f"| {name} | not found |")
            continue
        first, final = size_of(case_in(failing[0])), size_of(case_in(failing[-1]))
        shown, best = size_of(case_in(shown_in(errors[-1]))), size_by_the_command_line(load, failing[0], spec)
        rows.append((final / first, final / max(best, 1), shown <= best, seconds, len(errors) == 1))
        click.echo(f"| {name} | {len(errors)} | {first} | {final} | {shown} | {best} | {seconds:.1f} |")
    growths, ratios, as_small, times, single = zip(*rows)
    click.echo(
        f"\nof {len(rows)} runs: final over first, at most {max(growths):.2f}; final over the command line's, median "
        f"{statistics.median(ratios):.2f}; message as small as the command line's, {sum(as_small)}; one failure, "
        f"{sum(single)}; seconds, median {statistics.median(times):.1f} and most {max(times):.1f}"
    )


@main.command()
@click.option("--seeds", default=8)
def several(seeds: int) -> None:
    """Four of the plain faults at once, each in another place: how many the failures of one run show."""
    for number in range(seeds):
        names, began = Random(number).sample([name for name in PLAIN if name != "EvenTiesUp"], 4), time.process_time()
        errors, _ = failures_of(with_faults(*names), number, 300)
        shown = [name for name in names if any(fails(with_faults(name), shown_in(error)) for error in errors)]
        missed, seconds = sorted(set(names) - set(shown)), time.process_time() - began
        click.echo(f"{len(errors)} failures show {len(shown)} of 4 in {seconds:.0f} s; missed: {missed or 'none'}")


if __name__ == "__main__":
    main()
