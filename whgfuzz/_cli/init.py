from __future__ import annotations

import os
import shlex
from contextlib import ExitStack
from pathlib import Path

import click

from .._core.errors import InputError
from .._core.text import printable
from .._files.atomic import signals_held, writing_errors

_KITS = Path(__file__).parent.parent / "_kits"


def _files_of(kit: str) -> list[Path]:
    # pip compiles the Python kit's files as it installs them.
    files = (path for path in (_KITS / kit).rglob("*") if path.is_file() and path.parent.name != "__pycache__")
    return sorted(path.relative_to(_KITS / kit) for path in files)


def _in_the_way(paths: list[Path]) -> list[Path]:
    folders = {folder for path in paths for folder in path.parents}
    return sorted(filter(os.path.lexists, [*paths, *(folder for folder in folders if not folder.is_dir())]))


def _write_all_or_none(contents: dict[Path, bytes]) -> None:
    with signals_held(), ExitStack() as undo:
        for path, data in contents.items():
            with writing_errors(path):
                for folder in reversed(path.parents):
                    if not folder.is_dir():
                        folder.mkdir()
                        undo.callback(folder.rmdir)
                with path.open("xb") as stream:
                    undo.callback(path.unlink)
                    stream.write(data)
        undo.pop_all()


@click.command("init")
@click.argument("kit", type=click.Choice(["c", "rust", "python"]))
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def command(kit: str, folder: Path) -> None:
    """Write a project that makes a target of your runtime, in C or C++, Rust or Python. No file is overwritten."""
    contents = {folder / name: (_KITS / kit / name).read_bytes() for name in _files_of(kit)}
    if existing := _in_the_way(list(contents)):
        names = "".join(f"\n  {printable(str(path))}" for path in existing)
        raise InputError(f"nothing was written, because these already exist:{names}")
    _write_all_or_none(contents)
    click.echo(printable(f"Wrote {len(contents)} files. To go on, read {shlex.quote(str(folder / 'README.md'))}"))
