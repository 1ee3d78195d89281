"""Joining folders of findings, with one finding for each group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from whgfuzz_oracle.values import Limits

from .._files.atomic import locked, writing_errors
from .._files.campaign import Store
from .._files.findings import FAILING, Finding
from .._files.vectors import read_vectors
from .groups import group_for, name_for, repro_rank, traits_of


def _preference(finding: Finding) -> tuple[bool, int, int]:
    return finding.status != FAILING, *repro_rank(finding.grade, finding.size)


def merge_findings(folders: Sequence[Path], output: Path, limits: Limits) -> Store:
    sources = [Store(folder, limits) for folder in folders if folder.resolve() != output.resolve()]
    with writing_errors(output):
        output.mkdir(parents=True, exist_ok=True)
    with locked(output):
        merged = Store(output, limits)
        runs = Counter(merged.runs_by_seed())
        for source in sources:
            runs |= Counter(source.runs_by_seed())
            for path in source.pending_files():
                merged.add_pending(next(read_vectors(path, limits=limits)))
            for name, finding in source.findings.items():
                traits = traits_of(finding)
                twins = (found for found in merged.findings.values() if found.hash == finding.hash)
                groups = (group_for(one, merged.findings.values()) for one in traits)
                group = next(twins, None) or next(filter(None, groups), None)
                if group and _preference(group) <= _preference(finding):
                    continue
                taken = merged.names_taken()
                new_name = group.name if group else name_for(traits[0], taken) if name in taken else name
                command = finding.command.replace(str(source.repro_path(name)), str(merged.repro_path(new_name)))
                merged.save(replace(finding, name=new_name, command=command), source.repro(name), source.unshrunk(name))
        merged.record_runs(dict(runs))
    return merged
