"""Joining the shards of a corpus into what an unsharded run writes."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._core.errors import InputError
from .._core.vector import family_in, json_string
from .._files.corpus import Row, write_corpus
from .._files.entries import indexed_lines
from .._files.manifest import Manifest, file_of, is_intact, read_manifest, stems_for


def _check_shards(shards: dict[Path, Manifest]) -> None:
    first_folder, first = next(iter(shards.items()))
    seen: dict[int, Path] = {}
    for folder, manifest in shards.items():
        if manifest.shard is None or first.shard is None:
            raise InputError(f"{folder}: this corpus is whole, not a shard")
        for what, mine, theirs in (
            ("release", manifest.tool_version, first.tool_version),
            ("spec", manifest.spec or "none", first.spec or "none"),
            ("seed", manifest.seed, first.seed),
            ("options", manifest.options, first.options),
            ("number of shards", manifest.shard[1], first.shard[1]),
        ):
            if mine != theirs:
                raise InputError(f"{folder} and {first_folder} differ in {what}: {mine} and {theirs}")
        number, total = manifest.shard
        if seen.setdefault(number, folder) != folder:
            raise InputError(f"{folder} and {seen[number]} are both shard {number}/{total}")
        for name in manifest.files:
            if not is_intact(folder, manifest, name):
                raise InputError(f"{folder / name}: missing, or changed since it was written")
    if missing := [f"{number}/{total}" for number in range(1, total + 1) if number not in seen]:
        raise InputError(f"missing shard {', '.join(missing)}")


def stored_rows(folder: Path, stem: str) -> Iterator[Row]:
    for line, entry in indexed_lines(folder, stem):
        head, _, tail = line.rpartition(json_string(entry.id))
        yield Row(
            stem,
            family_in(entry.id),
            head,
            tail,
            entry.hash,
            entry.rules,
            entry.reason,
            entry.computed_once,
            entry.batch,
        )


def merge_corpora(folders: Sequence[Path], output: Path) -> Manifest:
    shards = {folder: read_manifest(folder) for folder in folders}
    _check_shards(shards)
    first = shards[folders[0]]

    def rows() -> Iterator[Row]:
        for stem in stems_for(first.spec):
            streams = [
                stored_rows(folder, stem) for folder, manifest in shards.items() if file_of(stem) in manifest.files
            ]
            for row in heapq.merge(*streams, key=lambda row: row.batch or 0):
                row.batch = None
                yield row

    sentences = {name: sentence for manifest in shards.values() for name, sentence in manifest.families.items()}
    return write_corpus(
        output,
        rows(),
        seed=first.seed,
        options=first.options,
        sentences=sentences,
        spec=first.spec,
        tool_version=first.tool_version,
    )
