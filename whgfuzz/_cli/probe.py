from __future__ import annotations

import sys
from pathlib import Path

import click

from whgfuzz_oracle.values import DEFAULT_LIMITS

from .._core.differences import WRONG_PROFILE
from .._core.logs import excerpt
from .._core.outcomes import SKIP
from .._core.scope import Scope
from .._core.text import printable
from .._files.atomic import write_atomically
from .._files.config import config_text, read_config
from .._files.findings import log_text
from .._fuzz.probe import DIFFERS, FAILS, SHARED, probe
from .._report.terminal import say, table
from .._targets.target import Target
from . import options, targets
from .exits import DIFFERENCES


@click.command("probe", cls=targets.TargetCommand)
@click.option(
    "-o", "--write-config", "output", type=options.OUTPUT_FILE, help="Write what the target supports, for --config."
)
@targets.running_options
@options.config_option
def command(target: tuple[str, ...], output: Path | None, running: targets.Running, scope: Scope) -> None:
    """Find which open rules the target shares. Start here if it implements upstream's specification."""
    if output and output.is_file():
        # Only a config file may be replaced.
        read_config(output, scope.spec)
    with Target(running.launch(target, DEFAULT_LIMITS)) as process:
        result = probe(process, scope, running.any_refusal)
    if result.readings:
        rows = [(one.rule, one.grade, one.result, printable(one.evidence, most=100)) for one in result.readings]
        table(["open rule", "grade", "result", "evidence"], rows)
        say("\nProfile: " + ("acc32; the target declines wider graphs" if result.acc32_only else "acc64"))
    failure = result.baseline_failure
    if failure and failure.outcome == SKIP:
        say("The target skips every vector, so nothing was judged.")
    elif failure:
        say(f"The target fails a plain attested conv: {failure.outcome}: {failure.detail}")
        for line in excerpt(log_text(failure.log).splitlines(), 8):
            say(f"    | {line}")
        if failure.outcome == WRONG_PROFILE:
            say("A reply's profiles are those that the graph fits, not those that the target supports.")
        say("Mend that first; until then, a rule may seem to differ only because of it.")
    if output and result.readings:
        write_atomically(output, config_text(result.scope(scope)))
        say(f"Wrote {output}. Nothing is skipped unless you pass --config {output}")
    elif any(one.result not in (SHARED, FAILS) for one in result.readings):
        say("To skip the rules that are not shared, write them with -o FILE and pass --config FILE to other commands.")
    if failure or any(one.result in (DIFFERS, FAILS) for one in result.readings):
        sys.exit(DIFFERENCES)
