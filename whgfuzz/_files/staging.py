"""Moving a staged corpus into place. A move that was cut short is finished by whoever comes next."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .._core.errors import InputError
from .atomic import locked, signals_held, writing_errors
from .manifest import MANIFEST, Manifest, file_of, is_intact, read_manifest, stems_for
from .vectors import INDEX

STAGING = ".whgfuzz-staging-"


def earlier_manifest(folder: Path) -> Manifest | None:
    try:
        return read_manifest(folder) if os.path.lexists(folder / MANIFEST) else None
    except InputError as error:
        raise InputError(f"{error}; it would be overwritten, so move it or choose another folder") from None


def finish_or_drop_staged(folder: Path) -> None:
    for staging in folder.glob(STAGING + "*"):
        if (staging / MANIFEST).exists():
            staged, earlier = read_manifest(staging), earlier_manifest(folder)
            (folder / "graphs").mkdir(exist_ok=True)
            replaced = map(file_of, stems_for(earlier.spec) if earlier else ())
            for name in dict.fromkeys([*map(file_of, stems_for(staged.spec)), *replaced, INDEX]):
                if name in staged.files:
                    if (staging / name).exists():
                        (staging / name).replace(folder / name)
                elif earlier and is_intact(folder, earlier, name):
                    (folder / name).unlink()
            (staging / MANIFEST).replace(folder / MANIFEST)
        shutil.rmtree(staging)


def finish_interrupted_move(folder: Path) -> None:
    if any(folder.glob(f"{STAGING}*/{MANIFEST}")):
        with writing_errors(folder), locked(folder), signals_held():
            finish_or_drop_staged(folder)
