"""Joining folders of findings, with one finding for each group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from whgfuzz_oracle.values import Limits

from .._core.errors import InputError
from .._files.atomic import locked, writing_errors
from .._files.campaign import Store, is_campaign
from .._files.findings import FAILING, Finding
from .._files.kept import KeptRequest, read_kept, write_kept
from .._files.spec_record import SpecRecord
from .groups import group_for, repro_rank


class _Preference(NamedTuple):
    """The lowest is kept."""

    is_not_failing: bool
    lacks_details: bool
    rank: tuple[int, int]


def _preference(finding: Finding) -> _Preference:
    return _Preference(finding.status != FAILING, not finding.outcome, repro_rank(finding.grade, finding.size))


def _group_in(merged: Store, finding: Finding) -> Finding | None:
    stored = merged.findings.values()
    twin = next((found for found in stored if found.hash == finding.hash), None)
    # A repro that came without its details has nothing to be grouped by.
    return twin or (group_for(finding, stored) if finding.outcome else None)


def _merge_finding(merged: Store, source: Store, finding: Finding) -> None:
    group, repro = _group_in(merged, finding), source.repro(finding.name)
    name = group.name if group else merged.unused_name(finding.name)
    for other in source.other_repros(finding.name):
        merged.keep_other_repro(name, other)
    if group and _preference(group) <= _preference(finding):
        if group.hash != finding.hash:
            merged.keep_other_repro(name, repro)
        return
    if group:
        merged.keep_other_repro(name, merged.repro(name))
    merged.save(replace(finding, name=name), repro, source.unshrunk(finding.name))


def _common_spec(stores: Sequence[Store]) -> SpecRecord | None:
    for store in stores:
        if store.spec != stores[0].spec:
            specs = " and ".join(str(one.spec or "none") for one in (store, stores[0]))
            raise InputError(f"{store.folder} and {stores[0].folder} differ in spec: {specs}")
    return stores[0].spec if stores else None


def merge_findings(folders: Sequence[Path], output: Path, limits: Limits) -> Store:
    sources = [Store(folder, limits) for folder in folders if folder.resolve() != output.resolve()]
    with writing_errors(output):
        output.mkdir(parents=True, exist_ok=True)
    with locked(output):
        merged = Store(output, limits)
        merged.spec = _common_spec([*sources, merged] if is_campaign(output) else sources)
        runs = Counter(merged.runs_by_seed())
        for source in sources:
            runs |= Counter(source.runs_by_seed())
            for path in source.pending_files():
                merged.add_pending(*source.pending(path))
            for finding in source.findings.values():
                _merge_finding(merged, source, finding)
        merged.record_runs(dict(runs))
        kept = [read_kept(store.folder) for store in (merged, *sources)]
        vectors = sorted((vector for one in kept for vector in one.vectors), key=KeptRequest.worth, reverse=True)
        write_kept(output, vectors, [mark for one in kept for mark in one.marks()])
    return merged
