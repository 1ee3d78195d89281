"""Turning errors and signals into a message and an exit code."""

from __future__ import annotations

import io
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from whgfuzz_oracle.errors import LimitExceeded, SpecError

from .._core.environment import limit_blas_threads
from .._core.errors import Disagreement, InputError
from .._core.text import printable
from .._core.workers import collect_garbage_seldom

DIFFERENCES, BAD_INPUT, DISAGREEMENT, INTERRUPTED = 1, 2, 3, 130


def _save(disagreement: Disagreement, ctx: click.Context) -> str:
    """Beside the command's output if it has one, and never loose in the current folder."""
    folder = ctx.meta.get("output folder")
    try:
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".json", "whgfuzz-disagreement-", folder)
        with open(descriptor, "wb") as stream:
            stream.write(disagreement.request)
    except OSError as error:
        return f"The case could not be saved ({error.strerror}). It is:\n{disagreement.request.decode()}"
    return f"The case is saved, as a request line, in {name}"


def _disagreement_in_words(error: Disagreement, ctx: click.Context) -> str:
    if not error.outside:
        return f"error: oracle and checker disagree, which is a bug in whgfuzz: {error}\n{_save(error, ctx)}"
    from .._report.disagreement import shrunk_with_its_description

    error, description = shrunk_with_its_description(error, ctx.meta["spec"])
    heading = f"error: the spec and the checker disagree. Taking the spec's answer as expected: {error}"
    return "\n".join([heading, *description, _save(error, ctx)])


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _prepare_streams() -> None:
    """A closed stream, or text that the terminal's encoding lacks, must not change the verdict."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            # This takes the lowest free descriptor, so no file of ours can end up in the stream's place.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 - open for the life of the process
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def exit_codes(ctx: click.Context) -> Iterator[None]:
    _prepare_streams()
    limit_blas_threads()
    collect_garbage_seldom()
    try:
        with _terminate_as_interrupt():
            yield
        return
    except (InputError, LimitExceeded, SpecError) as error:
        message, code = f"error: {error}", BAD_INPUT
    except Disagreement as error:
        message, code = _disagreement_in_words(error, ctx), DISAGREEMENT
    except BrokenPipeError:
        # The reader of our output has gone, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        ctx.exit(128 + 13)
    except OSError as error:
        message, code = f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}", BAD_INPUT
    except MemoryError:
        message, code = "error: out of memory; lower --max-elements to stop before such a vector", BAD_INPUT
    except KeyboardInterrupt:
        message, code = "interrupted", INTERRUPTED
    try:
        click.echo(printable(message, lines=True), err=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    ctx.exit(code)
