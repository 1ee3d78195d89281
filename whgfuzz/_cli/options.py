"""Options that several commands share. Each group arrives in the command as one object."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, TypeAlias

import click

from whgfuzz_oracle.built_in import OPERATOR_NAMES
from whgfuzz_oracle.rules import GRADES
from whgfuzz_oracle.values import DEFAULT_LIMITS, Limits

from .._core.scope import Scope
from .._files.atomic import writing_errors
from .._files.config import read_config
from .._files.protection import protect
from .specs import spec_for

Command: TypeAlias = Callable[..., Any]
Decorator: TypeAlias = Callable[[Command], Command]


class _NotedPath(click.Path):
    """Notes each path under its role, so that `protect_files` knows all that a command reads and writes."""

    def __init__(self, role: str, *, dir_okay: bool) -> None:
        super().__init__(path_type=Path, dir_okay=dir_okay, readable=False)
        self._role = role

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = super().convert(value, param, ctx)
        if ctx:
            ctx.meta.setdefault(self._role, []).append(path)
        return path


PATH, FILE = _NotedPath("inputs", dir_okay=True), _NotedPath("inputs", dir_okay=False)
OUTPUT_FILE = _NotedPath("outputs", dir_okay=False)
POSITIVE, NATURAL = click.IntRange(min=1), click.IntRange(min=0)


class Seconds(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(min=0, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        return seconds if seconds == seconds else self.fail("not a number", param, ctx)


def grouped(name: str, build: Callable[..., object], fields: Iterable[str], *options: Decorator) -> Decorator:
    """Passes the values of the options named in `fields` through `build`, and gives the command the result."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def wrapper(**values: Any) -> Any:
            own = {field: values.pop(field) for field in fields}
            return function(**values, **{name: build(**own)})

        decorated: Command = wrapper
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def _scope(
    config: Path | None,
    spec: Path | None,
    checker: str | None,
    no_checker: bool,
    ops: tuple[str, ...] = (),
    family: tuple[str, ...] = (),
    profile: Literal["acc32", "acc64"] | None = None,
    grade: str | None = None,
    skip_rule: tuple[str, ...] = (),
    match: str | None = None,
    domain: tuple[str, ...] = (),
) -> Scope:
    chosen = spec_for(click.get_current_context(), spec, checker, no_checker)
    base = read_config(config, chosen) if config else Scope(spec=chosen)
    return base.refined(
        ops=ops, families=family, profile=profile, grade=grade, skip_rules=skip_rule, match=match, domain=domain
    )


_config = click.option("--config", type=FILE, help="Read the filters from a file that `probe` wrote.")
_spec = click.option("--spec", type=FILE, help="Take the operators from this Python file, which is run.")
checker_option = click.option(
    "--checker", metavar="COMMAND", help="Confirm each expectation with this target, quoted as one word."
)
no_checker_option = click.option("--no-checker", is_flag=True, help="Do without the checker that the spec names.")
_SOURCES = "config", "spec", "checker", "no_checker"
config_option = grouped("scope", _scope, _SOURCES, _config, _spec, checker_option, no_checker_option)
scope_options = grouped(
    "scope",
    _scope,
    [*_SOURCES, "ops", "family", "profile", "grade", "skip_rule", "match", "domain"],
    click.option(
        "--ops", multiple=True, metavar="NAMES", help=f"Only these operators: {', '.join(OPERATOR_NAMES)}, or a spec's."
    ),
    click.option("--family", multiple=True, metavar="NAMES", help="Only these families."),
    click.option("--profile", type=click.Choice(["acc32", "acc64"]), help="Only graphs that fit this profile."),
    click.option("--grade", type=click.Choice(GRADES), help="The weakest grade allowed.  [default: provisional]"),
    click.option(
        "--skip-rule", multiple=True, metavar="RULES", help="Leave out vectors that lean on these open rules."
    ),
    click.option("--match", metavar="PATTERN", help="Only graphs that hold this pattern, as `find` reads it."),
    click.option(
        "--domain", multiple=True, metavar="PATTERN", help="What every node of an operator obeys: 'conv[groups=1]'."
    ),
    _config,
    _spec,
    checker_option,
    no_checker_option,
)


def _limit(name: str, what: str) -> Decorator:
    flag, default = f"--max-{name.replace('_', '-')}", getattr(DEFAULT_LIMITS, name)
    text = f"Most {what}.  [default: 2^{default.bit_length() - 1}]"
    return click.option(flag, name, type=click.IntRange(1, 1 << 60), default=default, metavar="N", help=text)


limit_options = grouped(
    "limits",
    Limits,
    ["elements", "multiply_adds", "line_bytes"],
    _limit("elements", "elements in one vector"),
    _limit("multiply_adds", "multiply-adds in one vector"),
    _limit("line_bytes", "bytes in one line"),
)


def protect_files(ctx: click.Context) -> None:
    """Refuses, before any work, an output that would replace an input or that cannot be written."""
    outputs: list[Path] = ctx.meta.get("outputs", [])
    if not outputs:
        return
    words = ctx.params.get("target", ())
    programs = [Path(word) for word in words if os.path.isfile(word)]
    protect([*ctx.meta.get("inputs", ()), *programs], outputs, ctx.meta.get("output folder"))
    for file in outputs:
        with writing_errors(file):
            file.parent.mkdir(parents=True, exist_ok=True)


class GuardedCommand(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        protect_files(ctx)
        return super().invoke(ctx)


def _remember_folder(ctx: click.Context, param: click.Parameter, folder: Path | None) -> Path | None:
    ctx.meta["output folder"] = folder
    return folder


def _shard(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("write it as I/N, with I from 1 to N")
    return int(found[1]), int(found[2])


paths_argument = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)


def output_folder(*, required: bool) -> Decorator:
    return click.option(
        "-o",
        "--output",
        required=required,
        metavar="DIR",
        type=click.Path(path_type=Path, file_okay=False),
        callback=_remember_folder,
        help="The folder to write.",
    )


def append_option(text: str) -> Decorator:
    return click.option("--append", type=PATH, metavar="FILE", help=text)


output_folder_option = output_folder(required=True)
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), default=1, metavar="N", help="Work on N cores."
)
shard_option = click.option("--shard", metavar="I/N", callback=_shard, help="Do only part I of N, counted from 1.")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster at this address.")
engine_option = click.option(
    "--engine", type=click.Choice(["seeded", "hypothesis"]), default="seeded", show_default=True, help="Who chooses."
)
json_option = click.option("--json", "json_file", type=OUTPUT_FILE, help="Write a JSON report.")
html_option = click.option("--html", "html_file", type=OUTPUT_FILE, help="Write a self-contained HTML report.")
