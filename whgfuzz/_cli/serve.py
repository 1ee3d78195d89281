from __future__ import annotations

import sys

import click

from whgfuzz_oracle.values import Limits

from .._core.scope import Scope, listed
from .._targets.serve import (
    Answering,
    ImplementationFailed,
    faulty_answering,
    oracle_answering,
    python_answering,
    serve,
)
from .._targets.tracing import Recorder
from . import options


@click.command("serve")
@click.argument("implementation", metavar="[MODULE:FUNCTION]", required=False)
@click.option("--fault", "faults", multiple=True, metavar="NAMES", help="Plant these bugs from the catalogue.")
@click.option("--list-faults", is_flag=True, help="List the catalogue and exit.")
@click.option("--feedback", is_flag=True, help="Report the edges and constants of MODULE:FUNCTION, to guide `fuzz`.")
@options.config_option
@options.limit_options
def command(
    implementation: str | None, faults: tuple[str, ...], list_faults: bool, feedback: bool, scope: Scope, limits: Limits
) -> None:
    """Answer requests on standard input: as the oracle, with planted faults, or with a Python implementation."""
    if list_faults:
        from .._faults.mutants import faults_for
        from .._report.terminal import table

        table(
            ["fault", "kind", "mistake"],
            [(fault.name, fault.kind, fault.sentence) for fault in faults_for(scope.spec).values()],
        )
        return
    if implementation and faults:
        raise click.UsageError(
            "--fault plants a bug in the built-in implementation, so it cannot go with MODULE:FUNCTION"
        )
    if feedback and not implementation:
        raise click.UsageError("--feedback traces your own code, so it needs MODULE:FUNCTION")
    recorder = Recorder(tracing=feedback)

    def answering() -> Answering:
        if implementation:
            return recorder.watching(python_answering(implementation))
        return faulty_answering(listed(faults), limits, scope.spec) if faults else oracle_answering(limits, scope.spec)

    try:
        serve(answering, scope, limits, recorder)
    except ImplementationFailed as failure:
        import traceback

        traceback.print_exception(failure.__cause__)
        sys.exit(1)
