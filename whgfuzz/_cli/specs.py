"""The spec that a command works with."""

from pathlib import Path

import click

from whgfuzz_oracle.spec import BUILT_IN, Spec

from .._core.errors import InputError
from .._core.text import printable
from .._files.campaign import STATE
from .._files.identity import check_identity, recorded_numbering

# These compute nothing, so the op numbers that the files record are all that they need.
_NEED_NO_CODE = "run", "merge"
_EXPECT_NOTHING = *_NEED_NO_CODE, "find", "serve"


def note(text: str) -> None:
    click.echo(printable(f"note: {text}"), err=True)


def _named_spec(file: Path | None, checker: str | None, no_checker: bool) -> Spec:
    from .._targets.specs import built_in_with_checker, load_spec

    if checker is not None and no_checker:
        raise click.UsageError("--checker cannot go with --no-checker")
    try:
        if file is None:
            return BUILT_IN if checker is None else built_in_with_checker(checker)
        spec = load_spec(file)
        return spec.with_checker(checker) if checker is not None or no_checker else spec
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"--checker: {error}") from None


def spec_for(ctx: click.Context, file: Path | None, checker: str | None, no_checker: bool) -> Spec:
    """Only a file that the user names is ever run. Raises InputError if the inputs were made with another spec."""
    command, inputs = ctx.command.name, list(ctx.meta.get("inputs", ()))
    if file is None and command in _NEED_NO_CODE:
        return recorded_numbering(inputs)
    spec = _named_spec(file, checker, no_checker) if file or checker is not None else BUILT_IN
    if command == "fuzz" and ((output := ctx.meta["output folder"]) / STATE).is_file():
        inputs.append(output)
    for text in check_identity(inputs, spec):
        note(text)
    if (spec.own_names or spec.scalars) and not spec.has_checker and command not in _EXPECT_NOTHING:
        note(f"the spec {spec.name} has no checker, so what it expects is computed once; --checker names one")
    ctx.meta["spec"] = spec
    return spec
