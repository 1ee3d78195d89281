"""Measures triggers and grouping by experiment."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

import click

from benchmarks.optimised import exposures
from devkit.bug_sets import NAMES, bug_set
from devkit.gated import Gate, Gated, holds
from devkit.random_gates import USUAL_SIZES, conv_case, fields_in, random_gates
from whgfuzz._core.outcomes import Verdict
from whgfuzz._core.scope import EVERYTHING
from whgfuzz._core.trial import Trial
from whgfuzz._faults.registry import CATALOGUE
from whgfuzz._files.entries import entry_to_try
from whgfuzz._files.triggers import Trigger
from whgfuzz._shrink.engine import Shrinker
from whgfuzz._shrink.triggers.measuring import find_trigger
from whgfuzz._shrink.triggers.meeting import Suspect
from whgfuzz._targets.truth import Truth
from whgfuzz._targets.verdicts import Judge
from whgfuzz_oracle.solve import solve
from whgfuzz_oracle.values import DEFAULT_LIMITS

WHGFUZZ = [sys.executable, "-m", "whgfuzz"]


def fuzz(folder: Path, target: Sequence[object], *options: object, bugs: Sequence[str] = ()) -> dict[str, Any]:
    command = [*WHGFUZZ, "fuzz", "-o", folder, "--json", folder / "report.json", *options, "--", *target]
    environment = os.environ | {"WHG_BUGS": ",".join(bugs)}
    run = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if run.returncode > 1:
        raise click.ClickException(f"fuzz exited with {run.returncode}:\n{run.stdout}{run.stderr}")
    return json.loads((folder / "report.json").read_text())


def sizes_near(random: Random, repro: Mapping[str, int]) -> dict[str, int]:
    """One to three of them change, by a little or to any usual value."""
    sizes = {name: repro[{"height": "in_height", "width": "in_width"}.get(name, name)] for name in USUAL_SIZES}
    for name in random.sample(list(USUAL_SIZES), random.randint(1, 3)):
        near = max(sizes[name] + random.choice((-2, -1, 1, 2, 3)), USUAL_SIZES[name][0])
        sizes[name] = near if random.random() < 0.5 and name != "rounding" else random.choice(USUAL_SIZES[name])
    return sizes


def is_named(gate: Gate, trigger: Trigger) -> bool:
    name, sign, value = gate
    return any(
        one.quantity == name and value == (one.least if sign == ">=" else one.most) for one in trigger.conditions
    )


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--seed", default=0, show_default=True)
@click.option("--faults", default=40, show_default=True)
def accuracy(seed: int, faults: int) -> None:
    """Shrinks a failure of each of some faults behind random conditions, and holds its trigger against new cases."""
    random, right, named, calls = Random(seed), [], [], []
    for _ in range(faults):
        start, gates = random_gates(random)
        target = Gated([{"op": "conv", "when": gates}])

        def test(trial: Trial, target: Gated = target) -> Verdict:
            return Judge().compare(entry_to_try(trial, ""), target.answer(trial.case))

        where = Truth(), EVERYTHING, DEFAULT_LIMITS
        trial = Truth().expect(start, *where[1:])
        shrinker = Shrinker(trial, test(trial), test, *where, 60)
        shrinker.run()
        trigger = find_trigger(shrinker.best, shrinker.verdict, test, *where, 60).trigger
        cases = [conv_case(random, sizes_near(random, fields_in(shrinker.best.case))) for _ in range(100)]
        right.append(
            mean(
                Suspect(solve(case)).meets(trigger) == all(holds(gate, fields_in(case)) for gate in gates)
                for case in cases
            )
        )
        thresholds = [is_named(gate, trigger) for gate in gates if gate[1] in ("<=", ">=")]
        named += [all(thresholds)] if thresholds else []
        calls.append(trigger.target_calls)
        click.echo(
            f"{right[-1]:4.0%} {'' if all(thresholds) else 'not named '}{gates}: {', '.join(trigger.fails_when)}"
        )
    click.echo(
        f"predicted {mean(right):.1%}; thresholds named in {sum(named)} of {len(named)}; "
        f"median calls {median(calls):.0f}"
    )


@main.command()
@click.argument("example", type=click.Choice([name for name in NAMES if name not in ("catalogue", "dialect")]))
@click.option("--seed", default=0, show_default=True)
@click.option("--rounds", default=20, show_default=True)
@click.option("--time", "seconds", default=45.0, show_default=True)
@click.option("--build", "folder", type=click.Path(path_type=Path), help="By default build/EXAMPLE-faults.")
def five(example: str, seed: int, rounds: int, seconds: float, folder: Path | None) -> None:
    """Five bugs at once that the catalogue does not know, from one of the sets in devkit/."""
    random, good = Random(seed), 0
    target, names, *_ = bug_set(example, (folder or Path(f"build/{example}-faults")).resolve())
    if example == "optimised":
        # The others are too narrow to be met in every round.
        names = sorted(exposures(Path("generated"), names))
    for number in range(rounds):
        bugs = random.sample(names, 5)
        with tempfile.TemporaryDirectory() as temporary:
            report = fuzz(Path(temporary), target, "--seed", rounds * seed + number, "--time", seconds, bugs=bugs)
            replay = [*WHGFUZZ, "run", f"{temporary}/findings", "--", *target]
            runs = {
                bug: subprocess.run(replay, capture_output=True, env=os.environ | {"WHG_BUGS": bug}) for bug in bugs
            }
        findings, missed = report["findings"], [bug for bug, run in runs.items() if run.returncode != 1]
        click.echo(
            f"{len(findings)} findings in {report['seconds']:.0f} s for {', '.join(bugs)}; "
            f"missed: {', '.join(missed) or 'none'}"
        )
        if len(findings) in (5, 6) and not missed:
            good += 1
            continue
        for trigger in filter(None, (finding["trigger"] for finding in findings)):
            click.echo(f"    {', '.join(trigger['fails_when'])}")
    click.echo(f"five or six findings that cover all five: {good} of {rounds}")


@main.command()
@click.option("--seed", default=0, show_default=True)
@click.option("--accepted", default=10, show_default=True, help="How many faults to accept, one at a time.")
@click.option("--others", default=3, show_default=True, help="How many to add to each, all of its own kind.")
@click.option("--count", default=2500, show_default=True, help="Vectors in each run.")
def pairs(seed: int, accepted: int, others: int, count: int) -> None:
    """Accepts one catalogued fault as known, and fuzzes it again alone and with another."""
    random, tally = Random(seed), Counter[str]()
    usable = [fault for fault in CATALOGUE.values() if not fault.needs_history]
    for known in random.sample(usable, accepted):
        with tempfile.TemporaryDirectory() as temporary:

            def report(run: int, *faults: str, options: Sequence[object], work: str = temporary) -> dict[str, Any]:
                target, folder = [*WHGFUZZ, "serve", "--fault", ",".join(faults)], Path(tempfile.mkdtemp(dir=work))
                return fuzz(folder, target, "--seed", run, "--count", count, *options)

            listed, first = ("--known-failures", Path(temporary, "known.json")), ("--max-findings", 1)
            if not report(0, known.name, options=(*listed, "--update-known-failures"))["findings"]:
                continue
            results = {"alone": "exit 0" if report(1, known.name, options=listed)["ok"] else "exit 1"}
            alike = [fault.name for fault in usable if fault.kind == known.kind and fault is not known]
            for run, other in enumerate(random.sample(alike, min(others, len(alike))), 2):
                results[other] = "exit 1"
                if report(run, known.name, other, options=(*listed, *first))["ok"]:
                    is_met = report(run, other, options=(*first, "--shrink-time", 0.01))["findings"]
                    results[other] = "hidden" if is_met else "not met"
        tally.update(f"{'alone' if name == 'alone' else 'with another'}: {result}" for name, result in results.items())
        click.echo(f"{known.name}: {results}")
    click.echo("\n".join(f"{count} {name}" for name, count in sorted(tally.items())))


if __name__ == "__main__":
    main()
