"""Chooses the tour: the vectors of the boundary families that a Hypothesis run meets first, each of them once.

They are those that `whgfuzz distill` keeps. Ones that only compute values are packed side by side.
"""

import subprocess
import sys
import tempfile
import textwrap
from hashlib import sha256
from pathlib import Path

import click

import whgfuzz
from devkit.implementations import fails, visible_faults, with_faults
from whgfuzz._core.scope import EVERYTHING
from whgfuzz._core.vector import case_in, size_of
from whgfuzz._generate.batches import chosen_families
from whgfuzz_oracle.solve import solve
from whgfuzz_strategies.bundles import can_ride, side_by_side
from whgfuzz_strategies.choices import SeededChoices
from whgfuzz_strategies.families import tour

_MOST_PARTS, _MOST_SIZE = 8, 4000


def distilled_cases():
    with tempfile.TemporaryDirectory() as work:
        for words in ["generate", "--count", "0", "-o", "all"], ["distill", "all", "-o", "few"]:
            subprocess.run([sys.executable, "-m", "whgfuzz", *words], cwd=work, check=True, stdout=subprocess.DEVNULL)
        return {case_in(vector) for vector in whgfuzz.read_vectors(Path(work, "few"))}


def solutions_by_place(wanted):
    found = {}
    for family in chosen_families(EVERYTHING):
        for index, plan in enumerate(family.plans):
            for position, case in enumerate(plan.build(SeededChoices(0, family.name, index))):
                if matches := wanted & {case, type(case)(case.graph)}:
                    wanted = wanted - matches
                    found[family.name, index, position] = solve(case)
    return found


def packed(solutions):
    """Each stop has parts of one profile, and of as many families as can be."""
    for profiles in ("acc32", "acc64"), ("acc64",):
        places = [place for place, one in solutions.items() if can_ride(one) and one.answer.profiles == profiles]
        yield from ((place,) for place in places if size_of(solutions[place].case) > _MOST_SIZE)
        small = [place for place in places if size_of(solutions[place].case) <= _MOST_SIZE]
        count = -(-len(small) // _MOST_PARTS)
        yield from (tuple(small[start::count]) for start in range(count))


def exposed_at(stop, solutions, loads):
    first, *riders = [solutions[place] for place in stop]
    case = side_by_side(first, riders) if riders else first.case
    vector = whgfuzz.make_vector(case.graph, *case.decodes)
    return {name for name, load in loads.items() if fails(load, vector)}


def decks_of(solutions):
    loads = {name: with_faults(name) for name in visible_faults()}
    bundles = list(packed(solutions))
    for stop in bundles:
        loads = {name: loads[name] for name in loads.keys() - exposed_at(stop, solutions, loads)}
    exposures = {(place,): exposed_at((place,), solutions, loads) for place in solutions}
    lacking, needed = set(loads), []
    while gain := exposures[best := max(exposures, key=lambda stop: len(exposures[stop] & lacking))] & lacking:
        needed.append(best)
        lacking -= gain
    # A part that is outside acc32 for one reason alone says nothing of that reason beside others that are outside.
    alone = [place for place, one in solutions.items() if not can_ride(one) or len(one.bounds.acc32_misses) == 1]
    rest = [(place,) for place in alone if (place,) not in needed]
    return [bundles, needed, rest], lacking


def digest_of(decks):
    families = {family.name: family for family in chosen_families(EVERYTHING)}
    plans = [families[name].plans[index] for deck in decks for stop in deck for name, index, _ in stop]
    # Other arguments print with addresses, or in an order that varies.
    words = [(plan.builder.__name__, [one for one in plan.arguments if isinstance(one, int | str)]) for plan in plans]
    return sha256(repr(words).encode()).hexdigest()[:16]


@click.command(help=__doc__)
def main() -> None:
    decks, lacking = decks_of(solutions_by_place(distilled_cases()))
    lines = ['"""Written by `python -m devkit.choose_tour`."""', ""]
    lines += [f'PLANS_DIGEST = "{digest_of(decks)}"', ""]
    lines += ["# A deck has stops and a stop has parts. A part is a family, a plan in it and a case of that."]
    lines += ["DECKS: tuple[tuple[tuple[tuple[str, int, int], ...], ...], ...] = ("]
    for deck in decks:
        text = ", ".join(repr(stop).replace("'", '"') for stop in deck).replace('", ', '",~') + ","
        lines += ["    (", textwrap.fill(text, 120, initial_indent=" " * 8, subsequent_indent=" " * 8), "    ),"]
    Path(tour.__file__).write_text("\n".join([*lines, ")  # fmt: skip", ""]).replace("~", " "))
    click.echo(f"decks of {[len(deck) for deck in decks]} stops; faults not exposed: {sorted(lacking)}")


if __name__ == "__main__":
    main()
