"""Options of the commands that run a target."""

from __future__ import annotations

import shlex
from pathlib import Path

import click
from msgspec import Struct

from whgfuzz_oracle.spec import BUILT_IN, Spec
from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._core.scope import Scope
from .._files.documents import write_document
from .._files.report import Report
from .._targets.target import DEFAULT_START_TIMEOUT, DEFAULT_TIMEOUT, Launch
from . import options


class TargetCommand(options.GuardedCommand):
    """Everything after `--` is the target's command, which arrives as the parameter `target`."""

    needs_a_target = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own, target = (args[: args.index("--")], args[args.index("--") + 1 :]) if "--" in args else (args, [])
        if not target and self.needs_a_target and not {"-h", "--help"} & set(own):
            raise click.UsageError("name the target's command after --, as in: -- ./my-runtime --flag", ctx)
        rest = super().parse_args(ctx, own)
        ctx.params["target"] = tuple(target)
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..." if self.needs_a_target else "[-- COMMAND...]"]


class OptionalTargetCommand(TargetCommand):
    needs_a_target = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.MissingParameter:
            # With no path before it, `--` only ends the options, as it did before there was a target to name.
            ctx.params["target"] = ()
            return options.GuardedCommand.parse_args(self, ctx, args)


class Running(Struct, frozen=True):
    timeout: float
    start_timeout: float
    one_shot: bool
    any_refusal: bool

    def launch(self, command: tuple[str, ...], limits: Limits) -> Launch:
        return Launch(command, self.timeout, self.one_shot, limits.line_bytes, self.start_timeout)

    def arguments_to_repeat(self, command: tuple[str, ...], scope: Scope) -> list[str]:
        """What `run` needs, after a repro's path, to judge it in the same way."""
        words = []
        if self.timeout != DEFAULT_TIMEOUT:
            words += ["--timeout", f"{self.timeout:g}"]
        if self.start_timeout != DEFAULT_START_TIMEOUT:
            words += ["--start-timeout", f"{self.start_timeout:g}"]
        if self.one_shot:
            words.append("--one-shot")
        if self.any_refusal:
            words.append("--any-refusal")
        if scope.profile:
            words += ["--profile", scope.profile]
        if scope.ops:
            words += ["--ops", ",".join(scope.ops)]
        for text in scope.domain if scope.spec is BUILT_IN else ():
            words += ["--domain", text]
        return [*words, "--", *command]

    def reference(self, text: str | None, limits: Limits) -> Launch | None:
        if text is None:
            return None
        try:
            command = tuple(shlex.split(text))
        except ValueError as error:
            raise InputError(f"--reference: {error}") from None
        if not command:
            raise InputError("--reference needs a command")
        return self.launch(command, limits)


running_options = options.grouped(
    "running",
    Running,
    ["timeout", "start_timeout", "one_shot", "any_refusal"],
    click.option(
        "--timeout",
        type=options.Seconds(),
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"The time limit for one small vector.  [default: {DEFAULT_TIMEOUT:g}]",
    ),
    click.option(
        "--start-timeout",
        type=options.Seconds(),
        default=DEFAULT_START_TIMEOUT,
        metavar="SECONDS",
        help=f"The time limit for the target to start.  [default: {DEFAULT_START_TIMEOUT:g}]",
    ),
    click.option("--one-shot", is_flag=True, help="Start a process for each vector."),
    click.option("--any-refusal", is_flag=True, help="Let any refusal code match any other."),
)
reference_option = click.option(
    "--reference", metavar="COMMAND", help="Take expectations from this second target, quoted as one word."
)


class Reporting(Struct, frozen=True):
    junit_file: Path | None
    json_file: Path | None
    html_file: Path | None
    known_failures: Path | None
    update_known_failures: bool
    strict_known_failures: bool

    def write(self, report: Report, spec: Spec) -> None:
        if self.json_file:
            write_document(self.json_file, report)
        if self.html_file:
            from .._report.html import write_html

            write_html(self.html_file, report, spec)


reporting_options = options.grouped(
    "reporting",
    Reporting,
    Reporting.__struct_fields__,
    click.option("--junit", "junit_file", type=options.OUTPUT_FILE, help="Write a JUnit XML report."),
    options.json_option,
    options.html_option,
    click.option("--known-failures", type=options.FILE, help="Accept the failures that this file lists."),
    click.option("--update-known-failures", is_flag=True, help="Write today's failures to that file."),
    click.option(
        "--strict-known-failures", is_flag=True, help="Fail when a known failure changes its outcome or crash."
    ),
)
