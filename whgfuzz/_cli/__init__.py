"""The command line. A command's module is imported only when it runs, so `--help` needs nothing but click."""

from __future__ import annotations

import gc
from importlib import import_module
from typing import Any

import click

from .._version import __version__

_COMMANDS = {
    "generate": "Write a conformance corpus.",
    "verify": "Recompute vector files and list each difference.",
    "show": "Explain a vector or a graph.",
    "init": "Write a project that makes a target of your runtime.",
    "probe": "Find which open rules a target shares.",
    "run": "Compare a target with stored vectors.",
    "fuzz": "Search for a target's bugs and shrink each one.",
    "shrink": "Reduce a failing vector.",
    "serve": "Act as a target: the oracle, a planted fault or a Python function.",
    "score": "Rate what a corpus would catch.",
    "distill": "Keep a small subset of a corpus with the same score.",
    "find": "Select the vectors whose graph matches a pattern.",
    "check-spec": "Test a file that defines your own operators.",
    "merge": "Join the shards of a corpus, or folders of findings.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        # What was just imported stays for good. Collecting it at exit would be an eighth of a short command's time.
        gc.freeze()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        from .exits import exit_codes

        with exit_codes(ctx):
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="whgfuzz")
def main() -> None:
    """Generate WHG1 conformance corpora, fuzz an implementation and shrink its failures.

    Exit codes: 0 all good, 1 differences or findings, 2 bad usage or input, 3 oracle and checker disagree.
    """
