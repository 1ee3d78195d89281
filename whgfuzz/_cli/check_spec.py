"""`whgfuzz check-spec`."""

import sys
from pathlib import Path

import click

from whgfuzz_oracle.spec import Spec
from whgfuzz_oracle.values import Limits

from .._core.scope import Scope
from .._core.workers import open_executor
from .._files.spec_record import record_of
from .._generate.batches import Recipe
from .._generate.spec_check import COMPUTED, COMPUTED_ONCE, REFUSED_DECODES, REFUSED_LOADS, Counts, check_operators
from .._report.terminal import say, table
from . import options
from .exits import DIFFERENCES
from .specs import spec_for
from .verify import say_differences


def _say_operators(spec: Spec, counts: Counts) -> None:
    columns = COMPUTED, REFUSED_LOADS, REFUSED_DECODES, COMPUTED_ONCE
    rows = [
        (one.code, one.name, *[counts[one.name, column] if one.is_own else "" for column in columns])
        for one in spec.by_code.values()
    ]
    table(["op", "name", "decodes computed", *columns[1:]], rows)
    second = "The checker agrees wherever it answers." if spec.has_checker else "No checker has confirmed any of it."
    say(f"Each of its operators can be generated, round-trips and keeps within its bounds. {second}")


@click.command("check-spec")
@click.argument("file", type=options.FILE)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=options.PATH)
@options.checker_option
@options.no_checker_option
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed tries other vectors.")
@options.jobs_option
@options.limit_options
def command(
    file: Path, paths: tuple[Path, ...], checker: str | None, no_checker: bool, seed: int, jobs: int, limits: Limits
) -> None:
    """Test the spec in FILE on generated vectors, and on your own in each PATH, which it must reproduce."""
    scope = Scope(spec=spec_for(click.get_current_context(), file, checker, no_checker))
    say(f"Checking {record_of(scope.spec)}")
    with open_executor(jobs) as executor:
        # The user's own vectors come first: they tell which side is wrong, where a disagreement cannot.
        if paths and say_differences(paths, scope, limits, executor):
            sys.exit(DIFFERENCES)
        counts = check_operators(Recipe(seed=seed, scope=scope, limits=limits), executor)
    _say_operators(scope.spec, counts)
